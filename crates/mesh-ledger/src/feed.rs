//! Keeps the local ledger current when Raft does not, and stored on every node.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

use crate::disk::Write;
use crate::marks::Marks;
use crate::messages::{Call, Reply};
use crate::replicated::Shared;

/// A watch with no news is answered after this long, which shows that its source is still current.
pub(crate) const HEARTBEAT: Duration = Duration::from_millis(1_500);
/// Added at each hop, so that members that are cut off cannot keep confirming each other.
const HOP: Duration = Duration::from_millis(100);
/// Renewals alone are no reason for an idle mesh to write its whole ledger every second.
const RENEWALS_SAVED_AFTER: Duration = Duration::from_secs(300);

/// Watches one member after another. Each request asks for what follows the last, so a slow watcher slows only itself.
pub(crate) async fn follow(shared: Arc<Shared>) {
    let (mut turn, mut source, mut failures) = (0, None, 0_u32);
    loop {
        if is_fed_by_raft(&shared) {
            sleep(shared.world.now().until_next(Duration::from_millis(500))).await;
            continue;
        }
        let waits = source.is_some();
        let Some(asked) = source.or_else(|| shared.source(turn)) else {
            drop(timeout(Duration::from_secs(1), shared.replica.changes().changed()).await);
            continue;
        };
        let call = Call::Watch { applied: shared.replica.applied(), wait: waits };
        // A snapshot over a slow link may need far longer than a heartbeat.
        let patience = (HEARTBEAT + Duration::from_millis(700)) * (1 + failures / 4).min(30);
        source = None;
        let vouched = match shared.call(asked, call, patience).await {
            Ok(Reply::News { news, leader, confirmed_ago }) => {
                shared.replica.take_in(news).await.ok().map(|()| (leader, confirmed_ago))
            }
            _ => None,
        };
        match vouched {
            Some((leader, confirmed_ago)) => {
                failures = 0;
                if let Some(ago) = confirmed_ago {
                    shared.confirm(leader, shared.world.now() - (ago + HOP));
                    source = (ago < HEARTBEAT).then_some(asked);
                }
            }
            None => failures += 1,
        }
        if source.is_none() {
            turn += 1;
            sleep(Duration::from_millis(if failures < 20 { 100 } else { 400 })).await;
        }
    }
}

fn is_fed_by_raft(shared: &Shared) -> bool {
    let fresh = shared.confirmed_ago().is_some_and(|ago| ago < Duration::from_secs(1));
    fresh && (shared.seat.is_led() || shared.seat.leading().is_some())
}

/// A follower has no log, so this copy is what it shows after a restart until a leader is found.
pub(crate) async fn keep_saved(shared: Arc<Shared>) {
    let mut changed = shared.replica.changes();
    let roster = |shared: &Shared| {
        let ledger = shared.replica.ledger();
        (ledger.members().clone(), ledger.raft_membership().clone())
    };
    let (mut saved_roster, mut saved, mut due) = (roster(&shared), shared.replica.saved().await, Instant::now());
    loop {
        if shared.replica.applied() == saved && changed.changed().await.is_err() {
            return;
        }
        let (applied, is_notable) = (shared.replica.applied(), shared.replica.last_significant() > saved);
        let is_reseated = || {
            let ledger = shared.replica.ledger();
            (ledger.members(), ledger.raft_membership()) != (&saved_roster.0, &saved_roster.1)
        };
        let is_due = Instant::now() >= if is_notable { due } else { due + RENEWALS_SAVED_AFTER };
        if applied != saved && (is_due || (is_notable && is_reseated())) {
            let (began, now_roster) = (Instant::now(), roster(&shared));
            if save(&shared).await {
                (saved_roster, saved) = (now_roster, applied);
            }
            // However large the ledger, saving it takes a small share of the time.
            due = Instant::now() + Duration::from_secs(1) + began.elapsed() * 30;
        } else if !is_notable {
            drop(timeout(RENEWALS_SAVED_AFTER, changed.changed()).await);
            continue;
        }
        sleep(Duration::from_millis(100)).await;
    }
}

pub(crate) async fn save(shared: &Shared) -> bool {
    let peers = Write::meta(Marks::PEERS, &shared.marks.lock().peers);
    let saved = shared.replica.save(vec![peers]).await;
    saved.inspect_err(|error| tracing::warn!("the ledger's copy was not saved: {error}")).is_ok()
}
