//! Anti-entropy: the exchange of digests that mends whatever pushes missed. Between nodes that agree it costs one hash.
//!
//! A member counts as heard from only after a repair that began since it was last found reachable.

use std::convert::Infallible;
use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use mesh_core::codec;
use mesh_core::gossip::{Digest, PIECE_BYTES};
use mesh_proto::{Compare, Ping};
use quinn::{RecvStream, SendStream};
use rand::seq::SliceRandom;
use ring::digest::{SHA256, digest};
use tokio::time::{sleep, timeout};
use tracing::debug;

use crate::exchange::{FRAME_TIMEOUT, Offer, Received};
use crate::frames::{self, Kind};
use crate::links::Link;
use crate::shared::Shared;

/// A gap or a return is repaired at once. This period is for what nobody noticed.
const REPAIR_EVERY: Duration = Duration::from_secs(2);
/// A link that cannot answer in this time may be dead.
const ANSWER_EXPECTED_WITHIN: Duration = Duration::from_secs(4);
/// Repairs that run side by side mostly fetch the same records.
pub(crate) const AT_ONCE: usize = 4;
const LONGEST_TURN: Duration = Duration::from_millis(500);

pub(crate) async fn repair_periodically(shared: Arc<Shared>) {
    loop {
        sleep(shared.host.now().until_next(REPAIR_EVERY * shared.stretch())).await;
        if let Some(link) = shared.links.random() {
            link.request_repair();
        }
    }
}

impl Shared {
    pub async fn ask_for_repairs(&self, link: &Link) -> io::Result<Infallible> {
        loop {
            link.repair_wanted.notified().await;
            let turn = self.repair_turns.acquire().await.map_err(io::Error::other)?;
            let began = self.host.now();
            let mut asking = std::pin::pin!(self.ask_for_repair(link));

            // A link that is slow or dead gives up its turn, so that it cannot hold up the others.
            let in_turn = timeout(LONGEST_TURN * self.stretch(), &mut asking).await;
            drop(turn);
            let asked = match in_turn {
                Ok(asked) => asked,
                Err(_late) => asking.await,
            };

            match asked {
                Ok(()) => self.swim.note_repair(self, link.node, began),
                // One side gave up on the other, which may only be busy.
                Err(error) if matches!(error.kind(), ErrorKind::TimedOut | ErrorKind::UnexpectedEof) => {
                    debug!(peer = %link.node, %error, "a repair did not finish; the next round repeats it");
                    link.doubt();
                }
                Err(error) => return Err(error),
            }
        }
    }

    async fn ask_for_repair(&self, link: &Link) -> io::Result<()> {
        let (mut send, mut receive) = link.connection.open_bi().await?;
        let compare = Compare { digest_hash: self.digest_hash(), tip: self.host.tip() };
        frames::write(&mut send, Kind::Compare(compare)).await?;

        // A ping says that the hashes are equal.
        let answer = next_frame(link, &mut receive).await?;
        if matches!(answer, Kind::Ping(_)) {
            return Ok(());
        }

        let theirs = self.receive_offer(answer, &mut receive).await?.digest;
        let offer = self.offer_for(link, &theirs);
        let (ours, was_full) = (offer.digest.clone(), offer.is_full());
        offer.send(link, &mut send).await?;

        // What is not taken in, such as the records of a node that is not yet known as a member, waits for the next round.
        let reply = self.next_offer(link, &mut receive).await?;
        if (was_full && reply.digest != theirs) || (reply.was_full && self.host.gossip().digest() != ours) {
            link.request_repair();
        }
        Ok(())
    }

    pub async fn answer_repairs(&self, link: &Link) -> io::Result<Infallible> {
        // QUIC's limit on streams bounds this.
        let mut open = FuturesUnordered::new();
        loop {
            tokio::select! {
                streams = link.connection.accept_bi() => {
                    let (send, receive) = streams?;
                    open.push(self.answer_repair(link, send, receive));
                }
                Some(answered) = open.next() => {
                    if let Err(error) = answered {
                        debug!(peer = %link.node, error = error.to_string(), "a member's repair was not answered");
                    }
                }
            }
        }
    }

    async fn answer_repair(&self, link: &Link, mut send: SendStream, mut receive: RecvStream) -> io::Result<()> {
        match next_frame(link, &mut receive).await? {
            // With no repair, neither side counts the other as heard from.
            Kind::Compare(theirs) if self.host.is_forked_from(link.node, &theirs.tip) => {
                self.links.close(&link.node);
                return Err(io::Error::other("its ledger has another history"));
            }
            Kind::Compare(theirs) if theirs.digest_hash != self.digest_hash() => {}
            // The hashes are equal, or the peer only asked whether this node runs.
            _ => return frames::write(&mut send, Kind::Ping(Ping {})).await,
        }

        let digest = self.host.gossip().digest();
        Offer { digest, ..Offer::default() }.send(link, &mut send).await?;
        let theirs = self.next_offer(link, &mut receive).await?.digest;
        self.offer_for(link, &theirs).send(link, &mut send).await
    }

    /// A gap that it leaves shows in the next comparison of digests.
    async fn next_offer(&self, link: &Link, stream: &mut RecvStream) -> io::Result<Received> {
        self.receive_offer(next_frame(link, stream).await?, stream).await
    }

    fn digest_hash(&self) -> Vec<u8> {
        let own = self.host.gossip().digest();
        digest(&SHA256, &codec::encode(&own)).as_ref().to_vec()
    }

    /// About one piece of what a peer with the digest `theirs` lacks.
    fn offer_for(&self, link: &Link, theirs: &Digest) -> Offer {
        let gossip = self.host.gossip();
        let digest = gossip.digest();
        let is_on_its_way = |owner| owner == self.identity.id() && link.is_pushing_backlog.load(Ordering::Relaxed);

        // No owner always comes first, or one whose records the peer will not take would keep out the rest.
        let mut owners: Vec<_> = digest.keys().filter(|owner| !is_on_its_way(**owner)).collect();
        owners.shuffle(&mut rand::rng());

        let mut deltas = Vec::new();
        let mut size = 0;
        for owner in owners {
            let held = theirs.get(owner).copied().unwrap_or_default();
            let Some(delta) = gossip.next_delta(owner, held, link.piece_bytes()) else { continue };
            size += delta.size();
            deltas.push(delta);
            if size >= PIECE_BYTES {
                break;
            }
        }
        Offer { digest, deltas, relay_to: Vec::new() }
    }
}

/// A late answer only puts the link in doubt, since the other end may just be busy.
async fn next_frame(link: &Link, stream: &mut RecvStream) -> io::Result<Kind> {
    let mut reading = std::pin::pin!(timeout(FRAME_TIMEOUT, frames::read(stream)));
    loop {
        match timeout(ANSWER_EXPECTED_WITHIN, &mut reading).await {
            Ok(read) => return read?,
            Err(_late) => link.doubt(),
        }
    }
}
