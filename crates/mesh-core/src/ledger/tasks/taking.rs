//! Handing a task out together with its claim, and taking it back.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::TaskDenial;
use crate::claim::{Claim, Owner, Targets};
use crate::event::Event;
use crate::ids::{ClaimId, NodeId, RequestId};
use crate::ledger::queue::Availability;
use crate::ledger::{Denial, Grant, GrantRequest, GrantState, Ledger, Outcome};
use crate::limits::OVERLAP_STEPS_PER_TASK;
use crate::session::{Place, SessionId};
use crate::target::Budget;
use crate::task::{self, Hold, Holder, Phase, Sighting, Stage, Task, TaskId};
use crate::time::WallTime;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TakeRequest {
    /// The claim to make. Its targets and intent come from the task.
    pub ask: GrantRequest,
    /// The task to take; `None` takes the best available one.
    pub id: Option<TaskId>,
    /// Tasks that overlap another session's advisory claim, which go last.
    pub announced: Vec<TaskId>,
    /// Tasks in the asker's worktree whose session is dead, each with the `Holder::turn` for which that was observed.
    pub orphans: Vec<(TaskId, u64)>,
    pub in_worktree: bool,
    /// The task goes to a session named after it, for which a supervisor starts workers.
    pub supervised: bool,
    pub is_attempt: bool,
}

/// Why a task cannot be taken just now.
#[derive(Debug, Clone, PartialEq)]
pub enum Obstacle {
    Stage,
    Declined,
    After(TaskId),
    /// A taken task wants some of the same paths.
    Task(TaskId),
    Claim(Arc<Grant>),
    /// One of its children is open.
    Child(TaskId),
    Deferred(WallTime),
    /// Comparing its paths with those that are claimed would take too long.
    TooCostly,
}

impl TakeRequest {
    fn ask_for(&self, task: &Task) -> GrantRequest {
        let mut claim = Claim {
            targets: task.targets(),
            intent: task.intent(),
            scope: !task.spec.paths.is_empty(),
            ..self.ask.claim.clone()
        };
        if self.supervised {
            claim.owner.session.name = task::seat(task.id);
            claim.owner.whole_checkout = false;
        }
        GrantRequest { claim, wait: false, ..self.ask.clone() }
    }

    fn resumes(&self, task: &Task) -> bool {
        let is_asked_again = |holder: &Holder| self.id.is_some() && holder.owner.is_same_worker(&self.ask.claim.owner);
        task.held_by().is_some_and(|holder| is_asked_again(holder) || self.orphans.contains(&(task.id, holder.turn)))
    }
}

impl Ledger {
    pub fn obstacle(&self, task: &Task, take: &TakeRequest) -> Option<Obstacle> {
        self.budget().share(OVERLAP_STEPS_PER_TASK, |budget| self.obstacle_within(task, take, budget))
    }

    fn obstacle_within(&self, task: &Task, take: &TakeRequest, budget: &Budget) -> Option<Obstacle> {
        let is_free = task.stage == Stage::Ready || task.is_lost();
        let is_worker = take.supervised && take.id.is_some();
        if (!is_free && !take.resumes(task)) || (is_worker && !task.is_supervised()) {
            return Some(Obstacle::Stage);
        }
        let ask = take.ask_for(task);
        if take.id.is_none() && task.declined.contains(&ask.claim.owner.session) {
            return Some(Obstacle::Declined);
        }
        let among_tasks = if is_free {
            self.obstacle_among_tasks_within(task, ask.claim.since, budget)
        } else {
            // What has come up since it was taken, such as a child, does not keep its holder from going on.
            let earlier = task.spec.after.iter().copied().find(|id| self.tasks.is_open(*id));
            earlier.map(Obstacle::After).or_else(|| self.rival_of(task).map(Obstacle::Task))
        };
        if among_tasks.is_some() {
            return among_tasks;
        }
        if is_free {
            ask.claim.targets.charge_for_own(budget);
            self.grants.charge(&ask.claim.targets, budget);
            if budget.is_spent() {
                return Some(Obstacle::TooCostly);
            }
        }
        let wanted = Grant::waiting(&ask, RequestId::default(), self.applied);
        let blocker = match is_free {
            true => match self.availability(&wanted) {
                Availability::Free => None,
                Availability::Blocked(blockers) | Availability::Deadlock { blockers, .. } => {
                    blockers.into_iter().next()
                }
            },
            // When resuming, the queue does not count, since those waiters are waiting for this task. Nor does its own
            // placeholder.
            false => {
                let is_earlier_worker = |other: &Grant| is_worker && other.claim.run.is_some() && other.is_leased();
                let mut others = self.grants.overlapping(&wanted.claim.targets);
                others.find(|other| blocks_resuming(other, &wanted) || is_earlier_worker(other)).cloned()
            }
        };
        blocker.map(Obstacle::Claim)
    }

