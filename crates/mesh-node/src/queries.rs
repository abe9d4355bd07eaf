//! Questions that the node answers from what it already knows.

use std::sync::Arc;
use std::time::Duration;

use mesh_core::board::Contact;
use mesh_core::claim::Owner;
use mesh_core::guard::{Guard, Objection};
use mesh_core::target::Target;
use mesh_proto::views::Viewer;
use mesh_proto::{
    BoardReply, BoardRequest, Caller, Event, EventsRequest, GuardReply, GuardRequest, Path, WhoReply, WhoRequest,
};

use crate::node::{Lens, Node};
use crate::service::Outlet;
use crate::{Result, tasks};

/// A node that has just started waits this long to hear from the others before it answers without them.
const SETTLING: Duration = Duration::from_millis(1_500);
const FIRST_SURVEY: Duration = Duration::from_secs(2);
/// A watched board is sent at most this often.
const FRAME: Duration = Duration::from_millis(100);

impl Node {
    pub async fn settle(&self) {
        let life = self.life();
        let left = SETTLING.saturating_sub(mesh_os::now().since(life.wire.began));
        let has_heard_all = |view: &Viewer<'_>| {
            let board = &view.board;
            board.ledger_is_current
                && board.ledger.members().keys().all(|member| board.contact(member) == Contact::Current)
        };
        if !left.is_zero() && life.shutout().is_none() {
            self.within(left, || self.view(None, has_heard_all)).await;
        }
    }

    /// Who asks, once there is something to tell them.
    async fn reader(&self, caller: &Caller) -> Result<Owner> {
        let owner = self.recognise(caller).await?;
        self.settle().await;
        self.within(FIRST_SURVEY, || !self.footprints.is_unread(&caller.checkout)).await;
        Ok(owner)
    }

    /// Every reason why what `caller` is shown may lack something.
    pub fn gaps(&self, caller: &Caller, all_repos: bool) -> Vec<String> {
        self.gaps_through(|contact| contact, caller, all_repos)
    }

    fn gaps_through(&self, lens: Lens, caller: &Caller, all_repos: bool) -> Vec<String> {
        let mut gaps: Vec<_> = self.estrangement(caller).map(|problem| problem.message).into_iter().collect();
        gaps.extend(self.view_through(lens, None, |view| view.board.gaps((!all_repos).then_some(&caller.repo))));
        gaps.extend(self.fork_warnings());
        if self.life().carry.lock().is_some() {
            gaps.push("what this node held before it joined has yet to be entered".into());
        }
        gaps
    }

    /// The same for an answer that lists footprints, which a checkout lacks until it has been read once.
    fn gaps_of_reader(&self, lens: Lens, caller: &Caller, all_repos: bool) -> Vec<String> {
        let unread = self.footprints.is_unread(&caller.checkout);
        let unread = unread.then(|| format!("{} is still being read", caller.checkout));
        self.gaps_through(lens, caller, all_repos).into_iter().chain(unread).collect()
    }

    fn board_for(&self, lens: Lens, caller: &Caller, owner: &Owner, all_repos: bool) -> BoardReply {
        let gaps = self.gaps_of_reader(lens, caller, all_repos);
        self.view_through(lens, Some(owner), |view| {
            let (board, probe) = (view.whole((!all_repos).then_some(&caller.repo), gaps), tasks::probe(owner, false));
            BoardReply {
                tasks: board.tasks.into_iter().map(|task| tasks::judged(view, &probe, task)).collect(),
                ..board
            }
        })
    }

    pub async fn board(&self, request: BoardRequest) -> Result<BoardReply> {
        let caller = request.caller.unwrap_or_default();
        Ok(self.board_for(|contact| contact, &caller, &self.reader(&caller).await?, request.all_repos))
    }

    pub async fn watch_board(self: Arc<Self>, request: BoardRequest, outlet: Outlet<BoardReply>) -> Result<()> {
        let caller = request.caller.unwrap_or_default();
        let (owner, mut shown) = (self.reader(&caller).await?, None);
        let mut changed = self.journal.changed.subscribe();
        loop {
            let board = |lens| self.board_for(lens, &caller, &owner, request.all_repos);
            let ageless = (!request.ticks).then(|| board(Contact::ageless).ageless());
            if request.ticks || ageless != shown {
                shown = ageless;
                outlet.send(board(|contact| contact)).await;
            }
            tokio::time::sleep(FRAME).await;
            drop(tokio::time::timeout(Duration::from_secs(1), changed.changed()).await);
        }
    }

    pub async fn who(&self, request: WhoRequest) -> Result<WhoReply> {
        let caller = request.caller.unwrap_or_default();
        let targets = request.targets.unwrap_or_default().read(&caller.repo)?;
        let (owner, gaps) = (self.reader(&caller).await?, self.gaps_of_reader(|contact| contact, &caller, false));
        Ok(self.view(Some(&owner), |view| {
            let mut claims = view.board.stand_ins(&targets, None);
            claims.retain(|stand_in| view.board.claim(&stand_in.claim.id).is_none());
            claims.extend(view.board.claims_over(&targets));
            let claims = claims.into_iter().map(|listed| view.claim(listed)).collect();
            WhoReply { claims, footprints: view.footprints_over(&targets), gaps }
        }))
    }

    pub async fn guard(&self, request: GuardRequest) -> Result<GuardReply> {
        let caller = request.caller.unwrap_or_default();
        let owner = self.reader(&caller).await?;
        let objections =
            self.objections(&caller, &owner, &Path::read_all(request.paths), &Path::read_all(request.shared));
        let session = self.life().ledger.ledger().address(&owner.session);
        Ok(GuardReply { objections, gaps: self.gaps(&caller, false), session })
    }

    pub fn objections(
        &self,
        caller: &Caller,
        owner: &Owner,
        paths: &[Target],
        shared: &[Target],
    ) -> Vec<mesh_proto::Objection> {
        let first_changed = self.footprints.first_changed(&caller.checkout, paths);
        self.view(Some(owner), |view| {
            let guard = Guard::new(&view.board, owner, caller.session.is_empty() && caller.agent.is_none(), shared);
            let about = |(path, first): (&Target, Option<u64>)| {
                guard
                    .objections(path, first)
                    .into_iter()
                    .map(|objection| shown(view, path, &objection))
                    .collect::<Vec<_>>()
            };
            paths.iter().zip(first_changed).flat_map(about).collect()
        })
    }

    pub async fn events(self: Arc<Self>, request: EventsRequest, outlet: Outlet<Event>) -> Result<()> {
        self.settle().await;
        self.copy_events(&self.life());
        let span = request.since_ms.map_or(Duration::MAX, Duration::from_millis);
        let (mut lines, mut next) = self.journal.history(span).await?;
        loop {
            for line in lines {
                if request.repo.is_empty() || line.event.repo.is_empty() || *line.event.repo == *request.repo {
                    outlet.send(Event::of(&line.event, line.node)).await;
                }
            }
            if !request.follow {
                return Ok(());
            }
            lines = self.until(|| Some(self.journal.follow(&mut next)).filter(|lines| !lines.is_empty())).await;
        }
    }
}

fn shown(view: &Viewer<'_>, path: &Target, objection: &Objection<'_>) -> mesh_proto::Objection {
    let (claim, footprint) = match objection {
        Objection::Footprint(node, footprint) => {
            (None, Some(view.footprint(node, footprint, |theirs| theirs.overlaps(path))))
        }
        Objection::Held(listed)
        | Objection::HeldSince(listed)
        | Objection::OutOfScope(listed)
        | Objection::Lost(listed)
        | Objection::Advisory(listed) => (Some(view.claim(*listed)), None),
    };
    let (path, kind) = (path.path().to_owned(), objection.kind().to_owned());
    mesh_proto::Objection { path, kind, refuses: objection.refuses(), claim, footprint }
}
