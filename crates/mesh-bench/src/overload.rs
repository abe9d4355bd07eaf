//! Each kind of load at its usual size and at ten times that, beside a [`Bystander`].

use std::time::Duration;

use futures_util::future::try_join_all;
use mesh_core::problem::Code;
use mesh_proto::{
    ClaimRequest, Empty, InboxRequest, MessageIds, SendRequest, TakeRequest, TaskChange, TaskSpec, problem_of,
};
use tokio::task::yield_now;
use tokio::time::sleep;

use crate::Result;
use crate::bystander::Bystander;
use crate::figures::Target::AtMost;
use crate::figures::{quantile, row, timed};
use crate::mesh::{Mesh, targets};
use crate::server::{Sandbox, Server, eventually, output};

const MESSAGE_BYTES: usize = 65_000;

struct Cost {
    processor_ms: f64,
    slowest_check_ms: f64,
}

/// `measure` gets a scratch folder and the multiple of the usual size.
async fn at_both_sizes(
    name: &str,
    sandbox: &Sandbox,
    rounds: usize,
    measure: impl AsyncFn(&Sandbox, usize) -> Result<Cost>,
) -> Result {
    let mut times = Vec::new();
    let mut checks = Vec::new();
    for _ in 0..rounds {
        let usual = measure(&Sandbox::new(&sandbox.meshctl)?, 1).await?;
        let tenfold = measure(&Sandbox::new(&sandbox.meshctl)?, 10).await?;
        times.push((tenfold.processor_ms, usual.processor_ms));
        checks.push(tenfold.slowest_check_ms);
    }
    row(name, "ms", &times, AtMost(15.0));
    println!("  the slowest edit check beside it took {:.0} ms", quantile(&checks, 1.0));
    Ok(())
}

/// The processor time that all nodes spend while `load` runs.
async fn cost_of(mesh: &Mesh<'_>, load: impl Future<Output = Result>) -> Result<Cost> {
    let mut bystander = Bystander::start(mesh).await?;
    let spent = || mesh.servers.iter().map(Server::cpu_seconds).sum::<Result<f64>>();
    let before = spent()?;
    bystander.beside(load).await?;
    Ok(Cost { processor_ms: (spent()? - before) * 1_000.0, slowest_check_ms: bystander.slowest_check_ms })
}

pub async fn tasks(sandbox: &Sandbox, rounds: usize) -> Result {
    let inside_folders =
        async |sandbox: &Sandbox, multiple| boards_of_tasks(sandbox, multiple, "docs/task{n}/**/*.md").await;
    at_both_sizes("Ten boards with 3,000 tasks, 30 taken, beside 300 and 3", sandbox, rounds, inside_folders).await?;
    let anywhere = async |sandbox: &Sandbox, multiple| boards_of_tasks(sandbox, multiple, "**/*-task{n}.md").await;
    at_both_sizes("The same, where one glob of each begins with `**/`", sandbox, rounds, anywhere).await
}

/// In `last_glob`, `{n}` stands for the task's number.
async fn boards_of_tasks(sandbox: &Sandbox, multiple: usize, last_glob: &str) -> Result<Cost> {
    let mesh = Mesh::on_loopback(sandbox, "mesh", 1).await?;
    let add = async |client: usize| {
        let mut session = mesh.session(0, "planner").await?;
        for task in (client..300 * multiple).step_by(10) {
            let files = (0..5).map(|n| format!("src/part{}/task{task}/file{n}.rs", task % 40));
            let globs = (0..4).map(|n| format!("src/part{}/task{task}/sub{n}/**/*.rs", task % 40));
            let paths = files.chain(globs).chain([last_glob.replace("{n}", &task.to_string())]);
            let spec = TaskSpec { title: Some(format!("task {task}")), targets: targets(paths), ..TaskSpec::default() };
            let caller = Some(session.caller.clone());
            let add = TaskChange { caller, action: "add".into(), spec: Some(spec), ready: true, ..Default::default() };
            session.node.change_task(add).await?;
        }
        Result::Ok(())
    };
    try_join_all((0..10).map(add)).await?;
    for worker in 0..3 * multiple {
        let mut session = mesh.session(0, &format!("worker-{worker}")).await?;
        let take = TakeRequest { caller: Some(session.caller.clone()), ..TakeRequest::default() };
        session.node.take_task(take).await?.into_inner().task.ok_or("no task was taken")?;
    }

    let mut viewer = mesh.session(0, "viewer").await?;
    let boards = async {
        for _ in 0..10 {
            if viewer.board().await?.tasks.len() != 300 * multiple {
                return Err("a board lacks tasks".into());
            }
        }
        Ok(())
    };
    cost_of(&mesh, boards).await
}

