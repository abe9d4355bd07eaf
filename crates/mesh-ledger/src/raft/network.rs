//! Sends Raft's RPCs through [`crate::rpc`]. Any failure is "unreachable" to Raft, which backs off and tries again.

use std::io;
use std::sync::Weak;
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::stream::{BoxStream, Stream, StreamExt, unfold};
use mesh_core::ids::{NodeId, RaftId};
use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::{RPCOption, stream_append_sequential};
use openraft::raft::{
    AppendEntriesRequest, AppendEntriesResponse, SnapshotResponse, StreamAppendResult, TransferLeaderRequest,
    TransferLeaderResponse, VoteRequest, VoteResponse,
};
use openraft::type_config::alias::{EntryOf, SnapshotOf, VoteOf};
use openraft::{RaftNetworkFactory, RaftNetworkV2};
use tokio::time::{Instant, timeout_at};

use super::messages::{RaftCall, RaftReply};
use super::state_machine::SnapshotData;
use super::{NodeKey, Types};
use crate::rpc::{Call, Reply};
use crate::shared::Shared;

/// Long enough for a slow disk and a few lost packets. Raft cuts heartbeats and votes shorter itself.
const CALL_TIMEOUT: Duration = Duration::from_secs(3);
/// See [`next_worth_sending`].
const EMPTY_APPEND_WAITS: Duration = Duration::from_millis(1);

pub(super) struct ClientFactory(pub Weak<Shared>);

impl RaftNetworkFactory<Types> for ClientFactory {
    type Network = RaftClient;

    async fn new_client(&mut self, raft_id: RaftId, key: &NodeKey) -> RaftClient {
        RaftClient { shared: self.0.clone(), node: key.0, raft_id, is_in_step: false }
    }
}

/// Calls one other Raft node.
pub(super) struct RaftClient {
    shared: Weak<Shared>,
    node: NodeId,
    raft_id: RaftId,
    /// Whether the last append was accepted.
    is_in_step: bool,
}

fn unreachable(cause: impl ToString) -> Unreachable<Types> {
    Unreachable::new(&io::Error::other(cause.to_string()))
}

impl RaftClient {
    async fn send(&self, call: Call, timeout: Duration) -> Result<Reply, Unreachable<Types>> {
        let shared = self.shared.upgrade().ok_or_else(|| unreachable("stopping"))?;
        shared.call(self.node, call, timeout).await.map_err(unreachable)
    }

    async fn call(&self, call: RaftCall, timeout: Duration) -> Result<RaftReply, Unreachable<Types>> {
        match self.send(Call::Raft { to: self.raft_id, call }, timeout).await? {
            Reply::Raft(reply) => Ok(reply),
            _ => Err(self.wrong_reply()),
        }
    }

    fn wrong_reply(&self) -> Unreachable<Types> {
        tracing::debug!(peer = %self.node, "a reply does not fit its Raft call");
        unreachable("the reply does not fit the call")
    }

    async fn request_vote(
        &self,
        request: VoteRequest<Types>,
        is_pre_vote: bool,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        let call = RaftCall::RequestVote {
            vote: request.vote.into(),
            last_log_id: request.last_log_id.map(Into::into),
            is_pre_vote,
            is_transfer: request.leadership_transfer,
        };
        let RaftReply::Voted { vote, granted, last_log_id } = self.call(call, CALL_TIMEOUT).await? else {
            return Err(self.wrong_reply().into());
        };
        Ok(VoteResponse { vote: vote.into(), vote_granted: granted, last_log_id: last_log_id.map(Into::into) })
    }

    async fn append(
        &mut self,
        request: &AppendEntriesRequest<Types>,
        entries: &[EntryOf<Types>],
    ) -> Result<RaftReply, Unreachable<Types>> {
        let call = RaftCall::AppendEntries {
            vote: request.vote.into(),
            prev_log_id: request.prev_log_id.map(Into::into),
            entries: entries.iter().map(Into::into).collect(),
            leader_commit: request.leader_commit.map(Into::into),
        };
        let reply = self.call(call, CALL_TIMEOUT).await;
        self.is_in_step = matches!(reply, Ok(RaftReply::Appended));
        reply
    }

