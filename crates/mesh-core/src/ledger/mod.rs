//! The replicated state: members, exclusive claims, numbers and tasks, changed only by committed steps.
//!
//! Applying the same steps always gives the same ledger, so it may use nothing but what the steps carry.
//!
//! Readers work on clones. So whatever can grow is a persistent collection, which a clone shares and of which a write
//! copies one path, and whatever seldom changes is behind an `Arc`.

mod batches;
mod command;
mod deadlocks;
mod duplicates;
mod grant;
mod granting;
mod history;
mod levels;
mod members;
mod numbers;
mod queue;
mod receipts;
mod recovering;
mod revoking;
mod table;
mod tasks;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use imbl::{OrdMap, Vector};
use serde::{Deserialize, Serialize};

pub use self::command::{Change, Command, Denial, GIVEN_UP, GrantRequest, Import, Outcome, Request, Step};
pub use self::duplicates::DuplicateNumber;
pub use self::grant::{Grant, GrantState, Revocation};
pub(crate) use self::history::HistoryView;
pub use self::history::{History, Point, Relation, Tip};
pub use self::levels::{Sealed, TooNew};
pub use self::members::{Admission, Invite, Member, Profile, RaftMembership};
pub use self::numbers::{Counter, NumberRequest, Numbers, Reservation};
use self::receipts::Receipts;
pub use self::recovering::{Recovery, RecoverySources, Survivor};
pub use self::table::GrantTable;
pub use self::tasks::{HoldChange, ImportedTask, Obstacle, TakeRequest, TaskChange, TaskDenial, Tasks};
use crate::claim::Targets;
pub use crate::deprecated::ledger::*;
use crate::event::Event;
use crate::ids::{MeshId, NodeId};
use crate::level::{self, Level};
use crate::session::SessionId;
use crate::time::WallTime;

/// How many events a node that was away can still learn from a snapshot.
const EVENTS_KEPT: usize = 1_024;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Ledger {
    mesh: MeshId,
    /// How many log entries have been applied, which is also the index of the next.
    applied: u64,
    #[serde(default = "level::first")]
    level: Level,
    /// `None` at the first level.
    #[serde(default)]
    history: Option<History>,
    members: Arc<BTreeMap<NodeId, Member>>,
    /// Keys that were shut out, the latest last.
    removed: Arc<VecDeque<NodeId>>,
    invites: Arc<Vec<Invite>>,
    #[serde(rename = "seating")]
    raft_membership: Arc<RaftMembership>,
    grants: GrantTable,
    /// For each node, the index of the entry that last renewed its lease.
    renewals: OrdMap<NodeId, u64>,
    numbers: Numbers,
    tasks: Tasks,
    receipts: OrdMap<NodeId, Receipts>,
    /// After a recovery: how long holders of the old epoch may still believe that they hold.
    hold_off: Option<Duration>,
    events: Vector<Arc<Event>>,
    event_count: u64,
    /// When the latest request was made.
    at: WallTime,
    /// Targets whose queues must be checked again before the current step ends.
    #[serde(skip)]
    unblocked: Vec<Targets>,
}

impl Ledger {
    /// A mesh of one, at the first level.
    pub fn found(mesh: MeshId, founder: NodeId, profile: Profile) -> Self {
        Self {
            mesh,
            applied: 0,
            level: level::FIRST,
            history: None,
            raft_membership: Arc::new(RaftMembership { voters: [profile.raft_id].into(), ..RaftMembership::default() }),
            members: Arc::new([(founder, Member { profile, leaving: false })].into()),
            removed: Arc::default(),
            invites: Arc::default(),
            grants: GrantTable::default(),
            renewals: OrdMap::new(),
            numbers: Numbers::default(),
            tasks: Tasks::default(),
            receipts: OrdMap::new(),
            hold_off: None,
            events: Vector::new(),
            event_count: 0,
            at: WallTime::default(),
            unblocked: Vec::new(),
        }
    }

    /// A mesh of one that still knows every number that this one gave out.
    pub fn refounded(&self, mesh: MeshId, founder: NodeId, profile: Profile) -> Self {
        Self { numbers: self.numbers.clone(), ..Self::found(mesh, founder, profile) }
    }

    /// The start of a later epoch, with `survivor` its only member and every exclusive claim void.
    pub fn recovered(&self, epoch: u32, survivor: NodeId, profile: Profile, also_wait: Duration, at: WallTime) -> Self {
        let mut next = self.refounded(MeshId { epoch, ..self.mesh }, survivor, profile);
        next.hold_off = Some(self.longest_ttl().max(also_wait)).filter(|wait| !wait.is_zero());
        let text = format!("the mesh was recovered into epoch {epoch}; exclusive claims are void");
        next.record(Event::new(at, "mesh_recovered", text));
        for grant in self.grants.of_node(&survivor) {
            next.record(Event::about_claim(at, "claim_lost", &grant.claim, "was voided by a recovery").told());
        }
        (next.tasks, next.at) = (self.tasks.clone(), at);
        next.lose_tasks(|node| *node != survivor);
        next.unblocked.clear();
        next
    }

    /// Applies the next entry. A step that is not the next, or is too new, changes nothing and gives `None`.
    pub fn apply(&mut self, step: &Step) -> Option<Outcome> {
        self.try_apply(step).unwrap_or(None)
    }

    /// The same, but a step that needs a newer build is an error.
    pub fn try_apply(&mut self, step: &Step) -> Result<Option<Outcome>, TooNew> {
        self.try_apply_within(step, level::HIGHEST)
    }

