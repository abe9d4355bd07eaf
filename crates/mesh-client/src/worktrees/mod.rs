//! Preparing a worktree, and running the project's `setup` and `teardown` in it.

pub(crate) mod script;

use std::fs::File;
use std::future::pending;
use std::path::{Path, PathBuf};
use std::process::Command;

use mesh_core::problem::{Code, Problem};
use mesh_core::text::{clip, rough};
use mesh_git::land::{Kept, Plan};
use mesh_git::prepare::{Prepared, Slot, Stage};
use mesh_git::{GitError, Repo, WorktreeSettings};
use serde::Serialize;

use self::script::{Ending, Stop};
use crate::{Client, Options, Result, git_problem};

/// How much of a failed command's output its message quotes.
const TAIL_LINES: usize = 12;

#[derive(Debug, Clone, Serialize)]
pub struct WorktreePrepared {
    pub worktree: PathBuf,
    #[serde(flatten)]
    pub prepared: Prepared,
    /// Whether `setup` ran now. It does not once it has succeeded.
    pub ran_setup: bool,
}

/// A worktree that has a slot, so that the project's commands can run in it.
pub(crate) struct Workplace<'a> {
    client: &'a Client,
    worktree: Repo,
    settings: &'a WorktreeSettings,
    slot: Slot,
    root: PathBuf,
}

impl Client {
    /// Prepares the worktree at `dir`, or this one if that is empty. With `again`, `setup` runs even if it has succeeded there.
    pub fn prepare_worktree(
        &self,
        dir: &Path,
        again: bool,
        mut on_step: impl FnMut(String),
    ) -> Result<WorktreePrepared> {
        mesh_git::require_recent().map_err(git_problem)?;
        let inside = self.inside_worktree(dir)?;
        let worktree = inside.repo()?;
        // In a bare clone, the files come from the worktree in which the user stands.
        let is_same_clone = self.repo().is_ok_and(|repo| repo.common_dir() == worktree.common_dir());
        let origin = if is_same_clone { self.repo()? } else { worktree };

        let (workplace, prepared) = inside.prepare_from(origin, worktree)?;
        let is_due = again || !workplace.is_set_up()?;
        if is_due {
            workplace.set_up(&mut pending(), &mut on_step).map_err(|mut problem| {
                if workplace.settings.teardown.is_some() {
                    problem.hint.push_str("; `meshctl worktree teardown` undoes what it has made so far");
                }
                problem
            })?;
        }
        let ran_setup = is_due && workplace.settings.setup.is_some();
        Ok(WorktreePrepared { worktree: worktree.root().to_owned(), prepared, ran_setup })
    }

    /// Runs `teardown` in the worktree at `dir`, if that is due. Returns whether it ran.
    pub fn tear_down_worktree(&self, dir: &Path, mut on_step: impl FnMut(String)) -> Result<bool> {
        let inside = self.inside_worktree(dir)?;
        match inside.workplace(inside.repo()?)? {
            Some(workplace) => workplace.tear_down(&mut on_step),
            None => Ok(false),
        }
    }

    /// Removes the worktrees that `land` keeps in the node's folder, and says of each that must stay why it does.
    pub fn remove_landing_worktrees(&self) -> Result<Vec<String>> {
        let pool = self.home()?.worktrees();
        // Only a clone that has been moved can tell which worktree is its own.
        if let Ok(here) = self.repo() {
            here.remove_scratch_worktrees(&pool).map_err(git_problem)?;
        }
        let mut kept = Vec::new();
        for folder in self.landing_worktrees()? {
            let removal =
                Repo::discover(&folder).and_then(|own| own.source_checkout()?.remove_scratch_worktrees(&pool));
            let reason = match removal {
                _ if !folder.exists() => continue,
                Ok(unremoved) => unremoved.into_iter().find(|one| one.folder.file_name() == folder.file_name()),
                Err(GitError::BrokenLink(_)) => {
                    let step = "if it was moved, run this in it; if it was deleted, delete this folder too";
                    kept.push(format!("kept: {}, as its clone is gone; {step}", folder.display()));
                    continue;
                }
                Err(error) => Some(Kept { folder: folder.clone(), reason: Err(error) }),
            };
            let in_use = || format!("kept: {}, which is in use or was kept for the work in it", folder.display());
            kept.push(reason.as_ref().map_or_else(in_use, crate::git::land::describe_kept));
        }
        Ok(kept)
    }

    /// Runs the teardown that a landing which was killed or stopped has left undone.
    pub(crate) fn finish_teardowns(&self, plan: &Plan, mut on_step: &dyn Fn(String)) -> Result<()> {
        for abandoned in plan.abandoned_worktrees().map_err(git_problem)? {
            if let Some(workplace) = self.workplace(&abandoned.worktree)? {
                workplace.tear_down_or_warn(&mut on_step);
            }
        }
        Ok(())
    }

    /// The worktrees in the node's folder.
    pub fn landing_worktrees(&self) -> Result<Vec<PathBuf>> {
        let entries = self.home()?.worktrees().read_dir().into_iter().flatten().flatten();
        Ok(entries.map(|entry| entry.path()).filter(|folder| folder.join(".git").is_file()).collect())
    }

    /// A client that stands in `dir`.
    pub fn inside(&self, dir: &Path) -> Result<Self> {
        Self::new(Options { dir: self.options.dir.join(dir), ..self.options.clone() })
    }

