//! Pushes this node's changed records down each link at once, and merges what members push.
//!
//! Each push continues from the last on its link, so a slow peer gets fewer and larger ones and holds up nobody.

use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use mesh_core::gossip::{Digest, Version};
use mesh_core::ids::NodeId;
use quinn::{RecvStream, SendStream};
use tokio::time::{Instant, sleep_until};

use crate::exchange::Offer;
use crate::frames;
use crate::links::Link;
use crate::shared::Shared;

/// About this many peers are asked to pass a change on to a member that this node has no link to.
const RELAYS: usize = 4;
/// This many rounds of pushes may follow one another at once.
const BURST: u32 = 4;
/// After those, each round waits this long for every link, so that a busy node sends as many packets in any mesh.
const PAUSE_PER_LINK: Duration = Duration::from_millis(5);

/// Starts a round of pushes whenever one is wanted. Changes that come faster go out together.
pub(crate) async fn pace_pushes(shared: Arc<Shared>) {
    // When the pauses of all rounds so far would have ended.
    let mut rested_at = Instant::now();
    loop {
        shared.push_wanted.notified().await;
        shared.own_records_changed.send_replace(());

        let pause = PAUSE_PER_LINK * shared.links.count() as u32 * shared.stretch();
        rested_at = rested_at.max(Instant::now()) + pause;
        if rested_at > Instant::now() + pause * BURST {
            sleep_until(rested_at - pause * BURST).await;
        }
    }
}

impl Shared {
    /// `sent` is how much of this node's records the peer already has.
    pub async fn send_pushes(&self, link: &Link, mut stream: SendStream, mut sent: Version) -> io::Result<Infallible> {
        let me = self.identity.id();
        let mut changed = self.own_records_changed.subscribe();
        self.host.gossip().hear(me, sent);
        loop {
            let latest = self.host.gossip().version(&me);
            let delta = self.host.gossip().next_delta(&me, sent, link.piece_bytes());
            if let Some(delta) = delta {
                sent = delta.version;
                // The digest tells the peer that more is to come.
                let digest = Digest::from_iter((sent < latest).then_some((me, latest)));
                let push = Offer { digest, deltas: vec![delta], relay_to: self.to_relay_through(link) };
                link.is_pushing_backlog.store(push.is_full(), Ordering::Relaxed);
                push.send(link, &mut stream).await?;
            }

            if sent >= latest {
                link.is_pushing_backlog.store(false, Ordering::Relaxed);
                changed.changed().await.map_err(io::Error::other)?;
            }
        }
    }

    /// The reachable members without a link, if `link` is drawn as one of the relays.
    fn to_relay_through(&self, link: &Link) -> Vec<NodeId> {
        let linked = self.links.count();
        if self.swim.reachable_count() <= linked || rand::random_range(0..linked.max(1)) >= RELAYS {
            return Vec::new();
        }
        self.swim.reachable().into_iter().filter(|node| *node != link.node && self.links.to(node).is_none()).collect()
    }

    pub async fn receive_pushes(&self, link: &Link, mut stream: RecvStream) -> io::Result<Infallible> {
        loop {
            let push = self.receive_offer(frames::read(&mut stream).await?, &mut stream).await?;
            if push.left_gap {
                link.request_repair();
            }

            // A repair gives them whatever they lack, which now includes this push.
            for node in &push.relay_to {
                self.links.request_repair(node);
            }
        }
    }
}
