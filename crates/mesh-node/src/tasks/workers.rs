//! What a task's process asks about its worker, to tell one that is busy from one that hangs.

use mesh_core::claim::Targets;
use mesh_core::local_session::LocalSession;
use mesh_core::merge_queue::SEAT;
use mesh_core::problem::Problem;
use mesh_core::session::Name;
use mesh_core::task;
use mesh_proto::{Caller, Path, WorkerReply};

use super::{Tasks, find};
use crate::Result;

impl Tasks {
    pub async fn worker(&self, caller: Caller) -> Result<WorkerReply> {
        let name = Name::from(caller.session.as_str());
        let not_a_worker = || Problem::usage("that session is not a task's", "ask as the session task-ID");
        let id = task::id_of_seat(&name).ok_or_else(not_a_worker)?;
        let owner = self.sessions.enter_unless_looking(&caller).await?;
        let hook_mark = self.sessions.local(&name, |local| local.reported.0).unwrap_or_default();

        let snapshot = self.mesh.snapshot();
        // An agent's claims end with its session, just before its changes are committed. It is read second, since a
        // claim goes onto this list before it leaves the board.
        let suspended = self.sessions.local(&name, LocalSession::suspended).unwrap_or_default();

        snapshot.view(Some(&owner), |view| {
            let held = view
                .board
                .local_claims()
                .filter(|listed| listed.claim.owner.session == owner.session && listed.blocks());
            let claims =
                held.map(|listed| listed.claim).chain(suspended.exclusive.iter().map(|request| &request.claim));
            let scope = claims.filter(|claim| claim.scope).flat_map(|claim| Path::all(&claim.targets.paths)).collect();

            let seat = Targets { seats: vec![SEAT.into()], repo: owner.place.repo.clone(), ..Targets::default() };
            let mut queue = view.board.ledger.grants().overlapping(&seat);
            let is_landing = queue.any(|grant| grant.claim.owner.session == owner.session && grant.is_leased());
            Ok(WorkerReply { task: Some(view.task(find(view, &caller, id)?)), hook_mark, is_landing, scope })
        })
    }
}
