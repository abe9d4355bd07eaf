//! Findings, by branch and folder.

use std::collections::{BTreeMap, BTreeSet};

use mesh_core::text::{count, shell_word};
use mesh_git::collisions::{ChangeKind, Collisions, Finding, Verdict};

use crate::describe::{age, some_of};

/// How much a short answer names: branches that refuse nothing, folders of a branch, and files of a folder.
const BRANCHES: usize = 12;
const FOLDERS: usize = 8;
const FILES: usize = 4;

/// One finding as a sentence.
pub fn finding(found: &Finding) -> String {
    format!("{} ({}, {}, {} ago)", finding_identity(found), found.verdict, found.commit.short(), age(found.age_seconds))
}

/// The part of that sentence which stays the same while the branch gains commits and age.
pub fn finding_identity(Finding { path, branch, change, .. }: &Finding) -> String {
    format!("{branch} {} {path}", verb(*change))
}

/// Why a collision may have been missed.
pub fn collision_gaps(found: &Collisions) -> Vec<String> {
    let untried = "this partial clone lacks the contents for trial merges, so an overlap may be a conflict";
    found.merges_untried.then(|| untried.to_owned()).into_iter().chain(found.freshness.gap()).collect()
}

fn verb(change: ChangeKind) -> &'static str {
    match change {
        ChangeKind::Added => "adds",
        ChangeKind::Edited => "edits",
        ChangeKind::Deleted => "deletes",
    }
}

/// The verdict, then each branch, the gravest and newest first. Unless `all`, the stale are folded and long lists cut.
/// `label` is the word for a refusal.
pub fn collisions(found: &Collisions, label: &str, strict: bool, all: bool) -> Vec<String> {
    let mut by_branch: BTreeMap<&str, Vec<&Finding>> = BTreeMap::new();
    found.findings.iter().for_each(|finding| by_branch.entry(&finding.branch).or_default().push(finding));
    let mut branches: Vec<_> = by_branch.into_values().collect();
    branches.sort_by_key(|findings| (findings[0].verdict, findings[0].age_seconds));
    let refusing = branches.iter().filter(|findings| findings[0].verdict.refuses(strict)).count();
    let live = branches.iter().filter(|findings| findings[0].verdict != Verdict::Stale).count();
    let shown = if all { branches.len() } else { live.min(refusing + BRANCHES) };

    let mut lines = vec![summary(found, label, strict, branches.len())];
    lines.extend(branches[..shown].iter().flat_map(|findings| branch_lines(findings, all)));
    for (label, folded) in [("more", &branches[shown.min(live)..live]), ("stale", &branches[shown.max(live)..])] {
        let names = some_of(folded.iter().map(|findings| &findings[0].branch), 3);
        lines.extend((!folded.is_empty()).then(|| format!("{label}: {names}; --all shows their files")));
    }
    lines.extend(super::old_fetch(&found.freshness));
    lines.extend(crate::describe::gaps(&collision_gaps(found)));
    lines
}

fn summary(found: &Collisions, label: &str, strict: bool, carrying: usize) -> String {
    let rivals = count(found.rivals, "unmerged branch");
    let one_or_count = |paths: BTreeSet<&String>| match paths.first() {
        Some(only) if paths.len() == 1 => only.to_string(),
        _ => count(paths.len(), "path"),
    };
    let sentence = |verb: &str, fits: &dyn Fn(Verdict) -> bool| {
        let findings = || found.findings.iter().filter(|finding| fits(finding.verdict));
        let paths = one_or_count(findings().map(|finding| &finding.path).collect());
        let branches = findings().map(|finding| &finding.branch).collect::<BTreeSet<_>>().len();
        format!("{paths} would {verb} with {branches} of {rivals}")
    };
    if found.refused {
        return format!("{label}: {}", sentence("collide", &|verdict| verdict.refuses(strict)));
    }
    if found.findings.iter().any(|finding| finding.verdict == Verdict::Conflict) {
        return format!(
            "warning: {}; --strict refuses that",
            sentence("conflict", &|verdict| verdict == Verdict::Conflict)
        );
    }

    let asked = one_or_count(found.asked.iter().collect());
    match carrying {
        _ if found.asked.is_empty() => format!("clear: nothing is new against {}", found.base.name),
        0 => format!("clear: no other branch carries {asked} ({rivals} read)"),
        _ if found.merges_untried => format!("warning: there is work on {asked} on {carrying} of {rivals}"),
        _ => format!("clear: no collision on {asked}; there is work there on {carrying} of {rivals}"),
    }
}

fn branch_lines(findings: &[&Finding], all: bool) -> Vec<String> {
    let mut by_folder: BTreeMap<_, Vec<&str>> = BTreeMap::new();
    for Finding { path, verdict, change, .. } in findings {
        let (folder, file) = path.split_at(path.rfind('/').map_or(0, |slash| slash + 1));
        by_folder.entry((verdict, folder, verb(*change))).or_default().push(file);
    }
    let (most_folders, most_files) = if all { (usize::MAX, usize::MAX) } else { (FOLDERS, FILES) };
    let mut rows = by_folder.into_iter();
    let Finding { branch, commit, age_seconds, .. } = findings[0];
    let mut lines = vec![format!("branch {branch} ({}, {} ago)", commit.short(), age(*age_seconds))];
    lines.extend(rows.by_ref().take(most_folders).map(|((verdict, folder, verb), files)| match files[..] {
        [file] => format!("  {verdict:9}  {verb} {folder}{file}"),
        _ if folder.is_empty() => format!("  {verdict:9}  {verb} {}", some_of(&files, most_files)),
        _ => format!("  {verdict:9}  {verb} in {folder}: {}", some_of(&files, most_files)),
    }));
    let rest: usize = rows.map(|(_, files)| files.len()).sum();
    lines.extend((rest > 0).then(|| format!("  and {}; --all lists them", count(rest, "more file"))));
    lines
}

/// What to do about a refusal, at a shell.
pub fn collisions_step(found: &Collisions) -> Option<String> {
    let newest = found.findings.iter().filter(|_| found.refused).min_by_key(|one| (one.verdict, one.age_seconds))?;
    let range = format!("{}...{}", found.base.name, newest.branch);
    Some(format!("read that work before you build: git diff {}; --accept passes it knowingly", shell_word(&range)))
}
