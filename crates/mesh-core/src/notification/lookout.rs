//! Finds what is news on the board.
//!
//! It compares the present state with what it has told, and follows no events. So a node that was away misses nothing
//! that still matters, and says nothing of what has been mended meanwhile.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Notification;
use super::queue::{Halt, LatestTake, Standstill};
use super::wording::Wording;
use crate::board::{Board, Contact};
use crate::ids::{MeshId, NodeId, Process, RepoId};
use crate::supervisor::SupervisorState;
use crate::task::{Hold, Task};
use crate::time::{Moment, WallTime};
use crate::watchdog::STALL_UNMENDED;

/// A supervisor's node must be out of reach for this long, which a restart or a change of network is not.
pub const AWAY_FOR: Duration = Duration::from_secs(60);

#[derive(Debug, Clone)]
pub struct Lookout {
    memory: Memory,
    /// What must last a while before it is told, and since when this process has seen it without a break.
    waits: BTreeMap<Condition, Moment>,
}

/// What has been told. It is stored together with the notifications.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    mesh: Option<MeshId>,
    /// When the lookout began in that mesh. What is older is history.
    began: WallTime,
    /// How far the ledger reached when it last gave news. `None` until it has been read at all.
    applied: Option<u64>,
    /// The nodes whose records have been read in full.
    read: BTreeSet<NodeId>,
    /// By the key of each task that failed or asks.
    setbacks: BTreeMap<u64, Setback>,
    /// The process of each supervisor that is gone.
    supervisors: BTreeMap<(NodeId, RepoId), Option<Process>>,
    /// The ids of notices.
    stalls: BTreeSet<(NodeId, u64)>,
    queues: BTreeMap<RepoId, Run>,
}

/// What tells one failure or question of a task from its next.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
enum Setback {
    Failed(WallTime),
    Asks(WallTime),
    /// A failure at rule level 1, which leaves only the index of its take.
    GivenUp(u64),
}

/// The halts of a queue that have been told since the take of index `turn`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
struct Run {
    turn: u64,
    halts: BTreeSet<Halt>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Condition {
    Away(NodeId),
    Halted { repo: RepoId, halt: Halt, turn: u64 },
}

/// One look at the board.
struct Round<'a> {
    board: &'a Board<'a>,
    wall_time: WallTime,
    wording: Wording<'a>,
    memory: &'a mut Memory,
    earlier_waits: BTreeMap<Condition, Moment>,
    waits: &'a mut BTreeMap<Condition, Moment>,
    news: Vec<Notification>,
}

impl Lookout {
    /// With an empty memory, it tells only what happens from its first look on.
    pub fn new(memory: Memory) -> Self {
        Self { memory, waits: BTreeMap::new() }
    }

    pub fn memory(&self) -> &Memory {
        &self.memory
    }

    /// Returns what is to be told, and counts it as told.
    pub fn look(&mut self, board: &Board<'_>, wall_time: WallTime) -> Vec<Notification> {
        if self.memory.mesh != Some(board.ledger.mesh()) {
            self.memory = Memory { mesh: Some(board.ledger.mesh()), began: wall_time, ..Memory::default() };
        }

        let mut round = Round {
            board,
            wall_time,
            wording: Wording::new(board, wall_time),
            memory: &mut self.memory,
            earlier_waits: std::mem::take(&mut self.waits),
            waits: &mut self.waits,
            news: Vec::new(),
        };
        round.look_at_records();
        round.look_at_ledger();
        round.news
    }

    /// How soon to look again, even if nothing changes.
    pub fn due_in(&self, now: Moment) -> Option<Duration> {
        let left = self.waits.iter().map(|(condition, since)| (*since + condition.patience()).since(now));
        left.filter(|left| !left.is_zero()).min()
    }
}

impl Condition {
    fn patience(&self) -> Duration {
        match self {
            Self::Away(_) => AWAY_FOR,
            Self::Halted { halt, .. } => halt.patience(),
        }
    }
}

impl Setback {
    fn of(task: &Task) -> Option<Self> {
        let at = task.progress.held_since.unwrap_or_default();
        match task.progress.hold {
            Some(Hold::Failed { .. }) => Some(Self::Failed(at)),
            Some(Hold::Asking { .. }) => Some(Self::Asks(at)),
            None if task.was_taken_by_supervisor() && !task.is_supervised() => {
                task.held_by().map(|holder| Self::GivenUp(holder.turn))
            }
            _ => None,
        }
    }
}

