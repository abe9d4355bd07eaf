//! The local gRPC service. It only routes; each request is handled where its subject lives.

use std::sync::Arc;

use mesh_core::problem::Problem;
use mesh_proto::*;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Request, Response, Status};

use crate::caller_ids::{self, FromCaller};
use crate::local_socket::Peer;
use crate::node::Node;

pub struct Service(pub Arc<Node>);

type Answer<T> = Result<Response<T>, Status>;
type Stream<T> = ReceiverStream<Result<T, Status>>;

/// The sending end of a streamed answer. A slow reader holds up only its own task.
pub struct Outlet<T>(mpsc::Sender<Result<T, Status>>);

impl<T> Outlet<T> {
    pub async fn send(&self, item: T) {
        drop(self.0.send(Ok(item)).await);
    }
}

fn stopping() -> Problem {
    Problem::new("node_stopping", "the node is stopping", "start it again with `meshctl up`")
}

/// The message of `request`, with its process ids as this node knows them. Every request with a caller goes through it.
fn read<T: FromCaller>(request: Request<T>) -> Result<T, Status> {
    let peer = request.extensions().get::<Peer>().map_or(0, |peer| peer.pid);
    caller_ids::translate(request.into_inner(), peer).map_err(status_of)
}

/// Refuses a call that would stay open for long, once so many are open that they could keep a release out.
fn check_room_to_wait<T>(request: &Request<T>) -> Result<(), Status> {
    if request.extensions().get::<Peer>().is_none_or(Peer::may_wait) {
        return Ok(());
    }
    let message = "too many commands are waiting on this node for its limit on open files";
    let hint = "try again when some have ended, or raise the hard limit (`ulimit -Hn`) and restart the node";
    Err(status_of(Problem::new("too_many_waiting", message, hint)))
}

impl Service {
    /// For work that is abandoned when its client hangs up.
    async fn answer<T>(&self, work: impl Future<Output = crate::Result<T>>) -> Answer<T> {
        let result = self.0.stopping.run_until_cancelled(work).await;
        result.unwrap_or_else(|| Err(stopping())).map(Response::new).map_err(status_of)
    }

    /// For work that must not be left half done.
    async fn finish<T, F>(&self, work: impl FnOnce(Arc<Node>) -> F) -> Answer<T>
    where
        T: Send + 'static,
        F: Future<Output = crate::Result<T>> + Send + 'static,
    {
        let task = tokio::spawn(work(self.0.clone()));
        self.answer(async { task.await.map_err(|_| stopping())? }).await
    }

    fn stream<T, F>(&self, work: impl FnOnce(Arc<Node>, Outlet<T>) -> F) -> Response<Stream<T>>
    where
        T: Send + 'static,
        F: Future<Output = crate::Result<()>> + Send + 'static,
    {
        let (sender, receiver) = mpsc::channel(4);
        let (work, stop) = (work(self.0.clone(), Outlet(sender.clone())), self.0.stopping.clone());
        tokio::spawn(async move {
            let result = tokio::select! {
                result = work => result,
                () = stop.cancelled() => Err(stopping()),
                () = sender.closed() => return,
            };
            if let Err(problem) = result {
                drop(sender.send(Err(status_of(problem))).await);
            }
        });
        Response::new(ReceiverStream::new(receiver))
    }
}

#[tonic::async_trait]
impl node_server::Node for Service {
    type QueueStream = Stream<ClaimReply>;
    type FollowStream = Stream<Lease>;
    type WatchBoardStream = Stream<BoardReply>;
    type WatchTasksStream = Stream<TaskList>;
    type EventsStream = Stream<Event>;

    async fn status(&self, _: Request<Empty>) -> Answer<StatusReply> {
        self.answer(self.0.settled_status()).await
    }

    async fn configure(&self, request: Request<Settings>) -> Answer<StatusReply> {
        self.finish(|node| node.configure(request.into_inner())).await
    }

