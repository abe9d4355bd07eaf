//! Questions that the node answers from what it already knows. Each answer and its gaps come from one snapshot.

use std::sync::Arc;
use std::time::Duration;

use mesh_core::claim::Owner;
use mesh_core::guard::{Guard, Objection};
use mesh_core::ledger::{Denial, Obstacle, TakeRequest};
use mesh_core::target::Target;
use mesh_core::task::{Stage, Status};
use mesh_proto::views::Viewer;
use mesh_proto::{
    BoardReply, BoardRequest, Caller, Event, EventsRequest, GuardReply, GuardRequest, LinesReply, Path, WhoReply,
    WhoRequest,
};

use crate::changes::Topic;
use crate::footprints::{Footprints, MORE_WATCHES};
use crate::journal::{Excerpt, Journal};
use crate::local_claims::new_claim_id;
use crate::membership::{Mesh, Snapshot};
use crate::reply_stream::ReplyStream;
use crate::sessions::Sessions;
use crate::views::off_workers;
use crate::{Result, refusals};

const FIRST_SURVEY_WITHIN: Duration = Duration::from_secs(2);
/// A watched board is sent at most this often.
const FRAME: Duration = Duration::from_millis(100);
/// A board shows ages and what has run out, so time alone changes it.
const REFRESH: Duration = Duration::from_secs(1);

pub(crate) struct Queries {
    mesh: Arc<Mesh>,
    journal: Arc<Journal>,
    sessions: Arc<Sessions>,
    footprints: Arc<Footprints>,
}

impl Queries {
    pub fn new(
        mesh: &Arc<Mesh>,
        journal: &Arc<Journal>,
        sessions: &Arc<Sessions>,
        footprints: &Arc<Footprints>,
    ) -> Self {
        Self {
            mesh: mesh.clone(),
            journal: journal.clone(),
            sessions: sessions.clone(),
            footprints: footprints.clone(),
        }
    }

    pub async fn board(&self, request: BoardRequest) -> Result<BoardReply> {
        let caller = request.caller.unwrap_or_default();
        let owner = self.reader(&caller).await?;
        let is_unread = self.footprints.is_unread(&caller.checkout);
        let build = || self.board_in(&self.mesh.snapshot(), is_unread, &caller, &owner, request.all_repos);
        self.mesh.views.answer(build).await
    }

    /// Sends the board whenever more than its ages has changed, or with `ticks` whenever anything has.
    pub async fn watch_board(&self, request: BoardRequest, replies: ReplyStream<BoardReply>) -> Result<()> {
        let caller = request.caller.unwrap_or_default();
        let owner = self.reader(&caller).await?;
        let mut changes = self.mesh.subscribe(Topic::BOARD);
        let mut last_sent = None;
        loop {
            let is_unread = self.footprints.is_unread(&caller.checkout);
            let build = |snapshot: &Snapshot| self.board_in(snapshot, is_unread, &caller, &owner, request.all_repos);
            let look = || {
                let snapshot = self.mesh.snapshot();
                let board = build(&snapshot);
                // Notes and gaps say how long a member has been silent, and only then does comparing take a second board.
                let comparable = || snapshot.without_silences().map_or_else(|| board.clone(), |other| build(&other));
                let ageless = (!request.ticks).then(|| comparable().ageless());
                (board, ageless)
            };
            let (board, ageless) = self.mesh.views.watchers.look(look).await;

            if request.ticks || ageless != last_sent {
                last_sent = ageless;
                replies.send(board).await;
            }
            tokio::time::sleep(FRAME).await;
            changes.changed_or_due(Some(REFRESH)).await;
        }
    }

    pub async fn who(&self, request: WhoRequest) -> Result<WhoReply> {
        let caller = request.caller.unwrap_or_default();
        let targets = request.targets.unwrap_or_default().read(&caller.repo)?;
        let owner = self.reader(&caller).await?;

        self.look(&caller, &owner, |view, gaps| {
            let board = &view.board;
            if board.is_too_costly(&targets) {
                return Err(refusals::denied(Denial::TooCostly));
            }
            // A task whose own claim is listed, in whatever state, is not named twice.
            let tasks = board.ledger.task_holds(&targets, None).into_iter();
            let unlisted = tasks.filter(|task| board.claim(task.id()).is_none()).map(|task| board.exclusive(task));
            let claims = unlisted.chain(board.claims_over(&targets)).map(|listed| view.claim(listed)).collect();
            Ok(WhoReply { claims, footprints: view.footprints_over(&targets), gaps })
        })
        .await?
    }

    pub async fn lines(&self, caller: Caller) -> Result<LinesReply> {
        let owner = self.reader(&caller).await?;
        self.look(&caller, &owner, |view, gaps| {
            let in_repo =
                view.board.bulletin.footprints().filter(|(_, footprint)| *footprint.place.repo == *caller.repo);
            let footprints = in_repo.map(|(node, footprint)| view.line_footprint(&node, footprint, |_| true));
            LinesReply { footprints: footprints.collect(), gaps }
        })
        .await
    }