    /// A mistyped `dir` must not have `setup` or `teardown` run in the checkout that happens to hold it.
    fn inside_worktree(&self, dir: &Path) -> Result<Self> {
        let folder = self.options.dir.join(dir);
        if !dir.as_os_str().is_empty() && !folder.join(".git").exists() {
            let message = format!("{} is not the top folder of a worktree", dir.display());
            return Err(Problem::of(
                Code::BadFolder,
                message,
                "`git worktree list` shows them, and `git worktree add` makes one",
            ));
        }
        self.inside(dir)
    }

    /// Gives `worktree` its files and its slot, by this checkout's settings.
    pub(crate) fn prepare(&self, worktree: &Repo) -> Result<(Workplace<'_>, Prepared)> {
        self.prepare_from(self.repo()?, worktree)
    }

    fn prepare_from(&self, origin: &Repo, worktree: &Repo) -> Result<(Workplace<'_>, Prepared)> {
        let settings = &self.config()?.worktree;
        let home = self.home()?;
        home.create()?;
        let prepared = origin.prepare(worktree, settings, &home.slots()).map_err(git_problem)?;
        let root = prepared.root.clone();
        Ok((Workplace { client: self, worktree: worktree.clone(), settings, slot: prepared.slot, root }, prepared))
    }

    /// `None` for a worktree that was never prepared.
    pub(crate) fn workplace(&self, worktree: &Repo) -> Result<Option<Workplace<'_>>> {
        let Some(slot) = worktree.slot(&self.home()?.slots()).map_err(git_problem)? else { return Ok(None) };
        let root = self.repo()?.source_checkout().map_err(git_problem)?.root().to_owned();
        Ok(Some(Workplace { client: self, worktree: worktree.clone(), settings: &self.config()?.worktree, slot, root }))
    }
}

impl Workplace<'_> {
    /// Makes `command` run in the worktree, with its slot and ports.
    pub fn enter(&self, command: &mut Command) {
        command.current_dir(self.worktree.root()).env("PWD", self.worktree.root()).env("MESH_ROOT", &self.root);
        command.env("MESH_SLOT", self.slot.slot.to_string()).env("MESH_PORT", self.slot.port.to_string());
    }

    pub fn shell(&self, line: &str) -> Command {
        let mut shell = Command::new("sh");
        shell.args(["-c", line]);
        self.enter(&mut shell);
        shell
    }

    /// Whether today's `setup` has succeeded here.
    pub fn is_set_up(&self) -> Result<bool> {
        Ok(self.stage()? == Stage::Ready(self.settings.setup.clone()))
    }

    pub fn stage(&self) -> Result<Stage> {
        self.worktree.stage().map_err(git_problem)
    }

    pub fn set_up(&self, stop: Stop<'_>, on_step: &mut dyn FnMut(String)) -> Result<()> {
        if let Some(line) = &self.settings.setup {
            self.worktree.set_stage(Stage::Started).map_err(git_problem)?;
            on_step(format!("setting up: {line}"));
            self.run("setup", line, stop)?;
        }
        self.worktree.set_stage(Stage::Ready(self.settings.setup.clone())).map_err(git_problem)
    }

    /// Returns whether it ran. One that fails is not due again, or it would stand in the way for good.
    pub fn tear_down(&self, on_step: &mut dyn FnMut(String)) -> Result<bool> {
        if self.stage()? == Stage::Idle {
            return Ok(false);
        }
        let ran = self.settings.teardown.as_ref().map(|line| {
            on_step(format!("tearing down: {line}"));
            self.run("teardown", line, &mut pending())
        });
        self.worktree.set_stage(Stage::Idle).map_err(git_problem)?;
        Ok(ran.transpose()?.is_some())
    }

    /// For a caller that goes on whether or not the teardown works.
    pub fn tear_down_or_warn(&self, on_step: &mut dyn FnMut(String)) {
        if let Err(problem) = self.tear_down(on_step) {
            on_step(format!("warning: {}", problem.message));
        }
    }

    fn run(&self, name: &str, line: &str, stop: Stop<'_>) -> Result<()> {
        let log = self.worktree.git_dir().join(format!("meshctl-{name}.log"));
        let limit = self.settings.timeout;
        let script = || self.client.runtime.block_on(script::run(self.shell(line), File::create(&log)?, limit, stop));
        let ending = self.worktree.noting_files_of(self.settings, script).map_err(git_problem)?;

        let mend = format!("mend `{name}` under [worktree] in .mesh.toml");
        let (how, step) = match ending {
            Ok(Ending::Exited(status)) if status.success() => return Ok(()),
            Ok(Ending::Exited(status)) => {
                (status.code().map_or("was killed".to_owned(), |code| format!("exited with {code}")), mend)
            }
            Ok(Ending::TimedOut) => (format!("was stopped after {}", rough(limit)), mend + ", or raise its `timeout`"),
            Ok(Ending::Interrupted) => {
                let message = format!("the {name} was interrupted, and nothing has landed");
                return Err(Problem::of(Code::Interrupted, message, "land again"));
            }
            Err(error) => {
                let message = format!("the {name} could not be started: {error}");
                return Err(Problem::of(
                    Code::SetupFailed,
                    message,
                    "put `sh` on PATH, and check that the disk has room",
                ));
            }
        };
        let output = match script::tail(&log, TAIL_LINES) {
            Ok(tail) if tail.is_empty() => "it printed nothing".to_owned(),
            Ok(tail) => format!("its output ends: {}", tail.join(" | ")),
            Err(error) => format!("its output cannot be read: {error}"),
        };
        let message = format!("the {name} `{}` {how}; {output}", clip(line, 200));
        Err(Problem::of(Code::SetupFailed, message, format!("{step}; all of its output is in {}", log.display())))
    }
}
