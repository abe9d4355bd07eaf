//! Keeps a session that works in a linked worktree from writing into another checkout of the same clone.

use std::path::{Path, PathBuf};

use mesh_client::WORKTREE_VARIABLE;
use mesh_core::target::Checkout;
use mesh_git::{GitError, Repo};

use super::edits::{Location, locate};
use super::findings::{Findings, Note};
use crate::tool::{ToolCall, WipeKind};

/// A supervised worker is always refused. Any other session is stopped once, since its user may have asked for it.
pub fn check(cwd: &Path, call: &ToolCall, findings: &mut Findings) -> Result<(), GitError> {
    let Some(own) = own_worktree(cwd) else { return Ok(()) };
    let is_worker = [WORKTREE_VARIABLE, "MESH_TASK"].iter().any(|name| std::env::var_os(name).is_some());
    let git_changes = if is_worker { &call.git_changes[..] } else { &[] };
    let Some((other, path)) = first_stray(&own, cwd, call, git_changes)? else { return Ok(()) };

    let inside = path.strip_prefix(other.root()).unwrap_or(&path);
    let text = format!(
        "{} lies in another checkout. This session's own worktree is {}, where the same path is {}",
        path.display(),
        own.root().display(),
        own.root().join(inside).display()
    );
    if is_worker {
        findings.refusals.push(format!("{text}. A task's worker writes only there."));
    } else {
        let is_stopping = own.lenient().config()?.stop_conflicts;
        findings.stop(Note::new(format!("checkout/{}", other.root().display()), text), is_stopping);
    }
    Ok(())
}

/// The linked worktree that was assigned to the session, or else the one in which it stands.
pub fn own_worktree(cwd: &Path) -> Option<Repo> {
    let assigned = std::env::var_os(WORKTREE_VARIABLE).filter(|root| !root.is_empty()).map(PathBuf::from);
    Repo::discover(assigned.as_deref().unwrap_or(cwd)).ok().filter(Repo::is_linked_worktree)
}

/// The other checkouts of the clone of `own` in which `places` lie.
pub fn siblings_at<'a>(own: &Repo, places: impl IntoIterator<Item = &'a PathBuf>) -> Vec<Repo> {
    let checkout = |place: &PathBuf| Repo::discover(place.ancestors().find(|folder| folder.is_dir())?).ok();
    let mut siblings: Vec<Repo> =
        places.into_iter().filter_map(checkout).filter(|other| is_sibling(own, other)).collect();
    siblings.sort_by(|one, other| one.root().cmp(other.root()));
    siblings.dedup_by(|one, other| one.root() == other.root());
    siblings
}

fn is_sibling(own: &Repo, other: &Repo) -> bool {
    other.common_dir() == own.common_dir() && other.root() != own.root()
}

/// The first place in another checkout of the clone that `call` changes, with that checkout.
fn first_stray(
    own: &Repo,
    cwd: &Path,
    call: &ToolCall,
    git_changes: &[PathBuf],
) -> Result<Option<(Repo, PathBuf)>, GitError> {
    for write in &call.writes {
        let Some(Location { repo, real, spelt }) = locate(cwd, write)? else { continue };
        // `[worktree] link` shares some folders with the root checkout on purpose.
        let is_through_link = own.relative(&spelt.to_string_lossy()).is_some() && !real.starts_with(own.root());
        if is_sibling(own, &repo) && !is_through_link && !real.starts_with(own.common_dir()) {
            return Ok(Some((repo, real)));
        }
    }

    let by_git = call.wipes.iter().filter(|wipe| wipe.kind != WipeKind::RemoveFolder).map(|wipe| &wipe.folder);
    Ok(siblings_at(own, by_git.chain(git_changes)).pop().map(|other| (other.clone(), other.root().to_owned())))
}
