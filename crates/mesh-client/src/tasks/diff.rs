//! A task's changes, from this machine's worktree or through the remote. No file's contents cross the mesh.

use std::path::Path as FilePath;

use mesh_core::problem::{Code, Problem};
use mesh_git::Oid;
use mesh_git::workshop::{Mainlines, Patch};
use mesh_proto::{Path, Task};
use serde::Serialize;

use super::progress::pushed_branch;
use crate::{Client, Result, git_problem};

const MOST_BYTES: usize = 16 << 20;

#[derive(Debug, Clone, Serialize)]
pub struct TaskDiff {
    pub task: u64,
    /// Where it was read, in a few words.
    pub source: String,
    pub diff: String,
    /// What it may lack.
    pub gaps: Vec<String>,
}

impl Client {
    pub fn task_diff(&self, id: u64) -> Result<TaskDiff> {
        let shown = self.task(id)?;
        let task = shown.task.unwrap_or_default();
        let mainlines = self.mainlines()?;
        let mut gaps = shown.gaps;

        let found = match task.commit.as_deref() {
            Some(commit) => self.landed_patch(&task, commit, &mainlines, &mut gaps),
            None => self.unlanded_patch(&task, &mainlines, &mut gaps),
        };
        let (source, patch) = found?.ok_or_else(|| nothing_to_show(&task))?;
        gaps.extend(patch.is_cut.then(|| format!("it is cut off at {} MiB", MOST_BYTES >> 20)));
        Ok(TaskDiff { task: id, source, diff: patch.text, gaps })
    }

    fn unlanded_patch(
        &self,
        task: &Task,
        mainlines: &Mainlines<'_>,
        gaps: &mut Vec<String>,
    ) -> Result<Option<(String, Patch)>> {
        let repo = self.repo()?;
        let fork_point = |tip| mainlines.base_tip().and_then(|base| repo.fork_point(base, tip)).map_err(git_problem);
        if let Some(folder) = task.worktree.as_ref().filter(|folder| task.local && FilePath::new(folder).exists()) {
            let inside = self.inside(FilePath::new(folder))?;
            let worktree = inside.repo()?;
            let base = inside.mainlines()?.base_tip().map_err(git_problem)?;
            let from = worktree.head().and_then(|head| worktree.fork_point(base, head)).map_err(git_problem)?;
            return Ok(Some((folder.clone(), worktree.patch_of_files(from, MOST_BYTES).map_err(git_problem)?)));
        }

        // A branch that was pushed by hand counts too.
        let by_hand = Some(task.branch.as_str()).filter(|branch| mesh_core::task::is_branch_of(task.id, branch));
        let Some(branch) = pushed_branch(task).or(by_hand) else { return Ok(None) };
        let Some(tip) = mainlines.fetch_branch(branch).map_err(git_problem)? else { return Ok(None) };
        mainlines.fetch().map_err(git_problem)?;
        if let Some(node) = task.node.as_ref().filter(|_| task.state == "taken") {
            gaps.push(format!("it lacks whatever {node} has not committed and pushed"));
        }
        let patch = repo.patch(fork_point(tip)?, tip, &[], MOST_BYTES).map_err(git_problem)?;
        Ok(Some((format!("{branch} on {}", mainlines.remote().unwrap_or_default()), patch)))
    }

    fn landed_patch(
        &self,
        task: &Task,
        commit: &str,
        mainlines: &Mainlines<'_>,
        gaps: &mut Vec<String>,
    ) -> Result<Option<(String, Patch)>> {
        let repo = self.repo()?;
        let known =
            |id: &str| Oid::from_hex(id).map_or(Ok(None), |id| repo.resolve(&id.to_string())).map_err(git_problem);
        if known(commit)?.is_none() {
            mainlines.fetch().map_err(git_problem)?;
        }

        if let Some(landing) = &task.landing
            && let Some((onto, tip)) = known(&landing.onto)?.zip(known(&landing.commit)?)
        {
            let from = repo.fork_point(onto, tip).map_err(git_problem)?;
            return Ok(Some((
                format!("commit {}", tip.short()),
                repo.patch(from, tip, &[], MOST_BYTES).map_err(git_problem)?,
            )));
        }

        let start = task.started_from.first().map(|start| known(start)).transpose()?.flatten();
        let Some((from, to)) = start.zip(known(commit)?) else { return Ok(None) };
        gaps.push("this is all that changed in its paths while it was taken, whoever changed it".to_owned());
        let patch = repo.patch(from, to, &Path::read_all(task.targets.clone()), MOST_BYTES).map_err(git_problem)?;
        Ok(Some((format!("commits {}..{}", from.short(), to.short()), patch)))
    }
}

fn nothing_to_show(task: &Task) -> Problem {
    let id = task.id;
    let (message, hint) = match (&task.commit, &task.node) {
        (Some(commit), _) => {
            (format!("where the work of task {id} began is not known"), format!("see `git show {commit:.10}`"))
        }
        (None, Some(node)) if !task.local => (
            format!("the work of task {id} is on {node}, and no commit of it is on the remote"),
            "run this there, or start that machine's supervisor with --push".to_owned(),
        ),
        _ => (
            format!("task {id} has no worktree here, and no branch on the remote"),
            format!("see `meshctl task show {id}`"),
        ),
    };
    Problem::of(Code::NoWork, message, hint)
}
