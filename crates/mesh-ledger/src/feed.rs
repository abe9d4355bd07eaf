//! Keeps the local ledger current when Raft does not, by long polls to another member.
//!
//! Each poll asks for what follows the last, so a slow node slows only itself. A confirmation ages with each member
//! that passes it on, so members that are cut off from the leader cannot keep each other current.

use std::sync::Arc;
use std::time::Duration;

use mesh_core::codec;
use mesh_core::ids::NodeId;
use mesh_core::transfer::Offer;
use tokio::time::sleep;
use tracing::{debug, warn};

use crate::rpc::{Call, Reply};
use crate::shared::Shared;

/// A poll with nothing new is answered after this long, which shows that its source is still current.
pub(crate) const HEARTBEAT: Duration = Duration::from_millis(1_500);
/// Added to a confirmation's age by each member that receives it.
const AGE_PER_HOP: Duration = Duration::from_millis(100);
const POLL_TIMEOUT: Duration = HEARTBEAT.saturating_add(Duration::from_millis(700));
/// In a large mesh, a poll for every entry would be most of all work. A member's own results come with their replies.
const GATHER_FOR: Duration = Duration::from_millis(50);
/// While a large update is fetched or left to Raft, this is how often the choice is reviewed.
const REVIEW_EVERY: Duration = Duration::from_millis(100);

/// What one poll showed about the member that was asked.
enum Source {
    Current,
    /// It answered, but no leader has confirmed its copy lately.
    Stale,
    Failed,
}

pub(crate) async fn follow(shared: Arc<Shared>) {
    let mut current_source = None;
    let mut turn = 0;
    let mut failures = 0_u32;
    loop {
        shared.status.until_not_fed_by_raft().await;
        let Some(peer) = current_source.or_else(|| shared.member_to_try(turn)) else {
            shared.until(|| !shared.other_members().is_empty()).await;
            continue;
        };

        // A level 1 member sends a snapshot whole, which over a slow link may need far longer than a heartbeat.
        let timeout = shared.patience(POLL_TIMEOUT) * (1 + failures / 4).min(30);
        // The first poll of a source is answered at once, since it may turn out to be stale.
        let may_wait = current_source.take().is_some();
        match poll(&shared, peer, may_wait, timeout).await {
            Source::Current => {
                failures = 0;
                // After the next failure the voters are tried first again.
                turn = 0;
                current_source = Some(peer);
                if shared.slowdown() > 1 {
                    sleep(GATHER_FOR * shared.slowdown()).await;
                }
                continue;
            }
            Source::Stale => failures = 0,
            Source::Failed => failures = failures.saturating_add(1),
        }

        turn += 1;
        sleep(Duration::from_millis(if failures < 20 { 100 } else { 400 }) * shared.slowdown()).await;
    }
}

async fn poll(shared: &Shared, peer: NodeId, may_wait: bool, timeout: Duration) -> Source {
    let call = Call::Watch { applied: shared.replica.applied(), wait: may_wait };
    // `call` logs its own failures.
    let reply = match shared.call(peer, call, timeout).await {
        Ok(Reply::Offer(offer)) => download(shared, peer, offer).await,
        reply => reply.ok(),
    };
    let Some(Reply::Update { update, leader, confirmed_ago }) = reply else { return Source::Failed };
    if let Err(error) = shared.replica.take_in(update).await {
        warn!(%peer, error = error.to_string(), "a member's snapshot of the ledger cannot be read");
        return Source::Failed;
    }

    if let Some(ago) = confirmed_ago {
        shared.confirm(leader, shared.now() - ago.saturating_add(AGE_PER_HOP));
    }
    if confirmed_ago.is_some_and(|ago| ago < HEARTBEAT) {
        return Source::Current;
    }
    debug!(%peer, ?confirmed_ago, "a member has not heard from a leader lately; trying the next");
    Source::Stale
}

/// Fetches a large update, unless Raft brings the same entries. Both at once would halve a slow link.
async fn download(shared: &Shared, peer: NodeId, offer: Offer) -> Option<Reply> {
    let began = shared.now();
    let is_replicated_to = || shared.status.is_replicated_to(shared.now());
    let bytes = tokio::select! {
        biased;
        () = review_until(is_replicated_to) => {
            review_until(|| !is_replicated_to() || shared.is_current()).await;
            return None;
        }
        bytes = shared.download(peer, offer) => bytes,
    };

    let decoded = bytes.map_err(|error| error.0).and_then(|bytes| codec::decode(&bytes).map_err(|it| it.to_string()));
    let mut reply = decoded.inspect_err(|error| debug!(%peer, error, "a large update did not arrive")).ok()?;
    if let Reply::Update { confirmed_ago: Some(ago), .. } = &mut reply {
        *ago = ago.saturating_add(shared.now().since(began));
    }
    Some(reply)
}

async fn review_until(condition: impl Fn() -> bool) {
    while !condition() {
        sleep(REVIEW_EVERY).await;
    }
}
