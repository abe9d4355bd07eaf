//! The merge queue: checks run in parallel, and landings happen in order.
//!
//! The queue is the ledger's line for the seat [`SEAT`]. Each lander gossips a [`Report`], from which those behind it
//! learn what to build on. Reports only save time: a wrong or missing one costs a check, and never lands anything. What
//! lands is decided by [`Lander`], under the seat, against the base as it was fetched.

mod lander;

use serde::{Deserialize, Serialize};

pub use self::lander::{Action, Lander, Turn};
use crate::board::{Board, Listed};
use crate::claim::Targets;
use crate::ids::{ClaimId, RepoId};
use crate::time::WallTime;

/// Whoever holds this seat may move the base.
pub const SEAT: &str = "integration";
/// The most checks that one queue may run at once.
pub const MOST_PARALLEL: usize = 256;

/// A commit's id, in hexadecimal.
pub type CommitId = String;

/// A branch on top of `onto`. If it lands, the base moves from `onto` to exactly `commit`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Candidate {
    pub onto: CommitId,
    pub commit: CommitId,
    /// Whether others can fetch it from the remote.
    pub is_published: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Progress {
    #[default]
    Waiting,
    Checking(Candidate),
    Passed(Candidate),
    /// The branch cannot land on `onto`. That is its own fault only if `onto` becomes the base.
    Failed {
        onto: CommitId,
    },
}

impl Progress {
    pub fn onto(&self) -> Option<&CommitId> {
        match self {
            Self::Waiting => None,
            Self::Checking(candidate) | Self::Passed(candidate) => Some(&candidate.onto),
            Self::Failed { onto } => Some(onto),
        }
    }

    /// The state that users see. A lander that has failed waits to learn whether that counts.
    pub fn state(&self) -> &'static str {
        match self {
            Self::Waiting | Self::Failed { .. } => "waiting",
            Self::Checking(_) => "checking",
            Self::Passed(_) => "passed",
        }
    }
}

/// What a lander tells the mesh about itself.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Report {
    /// Its claim on the seat.
    pub claim: ClaimId,
    pub branch: String,
    /// The branch that it lands on, as the remote names it.
    pub base: String,
    pub progress: Progress,
    /// Why it is in that state, where that is not plain.
    pub note: String,
    /// When it entered that state.
    pub since: WallTime,
}

impl Report {
    pub fn key(claim: &ClaimId) -> String {
        format!("landing/{claim}")
    }
}

/// Where the base will be once those ahead have landed as they expect to.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Foundation {
    pub commit: CommitId,
    /// The lander that published it. With none, the base should have it already.
    pub publisher: Option<ClaimId>,
}

/// What to build on for `base`, given the reports of those ahead, in order. `None` while that cannot be told.
pub fn foundation<'a>(ahead: impl IntoIterator<Item = Option<&'a Report>>, base: &str) -> Option<Foundation> {
    let mut top: Option<Foundation> = None;
    for report in ahead {
        // A `run` or an older `land` reports nothing, and may push anything.
        let report = report.filter(|report| report.base == base)?;
        let onto = report.progress.onto()?;
        // This lander built on something that has since failed or left, and is about to start again.
        if top.as_ref().is_some_and(|top| top.commit != *onto) {
            return None;
        }

        top = match &report.progress {
            Progress::Checking(candidate) | Progress::Passed(candidate) if candidate.is_published => {
                Some(Foundation { commit: candidate.commit.clone(), publisher: Some(report.claim.clone()) })
            }
            Progress::Failed { .. } => top.or_else(|| Some(Foundation { commit: onto.clone(), publisher: None })),
            _ => return None,
        };
    }
    top
}

/// A holder of the seat, or a waiter for it.
#[derive(Debug, Clone, Copy)]
pub struct Entry<'a> {
    pub listed: Listed<'a>,
    pub report: Option<&'a Report>,
}

/// A waiter's place in the queue.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Position {
    pub ahead: usize,
    pub foundation: Option<Foundation>,
}

impl<'a> Board<'a> {
    /// The queue of `repo`, the holder first.
    pub fn merge_queue(&self, repo: &RepoId) -> Vec<Entry<'a>> {
        let seat = Targets { repo: repo.clone(), seats: vec![SEAT.into()], ..Targets::default() };
        let in_line = self.claims_over(&seat).into_iter().filter(|listed| listed.grant.is_some_and(|g| g.is_leased()));
        in_line.map(|listed| Entry { listed, report: self.bulletin.landing(listed.claim) }).collect()
    }

    /// `None` unless `claim` is in a queue and has reported.
    pub fn queue_position(&self, claim: &ClaimId) -> Option<Position> {
        let queue = self.merge_queue(&self.claim(claim)?.claim.targets.repo);
        let ahead = queue.iter().position(|entry| entry.listed.claim.id == *claim)?;
        let base = &queue[ahead].report?.base;
        Some(Position { ahead, foundation: foundation(queue[..ahead].iter().map(|entry| entry.report), base) })
    }
}
