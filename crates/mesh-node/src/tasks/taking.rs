//! Taking a task for a session, now or when one is free.

use std::time::Duration;

use mesh_core::claim::{Claim, Owner, Targets};
use mesh_core::ledger::{Ask, Denial, Obstacle, Outcome, Take};
use mesh_core::limits;
use mesh_core::task::{Stage, Task};
use mesh_proto::views::Viewer;
use mesh_proto::{Caller, TakeRequest, TaskReply};
use tokio::time::{Instant, sleep};

use super::sighting::is_alive;
use super::{done, find};
use crate::claims::{new_id, running, ttl_of};
use crate::node::Node;
use crate::{Result, refusals};

/// A plain request by `owner` for the best task.
pub fn probe(owner: &Owner, supervised: bool) -> Take {
    let mut claim = Claim::new(new_id(), owner.clone(), Targets::default(), mesh_os::wall_time());
    if supervised {
        // Claims count as a checkout's own, and the supervisor's checkout is not where the work is done.
        (claim.owner.place.checkout, claim.owner.place.branch) = Default::default();
    }
    let ask = Ask::at_once(claim, limits::DEFAULT_TTL);
    Take {
        ask,
        id: None,
        announced: Vec::new(),
        orphans: Vec::new(),
        in_worktree: false,
        supervised,
        is_attempt: false,
    }
}

/// `take`, with what only gossip and this node's processes can tell.
fn informed(view: &Viewer<'_>, take: &Take) -> Take {
    let (mut take, board) = (take.clone(), &view.board);
    let owner = take.ask.claim.owner.clone();
    for task in view.open_tasks(Some(&owner.place.repo)) {
        if let Some(holder) = task.held_by() {
            let is_here = take.in_worktree && holder.has_worktree && holder.owner.shares_checkout(&owner);
            take.orphans.extend((is_here && is_alive(view, task) == Some(false)).then_some((task.id, holder.turn)));
        } else if board.bulletin.claims_over(&task.targets()).any(|claim| !claim.owner.is_same_worker(&owner)) {
            take.announced.push(task.id);
        }
    }
    take.ask.claim.id = new_id();
    take
}

/// Whether no waiting could bring the task that `take` names.
fn is_hopeless(view: &Viewer<'_>, take: &Take) -> bool {
    let is_gone = |task: &Task| {
        task.is_closed() || (take.supervised && view.board.ledger.obstacle(task, take) == Some(Obstacle::Stage))
    };
    take.id.is_some_and(|id| view.board.ledger.tasks().get(id).is_none_or(|task| is_gone(task)))
}

impl Node {
    pub async fn take_task(&self, request: TakeRequest) -> Result<TaskReply> {
        let caller = request.caller.clone().unwrap_or_default();
        let (ttl, process) = (ttl_of(request.ttl_ms)?, running(request.pid)?);
        self.check_may_grant(&caller).await?;
        let owner = self.enter(&caller).await?;
        let in_worktree = caller.linked_worktree && (!request.supervised || request.id.is_some());
        let mut take = probe(&owner, request.supervised && !in_worktree);
        (take.id, take.in_worktree, take.supervised) = (request.id, in_worktree, request.supervised);
        (take.is_attempt, take.ask.ttl) = (request.is_attempt, ttl);
        take.ask.claim.process =
            process.or_else(|| self.agent_process(&caller, &owner).filter(|_| !request.supervised));
        let longest = if request.wait_ms == 0 { Duration::MAX } else { Duration::from_millis(request.wait_ms) };
        let began = Instant::now();
        self.settle().await;
        loop {
            let tried = self.try_take(&caller, &take).await;
            let left = longest.saturating_sub(began.elapsed());
            let has_news = |view: &Viewer<'_>| {
                is_hopeless(view, &take) || view.board.ledger.best_task(&informed(view, &take)).is_some()
            };
            let may_wait = request.wait && !left.is_zero();
            match tried {
                Ok(Some(reply)) => return Ok(TaskReply { gaps: self.gaps(&caller, false), ..reply }),
                Ok(None) if may_wait && !self.view(None, |view| is_hopeless(view, &take)) => {
                    self.within(left, || self.view(None, has_news)).await;
                }
                Ok(None) => return self.nothing_to_take(&caller, &take),
                Err(problem) if may_wait && matches!(problem.code.as_str(), "no_leader" | "recovering") => {
                    sleep(Duration::from_millis(250)).await;
                }
                Err(problem) => return Err(problem),
            }
        }
    }

    async fn try_take(&self, caller: &Caller, take: &Take) -> Result<Option<TaskReply>> {
        self.check_may_grant(caller).await?;
        let informed = self.view(None, |view| informed(view, take));
        let flight = self.begin_flight(&informed.ask.claim.id);
        let outcome = self.life().ledger.take(informed, caller.patience()).await.map_err(|_| self.no_leader())?;
        flight.finish(&outcome)?;
        match outcome {
            Outcome::Taken { task, grant } => Ok(Some(self.view(Some(&take.ask.claim.owner), |view| TaskReply {
                claim: view.grants([&grant]).pop(),
                ..done(view.whole_task(&task))
            }))),
            Outcome::NoTask | Outcome::Denied(Denial::IdInUse) => Ok(None),
            Outcome::Denied(denial) => Err(refusals::denied(denial)),
            other => Err(refusals::unexpected(&other)),
        }
    }

    fn nothing_to_take(&self, caller: &Caller, take: &Take) -> Result<TaskReply> {
        let gaps = self.gaps(caller, false);
        self.view(Some(&take.ask.claim.owner), |view| {
            let mut asked: Vec<_> = match take.id {
                Some(id) => vec![&**find(view, caller, id)?],
                None => view.open_tasks(Some(&caller.repo)).collect(),
            };
            asked.sort_by_key(|task| task.stage != Stage::Ready && !task.is_lost());
            let blocked = |task: &Task| {
                let why = view.board.ledger.obstacle(task, take).map(|obstacle| view.obstacle(task, &obstacle));
                mesh_proto::Task { blocked: why.or_else(|| Some("has just become free".into())), ..view.task(task) }
            };
            let blocked = asked.into_iter().map(blocked).collect();
            Ok(TaskReply { outcome: "refused".into(), blocked, gaps, ..TaskReply::default() })
        })
    }
}