    async fn stop(&self, _: Request<Empty>) -> Answer<StatusReply> {
        let status = self.0.status();
        self.0.stopping.cancel();
        Ok(Response::new(status))
    }

    async fn invite(&self, request: Request<InviteRequest>) -> Answer<InviteReply> {
        self.finish(|node| node.invite(request.into_inner())).await
    }

    async fn join(&self, request: Request<JoinRequest>) -> Answer<JoinReply> {
        self.finish(|node| node.join(request.into_inner())).await
    }

    async fn raise(&self, request: Request<RaiseRequest>) -> Answer<RaiseReply> {
        self.answer(self.0.raise_level(request.into_inner())).await
    }

    async fn remove_node(&self, request: Request<RemoveNodeRequest>) -> Answer<StatusReply> {
        self.answer(self.0.remove_node(request.into_inner())).await
    }

    async fn leave(&self, request: Request<LeaveRequest>) -> Answer<StatusReply> {
        self.finish(|node| node.leave(request.into_inner())).await
    }

    async fn recover(&self, request: Request<RecoverRequest>) -> Answer<StatusReply> {
        self.finish(|node| node.recover(request.into_inner())).await
    }

    async fn backup(&self, _: Request<Empty>) -> Answer<BackupReply> {
        self.answer(self.0.backup()).await
    }

    async fn claim(&self, request: Request<ClaimRequest>) -> Answer<ClaimReply> {
        // A run goes on to follow its lease, which takes a connection for as long as its command runs.
        if request.get_ref().wait || request.get_ref().group != 0 {
            check_room_to_wait(&request)?;
        }
        let request = read(request)?;
        self.answer(self.0.claim(request, None)).await
    }

    async fn queue(&self, request: Request<ClaimRequest>) -> Answer<Self::QueueStream> {
        check_room_to_wait(&request)?;
        let request = read(request)?;
        Ok(self.stream(|node, outlet| async move {
            outlet.send(node.claim(request, Some(&outlet)).await?).await;
            Ok(())
        }))
    }

    async fn follow(&self, request: Request<ClaimRef>) -> Answer<Self::FollowStream> {
        let request = read(request)?;
        Ok(self.stream(|node, outlet| node.follow(request, outlet)))
    }

    async fn confirm(&self, request: Request<ClaimRef>) -> Answer<ClaimList> {
        let request = read(request)?;
        self.answer(self.0.confirm(request)).await
    }

    async fn release(&self, request: Request<ReleaseRequest>) -> Answer<ReleaseReply> {
        let request = read(request)?;
        self.finish(|node| node.release(request)).await
    }

    async fn transfer(&self, request: Request<TransferRequest>) -> Answer<ClaimList> {
        let request = read(request)?;
        self.answer(self.0.transfer(request)).await
    }

    async fn who(&self, request: Request<WhoRequest>) -> Answer<WhoReply> {
        let request = read(request)?;
        self.answer(self.0.who(request)).await
    }

    async fn guard(&self, request: Request<GuardRequest>) -> Answer<GuardReply> {
        let request = read(request)?;
        self.answer(self.0.guard(request)).await
    }

    async fn board(&self, request: Request<BoardRequest>) -> Answer<BoardReply> {
        let request = read(request)?;
        self.answer(self.0.board(request)).await
    }

    async fn watch_board(&self, request: Request<BoardRequest>) -> Answer<Self::WatchBoardStream> {
        check_room_to_wait(&request)?;
        let request = read(request)?;
        Ok(self.stream(|node, outlet| node.watch_board(request, outlet)))
    }

    async fn events(&self, request: Request<EventsRequest>) -> Answer<Self::EventsStream> {
        if request.get_ref().follow {
            check_room_to_wait(&request)?;
        }
        Ok(self.stream(|node, outlet| node.events(request.into_inner(), outlet)))
    }