pub async fn waiters(sandbox: &Sandbox, rounds: usize) -> Result {
    at_both_sizes("500 waiters on one seat, then killed, beside 50", sandbox, rounds, killed_waiters).await
}

async fn killed_waiters(sandbox: &Sandbox, multiple: usize) -> Result<Cost> {
    let mesh = Mesh::on_loopback(sandbox, "mesh", 1).await?;
    output(&mut mesh.command(0, "--session first claim -x --global --seat deploy"))?;
    let mut viewer = mesh.session(0, "").await?;

    let queue_and_kill = async {
        let mut waiters = Vec::new();
        for n in 0..50 * multiple {
            let line = format!("--session waiter-{n} claim -x --global --seat deploy --wait");
            waiters.push(Server::start(mesh.command(0, &line))?);
            yield_now().await;
        }
        eventually(async || viewer.expect_claims("waiting", 50 * multiple).await).await?;
        while let Some(waiter) = waiters.pop() {
            drop(waiter);
            yield_now().await;
        }
        eventually(async || viewer.expect_claims("waiting", 0).await).await
    };
    cost_of(&mesh, queue_and_kill).await
}

pub async fn globs(sandbox: &Sandbox) -> Result {
    let files = |count: usize| Vec::from_iter((0..count).map(|n| format!("src/part{}/module{n}/lib.rs", n % 40)));
    let by_name = |count: usize| Vec::from_iter((0..count).map(|n| format!("**/*-{n}.rs")));
    let by_folder = |count: usize| Vec::from_iter((0..count).map(|n| format!("**/*other{n}*/**/*.rs")));
    let long_files = |count: usize| Vec::from_iter((0..count).map(|n| format!("{}{n}.rs", "a".repeat(3_990))));
    let long_globs = |count: usize| Vec::from_iter((0..count).map(|n| format!("*{}b{n}*.rs", "a".repeat(1_990))));

    for count in [102, 1_024] {
        second_claim(sandbox, "paths, then as many globs that end differently", files(count), by_name(count)).await?;
        second_claim(sandbox, "paths, then as many globs that end alike", files(count), by_folder(count)).await?;
    }
    for count in [6, 64] {
        second_claim(sandbox, "paths of 4,000 bytes, then as many globs", long_files(count), long_globs(count)).await?;
    }
    Ok(())
}

async fn second_claim(sandbox: &Sandbox, name: &str, first: Vec<String>, second: Vec<String>) -> Result {
    let sandbox = Sandbox::new(&sandbox.meshctl)?;
    let mesh = Mesh::on_loopback(&sandbox, "mesh", 1).await?;
    let count = first.len();
    let claim = async |session: &str, paths: Vec<String>| {
        let mut session = mesh.session(0, session).await?;
        let caller = Some(session.caller.clone());
        let request = ClaimRequest { caller, targets: targets(paths), exclusive: true, ..ClaimRequest::default() };
        match session.node.claim(request).await {
            Ok(reply) => Result::Ok(reply.into_inner().outcome),
            Err(status) if problem_of(&status).is_some_and(|problem| problem.is(Code::Limit)) => {
                Ok("refused at the limit".to_owned())
            }
            Err(status) => Err(status.into()),
        }
    };

    let mut bystander = Bystander::start(&mesh).await?;
    claim("first", first).await?;
    let mut outcome = String::new();
    let took = bystander.beside(timed(async { claim("second", second).await.map(|said| outcome = said) })).await?;
    println!("{count} {name}: {outcome} in {took:.0} ms; slowest edit check {:.0} ms", bystander.slowest_check_ms);
    Ok(())
}

