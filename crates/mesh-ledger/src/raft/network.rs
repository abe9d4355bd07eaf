//! Raft's calls, as they are sent and as they are answered.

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
use openraft::type_config::alias::{SnapshotOf, VoteOf};
use openraft::{RaftNetworkFactory, RaftNetworkV2, Snapshot};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use tokio::time::{Instant, timeout_at};

use super::machine::Image;
use super::stored::{Ballot, LogEntry, Position, SnapshotLabel};
use super::voter::Raft;
use super::{Key, Types};
use crate::messages::{Call, Reply};
use crate::replicated::Shared;

/// Long enough for a slow disk and a few lost packets. Raft cuts heartbeats and votes shorter itself.
const CALL_TIMEOUT: Duration = Duration::from_secs(3);
/// A snapshot gets time by its size, so that a lost small one does not keep its voter out for minutes.
const SLOWEST_BYTES_A_SECOND: usize = 50_000;
const COMMIT_NEWS_WAITS: Duration = Duration::from_millis(1);

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum RaftCall {
    Append { vote: Ballot, previous: Option<Position>, entries: Vec<LogEntry>, committed: Option<Position> },
    Vote { vote: Ballot, last: Option<Position>, trial: bool, handed_over: bool },
    Snapshot { vote: Ballot, label: SnapshotLabel, ledger: ByteBuf },
    HandOver { vote: Ballot, to: RaftId, last: Option<Position> },
}

#[derive(Serialize, Deserialize)]
pub(crate) enum RaftReply {
    Appended,
    AppendedUpTo(Option<Position>),
    Conflict,
    HigherVote(Ballot),
    Voted { vote: Ballot, granted: bool, last: Option<Position> },
    Installed(Ballot),
    HandedOver,
}

impl RaftCall {
    /// For an append: how many entries its sender knows to be committed.
    pub fn committed(&self) -> Option<u64> {
        match self {
            Self::Append { committed, .. } => {
                committed.map(|at| openraft::type_config::alias::LogIdOf::<Types>::from(at).index + 1)
            }
            _ => None,
        }
    }

    pub(super) async fn answer(self, raft: &Raft) -> io::Result<RaftReply> {
        Ok(match self {
            Self::Append { vote, previous, entries, committed } => {
                let request = AppendEntriesRequest {
                    vote: vote.into(),
                    prev_log_id: previous.map(Into::into),
                    entries: entries.into_iter().map(LogEntry::into_raft).collect::<io::Result<_>>()?,
                    leader_commit: committed.map(Into::into),
                };
                match raft.append_entries(request).await.map_err(io::Error::other)? {
                    AppendEntriesResponse::Success => RaftReply::Appended,
                    AppendEntriesResponse::PartialSuccess(last) => RaftReply::AppendedUpTo(last.map(Into::into)),
                    AppendEntriesResponse::Conflict => RaftReply::Conflict,
                    AppendEntriesResponse::HigherVote(vote) => RaftReply::HigherVote(vote.into()),
                }
            }
            Self::Vote { vote, last, trial, handed_over } => {
                let request = VoteRequest {
                    vote: vote.into(),
                    last_log_id: last.map(Into::into),
                    leadership_transfer: handed_over,
                };
                let answer = if trial { raft.pre_vote(request).await } else { raft.vote(request).await };
                let answer = answer.map_err(io::Error::other)?;
                RaftReply::Voted {
                    vote: answer.vote.into(),
                    granted: answer.vote_granted,
                    last: answer.last_log_id.map(Into::into),
                }
            }
            Self::Snapshot { vote, label, ledger } => {
                let snapshot = Snapshot { meta: label.into_raft()?, snapshot: Image::Received(ledger.into_vec()) };
                RaftReply::Installed(
                    raft.install_full_snapshot(vote.into(), snapshot).await.map_err(io::Error::other)?.vote.into(),
                )
            }
            Self::HandOver { vote, to, last } => {
                let request = TransferLeaderRequest::new(vote.into(), to, last.map(Into::into));
                raft.handle_transfer_leader(request).await.map_err(io::Error::other)?.map_err(io::Error::other)?;
                RaftReply::HandedOver
            }
        })
    }
}

pub(super) struct Network(pub Weak<Shared>);

impl RaftNetworkFactory<Types> for Network {
    type Network = Line;

    async fn new_client(&mut self, seat: RaftId, key: &Key) -> Line {
        Line { shared: self.0.clone(), node: key.0, seat }
    }
}

pub(super) struct Line {
    shared: Weak<Shared>,
    node: NodeId,
    seat: RaftId,
}

fn unreachable(cause: impl ToString) -> Unreachable<Types> {
    Unreachable::new(&io::Error::other(cause.to_string()))
}

