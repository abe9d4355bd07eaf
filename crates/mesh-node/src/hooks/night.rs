//! Sending a session back to work at the end of its turn, while a night is on.

use mesh_core::claim::Owner;
use mesh_core::session::Session;
use mesh_core::watchdog::MOST_PUSHES;
use mesh_proto::views::Viewer;
use mesh_proto::{Caller, PushReply};

use super::Hooks;
use crate::Result;

impl Hooks {
    /// What a session whose turn is ending should go back to. It is empty unless a night is on.
    pub async fn push(&self, caller: Caller) -> Result<PushReply> {
        let owner = self.sessions.enter(&caller).await?;
        let Some(session) = self.sessions.record(&owner.session.name).filter(|session| !session.finished) else {
            return Ok(PushReply::default());
        };
        let Some(reply) = self.mesh.view(Some(&owner), |view| self.work_left(view, &owner, &session)) else {
            return Ok(PushReply::default());
        };
        // The turn ended well, and goes on without ever being idle.
        self.sessions.update(&session.name, Session::forget_limit);
        self.sessions.count_push(&session);
        Ok(reply)
    }

    fn work_left(&self, view: &Viewer<'_>, owner: &Owner, session: &Session) -> Option<PushReply> {
        let (_, night) = view.board.night(&owner.place.repo, view.wall_time)?;
        if session.pushes_in(night) >= MOST_PUSHES {
            return None;
        }

        let held = view.board.ledger.tasks().held();
        let own = held.filter(|task| task.held_by().is_some_and(|holder| view.is_ours(&holder.owner)));
        let tasks: Vec<_> = own.map(|task| view.task(task)).collect();
        // A supervisor's worker is there for its task alone.
        let order = if view.board.is_supervised(&owner.session) { String::new() } else { night.message.clone() };

        let has_work = !tasks.is_empty() || !order.is_empty() || self.inbox.has_unread(&session.name);
        has_work.then_some(PushReply { goes_on: true, order, tasks })
    }
}
