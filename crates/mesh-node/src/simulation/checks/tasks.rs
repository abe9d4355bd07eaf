//! Whether any task was handed out twice, lost, or opened again. Tasks go by their titles, since a join renumbers them.

use mesh_core::ids::MeshId;
use mesh_proto::Task;

use super::history::{History, Tick};
use super::{Broken, Promise};

#[derive(Default)]
pub struct TaskHistory {
    pub added: Vec<Acknowledged>,
    pub closed: Vec<Acknowledged>,
    pub taken: Vec<Take>,
    /// Each drop or close, by title, with the latest that it can have taken effect.
    pub given_back: Vec<(String, Tick)>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Acknowledged {
    pub title: String,
    pub machine: usize,
    pub mesh: MeshId,
    pub began: Tick,
    pub ended: Tick,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Take {
    pub request: Acknowledged,
    pub pid: u32,
}

impl History {
    /// For a take that has just been acknowledged.
    pub fn check_task_was_free(&self, take: &Take, is_running: impl Fn(&Take) -> bool) -> Result<(), Broken> {
        if self.first_disaster.is_some() {
            return Ok(());
        }
        let request = &take.request;
        let is_same_task = |other: &Acknowledged| other.title == request.title && other.mesh == request.mesh;
        let close = self.tasks.closed.iter().find(|close| is_same_task(close) && close.ended < request.began);
        Promise::TaskTakenOnce.require(close.is_none(), || format!("{take:?} after {close:?}"))?;

        let stands = |take: &Take| {
            let Acknowledged { title, machine, began, .. } = &take.request;
            let was_given_back = self.tasks.given_back.iter().any(|(task, until)| task == title && until > began);
            is_running(take) && !was_given_back && !self.has_moved(*machine, *began, Tick::MAX)
        };
        let rival = self.tasks.taken.iter().find(|earlier| is_same_task(&earlier.request) && stands(earlier));
        Promise::TaskTakenOnce.require(rival.is_none() || !stands(take), || format!("{take:?} beside {rival:?}"))
    }

    pub fn check_no_task_lost(&self, listed: &[Task]) -> Result<(), Broken> {
        let must_last = |request: &&Acknowledged| !self.may_be_forgotten(request.machine, request.began);
        for added in self.tasks.added.iter().filter(must_last) {
            let copies = listed.iter().filter(|task| task.title == added.title).count();
            Promise::NothingLost.require(copies == 1, || format!("{copies} tasks after {added:?}"))?;
        }
        for closed in self.tasks.closed.iter().filter(must_last) {
            let is_closed = listed.iter().any(|task| task.title == closed.title && task.state == "closed");
            Promise::NothingLost.require(is_closed, || format!("the closing in {closed:?}"))?;
        }
        Ok(())
    }
}

/// `join`, `recover` and `restore` keep every task that their node listed, and open none again, or they name it.
pub fn check_tasks_came_along(before: &[Task], after: &[Task], warnings: &[String]) -> Result<(), Broken> {
    for task in before {
        let is_kept = |kept: &Task| kept.title == task.title && (kept.state == "closed" || task.state != "closed");
        let is_named = warnings.iter().any(|warning| warning.contains(&task.title));
        Promise::NothingLost.require(after.iter().any(is_kept) || is_named, || {
            format!("task {}, which was {}, did not come along so", task.title, task.state)
        })?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn take(pid: u32, began: Tick) -> Take {
        let mesh = MeshId { id: 1, epoch: 0 };
        Take { request: Acknowledged { title: "t".into(), machine: 0, mesh, began, ended: began + 1 }, pid }
    }

    #[test]
    fn a_task_may_be_taken_again_only_once_its_holder_has_died_or_given_it_back() {
        let mut history = History::default();
        history.tasks.taken.push(take(1, 10));
        assert!(history.check_task_was_free(&take(2, 20), |_| true).is_err());
        assert!(history.check_task_was_free(&take(2, 20), |take| take.pid == 2).is_ok());

        history.tasks.given_back.push(("t".into(), 15));
        assert!(history.check_task_was_free(&take(2, 20), |_| true).is_ok());
        history.tasks.closed.push(take(1, 14).request);
        assert!(history.check_task_was_free(&take(2, 20), |_| true).is_err());
    }
}