    async fn numbers(&self, request: Request<NumbersRequest>) -> Answer<NumberList> {
        let request = read(request)?;
        self.answer(self.0.numbers(request)).await
    }

    async fn reserve(&self, request: Request<ReserveRequest>) -> Answer<ReserveReply> {
        let request = read(request)?;
        self.finish(|node| node.reserve(request)).await
    }

    async fn tasks(&self, request: Request<TasksRequest>) -> Answer<TaskList> {
        let request = read(request)?;
        self.answer(self.0.tasks(request)).await
    }

    async fn watch_tasks(&self, request: Request<TasksRequest>) -> Answer<Self::WatchTasksStream> {
        check_room_to_wait(&request)?;
        let request = read(request)?;
        Ok(self.stream(|node, outlet| node.watch_tasks(request, outlet)))
    }

    async fn change_task(&self, request: Request<TaskChange>) -> Answer<TaskReply> {
        let request = read(request)?;
        self.finish(|node| node.change_task(request)).await
    }

    async fn take_task(&self, request: Request<TakeRequest>) -> Answer<TaskReply> {
        if request.get_ref().wait {
            check_room_to_wait(&request)?;
        }
        let request = read(request)?;
        self.answer(self.0.take_task(request)).await
    }

    async fn offer_task(&self, request: Request<OfferRequest>) -> Answer<TaskReply> {
        let request = read(request)?;
        self.finish(|node| node.offer_task(request)).await
    }

    async fn change_session(&self, request: Request<SessionChange>) -> Answer<Session> {
        let request = read(request)?;
        self.answer(self.0.change_session(request)).await
    }

    async fn await_session(&self, request: Request<AwaitRequest>) -> Answer<Session> {
        check_room_to_wait(&request)?;
        let request = read(request)?;
        self.answer(self.0.await_session(request)).await
    }

    async fn add_duty(&self, request: Request<DutyRequest>) -> Answer<DutyReply> {
        let request = read(request)?;
        self.finish(|node| node.add_duty(request)).await
    }

    async fn remove_duty(&self, request: Request<RemoveDutyRequest>) -> Answer<DutyReply> {
        let request = read(request)?;
        self.finish(|node| node.remove_duty(request)).await
    }

    async fn nudge(&self, request: Request<NudgeRequest>) -> Answer<NudgeReply> {
        let request = read(request)?;
        self.finish(|node| node.nudge(request)).await
    }

    async fn push(&self, request: Request<Caller>) -> Answer<PushReply> {
        let request = read(request)?;
        self.answer(self.0.push(request)).await
    }

    async fn history(&self, request: Request<HistoryRequest>) -> Answer<HistoryReply> {
        let request = read(request)?;
        self.answer(self.0.history(request)).await
    }

    async fn diagnose(&self, request: Request<Caller>) -> Answer<CheckList> {
        let request = read(request)?;
        self.answer(self.0.diagnose(request)).await
    }

    async fn send(&self, request: Request<SendRequest>) -> Answer<SendReply> {
        let request = read(request)?;
        self.finish(|node| node.send(request)).await
    }

    async fn inbox(&self, request: Request<InboxRequest>) -> Answer<InboxReply> {
        if request.get_ref().wait {
            check_room_to_wait(&request)?;
        }
        let request = read(request)?;
        self.answer(self.0.read_inbox(request)).await
    }

    async fn mark_read(&self, request: Request<MessageIds>) -> Answer<Empty> {
        self.finish(|node| async move { node.inbox.mark_read(&request.into_inner().ids).await.map(|()| Empty {}) })
            .await
    }

    async fn report(&self, request: Request<ReportRequest>) -> Answer<ReportReply> {
        let request = read(request)?;
        self.finish(|node| node.report(request)).await
    }

    async fn warnings(&self, request: Request<WarningsRequest>) -> Answer<WarningList> {
        Ok(Response::new(self.0.warnings(request.into_inner())))
    }
}
