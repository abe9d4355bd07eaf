//! What a node outside the mesh may ask at the door, and what it is told.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use mesh_core::codec;
use mesh_core::ids::{MeshId, NodeId};
use mesh_core::ledger::{Admission, Command, Denial, Ledger, Outcome, Profile};
use mesh_core::level::{self, Level};
use mesh_core::problem::Problem;
use mesh_ledger::Mark;
use mesh_net::{Expected, Identity, Stranger, Token};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::Shutout;
use crate::clock;
use crate::life::Life;

const PATIENCE: Duration = Duration::from_millis(3_500);
const ADDRESSES: usize = 8;

#[derive(Serialize, Deserialize)]
pub enum Knock {
    /// With no secret, the certificate must vouch for it.
    Join {
        secret: Option<ByteBuf>,
        profile: Profile,
        #[serde(default = "level::first")]
        understands: Level,
    },
    /// Whether the asker still belongs to this epoch of the mesh.
    Standing(Standing),
}

impl Knock {
    pub fn join(secret: Option<ByteBuf>, profile: Profile) -> Self {
        Self::Join { secret, profile, understands: level::HIGHEST }
    }
}

/// A level 1 node reads and writes this as a [`MeshId`].
#[derive(Serialize, Deserialize)]
pub struct Standing {
    id: u64,
    epoch: u32,
    /// What the asker remembers of this node's promises. They name its Raft id, which no stranger could guess.
    #[serde(default)]
    your_marks: Vec<Mark>,
}

impl Standing {
    pub fn new(mesh: MeshId, your_marks: Vec<Mark>) -> Self {
        Self { id: mesh.id, epoch: mesh.epoch, your_marks }
    }
}

#[derive(Serialize, Deserialize)]
pub enum Answer {
    Admitted(Box<Ledger>),
    Denied(Denial),
    NoLeader,
    Standing(Option<Shutout>),
}

pub async fn knock(
    identity: &Identity,
    expected: Expected,
    addresses: Vec<SocketAddr>,
    knock: &Knock,
) -> io::Result<Answer> {
    let answer = mesh_net::knock(identity, expected, addresses, codec::encode(knock));
    Ok(codec::decode(&tokio::time::timeout(Duration::from_secs(60), answer).await??)?)
}

pub async fn answer(life: &Life, stranger: Stranger, request: &[u8]) -> io::Result<Vec<u8>> {
    let answer = match codec::decode(request)? {
        Knock::Join { secret, profile, understands } => {
            Problem::check_name("its name", profile.name.as_str()).map_err(io::Error::other)?;
            let addresses = profile.addresses.iter().copied().take(ADDRESSES).collect();
            admit(life, stranger, secret, Profile { addresses, ..profile }, understands).await
        }
        Knock::Standing(question) => Answer::Standing(standing_of(life, &stranger.key, &question)),
    };
    Ok(codec::encode(&answer))
}

/// A level 1 node must be able to read the answer, so it is only ever `Superseded` or `Removed`.
fn standing_of(life: &Life, asker: &NodeId, question: &Standing) -> Option<Shutout> {
    let (ours, was_removed) = life.ledger.read(|ledger, _| (ledger.mesh(), ledger.was_removed(asker)));
    if ours.id != question.id || ours.epoch < question.epoch {
        return None;
    }
    if ours.epoch > question.epoch {
        return Some(Shutout::Superseded);
    }
    if was_removed {
        // A stale copy could still list as removed a key that has since been let back in.
        return life.ledger.is_current().then_some(Shutout::Removed);
    }

    // Members that this node knows show it the same in their calls, and it can catch up from those.
    let is_unknown = !life.ledger.is_member(asker);
    if is_unknown && life.ledger.is_sole_voter() && life.ledger.has_forgotten(&question.your_marks) {
        life.shut_out(Shutout::OldCopy);
    }
    None
}

async fn admit(
    life: &Life,
    stranger: Stranger,
    secret: Option<ByteBuf>,
    profile: Profile,
    understands: Level,
) -> Answer {
    let (now, secret_hash) = (clock::steady(), secret.map(|secret| Token::hash_of(&secret)));
    let is_member = life.ledger.ledger().members().contains_key(&stranger.key);
    let admission = match secret_hash {
        // A member that knocks has missed the answer to an earlier knock, or is starting afresh.
        Some(secret_hash) if is_member || life.ledger.ledger().honours(&life.me, &secret_hash, now) => {
            Admission::Invite { secret_hash, now }
        }
        None if stranger.is_certified => Admission::Certificate,
        _ => return Answer::Denied(Denial::BadInvite),
    };
    let level = life.ledger.ledger().level();
    if understands < level {
        life.note_too_old(&profile.name, level);
        return too_old(understands, level);
    }

    match life.ledger.propose(Command::Admit { node: stranger.key, profile, admission }, PATIENCE).await {
        Ok(Outcome::Denied(denial)) => Answer::Denied(denial),
        Ok(_) => match life.ledger.ledger().clone() {
            // A raise came first. The joiner is listed as left behind, and must not have this ledger.
            ledger if understands < ledger.level() => too_old(understands, ledger.level()),
            ledger => Answer::Admitted(Box::new(ledger)),
        },
        Err(_) => Answer::NoLeader,
    }
}

/// A level 1 node can read no denial that says so. `invite` warns of that, and the inviter's history has the cause.
fn too_old(understands: Level, level: Level) -> Answer {
    Answer::Denied(if understands == level::FIRST { Denial::BadInvite } else { Denial::NeedsLevel(level) })
}