    /// The same for a node that understands no level above `highest`.
    pub fn try_apply_within(&mut self, step: &Step, highest: Level) -> Result<Option<Outcome>, TooNew> {
        if step.index != self.applied {
            return Ok(None);
        }
        let outcome = match &step.change {
            Change::Nothing => {
                self.begin_step(step);
                Outcome::Done
            }
            Change::Seating(membership) => {
                self.begin_step(step);
                self.set_raft_membership(membership)
            }
            Change::Request(request) => {
                let (command, rules) = request.command.unseal(highest.min(level::HIGHEST))?;
                self.begin_step(step);
                self.apply_request(request, &command, rules)
            }
        };
        while let Some(targets) = self.unblocked.pop() {
            self.advance(&targets);
        }
        Ok(Some(outcome))
    }

    fn begin_step(&mut self, step: &Step) {
        self.applied += 1;
        if let Some(history) = &mut self.history {
            history.extend(&step.change);
        }
    }

    fn apply_request(&mut self, request: &Request, command: &Command, rules: Level) -> Outcome {
        // A level 1 node cannot read past the entry, so the mesh must not stay at that level by denying it.
        if let Command::Raise { level, origin } = command {
            self.at = request.at;
            return self.raise(*level, *origin);
        }
        if !self.members.contains_key(&request.node) {
            return Outcome::Denied(Denial::NotAMember);
        }
        if let Some(earlier) = self.receipts.entry(request.node).or_default().open(request) {
            return earlier;
        }
        self.at = request.at;
        let outcome = self.execute(request, command, rules).unwrap_or_else(Outcome::Denied);
        if let Some(receipts) = self.receipts.get_mut(&request.node) {
            receipts.close(request, &outcome);
        }
        outcome
    }

    fn execute(&mut self, request: &Request, command: &Command, rules: Level) -> Result<Outcome, Denial> {
        let node = request.node;
        if command.renews() {
            self.renew(node, request.seen);
        }
        match command {
            Command::Renew => Ok(Outcome::Done),
            Command::Claim(ask) if self.denies_as_too_costly(&ask.claim.targets) => Err(Denial::TooCostly),
            Command::Claim(ask) => self.claim(ask, request.id),
            // Level 1 has no other way to say that a claim was abandoned.
            Command::Release { claims, why } if rules == level::FIRST && why == GIVEN_UP => {
                Ok(self.abandon(node, claims))
            }
            Command::Release { claims, why } => Ok(self.release(node, claims, why)),
            Command::Abandon { claims } => Ok(self.abandon(node, claims)),
            Command::Force { claim, by, why } => self.force(claim, by, why),
            Command::Transfer { claim, by, to, note } => self.transfer(claim, by, to, note),
            Command::Stopped { claims } => Ok(self.stopped(node, claims, request.seen)),
            Command::Expire { node, renewal, elapsed, unlanded } => Ok(self.expire(node, *renewal, *elapsed, unlanded)),
            Command::Reopen => Ok(self.reopen()),
            Command::Reserve(wanted) => self.reserve(wanted),
            Command::Landed { repo, series, numbers } => {
                self.numbers.mark_landed(repo, series, numbers);
                Ok(Outcome::Done)
            }
            Command::ReleaseNumber { repo, series, number, holder } => {
                self.release_number(repo, series, *number, holder)
            }
            Command::Import(import) => Ok(self.import(node, import, request.id, rules)),
            Command::Reconcile(numbers) => {
                Ok(Outcome::Imported { lost: Vec::new(), repeated: self.reconcile_numbers(numbers) })
            }
            Command::AddTask { by, task } => self.add_task(by, task),
            Command::AddImported { by, tasks } => self.add_imported(by, tasks),
            Command::ChangeTask { by, id, change } => self.change_task(by, *id, change),
            Command::TakeTask(take) => self.take_task(take, request.id),
            Command::Invite { invite, now } => Ok(self.invite(node, invite, *now)),
            Command::Admit { node: joiner, profile, admission } => self.admit(node, *joiner, profile, admission),
            Command::Update(profile) => self.update(node, profile),
            Command::Remove { node, why } => self.remove(node, why),
            // A raise was served above, and no proposer seals twice.
            Command::Raise { .. } | Command::Sealed(_) => Ok(Outcome::Done),
        }
    }

    fn reopen(&mut self) -> Outcome {
        self.hold_off = None;
        Outcome::Done
    }

    fn record(&mut self, event: Event) {
        if self.events.len() == EVENTS_KEPT {
            self.events.pop_front();
        }
        self.events.push_back(Arc::new(event));
        self.event_count += 1;
    }

    /// The index of the entry being applied.
    fn index(&self) -> u64 {
        self.applied - 1
    }

    pub fn mesh(&self) -> MeshId {
        self.mesh
    }

    pub fn applied(&self) -> u64 {
        self.applied
    }

    pub fn grants(&self) -> &GrantTable {
        &self.grants
    }

    pub fn numbers(&self) -> &Numbers {
        &self.numbers
    }

    pub fn hold_off(&self) -> Option<Duration> {
        self.hold_off
    }

    pub fn longest_ttl(&self) -> Duration {
        let leased = self.grants.iter().filter(|grant| grant.is_leased()).map(|grant| grant.expires_after());
        leased.chain(self.hold_off).max().unwrap_or_default()
    }

    pub fn event_count(&self) -> u64 {
        self.event_count
    }

    /// The events after the first `known`, and how many of those are no longer kept.
    pub fn events_after(&self, known: u64) -> (u64, impl Iterator<Item = &Arc<Event>>) {
        let wanted = self.event_count.saturating_sub(known);
        let kept = wanted.min(self.events.len() as u64);
        let first = self.events.len() - kept as usize;
        (wanted - kept, (first..self.events.len()).map(|position| &self.events[position]))
    }

    /// `NAME@NODE`.
    pub fn address(&self, session: &SessionId) -> String {
        format!("{}@{}", session.name, self.node_name(&session.node))
    }
}
