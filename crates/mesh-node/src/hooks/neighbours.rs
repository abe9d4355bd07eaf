//! Who else is at work where a tool is about to write: other checkouts, other sessions in this one, other subagents.

use mesh_core::claim::{Owner, Targets};
use mesh_core::session::{Name, Session, SessionState};
use mesh_core::target::Target;
use mesh_core::writings::{Writer, Writing};
use mesh_proto::views::Viewer;
use mesh_proto::{Caller, Footprint, InspectReply, InspectRequest, LineFootprint, Path, SessionPaths, SubagentOverlap};
use tokio::time::timeout;

use super::Hooks;
use crate::Result;

/// How many overlaps with other subagents one event names.
const MOST_OVERLAPS: usize = 32;

impl Hooks {
    pub async fn inspect(&self, request: InspectRequest) -> Result<InspectReply> {
        let caller = request.caller.unwrap_or_default();
        let owner = self.sessions.enter_from_hook(&caller).await?;
        let paths = Path::read_all(request.paths);
        // The report that follows names what has not arrived by then.
        let _settled = timeout(caller.timeout() / 4, self.mesh.settle()).await;

        let mut uncommitted = self.footprints.uncommitted_by_session(&caller.checkout);
        if !paths.is_empty() {
            uncommitted
                .values_mut()
                .for_each(|written| written.retain(|file| paths.iter().any(|path| path.overlaps(file))));
        }
        let own = Path::all(&uncommitted.remove(&owner.session.name).unwrap_or_default());

        let (rivals, neighbours) = self.mesh.view(Some(&owner), |view| {
            let is_live_agent = |session: &&Session| session.state != SessionState::Dead && !session.client.is_empty();
            let others = view.board.bulletin.sessions_of(view.board.me).filter(is_live_agent);
            let neighbour = |session: &Session| {
                let written = uncommitted.remove(&session.name).unwrap_or_default();
                let is_here = session.places.first().is_some_and(|place| place.checkout == owner.place.checkout);
                let listed = SessionPaths { session: session.name.to_string(), paths: Path::all(&written) };
                (session.name != owner.session.name && (is_here || !written.is_empty())).then_some(listed)
            };
            (rivals(view, &owner, &paths), others.filter_map(neighbour).collect::<Vec<_>>())
        });

        let writers = neighbours.iter().filter(|neighbour| !paths.is_empty() && !neighbour.paths.is_empty());
        let writers: Vec<Name> = writers.map(|neighbour| neighbour.session.as_str().into()).collect();
        let neighbours_lines = self.writings.lock().lines_only_of(&writers, &owner.session.name);

        let node = self.mesh.ledger().node_name(&owner.session.node);
        let here = Footprint { node, checkout: caller.checkout, branch: caller.branch, ..Footprint::default() };
        Ok(InspectReply { rivals, neighbours, own, neighbours_lines, here: Some(here) })
    }

    /// Remembers that `writer` edits or claims `paths`, and returns where other subagents of its session do too.
    pub(super) fn note_writings(&self, writer: &Writer, paths: &[Target], is_claim: bool) -> Vec<SubagentOverlap> {
        let overlaps = self.subagent_overlaps(writer, paths);
        let at = self.clock.steady();
        let mut writings = self.writings.lock();
        for path in paths {
            writings.note(Writing { writer: writer.clone(), path: path.clone(), is_claim, at });
        }
        overlaps
    }

    pub(super) fn subagent_overlaps(&self, writer: &Writer, paths: &[Target]) -> Vec<SubagentOverlap> {
        let now = self.clock.steady();
        let writings = self.writings.lock();
        let theirs = paths.iter().flat_map(|path| writings.of_other_subagents(writer, path, now));
        let shown = |writing: &Writing| SubagentOverlap {
            path: writing.path.path().to_owned(),
            subagent: writing.writer.subagent.clone(),
            claimed: writing.is_claim,
        };
        theirs.take(MOST_OVERLAPS).map(shown).collect()
    }
}

pub(super) fn writer(caller: &Caller, owner: &Owner) -> Writer {
    let subagent = caller.agent.as_ref().map(|agent| agent.subagent.clone()).unwrap_or_default();
    Writer { checkout: caller.checkout.clone(), session: owner.session.name.clone(), subagent }
}

/// Branches that are not checked out are left out, since nobody is working on them.
fn rivals(view: &Viewer<'_>, owner: &Owner, paths: &[Target]) -> Vec<LineFootprint> {
    let targets = Targets::of_paths(owner.place.repo.clone(), paths.to_vec());
    let all = view.board.bulletin.footprints_over(&targets);
    let others = all.filter(|(node, theirs)| !theirs.place.checkout.is_empty() && !theirs.is_where(node, owner));
    let is_asked = |theirs: &Target| paths.iter().any(|path| path.overlaps(theirs));
    others.map(|(node, theirs)| view.line_footprint(&node, theirs, is_asked)).collect()
}
