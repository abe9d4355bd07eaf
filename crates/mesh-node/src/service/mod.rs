//! The local gRPC service. It only routes each request to the part that answers it.

mod caller_ids;
mod calls;
pub(crate) mod socket;

use std::sync::Arc;

use mesh_proto::*;
use tonic::{Request, Response};

use self::calls::{Answer, Stream, check_room_to_wait, read};
use crate::node::Node;

pub(crate) struct Service {
    node: Arc<Node>,
}

impl Service {
    pub fn new(node: Arc<Node>) -> Self {
        Self { node }
    }
}

#[tonic::async_trait]
impl node_server::Node for Service {
    type QueueStream = Stream<ClaimReply>;
    type FollowStream = Stream<Lease>;
    type ReportLandingStream = Stream<QueuePosition>;
    type WatchBoardStream = Stream<BoardReply>;
    type WatchTasksStream = Stream<TaskList>;
    type EventsStream = Stream<Event>;

    async fn status(&self, _: Request<Empty>) -> Answer<StatusReply> {
        self.answer(async { Ok(self.node.admin.settled_status().await) }).await
    }

    async fn configure(&self, request: Request<Settings>) -> Answer<StatusReply> {
        self.finish(|node| async move { node.admin.configure(request.into_inner()).await }).await
    }

    async fn stop(&self, _: Request<Empty>) -> Answer<StatusReply> {
        let status = self.node.admin.status();
        self.node.stopping.cancel();
        Ok(Response::new(status))
    }

    async fn invite(&self, request: Request<InviteRequest>) -> Answer<InviteReply> {
        self.finish(|node| async move { node.membership.invite(request.into_inner()).await }).await
    }

    async fn join(&self, request: Request<JoinRequest>) -> Answer<JoinReply> {
        self.finish(|node| async move { node.admin.join(request.into_inner()).await }).await
    }

    async fn get_join_progress(&self, _: Request<Empty>) -> Answer<JoinProgress> {
        self.answer(async { Ok(self.node.membership.join_progress()) }).await
    }

    async fn raise(&self, request: Request<RaiseRequest>) -> Answer<RaiseReply> {
        self.answer(self.node.membership.raise_level(request.into_inner())).await
    }

    async fn remove_node(&self, request: Request<RemoveNodeRequest>) -> Answer<StatusReply> {
        self.answer(self.node.admin.remove_node(request.into_inner())).await
    }

    async fn leave(&self, request: Request<LeaveRequest>) -> Answer<StatusReply> {
        self.finish(|node| async move { node.admin.leave(request.into_inner()).await }).await
    }

    async fn recover(&self, request: Request<RecoverRequest>) -> Answer<StatusReply> {
        self.finish(|node| async move { node.admin.recover(request.into_inner()).await }).await
    }

    async fn backup(&self, _: Request<Empty>) -> Answer<BackupReply> {
        self.answer(async { Ok(self.node.membership.backup().await) }).await
    }

    async fn claim(&self, request: Request<ClaimRequest>) -> Answer<ClaimReply> {
        // A run goes on to follow its lease, which takes a connection for as long as its command runs.
        if request.get_ref().wait || request.get_ref().group != 0 {
            check_room_to_wait(&request)?;
        }
        self.answer(self.node.claims.claim(read(request)?, None)).await
    }

    async fn queue(&self, request: Request<ClaimRequest>) -> Answer<Self::QueueStream> {
        check_room_to_wait(&request)?;
        let request = read(request)?;
        self.stream(|node, replies| async move {
            let last = node.claims.claim(request, Some(&replies)).await?;
            replies.send(last).await;
            Ok(())
        })
    }

    async fn follow(&self, request: Request<ClaimRef>) -> Answer<Self::FollowStream> {
        let request = read(request)?;
        self.stream(|node, replies| async move { node.claims.follow(request, replies).await })
    }

    async fn confirm(&self, request: Request<ClaimRef>) -> Answer<ClaimList> {
        self.answer(self.node.claims.confirm(read(request)?)).await
    }

    async fn release(&self, request: Request<ReleaseRequest>) -> Answer<ReleaseReply> {
        let request = read(request)?;
        self.finish(|node| async move { node.claims.release(request).await }).await
    }

    async fn transfer(&self, request: Request<TransferRequest>) -> Answer<ClaimList> {
        self.answer(self.node.claims.transfer(read(request)?)).await
    }

    async fn merge_queue(&self, request: Request<Caller>) -> Answer<QueueReply> {
        self.answer(self.node.landings.queue(read(request)?)).await
    }

    async fn report_landing(&self, request: Request<LandingReport>) -> Answer<Self::ReportLandingStream> {
        check_room_to_wait(&request)?;
        self.stream(|node, replies| async move { node.landings.report(request.into_inner(), replies).await })
    }

    async fn who(&self, request: Request<WhoRequest>) -> Answer<WhoReply> {
        self.answer(self.node.queries.who(read(request)?)).await
    }

    async fn guard(&self, request: Request<GuardRequest>) -> Answer<GuardReply> {
        self.answer(self.node.queries.guard(read(request)?)).await
    }

    async fn lines(&self, request: Request<Caller>) -> Answer<LinesReply> {
        self.answer(self.node.queries.lines(read(request)?)).await
    }

    async fn board(&self, request: Request<BoardRequest>) -> Answer<BoardReply> {
        self.answer(self.node.queries.board(read(request)?)).await
    }

    async fn watch_board(&self, request: Request<BoardRequest>) -> Answer<Self::WatchBoardStream> {
        check_room_to_wait(&request)?;
        let request = read(request)?;
        self.stream(|node, replies| async move { node.queries.watch_board(request, replies).await })
    }

