//! Where views are worked out. A board or a list can take long, and must never hold up a renewal or an edit check.
//!
//! So each runs off the runtime's workers, and only a few at a time. Edit checks do not pass through here.

use std::time::{Duration, Instant};

use mesh_core::problem::{Code, Problem};
use tokio::runtime::{Handle, RuntimeFlavor};
use tokio::sync::{Mutex, Semaphore};
use tokio::time::{sleep, timeout};

use crate::Result;

const ANSWERED_AT_ONCE: usize = 2;
/// Well within a client's own timeout, so that it hears why.
const LONGEST_WAIT: Duration = Duration::from_secs(2);
/// A view that is quicker than this needs no rest after it.
const QUICK: Duration = Duration::from_millis(5);

pub(crate) struct Views {
    answering: Semaphore,
    /// Watchers have a lane of their own, so that any number of them leaves room for a single question.
    pub watchers: Lane,
    /// For those who wait for a task, and should not wait for boards too.
    pub takers: Lane,
}

/// Views that are repeated, and never refused. They go one at a time, and take at most half a core.
#[derive(Default)]
pub(crate) struct Lane {
    /// After a slow view it rests for as long as that took.
    rests_until: Mutex<Option<Instant>>,
}

impl Lane {
    pub async fn look<T>(&self, work: impl FnOnce() -> T) -> T {
        let mut rests_until = self.rests_until.lock().await;
        if let Some(end) = *rests_until {
            sleep(end.saturating_duration_since(Instant::now())).await;
        }

        let began = Instant::now();
        let view = off_workers(work);
        *rests_until = (has_workers() && began.elapsed() > QUICK).then(|| Instant::now() + began.elapsed());
        view
    }
}

impl Views {
    pub fn new() -> Self {
        Self { answering: Semaphore::new(ANSWERED_AT_ONCE), watchers: Lane::default(), takers: Lane::default() }
    }

    /// Works out the answer to one request, or refuses it if the node is too busy. The clients' connections bound how
    /// many wait.
    pub async fn answer<T>(&self, work: impl FnOnce() -> T) -> Result<T> {
        let Ok(Ok(_turn)) = timeout(LONGEST_WAIT, self.answering.acquire()).await else { return Err(busy()) };
        Ok(off_workers(work))
    }
}

/// Runs `work` on this thread, while another takes over its share of the runtime's tasks.
pub(crate) fn off_workers<T>(work: impl FnOnce() -> T) -> T {
    if has_workers() { tokio::task::block_in_place(work) } else { work() }
}

/// The simulation has a single thread, on which work takes no time.
fn has_workers() -> bool {
    Handle::current().runtime_flavor() == RuntimeFlavor::MultiThread
}

fn busy() -> Problem {
    let message = "the node is busy with other boards and lists; claims and edit checks are not held up";
    Problem::of(Code::Busy, message, "try again in a moment, or ask less often")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_request_is_refused_as_busy_only_while_every_turn_is_taken_and_a_watcher_never() {
        let views = Views::new();
        let turns = views.answering.acquire_many(ANSWERED_AT_ONCE as u32).await.unwrap();
        assert!(views.answer(|| ()).await.unwrap_err().is(Code::Busy));
        assert_eq!(views.watchers.look(|| 1).await, 1);

        drop(turns);
        assert_eq!(views.answer(|| 2).await.unwrap(), 2);
    }

    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    async fn other_tasks_run_while_a_view_is_worked_out() {
        let viewing = tokio::spawn(async {
            let (sender, ran) = std::sync::mpsc::channel();
            tokio::spawn(async move { sender.send(()) });
            Views::new().answer(move || ran.recv_timeout(Duration::from_secs(60))).await
        });
        assert_eq!(viewing.await.unwrap().unwrap(), Ok(()));
    }
}
