//! Handing a task's brief to a resident session that is idle.

use std::sync::Arc;

use mesh_core::claim::Owner;
use mesh_core::ledger::{Command, Obstacle, TaskChange};
use mesh_core::limits;
use mesh_core::problem::Problem;
use mesh_core::session::{Session, SessionId, SessionState};
use mesh_core::task::Task;
use mesh_core::watchdog::Asker;
use mesh_proto::views::Viewer;
use mesh_proto::{OfferRequest, TaskReply};

use super::{find, taking};
use crate::node::Node;
use crate::{Result, sessions};

/// Why `session` cannot be offered `task`.
fn objection(view: &Viewer<'_>, task: &Task, id: &SessionId, session: &Session) -> Option<String> {
    let (ledger, state) = (view.board.ledger, view.board.session_state(&id.node, session));
    let who = ledger.address(id);
    let Some(place) = session.place_in(&task.repo) else {
        return Some(format!("{who} does not work in this repository"));
    };
    let is_theirs = |other: &&Arc<Task>| other.held_by().is_some_and(|holder| holder.owner.session == *id);
    let is_promised = |other: &&Arc<Task>| other.id != task.id && other.offered.as_ref() == Some(id);
    let owner = Owner { session: id.clone(), place: place.clone(), whole_checkout: false };
    match ledger.obstacle(task, &taking::probe(&owner, false)) {
        Some(Obstacle::Declined) => Some(format!("{who} has declined it")),
        Some(obstacle) => Some(format!("task {} {}", task.id, view.obstacle(task, &obstacle))),
        None if state == SessionState::Unknown => Some(format!("{who} has no hooks that could say that it is idle")),
        None if state != SessionState::Idle => Some(format!("{who} is {}", state.as_str())),
        None if let Some(held) = ledger.tasks().held().find(is_theirs) => Some(format!("{who} holds task {}", held.id)),
        None => ledger
            .tasks()
            .iter()
            .find(is_promised)
            .map(|other| format!("{who} has yet to answer the offer of task {}", other.id)),
    }
}

impl Node {
    pub async fn offer_task(self: Arc<Self>, request: OfferRequest) -> Result<TaskReply> {
        let caller = request.caller.unwrap_or_default();
        Problem::check_length("the brief", &request.brief, limits::MESSAGE_BYTES)?;
        self.check_may_grant(&caller).await?;
        let owner = self.enter(&caller).await?;
        self.settle().await;
        self.sync(caller.patience()).await?;
        let chosen = self.view(Some(&owner), |view| {
            let task = find(view, &caller, request.id)?;
            let mut candidates = match request.session.is_empty() {
                false => vec![sessions::addressed(view, &request.session)?],
                true => {
                    let agents = view.board.bulletin.sessions().filter(|(_, session)| {
                        !session.client.is_empty()
                            && session.state != SessionState::Dead
                            && session.place_in(&task.repo).is_some()
                    });
                    agents
                        .map(|(node, session)| (SessionId { node, name: session.name.clone() }, session.clone()))
                        .collect()
                }
            };
            candidates.sort_by_key(|(_, session)| session.state_since);
            let mut reasons = Vec::new();
            for (id, session) in candidates {
                match objection(view, task, &id, &session) {
                    None => return Ok(Ok((view.session(&id.node, &session, Some(&caller.repo)), id))),
                    Some(reason) => reasons.extend(Some(reason).filter(|reason| !reasons.contains(reason))),
                }
            }
            reasons.extend(reasons.is_empty().then(|| "no agent session works in this repository".to_owned()));
            let task = Some(view.whole_task(task));
            Result::<_>::Ok(Err(TaskReply { outcome: "refused".into(), task, reasons, ..TaskReply::default() }))
        })?;
        let (recipient, to) = match chosen {
            Ok(chosen) => chosen,
            Err(refused) => return Ok(TaskReply { gaps: self.gaps(&caller, false), ..refused }),
        };
        let offer =
            Command::ChangeTask { by: owner.session.clone(), id: request.id, change: TaskChange::Offer(to.clone()) };
        let reply = self.commit_task(&caller, &owner, offer).await?;
        let from = self.life().ledger.ledger().address(&owner.session);
        self.post(from.clone(), to.clone(), request.brief).await?;
        let not_woken = self.wake(&to, &from, Asker::Session, false).await.err();
        Ok(TaskReply { recipient: Some(recipient), not_woken, ..reply })
    }
}