    async fn events(&self, request: Request<EventsRequest>) -> Answer<Self::EventsStream> {
        if request.get_ref().follow {
            check_room_to_wait(&request)?;
        }
        self.stream(|node, replies| async move { node.queries.events(request.into_inner(), replies).await })
    }

    async fn numbers(&self, request: Request<NumbersRequest>) -> Answer<NumberList> {
        self.answer(self.node.numbers.list(read(request)?)).await
    }

    async fn reserve(&self, request: Request<ReserveRequest>) -> Answer<ReserveReply> {
        let request = read(request)?;
        self.finish(|node| async move { node.numbers.reserve(request).await }).await
    }

    async fn release_number(&self, request: Request<ReleaseNumberRequest>) -> Answer<Number> {
        let request = read(request)?;
        self.finish(|node| async move { node.numbers.release(request).await }).await
    }

    async fn tasks(&self, request: Request<TasksRequest>) -> Answer<TaskList> {
        self.answer(self.node.tasks.list(read(request)?)).await
    }

    async fn watch_tasks(&self, request: Request<TasksRequest>) -> Answer<Self::WatchTasksStream> {
        check_room_to_wait(&request)?;
        let request = read(request)?;
        self.stream(|node, replies| async move { node.tasks.watch(request, replies).await })
    }

    async fn change_task(&self, request: Request<TaskChange>) -> Answer<TaskReply> {
        let request = read(request)?;
        self.finish(|node| async move { node.tasks.change(request).await }).await
    }

    async fn take_task(&self, request: Request<TakeRequest>) -> Answer<TaskReply> {
        if request.get_ref().wait {
            check_room_to_wait(&request)?;
        }
        self.answer(self.node.tasks.take(read(request)?)).await
    }

    async fn offer_task(&self, request: Request<OfferRequest>) -> Answer<TaskReply> {
        let request = read(request)?;
        self.finish(|node| async move { node.tasks.offer(request).await }).await
    }

    async fn import_tasks(&self, request: Request<ImportRequest>) -> Answer<ImportReply> {
        let request = read(request)?;
        self.finish(|node| async move { node.tasks.import(request).await }).await
    }

    async fn report_supervisor(&self, request: Request<SupervisorReport>) -> Answer<Empty> {
        let request = read(request)?;
        self.answer(async { self.node.supervisors.report(request).map(|()| Empty {}) }).await
    }

    async fn worker(&self, request: Request<Caller>) -> Answer<WorkerReply> {
        self.answer(self.node.tasks.worker(read(request)?)).await
    }

    async fn read_task_log(&self, request: Request<TaskLogRequest>) -> Answer<TaskLog> {
        self.answer(self.node.tasks.log(read(request)?)).await
    }

    async fn change_session(&self, request: Request<SessionChange>) -> Answer<Session> {
        self.answer(self.node.sessions.change(read(request)?)).await
    }

    async fn await_session(&self, request: Request<AwaitRequest>) -> Answer<Session> {
        check_room_to_wait(&request)?;
        self.answer(self.node.sessions.await_state(read(request)?)).await
    }

    async fn add_duty(&self, request: Request<DutyRequest>) -> Answer<DutyReply> {
        let request = read(request)?;
        self.finish(|node| async move { node.duties.add(request).await }).await
    }

    async fn remove_duty(&self, request: Request<RemoveDutyRequest>) -> Answer<DutyReply> {
        let request = read(request)?;
        self.finish(|node| async move { node.duties.remove(request).await }).await
    }

    async fn nudge(&self, request: Request<NudgeRequest>) -> Answer<NudgeReply> {
        let request = read(request)?;
        self.finish(|node| async move { node.nudges.nudge(request).await }).await
    }

    async fn push(&self, request: Request<Caller>) -> Answer<PushReply> {
        self.answer(self.node.hooks.push(read(request)?)).await
    }

    async fn history(&self, request: Request<HistoryRequest>) -> Answer<HistoryReply> {
        self.answer(self.node.timesheet.report(read(request)?)).await
    }

    async fn diagnose(&self, request: Request<Caller>) -> Answer<CheckList> {
        let caller = read(request)?;
        self.answer(async { Ok(self.node.diagnosis.diagnose(caller).await) }).await
    }

    async fn send(&self, request: Request<SendRequest>) -> Answer<SendReply> {
        let request = read(request)?;
        self.finish(|node| async move { node.mail.send(request).await }).await
    }

    async fn inbox(&self, request: Request<InboxRequest>) -> Answer<InboxReply> {
        if request.get_ref().wait {
            check_room_to_wait(&request)?;
        }
        self.answer(self.node.mail.read(read(request)?)).await
    }

    async fn mark_read(&self, request: Request<MessageIds>) -> Answer<Empty> {
        self.finish(|node| async move { node.mail.mark_read(request.into_inner()).await }).await
    }

    async fn report(&self, request: Request<ReportRequest>) -> Answer<ReportReply> {
        let request = read(request)?;
        self.finish(|node| async move { node.hooks.report(request).await }).await
    }

    async fn inspect(&self, request: Request<InspectRequest>) -> Answer<InspectReply> {
        let request = read(request)?;
        self.finish(|node| async move { node.hooks.inspect(request).await }).await
    }

    async fn end_command(&self, request: Request<CommandEndRequest>) -> Answer<CommandEndReply> {
        let request = read(request)?;
        self.finish(|node| async move { node.hooks.end_command(request).await }).await
    }

    async fn warnings(&self, request: Request<WarningsRequest>) -> Answer<WarningList> {
        Ok(Response::new(self.node.hooks.warnings(request.into_inner())))
    }
}
