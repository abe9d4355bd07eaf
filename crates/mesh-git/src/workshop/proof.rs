//! Whether a commit shows that a task is done.

use std::ops::ControlFlow;

use mesh_core::target::Target;

use super::Mainlines;
use crate::absorbed::has_changes_of;
use crate::git::text;
use crate::rewritten::Trailers;
use crate::{Oid, Result};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Proof {
    /// `commit` is on `base`. After a squash or a rebase, it is not the one that was asked about.
    Done {
        base: String,
        commit: Oid,
    },
    NotLanded,
    /// The base had that work when the task was first taken.
    TooOld,
    /// Nothing from the first take up to it touches the task's paths.
    Unrelated,
    /// This clone lacks the commit at which the base stood then.
    UnknownStart(String),
}

impl Mainlines<'_> {
    /// `started_from` is empty for a task that was never taken, which any landed commit closes.
    pub fn prove(&self, typed: &str, started_from: &[String], paths: &[Target]) -> Result<Proof> {
        let Some(claimed) = self.repo.resolve(typed)? else { return Ok(Proof::NotLanded) };
        let landed = match self.containing(&[&claimed.to_string()])? {
            Some((base, _)) if self.is_the_base(&base) => Some((base, claimed)),
            // The root checkout's branch may contain it too, but the base comes first.
            on_root => {
                let rewritten =
                    self.with_changes_of(claimed)?.filter(|(name, _)| on_root.is_none() || self.is_the_base(name));
                rewritten.or(on_root.map(|(name, _)| (name, claimed)))
            }
        };
        let Some((base, commit)) = landed else { return Ok(Proof::NotLanded) };

        let mut starts = Vec::new();
        // The root checkout may have been on the very branch that has now landed on the base.
        let mainlines = if self.is_the_base(&base) { 1 } else { started_from.len() };
        for start in started_from.iter().take(mainlines) {
            let Some(start) = self.repo.resolve(start)? else { return Ok(Proof::UnknownStart(start.clone())) };
            let was_rewritten = commit != claimed;
            if self.repo.is_ancestor(claimed, start)? || (was_rewritten && has_changes_of(self.repo, start, claimed)?) {
                return Ok(Proof::TooOld);
            }
            starts.push(start);
            starts.extend(Trailers::read(self.repo, start, None)?.landed_parts(claimed)?);
        }

        if !starts.is_empty() && !paths.is_empty() && !self.touches(claimed, &starts, paths)? {
            return Ok(Proof::Unrelated);
        }
        Ok(Proof::Done { base, commit })
    }

    /// Whether a commit that `tip` adds to `starts` changes one of `paths`. A merge counts for its own changes only.
    fn touches(&self, tip: Oid, starts: &[Oid], paths: &[Target]) -> Result<bool> {
        let flags = ["--no-show-signature", "--format=", "--name-only", "--no-renames", "--no-relative", "-c", "-z"];
        let log = self.repo.git("log").args(flags).arg(tip.to_string());
        let log = log.args(starts.iter().map(|start| format!("^{start}"))).arg("--");

        let mut is_found = false;
        log.stream_fields(|name| {
            let file = Target::file(text(name).trim_start_matches('\n'));
            is_found = !file.path().is_empty() && paths.iter().any(|path| path.overlaps(&file));
            Ok(if is_found { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        })?;
        Ok(is_found)
    }
}
