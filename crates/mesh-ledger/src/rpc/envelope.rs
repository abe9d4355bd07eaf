//! The header on every call and reply, and the three checks that come before its body counts for anything:
//!
//! 1. Both ends understand the rule level that the mesh runs on.
//! 2. Both ends have one history.
//! 3. The receiver has not been rolled back.

use std::collections::BTreeMap;
use std::io;

use mesh_core::codec;
use mesh_core::ids::NodeId;
use mesh_core::ledger::{Point, Relation, Tip};
use mesh_core::level::{self, Level};
use mesh_core::time::Moment;
use mesh_core::voters::VOTER_KEPT_FOR;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use tracing::error;

use crate::halt::Halt;
use crate::shared::Shared;
use crate::watermarks::Watermark;

#[derive(Serialize, Deserialize)]
#[serde(bound(deserialize = "T: Deserialize<'de>"))]
pub(super) struct Envelope<T> {
    #[serde(rename = "mark")]
    watermark: Watermark,
    /// What the sender has heard from the receiver.
    #[serde(rename = "your_marks")]
    your_watermarks: Vec<Watermark>,
    /// The highest level that the sender understands.
    #[serde(default = "level::first")]
    understands: Level,
    /// The level of the sender's ledger.
    #[serde(default = "level::first")]
    needs: Level,
    #[serde(default)]
    tip: Option<Tip>,
    /// The receiver's latest tip in which the sender found no fork. Sent only while the sender is a checkpoint ahead.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    your_tip: Option<Tip>,
    /// The sender's machine is about to sleep.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    sleepy: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    body: Option<T>,
    /// Replaces `body` above level 1. A level 1 node then cannot decode the envelope, so it never gets such entries.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    gated: Option<T>,
}

/// What this node has learnt from its calls with one member.
#[derive(Default)]
pub(crate) struct Peer {
    understands: Option<Level>,
    /// Its latest tip in which this node found no fork.
    checked_tip: Option<Tip>,
    /// Its latest checkpoint when it last reported finding this node's tip in its own, longer history.
    checked_us_at: Option<Point>,
    /// When the transport last failed to carry a call to it.
    pub(super) failed_at: Option<Moment>,
    /// When its latest envelope came, if that said that it is about to sleep.
    sleepy_at: Option<Moment>,
}

pub(crate) type Peers = BTreeMap<NodeId, Peer>;

/// Who can decode an envelope.
#[derive(PartialEq)]
pub(super) enum Readers {
    /// Only for a body that holds nothing of the ledger.
    AnyLevel,
    AtLedgerLevel,
}

/// Whether the sender is known to share this node's history.
#[derive(PartialEq)]
pub(super) enum HistoryCheck {
    Passed,
    /// The sender is ahead, and has yet to look for this node's tip in its own history.
    Pending,
    Forked,
}

impl Shared {
    /// Encodes `body` in an envelope. The level is read after `body` was made, so nothing in it is of a higher one.
    pub(super) fn wrap<T: Serialize>(&self, to: &NodeId, body: T, readers: Readers) -> Vec<u8> {
        let (watermark, your_watermarks) = {
            let watermarks = self.watermarks.lock();
            (watermarks.own, watermarks.of(to))
        };
        let (needs, tip) = self.replica.peek(|ledger| (ledger.level(), ledger.tip()));
        let checked_tip = self.peers.lock().get(to).and_then(|peer| peer.checked_tip);

        let mut envelope = Envelope {
            watermark,
            your_watermarks,
            understands: self.replica.highest_level(),
            needs,
            tip: Some(tip),
            your_tip: checked_tip.filter(|theirs| theirs.checkpoint() != tip.checkpoint()),
            sleepy: self.sleep.is_sleepy(),
            body: None,
            gated: None,
        };
        if readers == Readers::AnyLevel || needs == level::FIRST {
            envelope.body = Some(body);
        } else {
            envelope.gated = Some(body);
        }
        codec::encode(&envelope)
    }