    /// Answers from the present board and its gaps.
    async fn look<T>(
        &self,
        caller: &Caller,
        owner: &Owner,
        answer: impl FnOnce(&Viewer<'_>, Vec<String>) -> T,
    ) -> Result<T> {
        let look = || {
            let is_unread = self.footprints.is_unread(&caller.checkout);
            let snapshot = self.mesh.snapshot();
            let gaps = self.gaps_in(&snapshot, is_unread, caller, false);
            snapshot.view(Some(owner), |view| answer(view, gaps))
        };
        self.mesh.views.answer(look).await
    }

    pub async fn guard(&self, request: GuardRequest) -> Result<GuardReply> {
        let caller = request.caller.unwrap_or_default();
        let owner = self.reader(&caller).await?;
        let paths = Path::read_all(request.paths);
        let shared = Path::read_all(request.shared);

        let snapshot = self.mesh.snapshot();
        Ok(GuardReply {
            // A commit may have thousands of paths. It never waits for a turn.
            objections: off_workers(|| self.objections(&snapshot, &caller, &owner, &paths, &shared)),
            gaps: self.mesh.gaps_in(&snapshot, &caller, false),
            session: self.mesh.address(&owner.session),
        })
    }

    /// What stands against `owner` changing `paths`. Everyone may change the `shared` ones.
    pub fn objections(
        &self,
        snapshot: &Snapshot,
        caller: &Caller,
        owner: &Owner,
        paths: &[Target],
        shared: &[Target],
    ) -> Vec<mesh_proto::Objection> {
        let first_changed = self.footprints.first_changed(&caller.checkout, paths);
        let is_anonymous = caller.session.is_empty() && caller.agent.is_none();
        snapshot.view(Some(owner), |view| {
            let guard = Guard::new(&view.board, owner, is_anonymous, shared);
            let mut objections = Vec::new();
            for (path, first_changed) in paths.iter().zip(first_changed) {
                objections.extend(guard.objections(path, first_changed).iter().map(|found| shown(view, path, found)));
            }
            objections
        })
    }

    pub async fn events(&self, request: EventsRequest, replies: ReplyStream<Event>) -> Result<()> {
        self.mesh.settle().await;
        self.journal.copy_from(&self.mesh.ledger());
        let span = request.since_ms.map_or(Duration::MAX, Duration::from_millis);
        let mut excerpt = self.journal.history(span, &self.mesh.views).await?;
        loop {
            let Excerpt { lines, next } = excerpt;
            for line in lines {
                if request.repo.is_empty() || line.event.repo.is_empty() || *line.event.repo == *request.repo {
                    replies.send(Event::of(&line.event, line.node)).await;
                }
            }
            if !request.follow {
                return Ok(());
            }
            excerpt = self.mesh.subscribe(&[Topic::Journal]).until(|| self.journal.since(next)).await;
        }
    }

    /// Who asks, once there is something to tell them.
    async fn reader(&self, caller: &Caller) -> Result<Owner> {
        let owner = self.sessions.enter_unless_looking(caller).await?;
        self.mesh.settle().await;
        let is_read = || !self.footprints.is_unread(&caller.checkout);
        self.mesh.subscribe(&[Topic::Checkouts]).within(FIRST_SURVEY_WITHIN, is_read).await;
        Ok(owner)
    }

    /// The gaps of an answer that lists footprints. `is_unread` must have been read before `snapshot` was taken.
    fn gaps_in(&self, snapshot: &Snapshot, is_unread: bool, caller: &Caller, all_repos: bool) -> Vec<String> {
        let mut gaps = self.mesh.gaps_in(snapshot, caller, all_repos);
        gaps.extend(is_unread.then(|| format!("{} is still being read", caller.checkout)));
        gaps
    }

    fn board_in(
        &self,
        snapshot: &Snapshot,
        is_unread: bool,
        caller: &Caller,
        owner: &Owner,
        all_repos: bool,
    ) -> BoardReply {
        let gaps = self.gaps_in(snapshot, is_unread, caller, all_repos);
        snapshot.view(Some(owner), |view| {
            let repo = (!all_repos).then_some(caller.repo.as_str());
            let mut board = view.whole(repo, gaps);
            board.warnings.extend(self.footprints.polling_notice(repo).map(|what| format!("{what}; {MORE_WATCHES}")));
            let request = TakeRequest::best_for(owner, false, new_claim_id(), view.wall_time);
            board.tasks.iter_mut().for_each(|task| add_obstacle(view, &request, task));
            board
        })
    }
}

/// Adds to a task that is on offer what would keep `request` from taking it.
pub(crate) fn add_obstacle(view: &Viewer<'_>, request: &TakeRequest, shown: &mut mesh_proto::Task) {
    let ledger = view.board.ledger;
    if let Some(task) = ledger.tasks().get(shown.id)
        && (task.stage == Stage::Ready || task.is_lost())
        && let Some(obstacle) = ledger.obstacle(task, request)
    {
        let why = view.obstacle(task, &obstacle);
        shown.awaits_claim = matches!(obstacle, Obstacle::Claim(_) | Obstacle::TooCostly);
        if shown.awaits_claim {
            shown.status = Status::Blocked.as_str().into();
            shown.reason = format!("it {why}");
        }
        shown.blocked = Some(why);
    }
}

fn shown(view: &Viewer<'_>, path: &Target, objection: &Objection<'_>) -> mesh_proto::Objection {
    let mut shown = mesh_proto::Objection {
        path: path.path().to_owned(),
        kind: objection.kind().to_owned(),
        refuses: objection.refuses(),
        claim: None,
        footprint: None,
    };
    match objection {
        Objection::Footprint(node, footprint) => {
            shown.footprint = Some(view.footprint(node, footprint, |theirs| theirs.overlaps(path)));
        }
        Objection::Held(listed)
        | Objection::HeldSince(listed)
        | Objection::OutOfScope(listed)
        | Objection::Lost(listed)
        | Objection::Advisory(listed) => shown.claim = Some(view.claim(*listed)),
    }
    shown
}
