//! Times whole commands beside `git log --all -- PATH` on the fixture, alternating the two sides.
#![allow(clippy::unwrap_used, dead_code)]

#[path = "../tests/git/support/mod.rs"]
mod support;
mod timing;

use std::fs;
use std::io::Write;
use std::process::Stdio;

use crate::support::Dir;
use crate::timing::{Node, ROUNDS, compare, meshctl, time};

const SNAPSHOT: &str = "apps/dokploy/drizzle/meta/0186_snapshot.json";
const CADDY: &str = "packages/server/src/setup/caddy-setup.ts";
const MIGRATIONS: &str = "apps/dokploy/drizzle";

/// A scan, and the path that `git log` is given beside it.
struct Case {
    name: &'static str,
    path: &'static str,
    run: fn(&Dir, &str),
}

const CASES: [Case; 4] = [
    Case { name: "collisions 0186_snapshot.json", path: SNAPSHOT, run: scan_path },
    Case { name: "collisions caddy-setup.ts", path: CADDY, run: scan_path },
    Case { name: "collisions package.json", path: "apps/dokploy/package.json", run: scan_path },
    Case { name: "number next", path: MIGRATIONS, run: next_number },
];

fn main() {
    let (Some(work), Some(tenfold)) = (support::fixture::fresh_clone(), support::fixture::fresh_clone()) else {
        return;
    };
    multiply_branches(&tenfold);
    let _nodes = [&work, &tenfold].map(Node::start);
    println!("median ratio (lowest to highest) of {ROUNDS} rounds; median times in ms");
    for Case { name, path, run } in CASES {
        println!("{name}");
        let log = || time(|| drop(work.run(&["log", "--all", "--", path])));
        let cached = |work: &Dir| time(|| run(work, path));
        let cold = |work: &Dir| {
            let _ = fs::remove_dir_all(work.beside("mesh/cache").path);
            cached(work)
        };
        compare("no cache / git log", || cold(&work), log);
        compare("cached / git log", || cached(&work), log);
        let after_fetch = || {
            fetch_a_new_commit(&work);
            cached(&work)
        };
        compare("just fetched / git log", after_fetch, log);
        compare("10x branches / 1x, no cache", || cold(&tenfold), || cold(&work));
        compare("10x branches / 1x, cached", || cached(&tenfold), || cached(&work));
    }
}

fn scan_path(work: &Dir, path: &str) {
    assert!(meshctl(work, &["collisions", path]).contains("\nbranch "));
}

fn next_number(work: &Dir, _: &str) {
    assert!(meshctl(work, &["number", "next", "migration"]).trim().parse::<u64>().unwrap() > 186);
}

/// Fetches, from the clone itself, one more commit on a branch that carries a migration.
fn fetch_a_new_commit(work: &Dir) {
    let commit =
        "commit refs/outgoing\ncommitter B <b@example.invalid> now\ndata 0\nfrom refs/remotes/origin/pr/5073^0\n";
    let content = work.git("rev-parse origin/pr/5073");
    import(work, &format!("{commit}M 644 inline {SNAPSHOT}\ndata {}\n{content}\n", content.len()));
    work.git("fetch -q . refs/outgoing:refs/remotes/origin/pr/5073");
    work.git("update-ref -d refs/outgoing");
}

/// Gives every branch nine siblings. Those of an unmerged branch each have a commit and a tree of their own.
fn multiply_branches(work: &Dir) {
    let list =
        |filter: &str| work.git(&format!("for-each-ref --format=%(objectname) {filter}=origin/canary refs/remotes"));
    let mut script = String::new();
    for copy in 1..10 {
        for (number, tip) in list("--merged").lines().enumerate() {
            script += &format!("reset refs/remotes/merged{copy}/{number}\nfrom {tip}\n");
        }
        for (number, tip) in list("--no-merged").lines().enumerate() {
            script +=
                &format!("commit refs/remotes/open{copy}/{number}\ncommitter B <b@example.invalid> now\ndata 0\n");
            script += &format!("from {tip}\nM 644 inline apps/dokploy/copy-{copy}\ndata 0\n\n");
        }
    }
    import(work, &script);
    work.git("pack-refs --all");
}

fn import(work: &Dir, script: &str) {
    let mut git = work
        .command("git")
        .args(["fast-import", "--quiet", "--date-format=now"])
        .stdin(Stdio::piped())
        .spawn()
        .unwrap();
    git.stdin.take().unwrap().write_all(script.as_bytes()).unwrap();
    assert!(git.wait().unwrap().success());
}
