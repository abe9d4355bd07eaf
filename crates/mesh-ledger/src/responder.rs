//! Answers other members.

use std::time::Duration;

use mesh_core::ids::{NodeId, RaftId};
use tokio::time::timeout;

use crate::feed;
use crate::messages::{Call, Errand, Reply};
use crate::proposer::ATTEMPT_TIMEOUT;
use crate::raft::{RaftCall, RaftReply};
use crate::replicated::Shared;

/// An answer carries this many steps at most, which spares a lone asker the wait for its feed.
const STEPS_WITH_ANSWER: usize = 8;

impl Shared {
    pub async fn respond(&self, from: NodeId, call: Call) -> Reply {
        match call {
            Call::Hello => Reply::Hello,
            Call::Testify(account) => self.testify(from, *account),
            Call::StandForElection => {
                self.stand_for_election().await;
                Reply::Hello
            }
            Call::Raft { to, call } => self.respond_as_voter(from, to, call).await,
            Call::Lead { errand: Errand::Commit(request), pass_on: true, .. } if request.node != from => {
                Reply::Unable("a request must come from its own node".into())
            }
            Call::Lead { errand, applied, pass_on } => self.respond_as_leader(errand, applied, pass_on).await,
            Call::Watch { applied, wait } => {
                if wait {
                    drop(timeout(feed::HEARTBEAT, self.replica.until_applied(applied.saturating_add(1))).await);
                }
                // Read before the news, so that it never vouches for more than the news holds.
                let (leader, confirmed_ago) = (self.known_leader(), self.confirmed_ago());
                match self.replica.update_after(applied).await {
                    Ok(news) => Reply::News { news, leader, confirmed_ago },
                    Err(error) => Reply::Unable(error.to_string()),
                }
            }
        }
    }

    async fn respond_as_voter(&self, from: NodeId, to: RaftId, call: RaftCall) -> Reply {
        let Some(voter) = self.seat.summon(to) else {
            return Reply::Unable("no such voter runs here".into());
        };
        let committed = call.committed();
        match voter.answer(call).await {
            Ok(reply) => {
                // Entries are applied a moment after this, so being nearly there has to count.
                let nearly = |committed: u64| self.replica.applied() > 0 && self.replica.applied() + 2 >= committed;
                if matches!(reply, RaftReply::Appended) && committed.is_some_and(nearly) {
                    self.confirm(Some(from), self.world.now());
                }
                Reply::Raft(reply)
            }
            Err(error) => Reply::Unable(error.to_string()),
        }
    }

    pub async fn respond_as_leader(&self, errand: Errand, applied: u64, pass_on: bool) -> Reply {
        if let Some(voter) = self.seat.voter().filter(|voter| voter.claims_to_lead() && !self.replica.is_halted())
            && let Ok(Some((outcome, reach))) = timeout(Duration::from_secs(30), voter.lead(&errand)).await
        {
            let steps = self.replica.steps_after(applied, STEPS_WITH_ANSWER).unwrap_or_default();
            return Reply::Led { leader: self.me, outcome, reach, steps };
        }
        match self.known_leader().filter(|leader| pass_on && *leader != self.me) {
            Some(leader) => {
                let passed = self.call(leader, Call::Lead { errand, applied, pass_on: false }, ATTEMPT_TIMEOUT).await;
                passed.unwrap_or_else(|error| Reply::Unable(error.0))
            }
            None => Reply::Unable("not the leader".into()),
        }
    }
}
