//! Tells the ledger where this node's tasks are. No other node can know that one is lost.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use mesh_core::claim::{Claim, Targets};
use mesh_core::ledger::{Command, TaskChange};
use mesh_core::session::{Place, SessionState};
use mesh_core::task::{self, Holder, Sighting, Signs, Task};
use mesh_git::Repo;
use mesh_os::process;
use mesh_proto::views::Viewer;
use tracing::{debug, warn};

use super::following::{Follower, Whereabouts, open};
use crate::clock;
use crate::node::Node;

const EVERY: Duration = Duration::from_millis(500);

/// Whether the holder of one of this node's tasks may be running; `None` if no process of it is known.
pub fn is_alive(view: &Viewer<'_>, task: &Task) -> Option<bool> {
    let holder = task.held_by()?;
    let seat = Targets { paths: Vec::new(), ..task.targets() };
    if view.board.ledger.grants().overlapping(&seat).any(|grant| grant.claim.run.is_some() && grant.is_leased()) {
        return Some(true);
    }
    // A worker's agent may be gone while the process that restarts it is not, and the other way round.
    let session = view.board.bulletin.session(&holder.owner.session).filter(|_| !holder.supervised);
    if session.is_some_and(|session| session.state == SessionState::Dead) {
        return Some(false);
    }
    let processes = holder.process.into_iter().chain(session.and_then(|session| session.process));
    processes.map(|known| !process::liveness(&known).is_gone()).max()
}

/// What the board says, before any folder is looked at.
struct Lead {
    task: Arc<Task>,
    signs: Signs,
    /// Where its session last worked.
    latest: Option<Place>,
}

fn lead(view: &Viewer<'_>, task: &Arc<Task>) -> Option<Lead> {
    let holder = task.held_by().filter(|holder| holder.owner.session.node == view.board.me)?;
    let (bulletin, owner) = (view.board.bulletin, &holder.owner);
    let session = bulletin.session(&owner.session);
    let mut footprints = bulletin.footprints().filter(|(node, footprint)| footprint.is_where(node, owner));
    let claim = Claim::new(holder.claim.clone(), owner.clone(), task.targets(), task.since);
    let signs = Signs {
        is_alive: is_alive(view, task),
        held_for: view.wall_time.since(task.since),
        silent_for: session.map_or(Duration::MAX, |session| clock::steady_date().since(session.last_active)),
        had_worktree: holder.has_worktree,
        work_remains: match footprints.find_map(|(_, footprint)| footprint.unreadable.clone()) {
            Some(cause) => Err(cause),
            None => Ok(!holder.has_worktree && !bulletin.unlanded(&claim).is_empty()),
        },
    };
    Some(Lead { task: task.clone(), signs, latest: session.and_then(|session| session.place_in(&task.repo)).cloned() })
}

/// Where a task that had no worktree now has one: where its session moved, else on a branch named after it.
fn new_worktree(task: &Task, holder: &Holder, latest: Option<&Place>) -> Option<Repo> {
    let moved_to = latest.filter(|_| !holder.supervised).and_then(|latest| open(Path::new(&*latest.checkout)));
    if let Some(worktree) = moved_to.filter(Repo::is_linked_worktree) {
        return Some(worktree);
    }

    let checkout = open(Path::new(&*holder.owner.place.checkout))?;
    let mut linked = mesh_git::worktrees(&checkout).ok()?.into_iter().skip(1);
    let named = linked.find(|found| found.branch.as_ref().is_some_and(|branch| task::is_branch_of(task.id, branch)))?;
    open(&named.root)
}

/// The report to make, if the ledger's picture is out of date.
fn report(Lead { task, mut signs, latest }: Lead, follower: &mut Follower) -> Option<Command> {
    let holder = task.held_by()?;
    let known = &holder.owner.place;
    let found = match holder.has_worktree.then(|| follower.find(task.id, known)) {
        None => Ok(new_worktree(&task, holder, latest.as_ref())),
        Some(Ok(Whereabouts::At(worktree))) => Ok(Some(worktree)),
        Some(Ok(Whereabouts::Gone)) => Ok(None),
        Some(Ok(Whereabouts::Unsure)) => return None,
        Some(Err(cause)) => Err(cause),
    };
    signs.work_remains = signs.work_remains.and_then(|has_changes| Ok(found.clone()?.is_some() || has_changes));

    let place_of = |worktree: Repo| Place {
        checkout: worktree.root().to_string_lossy().into(),
        branch: worktree.branch().map_or_else(|| known.branch.clone(), Into::into),
        ..known.clone()
    };
    let worktree = found.ok().flatten().map(place_of).filter(|place| !holder.has_worktree || place != known);
    let sighting = Sighting::from(signs);
    (worktree.is_some() || sighting != holder.sighting).then(|| Command::ChangeTask {
        by: holder.owner.session.clone(),
        id: task.id,
        change: TaskChange::Sight { turn: holder.turn, sighting, worktree },
    })
}

pub async fn keep_sighting(node: Arc<Node>) {
    let follower = Arc::new(parking_lot::Mutex::new(Follower::new(&node.store)));
    loop {
        crate::clock::next_round(EVERY).await;
        let leads: Option<Vec<_>> = node.view(None, |view| {
            let held = view.board.ledger.tasks().held();
            view.board.ledger_is_current.then(|| held.filter_map(|task| lead(view, task)).collect())
        });
        let Some(leads) = leads else { continue };
        let held: Vec<_> = leads.iter().map(|lead| lead.task.id).collect();
        follower.lock().begin_round(node.footprints.known_clones(), &held);
        if leads.is_empty() {
            save(&node, &follower).await;
            continue;
        }

        // A worktree may lie on a disk that hangs.
        let shared = follower.clone();
        let looking = tokio::task::spawn_blocking(move || {
            let mut follower = shared.lock();
            leads.into_iter().filter_map(|lead| report(lead, &mut follower)).collect::<Vec<_>>()
        });
        let reports = looking.await.inspect_err(|error| warn!(%error, "the worktrees of tasks were not looked at"));
        save(&node, &follower).await;
        for command in reports.unwrap_or_default() {
            if let Err(problem) = node.propose(command, Duration::from_secs(3)).await {
                debug!(%problem, "a task's place was not recorded; the next round repeats it");
            }
        }
    }
}

async fn save(node: &Node, follower: &parking_lot::Mutex<Follower>) {
    let writes = follower.lock().take_unsaved();
    if writes.is_empty() {
        return;
    }
    // Staged writes outlast a commit that fails.
    node.store.stage(writes);
    if let Err(problem) = node.store.commit(Vec::new()).await {
        warn!(%problem, "the git folders of tasks were not stored; the next commit repeats it");
    }
}
