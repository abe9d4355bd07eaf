//! Raises the mesh's rule level.
//!
//! A level 1 voter cannot store the entry. Proposed to a majority of those, it would block the log for good. So it is
//! proposed only once the leader and a majority of the voters have just said that they understand the level.

use std::collections::BTreeSet;
use std::time::Duration;

use futures_util::future::join_all;
use mesh_core::ids::NodeId;
use mesh_core::ledger::Command;
use mesh_core::level::Level;
use tokio::time::{self, sleep};
use tracing::warn;

use crate::proposer::NoLeader;
use crate::rpc::Call;
use crate::shared::Shared;

const CALL_TIMEOUT: Duration = Duration::from_secs(2);
/// Long enough for one election.
const RETRY_AFTER: Duration = Duration::from_millis(300);

#[derive(Debug, Clone, thiserror::Error)]
pub enum NotRaised {
    /// Nothing was proposed. These voters are behind or did not answer.
    #[error("too few of the voters have that level")]
    TooFewVoters(BTreeSet<NodeId>),
    /// Nothing was proposed.
    #[error("no leader that has that level came within reach")]
    NoLeader,
    #[error("the raise was proposed, and no answer came")]
    Unanswered,
}

impl Shared {
    pub async fn raise(&self, level: Level, timeout: Duration) -> Result<(), NotRaised> {
        let preparing = async {
            while !self.prepare_to_raise(level, timeout).await? {
                sleep(RETRY_AFTER).await;
            }
            Ok(())
        };
        time::timeout(timeout, preparing).await.map_err(|_| NotRaised::NoLeader)??;

        let raise = Command::Raise { level, origin: fastrand::u64(..) };
        self.propose(raise, timeout).await.map_err(|NoLeader| NotRaised::Unanswered)?;
        Ok(())
    }

    /// Returns whether the entry could be committed now. A leader that is behind is first replaced.
    async fn prepare_to_raise(&self, level: Level, timeout: Duration) -> Result<bool, NotRaised> {
        self.sync(timeout).await.map_err(|NoLeader| NotRaised::NoLeader)?;
        let ledger = self.replica.ledger();
        let voters: BTreeSet<_> = ledger.voters().collect();
        let membership = ledger.raft_membership();

        let able = self.those_that_understand(level, &voters).await;
        if able.len() * 2 <= membership.voters.len() {
            return Err(NotRaised::TooFewVoters(&voters - &able));
        }
        // With a learner, the voters are about to be others than those that were counted.
        if !membership.learners.is_empty() {
            return Ok(false);
        }
        if self.known_leader().is_some_and(|leader| able.contains(&leader)) {
            return Ok(true);
        }

        let candidate = able.iter().nth(fastrand::usize(..able.len())).copied().unwrap_or(self.me);
        if candidate == self.me {
            self.stand_for_election().await;
        } else if let Err(error) = self.call(candidate, Call::StandForElection, CALL_TIMEOUT).await {
            warn!(peer = %candidate, error = error.0, "a voter was not asked to take the lead");
        }
        Ok(false)
    }

    async fn those_that_understand(&self, level: Level, nodes: &BTreeSet<NodeId>) -> BTreeSet<NodeId> {
        let answers = join_all(nodes.iter().map(async |node| (*node, self.ask_level(*node).await))).await;
        answers.into_iter().filter(|(_, heard)| *heard >= Some(level)).map(|(node, _)| node).collect()
    }

    /// What `node` understands by its own word just now, since gossip may be stale.
    async fn ask_level(&self, node: NodeId) -> Option<Level> {
        if node == self.me {
            return Some(self.replica.highest_level());
        }
        self.call(node, Call::Hello, CALL_TIMEOUT).await.ok()?;
        self.level_heard_from(&node)
    }

    pub async fn stand_for_election(&self) {
        if let Some(raft) = self.raft.instance()
            && let Err(error) = raft.take_over().await
        {
            warn!(%error, "this node could not stand for election");
        }
    }
}
