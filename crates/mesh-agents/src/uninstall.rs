//! `meshctl uninstall`: taking out all that `setup`, `service install` and `land` have put on this machine.
//!
//! One part that cannot be removed does not stop the others.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use mesh_client::{Client, Result};
use mesh_core::problem::{Code, Problem};
use mesh_git::hooks::Step;
use mesh_os::installed;
use serde::Serialize;

use crate::AgentClient;
use crate::setup::{SetupOptions, setup};

#[derive(Debug, Clone, Copy, Default)]
pub struct UninstallOptions {
    pub dry_run: bool,
    /// Delete the node's folder too.
    pub purge: bool,
}

#[derive(Debug, Default, Serialize)]
pub struct Uninstalled {
    pub dry_run: bool,
    /// What was removed, or in a dry run would be.
    pub removed: Vec<Removed>,
    /// What stays, and what the user should know.
    pub notes: Vec<String>,
    pub failures: Vec<Problem>,
}

#[derive(Debug, Serialize)]
pub struct Removed {
    /// `git hooks`, an agent client's settings, `service`, `node`, `worktree`, and `folder` or only its `state`.
    pub what: String,
    pub path: PathBuf,
}

/// Fails if deleting the node's folder would leave other machines waiting for this one.
pub fn check_may_purge(client: &Client) -> Result<()> {
    if client.home()?.state().exists() && client.status()?.nodes.len() > 1 {
        let message = "this node is in a mesh with others, which may need its vote, so nothing has changed";
        return Err(Problem::of(Code::StillInMesh, message, "run `meshctl leave` first, or leave out --purge"));
    }
    Ok(())
}

pub fn uninstall(client: &Client, options: UninstallOptions) -> Result<Uninstalled> {
    let home = client.home()?;
    let recorded = installed::list(&home);
    let here = client.repo().ok();
    let mut done = Uninstalled { dry_run: options.dry_run, ..Uninstalled::default() };

    let git_dirs = recorded.iter().filter(|known| known.what == "git").map(|known| known.within.as_path());
    for git_dir in git_dirs.chain(here.map(|repo| repo.common_dir())).collect::<BTreeSet<_>>() {
        done.attempt(|done| done.remove_git_hooks(client, git_dir));
    }

    for agent in AgentClient::ALL {
        let of_projects =
            recorded.iter().filter(|known| known.what == agent.name() && known.within.join(".git").exists());
        let checkouts = of_projects.map(|known| known.within.as_path()).chain(here.map(|repo| repo.root()));
        for checkout in checkouts.collect::<BTreeSet<_>>() {
            done.attempt(|done| done.remove_settings(&client.inside(checkout)?, agent, false));
        }
        done.attempt(|done| done.remove_settings(client, agent, true));
    }

    done.attempt(|done| done.remove_service(client));
    done.attempt(|done| done.stop_node(client));
    done.attempt(|done| done.remove_worktrees(client));
    // The folder holds the list of what is installed, which another try needs.
    if options.purge && done.failures.is_empty() {
        done.attempt(|done| done.purge(client));
    } else if home.path().exists() {
        done.notes.push(format!("the node's folder {} stays; --purge deletes it", home.path().display()));
    }
    Ok(done)
}

impl Uninstalled {
    fn attempt(&mut self, part: impl FnOnce(&mut Self) -> Result<()>) {
        if let Err(problem) = part(self) {
            self.failures.push(problem);
        }
    }

    fn add(&mut self, what: &str, path: impl Into<PathBuf>) {
        let removed = Removed { what: what.to_owned(), path: path.into() };
        if self.removed.iter().all(|earlier| (&earlier.what, &earlier.path) != (&removed.what, &removed.path)) {
            self.removed.push(removed);
        }
    }

    fn remove_git_hooks(&mut self, client: &Client, git_dir: &Path) -> Result<()> {
        if !git_dir.exists() {
            let step = "if that clone was moved, run `meshctl uninstall` in it";
            self.notes.push(format!("hooks were installed in {}, which is gone; {step}", git_dir.display()));
            return Ok(());
        }
        let Some(checkout) = mesh_git::any_checkout(git_dir).map_err(mesh_client::git_problem)? else {
            self.notes.push(format!("{} has no checkout left, so its hooks stay", git_dir.display()));
            return Ok(());
        };
        let steps = client.inside(&checkout)?.setup_git(true, self.dry_run)?;
        for step in &steps {
            if let Step::Write { path, .. } = step {
                self.notes.push(format!("the lines that were added to {} stay", path.display()));
            }
        }
        if !steps.is_empty() {
            self.add("git hooks", git_dir);
        }
        Ok(())
    }

    fn remove_settings(&mut self, client: &Client, agent: AgentClient, user: bool) -> Result<()> {
        // Looking first leaves no record, and so no node's folder, where there was nothing.
        let mut changed = setup(client, agent, SetupOptions { user, remove: true, dry_run: true })?;
        if !self.dry_run && (!changed.files.is_empty() || client.home()?.path().exists()) {
            changed = setup(client, agent, SetupOptions { user, remove: true, dry_run: false })?;
        }
        changed.files.iter().for_each(|file| self.add(&format!("{} settings", agent.name()), &file.path));
        self.notes.extend(changed.notes);
        Ok(())
    }

    fn remove_service(&mut self, client: &Client) -> Result<()> {
        let file = match client.installed_service() {
            Err(problem) if problem.is(Code::OtherService) => {
                self.notes.push(format!("{}, so it stays", problem.message));
                return Ok(());
            }
            file => file?,
        };
        if file.is_some() && !self.dry_run {
            let copy = client.keep_edited_service()?;
            self.notes.extend(
                copy.map(|copy| format!("the service's file had been edited; it is kept in {}", copy.display())),
            );
            client.remove_service()?;
        }
        file.into_iter().for_each(|file| self.add("service", file));
        Ok(())
    }

    fn stop_node(&mut self, client: &Client) -> Result<()> {
        if !client.node_is_up() {
            return Ok(());
        }
        if !self.dry_run && client.down()?.is_some_and(|status| status.nodes.len() > 1) {
            self.notes.push("this node is still a member of its mesh; `meshctl leave` ends that".to_owned());
        }
        self.add("node", client.home()?.socket());
        Ok(())
    }

    fn remove_worktrees(&mut self, client: &Client) -> Result<()> {
        let mut folders = client.landing_worktrees()?;
        if !self.dry_run {
            self.notes.extend(client.remove_landing_worktrees()?);
            folders.retain(|folder| !folder.exists());
        }
        folders.into_iter().for_each(|folder| self.add("worktree", folder));
        Ok(())
    }

    fn purge(&mut self, client: &Client) -> Result<()> {
        let home = client.home()?;
        if !home.path().exists() {
            return Ok(());
        }
        let had_state = home.state().exists();
        let left = if self.dry_run { Vec::new() } else { home.purge().map_err(|error| home.unusable(&error))? };
        self.notes
            .extend(left.iter().map(|path| format!("{} stays, as it may hold files of your own", path.display())));
        if left.is_empty() {
            self.add("folder", home.path());
        } else if had_state {
            self.add("state", home.state());
        }
        Ok(())
    }
}
