//! Sending a large value in pieces, so that a slow link still carries heartbeats and a lost call costs one piece.
//!
//! Names of fields are on the wire.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::ids::NodeId;
use crate::time::Moment;

/// A value up to this size goes in one call.
pub const LARGEST_WHOLE: usize = 32 << 10;
/// A piece that has not been answered by then is sent again.
pub const PIECE_TIMEOUT: Duration = Duration::from_secs(3);
/// A transfer fails once no piece has arrived for this long.
pub const STALLED_AFTER: Duration = Duration::from_secs(10);
/// What a peer has left unfinished is kept for this long.
pub const KEPT_FOR: Duration = Duration::from_secs(30);

const RETRY_AFTER: Duration = Duration::from_millis(200);
const SMALLEST_PIECE: usize = 8 << 10;
const FIRST_PIECE: usize = 16 << 10;
const LARGEST_PIECE: usize = 1 << 20;
/// How long a piece should occupy the link: well within a heartbeat.
const TIME_ON_LINK: Duration = Duration::from_millis(50);
const VALUES_PER_PEER: usize = 16;
const BYTES_PER_PEER: usize = 512 << 20;

pub type TransferId = u64;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Piece {
    pub id: TransferId,
    pub offset: usize,
    /// The size of the whole value.
    pub total: usize,
    pub bytes: ByteBuf,
}

/// Asks for a piece of at most `size` bytes.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct PieceRequest {
    pub id: TransferId,
    pub offset: usize,
    pub size: usize,
}

impl PieceRequest {
    /// `None` if it begins past the end of `value`.
    pub fn cut_from(self, value: &[u8]) -> Option<Piece> {
        let rest = value.get(self.offset..)?;
        let bytes = &rest[..rest.len().min(self.size).min(LARGEST_PIECE)];
        Some(Piece { id: self.id, offset: self.offset, total: value.len(), bytes: bytes.to_vec().into() })
    }
}

impl Piece {
    /// Does nothing unless it continues `received`, so a piece may arrive twice or late.
    pub fn append_to(&self, received: &mut Vec<u8>) {
        if self.offset == received.len() && received.len() + self.bytes.len() <= self.total.min(BYTES_PER_PEER) {
            received.extend_from_slice(&self.bytes);
        }
    }
}

/// Fits the size of the pieces to the link, and tells when a transfer has stalled.
pub struct Pacer {
    size: usize,
    /// The quickest answer so far, which stands for the link's round trip.
    quickest: Duration,
    last_progress: Moment,
}

impl Pacer {
    pub fn new(now: Moment) -> Self {
        Self { size: FIRST_PIECE, quickest: Duration::MAX, last_progress: now }
    }

    pub fn request(&self, id: TransferId, offset: usize) -> PieceRequest {
        PieceRequest { id, offset, size: self.size }
    }

    pub fn note_arrival(&mut self, sent: Moment, now: Moment) {
        let took = now.since(sent);
        self.quickest = self.quickest.min(took);
        self.last_progress = now;

        // Where the round trip is long, smaller pieces than this would leave the link mostly idle.
        let wanted = TIME_ON_LINK.max(self.quickest / 2);
        let on_link = took - self.quickest;
        if on_link < wanted {
            self.size = (self.size * 2).min(LARGEST_PIECE);
        } else if on_link > wanted * 3 {
            self.size = (self.size / 2).max(SMALLEST_PIECE);
        }
    }

    /// Notes a lost piece, and gives the pause before the next try. `None` if the transfer has stalled.
    pub fn pause_after_loss(&mut self, now: Moment) -> Option<Duration> {
        self.size = SMALLEST_PIECE;
        (!self.has_stalled(now)).then_some(RETRY_AFTER)
    }

    pub fn has_stalled(&self, now: Moment) -> bool {
        now.since(self.last_progress) >= STALLED_AFTER
    }
}

