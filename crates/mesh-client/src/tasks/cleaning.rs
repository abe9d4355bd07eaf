//! Removing the worktrees and branches of tasks that have ended, and saying what had to stay.

use std::collections::BTreeMap;
use std::path::PathBuf;

use mesh_core::problem::{Code, Problem};
use mesh_core::task;
use mesh_git::prepare::Stage;
use mesh_git::workshop::{Leftovers, Mainlines};
use mesh_git::{Repo, Unique};
use mesh_proto::Task;
use serde::Serialize;

use super::job;
use crate::{Client, Result, git_problem};

#[derive(Debug, Clone, Default, Serialize)]
pub struct Cleaned {
    pub removed: Vec<RemovedWork>,
    pub kept: Vec<KeptWork>,
}

/// What one task has left in this clone.
#[derive(Debug, Clone, Serialize)]
pub struct Remains {
    pub task: u64,
    pub worktree: Option<PathBuf>,
    pub branch: Option<String>,
}

#[derive(Debug, Clone, Serialize)]
pub struct RemovedWork {
    #[serde(flatten)]
    pub remains: Remains,
    /// Whether its uncommitted changes went to `git stash`.
    pub stashed: bool,
}

#[derive(Debug, Clone, Serialize)]
pub struct KeptWork {
    #[serde(flatten)]
    pub remains: Remains,
    pub reason: String,
    /// The ignored files that keep it, up to a limit.
    pub files: Vec<String>,
    /// Whether `--force` would remove it.
    pub can_force: bool,
}

const MOST_FILES_LISTED: usize = 1_000;

impl Client {
    /// Removes the worktree of a task that has ended here, unless it holds something unique. Says so if it stays.
    pub(super) fn clean_up_worktree(&self, task: &Task, say: &dyn Fn(String)) -> Result<()> {
        let own = self.repo()?.worktree_on(&task.branch).map_err(git_problem)?;
        let is_ours = |own: &Repo| task.state != "taken" && own.root().ends_with(task::seat(task.id).as_str());
        let Some(own) = own.filter(is_ours) else { return Ok(()) };

        let folder = own.root().display();
        match self.remove_worktree(&own, &self.mainlines()?, Leftovers::Keep, say)? {
            Some(files @ Unique::IgnoredFiles(_)) => {
                say(format!("{folder} is kept for {files}; `meshctl task clean {} --force` removes it", task.id));
            }
            Some(unique) => say(format!("{folder} holds unmerged work, and is kept: {unique}")),
            None => {}
        }
        Ok(())
    }

    /// The teardown runs only if the worktree is to go, since it may drop data that belongs to unfinished work.
    fn remove_worktree(
        &self,
        worktree: &Repo,
        mainlines: &Mainlines<'_>,
        leftovers: Leftovers,
        say: &dyn Fn(String),
    ) -> Result<Option<Unique>> {
        let repo = self.repo()?;
        if self.config()?.worktree.teardown.is_some()
            && let Some(workplace) = self.workplace(worktree)?
            && workplace.stage()? != Stage::Idle
        {
            if let Some(unique) = repo.unique_in(worktree, mainlines, leftovers).map_err(git_problem)? {
                return Ok(Some(unique));
            }
            workplace.tear_down_or_warn(&mut |line| say(line));
        }
        repo.remove_worktree(worktree, mainlines, leftovers).map_err(git_problem)
    }

    /// Removes what closed tasks, or the one task `id`, have left in this clone. It never deletes an unmerged commit.
    ///
    /// With `force`, ignored files are deleted, and uncommitted changes are stashed.
    pub fn clean_tasks(&self, id: Option<u64>, force: bool, say: &dyn Fn(String)) -> Result<Cleaned> {
        let tasks = match id {
            Some(id) => Vec::from_iter(self.task(id)?.task),
            None => self.tasks(true)?.tasks.into_iter().filter(|task| task.state == "closed").collect(),
        };
        if let Some(taken) = tasks.iter().find(|task| task.state == "taken") {
            let message = format!("task {} is taken, so its worktree may be in use", taken.id);
            let hint = format!("close it, or give it back with `meshctl task drop {} --draft`", taken.id);
            return Err(Problem::of(Code::WorktreeInTheWay, message, hint));
        }

        // The worktree in which the user stands may be among those that go.
        let root = self.inside(self.repo()?.source_checkout().map_err(git_problem)?.root())?;
        let all_remains = root.remains_of(&tasks)?;
        let mut cleaned = Cleaned::default();
        if all_remains.is_empty() {
            return Ok(cleaned);
        }
        let mainlines = root.mainlines()?;
        if let Err(error) = mainlines.fetch() {
            say(format!("warning: {error}; work that has landed since the last fetch is kept"));
        }

        let root = root.with_base_settings()?;
        for remains in all_remains {
            let kept = |reason, files, can_force| KeptWork { remains: remains.clone(), reason, files, can_force };
            match root.clean_one(&remains, &mainlines, force, say) {
                Ok(Verdict::Removed { stashed }) => cleaned.removed.push(RemovedWork { remains, stashed }),
                Ok(Verdict::InUse) => cleaned.kept.push(kept("its process is still running".into(), Vec::new(), false)),
                Ok(Verdict::Holds { unique, can_force }) => {
                    let reason = format!("it holds {unique}");
                    let files = if let Unique::IgnoredFiles(files) = unique { files } else { Vec::new() };
                    cleaned.kept.push(kept(reason, files.into_iter().take(MOST_FILES_LISTED).collect(), can_force));
                }
                Err(problem) => cleaned.kept.push(kept(problem.message, Vec::new(), false)),
            }
        }
        Ok(cleaned)
    }

