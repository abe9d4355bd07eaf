//! Tells the ledger where this node's tasks are. No other node can know that one is lost.
//!
//! Nothing signals that a worktree or a process has gone, so each is looked at in each round while a task is held here.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use mesh_core::ledger::{Command, TaskChange};
use mesh_core::session::Place;
use mesh_core::task::{Holder, HolderEvidence, Sighting, Task, TaskId};
use mesh_core::task_holders;
use mesh_proto::views::Viewer;
use tracing::{debug, warn};

use crate::changes::{Topic, next_round_if};
use crate::edges::{Checkouts, Clock, Processes, Worktree, WorktreeSearch};
use crate::footprints::Footprints;
use crate::membership::Mesh;
use crate::probing::{Probe, judge_with_processes};
use crate::store::{Collection, Store};

/// The git folder of each task's worktree, by the task's number.
const GIT_FOLDERS: Collection = Collection("task-git-folders");
const ROUND: Duration = Duration::from_millis(500);
const REPORT_TIMEOUT: Duration = Duration::from_secs(3);

pub(crate) struct Sightings {
    last_seen: BTreeMap<TaskId, LastSeen>,
    mesh: Arc<Mesh>,
    store: Arc<Store>,
    footprints: Arc<Footprints>,
    clock: Arc<dyn Clock>,
    processes: Arc<dyn Processes>,
    checkouts: Arc<dyn Checkouts>,
}

/// What is remembered of a task's worktree, by which it is found again after a move.
#[derive(Default)]
struct LastSeen {
    git_dir: Option<PathBuf>,
    was_missing: bool,
}

/// A task that this node holds, with what the board says of it.
struct HeldTask {
    id: TaskId,
    holder: Holder,
    evidence: HolderEvidence,
    /// The checkout in which its session last worked.
    latest_checkout: Option<Arc<str>>,
}

enum Lookup {
    Found(Worktree),
    Absent,
    /// Missing for the first time. Git moves the folder before it records where to, so this proves nothing yet.
    Unsure,
    Unreadable(String),
}

impl Sightings {
    pub fn load(
        mesh: &Arc<Mesh>,
        store: &Arc<Store>,
        footprints: &Arc<Footprints>,
        clock: &Arc<dyn Clock>,
        processes: &Arc<dyn Processes>,
        checkouts: &Arc<dyn Checkouts>,
    ) -> Self {
        let stored = store.load::<String>(GIT_FOLDERS).unwrap_or_else(|problem| {
            warn!(%problem, "the git folders of tasks were not read");
            BTreeMap::new()
        });
        let last_seen = stored.into_iter().filter_map(|(id, git_dir)| {
            Some((id.parse().ok()?, LastSeen { git_dir: Some(git_dir.into()), was_missing: false }))
        });
        Self {
            last_seen: last_seen.collect(),
            mesh: mesh.clone(),
            store: store.clone(),
            footprints: footprints.clone(),
            clock: clock.clone(),
            processes: processes.clone(),
            checkouts: checkouts.clone(),
        }
    }

    pub async fn run(mut self) {
        let mut changes = self.mesh.subscribe(&[Topic::Ledger]);
        let mut holds_tasks = true;
        loop {
            changes.next_round(next_round_if(holds_tasks), ROUND).await;
            let held = judge_with_processes(&*self.processes, |probe| {
                self.mesh.view(None, |view| view.board.ledger_is_current.then(|| self.held_tasks(view, probe)))
            });
            holds_tasks = held.as_ref().is_some_and(|held| !held.is_empty());
            let Some(held) = held else { continue };

            self.forget_all_but(&held);
            for task in held {
                if let Some(report) = self.report(task).await
                    && let Err(problem) = self.mesh.propose(report, REPORT_TIMEOUT).await
                {
                    debug!(%problem, "where a task is was not recorded; the next round repeats it");
                }
            }
        }
    }

