//! Taking a task for a session, now or when one is free.

use std::time::Duration;

use mesh_core::board::Board;
use mesh_core::claim::Owner;
use mesh_core::ids::Process;
use mesh_core::ledger::{Denial, Outcome, TakeRequest};
use mesh_core::problem::{Code, Problem};
use mesh_core::task::{Stage, Task};
use mesh_proto::{Caller, TaskReply};
use tokio::sync::watch;
use tokio::time::Instant;

use super::{Tasks, find, reply};
use crate::changes::{Topic, longest_wait};
use crate::claims::{required_process, ttl_of};
use crate::local_claims::new_claim_id;
use crate::probing::judge_with_processes;
use crate::views::off_workers;
use crate::{Result, refusals};

impl Tasks {
    pub async fn take(&self, mut request: mesh_proto::TakeRequest) -> Result<TaskReply> {
        let caller = request.caller.take().unwrap_or_default();
        let ttl = ttl_of(request.ttl_ms)?;
        let process = required_process(&*self.processes, request.pid)?;
        let departures = self.mesh.departures();
        self.mesh.check_may_grant(&caller).await?;
        let owner = self.sessions.enter(&caller).await?;

        let mut take = self.read_take(&request, &caller, &owner);
        take.ask.ttl = ttl;
        take.ask.claim.process = process.or(take.ask.claim.process);

        let longest = if request.wait { longest_wait(request.wait_ms) } else { Duration::ZERO };
        let began = Instant::now();
        self.mesh.settle().await;
        loop {
            // Alone, the node has other tasks than those that its caller is waiting for.
            if departures.has_changed().unwrap_or(true) {
                let hint = "that mesh's tasks stay there; join it again, or take one anew to work alone";
                return Err(refusals::left_while_waiting("a task", hint));
            }
            // A deferral is judged by this time.
            take.ask.claim.since = self.clock.wall_time();
            let tried = self.try_take(&caller, &take).await;
            let left = longest.saturating_sub(began.elapsed());
            match tried {
                Ok(Some(taken)) => return Ok(TaskReply { gaps: self.mesh.gaps(&caller), ..taken }),
                Ok(None) if left.is_zero() || self.mesh.board(|board| take.is_hopeless(board)) => {
                    return off_workers(|| self.nothing_to_take(&caller, &take));
                }
                Ok(None) => self.wait_for_a_chance(&take, left, &departures).await,
                Err(problem) if !left.is_zero() && may_pass(&problem) => self.mesh.wait_to_retry(left).await,
                Err(problem) => return Err(problem),
            }
        }
    }

    fn read_take(&self, request: &mesh_proto::TakeRequest, caller: &Caller, owner: &Owner) -> TakeRequest {
        // A supervisor that names no task asks from its own checkout, and the task's worktree is yet to be made.
        let in_worktree = caller.linked_worktree && (!request.supervised || request.id.is_some());
        let mut take = TakeRequest {
            id: request.id,
            in_worktree,
            supervised: request.supervised,
            is_attempt: request.is_attempt,
            ..self.take_request(owner, request.supervised && !in_worktree)
        };
        if !request.supervised {
            take.ask.claim.process = self.sessions.agent_process(caller, owner);
        }
        take
    }

    async fn try_take(&self, caller: &Caller, take: &TakeRequest) -> Result<Option<TaskReply>> {
        self.mesh.check_may_grant(caller).await?;
        let mut informed = judge_with_processes(&*self.processes, |probe| {
            off_workers(|| self.mesh.board(|board| take.informed(board, &|process| !probe(process).is_gone())))
        });
        informed.ask.claim.id = new_claim_id();

        match self.claims.take_task(informed, caller.timeout()).await? {
            Outcome::Taken { task, grant } => Ok(Some(self.mesh.view(Some(&take.ask.claim.owner), |view| TaskReply {
                task: Some(view.whole_task(&task)),
                claim: view.grants([&grant]).pop(),
                ..reply("done")
            }))),
            Outcome::NoTask | Outcome::Denied(Denial::IdInUse) => Ok(None),
            Outcome::Denied(denial) => Err(refusals::denied(denial)),
            other => Err(refusals::unexpected(&other)),
        }
    }

    /// Returns once asking again could bring a task, or never can.
    async fn wait_for_a_chance(&self, take: &TakeRequest, longest: Duration, departures: &watch::Receiver<()>) {
        let may_run = |process: &Process| !self.processes.liveness(process).is_gone();
        let has_news = |board: &Board<'_>| {
            let mut informed = take.informed(board, &may_run);
            informed.ask.claim.since = self.clock.wall_time();
            take.is_hopeless(board) || board.ledger.best_task(&informed).is_some()
        };
        let is_out = || self.mesh.is_excluded() || departures.has_changed().unwrap_or(true);

        let mut changes = self.mesh.subscribe(&[Topic::Ledger, Topic::Claims, Topic::Sessions]);
        let waiting = async {
            while !is_out() && !self.mesh.views.takers.look(|| self.mesh.board(has_news)).await {
                changes.changed_or_due(self.until_next_deferral_ends()).await;
            }
        };
        let _either = tokio::time::timeout(longest, waiting).await;
    }

    /// The refusal, with why each task that was asked for cannot be had.
    fn nothing_to_take(&self, caller: &Caller, take: &TakeRequest) -> Result<TaskReply> {
        let snapshot = self.mesh.snapshot();
        let gaps = self.mesh.gaps_in(&snapshot, caller, false);
        snapshot.view(Some(&take.ask.claim.owner), |view| {
            let mut asked: Vec<_> = match take.id {
                Some(id) => vec![&**find(view, caller, id)?],
                None => view.open_tasks(Some(&caller.repo)).collect(),
            };
            asked.sort_by_key(|task| task.stage != Stage::Ready && !task.is_lost());

            let with_obstacle = |task: &Task| {
                let why = view.board.ledger.obstacle(task, take).map(|obstacle| view.obstacle(task, &obstacle));
                mesh_proto::Task { blocked: why.or_else(|| Some("has just become free".into())), ..view.task(task) }
            };
            Ok(TaskReply { blocked: asked.into_iter().map(with_obstacle).collect(), gaps, ..reply("refused") })
        })
    }
}

/// Whether waiting could mend it.
fn may_pass(problem: &Problem) -> bool {
    problem.is(Code::NoLeader) || problem.is(Code::Recovering)
}
