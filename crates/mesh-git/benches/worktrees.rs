//! Times the preparation of a worktree, and of a second landing, beside `git worktree add`. `FILES` sets the size.
#![allow(clippy::unwrap_used, dead_code)]

#[path = "../tests/git/support/mod.rs"]
mod support;
mod timing;

use std::cell::Cell;
use std::time::SystemTime;

use crate::support::Dir;
use crate::timing::{Node, ROUNDS, compare, meshctl, time};

const USUAL_FILES: usize = 20_000;
const FILES_PER_FOLDER: usize = 20;
const LINES_PER_FILE: usize = 100;
const SETTINGS: &str = "[worktree]\ncopy = [\".env\"]\nlink = [\"node_modules\"]\n";

fn main() {
    let files = std::env::var("FILES").map_or(USUAL_FILES, |files| files.parse().unwrap());
    // Git's side has a clone of its own, where no node is watching.
    let (plain, work) = (project(files), project(files));
    let count = Cell::new(0);
    let next = || count.replace(count.get() + 1);
    let add = || time_new_worktree(&plain, next(), |_| {});
    println!("{files} files; median ratio (lowest to highest) of {ROUNDS} rounds; median times in ms");

    let prepare =
        |folder: &str| assert!(meshctl(&work, &["worktree", "prepare", folder]).contains("linked: node_modules"));
    compare("add and prepare / add", || time_new_worktree(&work, next(), prepare), add);

    let _node = Node::start(&work);
    land(&work, next());
    compare("land, until its check / add", || land(&work, next()).until_check, add);
    compare("land, whole / add", || land(&work, next()).whole, add);
}

/// A clone with that many tracked files, and as many again in an ignored dependency folder.
fn project(files: usize) -> Dir {
    let work = Dir::with_origin();
    for number in 0..files {
        let folder = number / FILES_PER_FOLDER;
        let text = format!("export const value = {number};\n").repeat(LINES_PER_FILE);
        work.write(&format!("src/{}/{folder}/{number}.js", folder / FILES_PER_FOLDER), &text);
        work.write(&format!("node_modules/{folder}/{number}.js"), "");
    }
    work.write(".env", "SECRET=1\n");
    work.git("add src");
    work.commit(&[(".gitignore", ".env\nnode_modules/\n"), (".mesh.toml", SETTINGS)]);
    work.git("push -q");
    work.git("gc -q");
    work
}

fn time_new_worktree(work: &Dir, number: usize, prepare: impl Fn(&str)) -> f64 {
    let folder = format!("../tree-{number}");
    flush(work);
    let taken = time(|| {
        work.git(&format!("worktree add -q --detach {folder}"));
        prepare(&folder);
    });
    work.git(&format!("worktree remove {folder}"));
    taken
}

struct Landing {
    until_check: f64,
    whole: f64,
}

/// Lands a branch that adds one file. Its check only leaves a mark, whose time tells when it began.
fn land(work: &Dir, number: usize) -> Landing {
    let branch = format!("topic-{number}");
    work.branch(&branch, &[(&format!("src/{branch}.js"), "")]);
    let mark = work.beside("checked").path;
    let check = format!("test -e node_modules/0/0.js && touch '{}'", mark.display());
    flush(work);

    let start = SystemTime::now();
    let whole = time(|| assert!(meshctl(work, &["land", &branch, "--check", &check]).starts_with("landed")));
    let checked = mark.metadata().unwrap().modified().unwrap();
    Landing { until_check: checked.duration_since(start).unwrap().as_secs_f64() * 1e3, whole }
}

/// Keeps one side from paying for the other's writes.
fn flush(work: &Dir) {
    assert!(work.command("sync").status().unwrap().success());
}
