//! Handing a task's brief to an agent's session that is idle.

use mesh_core::address::Addressee;
use mesh_core::claim::Owner;
use mesh_core::ledger::{Command, Obstacle, TaskChange};
use mesh_core::limits;
use mesh_core::problem::Problem;
use mesh_core::session::{SessionId, SessionState};
use mesh_core::task::Task;
use mesh_core::watchdog::Asker;
use mesh_proto::views::Viewer;
use mesh_proto::{Caller, OfferRequest, TaskReply};

use super::{Tasks, find, reply};
use crate::Result;

enum Choice {
    Session(SessionId, Box<mesh_proto::Session>),
    Nobody(Box<TaskReply>),
}

impl Tasks {
    pub async fn offer(&self, mut request: OfferRequest) -> Result<TaskReply> {
        let caller = request.caller.take().unwrap_or_default();
        Problem::check_length("the brief", &request.brief, limits::MESSAGE_BYTES)?;
        self.mesh.check_may_grant(&caller).await?;
        let owner = self.sessions.enter(&caller).await?;
        self.mesh.settle().await;
        self.mesh.sync(caller.timeout()).await?;

        let (to, recipient) = match self.mesh.view(Some(&owner), |view| self.choose(view, &caller, &request))? {
            Choice::Session(to, recipient) => (to, recipient),
            Choice::Nobody(refusal) => return Ok(TaskReply { gaps: self.mesh.gaps(&caller), ..*refusal }),
        };
        let change = TaskChange::Offer(to.clone());
        let offer = Command::ChangeTask { by: owner.session.clone(), id: request.id, change };
        let offered = self.commit(&caller, &owner, offer).await?;

        let from = self.mesh.address(&owner.session);
        self.mail.post(from.clone(), to.clone(), request.brief).await?;
        let not_woken = self.nudges.wake(&to, &from, Asker::Session, false).await.err();
        Ok(TaskReply { recipient: Some(*recipient), not_woken, ..offered })
    }

    /// The session that is named, or of those that could take the task the one that has been idle longest.
    fn choose(&self, view: &Viewer<'_>, caller: &Caller, request: &OfferRequest) -> Result<Choice> {
        let task = find(view, caller, request.id)?;
        let mut candidates = match request.session.as_str() {
            "" => agents_in(view, &task.repo),
            address => vec![view.board.find_session(address, view.wall_time)?],
        };
        candidates.sort_by_key(|candidate| candidate.session.state_since);

        let mut reasons = Vec::new();
        for candidate in candidates {
            let Some(reason) = self.objection(view, task, &candidate) else {
                let shown = view.session(&candidate.id.node, &candidate.session, Some(&caller.repo));
                return Ok(Choice::Session(candidate.id, Box::new(shown)));
            };
            if !reasons.contains(&reason) {
                reasons.push(reason);
            }
        }
        if reasons.is_empty() {
            reasons.push("no agent session works in this repository".to_owned());
        }
        Ok(Choice::Nobody(Box::new(TaskReply { task: Some(view.whole_task(task)), reasons, ..reply("refused") })))
    }

    /// Why a session cannot be offered `task`.
    fn objection(&self, view: &Viewer<'_>, task: &Task, Addressee { id, session }: &Addressee) -> Option<String> {
        let ledger = view.board.ledger;
        let who = ledger.address(id);
        let Some(place) = session.place_in(&task.repo) else {
            return Some(format!("{who} does not work in this repository"));
        };

        let owner = Owner { session: id.clone(), place: place.clone(), whole_checkout: false };
        match ledger.obstacle(task, &self.take_request(&owner, false)) {
            Some(Obstacle::Declined) => return Some(format!("{who} has declined it")),
            Some(obstacle) => return Some(format!("task {} {}", task.id, view.obstacle(task, &obstacle))),
            None => {}
        }
        match view.board.session_state(&id.node, session) {
            SessionState::Idle if session.holding_limit().is_some() => {
                return Some(format!("{who} has met a usage limit"));
            }
            SessionState::Idle => {}
            SessionState::Unknown => return Some(format!("{who} has no hooks that could say that it is idle")),
            state => return Some(format!("{who} is {}", state.as_str())),
        }

        let mut held = ledger.tasks().held();
        if let Some(other) = held.find(|other| other.held_by().is_some_and(|holder| holder.owner.session == *id)) {
            return Some(format!("{who} holds task {}", other.id));
        }
        let offered = ledger.tasks().iter().find(|other| other.id != task.id && other.offered.as_ref() == Some(id))?;
        Some(format!("{who} has yet to answer the offer of task {}", offered.id))
    }
}

fn agents_in(view: &Viewer<'_>, repo: &str) -> Vec<Addressee> {
    let agents = view.board.bulletin.sessions().filter(|(_, session)| {
        !session.client.is_empty() && session.state != SessionState::Dead && session.place_in(repo).is_some()
    });
    let agents = agents.map(|(node, session)| Addressee {
        id: SessionId { node, name: session.name.clone() },
        session: session.clone(),
    });
    agents.collect()
}
