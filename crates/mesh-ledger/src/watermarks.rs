//! Detects that this node has started from an old copy of its folder, and so forgot votes or entries.
//!
//! Every synced Raft write raises the node's watermark, and every message carries it. A peer that remembers a
//! watermark which this folder never reached proves the rollback. A watermark is stored before any peer hears of it.

use std::collections::BTreeMap;
use std::io;

use mesh_core::ids::{NodeId, RaftId};
use serde::{Deserialize, Serialize};

use crate::disk::{Disk, Write};

const OWN_RUNS_KEPT: usize = 64;
/// More than one, so that the first message from a restarted node does not erase the evidence against it.
const PEER_RUNS_KEPT: usize = 3;

/// How many synced Raft writes a node had made.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "(RaftId, u64, u64)", into = "(RaftId, u64, u64)")]
pub struct Watermark {
    pub(crate) raft_id: RaftId,
    /// Names one run of the node. It is random, since a counter would repeat itself in a copy of the folder.
    pub(crate) run: u64,
    /// Counted over all runs.
    pub(crate) writes: u64,
}

impl From<(RaftId, u64, u64)> for Watermark {
    fn from((raft_id, run, writes): (RaftId, u64, u64)) -> Self {
        Self { raft_id, run, writes }
    }
}

impl From<Watermark> for (RaftId, u64, u64) {
    fn from(watermark: Watermark) -> Self {
        (watermark.raft_id, watermark.run, watermark.writes)
    }
}

#[derive(Default)]
pub(crate) struct Watermarks {
    pub own: Watermark,
    /// Where this folder's earlier runs ended, the latest last.
    past: Vec<Watermark>,
    /// The highest watermark heard in each of a peer's latest runs.
    pub peers: BTreeMap<NodeId, Vec<Watermark>>,
}

impl Watermarks {
    pub const OWN: &str = "mark";
    const PAST: &str = "past_marks";
    pub const PEERS: &str = "peer_marks";

    /// Loads what is stored, and stores that a new run has begun.
    pub async fn begin_run(disk: &dyn Disk, raft_id: RaftId) -> io::Result<Self> {
        let mut past: Vec<Watermark> = disk.meta(Self::PAST)?.unwrap_or_default();
        past.extend(disk.meta::<Watermark>(Self::OWN)?);
        keep_last(&mut past, OWN_RUNS_KEPT);

        let writes = past.last().map_or(0, |last| last.writes);
        let own = Watermark { raft_id, run: fastrand::u64(..), writes };
        disk.commit(vec![Write::meta(Self::OWN, &own), Write::meta(Self::PAST, &past)]).await?;

        Ok(Self { own, past, peers: disk.meta(Self::PEERS)?.unwrap_or_default() })
    }

    /// What this node remembers of `peer`.
    pub fn of(&self, peer: &NodeId) -> Vec<Watermark> {
        self.peers.get(peer).cloned().unwrap_or_default()
    }

    pub fn record(&mut self, peer: NodeId, heard: Watermark) {
        let runs = self.peers.entry(peer).or_default();
        match runs.iter_mut().find(|known| known.raft_id == heard.raft_id && known.run == heard.run) {
            Some(known) => known.writes = known.writes.max(heard.writes),
            None => runs.push(heard),
        }
        keep_last(runs, PEER_RUNS_KEPT);
    }

    /// Whether a peer has `heard` of more writes under this node's present Raft id than this folder holds.
    pub fn is_rolled_back(&self, heard: &[Watermark]) -> bool {
        heard.iter().any(|heard| heard.raft_id == self.own.raft_id && heard.writes > self.writes_in(heard.run))
    }

    fn writes_in(&self, run: u64) -> u64 {
        let listed = self.past.iter().chain([&self.own]).find(|listed| listed.run == run);
        // A run that is not listed may just be older than the list.
        let oldest = self.past.first().unwrap_or(&self.own);
        listed.unwrap_or(oldest).writes
    }
}

fn keep_last(watermarks: &mut Vec<Watermark>, count: usize) {
    watermarks.drain(..watermarks.len().saturating_sub(count));
}
