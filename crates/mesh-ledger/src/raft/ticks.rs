//! Pauses a follower's Raft ticks while appends keep arriving, since those ticks are most of its idle work.
//!
//! A follower needs ticks only to start an election, and none can be due within the leader's lease. They resume
//! before that lease can end, and at once if the node stops being a follower.

use std::sync::Arc;
use std::time::Duration;

use openraft::ServerState;
use openraft::async_runtime::WatchReceiver;
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use super::Raft;

/// Longer than a heartbeat's interval, and well within the leader's lease.
const PAUSED_FOR: Duration = Duration::from_millis(450);

pub(super) struct TickPauser {
    appended: Arc<Notify>,
    /// Ends the task when dropped.
    _task: JoinSet<()>,
}

impl TickPauser {
    pub fn start(raft: Raft) -> Self {
        let appended = Arc::new(Notify::new());
        let mut task = JoinSet::new();
        task.spawn(pause_while_led(raft, appended.clone()));
        Self { appended, _task: task }
    }

    /// To be called when the instance has accepted an append.
    pub fn note_append(&self) {
        self.appended.notify_one();
    }
}

async fn pause_while_led(raft: Raft, appended: Arc<Notify>) {
    let mut server = raft.server_metrics();
    let mut paused_until = Instant::now();
    loop {
        let is_follower = server.borrow_watched().state == ServerState::Follower;
        let is_paused = is_follower && Instant::now() < paused_until;
        raft.runtime_config().tick(!is_paused);

        tokio::select! {
            biased;
            () = appended.notified() => paused_until = Instant::now() + PAUSED_FOR,
            () = sleep_until(paused_until), if is_paused => {}
            changed = server.changed() => {
                if changed.is_err() {
                    return;
                }
            }
        }
    }
}