fn mismatched() -> Unreachable<Types> {
    unreachable("the answer does not fit the call")
}

impl Line {
    async fn send(&self, call: Call, timeout: Duration) -> Result<Reply, Unreachable<Types>> {
        let shared = self.shared.upgrade().ok_or_else(|| unreachable("stopping"))?;
        shared.call(self.node, call, timeout).await.map_err(unreachable)
    }

    async fn call(&self, call: RaftCall, timeout: Duration) -> Result<RaftReply, Unreachable<Types>> {
        match self.send(Call::Raft { to: self.seat, call }, timeout).await? {
            Reply::Raft(reply) => Ok(reply),
            _ => Err(mismatched()),
        }
    }

    async fn canvass(&self, request: VoteRequest<Types>, trial: bool) -> Result<VoteResponse<Types>, RPCError<Types>> {
        let (vote, last) = (request.vote.into(), request.last_log_id.map(Into::into));
        match self
            .call(RaftCall::Vote { vote, last, trial, handed_over: request.leadership_transfer }, CALL_TIMEOUT)
            .await?
        {
            RaftReply::Voted { vote, granted, last } => {
                Ok(VoteResponse { vote: vote.into(), vote_granted: granted, last_log_id: last.map(Into::into) })
            }
            _ => Err(mismatched().into()),
        }
    }
}

/// An append without entries only tells of a commit, and so does whichever follows it. It waits a moment for one,
/// which halves the calls of a busy leader. A heartbeat is the last of its stream, and goes at once.
async fn next_worth_sending<S>(mut appends: S) -> Option<(AppendEntriesRequest<Types>, S)>
where
    S: Stream<Item = AppendEntriesRequest<Types>> + Unpin,
{
    let (mut append, deadline) = (appends.next().await?, Instant::now() + COMMIT_NEWS_WAITS);
    while append.entries.is_empty()
        && let Ok(Some(later)) = timeout_at(deadline, appends.next()).await
    {
        append = later;
    }
    Some((append, appends))
}

impl RaftNetworkV2<Types> for Line {
    type SnapshotData = Image;

    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<Types>,
        _: RPCOption,
    ) -> Result<AppendEntriesResponse<Types>, RPCError<Types>> {
        let call = RaftCall::Append {
            vote: request.vote.into(),
            previous: request.prev_log_id.map(Into::into),
            entries: request.entries.iter().map(Into::into).collect(),
            committed: request.leader_commit.map(Into::into),
        };
        match self.call(call, CALL_TIMEOUT).await? {
            RaftReply::Appended => Ok(AppendEntriesResponse::Success),
            RaftReply::AppendedUpTo(last) => Ok(AppendEntriesResponse::PartialSuccess(last.map(Into::into))),
            RaftReply::Conflict => Ok(AppendEntriesResponse::Conflict),
            RaftReply::HigherVote(vote) => Ok(AppendEntriesResponse::HigherVote(vote.into())),
            _ => Err(mismatched().into()),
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
        self.canvass(request, false).await
    }

    async fn pre_vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        self.canvass(request, true).await
    }

    async fn full_snapshot(
        &mut self,
        vote: VoteOf<Types>,
        snapshot: SnapshotOf<Types, Image>,
        cancel: impl Future<Output = ReplicationClosed> + openraft::OptionalSend + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        let sending = async {
            // An absent voter is tried several times a second, and must not cost a whole encoding each time.
            self.send(Call::Hello, CALL_TIMEOUT).await?;
            let label = (&snapshot.meta).into();
            let ledger = snapshot.snapshot.into_bytes().await.map_err(unreachable)?;
            let timeout = CALL_TIMEOUT + Duration::from_secs((ledger.len() / SLOWEST_BYTES_A_SECOND) as u64);
            self.call(RaftCall::Snapshot { vote: vote.into(), label, ledger: ledger.into() }, timeout).await
        };
        tokio::select! {
            closed = cancel => Err(closed.into()),
            reply = sending => match reply? {
                RaftReply::Installed(vote) => Ok(SnapshotResponse { vote: vote.into() }),
                _ => Err(mismatched().into()),
            },
        }
    }

    async fn transfer_leader(
        &mut self,
        request: TransferLeaderRequest<Types>,
        _: RPCOption,
    ) -> Result<TransferLeaderResponse<Types>, RPCError<Types>> {
        let (vote, last) = ((*request.from_leader()).into(), request.last_log_id().copied().map(Into::into));
        self.call(RaftCall::HandOver { vote, to: *request.to_node_id(), last }, CALL_TIMEOUT).await?;
        Ok(Ok(()))
    }
}
