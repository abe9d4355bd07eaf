//! The merge queue beside landing one at a time, and one landing beside plain git.

use std::path::Path;
use std::process::{Child, Stdio};

use crate::Result;
use crate::figures::Target::AtMost;
use crate::figures::{row, timed};
use crate::mesh::Mesh;
use crate::server::{Sandbox, eventually, output};

const BRANCHES: usize = 12;
const NODES: usize = 3;
const CHECK: &str = "sleep 5; test ! -e bad";
const IDENTITY: &str = "git config --global user.name b; git config --global user.email b@example.invalid";

pub async fn queue(sandbox: &Sandbox, rounds: usize) -> Result {
    sandbox.sh(&format!("{IDENTITY}; git clone -q --bare work origin.git"))?;
    (0..NODES).try_for_each(|node| sandbox.sh(&format!("git clone -q origin.git clone-{node}")).map(drop))?;
    let mesh = Mesh::on_loopback(sandbox, "mesh", NODES).await?;

    for (what, bad, target) in [("", None, 0.25), (", one of them bad", Some(BRANCHES / 2), 0.4)] {
        let mut all = Vec::new();
        for _ in 0..rounds {
            all.push((land_all(sandbox, &mesh, BRANCHES, bad).await?, land_all(sandbox, &mesh, 1, bad).await?));
        }
        row(&format!("{BRANCHES} branches in parallel{what}, beside one at a time"), "s", &all, AtMost(target));
    }
    Ok(())
}

/// Seconds from the start of the first landing to the end of the last. The branch at `bad` fails its check.
async fn land_all(sandbox: &Sandbox, mesh: &Mesh<'_>, parallel: usize, bad: Option<usize>) -> Result<f64> {
    let settings = format!("check = \"{CHECK}\"\\n[land]\\nparallel = {parallel}\\n");
    sandbox.sh(&format!(
        "cd clone-0; git fetch -q; git checkout -q --detach origin/HEAD; git rm -qr --ignore-unmatch .
        printf '{settings}' > .mesh.toml; git add .; git commit -qm round
        git push -q origin HEAD:$(git -C ../origin.git branch --show-current)"
    ))?;
    for branch in 0..BRANCHES {
        let file = if bad == Some(branch) { "bad".to_owned() } else { format!("file-{branch}") };
        sandbox.sh(&format!(
            "cd clone-{}; git fetch -q; git checkout -q --no-track -B b{branch} origin/HEAD
            touch {file}; git add .; git commit -qm work",
            branch % NODES
        ))?;
    }

    let taken = timed(async {
        let mut landings = Vec::new();
        for branch in 0..BRANCHES {
            landings.push(enqueue(mesh, branch).await?);
        }
        for (branch, mut landing) in landings.into_iter().enumerate() {
            let status = landing.wait()?;
            if status.code() != Some(if bad == Some(branch) { 3 } else { 0 }) {
                return Err(format!("the landing of b{branch} ended with {status}").into());
            }
        }
        Ok(())
    });
    let taken = taken.await?;

    let files = sandbox.sh("git -C origin.git ls-tree --name-only HEAD")?;
    if files.matches("file-").count() != BRANCHES - usize::from(bad.is_some()) || files.contains("bad") {
        return Err(format!("the base has the wrong files: {files}").into());
    }
    Ok(taken / 1_000.0)
}

/// Returns once the landing has its place, so that the bad branch really is in the middle.
async fn enqueue(mesh: &Mesh<'_>, branch: usize) -> Result<Child> {
    let node = branch % NODES;
    let mut command = mesh.command(node, &format!("-C ../clone-{node} --session s{branch} land b{branch}"));
    let landing = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
    let has_place = async || {
        let queue = output(&mut mesh.command(node, &format!("-C ../clone-{node} land --queue")))?;
        if queue.contains(&format!("s{branch}@")) { Ok(()) } else { Err("it is not in the queue".into()) }
    };
    eventually(has_place).await.map(|()| landing)
}

/// Each side has a clone of its own, and lands a branch on a base that the other has just moved.
pub async fn beside_git(sandbox: &Sandbox, repository: &Path, rounds: usize) -> Result {
    sandbox.sh(IDENTITY)?;
    output(
        sandbox.command("git").args(["clone", "-q", "--bare"]).arg(std::path::absolute(repository)?).arg("origin.git"),
    )?;
    sandbox.sh("git clone -q origin.git ours; git clone -q origin.git plain")?;
    let base = sandbox.sh("git -C origin.git branch --show-current")?.trim().to_owned();
    let mesh = Mesh::on_loopback(sandbox, "mesh", 1).await?;
    eventually(async || output(&mut mesh.command(0, "-C ../ours board --complete"))).await?;

    let branch = async |clone: &str, round: usize| {
        sandbox.sh(&format!(
            "cd {clone}; git checkout -q --no-track -b {clone}-{round} origin/{base}
            touch {clone}-{round}; git add {clone}-{round}; git commit -qm work; git checkout -q {base}; sync"
        ))?;
        // The node reads the new branch now, and not during the measurement.
        tokio::time::sleep(std::time::Duration::from_secs(1)).await;
        Result::Ok(())
    };
    let mut all = Vec::new();
    for round in 0..rounds {
        branch("plain", round).await?;
        let by_hand = format!("cd plain; git pull -q --ff-only; git merge -q --no-edit plain-{round}; git push -q");
        let plain = timed(async { sandbox.sh(&by_hand).map(drop) }).await?;

        branch("ours", round).await?;
        let mut land = mesh.command(0, &format!("-C ../ours land ours-{round}"));
        all.push((timed(async { output(&mut land).map(drop) }).await?, plain));
    }

    let files = sandbox.sh("git -C ours ls-files")?.lines().count();
    let branches = sandbox.sh("git -C origin.git branch")?.lines().count();
    row(&format!("A landing with no check ({files} files, {branches} branches), beside git"), "ms", &all, AtMost(1.5));
    Ok(())
}
