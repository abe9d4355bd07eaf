//! A task's changes as a patch, for a person or a reviewer to read.

use std::ops::ControlFlow;

use mesh_core::target::Target;

use crate::git::{Git, fields, text};
use crate::sandbox::Sandbox;
use crate::{Oid, Repo, Result};

/// The user's settings must not have a program run on other people's files, or hide a change.
const FLAGS: [&str; 6] =
    ["--patch", "--find-renames", "--no-color", "--no-ext-diff", "--no-textconv", "--ignore-submodules=none"];

#[derive(Debug, Clone, Default)]
pub struct Patch {
    pub text: String,
    /// It was longer than the limit, and its end is missing.
    pub is_cut: bool,
}

impl Repo {
    /// From `from` to `to`, up to `most_bytes`. With any `paths`, only within those.
    pub fn patch(&self, from: Oid, to: Oid, paths: &[Target], most_bytes: usize) -> Result<Patch> {
        let range = [from.to_string(), to.to_string()];
        let mut chosen = Vec::new();
        if !paths.is_empty() {
            let names = self.git("diff-tree").args(["-r", "--name-only", "-z"]).args(&range).output()?;
            let is_within = |name: &String| paths.iter().any(|path| path.overlaps(&Target::file(name)));
            chosen = fields(&names).filter(is_within).map(|name| format!(":(literal){name}")).collect();
            if chosen.is_empty() {
                return Ok(Patch::default());
            }
        }
        read(self.git("diff-tree").args(FLAGS).args(range).arg("--").args(chosen), most_bytes)
    }

    /// From `from` to this worktree's files as they are, new ones included. It changes nothing, not even the index.
    pub fn patch_of_files(&self, from: Oid, most_bytes: usize) -> Result<Patch> {
        let sandbox = self.stage_in_sandbox()?;
        read(sandbox.git("diff-index").arg("--cached").args(FLAGS).args([&from.to_string(), "--"]), most_bytes)
    }

    /// A sandbox whose index has this worktree's files as they are.
    pub(super) fn stage_in_sandbox(&self) -> Result<Sandbox<'_>> {
        let changed = self.changed_paths()?;
        let files: Vec<&str> = changed.iter().map(String::as_str).filter(|path| !path.ends_with('/')).collect();
        let sandbox = Sandbox::new(self)?;
        sandbox.fill_index(Some(self.head()?), &files)?;
        Ok(sandbox)
    }
}

fn read(git: Git, most_bytes: usize) -> Result<Patch> {
    let mut patch = Patch::default();
    git.stream("", |line| {
        patch.is_cut = patch.text.len() + line.len() >= most_bytes;
        if patch.is_cut {
            return Ok(ControlFlow::Break(()));
        }
        patch.text += &text(line);
        patch.text.push('\n');
        Ok(ControlFlow::Continue(()))
    })?;
    Ok(patch)
}
