//! Each change to a record, in order, for the parts that must see them all. A reader that falls behind is told so.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use mesh_core::bulletin::Record;
use mesh_core::ids::NodeId;
use mesh_core::limits;
use parking_lot::Mutex;
use tokio::sync::mpsc;

/// Room for a node that arrives with every claim that a mesh can have. Memory is taken only as it fills.
const QUEUED_CHANGES: usize = 2 * limits::LIVE_CLAIMS;
const BATCH: usize = 1_024;

/// A record that appeared, changed or went.
#[derive(Clone)]
pub(crate) struct RecordChange {
    pub owner: NodeId,
    pub is_own: bool,
    pub old: Option<Arc<Record>>,
    pub new: Option<Arc<Record>>,
}

pub(crate) struct RecordFeed {
    queue: mpsc::Receiver<RecordChange>,
    missed: Arc<AtomicU64>,
}

pub(crate) struct FeedBatch {
    pub changes: Vec<RecordChange>,
    /// How many were dropped since the last batch, for want of room.
    pub missed: u64,
}

#[derive(Default)]
pub(super) struct Feeds(Mutex<Vec<Reader>>);

struct Reader {
    wanted: fn(&RecordChange) -> bool,
    queue: mpsc::Sender<RecordChange>,
    missed: Arc<AtomicU64>,
}

impl Feeds {
    pub fn add(&self, wanted: fn(&RecordChange) -> bool) -> RecordFeed {
        let (sender, queue) = mpsc::channel(QUEUED_CHANGES);
        let missed = Arc::new(AtomicU64::new(0));
        self.0.lock().push(Reader { wanted, queue: sender, missed: missed.clone() });
        RecordFeed { queue, missed }
    }

    pub fn send(&self, change: &RecordChange) {
        for reader in self.0.lock().iter().filter(|reader| (reader.wanted)(change)) {
            if reader.queue.try_send(change.clone()).is_err() {
                reader.missed.fetch_add(1, Ordering::Relaxed);
            }
        }
    }
}

impl RecordFeed {
    /// `None` once the records are gone.
    pub async fn next(&mut self) -> Option<FeedBatch> {
        let mut changes = Vec::new();
        if self.queue.recv_many(&mut changes, BATCH).await == 0 {
            return None;
        }
        let missed = self.missed.swap(0, Ordering::Relaxed);
        if missed > 0 {
            tracing::warn!(missed, "changes to gossiped records came faster than they could be handled");
        }
        Some(FeedBatch { changes, missed })
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn a_reader_gets_what_it_wants_and_learns_how_much_it_missed() {
        let feeds = Feeds::default();
        let mut own = feeds.add(|change| change.is_own);
        let change = |is_own| RecordChange { owner: NodeId([1; 32]), is_own, old: None, new: None };

        feeds.send(&change(false));
        assert!(own.next().now_or_never().is_none());

        (0..QUEUED_CHANGES + 3).for_each(|_| feeds.send(&change(true)));
        let batch = own.next().now_or_never().flatten().unwrap();
        assert_eq!((batch.changes.len(), batch.missed), (BATCH, 3));
    }
}
