//! Whether a repository's queue can go on by itself, and if not, why.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::lookout::AWAY_FOR;
use crate::board::Board;
use crate::task::{self, Holder, Sighting, Stage, Status, Task, TaskId};
use crate::time::WallTime;

/// A queue that is done, or waits for a person, must stay so for this long. A script may be adding the next task.
pub const AT_REST_FOR: Duration = Duration::from_secs(3);
/// Work must lack a supervisor for this long, which is time enough to restart one.
pub const UNATTENDED_FOR: Duration = Duration::from_secs(120);

/// Why nothing moves.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum Halt {
    /// Only drafts are open.
    Done,
    /// Every open task waits for a person, or for one that does.
    NeedsPerson,
    /// A supervisor could go on, and there is none.
    Unattended,
}

impl Halt {
    /// How long it must last before it is told.
    pub fn patience(self) -> Duration {
        const { assert!(UNATTENDED_FOR.as_secs() > AWAY_FOR.as_secs(), "a lost supervisor is told first") };
        if self == Self::Unattended { UNATTENDED_FOR } else { AT_REST_FOR }
    }
}

/// The open tasks of a queue in which nothing moves.
#[derive(Default)]
pub(super) struct Standstill {
    pub failed: Vec<TaskId>,
    pub asking: Vec<TaskId>,
    pub in_review: Vec<TaskId>,
    pub blocked: Vec<TaskId>,
    pub unattended: Vec<TaskId>,
    pub drafts: usize,
}

impl Standstill {
    /// `None` while any of a repository's `tasks` can go on. A pause for a usage limit ends by itself, so it is none.
    pub fn of(board: &Board<'_>, tasks: &[&Task], now: WallTime) -> Option<Self> {
        // The status of a task that is not held is costly, and most of the night needs none.
        let (held, free): (Vec<&Task>, Vec<_>) =
            tasks.iter().filter(|task| !task.is_closed()).partition(|task| task.held_by().is_some());

        let mut standstill = Self::default();
        for task in held.into_iter().chain(free) {
            // Once one task lacks a supervisor, it makes no difference which of the others are blocked as well.
            if task.stage == Stage::Ready && !standstill.unattended.is_empty() && !is_attended(board, task) {
                standstill.unattended.push(task.id);
                continue;
            }
            match board.ledger.status(task, now) {
                Status::Draft => standstill.drafts += 1,
                Status::Failed => standstill.failed.push(task.id),
                Status::Asking => standstill.asking.push(task.id),
                Status::InReview => standstill.in_review.push(task.id),
                Status::Blocked => standstill.blocked.push(task.id),
                _ if is_attended(board, task) => return None,
                _ => standstill.unattended.push(task.id),
            }
        }
        Some(standstill)
    }

    pub fn halt(&self) -> Halt {
        if !self.unattended.is_empty() {
            Halt::Unattended
        } else if [&self.failed, &self.asking, &self.in_review, &self.blocked].into_iter().all(Vec::is_empty) {
            Halt::Done
        } else {
            Halt::NeedsPerson
        }
    }
}

/// Whether someone works on `task`, or will with no help from a person.
fn is_attended(board: &Board<'_>, task: &Task) -> bool {
    let Some(holder) = task.held_by() else { return board.has_supervisor(task) };

    let node = holder.owner.session.node;
    if holder.supervised {
        board.has_supervisor(task) || (board.is_reachable(&node) && board.has_worker(task))
    } else {
        // A person's laptop may sleep on a task. The watchdog looks after sessions.
        holder.sighting != Sighting::Worktree { session_died: true }
    }
}

/// The latest take among `tasks`. Its log index tells one run of a queue from the next.
pub(super) struct LatestTake {
    pub turn: u64,
    pub is_supervised: bool,
}

impl LatestTake {
    pub fn among(tasks: &[&Task]) -> Option<Self> {
        let holders = tasks.iter().filter_map(|task| Some((task.id, task.holder.as_ref()?)));
        let (id, Holder { turn, owner, .. }) = holders.max_by_key(|(_, holder)| holder.turn)?;
        Some(Self { turn: *turn, is_supervised: owner.session.name == task::seat(id) })
    }
}
