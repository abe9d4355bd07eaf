//! The merge queue on the wire.

use std::collections::BTreeSet;

use mesh_core::board::ClaimState;
use mesh_core::ids::{ClaimId, RepoId};
use mesh_core::merge_queue::{self, Entry, Foundation, Position, Progress};

use crate::views::Viewer;
use crate::{Candidate, QueueEntry, QueuePosition, landing_report};

impl Viewer<'_> {
    /// The queue of one repository, or those of all, one after another.
    pub fn merge_queue(&self, repo: Option<&str>) -> Vec<QueueEntry> {
        let with_seats = || self.board.ledger.grants().iter().filter(|grant| !grant.claim.targets.seats.is_empty());
        let repos: BTreeSet<RepoId> = match repo {
            Some(repo) => [repo.into()].into(),
            None => with_seats().map(|grant| grant.claim.targets.repo.clone()).collect(),
        };
        let entries = repos.iter().filter(|repo| !repo.is_empty()).flat_map(|repo| self.board.merge_queue(repo));
        entries.map(|entry| self.queue_entry(entry)).collect()
    }

    fn queue_entry(&self, Entry { listed, report }: Entry<'_>) -> QueueEntry {
        let claim = self.claim(listed);
        let seated = listed.state != ClaimState::Waiting;
        let note = match report {
            _ if !claim.note.is_empty() => claim.note,
            Some(report) => report.note.clone(),
            None => claim.intent,
        };
        // What a `run` or an older `land` does in the seat is unknown, but it is not waiting.
        let unreported_state = if seated { "checking" } else { "waiting" };
        QueueEntry {
            branch: report.map_or(claim.branch, |report| report.branch.clone()),
            session: claim.session,
            node: claim.node,
            state: report.map_or(unreported_state, |report| report.progress.state()).into(),
            seconds: report.map_or(claim.age_seconds, |report| self.age(report.since)),
            failing: report.is_some_and(|report| matches!(report.progress, Progress::Failed { .. })),
            note,
            seated,
            claim: claim.id,
            repo: claim.repo,
            ours: claim.ours,
        }
    }
}

impl landing_report::Progress {
    /// `None` for a lander that waits.
    pub fn of(progress: &Progress) -> Option<Self> {
        match progress.clone() {
            Progress::Waiting => None,
            Progress::Checking(candidate) => Some(Self::Checking(candidate.into())),
            Progress::Passed(candidate) => Some(Self::Passed(candidate.into())),
            Progress::Failed { onto } => Some(Self::FailedOn(onto)),
        }
    }
}

impl From<landing_report::Progress> for Progress {
    fn from(progress: landing_report::Progress) -> Self {
        match progress {
            landing_report::Progress::Checking(candidate) => Self::Checking(candidate.into()),
            landing_report::Progress::Passed(candidate) => Self::Passed(candidate.into()),
            landing_report::Progress::FailedOn(onto) => Self::Failed { onto },
        }
    }
}

impl From<merge_queue::Candidate> for Candidate {
    fn from(merge_queue::Candidate { onto, commit, is_published }: merge_queue::Candidate) -> Self {
        Self { onto, commit, published: is_published }
    }
}

impl From<Candidate> for merge_queue::Candidate {
    fn from(Candidate { onto, commit, published }: Candidate) -> Self {
        Self { onto, commit, is_published: published }
    }
}

impl From<Position> for QueuePosition {
    fn from(Position { ahead, foundation }: Position) -> Self {
        Self {
            ahead: ahead.try_into().unwrap_or(u32::MAX),
            publisher: foundation.as_ref().and_then(|found| found.publisher.as_ref()).map(ClaimId::to_string),
            foundation: foundation.map(|found| found.commit),
        }
    }
}

impl From<QueuePosition> for Position {
    fn from(QueuePosition { ahead, foundation, publisher }: QueuePosition) -> Self {
        let publisher = publisher.as_deref().and_then(ClaimId::parse);
        Self { ahead: ahead as usize, foundation: foundation.map(|commit| Foundation { commit, publisher }) }
    }
}
