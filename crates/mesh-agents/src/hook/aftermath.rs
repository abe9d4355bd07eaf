//! What a shell command turned out to touch, and whose that is.

use std::time::Duration;

use mesh_client::git::{Conflict, describe::conflict};
use mesh_client::{Client, Result, describe};
use mesh_core::conflict::Verdict;
use mesh_core::target::Target;
use mesh_proto::{CommandEndReply, Objection};

use super::findings::{Findings, Note};
use super::wording;

/// How many of the paths that meet one claim or one footprint are remembered as told.
const MOST_KEYS: usize = 16;

/// Starts git only if something that was written meets someone else's work, and gives it `timeout`.
pub fn check(client: &Client, command_id: &str, timeout: Duration, findings: &mut Findings) -> Result<()> {
    let CommandEndReply { mut objections, overflowed, subagents } = client.end_command(command_id)?;
    if overflowed {
        let text =
            "a command wrote more files than were followed; `meshctl conflicts` and `meshctl check` see them all";
        findings.warnings.push(Note::plain(text.into()));
    }
    findings.warnings.extend(subagents.iter().map(|other| Note::new(other.told_key(), wording::subagent(other))));

    let config = client.config()?;
    objections.retain(|objection| objection.claim.is_some() || !config.is_union(&Target::file(&objection.path)));
    if objections.is_empty() {
        return Ok(());
    }

    let mut conflicts = Vec::new();
    match client.conflicts_within(&[], timeout) {
        Ok(found) => {
            // A file that is ignored, was put back, or came with a pull is no change of ours.
            let is_within = |changed: &String, written: &str| std::path::Path::new(changed).starts_with(written);
            objections.retain(|objection| found.changed.iter().any(|changed| is_within(changed, &objection.path)));
            conflicts = found.conflicts;
        }
        Err(problem) => tracing::debug!(%problem, "what the command wrote is named without git's word on it"),
    }

    objections.retain(|objection| !report_conflict(objection, &conflicts, findings));
    findings.warnings.extend(describe::grouped(&objections).iter().map(|group| note(group)));
    Ok(())
}

/// Returns whether `objection` is a footprint with which the file now conflicts.
fn report_conflict(objection: &Objection, conflicts: &[Conflict], findings: &mut Findings) -> bool {
    let Some(theirs) = &objection.footprint else { return false };
    let is_this =
        |one: &&Conflict| one.verdict == Verdict::Conflict && one.path == objection.path && one.is_with(theirs);
    let Some(found) = conflicts.iter().find(is_this) else { return false };

    let key = theirs.told_key(Verdict::Conflict, &objection.path);
    findings.warnings.push(Note::new(key, format!("after that command there is a {}", conflict(found))));
    findings.covered.push(objection.told_key());
    true
}

fn note(group: &[&Objection]) -> Note {
    let key = |objection: &&Objection| match objection.refuses {
        true => format!("touched/{}/{}", objection.rival(), objection.path),
        false => objection.told_key(),
    };
    let paths = describe::some_of(group.iter().map(|objection| &objection.path), 3);
    let remedy = if group[0].refuses { ". An edit there would have been refused, and a commit may be" } else { "" };
    Note {
        keys: group.iter().take(MOST_KEYS).map(key).collect(),
        text: format!("{paths} changed while that command ran. {}{remedy}", wording::objection(group)),
    }
}
