//! What a shell command turned out to touch, and whose that is.

use std::path::{Path, PathBuf};
use std::time::Duration;

use mesh_client::git::{Conflict, describe::conflict};
use mesh_client::{Client, Result, describe};
use mesh_core::conflict::Verdict;
use mesh_core::target::Target;
use mesh_git::Repo;
use mesh_proto::{CommandEndReply, Objection};

use super::findings::{Findings, Note};
use super::wording;
use super::worktree::{own_worktree, siblings_at};

/// How many of the paths that meet one claim or one footprint are remembered as told.
const MOST_KEYS: usize = 16;

/// Starts git only if something that was written meets someone else's work, and gives it `timeout`.
///
/// `visits` are the places that the command named.
pub fn check(client: &Client, id: &str, visits: &[PathBuf], timeout: Duration, findings: &mut Findings) -> Result<()> {
    let own = own_worktree(&client.options.dir);
    let siblings = own.as_ref().map(|own| siblings_at(own, visits)).unwrap_or_default();
    let roots = siblings.iter().map(|other| other.root().to_string_lossy().into_owned()).collect();
    let CommandEndReply { mut objections, overflowed, subagents, strays } = client.end_command(id, roots)?;

    findings.warnings.extend(own.and_then(|own| strayed(&own, &siblings, &strays)));
    if overflowed {
        let text = "a command may have written more files than were followed; `meshctl conflicts` and `meshctl check` see them all";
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
            let is_within = |changed: &String, written: &str| Path::new(changed).starts_with(written);
            objections.retain(|objection| found.changed.iter().any(|changed| is_within(changed, &objection.path)));
            conflicts = found.conflicts;
        }
        Err(problem) => tracing::debug!(%problem, "what the command wrote is named without git's word on it"),
    }

    objections.retain(|objection| !report_conflict(objection, &conflicts, findings));
    // A refusal says all that is needed of a path.
    let refused: Vec<String> = objections.iter().filter(|one| one.refuses).map(|one| one.path.clone()).collect();
    objections.retain(|objection| objection.refuses || !refused.contains(&objection.path));
    findings.warnings.extend(describe::grouped(&objections).iter().map(|group| note(group)));
    Ok(())
}

/// Names the files that were written in other checkouts than `own`, unless git ignores them there.
fn strayed(own: &Repo, siblings: &[Repo], written: &[String]) -> Option<Note> {
    let unignored = |other: &Repo| {
        let inside: Vec<&str> =
            written.iter().filter_map(|file| Path::new(file).strip_prefix(other.root()).ok()?.to_str()).collect();
        let ignored = if inside.is_empty() { None } else { other.ignored_among(&inside).ok() }.unwrap_or_default();
        let kept = inside.into_iter().filter(|file| !ignored.contains(*file));
        kept.map(|file| other.root().join(file).display().to_string()).collect::<Vec<_>>()
    };
    let files: Vec<String> = siblings.iter().flat_map(unignored).collect();
    let text = format!(
        "{} changed while that command ran, in another checkout. This session's own worktree is {}",
        describe::some_of(&files, 3),
        own.root().display()
    );
    let keys = files.iter().take(MOST_KEYS).map(|file| format!("strayed/{file}")).collect();
    (!files.is_empty()).then_some(Note { keys, text })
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
    let text = match &group[0].claim {
        Some(claim) if group[0].kind == "held" => {
            format!(
                "{paths} changed while that command ran, but {}. A commit of it may be refused",
                wording::claim(claim)
            )
        }
        Some(_) => format!("after that command: {}", wording::objection(group)),
        None => wording::objection(group),
    };
    Note { keys: group.iter().take(MOST_KEYS).map(key).collect(), text }
}
