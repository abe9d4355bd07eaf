//! Decides when the replica is written to disk.
//!
//! A node that does not vote has no log, so the stored copy is what it shows after a restart until it finds a leader.
//! Nothing that was acknowledged depends on it. A change of members or voters is stored at once, since a restarted
//! node needs those to find the others.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use mesh_core::ids::NodeId;
use mesh_core::ledger::{Ledger, Member, RaftMembership};
use tokio::time::{Instant, sleep};
use tracing::warn;

use crate::disk::Write;
use crate::shared::Shared;
use crate::watermarks::Watermarks;

const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
/// The pause after a save grows by this many times its length, so that even a large ledger takes little of the time.
const PAUSE_PER_SAVE_TIME: u32 = 30;
/// Renewals alone are no reason for an idle mesh to write its whole ledger every second.
const RENEWALS_SAVED_AFTER: Duration = Duration::from_secs(300);
/// Changes that come this close together are looked at once.
const BATCH_CHANGES_FOR: Duration = Duration::from_millis(100);

/// What the stored copy holds at least.
struct Saved {
    applied: u64,
    members: BTreeMap<NodeId, Member>,
    raft_membership: RaftMembership,
}

impl Saved {
    fn of(ledger: &Ledger) -> Self {
        Self {
            applied: ledger.applied(),
            members: ledger.members().clone(),
            raft_membership: ledger.raft_membership().clone(),
        }
    }

    /// When the next save is due, if the replica has moved at all.
    fn next_due(&self, shared: &Shared, pause_ends: Instant) -> Option<Instant> {
        let ledger = shared.replica.ledger();
        if ledger.applied() == self.applied {
            None
        } else if shared.replica.last_significant() <= self.applied {
            Some(pause_ends + RENEWALS_SAVED_AFTER)
        } else if *ledger.members() != self.members || *ledger.raft_membership() != self.raft_membership {
            Some(Instant::now())
        } else {
            Some(pause_ends)
        }
    }
}

pub(crate) async fn save_changes(shared: Arc<Shared>) {
    let mut changes = shared.replica.changes();
    // The hint may have moved the replica past its stored copy.
    let applied = shared.replica.saved().await;
    let mut saved = Saved { applied, ..Saved::of(&shared.replica.ledger()) };
    let mut pause_ends = Instant::now();
    loop {
        changes.mark_seen();
        let wait = saved.next_due(&shared, pause_ends).map(|due| due.saturating_duration_since(Instant::now()));
        if wait != Some(Duration::ZERO) {
            let began = Instant::now();
            changes.next_within(wait).await;
            sleep(BATCH_CHANGES_FOR.saturating_sub(began.elapsed())).await;
            continue;
        }

        let began = Instant::now();
        let saving = Saved::of(&shared.replica.ledger());
        let is_saved = save(&shared).await;
        pause_ends = Instant::now() + SHORTEST_PAUSE + began.elapsed() * PAUSE_PER_SAVE_TIME;

        if is_saved {
            saved = saving;
        }
        sleep(if is_saved { BATCH_CHANGES_FOR } else { SHORTEST_PAUSE }).await;
    }
}

/// Stores the replica and the peers' watermarks, and returns whether that worked.
pub(crate) async fn save(shared: &Shared) -> bool {
    let watermarks = Write::meta(Watermarks::PEERS, &shared.watermarks.lock().peers);
    let saved = shared.replica.save(vec![watermarks]).await;
    saved.inspect_err(|error| warn!(%error, "the ledger's copy was not saved")).is_ok()
}