pub async fn messages(sandbox: &Sandbox, rounds: usize) -> Result {
    at_both_sizes("800 messages for each of two sleeping nodes, beside 80", sandbox, rounds, backlog).await
}

async fn backlog(sandbox: &Sandbox, multiple: usize) -> Result<Cost> {
    let count = 80 * multiple;
    // The sleepers do not vote, so the bystander's lease is renewed meanwhile.
    let mesh = Mesh::on_loopback(sandbox, "mesh", 5).await?;
    let mut sender = mesh.session(0, "sender").await?;
    let voters = sender.node.status(Empty {}).await?.into_inner().voters;
    let sleepers: Vec<usize> = (1..5).filter(|node| !voters.contains(&format!("n{node}"))).take(2).collect();
    for node in &sleepers {
        mesh.session(*node, "reader").await?.claim(&format!("reader/{node}.txt"), false).await?;
    }
    eventually(async || sender.expect_claims("held", 2).await).await?;
    let memory_before = mesh.servers.iter().map(Server::resident_mb).collect::<Result<Vec<_>>>()?;

    let send_and_wake = async {
        sleepers.iter().try_for_each(|node| mesh.servers[*node].signal("STOP"))?;
        eventually(async || sender.expect_claims("uncertain", 2).await).await?;
        sleep(Duration::from_secs(2)).await;
        for (n, node) in (0..count).flat_map(|n| sleepers.iter().map(move |node| (n, node))) {
            let (caller, text) = (Some(sender.caller.clone()), format!("{n:05}{}", "x".repeat(MESSAGE_BYTES - 5)));
            sender.node.send(SendRequest { caller, session: format!("reader@n{node}"), seat: None, text }).await?;
        }
        sleepers.iter().try_for_each(|node| mesh.servers[*node].signal("CONT"))?;
        try_join_all(sleepers.iter().map(|node| read_all(&mesh, *node, count))).await.map(drop)
    };
    let cost = cost_of(&mesh, send_and_wake).await?;

    let grown = mesh.servers.iter().zip(memory_before).map(|(server, before)| Ok(server.peak_mb()? - before));
    let most = quantile(&grown.collect::<Result<Vec<_>>>()?, 1.0);
    let size = (2 * count * MESSAGE_BYTES) as f64 / 1e6;
    println!(
        "  a backlog of {size:.0} MB raised a node's memory by at most {most:.0} MB, {:.2} times that",
        most / size
    );
    Ok(cost)
}

/// Fails unless each message comes once.
async fn read_all(mesh: &Mesh<'_>, node: usize, count: usize) -> Result {
    let mut reader = mesh.session(node, "reader").await?;
    let mut numbers = Vec::new();
    while numbers.len() < count {
        let request = InboxRequest { caller: Some(reader.caller.clone()), wait: true, wait_ms: 60_000, bytes: 1 << 20 };
        let messages = reader.node.inbox(request).await?.into_inner().messages;
        if messages.is_empty() {
            return Err(format!("only {} of {count} messages arrived", numbers.len()).into());
        }
        for message in &messages {
            numbers.push(message.text.get(..5).ok_or("a message is cut short")?.parse::<usize>()?);
        }
        reader.node.mark_read(MessageIds { ids: messages.iter().map(|message| message.id).collect() }).await?;
    }
    numbers.sort_unstable();
    if numbers.into_iter().eq(0..count) { Ok(()) } else { Err("a message came twice".into()) }
}