    /// The task that `take` would get. Tasks to resume and lost tasks come first, and those with announced paths last.
    pub fn best_task(&self, take: &TakeRequest) -> Option<&Arc<Task>> {
        let wanted = |task: &&Arc<Task>| {
            task.repo == take.ask.claim.owner.place.repo && take.id.is_none_or(|id| id == task.id) && !task.is_closed()
        };
        let announced: BTreeSet<_> = take.announced.iter().collect();
        let mut candidates: Vec<_> = self.tasks.iter().filter(wanted).collect();
        candidates.sort_by_cached_key(|task| {
            let is_for_another = task.offered.as_ref().is_some_and(|to| *to != take.ask.claim.owner.session);
            let goes_last = task.stage != Stage::Taken && (announced.contains(&task.id) || is_for_another);
            (task.held_by().is_none(), !task.is_lost(), goes_last, task.spec.priority)
        });

        let budget = self.budget();
        let obstacle =
            |task: &Task| budget.share(OVERLAP_STEPS_PER_TASK, |share| self.obstacle_within(task, take, share));
        candidates.into_iter().find(|task| obstacle(task).is_none())
    }

    pub(in crate::ledger) fn take_task(&mut self, take: &TakeRequest, asked: RequestId) -> Result<Outcome, Denial> {
        if let Some(wait) = self.hold_off {
            return Err(Denial::HoldingOff(wait));
        }
        if self.grants.get(&take.ask.claim.id).is_some() {
            return Err(Denial::IdInUse);
        }
        let Some(before) = self.best_task(take).cloned() else { return Ok(Outcome::NoTask) };
        let ask = take.ask_for(&before);
        let earlier = before.held_by();
        let grant = match earlier {
            Some(earlier) => self.claim_again(&ask, asked, earlier),
            None => match self.claim(&ask, asked)? {
                Outcome::Granted(grant) => grant,
                _ => return Err(TaskDenial::Changed(before.id).into()),
            },
        };
        let mut holder = Holder {
            owner: ask.claim.owner,
            claim: grant.id().clone(),
            turn: self.index(),
            is_first_turn: earlier.is_none(),
            process: ask.claim.process,
            has_worktree: take.in_worktree,
            sighting: match (ask.claim.process, take.in_worktree) {
                (Some(_), _) => Sighting::Session,
                (None, true) => Sighting::Worktree { session_died: false },
                (None, false) => Sighting::Fresh,
            },
            supervised: take.supervised,
            attempts: earlier.map_or(0, |earlier| earlier.attempts) + u32::from(take.is_attempt),
        };
        if let Some(earlier) = earlier.filter(|earlier| earlier.has_worktree && !take.in_worktree) {
            (holder.owner.place, holder.has_worktree) = (earlier.owner.place.clone(), true);
        }
        let mut task = Task { stage: Stage::Taken, offered: None, ..(*before).clone() };
        if earlier.is_none() || take.is_attempt {
            task.progress.phase = Phase::Working;
        }
        // A supervised task that asks is yet to be parked.
        if earlier.is_none() || !take.supervised {
            task.progress.hold = None;
        }
        if earlier.is_none() {
            task.since = self.at;
            task.notes.extend(before.holder.as_ref().and_then(|last| self.note_of_last_worktree(last)));
        }
        match earlier {
            None => self.record_task(&task, &holder.owner.session, "task_taken", "was taken"),
            Some(_) if take.is_attempt => {
                let what = format!("has a worker, attempt {}", holder.attempts);
                self.record_task(&task, &holder.owner.session, "task_started", &what);
            }
            Some(_) => self.record_task(&task, &holder.owner.session, "task_resumed", "was resumed"),
        }
        self.numbers.pass_on(&task, &holder.owner);
        task.holder = Some(holder);
        Ok(Outcome::Taken { task: self.hold_task(task), grant })
    }

