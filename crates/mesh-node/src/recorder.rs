//! Writes the history of what is gossiped: advisory claims, sessions that begin and end, and notices.

use std::sync::Arc;

use mesh_core::activity;
use mesh_core::bulletin::Record;

use crate::edges::Clock;
use crate::membership::Mesh;
use crate::records::{RecordChange, RecordFeed, Records};

pub(crate) struct Recorder {
    feed: RecordFeed,
    mesh: Arc<Mesh>,
    clock: Arc<dyn Clock>,
}

impl Recorder {
    pub fn new(mesh: &Arc<Mesh>, records: &Records, clock: &Arc<dyn Clock>) -> Self {
        Self { feed: records.feed(may_be_history), mesh: mesh.clone(), clock: clock.clone() }
    }

    pub async fn run(mut self) {
        while let Some(batch) = self.feed.next().await {
            for RecordChange { owner, old, new, .. } in batch.changes {
                if let Some(event) = activity::event_of(owner, old.as_deref(), new.as_deref(), self.clock.wall_time()) {
                    self.mesh.record(event);
                }
            }
            if batch.missed > 0 {
                self.mesh.record_gap(batch.missed);
            }
        }
    }
}

fn may_be_history(change: &RecordChange) -> bool {
    let record = change.new.as_deref().or(change.old.as_deref());
    matches!(record, Some(Record::Claim(_) | Record::Session(_) | Record::Notice(_)))
}
