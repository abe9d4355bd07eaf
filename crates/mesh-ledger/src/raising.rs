//! Raising the mesh's rule level.
//!
//! A level 1 voter cannot store the entry. Proposed to a majority of those, it would block the log for good.

use std::collections::BTreeSet;
use std::time::Duration;

use futures_util::future::join_all;
use mesh_core::ids::NodeId;
use mesh_core::ledger::Command;
use mesh_core::level::Level;
use tokio::time::{sleep, timeout};

use crate::messages::Call;
use crate::proposer::NoLeader;
use crate::replicated::Shared;

const GREETING_TIMEOUT: Duration = Duration::from_secs(2);
/// Long enough for one election.
const LOOK_AGAIN: Duration = Duration::from_millis(300);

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
    pub async fn raise(&self, level: Level, patience: Duration) -> Result<(), NotRaised> {
        let preparing = async {
            while !self.prepare_to_raise(level, patience).await? {
                sleep(LOOK_AGAIN).await;
            }
            Ok(())
        };
        timeout(patience, preparing).await.map_err(|_| NotRaised::NoLeader)??;
        let raise = Command::Raise { level, origin: fastrand::u64(..) };
        self.propose(raise, patience).await.map(drop).map_err(|NoLeader| NotRaised::Unanswered)
    }

    /// Returns whether the entry could be committed now. A leader that is behind is first replaced.
    async fn prepare_to_raise(&self, level: Level, patience: Duration) -> Result<bool, NotRaised> {
        self.sync(patience).await.map_err(|NoLeader| NotRaised::NoLeader)?;
        let (voters, seating): (BTreeSet<_>, _) = {
            let ledger = self.replica.ledger();
            (ledger.voters().collect(), ledger.raft_membership().clone())
        };

        let answers = join_all(voters.iter().map(async |voter| (*voter, self.level_now(*voter).await))).await;
        let able: BTreeSet<_> =
            answers.into_iter().filter(|(_, heard)| *heard >= Some(level)).map(|(voter, _)| voter).collect();
        if able.len() * 2 <= seating.voters.len() {
            return Err(NotRaised::TooFewVoters(&voters - &able));
        }
        // With a learner, the voters are about to be others than those that were counted.
        if !seating.learners.is_empty() {
            return Ok(false);
        }
        if self.known_leader().is_some_and(|leader| able.contains(&leader)) {
            return Ok(true);
        }

        let candidate = able.iter().nth(fastrand::usize(..able.len())).copied().unwrap_or(self.me);
        if candidate == self.me {
            self.stand_for_election().await;
        } else if let Err(error) = self.call(candidate, Call::StandForElection, GREETING_TIMEOUT).await {
            tracing::warn!("{candidate} was not asked to take the lead: {error}");
        }
        Ok(false)
    }

    /// What `node` understands by its own word just now, since gossip may be stale.
    async fn level_now(&self, node: NodeId) -> Option<Level> {
        if node == self.me {
            return Some(self.replica.highest_level());
        }
        self.call(node, Call::Hello, GREETING_TIMEOUT).await.ok()?;
        self.level_heard_from(&node)
    }

    pub async fn stand_for_election(&self) {
        if let Some(voter) = self.seat.voter()
            && let Err(error) = voter.take_over().await
        {
            tracing::warn!("this node could not stand for election: {error}");
        }
    }
}