impl Round<'_> {
    /// These need no leader. The machine that is gone may have been the only voter.
    fn look_at_records(&mut self) {
        self.look_at_supervisors();
        self.look_at_stalls();

        let board = self.board;
        let members = board.ledger.members();
        self.memory.read.retain(|node| members.contains_key(node));
        self.memory.read.extend(members.keys().filter(|node| board.contact(node) == Contact::Current));
    }

    fn look_at_ledger(&mut self) {
        // Just after a start, the copy may be older than what has been told.
        let applied = self.board.ledger.applied();
        if !self.board.ledger_is_current || self.memory.applied.is_some_and(|told| applied < told) {
            return;
        }

        let before = self.memory.clone();
        self.look_at_tasks();
        self.look_at_queues();
        if *self.memory != before || before.applied.is_none() {
            self.memory.applied = Some(applied);
        }
    }

    fn look_at_tasks(&mut self) {
        let told = std::mem::take(&mut self.memory.setbacks);
        for task in self.board.ledger.tasks().iter() {
            let Some(setback) = Setback::of(task) else { continue };
            let is_history =
                self.memory.applied.is_none() && !task.progress.held_since.is_some_and(|at| self.is_recent(at));
            if told.get(&task.key) != Some(&setback) && !is_history {
                self.news.push(self.wording.setback(task));
            }
            self.memory.setbacks.insert(task.key, setback);
        }
    }

    fn look_at_queues(&mut self) {
        let mut queues = BTreeMap::<&RepoId, Vec<&Task>>::new();
        for task in self.board.ledger.tasks().iter() {
            queues.entry(&task.repo).or_default().push(task);
        }
        self.memory.queues.retain(|repo, _| queues.contains_key(repo));
        for (repo, tasks) in queues {
            self.look_at_queue(repo, &tasks);
        }
    }

    fn look_at_queue(&mut self, repo: &RepoId, tasks: &[&Task]) {
        // A queue that nobody has begun is neither done nor stuck.
        let Some(LatestTake { turn, is_supervised }) = LatestTake::among(tasks) else { return };
        let told = self.memory.queues.get(repo).filter(|run| run.turn >= turn);
        let mut run = told.cloned().unwrap_or(Run { turn, halts: BTreeSet::new() });
        // Nor are the tasks that are written down for the next night.
        if run.halts.contains(&Halt::Done) {
            return;
        }

        let Some(standstill) = Standstill::of(self.board, tasks, self.wall_time) else { return };
        let halt = standstill.halt();
        if run.halts.contains(&halt) || (halt == Halt::Unattended && !is_supervised) {
            return;
        }

        let is_history = self.memory.applied.is_none();
        if !is_history {
            if !self.has_lasted(Condition::Halted { repo: repo.clone(), halt, turn }) {
                return;
            }
            self.news.push(self.wording.standstill(repo, &standstill));
        }
        run.halts.insert(halt);
        self.memory.queues.insert(repo.clone(), run);
    }

    fn look_at_supervisors(&mut self) {
        let board = self.board;
        let mut gone = BTreeSet::new();
        for (node, supervisor) in board.bulletin.supervisors() {
            let state = board.supervisor_state(&node, supervisor);
            if state.is_alive() {
                continue;
            }
            let key = (node, supervisor.repo.clone());
            gone.insert(key.clone());
            if self.memory.supervisors.get(&key) == Some(&supervisor.process) {
                continue;
            }

            let is_away = state == SupervisorState::Unreachable;
            if is_away || !self.is_history(&node, supervisor.since) {
                let is_certain = !is_away || self.has_lasted(Condition::Away(node));
                if !is_certain || !board.has_work_for_supervisor(node, &supervisor.repo, self.wall_time) {
                    continue;
                }
                self.news.push(self.wording.lost_supervisor(&node, supervisor, state));
            }
            self.memory.supervisors.insert(key, supervisor.process);
        }
        self.memory.supervisors.retain(|key, _| gone.contains(key) || may_have_unseen_records(board, &key.0));
    }

    fn look_at_stalls(&mut self) {
        let board = self.board;
        let mut present = BTreeSet::new();
        for (node, notice) in board.bulletin.notices().filter(|(_, notice)| notice.event.kind == STALL_UNMENDED) {
            present.insert((node, notice.id));
            if self.memory.stalls.insert((node, notice.id)) && !self.is_history(&node, notice.event.at) {
                self.news.push(self.wording.stall(&notice.event));
            }
        }
        self.memory.stalls.retain(|key| present.contains(key) || may_have_unseen_records(board, &key.0));
    }

    /// Others' clocks may be a day out, so they count only until their records have once been read.
    fn is_history(&self, node: &NodeId, at: WallTime) -> bool {
        !self.memory.read.contains(node) && !self.is_recent(at)
    }

    fn is_recent(&self, at: WallTime) -> bool {
        self.memory.began < at && at <= self.wall_time
    }

    /// Notes that `condition` holds, and returns whether it has for long enough.
    fn has_lasted(&mut self, condition: Condition) -> bool {
        let since = self.earlier_waits.get(&condition).copied().unwrap_or(self.board.now);
        let has_lasted = self.board.now.since(since) >= condition.patience();
        self.waits.insert(condition, since);
        has_lasted
    }
}

fn may_have_unseen_records(board: &Board<'_>, node: &NodeId) -> bool {
    board.ledger.members().contains_key(node) && board.contact(node) != Contact::Current
}
