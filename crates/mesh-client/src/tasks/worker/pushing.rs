//! Keeping a task's branch on the remote, and going on from what another machine has put there.

use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use mesh_core::task;
use mesh_git::workshop::{Mainlines, Pushed};
use mesh_git::{Oid, Repo};
use mesh_proto::{Task, TaskProgress};

use super::delivery::how_to_resolve;
use super::{Worker, memory};
use crate::tasks::progress::pushed_branch;
use crate::{Client, Options, Result, git_problem};

const LOOK_EVERY: Duration = Duration::from_secs(1);
const AFTER_FAILURE: Duration = Duration::from_secs(15);

impl Worker<'_> {
    /// The tip of the task's branch on the remote, unless that has landed or there is none.
    pub(super) fn pushed_tip(&self, task: &Task, mainlines: &Mainlines<'_>) -> Result<Option<Oid>> {
        let Some(branch) = pushed_branch(task) else { return Ok(None) };
        match mainlines.fetch_branch(branch).map_err(git_problem)? {
            Some(tip) if !mainlines.contain(tip).map_err(git_problem)? => Ok(Some(tip)),
            _ => Ok(None),
        }
    }

    /// Before a worker starts: takes in what others have pushed, and says whether this machine pushes.
    pub(super) fn catch_up(&self, worktree: &Repo, task: &Task) -> Result<()> {
        let shared = worktree.shared_tip().map_err(git_problem)?;
        if let Some(tip) = self.pushed_tip(task, &self.client.mainlines()?)?.filter(|tip| Some(*tip) != shared) {
            let conflicts = worktree.merge_in(tip, "the work of another machine").map_err(git_problem)?;
            worktree.note_shared_tip(tip).map_err(git_problem)?;
            (self.say)(format!("going on from {}, which is on the remote", tip.short()));
            if !conflicts.is_empty() {
                let feedback = format!("Work from another machine has been merged in. {}", how_to_resolve(&conflicts));
                memory::update(worktree, |memory| memory.feedback = feedback)?;
            }
        }

        // A task is handed out again by itself only if its holder pushes.
        let pushed_to = match (self.job.policy.push, pushed_branch(task)) {
            (true, None) => task::branch_for(task.id, &task.title),
            (false, Some(_)) => String::new(),
            _ => return Ok(()),
        };
        self.client.report_progress(task.id, TaskProgress { pushed_to: Some(pushed_to), ..TaskProgress::default() })
    }

    /// A push that fails holds nothing up, since the work is safe here.
    pub(super) fn push_or_warn(&self, task: &Task) {
        let push = || match self.find_worktree(task)? {
            Some(worktree) => self.inside(worktree.root()).and_then(|inside| push(&inside, inside.repo()?, task.id)),
            None => Ok(()),
        };
        if self.job.policy.push
            && let Err(problem) = push()
        {
            (self.say)(format!("warning: its branch was not pushed: {}", problem.message));
        }
    }

    /// Once the task is done.
    pub(super) fn delete_pushed_branch(&self, task: &Task) {
        let Some(branch) = pushed_branch(task).filter(|_| task.commit.is_some() && task.local) else { return };
        let delete = || match self.find_worktree(task)? {
            Some(worktree) => self.client.mainlines()?.delete_landed_branch(&worktree, branch).map_err(git_problem),
            None => Ok(()),
        };
        if let Err(problem) = delete() {
            (self.say)(format!("warning: {branch} stays on the remote: {}", problem.message));
        }
    }
}

/// Pushes each new commit of a running worker, until the sender of `running` is dropped.
pub(super) fn keep_pushing(options: Options, worktree: &Repo, id: u64, running: Receiver<()>) {
    let client = Client::new(options);
    let mut handled = None;
    let mut wait = LOOK_EVERY;
    while running.recv_timeout(wait) == Err(RecvTimeoutError::Timeout) {
        wait = LOOK_EVERY;
        let head = worktree.head().ok();
        // In the middle of a rebase, HEAD lacks the later commits.
        if head == handled || worktree.unfinished_operation().is_some() {
            continue;
        }
        match client.as_ref().map_err(Clone::clone).and_then(|client| push(client, worktree, id)) {
            Ok(()) => handled = head,
            Err(problem) => {
                tracing::warn!(%problem, "the task's branch was not pushed, and is tried again");
                wait = AFTER_FAILURE;
            }
        }
    }
}

fn push(client: &Client, worktree: &Repo, id: u64) -> Result<()> {
    let tip = worktree.head().map_err(git_problem)?;
    let mainlines = client.mainlines()?;
    if worktree.shared_tip().map_err(git_problem)? == Some(tip) || mainlines.contain(tip).map_err(git_problem)? {
        return Ok(());
    }

    // A machine that returns late must leave the branch to the task's new holder.
    let task = client.confirm_task(id)?;
    let Some(branch) = pushed_branch(&task) else { return Ok(()) };
    if mainlines.push_branch(worktree, branch, tip).map_err(git_problem)? == Pushed::Diverged {
        let fresh = format!("{}-{}", task::branch_for(id, &task.title), tip.short());
        mainlines.push_branch(worktree, &fresh, tip).map_err(git_problem)?;
        client.report_progress(id, TaskProgress { pushed_to: Some(fresh), ..TaskProgress::default() })?;
    }
    Ok(())
}