    fn note_of_last_worktree(&self, last: &Holder) -> Option<task::Note> {
        let (by, Place { branch, checkout, .. }) = (self.address(&last.owner.session), &last.owner.place);
        let text = format!("worked on it earlier in {checkout}, on branch {branch}");
        last.has_worktree.then_some(task::Note { by, at: self.at, text })
    }

    /// Gives a resumed task its claim back, past any queue.
    fn claim_again(&mut self, ask: &GrantRequest, asked: RequestId, earlier: &Holder) -> Arc<Grant> {
        let wanted = Grant::waiting(ask, asked, self.index());
        match self.grants.get(&earlier.claim).cloned() {
            Some(held) if held.is_granted() && held.claim.is_repeated_by(&ask.claim) => {
                return self.refresh(&held, Grant { asked: held.asked.max(asked), ..wanted });
            }
            Some(spent) if matches!(spent.standing, GrantState::Lapsed { .. }) => drop(self.grants.take(spent.id())),
            _ => {}
        }
        let granted = self.grant(wanted, "claim_granted", "granted");
        self.advance_after_grant(&granted);
        granted
    }

    /// Stores a taken task, and makes its paths block.
    pub(super) fn hold_task(&mut self, task: Task) -> Arc<Task> {
        if let Some(holder) = task.held_by() {
            let claim = Claim {
                intent: task.intent(),
                ..Claim::new(holder.claim.clone(), holder.owner.clone(), task.targets(), task.since)
            };
            let ask = GrantRequest::at_once(claim, Default::default());
            let standing = GrantState::Lapsed { unlanded: task.spec.paths.clone() };
            let placeholder = Grant { standing, ..Grant::waiting(&ask, RequestId::default(), 0) };
            self.tasks.holds.put(task.id, Arc::new(placeholder));
        }
        self.put_task(task)
    }

