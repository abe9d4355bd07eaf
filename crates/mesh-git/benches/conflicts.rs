//! How often the verdicts by line agree with `git merge-tree`, beside the rule that any shared file is a conflict.
#![allow(clippy::unwrap_used, dead_code)]

#[path = "../tests/git/support/mod.rs"]
mod support;

use std::path::Path;

use mesh_core::conflict::Verdict;
use support::Dir;
use support::pairs::{Edit, Outcome, Pair, generate, judge};

/// As many files as one footprint lists, with room for those that move.
const PAIRS_AT_ONCE: usize = 400;
const GENERATED_BATCHES: usize = 5;
const FORKS: [(&str, [usize; 2]); 3] = [("one fork", [0, 0]), ("ours older", [0, 1]), ("theirs older", [1, 0])];

fn main() {
    println!(
        "{:<26} {:>6} {:>6} {:>8} {:>8} {:>8} {:>14}",
        "", "pairs", "real", "caught", "right", "unknown", "same file right"
    );
    let histories = histories();
    let mut random = fastrand::Rng::with_seed(1);
    let mut all = Vec::new();

    for (name, forks) in FORKS {
        let pairs: Vec<Pair> = histories.iter().flat_map(|versions| from_history(versions, forks)).collect();
        let outcomes: Vec<_> = pairs.chunks(PAIRS_AT_ONCE).flat_map(|batch| judge(batch, forks)).collect();
        report(&format!("history, {name}"), &outcomes);
        all.extend(outcomes);
    }
    for (name, forks) in FORKS {
        let batches = (0..GENERATED_BATCHES).map(|_| judge(&generate(&mut random, PAIRS_AT_ONCE, forks), forks));
        let outcomes: Vec<_> = batches.flatten().collect();
        report(&format!("generated, {name}"), &outcomes);
        all.extend(outcomes);
    }
    report("all", &all);
}

/// The successive versions of each text file in this repository's history, the oldest first.
fn histories() -> Vec<Vec<String>> {
    let project = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let home = Dir::home();
    home.run(&["clone", "-q", project.to_str().unwrap(), "project"]);
    let project = home.beside("project");

    let mut blobs = std::collections::BTreeMap::<String, Vec<String>>::new();
    let log = project.git("log --first-parent --reverse --format= --raw --no-abbrev --no-renames --diff-filter=AM");
    for (details, path) in log.lines().filter_map(|line| line.split_once('\t')) {
        blobs.entry(path.to_owned()).or_default().push(details.split(' ').nth(3).unwrap().to_owned());
    }
    let text = |blob: &String| {
        String::from_utf8(project.command("git").args(["cat-file", "blob", blob]).output().unwrap().stdout).ok()
    };
    blobs
        .values()
        .filter(|versions| versions.len() > 2)
        .filter_map(|versions| versions.iter().map(text).collect())
        .collect()
}

/// History is a line, so two edits that could have been made side by side are one commit undone and a later one.
fn from_history(versions: &[String], forks: [usize; 2]) -> Vec<Pair> {
    let pair = |window: &[String]| {
        let [undone, first, .., later] = window else { unreachable!() };
        let edits = if forks[0] == 1 { [later, undone] } else { [undone, later] };
        let base = [first, &window[window.len() - 2]];
        Pair { base: base.map(|text| Some(text.clone())), edits: edits.map(|text| Edit::Write(text.clone())) }
    };
    versions.windows(if forks == [0, 0] { 3 } else { 4 }).map(pair).collect()
}

fn report(label: &str, outcomes: &[Outcome]) {
    let count = |is_counted: &dyn Fn(&Outcome) -> bool| outcomes.iter().filter(|one| is_counted(one)).count();
    let percent = |part: usize, whole: usize| format!("{:.1}%", 100.0 * part as f64 / whole as f64);
    let is = |one: &Outcome, verdict| one.verdict == Some(verdict);

    let real = count(&|one| one.git_conflicts);
    let caught = count(&|one| one.git_conflicts && (is(one, Verdict::Conflict) || is(one, Verdict::Unknown)));
    let right = count(&|one| one.git_conflicts && is(one, Verdict::Conflict));
    println!(
        "{label:<26} {:>6} {real:>6} {:>8} {:>8} {:>8} {:>14}",
        outcomes.len(),
        percent(caught, real),
        percent(right, count(&|one| is(one, Verdict::Conflict))),
        percent(count(&|one| is(one, Verdict::Unknown)), outcomes.len()),
        percent(real, outcomes.len()),
    );
}
