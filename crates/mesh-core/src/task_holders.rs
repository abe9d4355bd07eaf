//! What only gossip and a node's own processes can tell about a task's holder, and the ledger cannot.

use std::time::Duration;

use crate::board::Board;
use crate::claim::{Claim, Owner, Targets};
use crate::ids::{ClaimId, Process};
use crate::ledger::{GrantRequest, Obstacle, TakeRequest};
use crate::limits;
use crate::session::SessionState;
use crate::task::{Holder, HolderEvidence, Task};
use crate::time::WallTime;

/// False only for a process that is certainly gone.
pub type MayRun<'a> = &'a dyn Fn(&Process) -> bool;

impl TakeRequest {
    /// A plain request by `owner` for the best task.
    pub fn best_for(owner: &Owner, supervised: bool, claim: ClaimId, now: WallTime) -> Self {
        let mut claim = Claim::new(claim, owner.clone(), Targets::default(), now);
        if supervised {
            // Claims count as a checkout's own, and the supervisor's checkout is not where the work is done.
            claim.owner.place.checkout = "".into();
            claim.owner.place.branch = "".into();
        }
        Self {
            ask: GrantRequest::at_once(claim, limits::DEFAULT_TTL),
            id: None,
            announced: Vec::new(),
            orphans: Vec::new(),
            in_worktree: false,
            supervised,
            is_attempt: false,
        }
    }

    /// This request, with the tasks that others have announced work on, and those whose holder died in this worktree.
    pub fn informed(&self, board: &Board<'_>, may_run: MayRun<'_>) -> Self {
        let owner = &self.ask.claim.owner;
        let is_rival = |claim: &Claim| !claim.owner.is_same_worker(owner);
        let open = board.ledger.tasks().iter().filter(|task| !task.is_closed() && task.repo == owner.place.repo);

        let mut take = self.clone();
        for task in open {
            if let Some(holder) = task.held_by() {
                let is_here = self.in_worktree && holder.has_worktree && holder.owner.shares_checkout(owner);
                if is_here && is_alive(board, task, holder, may_run) == Some(false) {
                    take.orphans.push((task.id, holder.turn));
                }
            } else if board.bulletin.claims_over(&task.targets()).any(is_rival) {
                take.announced.push(task.id);
            }
        }
        take
    }

    /// Whether no waiting could bring the task that it names.
    pub fn is_hopeless(&self, board: &Board<'_>) -> bool {
        let Some(id) = self.id else { return false };
        let Some(task) = board.ledger.tasks().get(id) else { return true };
        task.is_closed() || (self.supervised && board.ledger.obstacle(task, self) == Some(Obstacle::Stage))
    }
}

/// Whether the holder of one of this node's tasks may be running; `None` if no process of it is known.
fn is_alive(board: &Board<'_>, task: &Task, holder: &Holder, may_run: MayRun<'_>) -> Option<bool> {
    let seat = Targets { paths: Vec::new(), ..task.targets() };
    if board.ledger.grants().overlapping(&seat).any(|grant| grant.claim.run.is_some() && grant.is_leased()) {
        return Some(true);
    }

    // A crash can undo the latest change to a session, but not its claim, which ends with the session.
    let claimant = board.ledger.grants().get(&holder.claim).and_then(|grant| grant.claim.process);
    if !holder.supervised && claimant.is_some_and(|process| may_run(&process)) {
        return Some(true);
    }

    // A worker's agent may be gone while the process that restarts it is not, and the other way round.
    let session = board.bulletin.session(&holder.owner.session).filter(|_| !holder.supervised);
    if session.is_some_and(|session| session.state == SessionState::Dead) {
        return Some(false);
    }
    let processes = holder.process.into_iter().chain(session.and_then(|session| session.process));
    processes.map(|process| may_run(&process)).max()
}

/// What the board says of a task that this node holds, before its worktree is looked for.
pub fn evidence(
    board: &Board<'_>,
    task: &Task,
    holder: &Holder,
    may_run: MayRun<'_>,
    wall_time: WallTime,
    steady_date: WallTime,
) -> HolderEvidence {
    let owner = &holder.owner;
    let session = board.bulletin.session(&owner.session);
    let mut footprints = board.bulletin.footprints().filter(|(node, footprint)| footprint.is_where(node, owner));
    let work_remains = match footprints.find_map(|(_, footprint)| footprint.unreadable.clone()) {
        Some(cause) => Err(cause),
        None if holder.has_worktree => Ok(false),
        None => {
            let claim = Claim::new(holder.claim.clone(), owner.clone(), task.targets(), task.since);
            Ok(!board.bulletin.unlanded(&claim).is_empty())
        }
    };
    HolderEvidence {
        is_alive: is_alive(board, task, holder, may_run),
        held_for: wall_time.since(task.since),
        silent_for: session.map_or(Duration::MAX, |session| steady_date.since(session.last_active)),
        had_worktree: holder.has_worktree,
        work_remains,
    }
}
