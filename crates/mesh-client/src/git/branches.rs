//! Asking the branches, and preparing a repository for it.

use mesh_core::level;
use mesh_git::collisions::{CollisionOptions, Collisions, collisions};
use mesh_git::hooks::{self, Step};
use mesh_git::init::{Findings, InitOptions, Initialized, init_with_options};

use crate::{Client, Result, git_problem};

impl Client {
    /// Which other branches carry `paths`, as they were typed. Needs no node.
    pub fn collisions(&self, paths: &[String], options: CollisionOptions) -> Result<Collisions> {
        let paths = self.targets(paths)?;
        let cache = self.cache();
        let progress = self.options.progress.clone();
        collisions(self.repo()?, &CollisionOptions { paths, cache, progress, ..options }).map_err(git_problem)
    }

    /// Adds what `.mesh.toml` lacks, up to the mesh's rule level, and pins the mesh once it has two nodes.
    pub fn init(&self) -> Result<Initialized> {
        self.init_with(InitOptions::default()).map(|found| found.settings)
    }

    /// The same, and it also guesses the check and what a worktree needs.
    pub fn init_with(&self, options: InitOptions) -> Result<Findings> {
        let repo = self.repo()?;
        let could_start = self.options.autostart && self.home().is_ok_and(|home| home.state().exists());
        let status = (could_start || self.node_is_up()).then(|| self.status()).transpose()?;
        // With no node yet, this machine will start a mesh of its own, or join the one that the file names.
        let without_node = if self.config()?.mesh.is_some() { level::FIRST } else { level::HIGHEST };
        let level = status.as_ref().map_or(without_node, |status| status.level);
        let mesh = status.filter(|status| status.nodes.len() > 1).map(|status| status.mesh);
        init_with_options(repo, mesh.as_deref(), level, options).map_err(git_problem)
    }

    /// Installs the git hooks for every worktree of this clone, or removes them. No steps means nothing to change.
    pub fn setup_git(&self, remove: bool, dry_run: bool) -> Result<Vec<Step>> {
        let change = if remove { hooks::remove } else { hooks::install };
        let repo = self.repo()?;
        let steps = change(repo, dry_run).map_err(git_problem)?;
        if !dry_run {
            let marks = if remove { Vec::new() } else { hooks::marks(repo).map_err(git_problem)? };
            self.remember_hooks("git", repo.common_dir(), true, marks);
        }
        Ok(steps)
    }
}
