//! The three ways in which a call is run: abandoned when its client hangs up, finished regardless, or streamed.

use std::sync::Arc;

use mesh_core::problem::{Code, Problem};
use mesh_proto::status_of;
use tokio_stream::StreamExt;
use tokio_stream::adapters::Map;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Request, Response, Status};

use super::Service;
use super::caller_ids::{self, FromCaller};
use super::socket::Peer;
use crate::node::Node;
use crate::reply_stream::ReplyStream;
use crate::{Result, refusals};

pub(super) type Answer<T> = Result<Response<T>, Status>;
pub(super) type Stream<T> = Map<ReceiverStream<Result<T>>, fn(Result<T>) -> Result<T, Status>>;

/// The message of `request`, with its process ids as this node knows them. Every request with a caller goes through it.
pub(super) fn read<T: FromCaller>(request: Request<T>) -> Result<T, Status> {
    let (_, extensions, message) = request.into_parts();
    caller_ids::translate(message, extensions.get::<Peer>()).map_err(status_of)
}

/// Refuses a call that would stay open for long, once so many are open that they could keep a release out.
pub(super) fn check_room_to_wait<T>(request: &Request<T>) -> Result<(), Status> {
    if request.extensions().get::<Peer>().is_none_or(Peer::may_wait) {
        return Ok(());
    }
    let message = "too many commands are waiting on this node for its limit on open files";
    let hint = "try again when some have ended, or raise the hard limit (`ulimit -Hn`) and restart the node";
    Err(status_of(Problem::of(Code::TooManyWaiting, message, hint)))
}

impl Service {
    /// For work that is abandoned when its client hangs up.
    pub(super) async fn answer<T>(&self, work: impl Future<Output = Result<T>>) -> Answer<T> {
        let result = self.node.stopping.run_until_cancelled(work).await;
        match result.unwrap_or_else(|| Err(refusals::node_stopping())) {
            Ok(reply) => Ok(Response::new(reply)),
            Err(problem) => Err(failure(problem)),
        }
    }

    /// For work that must not be left half done.
    pub(super) async fn finish<T, F>(&self, work: impl FnOnce(Arc<Node>) -> F) -> Answer<T>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let task = tokio::spawn(work(self.node.clone()));
        self.answer(async { task.await.map_err(|_| refusals::node_stopping())? }).await
    }

    /// For work that sends many replies. It is abandoned when its client hangs up.
    pub(super) fn stream<T, F>(&self, work: impl FnOnce(Arc<Node>, ReplyStream<T>) -> F) -> Answer<Stream<T>>
    where
        T: Send + 'static,
        F: Future<Output = Result<()>> + Send + 'static,
    {
        let (replies, receiver) = ReplyStream::new();
        let work = work(self.node.clone(), replies.clone());
        let stopping = self.node.stopping.clone();
        tokio::spawn(async move {
            let result = tokio::select! {
                result = work => result,
                () = stopping.cancelled() => Err(refusals::node_stopping()),
                () = replies.closed() => return,
            };
            if let Err(problem) = result {
                replies.fail(problem).await;
            }
        });

        let to_status: fn(Result<T>) -> Result<T, Status> = |reply| reply.map_err(failure);
        Ok(Response::new(ReceiverStream::new(receiver).map(to_status)))
    }
}

/// Only the code is logged, since the message may quote what a user wrote.
fn failure(problem: Problem) -> Status {
    tracing::debug!(code = problem.code, "a request failed");
    status_of(problem)
}
