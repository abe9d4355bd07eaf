//! The tasks of the morning report.

use mesh_core::task;
use mesh_core::time::WallTime;

use crate::views::Viewer;
use crate::{ReportedTask, TaskOutcomes};

impl Viewer<'_> {
    /// `outcomes` are those of `repo`, or of every repository, since `from`.
    pub fn outcomes(&self, outcomes: &task::Outcomes<'_>, repo: Option<&str>, from: WallTime) -> TaskOutcomes {
        let all = |tasks: &[&task::Task]| tasks.iter().map(|task| self.reported(task, from)).collect::<Vec<_>>();
        let blocked = outcomes.blocked.iter().flat_map(|(cause, tasks)| {
            let next = self.board.ledger.tasks().get(*cause).and_then(|cause| self.task(cause).next_command());
            all(tasks).into_iter().map(move |task| ReportedTask { behind: Some(*cause), next: next.clone(), ..task })
        });
        TaskOutcomes {
            landed: all(&outcomes.landed),
            closed: all(&outcomes.closed),
            failed: all(&outcomes.failed),
            waiting: all(&outcomes.waiting),
            blocked: blocked.collect(),
            under_way: outcomes.under_way as u32,
            supervisors: self.supervisors(repo),
            warnings: self.board.unsupervised_work(repo, self.wall_time),
            cost_usd: outcomes.usage.cost_usd(),
            tasks_without_cost: outcomes.without_cost as u32,
        }
    }

    fn reported(&self, task: &task::Task, from: WallTime) -> ReportedTask {
        let shown = self.task(task);
        ReportedTask {
            next: shown.next_command(),
            id: shown.id,
            title: shown.title,
            status: shown.status,
            reason: shown.reason,
            question: shown.question,
            last_words: if task.is_closed() { String::new() } else { task.progress.last_words.clone() },
            commit: shown.commit,
            is_parent: !task.children.is_empty(),
            cost_usd: task.progress.usage_since(from).cost_usd(),
            behind: None,
        }
    }
}
