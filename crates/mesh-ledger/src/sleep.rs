//! Going to sleep: the node counts as going, so that the usual changes of voters and of the leader pass it over.
//!
//! Nothing here bears on safety. A notice that comes late, twice or not at all only decides who can grant meanwhile.

use std::time::Duration;

use futures_util::future::join_all;
use mesh_core::ids::NodeId;
use parking_lot::Mutex;

use crate::leader_transfer;
use crate::rpc::Call;
use crate::shared::Shared;
use crate::voter_changes::voters_without_me;

const GREETING_TIMEOUT: Duration = Duration::from_millis(500);

#[derive(Default)]
pub(crate) struct SleepState(Mutex<State>);

#[derive(Default)]
struct State {
    is_sleepy: bool,
    keeps_only_vote: bool,
    wants_successor: bool,
}

impl SleepState {
    /// Whether the machine is about to sleep. Every envelope says so, so that no successor gives the vote back.
    pub fn is_sleepy(&self) -> bool {
        self.0.lock().is_sleepy
    }

    pub fn gives_up_vote(&self) -> bool {
        let state = self.0.lock();
        state.is_sleepy && !state.keeps_only_vote
    }

    pub fn wants_successor(&self) -> bool {
        self.0.lock().wants_successor
    }

    pub fn keep_successor_ready(&self, is_wanted: bool) {
        self.0.lock().wants_successor = is_wanted;
    }

    pub fn wake(&self) {
        self.0.lock().is_sleepy = false;
    }
}

impl Shared {
    pub async fn prepare_for_sleep(&self, keeps_only_vote: bool) {
        let is_sole_voter = self.is_sole_voter();
        {
            let mut state = self.sleep.0.lock();
            state.is_sleepy = true;
            state.keeps_only_vote = is_sole_voter;
        }
        // The network may be down already. A change that was begun now would leave neither machine able to grant.
        if is_sole_voter && (keeps_only_vote || !self.successor_answers().await) {
            return;
        }
        self.sleep.0.lock().keeps_only_vote = false;
        self.raft.review_voters.notify_one();

        if self.raft.is_established_leader() {
            return leader_transfer::pass_on_lead(self).await;
        }
        // The envelope tells them, and whichever leads replaces this node at once.
        let voters = self.replica.ledger().voters().collect();
        self.greet(voters).await;
    }

    async fn successor_answers(&self) -> bool {
        let ledger = self.replica.ledger();
        let successors = voters_without_me(self).into_iter().filter_map(|id| ledger.node_with_raft_id(id));
        self.greet(successors.collect()).await
    }

    /// Returns whether any other of `nodes` answered.
    async fn greet(&self, nodes: Vec<NodeId>) -> bool {
        let others = nodes.into_iter().filter(|node| *node != self.me);
        join_all(others.map(|node| self.call(node, Call::Hello, GREETING_TIMEOUT))).await.iter().any(Result::is_ok)
    }
}
