//! A node that watches six checkouts of a generated repository, at 20,000 files and at 200,000.

use std::fmt::Write;
use std::time::Duration;

use tokio::time::sleep;

use crate::Result;
use crate::figures::Target::AtMost;
use crate::figures::{row, timed};
use crate::mesh::Mesh;
use crate::server::{Sandbox, eventually, output};

const CHECKOUTS: usize = 6;
const EDITS: usize = 18;

/// Milliseconds.
struct Figures {
    first_footprint: f64,
    git_status: f64,
    /// Processor time, git's included.
    edit: f64,
}

pub async fn measure(sandbox: &Sandbox, rounds: usize) -> Result {
    let small = generate(sandbox, 20_000)?;
    let large = generate(sandbox, 200_000)?;
    let mut edits = Vec::new();
    let mut starts = Vec::new();
    for round in 0..rounds {
        let small = watch(&small, round).await?;
        let large = watch(&large, round).await?;
        edits.push((large.edit, small.edit));
        starts.push((large.first_footprint, large.git_status));
    }
    row("An edit at 200,000 files, beside 20,000: processor time", "ms", &edits, AtMost(2.0));
    row("The first footprint of six checkouts of 200,000 files, beside `git status`", "ms", &starts, AtMost(1.5));
    Ok(())
}

/// Twenty files to a folder.
fn file(n: usize) -> String {
    format!("packages/package{}/src/module{}/file{n}.rs", n / 1_000, n / 20)
}

fn generate(like: &Sandbox, files: usize) -> Result<Sandbox> {
    let sandbox = Sandbox::new(&like.meshctl)?;
    let mut history = "blob\nmark :1\ndata 4\none\n\n".to_owned();
    history.push_str("commit refs/heads/main\ncommitter b <b@example.invalid> 0 +0000\ndata 6\nfiles\n\n");
    for n in 0..files {
        writeln!(history, "M 644 :1 {}", file(n))?;
    }
    std::fs::write(sandbox.path("history"), history)?;

    sandbox.sh(
        "git init -q -b main clone-0; git -C clone-0 fast-import --quiet < history; git -C clone-0 reset -q --hard",
    )?;
    for n in 1..CHECKOUTS {
        sandbox.sh(&format!("git -C clone-0 worktree add -q -b work-{n} ../clone-{n}"))?;
    }
    // Until the index is newer than its files, git reads them all.
    sandbox.sh("sleep 1")?;
    git_status(&sandbox)?;
    Ok(sandbox)
}

fn git_status(sandbox: &Sandbox) -> Result {
    sandbox.sh("for clone in clone-*; do git -C $clone status --porcelain; done").map(drop)
}

async fn watch(sandbox: &Sandbox, round: usize) -> Result<Figures> {
    let git_status = timed(async { git_status(sandbox) }).await?;
    let mesh = Mesh::on_loopback(sandbox, &format!("mesh-{round}"), 1).await?;
    let board = || output(&mut mesh.command(0, "-C ../clone-0 board --complete --json"));
    let first_footprint = timed(eventually(async || board().map(drop))).await?;

    let mut count = round * (2 * CHECKOUTS + EDITS);
    let mut edit = async |checkout: usize| {
        count += 1;
        let edited = file(count * 137 % 20_000);
        std::fs::write(sandbox.path(&format!("clone-{checkout}/{edited}")), format!("edit {count}\n"))?;
        sleep(Duration::from_millis(400)).await;
        Result::Ok(edited)
    };
    let is_shown = async |file: &str| if board()?.contains(file) { Ok(()) } else { Err("an edit is not shown".into()) };

    // The first edit in each may be found while its folders are being watched, and the second lists its index.
    for n in 0..2 * CHECKOUTS {
        let edited = edit(n % CHECKOUTS).await?;
        eventually(async || is_shown(&edited).await).await?;
    }
    let before = mesh.servers[0].cpu_seconds()?;
    let mut last = String::new();
    for n in 0..EDITS {
        last = edit(n % CHECKOUTS).await?;
    }
    eventually(async || is_shown(&last).await).await?;
    let edit = (mesh.servers[0].cpu_seconds()? - before) * 1_000.0 / EDITS as f64;
    Ok(Figures { first_footprint, git_status, edit })
}