    async fn send_snapshot(
        &self,
        vote: VoteOf<Types>,
        snapshot: SnapshotOf<Types, SnapshotData>,
    ) -> Result<SnapshotResponse<Types>, Unreachable<Types>> {
        // An absent voter is tried several times a second, and must not cost a whole encoding each time.
        self.send(Call::Hello, CALL_TIMEOUT).await?;

        let meta = (&snapshot.meta).into();
        let ledger = snapshot.snapshot.into_bytes().await.map_err(unreachable)?;
        let call = RaftCall::InstallSnapshot { vote: vote.into(), meta, ledger: ledger.into() };

        match self.call(call, CALL_TIMEOUT).await? {
            RaftReply::Installed(vote) => Ok(SnapshotResponse { vote: vote.into() }),
            _ => Err(self.wrong_reply()),
        }
    }
}

/// Skips an empty append if another follows within a moment, which halves the calls of a busy leader.
///
/// An empty append only carries the commit index, and so does the next. A heartbeat ends its stream, and goes at once.
async fn next_worth_sending<S>(mut appends: S) -> Option<(AppendEntriesRequest<Types>, S)>
where
    S: Stream<Item = AppendEntriesRequest<Types>> + Unpin,
{
    let mut append = appends.next().await?;
    let deadline = Instant::now() + EMPTY_APPEND_WAITS;
    while append.entries.is_empty()
        && let Ok(Some(later)) = timeout_at(deadline, appends.next()).await
    {
        append = later;
    }
    Some((append, appends))
}

impl RaftNetworkV2<Types> for RaftClient {
    type SnapshotData = SnapshotData;

    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<Types>,
        _: RPCOption,
    ) -> Result<AppendEntriesResponse<Types>, RPCError<Types>> {
        // Raft searches for where two logs part with full appends, each of which may cost a slow link seconds.
        let entries = if self.is_in_step { &request.entries[..] } else { &[] };
        let mut reply = self.append(&request, entries).await?;
        if self.is_in_step && entries.len() < request.entries.len() {
            reply = self.append(&request, &request.entries).await?;
        }

        match reply {
            RaftReply::Appended => Ok(AppendEntriesResponse::Success),
            RaftReply::AppendedUpTo(last) => Ok(AppendEntriesResponse::PartialSuccess(last.map(Into::into))),
            RaftReply::Conflict => Ok(AppendEntriesResponse::Conflict),
            RaftReply::HigherVote(vote) => Ok(AppendEntriesResponse::HigherVote(vote.into())),
            _ => Err(self.wrong_reply().into()),
        }
    }

    fn stream_append<'s, S>(
        &'s mut self,
        appends: S,
        option: RPCOption,
    ) -> BoxFuture<'s, Result<BoxStream<'s, Result<StreamAppendResult<Types>, RPCError<Types>>>, RPCError<Types>>>
    where
        S: Stream<Item = AppendEntriesRequest<Types>> + openraft::OptionalSend + Unpin + 'static,
    {
        stream_append_sequential(self, Box::pin(unfold(appends.fuse(), next_worth_sending)), option)
    }

    async fn vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        self.request_vote(request, false).await
    }

    async fn pre_vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        self.request_vote(request, true).await
    }

    async fn full_snapshot(
        &mut self,
        vote: VoteOf<Types>,
        snapshot: SnapshotOf<Types, SnapshotData>,
        cancel: impl Future<Output = ReplicationClosed> + openraft::OptionalSend + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        tokio::select! {
            closed = cancel => Err(closed.into()),
            response = self.send_snapshot(vote, snapshot) => Ok(response?),
        }
    }

    async fn transfer_leader(
        &mut self,
        request: TransferLeaderRequest<Types>,
        _: RPCOption,
    ) -> Result<TransferLeaderResponse<Types>, RPCError<Types>> {
        let call = RaftCall::TransferLeader {
            vote: (*request.from_leader()).into(),
            to: *request.to_node_id(),
            last_log_id: request.last_log_id().copied().map(Into::into),
        };
        self.call(call, CALL_TIMEOUT).await?;
        Ok(Ok(()))
    }
}
