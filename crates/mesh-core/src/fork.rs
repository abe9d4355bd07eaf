//! Which side goes on when two members turn out to have different histories.
//!
//! A fork takes a majority of voters forgetting what they had promised, as when folders are put back from old copies.
//! Each node judges for itself. The rule never lets both sides stand, whatever part of the evidence each has.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

pub use crate::deprecated::fork::*;
use crate::ids::NodeId;
use crate::ledger::{History, HistoryView, Ledger, Numbers, Tip};

/// One node's report of its ledger: all that others need to judge a fork and to report its damage.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct HistoryReport {
    epoch: u32,
    applied: u64,
    history: Option<History>,
    voters: BTreeSet<NodeId>,
    /// How many Raft ids vote. It exceeds the number of `voters` while one of those ids has been given up by its node.
    #[serde(rename = "seats")]
    voting_ids: usize,
    pub numbers: Numbers,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    /// The two have one history after all.
    NoFork,
    /// This side goes on.
    Stands,
    /// The other side goes on.
    Yields,
    /// Neither has shown a majority.
    Undecided,
}

impl HistoryReport {
    pub fn of(ledger: &Ledger) -> Self {
        Self {
            epoch: ledger.mesh().epoch,
            applied: ledger.applied(),
            history: ledger.history().cloned(),
            voters: ledger.voters().collect(),
            voting_ids: ledger.raft_membership().voters.len(),
            numbers: ledger.numbers().clone(),
        }
    }

    pub fn tip(&self) -> Tip {
        Tip::of(self.applied, self.history.as_ref())
    }

    pub fn is_forked_from(&self, other: &Self) -> bool {
        self.history_view().is_forked_from(other.history_view())
    }

    fn history_view(&self) -> HistoryView<'_> {
        HistoryView { applied: self.applied, history: self.history.as_ref() }
    }

    /// The nodes that have followed this history past the point where `rival` left it.
    fn followers(&self, rival: &Self, reports: &BTreeMap<NodeId, HistoryReport>) -> BTreeSet<NodeId> {
        let follows = |report: &Self| report.is_forked_from(rival) && !report.is_forked_from(self);
        reports.iter().filter(|(_, report)| follows(report)).map(|(node, _)| *node).collect()
    }

    /// The two sides may disagree on who votes. A majority of its own voters then counts only if it also leaves the
    /// rival without one, or is a majority of both sets together.
    fn outvotes(&self, rival: &Self, reports: &BTreeMap<NodeId, HistoryReport>) -> bool {
        let followers = self.followers(rival, reports);
        let among = |voters: &BTreeSet<NodeId>| followers.intersection(voters).count();
        let all_voters = voters_of_both(self, rival);

        let has_majority = among(&self.voters) * 2 > self.voting_ids;
        let blocks_rival = among(&rival.voters) * 2 >= rival.voting_ids;
        has_majority && (blocks_rival || among(&all_voters) * 2 > all_voters.len())
    }
}

/// The nodes whose reports can resolve a fork.
pub fn voters_of_both(own: &HistoryReport, rival: &HistoryReport) -> BTreeSet<NodeId> {
    own.voters.union(&rival.voters).copied().collect()
}

/// `reports` holds every report gathered so far, `own` and `rival` among them.
pub fn judge(own: &HistoryReport, rival: &HistoryReport, reports: &BTreeMap<NodeId, HistoryReport>) -> Verdict {
    if !own.is_forked_from(rival) {
        Verdict::NoFork
    } else if own.epoch != rival.epoch {
        if own.epoch > rival.epoch { Verdict::Stands } else { Verdict::Yields }
    } else if own.outvotes(rival, reports) {
        Verdict::Stands
    } else if rival.outvotes(own, reports) {
        Verdict::Yields
    } else {
        Verdict::Undecided
    }
}
