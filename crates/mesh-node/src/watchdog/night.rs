//! Sending a session back to work at the end of its turn, while a night is on.

use std::sync::Arc;

use mesh_core::session::{Name, Session};
use mesh_core::task::Task;
use mesh_core::watchdog::MOST_PUSHES;
use mesh_proto::{Caller, PushReply};

use crate::Result;
use crate::node::Node;

impl Node {
    /// What a session whose turn is ending should go back to. It is empty unless a night is on.
    pub async fn push(&self, caller: Caller) -> Result<PushReply> {
        let owner = self.enter(&caller).await?;
        let name = &owner.session.name;
        let Some(session) = self.own_session(name).filter(|session| !session.finished) else {
            return Ok(PushReply::default());
        };
        let reply = self.view(Some(&owner), |view| {
            let night = view.board.night(&caller.repo, view.wall_time).map(|(_, night)| night);
            let night = night.filter(|night| session.pushes_in(night) < MOST_PUSHES)?;
            let is_ours = |task: &&Arc<Task>| task.held_by().is_some_and(|holder| view.is_ours(&holder.owner));
            let tasks: Vec<_> = view.board.ledger.tasks().held().filter(is_ours).map(|task| view.task(task)).collect();
            // A supervisor's worker is there for its task alone.
            let order = if view.board.is_supervised(&owner.session) { String::new() } else { night.message.clone() };
            (!tasks.is_empty() || !order.is_empty() || self.inbox.has_unread(name)).then_some(PushReply {
                goes_on: true,
                order,
                tasks,
            })
        });
        if reply.is_some() {
            self.count_push(name, &session);
        }
        Ok(reply.unwrap_or_default())
    }

    pub(super) fn count_push(&self, name: &Name, session: &Session) {
        let night =
            self.view(None, |view| Some(view.board.night(&session.places.first()?.repo, view.wall_time)?.1.clone()));
        if let Some(night) = night {
            self.amend_session(name, |session| session.pushes = (night.added, session.pushes_in(&night) + 1));
        }
    }
}
