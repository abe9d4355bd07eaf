//! Answers other members' calls. Across a fork, and after a halt, it answers only a comparison of histories.

use std::time::Duration;

use mesh_core::codec;
use mesh_core::ids::{NodeId, RaftId};
use mesh_core::transfer::LARGEST_WHOLE;
use tokio::time::timeout;
use tracing::debug;

use super::HALTED;
use super::envelope::{HistoryCheck, Readers};
use super::messages::{Call, LeaderRequest, Reply};
use crate::feed;
use crate::proposer::ATTEMPT_TIMEOUT;
use crate::raft::{LeaderAnswer, RaftCall, RaftReply};
use crate::shared::Shared;

/// A leader's reply carries this many steps at most. In a quiet mesh that spares the caller the wait for its feed.
const STEPS_WITH_REPLY: usize = 8;
/// Bounds the work for a caller that has vanished without hanging up.
const LEADER_TIMEOUT: Duration = Duration::from_secs(30);
/// Entries are applied a moment after their append is answered, so a copy this close to the commit counts as current.
const APPLY_LAG: u64 = 2;

impl Shared {
    pub async fn answer(&self, from: NodeId, request: &[u8]) -> Vec<u8> {
        let reply = match self.check_envelope(from, request) {
            Err(error) => {
                debug!(peer = %from, error = error.to_string(), "a call was refused");
                // A level 1 node may read this much. If it is a sole voter that was rolled back, the header stops it.
                return self.wrap(&from, Reply::Failed(error.to_string()), Readers::AnyLevel);
            }
            Ok((call @ Call::CompareHistory(_), _)) => self.respond(from, call).await,
            Ok((_, HistoryCheck::Forked)) => Reply::Forked,
            Ok(_) if self.replica.is_halted() => Reply::Failed(HALTED.into()),
            Ok((_, HistoryCheck::Pending)) => Reply::Retry,
            Ok((call, HistoryCheck::Passed)) => self.respond(from, call).await,
        };

        let whole = self.wrap(&from, &reply, Readers::AtLedgerLevel);
        if whole.len() > LARGEST_WHOLE
            && let Some(shorter) = self.shorten(from, reply)
        {
            return self.wrap(&from, shorter, Readers::AtLedgerLevel);
        }
        whole
    }

    /// What to send in place of a large reply, if anything will do.
    fn shorten(&self, to: NodeId, reply: Reply) -> Option<Reply> {
        match reply {
            // The feed brings the steps.
            Reply::FromLeader { leader, outcome, applied, .. } => {
                Some(Reply::FromLeader { leader, outcome, applied, steps: Vec::new() })
            }
            Reply::Update { .. } if self.takes_pieces(&to) => Some(Reply::Offer(self.offer(to, codec::encode(&reply)))),
            _ => None,
        }
    }

    async fn respond(&self, from: NodeId, mut call: Call) -> Reply {
        if let Call::Uploaded(id) = call {
            match self.take_upload(&from, id).map(|bytes| codec::decode(&bytes)) {
                Some(Ok(uploaded)) => call = uploaded,
                Some(Err(error)) => return Reply::Failed(error.to_string()),
                None => return Reply::Failed("the pieces of that call are not here".into()),
            }
        }

        match call {
            Call::Upload(piece) => Reply::Received(self.receive_piece(from, &piece)),
            Call::Uploaded(_) => Reply::Failed("an upload must hold a whole call".into()),
            Call::Download(request) => Reply::Piece(self.serve_piece(&from, request)),
            Call::Hello => Reply::Hello,
            Call::CompareHistory(theirs) => Reply::History(Box::new(self.exchange_reports(from, *theirs))),
            Call::StandForElection => {
                self.stand_for_election().await;
                Reply::Hello
            }
            Call::Raft { to, call } => self.respond_as_raft_node(from, to, call).await,
            Call::ToLeader { request: LeaderRequest::Commit(request), may_forward: true, .. }
                if request.node != from =>
            {
                Reply::Failed("a request must come from its own node".into())
            }
            Call::ToLeader { request, applied, may_forward } => {
                self.respond_as_leader(request, applied, may_forward).await
            }
            Call::Watch { applied, wait } => self.respond_to_watch(applied, wait).await,
        }
    }

    async fn respond_to_watch(&self, applied: u64, wait: bool) -> Reply {
        if wait {
            // If the time runs out, the empty update is the feed's heartbeat.
            drop(timeout(feed::HEARTBEAT, self.replica.until_applied(applied.saturating_add(1))).await);
        }

        // These are read before the update, so that they never confirm more than it holds.
        let leader = self.known_leader();
        let confirmed_ago = self.confirmed_ago();
        match self.replica.update_after(applied).await {
            Ok(update) => Reply::Update { update, leader, confirmed_ago },
            Err(error) => Reply::Failed(error.to_string()),
        }
    }

    async fn respond_as_raft_node(&self, from: NodeId, to: RaftId, call: RaftCall) -> Reply {
        let Some(raft) = self.raft.instance_for_call(to) else {
            return Reply::Failed("no such voter runs here".into());
        };
        let committed = call.committed_count();
        let reply = match raft.answer(call).await {
            Ok(reply) => reply,
            Err(error) => return Reply::Failed(error.to_string()),
        };

        let applied = self.replica.applied();
        let is_caught_up = applied > 0 && committed.is_some_and(|committed| applied + APPLY_LAG >= committed);
        if matches!(reply, RaftReply::Appended) {
            self.status.note_append(self.now());
            if is_caught_up {
                self.confirm(Some(from), self.now());
            }
        }
        Reply::Raft(reply)
    }

    /// `applied` is the caller's count, and decides which steps go with the reply.
    pub async fn respond_as_leader(&self, request: LeaderRequest, applied: u64, may_forward: bool) -> Reply {
        if let Some(answer) = self.serve_if_leading(&request).await {
            let steps = self.replica.steps_after(applied, STEPS_WITH_REPLY).unwrap_or_default();
            return Reply::FromLeader { leader: self.me, outcome: answer.outcome, applied: answer.applied, steps };
        }

        let Some(leader) = self.known_leader().filter(|leader| may_forward && *leader != self.me) else {
            return Reply::Failed("not the leader".into());
        };
        let forwarded = Call::ToLeader { request, applied, may_forward: false };
        self.call(leader, forwarded, self.patience(ATTEMPT_TIMEOUT))
            .await
            .unwrap_or_else(|error| Reply::Failed(error.0))
    }

    async fn serve_if_leading(&self, request: &LeaderRequest) -> Option<LeaderAnswer> {
        let raft = self.raft.instance().filter(|raft| raft.believes_it_leads() && !self.replica.is_halted())?;
        let answer = timeout(LEADER_TIMEOUT, raft.serve(request)).await.unwrap_or_else(|late| Err(late.into()));
        answer.inspect_err(|error| debug!(%error, "a request failed at the leader; its sender repeats it")).ok()
    }
}
