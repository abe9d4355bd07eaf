//! Pairs of edits to one file, made in two clones, with meshctl's verdict on each beside `git merge-tree`'s.

use std::collections::BTreeSet;
use std::fs;

use fastrand::Rng;
use mesh_core::codec;
use mesh_core::conflict::{Side, Verdict};
use mesh_git::conflicts::Comparer;

use super::Dir;

pub enum Edit {
    Write(String),
    Delete,
    Move(String),
}

pub struct Pair {
    /// The file in the base's first and second commit.
    pub base: [Option<String>; 2],
    /// Ours, and theirs.
    pub edits: [Edit; 2],
}

pub struct Outcome {
    /// `None` if meshctl did not list the file.
    pub verdict: Option<Verdict>,
    pub git_conflicts: bool,
}

/// What `work` would gossip. Its blobs stay behind.
pub fn gossiped(work: &Dir) -> Side {
    let side = Comparer::new(&work.repo(), None).unwrap().ours().unwrap();
    Side::new(codec::decode(&codec::encode(&side.changes.clone().bounded())).unwrap(), side.paths())
}

/// Makes all `pairs` at once, each in a file of its own. `forks` says which of the base's commits each side starts from.
pub fn judge(pairs: &[Pair], forks: [usize; 2]) -> Vec<Outcome> {
    let origin = Dir::repository();
    let commits = [0, 1].map(|commit| {
        for (number, pair) in pairs.iter().enumerate() {
            pair.base[commit].iter().for_each(|text| origin.write(&format!("{number}.a"), text));
        }
        origin.git("add -A");
        origin.commit(&[])
    });

    let [ours, theirs] = [0, 1].map(|side| {
        let work = origin.clone_as(["ours", "theirs"][side], &[]);
        work.git(&format!("switch -q -c work {}", commits[forks[side]]));
        for (number, pair) in pairs.iter().enumerate() {
            let file = format!("{number}.a");
            match &pair.edits[side] {
                Edit::Write(text) => work.write(&file, text),
                Edit::Delete => fs::remove_file(work.path.join(file)).unwrap(),
                Edit::Move(text) => {
                    fs::remove_file(work.path.join(file)).unwrap();
                    work.write(&format!("{number}.{side}"), text);
                }
            }
        }
        work
    });
    let repo = ours.repo();
    let mut comparer = Comparer::new(&repo, None).unwrap();
    let findings = comparer.between(&comparer.ours().unwrap(), &gossiped(&theirs)).unwrap();

    let conflicts = conflicts_in_git(&ours, &theirs);
    let outcome = |number: usize| {
        let is_this = |path: &str| path.starts_with(&format!("{number}."));
        let verdicts = findings.iter().filter(|finding| is_this(&finding.path)).map(|finding| finding.reason.verdict());
        Outcome { verdict: verdicts.min(), git_conflicts: conflicts.iter().any(|path| is_this(path)) }
    };
    (0..pairs.len()).map(outcome).collect()
}

/// Commits both, and returns the paths that git does not merge.
pub fn conflicts_in_git(ours: &Dir, theirs: &Dir) -> BTreeSet<String> {
    for work in [ours, theirs] {
        work.git("add -A");
        work.commit(&[]);
    }
    ours.run(&["fetch", "-q", theirs.path.to_str().unwrap(), "HEAD"]);
    let merged = ours.try_git("merge-tree --write-tree --name-only --no-messages -z HEAD FETCH_HEAD");
    assert!(matches!(merged.status.code(), Some(0 | 1)), "{merged:?}");
    let fields = String::from_utf8(merged.stdout).unwrap();
    fields.split('\0').skip(1).filter(|path| !path.is_empty()).map(str::to_owned).collect()
}

/// Random edits of text in which, as in code, many lines are alike.
pub fn generate(random: &mut Rng, count: usize, forks: [usize; 2]) -> Vec<Pair> {
    let pair = |_| {
        if random.u8(..20) == 0 {
            let first = text(random, 10);
            let second = if random.bool() { first.clone() } else { changed(random, &first) };
            return Pair { base: [None, None], edits: [first, second].map(Edit::Write) };
        }
        let length = random.usize(20..120);
        let first = text(random, length);
        let second = if random.bool() { changed(random, &first) } else { first.clone() };
        let base = [first, second];

        let mut edits = forks.map(|fork| match random.u8(..20) {
            0 => Edit::Delete,
            1 => Edit::Move(changed(random, &base[fork])),
            _ => Edit::Write(changed(random, &base[fork])),
        });
        // Both make one change, and one of them makes more.
        if let Edit::Write(ours) = &edits[0]
            && random.u8(..10) == 0
        {
            edits[1] = Edit::Write(changed(random, ours));
        }
        Pair { base: base.map(Some), edits }
    };
    (0..count).map(pair).collect()
}

fn text(random: &mut Rng, lines: usize) -> String {
    let line = |_| match random.u8(..10) {
        0 | 1 => "}\n".to_owned(),
        2 => "\n".to_owned(),
        _ => format!("let value = {};\n", random.u64(..)),
    };
    (0..lines).map(line).collect()
}

/// Up to three runs of lines are replaced, added or removed. The result always differs.
fn changed(random: &mut Rng, before: &str) -> String {
    let mut lines: Vec<String> = before.split_inclusive('\n').map(str::to_owned).collect();
    for _ in 0..random.usize(1..=3) {
        let start = random.usize(..=lines.len());
        let end = (start + random.usize(..4)).min(lines.len());
        let added = random.usize(..4);
        lines.splice(start..end, text(random, added).split_inclusive('\n').map(str::to_owned));
    }
    if lines.concat() == before { changed(random, before) } else { lines.concat() }
}
