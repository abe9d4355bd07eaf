//! Keeps a session that works in a linked worktree from writing into another checkout of the same clone.

use std::path::{Path, PathBuf};

use mesh_client::WORKTREE_VARIABLE;
use mesh_core::target::Checkout;
use mesh_git::{GitError, Repo};

use super::edits::{Location, locate};
use super::findings::{Findings, Note};
use crate::tool::ToolCall;

/// A supervised worker is always refused. Any other session is stopped once, since its user may have asked for it.
pub fn check(cwd: &Path, call: &ToolCall, findings: &mut Findings) -> Result<(), GitError> {
    let assigned = std::env::var_os(WORKTREE_VARIABLE).filter(|root| !root.is_empty()).map(PathBuf::from);
    let Ok(own) = Repo::discover(assigned.as_deref().unwrap_or(cwd)) else { return Ok(()) };
    if !own.is_linked_worktree() {
        return Ok(());
    }
    let Some((other, path)) = first_stray(&own, cwd, call)? else { return Ok(()) };

    let inside = path.strip_prefix(other.root()).unwrap_or(&path);
    let text = format!(
        "{} lies in another checkout. This session's own worktree is {}, where the same path is {}",
        path.display(),
        own.root().display(),
        own.root().join(inside).display()
    );
    if assigned.is_some() || std::env::var_os("MESH_TASK").is_some() {
        findings.refusals.push(format!("{text}. A task's worker writes only there."));
    } else {
        let is_stopping = own.lenient().config()?.stop_conflicts;
        findings.stop(Note::new(format!("checkout/{}", other.root().display()), text), is_stopping);
    }
    Ok(())
}

/// The first place in another checkout of the clone that `call` changes, with that checkout.
fn first_stray(own: &Repo, cwd: &Path, call: &ToolCall) -> Result<Option<(Repo, PathBuf)>, GitError> {
    let is_sibling = |other: &Repo| other.common_dir() == own.common_dir() && other.root() != own.root();
    for write in &call.writes {
        let Some(Location { repo, real, spelt }) = locate(cwd, write)? else { continue };
        // `[worktree] link` shares some folders with the root checkout on purpose.
        let is_through_link = own.relative(&spelt.to_string_lossy()).is_some() && !real.starts_with(own.root());
        if is_sibling(&repo) && !is_through_link && !real.starts_with(own.common_dir()) {
            return Ok(Some((repo, real)));
        }
    }

    let mut wiped = call.wipes.iter().filter_map(|wipe| Repo::discover(&cwd.join(&wipe.folder)).ok());
    Ok(wiped.find(is_sibling).map(|other| (other.clone(), other.root().to_owned())))
}
