//! Clients' requests about tasks. The tasks themselves are in the ledger, so nothing here has state of its own.

mod changing;
mod importing;
mod logs;
mod offering;
mod progress;
mod sighting;
mod supervisors;
mod taking;
mod workers;

use std::sync::Arc;
use std::time::Duration;

use mesh_core::claim::Owner;
use mesh_core::ledger::{TakeRequest, TaskDenial};
use mesh_core::task::{Hold, Task, TaskId};
use mesh_proto::views::Viewer;
use mesh_proto::{Caller, TaskList, TaskReply, TasksRequest};

pub(crate) use self::sighting::Sightings;
pub(crate) use self::supervisors::Supervisors;
use crate::changes::Topic;
use crate::edges::{Clock, Processes};
use crate::local_claims::{LocalClaims, new_claim_id};
use crate::mail::Mail;
use crate::membership::Mesh;
use crate::nudges::Nudges;
use crate::queries::add_obstacle;
use crate::reply_stream::ReplyStream;
use crate::sessions::Sessions;
use crate::views::off_workers;
use crate::{Result, refusals};

/// A watched list is sent at most this often.
const FRAME: Duration = Duration::from_millis(50);

pub(crate) struct Tasks {
    mesh: Arc<Mesh>,
    sessions: Arc<Sessions>,
    claims: Arc<LocalClaims>,
    mail: Arc<Mail>,
    nudges: Arc<Nudges>,
    clock: Arc<dyn Clock>,
    processes: Arc<dyn Processes>,
}

impl Tasks {
    pub fn new(
        mesh: &Arc<Mesh>,
        sessions: &Arc<Sessions>,
        claims: &Arc<LocalClaims>,
        mail: &Arc<Mail>,
        nudges: &Arc<Nudges>,
        clock: &Arc<dyn Clock>,
        processes: &Arc<dyn Processes>,
    ) -> Self {
        Self {
            mesh: mesh.clone(),
            sessions: sessions.clone(),
            claims: claims.clone(),
            mail: mail.clone(),
            nudges: nudges.clone(),
            clock: clock.clone(),
            processes: processes.clone(),
        }
    }

    pub async fn list(&self, mut request: TasksRequest) -> Result<TaskList> {
        let caller = request.caller.take().unwrap_or_default();
        let owner = self.sessions.enter_unless_looking(&caller).await?;
        self.mesh.settle().await;

        if request.for_supervisor {
            // It may stop for good on this answer.
            self.mesh.sync(caller.timeout()).await?;
        } else if !request.ids.is_empty()
            && self.mesh.is_current()
            && let Err(problem) = self.mesh.sync(caller.timeout()).await
        {
            tracing::debug!(%problem, "tasks are shown from this node's own copy");
        }
        let list = || self.listing(&request, &caller, &owner);
        // A night's work must not stop because someone else is asking for boards.
        if request.for_supervisor || !request.ids.is_empty() {
            off_workers(list)
        } else {
            self.mesh.views.answer(list).await?
        }
    }

    /// Sends the list whenever more than its ages has changed.
    pub async fn watch(&self, mut request: TasksRequest, replies: ReplyStream<TaskList>) -> Result<()> {
        let caller = request.caller.take().unwrap_or_default();
        let owner = self.sessions.enter_unless_looking(&caller).await?;
        self.mesh.settle().await;

        let mut changes = self.mesh.subscribe(Topic::BOARD);
        let lane = if request.for_supervisor { &self.mesh.views.takers } else { &self.mesh.views.watchers };
        let mut last_sent = None;
        loop {
            let list = lane.look(|| self.listing(&request, &caller, &owner)).await?;
            let ageless = list.tasks.iter().map(|task| mesh_proto::Task { age_seconds: 0, ..task.clone() });
            // A gap says how long its node has been silent, so only their number is compared.
            let comparable = Some((ageless.collect::<Vec<_>>(), list.gaps.len(), list.supervisors.clone()));
            if comparable != last_sent {
                last_sent = comparable;
                replies.send(list).await;
            }
            tokio::time::sleep(FRAME).await;
            changes.changed_or_due(self.until_next_deferral_ends()).await;
        }
    }

    /// Nothing else wakes whoever waits for a deferred task.
    fn until_next_deferral_ends(&self) -> Option<Duration> {
        let now = self.clock.wall_time();
        let ledger = self.mesh.ledger();
        let ends = ledger.tasks().iter().filter_map(|task| match task.progress.hold {
            // One that has only just ended may have been listed as deferred a frame ago.
            Some(Hold::Deferred { until }) if now.since(until) < FRAME * 4 => Some(until.since(now).max(FRAME)),
            _ => None,
        });
        ends.min()
    }

    fn listing(&self, request: &TasksRequest, caller: &Caller, owner: &Owner) -> Result<TaskList> {
        let snapshot = self.mesh.snapshot();
        let gaps = self.mesh.gaps_in(&snapshot, caller, false);
        snapshot.view(Some(owner), |view| {
            let mut tasks: Vec<_> = if request.ids.is_empty() {
                let all = view.board.ledger.tasks().iter().map(|task| &**task);
                let closed = all.filter(|task| request.closed_too && task.is_closed() && *task.repo == *caller.repo);
                view.open_tasks(Some(&caller.repo)).chain(closed).map(|task| view.task(task)).collect()
            } else {
                request.ids.iter().map(|id| Ok(view.whole_task(find(view, caller, *id)?))).collect::<Result<_>>()?
            };

            let take = self.take_request(owner, request.for_supervisor);
            tasks.iter_mut().for_each(|task| add_obstacle(view, &take, task));
            let supervisors = view.supervisors(Some(&caller.repo));
            let warnings = match request.ids.is_empty() {
                true => view.board.unsupervised_work(Some(&caller.repo), view.wall_time),
                false => Vec::new(),
            };
            Ok(TaskList { tasks, gaps, supervisors, warnings })
        })
    }

    /// A plain request by `owner` for the best task.
    fn take_request(&self, owner: &Owner, supervised: bool) -> TakeRequest {
        TakeRequest::best_for(owner, supervised, new_claim_id(), self.clock.wall_time())
    }
}

/// A task of the caller's repository.
fn find<'a>(view: &Viewer<'a>, caller: &Caller, id: TaskId) -> Result<&'a Arc<Task>> {
    let task = view.board.ledger.tasks().get(id).filter(|task| *task.repo == *caller.repo);
    task.ok_or_else(|| refusals::task_denied(TaskDenial::NoSuchTask(id)))
}

fn reply(outcome: &str) -> TaskReply {
    TaskReply { outcome: outcome.into(), ..TaskReply::default() }
}