    /// The placeholder claims of the tasks that block `asker` from `targets`, whatever the state of their real claims.
    pub fn task_holds<'a>(&'a self, targets: &Targets, asker: Option<&Owner>) -> Vec<&'a Arc<Grant>> {
        let is_at_work_there = |task: &Task, owner: &Owner| {
            let is_there = |holder: &Holder| holder.has_worktree && holder.owner.shares_checkout(owner);
            task.held_by().is_some_and(|holder| holder.owner.is_same_worker(owner) || is_there(holder))
        };
        let blocks = |task: &&Arc<Task>| !asker.is_some_and(|asker| is_at_work_there(task, asker));
        let overlapping =
            self.tasks.holds.overlapping(targets, &Budget::unlimited()).into_iter().filter_map(|id| self.tasks.get(id));
        overlapping.filter(blocks).filter_map(|task| self.tasks.holds.get(task.id)).collect()
    }

    /// The taken task that `claim` belongs to.
    pub fn task_of(&self, claim: &ClaimId) -> Option<TaskId> {
        self.tasks.holds.task_of(claim)
    }

    /// Ends the claims of a task that is no longer held. If the worker itself ended the task, its `run` is left to
    /// finish.
    pub(super) fn free_task(&mut self, before: &Task, by: Option<&SessionId>, what: &str) {
        let (Some(holder), Some(_)) = (before.held_by(), self.tasks.holds.take(before.id)) else { return };
        let is_own_doing = by == Some(&holder.owner.session);
        let seat = Targets { paths: Vec::new(), ..before.targets() };
        let on_seat = self.grants.overlapping(&seat).filter(|grant| grant.claim.run.is_none() || !is_own_doing);
        let is_holders = |grant: &&Arc<Grant>| grant.claim.owner.is_same_worker(&holder.owner);
        let claims: Vec<_> = on_seat.filter(is_holders).cloned().collect();
        claims.iter().for_each(|grant| self.revoke(grant, format!("task {} {what}", before.id)));
        if let Some(by) = by.filter(|_| !is_own_doing) {
            let what = format!("{what} (by {})", self.address(by));
            self.record(self.task_event(before, &holder.owner.session, "task_recalled", &what).told());
        }
        self.unblocked.push(before.targets());
    }

    pub(super) fn sight_task(
        &mut self,
        before: Arc<Task>,
        turn: u64,
        sighting: &Sighting,
        worktree: Option<&Place>,
    ) -> Arc<Task> {
        let Some(earlier) = before.held_by().filter(|holder| holder.turn == turn) else { return before };
        let mut holder = Holder { sighting: sighting.clone(), ..earlier.clone() };
        let session = &earlier.owner.session;
        if let Some(place) = worktree.filter(|place| !holder.has_worktree || **place != holder.owner.place) {
            (holder.owner.place, holder.has_worktree) = (place.clone(), true);
            let what = format!("is in {}, on branch {}", place.checkout, place.branch);
            self.record_task(&before, session, "task_placed", &what);
        }
        let news = match sighting {
            _ if *sighting == earlier.sighting => None,
            Sighting::Lost => Some(("task_lost", "is lost: no session or worktree is left of it".to_owned())),
            Sighting::Worktree { session_died: true } => {
                Some(("task_orphaned", "has a worktree, but no session".into()))
            }
            Sighting::Unreadable(cause) => Some(("task_unreadable", format!("cannot be seen: {cause}"))),
            _ => None,
        };
        if let Some((kind, what)) = news {
            self.record(Event { tell: *sighting == Sighting::Lost, ..self.task_event(&before, session, kind, &what) });
        }
        let mut task = Task { holder: Some(holder), ..(*before).clone() };
        match task.progress.hold {
            _ if !task.is_lost() => {}
            // Whoever removes a failed task's work has it done anew.
            None | Some(Hold::Failed { .. }) => task.progress.hold = None,
            // It still waits for a person, and must not be handed out.
            Some(_) => task.stage = Stage::Draft,
        }
        let task = self.hold_task(task);
        if task.held_by().is_none() {
            self.free_task(&before, None, "is lost");
        }
        task
    }

    /// Whether another machine could go on with `task`: its work is pushed, and its worker has certainly stopped.
    pub fn can_reclaim(&self, task: &Task) -> bool {
        let seat = Targets { paths: Vec::new(), ..task.targets() };
        task.is_supervised()
            && task.progress.pushed_to.is_some()
            && !self.grants.overlapping(&seat).any(|grant| grant.is_leased())
    }

    pub(super) fn reclaim_task(&mut self, task: Arc<Task>, turn: u64) -> Arc<Task> {
        if self.can_reclaim(&task) { self.sight_task(task, turn, &Sighting::Lost, None) } else { task }
    }

    /// Nobody will ever report on the tasks of a node that is no longer a member.
    pub(in crate::ledger) fn lose_tasks(&mut self, is_gone: impl Fn(&NodeId) -> bool) {
        let turn_if_gone = |task: &Arc<Task>| {
            task.held_by()
                .filter(|holder| is_gone(&holder.owner.session.node))
                .map(|holder| (task.clone(), holder.turn))
        };
        for (task, turn) in self.tasks.held().filter_map(turn_if_gone).collect::<Vec<_>>() {
            self.sight_task(task, turn, &Sighting::Lost, None);
        }
    }

    /// Makes a task ready again when the reply to its take never reached the client.
    pub(in crate::ledger) fn undo_take(&mut self, claim: &ClaimId) {
        let Some(before) = self.task_of(claim).and_then(|id| self.tasks.get(id)).cloned() else { return };
        let Some(holder) = before.held_by().filter(|holder| holder.is_first_turn) else { return };
        self.record_task(&before, &holder.owner.session, "task_dropped", "was dropped: its taker had given up");
        self.put_task(Task { stage: Stage::Ready, holder: None, ..(*before).clone() });
        self.free_task(&before, None, "was dropped");
    }
}

/// A lapsed claim does not block: its unlanded changes are the work that is being resumed.
fn blocks_resuming(other: &Grant, wanted: &Grant) -> bool {
    !matches!(other.standing, GrantState::Lapsed { .. }) && other.excludes(wanted)
}
