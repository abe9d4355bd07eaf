//! Sends and receives digests and deltas, in frames of about one piece.
//!
//! A delta that continues the peer's copy is simply cut, and the rest follows later. A whole state cannot be: it goes in
//! parts, and counts only once all have arrived.

use std::io;
use std::time::Duration;

use mesh_core::gossip::{Delta, Digest, Outgoing, PIECE_BYTES};
use mesh_core::ids::NodeId;
use mesh_proto::{Exchange, MalformedFrame};
use quinn::{RecvStream, SendStream};
use tokio::time::timeout;
use tracing::debug;

use crate::frames::{self, Kind};
use crate::links::Link;
use crate::shared::Shared;

/// For each frame, so that a long transfer goes on for as long as it makes progress.
pub(crate) const FRAME_TIMEOUT: Duration = Duration::from_secs(120);
/// A level 1 node takes any delta for all that there is, so it gets as much as a frame can safely hold.
const LARGEST_UNCUT: usize = frames::LARGEST_FRAME as usize / 6 * 5;
const LARGEST_STATE: usize = 2 << 30;

/// What one side says in one turn.
#[derive(Default)]
pub(crate) struct Offer {
    pub digest: Digest,
    /// Only the last may need parts.
    pub deltas: Vec<Outgoing>,
    pub relay_to: Vec<NodeId>,
}

pub(crate) struct Received {
    pub digest: Digest,
    pub relay_to: Vec<NodeId>,
    /// Something before one of its deltas was missed.
    pub left_gap: bool,
    /// It carried as much as one turn may, so there may be more.
    pub was_full: bool,
}

impl Link {
    /// How much of a delta the other end is sent at a time.
    pub fn piece_bytes(&self) -> usize {
        if self.takes_parts { PIECE_BYTES } else { LARGEST_UNCUT - (1 << 20) }
    }
}

impl Offer {
    pub fn is_full(&self) -> bool {
        self.deltas.iter().map(Outgoing::size).sum::<usize>() >= PIECE_BYTES
    }

    pub async fn send(mut self, link: &Link, stream: &mut SendStream) -> io::Result<()> {
        if let Some(whole) = self.deltas.pop_if(|last| link.takes_parts && last.needs_parts()) {
            for part in whole.parts() {
                timeout(FRAME_TIMEOUT, frames::write(stream, Kind::Part(part.into()))).await??;
            }
        }
        // It would refuse the frame and end the link. From the digests it knows that its copy is behind.
        if let Some(whole) = self.deltas.pop_if(|last| last.size() > LARGEST_UNCUT) {
            debug!(peer = %link.node, owner = %whole.owner, "a state is too large for a member until that is upgraded");
        }
        let deltas = self.deltas.iter().map(Outgoing::to_delta).collect();
        let exchange = Exchange::new(&self.digest, deltas, &self.relay_to);
        timeout(FRAME_TIMEOUT, frames::write(stream, Kind::Exchange(exchange))).await?
    }
}

impl Shared {
    /// Merges the offer that begins with the frame `first`.
    pub async fn receive_offer(&self, first: Kind, stream: &mut RecvStream) -> io::Result<Received> {
        // Several members may send the same state. In turn, all but the first are dropped as they arrive.
        let _turn = match first {
            Kind::Part(_) => Some(self.joining_parts.lock().await),
            _ => None,
        };
        let (whole, exchange) = self.join_parts(first, stream).await?;
        let (mut digest, deltas, relay_to) = exchange.read()?;

        // First, so that a copy never passes for complete between two pieces.
        digest.retain(|owner, _| self.host.is_member(owner));
        self.hear(&digest);

        let mut size = 0;
        let mut left_gap = false;
        for delta in deltas.into_iter().chain(whole) {
            size += size_of(&delta);
            if delta.owner != self.identity.id() && self.host.is_member(&delta.owner) {
                left_gap |= !self.host.merge(delta);
            }
        }
        Ok(Received { digest, relay_to, left_gap, was_full: size >= PIECE_BYTES })
    }

    /// Reads up to the frame that ends the offer. A state that is no news is not kept.
    async fn join_parts(&self, mut frame: Kind, stream: &mut RecvStream) -> io::Result<(Option<Delta>, Exchange)> {
        let mut whole: Option<Delta> = None;
        let mut size = 0;
        loop {
            let part = match frame {
                Kind::Part(part) => Delta::try_from(part)?,
                Kind::Exchange(exchange) => return Ok((whole, exchange)),
                _ => return Err(MalformedFrame.into()),
            };
            let is_first = size == 0;
            size += size_of(&part).max(1);
            if size > LARGEST_STATE {
                return Err(io::Error::new(io::ErrorKind::InvalidData, "an oversized gossip state"));
            }

            match &mut whole {
                Some(whole) if continues(whole, &part) => whole.entries.extend(part.entries),
                Some(_) => return Err(MalformedFrame.into()),
                None if is_first && part.version > self.host.gossip().version(&part.owner) => whole = Some(part),
                None => {}
            }
            frame = timeout(FRAME_TIMEOUT, frames::read(stream)).await??;
        }
    }

    /// A peer that knows a later version of this node's own records makes it publish them again.
    fn hear(&self, digest: &Digest) {
        let me = self.identity.id();
        let mut gossip = self.host.gossip();
        let own_version = gossip.version(&me);
        for (owner, version) in digest {
            gossip.hear(*owner, *version);
        }
        if gossip.version(&me) != own_version {
            self.push_wanted.notify_one();
        }
    }
}

fn size_of(delta: &Delta) -> usize {
    delta.entries.iter().map(|entry| entry.size()).sum()
}

fn continues(whole: &Delta, part: &Delta) -> bool {
    let is_in_order = whole.entries.last().zip(part.entries.first()).is_some_and(|(last, next)| last.seq < next.seq);
    is_in_order && (whole.owner, whole.version, whole.after) == (part.owner, part.version, part.after)
}
