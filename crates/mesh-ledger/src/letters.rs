//! What is checked on every call and every answer between members, before its body counts for anything:
//! that both ends have the rules that the mesh runs on, that they have one history, and that neither forgot a promise.

use std::collections::BTreeMap;
use std::io;
use std::time::Duration;

use mesh_core::codec;
use mesh_core::ids::NodeId;
use mesh_core::ledger::{Point, Relation, Tip};
use mesh_core::level::{self, Level};
use mesh_core::time::Moment;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};

use crate::halt::Halt;
use crate::marks::Watermark;
use crate::messages::{Call, Reply};
use crate::replicated::Shared;
use crate::world::{CallError, CallStream};

const LARGEST_SHARED: usize = 64 << 10;
/// A receiver that is catching up may have moved on again by the time that a call is repeated.
const TRIES: usize = 3;
const FAILURE_COUNTS_FOR: Duration = Duration::from_secs(2);

#[derive(Serialize, Deserialize)]
#[serde(bound(deserialize = "T: Deserialize<'de>"))]
struct Letter<T> {
    mark: Watermark,
    /// What the sender remembers of the receiver.
    your_marks: Vec<Watermark>,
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
    #[serde(default, skip_serializing_if = "Option::is_none")]
    body: Option<T>,
    /// Takes the place of `body` above level 1. A level 1 node then cannot decode the letter, so it is never fed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    gated: Option<T>,
}

/// What this node has learnt from one member's letters.
#[derive(Default)]
pub(crate) struct Peer {
    understands: Option<Level>,
    /// Its latest tip in which this node found no fork.
    checked_tip: Option<Tip>,
    /// A checkpoint that it is past and this node is not, and before which it has found this node's history.
    vouched_from: Option<Point>,
    /// When a call to it last failed.
    failed: Option<Moment>,
}

pub(crate) type Peers = BTreeMap<NodeId, Peer>;

/// Who can decode a letter.
#[derive(PartialEq)]
enum Gate {
    /// Every node. Only for a body that holds nothing of the ledger.
    Open,
    ByLevel,
}

/// Whether a letter's body may be acted on.
enum Standing {
    Trusted,
    /// Its sender is ahead, and has yet to look for this node's history in its own.
    Unchecked,
    Forked,
}

impl Shared {
    pub async fn call(&self, to: NodeId, call: Call, timeout: Duration) -> Result<Reply, CallError> {
        let calling = async {
            for _ in 0..TRIES {
                match self.call_once(to, &call).await? {
                    Reply::Again => {}
                    Reply::Unable(cause) => return Err(CallError(cause)),
                    reply => return Ok(reply),
                }
            }
            Err(CallError("the histories could not be compared".into()))
        };
        tokio::time::timeout(timeout, calling).await.map_err(|_| CallError("no answer in time".into()))?
    }

    async fn call_once(&self, to: NodeId, call: &Call) -> Result<Reply, CallError> {
        if self.replica.is_halted() {
            return Err(CallError("this node has stopped taking part".into()));
        }
        let letter = self.seal(&to, call, Gate::ByLevel);
        let is_large = matches!(call, Call::Watch { .. } | Call::Testify(_)) || letter.len() > LARGEST_SHARED;
        let answer =
            self.transport.call(to, letter, if is_large { CallStream::Apart } else { CallStream::Shared }).await;
        let answer =
            answer.inspect_err(|_| self.peers.lock().entry(to).or_default().failed = Some(self.world.now()))?;

        match self.open_letter(to, &answer).map_err(|error| CallError(error.to_string()))? {
            (account @ Reply::Account(_), _) => Ok(account),
            (Reply::Forked, _) | (_, Standing::Forked) => {
                self.note_fork(to);
                Err(CallError("its ledger has another history".into()))
            }
            // Whoever answers has checked the tip that came with the call.
            (reply, Standing::Trusted | Standing::Unchecked) => Ok(reply),
        }
    }

    pub async fn answer(&self, from: NodeId, request: &[u8]) -> Vec<u8> {
        let reply = match self.open_letter(from, request) {
            // A level 1 node may read this much. If it is a sole voter that was put back, the marks stop it.
            Err(error) => return self.seal(&from, Reply::Unable(error.to_string()), Gate::Open),
            Ok((call @ Call::Testify(_), _)) => self.respond(from, call).await,
            Ok((_, Standing::Forked)) => Reply::Forked,
            Ok(_) if self.replica.is_halted() => Reply::Unable("this node has stopped taking part".into()),
            Ok((_, Standing::Unchecked)) => Reply::Again,
            Ok((call, Standing::Trusted)) => self.respond(from, call).await,
        };
        self.seal(&from, reply, Gate::ByLevel)
    }