    /// Only worktrees and branches with the names that a supervisor gives count.
    fn remains_of(&self, tasks: &[Task]) -> Result<Vec<Remains>> {
        let repo = self.repo()?;
        let worktrees = mesh_git::worktrees(repo).map_err(git_problem)?;
        let branches = repo.task_branches().map_err(git_problem)?;

        let mut found = BTreeMap::new();
        for task in tasks {
            let names = [task.branch.clone(), task::branch_for(task.id, &task.title)];
            let branch = names.into_iter().find(|name| branches.contains(name));
            let is_its_folder = |root: &PathBuf| root.ends_with(task::seat(task.id).as_str()) && root != repo.root();
            let recorded = task.worktree.as_ref().filter(|_| task.local).map(PathBuf::from);
            let holder = worktrees.iter().find(|worktree| {
                (branch.is_some() && worktree.branch == branch) || Some(&worktree.root) == recorded.as_ref()
            });
            // Someone has checked the branch out in a worktree of their own.
            if holder.is_some_and(|holder| !is_its_folder(&holder.root)) {
                continue;
            }
            let worktree = holder.map(|holder| holder.root.clone());
            let branch = holder.map_or(branch, |holder| holder.branch.clone().filter(|name| branches.contains(name)));
            if worktree.is_some() || branch.is_some() {
                found.insert(task.id, Remains { task: task.id, worktree, branch });
            }
        }
        Ok(found.into_values().collect())
    }

    fn clean_one(
        &self,
        remains: &Remains,
        mainlines: &Mainlines<'_>,
        force: bool,
        say: &dyn Fn(String),
    ) -> Result<Verdict> {
        let Some(_lock) = job::lock(&job::folder_of(self, remains.task)?)? else { return Ok(Verdict::InUse) };
        let repo = self.repo()?;
        let worktree = remains.worktree.as_ref().map(|root| repo.worktree_at(root)).transpose().map_err(git_problem)?;
        let Some(worktree) = worktree.flatten() else {
            let kept = remains.branch.as_ref().map(|branch| repo.remove_branch_unless_unique(branch, mainlines));
            return Ok(match kept.transpose().map_err(git_problem)?.flatten() {
                Some(unique) => Verdict::Holds { unique, can_force: false },
                None => Verdict::Removed { stashed: false },
            });
        };

        let leftovers = if force { Leftovers::Discard } else { Leftovers::Keep };
        let mut kept_for = self.remove_worktree(&worktree, mainlines, leftovers, say)?;
        if kept_for == Some(Unique::Changes) {
            kept_for = worktree.unique_beyond_changes(mainlines).map_err(git_problem)?.or(kept_for);
        }
        let stashed = force && kept_for == Some(Unique::Changes);
        if stashed {
            worktree.stash_changes(&format!("left by task {}", remains.task)).map_err(git_problem)?;
            kept_for = self.remove_worktree(&worktree, mainlines, leftovers, say)?;
            if kept_for.is_some() {
                say(format!("note: the uncommitted changes of task {} are now in `git stash list`", remains.task));
            }
        }
        Ok(match kept_for {
            Some(unique) => {
                let can_force = !force && matches!(unique, Unique::Changes | Unique::IgnoredFiles(_));
                Verdict::Holds { unique, can_force }
            }
            None => Verdict::Removed { stashed },
        })
    }
}

enum Verdict {
    Removed { stashed: bool },
    InUse,
    Holds { unique: Unique, can_force: bool },
}
