//! Rule levels, which let a mesh upgrade one node at a time.
//!
//! A node understands every level up to [`HIGHEST`]. The mesh's own level is in the ledger, so all replicas switch
//! rules at the same entry. It is raised only when no member that matters would be left unable to follow.

use std::collections::BTreeSet;

use crate::ids::NodeId;
use crate::ledger::Ledger;
use crate::problem::{Code, Problem};

pub type Level = u32;

/// The level of a node that announces none, and of a ledger that was never raised.
pub const FIRST: Level = 1;
/// From here on, commands are sealed by their proposer and the history is hashed.
pub const HASHED: Level = 2;
/// The highest level that this build understands.
pub const HIGHEST: Level = HASHED;

/// The default for fields that a level 1 node does not write.
pub fn first() -> Level {
    FIRST
}

/// What a node gossips about the meshctl that it runs.
///
/// The level travels as the version's build metadata. A record of a new kind would make the board of every level 1
/// node incomplete for as long as the upgrade takes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Announcement<'a> {
    pub version: &'a str,
    pub level: Level,
}

impl<'a> Announcement<'a> {
    const SEPARATOR: &'static str = "+level.";

    pub fn encode(self) -> String {
        format!("{}{}{}", self.version, Self::SEPARATOR, self.level)
    }

    pub fn decode(text: &'a str) -> Self {
        match text.split_once(Self::SEPARATOR) {
            Some((version, level)) => Self { version, level: level.parse().unwrap_or(FIRST) },
            None => Self { version: text, level: FIRST },
        }
    }
}

/// The members that do not understand `level`, given what each has announced.
pub fn behind(ledger: &Ledger, level: Level, announced: impl Fn(&NodeId) -> Level) -> BTreeSet<NodeId> {
    ledger.members().keys().copied().filter(|node| announced(node) < level).collect()
}

/// The level to raise the mesh to without being asked, if there is one. Ephemeral members hold nothing up.
pub fn due(ledger: &Ledger, announced: impl Fn(&NodeId) -> Level) -> Option<Level> {
    let lasting = ledger.members().iter().filter(|(_, member)| !member.profile.ephemeral);
    let common = lasting.map(|(node, _)| announced(node)).min()?.min(HIGHEST);
    (common > ledger.level()).then_some(common)
}

/// The refusal of something that needs `level`, naming the machines to upgrade.
pub fn too_low(ledger: &Ledger, level: Level, announced: impl Fn(&NodeId) -> Level) -> Problem {
    let mut behind = behind(ledger, level, announced);
    behind.retain(|node| ledger.members().get(node).is_some_and(|member| !member.profile.ephemeral));

    let message = format!("that needs rule level {level}, and the mesh is at level {}", ledger.level());
    let hint = match behind.is_empty() {
        true => "every machine is upgraded, so the level rises once a leader is in reach; try again".to_owned(),
        false => format!(
            "upgrade meshctl on {}, or go on without them with `meshctl nodes raise`",
            ledger.node_names(&behind).join(", ")
        ),
    };
    Problem::of(Code::NeedsLevel, message, hint)
}
