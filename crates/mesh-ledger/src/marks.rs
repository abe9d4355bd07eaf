//! Notices that this node has started from an old copy of its folder.
//!
//! Every synced Raft write raises the node's mark, and every message carries it. A peer that remembers a mark which
//! this folder never reached has seen promises that the node no longer knows about.

use std::collections::BTreeMap;
use std::io;

use mesh_core::ids::{NodeId, RaftId};
use serde::{Deserialize, Serialize};

use crate::disk::{Disk, Write};

const OWN_LIVES_KEPT: usize = 64;
/// More than one, so that the first word from a restarted node does not wipe out the evidence against it.
const PEERS_LIVES_KEPT: usize = 3;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "(RaftId, u64, u64)", into = "(RaftId, u64, u64)")]
pub struct Watermark {
    pub(crate) seat: RaftId,
    /// Drawn at each start. A counter would repeat itself in a copy.
    pub(crate) life: u64,
    /// Counted over all lives.
    pub(crate) writes: u64,
}

impl From<(RaftId, u64, u64)> for Watermark {
    fn from((seat, life, writes): (RaftId, u64, u64)) -> Self {
        Self { seat, life, writes }
    }
}

impl From<Watermark> for (RaftId, u64, u64) {
    fn from(mark: Watermark) -> Self {
        (mark.seat, mark.life, mark.writes)
    }
}

#[derive(Default)]
pub(crate) struct Marks {
    pub own: Watermark,
    /// Where this folder's earlier lives ended, the latest last.
    past: Vec<Watermark>,
    /// The highest mark heard in each of a peer's latest lives.
    pub peers: BTreeMap<NodeId, Vec<Watermark>>,
}

impl Marks {
    pub const OWN: &str = "mark";
    const PAST: &str = "past_marks";
    pub const PEERS: &str = "peer_marks";

    /// Begins a life, and stores that before any peer can hear of it.
    pub async fn begin(disk: &dyn Disk, seat: RaftId) -> io::Result<Self> {
        let mut past: Vec<Watermark> = disk.meta(Self::PAST)?.unwrap_or_default();
        past.extend(disk.meta::<Watermark>(Self::OWN)?);
        past.drain(..past.len().saturating_sub(OWN_LIVES_KEPT));
        let own = Watermark { seat, life: fastrand::u64(..), writes: past.last().map_or(0, |last| last.writes) };
        disk.commit(vec![Write::meta(Self::OWN, &own), Write::meta(Self::PAST, &past)]).await?;
        Ok(Self { own, past, peers: disk.meta(Self::PEERS)?.unwrap_or_default() })
    }

    /// What this node remembers of `peer`.
    pub fn of(&self, peer: &NodeId) -> Vec<Watermark> {
        self.peers.get(peer).cloned().unwrap_or_default()
    }

    pub fn hear(&mut self, peer: NodeId, mark: Watermark) {
        let lives = self.peers.entry(peer).or_default();
        match lives.iter_mut().find(|known| (known.seat, known.life) == (mark.seat, mark.life)) {
            Some(known) => known.writes = known.writes.max(mark.writes),
            None => lives.push(mark),
        }
        lives.drain(..lives.len().saturating_sub(PEERS_LIVES_KEPT));
    }

    /// Whether a peer that remembers `marks` of this node knows more of its present seat than this folder does.
    pub fn is_rolled_back(&self, marks: &[Watermark]) -> bool {
        marks.iter().any(|mark| self.never_reached(mark))
    }

    fn never_reached(&self, mark: &Watermark) -> bool {
        let mut lives = self.past.iter().chain([&self.own]);
        // A life that is not listed may just be older than the list.
        let oldest = self.past.first().unwrap_or(&self.own);
        mark.seat == self.own.seat && mark.writes > lives.find(|life| life.life == mark.life).unwrap_or(oldest).writes
    }
}