    fn held_tasks(&self, view: &Viewer<'_>, probe: Probe<'_>) -> Vec<HeldTask> {
        let board = &view.board;
        let may_run = |process: &_| !probe(process).is_gone();
        let held_here = |task: &Task| {
            let holder = task.held_by().filter(|holder| holder.owner.session.node == board.me)?;
            let latest = board.bulletin.session(&holder.owner.session).and_then(|session| session.place_in(&task.repo));
            Some(HeldTask {
                id: task.id,
                holder: holder.clone(),
                evidence: task_holders::evidence(
                    board,
                    task,
                    holder,
                    &may_run,
                    view.wall_time,
                    self.clock.steady_date(),
                ),
                latest_checkout: latest.map(|place| place.checkout.clone()),
            })
        };
        board.ledger.tasks().held().filter_map(|task| held_here(task)).collect()
    }

    fn forget_all_but(&mut self, held: &[HeldTask]) {
        for (id, _) in self.last_seen.extract_if(.., |id, _| held.iter().all(|task| task.id != *id)) {
            self.store.stage([GIT_FOLDERS.delete(&id.to_string())]);
        }
    }

    /// The report to make, if the ledger's picture is out of date.
    async fn report(&mut self, task: HeldTask) -> Option<Command> {
        let HeldTask { id, holder, mut evidence, latest_checkout } = task;
        let known = &holder.owner.place;
        let lookup = if holder.has_worktree {
            self.find_again(id, known).await
        } else {
            let moved_to = latest_checkout.filter(|_| !holder.supervised);
            let found = self.checkouts.find_new_worktree(id, known.checkout.clone(), moved_to).await;
            found.map_or(Lookup::Absent, Lookup::Found)
        };

        let mut worktree = None;
        match lookup {
            Lookup::Unsure => return None,
            Lookup::Absent => {}
            Lookup::Unreadable(cause) => evidence.work_remains = evidence.work_remains.and(Err(cause)),
            Lookup::Found(found) => {
                // That the old folder cannot be read says nothing of a worktree that has moved.
                let has_moved = *found.root != *Path::new(&*known.checkout);
                evidence.work_remains = if has_moved { Ok(true) } else { evidence.work_remains.and(Ok(true)) };
                worktree = Some(place_of(found, known)).filter(|place| !holder.has_worktree || place != known);
            }
        }

        let sighting = Sighting::from(evidence);
        (worktree.is_some() || sighting != holder.sighting).then(|| Command::ChangeTask {
            by: holder.owner.session.clone(),
            id,
            change: TaskChange::Sight { turn: holder.turn, sighting, worktree },
        })
    }

    async fn find_again(&mut self, id: TaskId, known: &Place) -> Lookup {
        let last_seen = self.last_seen.entry(id).or_default();
        let git_dir = last_seen.git_dir.clone();
        let search = WorktreeSearch { known: known.clone(), git_dir, clones: self.footprints.known_clones() };
        let found = match self.checkouts.find_worktree(search).await {
            Ok(found) => found,
            Err(cause) => return Lookup::Unreadable(cause),
        };

        let was_missing = std::mem::replace(&mut last_seen.was_missing, found.is_none());
        let Some(worktree) = found else { return if was_missing { Lookup::Absent } else { Lookup::Unsure } };
        if last_seen.git_dir.as_ref() != Some(&worktree.git_dir) {
            last_seen.git_dir = Some(worktree.git_dir.clone());
            // Staged, since that outlasts a commit that fails.
            self.store.stage([GIT_FOLDERS.put(&id.to_string(), &worktree.git_dir.to_string_lossy())]);
            if let Err(problem) = self.store.flush().await {
                warn!(task = id, %problem, "a task's git folder is not yet stored");
            }
        }
        Lookup::Found(worktree)
    }
}

fn place_of(worktree: Worktree, known: &Place) -> Place {
    Place {
        checkout: worktree.root.to_string_lossy().into(),
        branch: worktree.branch.map_or_else(|| known.branch.clone(), Into::into),
        ..known.clone()
    }
}
