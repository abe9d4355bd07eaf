//! What a shell command turned out to write, as the file watcher saw it.

use mesh_core::claim::Owner;
use mesh_core::target::Target;
use mesh_core::text::clip;
use mesh_core::writings::Command;
use mesh_proto::{Caller, CommandEndReply, CommandEndRequest, Path};

use super::neighbours::writer;
use super::{Hooks, MADE_EDIT_SHOWS_WITHIN};
use crate::Result;

const ID_BYTES: usize = 200;

impl Hooks {
    pub(super) async fn begin_command(&self, caller: &Caller, owner: &Owner, id: &str) {
        let began = self.clock.steady();
        let mark = self.footprints.mark(caller.timeout() / 4).await;
        let id = clip(id, ID_BYTES).into_owned();
        self.writings.lock().begin(Command { session: owner.session.name.clone(), id, began, mark });
    }

    pub async fn end_command(&self, request: CommandEndRequest) -> Result<CommandEndReply> {
        let caller = request.caller.unwrap_or_default();
        let owner = self.sessions.enter_from_hook(&caller).await?;
        let Some(command) = self.writings.lock().end(&owner.session.name, &clip(&request.command, ID_BYTES)) else {
            return Ok(CommandEndReply::default());
        };
        let written = self.footprints.written_since(command.mark, &caller.checkout, caller.timeout() / 4).await;

        // The watcher does not say who wrote a file. What a neighbour announced meanwhile is taken to be theirs.
        let writer = writer(&caller, &owner);
        let mut paths: Vec<Target> = written.files.iter().map(|file| Target::file(file)).collect();
        let announced: Vec<Target> =
            self.writings.lock().edited_by_others(&writer, command.began).into_iter().cloned().collect();
        paths.retain(|path| !announced.contains(path));

        let shared = Path::read_all(request.shared);
        let objections = self.objections_to_writes(&self.mesh.snapshot(), &caller, &owner, &paths, &shared);
        let subagents = self.subagent_overlaps(&writer, &paths);
        self.footprints.note_writes(&owner, paths, MADE_EDIT_SHOWS_WITHIN);
        Ok(CommandEndReply { objections, overflowed: !written.is_complete, subagents })
    }
}
