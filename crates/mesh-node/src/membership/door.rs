//! What a node outside the mesh may ask at the door, and what it is told.
//!
//! A level 1 node must be able to read every answer that it gets, so no variant can change its encoding.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use mesh_core::codec;
use mesh_core::ids::NodeId;
use mesh_core::ledger::{Admission, Command, Denial, Ledger, Outcome, Profile};
use mesh_core::level::{self, Level};
use mesh_core::problem::Problem;
use mesh_core::session::Name;
use mesh_core::transfer::{LARGEST_WHOLE, Offer, Piece, PieceRequest};
use mesh_ledger::{NoLeader, Watermark};
use mesh_net::{ExpectedPeer, Stranger, Token};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use tracing::{debug, info};

use super::exclusion::Exclusion;
use super::incarnation::Incarnation;

const ADMISSION_TIMEOUT: Duration = Duration::from_millis(3_500);
const CONFIRMATION_TIMEOUT: Duration = Duration::from_secs(2);
/// An admission by a level 1 node carries the whole ledger, perhaps over a slow link.
const KNOCK_TIMEOUT: Duration = Duration::from_secs(60);
const REFUSALS_LOGGED_APART: Duration = Duration::from_secs(60);
const ADDRESSES_KEPT: usize = 8;

#[derive(Serialize, Deserialize)]
pub(super) enum Knock {
    /// With no secret, the certificate must vouch for it.
    Join {
        secret: Option<ByteBuf>,
        profile: Profile,
        #[serde(default = "level::first")]
        understands: Level,
    },
    #[serde(rename = "Standing")]
    StillMember(MembershipQuery),
    /// Asks for an offer of the ledger, after [`Answer::AdmittedWithoutLedger`].
    Ledger {
        understands: Level,
    },
    Piece(PieceRequest),
}

/// Whether the asker still belongs to this epoch of the mesh. A level 1 node reads and writes it as a `MeshId`.
#[derive(Serialize, Deserialize)]
pub(super) struct MembershipQuery {
    id: u64,
    epoch: u32,
    /// What the asker remembers of this node's promises. They name its Raft id, which no stranger could guess.
    #[serde(default, rename = "your_marks")]
    your_watermarks: Vec<Watermark>,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Answer {
    Admitted(Box<Ledger>),
    Denied(Denial),
    NoLeader,
    /// Only ever `Superseded` or `Removed`.
    #[serde(rename = "Standing")]
    Exclusion(Option<Exclusion>),
    /// The ledger is large, and must be fetched in pieces. Knocks overlap, so each would otherwise bring all of it.
    AdmittedWithoutLedger,
    /// With the node that has it, since any node of a fleet may have answered.
    Offer(NodeId, Offer),
    /// `None` if the offer has ended.
    Piece(Option<Piece>),
}

impl Incarnation {
    pub fn join_request(&self, secret: Option<ByteBuf>, profile: Profile) -> Knock {
        Knock::Join { secret, profile, understands: self.base.machine.highest_level }
    }

    pub async fn knock(&self, expected: ExpectedPeer, addresses: Vec<SocketAddr>, knock: &Knock) -> io::Result<Answer> {
        let answer = self.base.network.knock(&self.identity, expected, addresses, codec::encode(knock));
        let answer = tokio::time::timeout(KNOCK_TIMEOUT, answer).await??;
        Ok(codec::decode(&answer)?)
    }

