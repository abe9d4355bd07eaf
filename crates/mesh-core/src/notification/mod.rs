//! What a person is told about unattended work, in which words, and how often.
//!
//! A [`Lookout`] finds the news on the board. Each [`Target`] has an [`Outbox`], which turns the news into [`Message`]s.

mod lookout;
mod message;
mod outbox;
mod queue;
mod target;
mod wording;

use serde::{Deserialize, Serialize};

pub use self::lookout::{AWAY_FOR, Lookout, Memory};
pub use self::message::{MESSAGE_BYTES, Message, for_slack};
pub use self::outbox::{Next, Outbox, SENT_SINGLY};
pub use self::queue::{AT_REST_FOR, UNATTENDED_FOR};
pub use self::target::{Format, Target};
use crate::task::TaskId;
use crate::time::WallTime;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    TaskFailed,
    TaskAsks,
    SupervisorLost,
    QueueDone,
    QueueStuck,
    Stall,
}

impl Kind {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::TaskFailed => "task_failed",
            Self::TaskAsks => "task_asks",
            Self::SupervisorLost => "supervisor_lost",
            Self::QueueDone => "queue_done",
            Self::QueueStuck => "queue_stuck",
            Self::Stall => "stall",
        }
    }

    /// A heading in plain ASCII, with nobody else's text in it.
    pub fn title(self) -> &'static str {
        match self {
            Self::TaskFailed => "meshctl: a task failed",
            Self::TaskAsks => "meshctl: a task asks",
            Self::SupervisorLost => "meshctl: a supervisor is gone",
            Self::QueueDone => "meshctl: the queue is done",
            Self::QueueStuck => "meshctl: the queue is stuck",
            Self::Stall => "meshctl: a session has stalled",
        }
    }
}

/// One thing that happened.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Notification {
    pub kind: Kind,
    /// Its name, for people to read.
    pub repository: String,
    pub task: Option<TaskId>,
    /// The first line can stand alone. Others' text in it is clipped, and has its control characters spelt out.
    pub text: String,
    /// When this node learnt of it.
    pub noticed: WallTime,
    /// How many older ones a full outbox has dropped.
    #[serde(default)]
    pub dropped_before: usize,
}
