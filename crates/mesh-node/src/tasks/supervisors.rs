//! Keeps this node's supervisors on the board, notices when one dies, and has tasks of absent machines handed out again.

use std::sync::Arc;
use std::time::Duration;

use mesh_core::bulletin::Record;
use mesh_core::event::Event;
use mesh_core::ledger::{Command, TaskChange};
use mesh_core::problem::Problem;
use mesh_core::supervisor::{Supervisor, SupervisorState};
use mesh_core::time::WallTime;
use mesh_core::{level, limits};
use mesh_proto::SupervisorReport;
use mesh_proto::supervisor_report::State;
use parking_lot::Mutex;
use tracing::debug;

use crate::Result;
use crate::changes::{Topic, next_round_if};
use crate::edges::{Clock, Processes};
use crate::membership::Mesh;
use crate::records::Records;
use crate::views::off_workers;

const ROUND: Duration = Duration::from_millis(500);
const RECLAIM_TIMEOUT: Duration = Duration::from_secs(3);

pub(crate) struct Supervisors {
    /// Held while a record is read and replaced, so that the death of one supervisor is not put down to its successor.
    writing: Mutex<()>,
    mesh: Arc<Mesh>,
    records: Arc<Records>,
    clock: Arc<dyn Clock>,
    processes: Arc<dyn Processes>,
}

impl Supervisors {
    pub fn new(
        mesh: &Arc<Mesh>,
        records: &Arc<Records>,
        clock: &Arc<dyn Clock>,
        processes: &Arc<dyn Processes>,
    ) -> Self {
        Self {
            writing: Mutex::default(),
            mesh: mesh.clone(),
            records: records.clone(),
            clock: clock.clone(),
            processes: processes.clone(),
        }
    }

    pub fn report(&self, request: SupervisorReport) -> Result<()> {
        Problem::check_length("the reason", &request.reason, limits::INTENT_BYTES)?;
        // A level 1 node would take the record for a sign that its board is incomplete.
        if self.mesh.ledger().level() < level::HASHED {
            return Err(self
                .mesh
                .board(|board| level::too_low(board.ledger, level::HASHED, |node| board.bulletin.level_of(node))));
        }

        let _writing = self.writing.lock();
        let caller = request.caller.clone().unwrap_or_default();
        let state = match request.state() {
            State::Running => SupervisorState::Running,
            State::Paused => SupervisorState::Paused,
            State::Stopped => SupervisorState::Stopped,
            State::Drained => {
                self.records.delete(&Supervisor::key(&caller.repo));
                return Ok(());
            }
        };
        self.publish(Supervisor {
            repo: caller.repo.as_str().into(),
            process: self.processes.identify(caller.pid),
            state,
            since: self.clock.wall_time(),
            reason: request.reason,
            paused_until: request.paused_until_ms.map(WallTime),
            slots: request.slots,
            reclaims_after: request.reclaims_after_ms.map(Duration::from_millis),
        });
        Ok(())
    }

    /// Nothing signals that a process has gone, so there is a round for as long as this node has a supervisor.
    pub async fn run(self: Arc<Self>) {
        let mut changes = self.mesh.subscribe(&[Topic::Supervisors, Topic::Ledger]);
        loop {
            let alive = if self.own().is_empty() { Vec::new() } else { off_workers(|| self.review()) };
            for supervisor in &alive {
                self.reclaim_for(supervisor).await;
            }
            changes.next_round(next_round_if(!alive.is_empty()), ROUND).await;
        }
    }

    /// Brings the records up to date, and returns those of live supervisors.
    fn review(&self) -> Vec<Supervisor> {
        let _writing = self.writing.lock();
        let now = self.clock.wall_time();
        let mut alive = Vec::new();
        for supervisor in self.own() {
            let is_gone = supervisor.process.is_some_and(|process| self.processes.liveness(&process).is_gone());
            let is_outdated = self.mesh.board(|board| {
                board.ledger.level() < level::HASHED || (board.ledger_is_current && board.is_spent(&supervisor, now))
            });
            if is_outdated {
                self.records.delete(&Supervisor::key(&supervisor.repo));
            } else if supervisor.state.is_alive() && is_gone {
                let state = SupervisorState::Lost;
                self.publish(Supervisor { state, since: now, reason: String::new(), paused_until: None, ..supervisor });
            } else if supervisor.state.is_alive() {
                alive.push(supervisor);
            }
        }
        alive
    }

    fn own(&self) -> Vec<Supervisor> {
        let bulletin = self.records.bulletin();
        let own = bulletin.supervisors().filter(|(node, _)| *node == self.records.me());
        own.map(|(_, supervisor)| supervisor.clone()).collect()
    }

    /// Writes the record, and a line of history if its state is new.
    fn publish(&self, mut supervisor: Supervisor) {
        let is_same = |earlier: &Supervisor| {
            earlier.repo == supervisor.repo
                && earlier.process == supervisor.process
                && earlier.state == supervisor.state
        };
        match self.own().into_iter().find(is_same) {
            Some(earlier) => supervisor.since = earlier.since,
            None => self.records.broadcast(self.event_of(&supervisor)),
        }
        self.records.put(Record::Supervisor(supervisor));
    }

    fn event_of(&self, supervisor: &Supervisor) -> Event {
        let Supervisor { repo, state, since, reason, .. } = supervisor;
        let node = self.mesh.ledger().node_name(&self.records.me());
        let colon = if reason.is_empty() { "" } else { ": " };
        let text = format!("the supervisor on {node} is {}{colon}{reason}", state.as_str());
        let event = Event::new(*since, &format!("supervisor_{}", state.as_str()), text);
        Event { repo: repo.clone(), subject: node, ..event }
    }

    async fn reclaim_for(&self, supervisor: &Supervisor) {
        let commands: Vec<_> = self.mesh.board(|board| {
            let tasks = board.reclaimable(supervisor).into_iter().filter(|_| board.ledger_is_current);
            let commands = tasks.filter_map(|task| {
                let holder = task.held_by()?;
                let change = TaskChange::Reclaim { turn: holder.turn };
                Some(Command::ChangeTask { by: holder.owner.session.clone(), id: task.id, change })
            });
            commands.collect()
        });
        for command in commands {
            if let Err(problem) = self.mesh.propose(command, RECLAIM_TIMEOUT).await {
                debug!(%problem, "a task of an absent machine was not freed; the next round repeats it");
            }
        }
    }
}