/// The values that peers are sending or fetching. Past a peer's bounds, its oldest gives way.
#[derive(Default)]
pub struct Buffers(BTreeMap<NodeId, VecDeque<Buffer>>);

struct Buffer {
    id: TransferId,
    bytes: Vec<u8>,
    total: usize,
    last_used: Moment,
}

impl Buffers {
    /// Adds `piece` to its value, and returns how much of that has arrived.
    pub fn receive(&mut self, from: NodeId, piece: &Piece, now: Moment) -> usize {
        if piece.offset == 0 && self.find(&from, piece.id, now).is_none() {
            self.add(from, Buffer { id: piece.id, bytes: Vec::new(), total: piece.total, last_used: now });
        }
        let Some(buffer) = self.find(&from, piece.id, now) else { return 0 };
        piece.append_to(&mut buffer.bytes);
        buffer.bytes.len()
    }

    /// Removes a value, and gives it if all of it has arrived.
    pub fn take(&mut self, from: &NodeId, id: TransferId) -> Option<Vec<u8>> {
        let buffers = self.0.get_mut(from)?;
        let buffer = buffers.remove(buffers.iter().position(|buffer| buffer.id == id)?)?;
        (buffer.bytes.len() == buffer.total).then_some(buffer.bytes)
    }

    /// Keeps `value` for `peer` to fetch, in place of any earlier one.
    pub fn offer(&mut self, peer: NodeId, id: TransferId, value: Vec<u8>, now: Moment) {
        self.0.remove(&peer);
        self.add(peer, Buffer { id, total: value.len(), bytes: value, last_used: now });
    }

    /// `None` if the value is no longer kept.
    pub fn serve(&mut self, peer: &NodeId, request: PieceRequest, now: Moment) -> Option<Piece> {
        request.cut_from(&self.find(peer, request.id, now)?.bytes)
    }

    /// Drops what is no longer used, and returns whether anything is left.
    pub fn sweep(&mut self, now: Moment) -> bool {
        self.0.retain(|_, buffers| {
            buffers.retain(|buffer| now.since(buffer.last_used) < KEPT_FOR);
            !buffers.is_empty()
        });
        !self.0.is_empty()
    }

    fn find(&mut self, peer: &NodeId, id: TransferId, now: Moment) -> Option<&mut Buffer> {
        let buffer = self.0.get_mut(peer)?.iter_mut().find(|buffer| buffer.id == id)?;
        buffer.last_used = now;
        Some(buffer)
    }

    fn add(&mut self, peer: NodeId, new: Buffer) {
        let buffers = self.0.entry(peer).or_default();
        let room = BYTES_PER_PEER.saturating_sub(new.total);
        while buffers.len() >= VALUES_PER_PEER || buffers.iter().map(|old| old.bytes.len()).sum::<usize>() > room {
            buffers.pop_front();
        }
        buffers.push_back(new);
    }
}

/// The fetching end of a transfer.
pub struct Download {
    id: TransferId,
    total: usize,
    received: Vec<u8>,
    pub pacer: Pacer,
}

/// A value that its sender keeps ready.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Offer {
    pub id: TransferId,
    pub total: usize,
}

impl Download {
    pub fn new(offer: Offer, now: Moment) -> Self {
        Self { id: offer.id, total: offer.total, received: Vec::new(), pacer: Pacer::new(now) }
    }

    /// `None` once all has arrived.
    pub fn next_request(&self) -> Option<PieceRequest> {
        (self.received.len() < self.total).then(|| self.pacer.request(self.id, self.received.len()))
    }

    pub fn receive(&mut self, piece: &Piece, sent: Moment, now: Moment) {
        let before = self.received.len();
        if piece.id == self.id && piece.total == self.total {
            piece.append_to(&mut self.received);
        }
        if self.received.len() > before {
            self.pacer.note_arrival(sent, now);
        }
    }

    pub fn received(&self) -> usize {
        self.received.len()
    }

    pub fn into_bytes(self) -> Vec<u8> {
        self.received
    }
}
