//! Finding or making a task's worktree, and judging the work in it.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use mesh_core::problem::{Code, Problem};
use mesh_core::task;
use mesh_git::Repo;
use mesh_git::prepare::Stage;
use mesh_git::workshop::Work;
use mesh_proto::Task;

use super::{Worker, memory};
use crate::{Result, git_problem};

impl Worker<'_> {
    /// The task's worktree, even if a worker has moved it or changed its branch.
    pub(super) fn find_worktree(&self, task: &Task) -> Result<Option<Repo>> {
        let repo = self.client.repo()?;
        if let Some(folder) = self.known_folder(task)
            && let Some(worktree) = repo.worktree_at(folder).map_err(git_problem)?
        {
            return Ok(Some(worktree));
        }
        if let Some(worktree) = repo.worktree_on(&self.branch_of(task)).map_err(git_problem)? {
            return Ok(Some(worktree));
        }
        // Its branch is named after a title that may have been edited since.
        let at_usual_place = self.usual_folder(task).canonicalize().ok().map(|folder| repo.worktree_at(&folder));
        let is_its_own =
            |found: &Repo| !task.started_from.is_empty() && memory::read(found).started_from == task.started_from;
        Ok(at_usual_place.transpose().map_err(git_problem)?.flatten().filter(is_its_own))
    }

    fn usual_folder(&self, task: &Task) -> PathBuf {
        self.job.worktrees.join(task::seat(task.id).as_str())
    }

    /// After a failed preparation, the ledger may name the supervisor's own checkout, where no worker belongs.
    fn known_folder<'t>(&self, task: &'t Task) -> Option<&'t Path> {
        task.worktree.as_deref().map(Path::new).filter(|folder| *folder != self.job.checkout)
    }

    fn branch_of(&self, task: &Task) -> String {
        match self.known_folder(task) {
            Some(_) if !task.branch.is_empty() => task.branch.clone(),
            _ => task::branch_for(task.id, &task.title),
        }
    }

    /// Its worktree as it was left, or else a new one from a fresh base that holds every dependency.
    pub(super) fn prepare(&self, task: &Task) -> Result<Repo> {
        if let Some(worktree) = self.find_worktree(task)? {
            return Ok(worktree);
        }

        let commit_of = |id: &u64| match self.client.task(*id) {
            Err(problem) if problem.is(Code::NoSuchTask) => None,
            reply => reply.map(|reply| reply.task.unwrap_or_default().commit).transpose(),
        };
        // A node that is too old to list them all has no parents either.
        let earlier = if task.prerequisites.is_empty() { &task.after } else { &task.prerequisites };
        let needed = earlier.iter().filter_map(commit_of).collect::<Result<Vec<_>>>()?;
        let mainlines = self.client.mainlines()?;
        let needed = needed.iter().map(String::as_str).collect::<Vec<_>>();
        let start = mainlines.fetch().and_then(|()| mainlines.containing(&needed)).map_err(git_problem)?;
        let (_, start) = start.ok_or_else(|| {
            let message =
                format!("{} lacks a commit of the tasks before it: {}", mainlines.base.name, needed.join(", "));
            Problem::of(Code::DependencyMissing, message, "push that commit to the base")
        })?;

        if task.started_from.is_empty() {
            self.client.note_start(task.id, mainlines.tips().map_err(git_problem));
        }

        let folder = self.usual_folder(task);
        let start = self.pushed_tip(task, &mainlines)?.unwrap_or(start);
        let worktree = self.client.repo()?.add_worktree(&folder, &self.branch_of(task), start).map_err(git_problem)?;
        // The branch may come with an earlier holder's commits, which this worker need only push.
        worktree.adopt_commits(&mainlines).map_err(git_problem)?;
        Ok(worktree)
    }

    /// Gives the worktree its files and its slot, and runs `setup` unless that has succeeded there.
    pub(super) fn set_up(&self, worktree: &Repo) -> Result<()> {
        let client = self.client.with_base_settings()?;
        let (workplace, prepared) = client.prepare(worktree)?;
        prepared.notes.iter().for_each(|note| (self.say)(format!("note: {note}")));
        if workplace.is_set_up()? {
            return Ok(());
        }
        let mut say = |line| (self.say)(line);
        // What a failed setup did manage would be in its own way now.
        if workplace.stage()? == Stage::Started {
            workplace.tear_down_or_warn(&mut say);
        }
        if client.config()?.worktree.setup.is_none() {
            return workplace.set_up(&mut std::future::pending(), &mut say);
        }

        let before = worktree.changed_paths().map_err(git_problem)?;
        workplace.set_up(&mut std::future::pending(), &mut say)?;

        let after = worktree.changed_paths().map_err(git_problem)?;
        let changed = after.difference(&before).filter_map(|path| Some((path.clone(), written_at(worktree, path)?)));
        memory::update(worktree, |memory| memory.changed_by_setup = changed.collect())
    }

    /// Undoes the changes that only `setup` has made, which are not the task's work. It runs again before the next worker.
    pub(super) fn undo_setup(&self, worktree: &Repo) -> Result<()> {
        let changed = memory::read(worktree).changed_by_setup.into_iter();
        let untouched = changed.filter(|(path, at)| written_at(worktree, path) == Some(*at));
        let untouched: Vec<_> = untouched.map(|(path, _)| path).collect();
        if untouched.is_empty() {
            return Ok(());
        }

        // One that the worker has committed is no longer a change.
        let still_changed = worktree.changed_paths().map_err(git_problem)?;
        let unwanted: Vec<_> = untouched.into_iter().filter(|path| still_changed.contains(path)).collect();
        worktree.set_stage(Stage::Started).and_then(|()| worktree.discard_changes(&unwanted)).map_err(git_problem)
    }

    pub(super) fn has_landed_its_commits(&self, worktree: &Repo) -> Result<bool> {
        let work = worktree.committed_work(&self.client.mainlines()?).map_err(git_problem)?;
        Ok(matches!(work, Work::Landed(_)))
    }

    /// Why a person must decide, where closing the task and doing it again might both be wrong.
    pub(super) fn unclear_landing(&self, worktree: &Repo) -> Result<Option<String>> {
        let commit = worktree.landed_commit_of_unknown_origin(&self.client.mainlines()?).map_err(git_problem)?;
        Ok(commit
            .map(|commit| format!("{} has landed, but git does not show whether its worker made it", commit.short())))
    }

    /// With `may_have_pushed`, a push may have arrived that this clone never heard confirmed.
    pub(super) fn work_state(&self, worktree: &Repo, may_have_pushed: bool) -> Result<Work> {
        worktree.adopt_landings(&self.client.landings_file(self.job.task)?).map_err(git_problem)?;
        let mainlines = self.client.mainlines()?;
        match worktree.work(&mainlines).map_err(git_problem)? {
            Work::Unmerged if may_have_pushed && mainlines.fetch().is_ok() => {
                worktree.work(&mainlines).map_err(git_problem)
            }
            work => Ok(work),
        }
    }

    /// Whether anything would be lost with the task's worktree.
    pub(super) fn has_work(&self, task: &Task) -> Result<bool> {
        let Some(worktree) = self.find_worktree(task)? else { return Ok(false) };
        Ok(self.work_state(&worktree, false)? != Work::None)
    }
}

/// `None` for a folder, or a file that is gone.
fn written_at(worktree: &Repo, path: &str) -> Option<SystemTime> {
    worktree.root().join(path).symlink_metadata().ok().filter(|file| !file.is_dir())?.modified().ok()
}