    /// Decodes an envelope and acts on its header, which may halt this node or retire its Raft id.
    pub(super) fn check_envelope<T: DeserializeOwned>(
        &self,
        from: NodeId,
        bytes: &[u8],
    ) -> io::Result<(T, HistoryCheck)> {
        let envelope = match codec::decode::<Envelope<T>>(bytes) {
            Ok(envelope) => envelope,
            // A call that this build does not know fails alone, unless its sender's ledger is past this build too.
            Err(unknown) => {
                self.check_levels(from, &codec::decode::<Envelope<IgnoredAny>>(bytes)?)?;
                return Err(unknown.into());
            }
        };
        self.check_levels(from, &envelope)?;
        self.peers.lock().entry(from).or_default().sleepy_at = envelope.sleepy.then(|| self.now());

        let history = self.check_history(from, &envelope);
        // The other side of a fork has heard watermarks too, but which side goes on is for the voters to decide.
        if history == HistoryCheck::Passed {
            self.check_watermarks(from, &envelope)?;
        }

        let body = envelope.body.or(envelope.gated).ok_or_else(|| io::Error::other("a message without a body"))?;
        Ok((body, history))
    }

    /// The highest level that `node` said it understands, in its latest envelope.
    pub fn level_heard_from(&self, node: &NodeId) -> Option<Level> {
        self.peers.lock().get(node)?.understands
    }

    /// Whether `node` has just said that it is about to sleep. Later its absence says the same, and it may have woken.
    pub fn is_sleepy(&self, node: &NodeId) -> bool {
        let said_at = self.peers.lock().get(node).and_then(|peer| peer.sleepy_at);
        said_at.is_some_and(|at| self.now().since(at) < VOTER_KEPT_FOR)
    }

    fn check_levels<T>(&self, from: NodeId, envelope: &Envelope<T>) -> io::Result<()> {
        self.peers.lock().entry(from).or_default().understands = Some(envelope.understands);

        if envelope.needs > self.replica.highest_level() {
            if !self.replica.is_halted() {
                error!(peer = %from, level = envelope.needs, "the mesh's ledger needs a newer meshctl");
            }
            self.halt(Halt::TooOld);
            return Err(io::Error::other("this node needs a newer meshctl"));
        }

        let level = self.replica.level();
        if envelope.understands < level {
            return Err(io::Error::other(format!("the mesh runs at rule level {level}; upgrade meshctl")));
        }
        Ok(())
    }

    fn check_history<T>(&self, from: NodeId, envelope: &Envelope<T>) -> HistoryCheck {
        // A level 1 node sends no tip.
        let Some(their_tip) = &envelope.tip else { return HistoryCheck::Passed };
        match self.compare_history(from, their_tip) {
            Relation::Same | Relation::Unknown => HistoryCheck::Passed,
            Relation::Forked => HistoryCheck::Forked,
            Relation::Ahead => {
                let own_tip = self.replica.tip();
                let mut peers = self.peers.lock();
                let peer = peers.entry(from).or_default();
                if envelope.your_tip == Some(own_tip) {
                    peer.checked_us_at = their_tip.checkpoint();
                }
                if peer.checked_us_at == their_tip.checkpoint() { HistoryCheck::Passed } else { HistoryCheck::Pending }
            }
        }
    }

    /// Compares a member's tip with this node's ledger, and reports a fork to [`crate::forks`].
    pub fn compare_history(&self, node: NodeId, tip: &Tip) -> Relation {
        let relation = self.replica.peek(|ledger| ledger.relation_to(tip));
        match relation {
            Relation::Same | Relation::Unknown => self.peers.lock().entry(node).or_default().checked_tip = Some(*tip),
            Relation::Forked => self.note_fork(node),
            Relation::Ahead => {}
        }
        relation
    }

    fn check_watermarks<T>(&self, from: NodeId, envelope: &Envelope<T>) -> io::Result<()> {
        let mut watermarks = self.watermarks.lock();
        watermarks.record(from, envelope.watermark);

        // The lock is kept, so that the id which is retired is the one that was checked.
        if watermarks.is_rolled_back(&envelope.your_watermarks) {
            self.raft.retire_id();
            self.replica.notify();
            return Err(io::Error::other("this node started from an old copy of its folder, and is taking a new id"));
        }
        Ok(())
    }
}