    /// Why `node` says that this one no longer belongs, if it does.
    pub async fn ask_if_excluded(
        &self,
        node: NodeId,
        addresses: Vec<SocketAddr>,
        timeout: Duration,
    ) -> io::Result<Option<Exclusion>> {
        let mesh = self.ledger.ledger().mesh();
        let your_watermarks = self.ledger.watermarks_of(&node);
        let query = Knock::StillMember(MembershipQuery { id: mesh.id, epoch: mesh.epoch, your_watermarks });

        let answer = tokio::time::timeout(timeout, self.knock(ExpectedPeer::Key(node), addresses, &query)).await;
        match answer?? {
            Answer::Exclusion(exclusion) => Ok(exclusion),
            _ => Err(io::Error::other("the answer does not fit the question")),
        }
    }
}

pub(super) async fn answer(incarnation: &Incarnation, stranger: Stranger, request: &[u8]) -> io::Result<Vec<u8>> {
    let answer = match codec::decode(request)? {
        Knock::Join { secret, mut profile, understands } => {
            Problem::check_name("its name", profile.name.as_str()).map_err(io::Error::other)?;
            profile.addresses.truncate(ADDRESSES_KEPT);
            match admission(incarnation, &stranger, secret) {
                Some(admission) => admit(incarnation, stranger.key, profile, admission, understands).await,
                None => {
                    log_refusal(incarnation, &stranger.key, &profile.name);
                    Answer::Denied(Denial::BadInvite)
                }
            }
        }
        Knock::StillMember(query) => Answer::Exclusion(answer_query(incarnation, &stranger.key, &query).await),
        Knock::Ledger { understands } => offer_ledger(incarnation, stranger.key, understands).await?,
        Knock::Piece(request) => Answer::Piece(incarnation.ledger.serve_piece(&stranger.key, request)),
    };
    Ok(codec::encode(&answer))
}

/// Anyone can knock, so at the usual level this is logged only now and then.
fn log_refusal(incarnation: &Incarnation, peer: &NodeId, name: &Name) {
    const WHY: &str = "a node was not admitted, as its invite is expired, used up or unknown, or it has no certificate";
    let now = incarnation.base.clock.now();
    let mut last = incarnation.last_refusal_logged.lock();
    if last.is_some_and(|last| now.since(last) < REFUSALS_LOGGED_APART) {
        return debug!(%peer, ?name, "{WHY}");
    }
    *last = Some(now);
    info!(%peer, ?name, "{WHY}");
}

async fn answer_query(incarnation: &Incarnation, asker: &NodeId, query: &MembershipQuery) -> Option<Exclusion> {
    let replicated = &incarnation.ledger;
    let ours = replicated.ledger().mesh();
    if ours.id != query.id || ours.epoch < query.epoch {
        return None;
    }
    if ours.epoch > query.epoch {
        return Some(Exclusion::Superseded);
    }
    let was_removed = || replicated.ledger().was_removed(asker);
    if was_removed() {
        // Even a copy that is only seconds old could list as removed a key that has since been let back in.
        let is_confirmed = replicated.is_current() && replicated.sync(CONFIRMATION_TIMEOUT).await.is_ok();
        return (is_confirmed && was_removed()).then_some(Exclusion::Removed);
    }

    // Members that this node knows show it the same in their calls, and it can catch up from those.
    let is_unknown = !replicated.is_member(asker);
    if is_unknown && replicated.is_sole_voter() && replicated.is_rolled_back(&query.your_watermarks) {
        tracing::warn!(peer = %asker, "a member that this folder does not know remembers more of this node");
        incarnation.exclude(Exclusion::OldCopy);
    }
    None
}

/// What entitles `stranger` to join, if anything does.
fn admission(incarnation: &Incarnation, stranger: &Stranger, secret: Option<ByteBuf>) -> Option<Admission> {
    let Some(secret) = secret else { return stranger.is_certified.then_some(Admission::Certificate) };
    let ledger = incarnation.ledger.ledger();
    let secret_hash = Token::hash_of(&secret);
    let now = incarnation.base.clock.steady();
    // A member that knocks has missed the answer to an earlier knock, or is starting afresh.
    let is_member = ledger.members().contains_key(&stranger.key);
    (is_member || ledger.honours(&incarnation.me, &secret_hash, now)).then_some(Admission::Invite { secret_hash, now })
}

async fn admit(
    incarnation: &Incarnation,
    node: NodeId,
    profile: Profile,
    admission: Admission,
    understands: Level,
) -> Answer {
    let level = incarnation.ledger.ledger().level();
    if understands < level {
        let name = &profile.name;
        let text = format!("{name} was not admitted: upgrade meshctl there, as the mesh runs at rule level {level}");
        incarnation.base.journal.record_and_log("node_too_old", text);
        return too_old(understands, level);
    }

    match incarnation.ledger.propose(Command::Admit { node, profile, admission }, ADMISSION_TIMEOUT).await {
        Ok(Outcome::Denied(denial)) => {
            debug!(peer = %node, ?denial, "the ledger refused a node");
            Answer::Denied(denial)
        }
        Ok(_) => {
            let ledger = incarnation.ledger.ledger().clone();
            // A raise may have come first. The joiner is then listed as left behind, and must not have this ledger.
            if understands < ledger.level() {
                return too_old(understands, ledger.level());
            }
            let takes_pieces = understands.min(incarnation.base.machine.highest_level) > level::FIRST;
            if takes_pieces && codec::is_larger(&ledger, LARGEST_WHOLE) {
                return Answer::AdmittedWithoutLedger;
            }
            Answer::Admitted(Box::new(ledger))
        }
        Err(NoLeader) => {
            debug!(peer = %node, "a node was not admitted, as no leader answered");
            Answer::NoLeader
        }
    }
}

async fn offer_ledger(incarnation: &Incarnation, node: NodeId, understands: Level) -> io::Result<Answer> {
    let ledger = incarnation.ledger.snapshot().ledger;
    if !ledger.members().contains_key(&node) {
        return Ok(Answer::Denied(Denial::NotAMember));
    }
    if understands < ledger.level() {
        return Ok(too_old(understands, ledger.level()));
    }
    Ok(Answer::Offer(incarnation.me, incarnation.ledger.offer_ledger(node, ledger).await?))
}

/// A level 1 node can read no denial that says so. `invite` warns of that, and the inviter's history has the cause.
fn too_old(understands: Level, level: Level) -> Answer {
    Answer::Denied(if understands == level::FIRST { Denial::BadInvite } else { Denial::NeedsLevel(level) })
}
