//! The signal on which this crate's tasks wait: something that a reader of the ledger can see has changed.
//!
//! A task marks the signal seen, then reads, then waits. In that order no change is missed.

use std::time::Duration;

use tokio::sync::watch;
use tokio::time::timeout;

pub(crate) struct Changes(watch::Receiver<()>);

impl Changes {
    /// Earlier changes count as seen.
    pub fn of(sender: &watch::Sender<()>) -> Self {
        Self(sender.subscribe())
    }

    pub fn into_receiver(self) -> watch::Receiver<()> {
        self.0
    }

    pub fn mark_seen(&mut self) {
        self.0.mark_unchanged();
    }

    /// Waits for a change that has not been seen.
    pub async fn next(&mut self) {
        if self.0.changed().await.is_err() {
            // The replica is gone, so none will come.
            std::future::pending().await
        }
    }

    /// The same, but for no longer than `limit` if there is one.
    pub async fn next_within(&mut self, limit: Option<Duration>) {
        match limit {
            // The caller looks again either way, so it does not matter which came first.
            Some(limit) => drop(timeout(limit, self.next()).await),
            None => self.next().await,
        }
    }
}
