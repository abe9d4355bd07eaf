//! Tasks that come along when a node joins a mesh, or a backup is restored.

use std::collections::BTreeMap;

use crate::claim::Targets;
use crate::event::Event;
use crate::ids::{ClaimId, NodeId};
use crate::ledger::Ledger;
use crate::level::{self, Level};
use crate::task::{Stage, Task, renumbered_source};

impl Ledger {
    /// Safe to repeat. A task keeps its number if the mesh has not given it. Returns the targets of the claims of taken ones.
    pub(in crate::ledger) fn import_tasks(
        &mut self,
        node: NodeId,
        brought: &[Task],
        rules: Level,
    ) -> BTreeMap<ClaimId, Targets> {
        let known: BTreeMap<_, _> = self.tasks.iter().map(|task| (task.key, task.id)).collect();
        let last_known = self.tasks.last;
        let mut numbered = |task: &Task| {
            self.tasks.last = task.id.max(self.tasks.last + 1);
            self.tasks.last
        };
        let ids: BTreeMap<_, _> = brought
            .iter()
            .map(|task| (task.id, known.get(&task.key).copied().unwrap_or_else(|| numbered(task))))
            .collect();
        if rules > level::FIRST {
            for theirs in brought {
                if let Some(ours) = known.get(&theirs.key).and_then(|id| self.tasks.get(*id)).cloned() {
                    self.merge_task(&ours, theirs);
                }
            }
        }
        let mut claims = BTreeMap::new();
        for former in brought.iter().filter(|task| !known.contains_key(&task.key)) {
            let mut task = Task { id: ids[&former.id], ..former.clone() };
            task.spec.after = former.spec.after.iter().filter_map(|id| ids.get(id).copied()).collect();
            task.parent = former.parent.and_then(|id| ids.get(&id).copied());
            task.children = former.children.iter().filter_map(|id| ids.get(id).copied()).collect();
            task.source = renumbered_source(&former.source, |id| ids.get(&id).copied());
            // A parent that is new as well brings its own list of children.
            if task.parent.is_some_and(|id| id <= last_known) {
                self.tasks.link_to_parent(&task);
            }
            task.holder.iter_mut().for_each(|holder| holder.owner.session.node = node);
            let rival = self.rival_of(&task);
            if let Some(holder) = task.held_by().cloned() {
                claims.insert(holder.claim, task.targets());
                if let Some(rival) = rival {
                    let what =
                        format!("went back to draft, as it overlaps task {rival} of the mesh that its node joined");
                    self.record(self.task_event(&task, &holder.owner.session, "task_dropped", &what).told());
                    task.stage = Stage::Draft;
                }
            }
            if task.id != former.id && !task.is_closed() {
                let text = format!("task {} of {} is now task {}", former.id, self.node_name(&node), task.id);
                let event = Event::new(self.at, "task_renumbered", text);
                self.record(match task.held_by() {
                    Some(holder) => event.of(&holder.owner.session, &task.repo, &task.id.to_string()).told(),
                    None => Event { repo: task.repo.clone(), subject: task.id.to_string(), ..event },
                });
            }
            self.hold_task(task);
        }
        // A merge may have closed a parent's last open child.
        for parent in brought.iter().filter_map(|task| ids.get(&task.parent?)) {
            self.close_with_children(*parent);
        }
        claims
    }
}