    /// The highest level that `node` said it understands, in its latest letter.
    pub fn level_heard_from(&self, node: &NodeId) -> Option<Level> {
        self.peers.lock().get(node)?.understands
    }

    pub fn call_failed(&self, node: &NodeId) -> bool {
        let failed = self.peers.lock().get(node).and_then(|peer| peer.failed);
        failed.is_some_and(|at| self.world.now().since(at) < FAILURE_COUNTS_FOR)
    }

    /// The level is read after `body` was made, so nothing in it is newer than the letter admits.
    fn seal<T: Serialize>(&self, to: &NodeId, body: T, gate: Gate) -> Vec<u8> {
        let (mark, your_marks) = {
            let marks = self.marks.lock();
            (marks.own, marks.of(to))
        };
        let (needs, tip) = self.replica.peek(|ledger| (ledger.level(), ledger.tip()));
        let checked_tip = self.peers.lock().get(to).and_then(|peer| peer.checked_tip);
        let your_tip = checked_tip.filter(|theirs| theirs.checkpoint() != tip.checkpoint());
        let (body, gated) =
            if gate == Gate::Open || needs == level::FIRST { (Some(body), None) } else { (None, Some(body)) };

        let understands = self.replica.highest_level();
        codec::encode(&Letter { mark, your_marks, understands, needs, tip: Some(tip), your_tip, body, gated })
    }

    fn open_letter<T: DeserializeOwned>(&self, from: NodeId, bytes: &[u8]) -> io::Result<(T, Standing)> {
        let letter = match codec::decode::<Letter<T>>(bytes) {
            Ok(letter) => letter,
            // A call that this build does not know fails alone, unless its sender's ledger is past this build too.
            Err(unknown) => {
                self.check_levels(from, &codec::decode::<Letter<IgnoredAny>>(bytes)?)?;
                return Err(unknown.into());
            }
        };
        self.check_levels(from, &letter)?;

        let standing = self.check_history(from, &letter);
        // The other side of a fork remembers promises too, but which side goes on is for the voters to settle.
        if matches!(standing, Standing::Trusted) {
            self.check_marks(from, &letter)?;
        }
        let body = letter.body.or(letter.gated).ok_or_else(|| io::Error::other("an empty letter"))?;
        Ok((body, standing))
    }

    fn check_levels<T>(&self, from: NodeId, letter: &Letter<T>) -> io::Result<()> {
        self.peers.lock().entry(from).or_default().understands = Some(letter.understands);
        if letter.needs > self.replica.highest_level() {
            self.halt(Halt::TooOld);
            return Err(io::Error::other("this node needs a newer meshctl"));
        }
        let level = self.replica.ledger().level();
        if letter.understands < level {
            return Err(io::Error::other(format!("the mesh runs at rule level {level}; upgrade meshctl")));
        }
        Ok(())
    }

    fn check_history<T>(&self, from: NodeId, letter: &Letter<T>) -> Standing {
        let Some(theirs) = &letter.tip else { return Standing::Trusted };
        match self.compare(from, theirs) {
            Relation::Same | Relation::Unknown => Standing::Trusted,
            Relation::Forked => Standing::Forked,
            Relation::Ahead => {
                let own = self.replica.ledger().tip();
                let mut peers = self.peers.lock();
                let peer = peers.entry(from).or_default();
                if letter.your_tip == Some(own) {
                    peer.vouched_from = theirs.checkpoint();
                }
                if peer.vouched_from == theirs.checkpoint() { Standing::Trusted } else { Standing::Unchecked }
            }
        }
    }

    /// Compares a member's tip with this node's ledger, and opens a dispute if they have forked.
    pub fn compare(&self, node: NodeId, tip: &Tip) -> Relation {
        let relation = self.replica.ledger().relation_to(tip);
        match relation {
            Relation::Same | Relation::Unknown => self.peers.lock().entry(node).or_default().checked_tip = Some(*tip),
            Relation::Forked => self.note_fork(node),
            Relation::Ahead => {}
        }
        relation
    }

    fn check_marks<T>(&self, from: NodeId, letter: &Letter<T>) -> io::Result<()> {
        let mut marks = self.marks.lock();
        marks.hear(from, letter.mark);
        if marks.is_rolled_back(&letter.your_marks) {
            self.seat.disown();
            self.replica.notify();
            return Err(io::Error::other("this node started from an old copy of its folder, and is taking a new seat"));
        }
        Ok(())
    }
}
