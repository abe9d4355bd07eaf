//! Closing the tasks whose work a person has merged, by a pull request or with `land`.

use std::time::{Duration, Instant};

use mesh_core::task::Status;
use mesh_git::Oid;
use mesh_proto::Task;

use super::Supervisor;
use crate::tasks::describe;
use crate::{Result, git_problem};

/// Each look is a fetch.
const LOOK_EVERY: Duration = Duration::from_secs(60);

impl Supervisor<'_> {
    /// Returns how long it is until the next look.
    pub(super) fn close_merged_tasks(&mut self, tasks: &[Task]) -> Result<Duration> {
        let is_submitted =
            |task: &&Task| task.local && task.has_status(Status::InReview) && !self.launched.contains_key(&task.id);
        let submitted: Vec<_> = tasks.iter().filter(is_submitted).map(|task| task.id).collect();
        if submitted.is_empty() {
            return Ok(Duration::MAX);
        }
        if let Some(left) = self.looked_for_merges.and_then(|looked| LOOK_EVERY.checked_sub(looked.elapsed())) {
            return Ok(left);
        }

        self.looked_for_merges = Some(Instant::now());
        match self.close_if_merged(&submitted) {
            Err(problem) if problem.is_transient() => return Err(problem),
            Err(problem) => {
                tracing::warn!(%problem, "whether tasks were merged is not known; the next look repeats it")
            }
            Ok(()) => {}
        }
        Ok(LOOK_EVERY)
    }

    fn close_if_merged(&self, ids: &[u64]) -> Result<()> {
        let mainlines = self.client.mainlines()?;
        mainlines.fetch().map_err(git_problem)?;
        for &id in ids {
            let landing = self.client.task(id)?.task.and_then(|task| task.landing);
            let Some(commit) = landing.and_then(|landing| Oid::from_hex(landing.commit)) else { continue };
            if let Some(landed) = mainlines.landing_of(commit).map_err(git_problem)? {
                let reply = self.client.finish_task_if(id, &landed.to_string(), "its work was merged", false)?.reply;
                if let Some(task) = reply.task.filter(|_| reply.reasons.is_empty()) {
                    (self.tell)(&task, describe::headline(&task));
                    self.clean_up_worktree(&task)?;
                }
            }
        }
        Ok(())
    }
}
