//! How a landing ended, and the next step.

use mesh_core::text::{count, shell_word};
use mesh_git::Strategy;

use super::{clash_steps, clashes, fixed, order_faults};
use crate::describe::{age, claim_lines, gaps, some_of};
use crate::git::{CheckLog, LandOutcome, Landed, PullRequest};

/// JSON has all of them.
const MOST_REMARKS: usize = 30;

pub fn landed(landed: &Landed) -> Vec<String> {
    let hints = outcome(landed).1.into_iter().map(|hint| format!("hint: {hint}"));
    landing_facts(landed).into_iter().chain(hints).collect()
}

/// The same without the hints, for a reader who is not the one to land again.
pub(crate) fn landing_facts(landed: &Landed) -> Vec<String> {
    let Landed { branch, base, .. } = landed;
    let mut lines: Vec<String> = landed.fixed.iter().flat_map(|done| fixed(done, false)).collect();
    if landed.fixed.is_some() {
        lines.push(format!("note: {branch} keeps the old files, so start further work from {base}"));
    }
    lines.extend(gaps(&landed.gaps));

    lines.extend(outcome(landed).0);
    lines.extend(landed.check_log.iter().flat_map(check_log));
    lines.extend(landed.pull_request.iter().flat_map(remarks));
    lines
}

/// What happened, and the hints.
fn outcome(landed: &Landed) -> (Vec<String>, Vec<String>) {
    let Landed { branch, base, .. } = landed;
    let verb = if landed.strategy == Strategy::Rebase { "rebase" } else { "merge" };
    let catch_up = format!("git {verb} {}", shell_word(base));
    let url = landed.pull_request.as_ref().map_or("", |pull| &pull.url);
    let refused = |why: String, hint: String| (vec![format!("refused: {why}; nothing has changed")], vec![hint]);
    let not_merged = |why: &str, hint: &str| (vec![format!("not merged: {url} {why}")], vec![hint.to_owned()]);
    let mend = format!("run `{catch_up}` on that branch to see the same files, mend it, and land again");

    match &landed.outcome {
        LandOutcome::Landed { commit, .. } => {
            let update = landed.update.iter().map(|line| format!("to bring your local base up to date: {line}"));
            (vec![format!("landed: {branch} on {base}, now at {commit:.7}")], update.collect())
        }
        LandOutcome::AlreadyLanded { .. } => (
            vec![format!("nothing to land: all that is committed on {branch} has already landed on {base}")],
            Vec::new(),
        ),
        LandOutcome::Conflict { files } => refused(
            format!("{branch} conflicts with {base} in {}", some_of(files, 10)),
            format!("run `{catch_up}` on that branch, resolve it, and land again"),
        ),
        LandOutcome::DuplicateNumber { clashes: found } => {
            let headline = format!("refused: {branch} would put a duplicate number on {base}; nothing has changed");
            ([headline].into_iter().chain(clashes("  duplicate", found)).collect(), Vec::from_iter(clash_steps(found)))
        }
        LandOutcome::OutOfOrder { faults } => {
            let (mut lines, hints) = refused(
                format!("the migrations on {base} would not run with {branch}"),
                format!("land with --fix, or run `{catch_up}` and `meshctl number fix` on that branch"),
            );
            lines.extend(order_faults("  out of order", faults));
            (lines, hints)
        }
        LandOutcome::SubmoduleNotPushed { submodule, commit } => refused(
            format!("{branch} needs the commit {commit:.7} of the submodule {submodule}, which its remote lacks"),
            format!("push it from {}, and land again", shell_word(submodule)),
        ),
        LandOutcome::CheckFailed { check, status } => {
            let how = status.map_or("was killed".to_owned(), |status| format!("exited {status}"));
            refused(format!("`{check}` {how} on {branch} merged with {base}"), mend)
        }
        LandOutcome::CheckTimedOut { check, seconds } => refused(
            format!("`{check}` was stopped after {} on {branch} merged with {base}", age(*seconds)),
            format!("{mend}; the limit is `timeout` under [land] in the base's .mesh.toml"),
        ),
        LandOutcome::Refused => refusal(landed),
        LandOutcome::PrOpen => {
            let what = if landed.pull_request.as_ref().is_some_and(|pull| pull.opened) { "opened" } else { "updated" };
            (vec![format!("{what}: {url}")], vec![format!("{branch} has not landed yet; --wait follows it")])
        }
        LandOutcome::PrClosed => not_merged("was closed", "read why; landing again opens a new one"),
        LandOutcome::PrChecksFailed => not_merged("has failing checks", "mend the branch, and land again"),
        LandOutcome::PrChangesRequested => not_merged("needs changes", "make them, and land again"),
        LandOutcome::PrConflict => {
            not_merged(&format!("conflicts with {base}"), &format!("run `git fetch && {catch_up}`, and land again"))
        }
        LandOutcome::PrTimedOut => not_merged("is still open", "wait again, with a longer --timeout if need be"),
    }
}

fn refusal(Landed { branch, blockers, held_paths, .. }: &Landed) -> (Vec<String>, Vec<String>) {
    let mut lines: Vec<String> = blockers.iter().flat_map(|blocker| claim_lines("refused: ", blocker)).collect();
    if held_paths.is_empty() {
        lines.extend(blockers.is_empty().then(|| "refused: the wait for the seat ran out".to_owned()));
        return (lines, vec!["land again, with a longer --timeout if need be".to_owned()]);
    }
    lines.push(format!(
        "  {branch} changes {}, and `respect_claims` is set; nothing has changed",
        some_of(held_paths, 10)
    ));
    (lines, vec!["ask the holder with `meshctl send`, or land again once that is released".to_owned()])
}

fn check_log(CheckLog { log, output }: &CheckLog) -> Vec<String> {
    let quoted = output.iter().map(|line| format!("  | {line}"));
    quoted.chain([format!("log: {}", log.display())]).collect()
}

/// Other people wrote these, so each line is marked as a quotation.
fn remarks(PullRequest { failed_checks, comments, .. }: &PullRequest) -> Vec<String> {
    let checks = failed_checks.iter().map(|check| (format!("failed: {} {}", check.name, check.url), &check.summary));
    let comments = comments.iter().map(|comment| {
        let path = comment.path.as_ref().map(|path| format!(" on {path}")).unwrap_or_default();
        let line = comment.line.map(|line| format!(":{line}")).unwrap_or_default();
        (format!("comment by {}{path}{line}", comment.author), &comment.text)
    });
    let all: Vec<_> = checks.chain(comments).collect();

    let mut lines = Vec::new();
    for (heading, text) in all.iter().take(MOST_REMARKS) {
        lines.push(heading.clone());
        lines.extend(text.lines().map(|line| format!("  | {line}")));
    }
    if all.len() > MOST_REMARKS {
        lines.push(format!("and {}; --json lists all", count(all.len() - MOST_REMARKS, "more remark")));
    }
    lines
}
