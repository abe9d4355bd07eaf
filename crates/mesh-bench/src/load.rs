//! meshctl beside itself: with many claims, a watcher that does not read, many worktrees, and a long life.

use std::path::Path;
use std::time::{Duration, Instant};

use futures_util::future::try_join_all;
use mesh_proto::{BoardRequest, EventsRequest};
use tokio::time::sleep;

use crate::Result;
use crate::figures::Target::AtMost;
use crate::figures::{median, quantile, row, samples, timed};
use crate::locks::{Cluster, Locker, rate};
use crate::mesh::Mesh;
use crate::server::{Sandbox, Server, eventually, output};

/// Every tenth is a glob.
async fn fill(mesh: &Mesh<'_>, claims: usize) -> Result {
    let share = async |client: usize| {
        let mut session = mesh.session(client % 3, &format!("filler-{client}")).await?;
        for n in (client..claims).step_by(64) {
            let folder = format!("src/part{}/module{n}", n % 500);
            session
                .claim(&if n % 10 == 0 { format!("{folder}/**/*.rs") } else { format!("{folder}/lib.rs") }, true)
                .await?;
        }
        Result::Ok(())
    };
    try_join_all((0..64).map(share)).await.map(drop)
}

/// The times of grants, without their releases, over all three nodes.
async fn grants(mesh: &Mesh<'_>) -> Result<Vec<f64>> {
    let mut times = Vec::new();
    for node in 0..3 {
        let mut session = mesh.session(node, "measured").await?;
        for n in 0..150 {
            let mut key = Vec::new();
            times.push(
                timed(async { session.lock(&format!("src/part{n}/new.rs")).await.map(|granted| key = granted) })
                    .await?,
            );
            session.unlock(key).await?;
        }
    }
    Ok(times)
}

pub async fn many_claims(sandbox: &Sandbox, rounds: usize) -> Result {
    let many = Mesh::on_loopback(sandbox, "many", 3).await?;
    let few = Mesh::on_loopback(sandbox, "few", 3).await?;
    // One short of the limit, which leaves room for the measured claim.
    let filled = timed(fill(&many, 99_999)).await?;
    fill(&few, 100).await?;
    let mut medians = Vec::new();
    let mut tails = Vec::new();
    for _ in 0..rounds {
        let many = grants(&many).await?;
        let few = grants(&few).await?;
        medians.push((median(&many), median(&few)));
        tails.push(quantile(&many, 0.99));
    }
    row("Grant with 100,000 live claims, beside 100", "ms", &medians, AtMost(2.0));
    let memory = many.servers[0].resident_mb()?;
    println!(
        "100,000 claims: made in {:.0} s; p99 of a grant {:.1} ms; a voter takes {memory:.0} MB",
        filled / 1_000.0,
        median(&tails)
    );
    Ok(())
}

pub async fn slow_watcher(sandbox: &Sandbox, rounds: usize) -> Result {
    let mesh = Mesh::on_loopback(sandbox, "mesh", 3).await?;
    fill(&mesh, 1_000).await?;
    let mut all = Vec::new();
    for _ in 0..rounds {
        let unwatched = median(&grants(&mesh).await?);
        let watch = async |node| {
            let mut session = mesh.session(node, "").await?;
            let board = session
                .node
                .watch_board(BoardRequest { caller: Some(session.caller.clone()), ..Default::default() })
                .await?;
            Result::Ok((board, session.node.events(EventsRequest { follow: true, ..EventsRequest::default() }).await?))
        };
        let _never_read = try_join_all((0..3).map(watch)).await?;
        // Until their buffers are full, they are watchers that keep up.
        rate(&mesh, Duration::from_secs(3)).await?;
        all.push((median(&grants(&mesh).await?), unwatched));
    }
    row("Grant with watchers that never read, beside none", "ms", &all, AtMost(1.2));
    Ok(())
}

pub async fn worktrees(sandbox: &Sandbox, repository: &Path, rounds: usize) -> Result {
    output(sandbox.command("git").args(["clone", "-q"]).arg(std::path::absolute(repository)?).arg("clone"))?;
    sandbox.sh(
        "for n in $(seq 1 11); do git -C clone worktree add -q -b work-$n ../clone-$n; done; ln -s clone clone-0",
    )?;
    let files = sandbox.sh("git -C clone ls-files")?;
    let files: Vec<_> = files.lines().filter(|file| sandbox.path(&format!("clone/{file}")).is_file()).collect();
    let mesh = Mesh::on_loopback(sandbox, "mesh", 1).await?;
    let board = || output(&mut mesh.command(0, "-C ../clone board --complete --json"));
    eventually(async || board()).await?;
    sleep(Duration::from_secs(5)).await;
    let mut all = Vec::new();
    let mut edited = "";
    for round in 0..rounds {
        let before = mesh.servers[0].cpu_seconds()?;
        let began = Instant::now();
        samples(12, async |n| {
            edited = files[(round * 12 + n) * 37 % files.len()];
            std::fs::write(sandbox.path(&format!("clone-{n}/{edited}")), format!("edit {round}"))?;
            sleep(Duration::from_secs(1)).await;
            Ok(())
        })
        .await?;
        all.push(((mesh.servers[0].cpu_seconds()? - before) / began.elapsed().as_secs_f64() * 100.0, 100.0));
    }
    eventually(async || if board()?.contains(edited) { Ok(()) } else { Err("the last edit was not noticed".into()) })
        .await?;
    row(&format!("Watching 12 worktrees of {} files, one edit a second", files.len()), "%", &all, AtMost(0.02));
    Ok(())
}

pub async fn million(sandbox: &Sandbox) -> Result {
    const SPAN: Duration = Duration::from_secs(10);
    let mesh = Mesh::on_loopback(sandbox, "mesh", 3).await?;
    let mut done = 0.0;
    let mut next_report = 0.0;
    while done < 1e6 {
        done += rate(&mesh, SPAN).await? * SPAN.as_secs_f64();
        if done >= next_report || done >= 1e6 {
            next_report += 2e5;
            let memory = mesh.servers.iter().map(Server::resident_mb).collect::<Result<Vec<_>>>()?;
            let disk = |home: &std::path::PathBuf| {
                let kib = output(sandbox.command("du").arg("-sk").arg(home))?;
                Ok(kib.split('\t').next().unwrap_or_default().parse::<f64>()? * 1.024e-3)
            };
            let disks = mesh.homes.iter().map(disk).collect::<Result<Vec<_>>>()?;
            println!(
                "after {done:.0} grants and releases: at most {:.0} MB resident, {:.0} MB on disk",
                quantile(&memory, 1.0),
                quantile(&disks, 1.0)
            );
        }
    }
    mesh.leader().await.map(drop)
}
