//! What a shell command turned out to write, as the file watcher saw it.

use std::collections::BTreeSet;
use std::time::Duration;

use mesh_core::claim::Owner;
use mesh_core::session::{Name, SessionState};
use mesh_core::target::Target;
use mesh_core::text::clip;
use mesh_core::writings::{Command, Writer};
use mesh_proto::{Caller, Claim, CommandEndReply, CommandEndRequest, Objection, Path};

use super::neighbours::writer;
use super::{Hooks, MADE_EDIT_SHOWS_WITHIN};
use crate::Result;

const ID_BYTES: usize = 200;
const MOST_CHECKOUTS: usize = 3;

impl Hooks {
    pub(super) async fn begin_command(&self, caller: &Caller, owner: &Owner, id: &str) {
        let began = self.clock.steady();
        let mark = self.footprints.mark(caller.timeout() / 4).await;
        let id = clip(id, ID_BYTES).into_owned();
        self.writings.lock().begin(Command { writer: writer(caller, owner), id, began, ended: None, mark });
    }

    pub async fn end_command(&self, request: CommandEndRequest) -> Result<CommandEndReply> {
        let caller = request.caller.unwrap_or_default();
        let owner = self.sessions.enter_from_hook(&caller).await?;
        let id = clip(&request.command, ID_BYTES);
        let Some(command) = self.writings.lock().end(&owner.session.name, &id, self.clock.steady()) else {
            return Ok(CommandEndReply::default());
        };
        let timeout = caller.timeout() / 8;
        let (mut paths, is_complete) = self.written_by(&command, &caller.checkout, timeout).await;

        let shared = Path::read_all(request.shared);
        let snapshot = self.mesh.snapshot();
        let objections_to = |paths: &[Target]| self.objections_to_writes(&snapshot, &caller, &owner, paths, &shared);
        let mut objections = objections_to(&paths);
        let theirs = self.held_by_busy_neighbours(&command, &objections);
        objections.retain(|objection| !theirs.contains(&objection.path));
        paths.retain(|path| !theirs.contains(path.path()));

        let overflowed = !is_complete && !objections_to(&[Target::folder("")]).is_empty();
        let subagents = self.subagent_overlaps(&writer(&caller, &owner), &paths);
        self.footprints.note_writes(&owner, paths, MADE_EDIT_SHOWS_WITHIN);

        let mut strays = Vec::new();
        for checkout in request.other_checkouts.iter().take(MOST_CHECKOUTS) {
            let (paths, _) = self.written_by(&command, checkout, timeout).await;
            strays.extend(paths.iter().map(|path| format!("{checkout}/{}", path.path())));
        }
        Ok(CommandEndReply { objections, overflowed, subagents, strays })
    }

    /// The files that were written in `checkout` while `command` ran, and whether those are all.
    ///
    /// The watcher does not say who wrote a file. What someone else announced meanwhile is taken to be theirs.
    async fn written_by(&self, command: &Command, checkout: &str, timeout: Duration) -> (Vec<Target>, bool) {
        let written = self.footprints.written_since(command.mark, checkout, timeout).await;
        let writer = Writer { checkout: checkout.to_owned(), ..command.writer.clone() };
        let writings = self.writings.lock();
        let announced: BTreeSet<&Target> = writings.edited_by_others(&writer, command.began).into_iter().collect();

        let paths = written.files.iter().map(|file| Target::file(file)).filter(|path| !announced.contains(path));
        (paths.collect(), written.is_complete)
    }

    /// The paths whose holder was running a command in the same checkout too, and so most likely wrote them itself.
    fn held_by_busy_neighbours(&self, command: &Command, objections: &[Objection]) -> BTreeSet<String> {
        let beside = self.writings.lock().beside(command);
        let is_in_tool =
            |name: &Name| self.sessions.record(name).is_some_and(|session| session.state == SessionState::InTool);
        let busy = beside.iter().filter(|other| other.ended.is_some() || is_in_tool(&other.writer.session));
        let busy: BTreeSet<&str> = busy.map(|other| other.writer.session.as_str()).collect();

        let node = self.mesh.ledger().node_name(&self.mesh.me());
        let is_busy = |claim: &Claim| claim.node == node && busy.contains(claim.session.as_str());
        let held = objections.iter().filter(|objection| objection.claim.as_ref().is_some_and(is_busy));
        held.map(|objection| objection.path.clone()).collect()
    }
}
