//! The board, as one caller sees it.

use std::collections::BTreeMap;
use std::sync::Arc;

use mesh_core::board::{Board, Contact, HeldNumber, Listed};
use mesh_core::claim::{Owner, Targets};
use mesh_core::ids::NodeId;
use mesh_core::ledger::{Grant, GrantState, Revocation};
use mesh_core::target::Target;
use mesh_core::text::rough;
use mesh_core::time::WallTime;
use mesh_core::watchdog::{self, Watch};
use mesh_core::{bulletin, event, session};

use crate::{BoardReply, Claim, Duty, Event, Footprint, Member, Number, Path, Repository, Session};

pub struct Viewer<'a> {
    pub board: Board<'a>,
    pub caller: Option<&'a Owner>,
    pub leader: Option<NodeId>,
    pub wall_time: WallTime,
}

pub(crate) fn spelt(paths: &[Target]) -> Vec<String> {
    paths.iter().map(|path| path.path().to_owned()).collect()
}

impl Viewer<'_> {
    pub fn is_ours(&self, owner: &Owner) -> bool {
        self.caller.is_some_and(|caller| caller.is_same_worker(owner))
    }

    pub(crate) fn age(&self, since: WallTime) -> u64 {
        self.wall_time.since(since).as_secs()
    }

    pub fn claim(&self, listed: Listed<'_>) -> Claim {
        let Listed { claim, grant, state } = listed;
        Claim {
            id: claim.id.to_string(),
            mode: if grant.is_some() { "exclusive" } else { "advisory" }.into(),
            state: state.as_str().into(),
            paths: spelt(&claim.targets.paths),
            seats: claim.targets.seats.iter().map(ToString::to_string).collect(),
            intent: claim.intent.clone(),
            session: claim.owner.session.name.to_string(),
            node: self.board.ledger.node_name(&claim.owner.session.node),
            fence: grant.map_or(0, |grant| grant.fence),
            repo: claim.targets.repo.to_string(),
            branch: claim.owner.place.branch.to_string(),
            age_seconds: self.age(claim.since),
            ours: self.is_ours(&claim.owner),
            scope: claim.scope,
            run: claim.run.is_some(),
            global: claim.targets.global,
            note: self.note(listed),
            task: self.board.ledger.task_of(&claim.id),
            targets: Path::all(&claim.targets.paths),
            process_unknown: self.board.doubt_about(claim).map(|doubt| doubt.code().into()),
            checkout: claim.owner.place.checkout.to_string(),
            whole_checkout: claim.owner.whole_checkout,
        }
    }

    fn note(&self, Listed { claim, grant, .. }: Listed<'_>) -> String {
        match (grant.map(|grant| &grant.standing), self.board.contact(&claim.owner.session.node)) {
            (Some(GrantState::Lost { to }), _) => format!("lost to {to}"),
            (Some(_), _) if claim.owner.session.node == self.board.me && self.board.holdings.lease.is_renounced() => {
                "its node is shut out of the mesh".into()
            }
            (Some(GrantState::Revoking(Revocation::End { why })), _) => match self.board.doubt_about(claim) {
                Some(doubt) => format!("{why}; {}", doubt.remark()),
                None => why.clone(),
            },
            (Some(GrantState::Revoking(Revocation::Transfer { to, .. })), _) => {
                format!("being handed to {}", self.board.ledger.address(&to.0.session))
            }
            (Some(GrantState::Lapsed { .. }), _) if let Some(task) = self.board.ledger.task_of(&claim.id) => {
                format!("its paths block while task {task} is taken")
            }
            (Some(GrantState::Lapsed { unlanded }), _) if !unlanded.is_empty() => {
                "its holder has unlanded changes there".into()
            }
            (_, Contact::Silent(span)) => format!("its node was last heard {} ago", rough(span)),
            _ if let Some(doubt) = self.board.doubt_about(claim) => doubt.remark(),
            _ => String::new(),
        }
    }

    /// Lists only the paths that `shown` accepts, and their editors.
    pub fn footprint(
        &self,
        node: &NodeId,
        footprint: &bulletin::Footprint,
        shown: impl Fn(&Target) -> bool,
    ) -> Footprint {
        let editors = footprint.editors.iter().filter(|(_, edited)| edited.iter().any(&shown));
        Footprint {
            node: self.board.ledger.node_name(node),
            branch: footprint.place.branch.to_string(),
            paths: footprint.paths.iter().filter(|path| shown(path)).map(|path| path.path().to_owned()).collect(),
            checkout: footprint.place.checkout.to_string(),
            sessions: editors.map(|(editor, _)| editor.to_string()).collect(),
            repo: footprint.place.repo.to_string(),
            age_seconds: self.age(footprint.changed),
            ours: self.caller.is_some_and(|caller| footprint.is_where(node, caller)),
            unreadable: footprint.unreadable.clone(),
        }
    }

    /// The footprints that reach into `targets`, each cut down to the paths that do.
    pub fn footprints_over(&self, targets: &Targets) -> Vec<Footprint> {
        let inside = |path: &Target| targets.paths.iter().any(|target| target.overlaps(path));
        let found = self.board.bulletin.footprints_over(targets);
        found.map(|(node, footprint)| self.footprint(&node, footprint, inside)).collect()
    }

    pub fn grants<'a>(&self, grants: impl IntoIterator<Item = &'a Arc<Grant>>) -> Vec<Claim> {
        grants.into_iter().map(|grant| self.claim(self.board.exclusive(grant))).collect()
    }

    pub fn number(&self, HeldNumber { series, reservation, state }: HeldNumber<'_>) -> Number {
        let owner = &reservation.owner;
        Number {
            series: series.to_string(),
            number: reservation.padded(),
            session: owner.session.name.to_string(),
            node: self.board.ledger.node_name(&owner.session.node),
            state: state.into(),
            why: reservation.why.clone(),
            repo: owner.place.repo.to_string(),
            branch: owner.place.branch.to_string(),
            age_seconds: self.age(reservation.at),
            // A reservation belongs to its checkout as well as to its session.
            ours: self.is_ours(owner) || self.caller.is_some_and(|caller| caller.shares_checkout(owner)),
        }
    }

    pub fn session(&self, node: &NodeId, session: &session::Session, repo: Option<&str>) -> Session {
        let place =
            repo.and_then(|repo| session.place_in(repo)).or(session.places.first()).cloned().unwrap_or_default();
        let state = self.board.session_state(node, session);
        let limit = session.holding_limit().filter(|_| state == session.state);
        Session {
            name: session.name.to_string(),
            node: self.board.ledger.node_name(node),
            state: state.as_str().into(),
            state_seconds: match self.board.contact(node) {
                Contact::Silent(span) if state != session.state => span.as_secs(),
                _ => self.age(session.state_since),
            },
            reason: session.reason.clone(),
            client: session.client.clone(),
            branch: place.branch.to_string(),
            checkout: place.checkout.to_string(),
            repo: place.repo.to_string(),
            ours: self.caller.is_some_and(|caller| caller.session.node == *node && caller.session.name == session.name),
            director: Some(session.director.clone()).filter(|director| !director.is_empty()),
            finished: session.finished,
            silent: session.silent,
            cannot_wake: session.cannot_wake.clone(),
            process_unknown: session.doubt().map(|doubt| doubt.code().into()),
            limited: limit.is_some(),
            limited_until: limit.map(|limit| limit.until.rfc3339()),
            reset_is_stated: limit.is_some_and(|limit| limit.is_stated),
        }
    }

    pub fn duty(&self, node: &NodeId, duty: &watchdog::Duty) -> Duty {
        let state = if self.board.is_reachable(node) { "on" } else { "away" };
        Duty {
            name: duty.name.to_string(),
            node: self.board.ledger.node_name(node),
            watches: match &duty.watch {
                Watch::Session(id) => self.board.ledger.address(id),
                Watch::Seat(seat) => format!("seat {seat}"),
                Watch::Repository => "every session".into(),
            },
            state: if duty.removed.is_some() { "removed" } else { state }.into(),
            idle_after_seconds: duty.idle_after.as_secs(),
            message: duty.message.clone(),
            has_command: duty.has_command,
            night: duty.is_night(),
            seconds_left: duty.until.map(|end| end.since(self.wall_time).as_secs()),
            note: duty.removed.as_ref().map(|gone| format!("by {}: {}", gone.by, gone.why)).unwrap_or_default(),
            repo: duty.repo.to_string(),
        }
    }

    pub fn role(&self, node: &NodeId) -> &'static str {
        match self.board.ledger.is_voter(node) {
            true if self.leader == Some(*node) => "leader",
            true => "voter",
            false => "follower",
        }
    }

    pub fn members(&self) -> Vec<Member> {
        let members = self.board.ledger.members().iter().map(|(node, member)| {
            let (state, silent_seconds) = match self.board.contact(node) {
                Contact::Current => ("up", None),
                Contact::Behind => ("syncing", None),
                Contact::Silent(span) => ("unreachable", Some(span.as_secs())),
            };
            Member {
                name: member.profile.name.to_string(),
                state: state.into(),
                role: self.role(node).into(),
                anchor: member.profile.anchor,
                ephemeral: member.profile.ephemeral,
                this: *node == self.board.me,
                silent_seconds,
                addresses: member.profile.addresses.iter().map(ToString::to_string).collect(),
                level: self.board.bulletin.level_of(node),
                asleep: self.board.bulletin.is_asleep(node),
                relayed: false,
            }
        });
        let mut members: Vec<_> = members.collect();
        members.sort_by(|a, b| a.name.cmp(&b.name));
        members
    }

    /// The board of one repository, or of all.
    pub fn whole(&self, repo: Option<&str>, gaps: Vec<String>) -> BoardReply {
        let board = &self.board;
        let shown = |place: &session::Place| repo.is_none_or(|repo| *place.repo == *repo);
        let sessions =
            board.bulletin.sessions().filter(|(_, session)| repo.is_none() || session.places.iter().any(shown));
        let footprints = board.bulletin.footprints().filter(|(_, footprint)| shown(&footprint.place));
        let shared = board.bulletin.shared_paths().filter(|(_, shared)| repo == Some(&*shared.repo));
        let faults = board.safeguard_faults(repo, self.wall_time).into_iter().map(|fault| fault.what);
        BoardReply {
            complete: gaps.is_empty(),
            gaps,
            nodes: self.members(),
            claims: board.claims(repo).into_iter().map(|listed| self.claim(listed)).collect(),
            numbers: board
                .numbers(repo)
                .into_iter()
                .filter(|held| !held.reservation.landed)
                .map(|held| self.number(held))
                .collect(),
            sessions: sessions.map(|(node, session)| self.session(&node, session, repo)).collect(),
            footprints: footprints.map(|(node, footprint)| self.footprint(&node, footprint, |_| true)).collect(),
            tasks: self.open_tasks(repo).map(|task| self.task(task)).collect(),
            duties: board
                .bulletin
                .duties()
                .filter(|(_, duty)| {
                    repo.is_none_or(|repo| *duty.repo == *repo)
                        && (duty.is_on(self.wall_time) || duty.removed.is_some())
                })
                .map(|(node, duty)| self.duty(&node, duty))
                .collect(),
            warnings: faults.chain(board.unsupervised_work(repo, self.wall_time)).collect(),
            supervisors: self.supervisors(repo),
            queue: self.merge_queue(repo),
            repos: self.repositories(shown),
            shared: shared.flat_map(|(_, shared)| Path::all(&shared.paths)).collect(),
        }
    }

    /// A repository is named after its folder, on this machine if it has one.
    fn repositories(&self, shown: impl Fn(&session::Place) -> bool) -> Vec<Repository> {
        let bulletin = self.board.bulletin;
        let of_sessions =
            bulletin.sessions().flat_map(|(node, session)| session.places.iter().map(move |place| (node, place)));
        let of_footprints = bulletin.footprints().map(|(node, footprint)| (node, &footprint.place));
        let places = of_sessions.chain(of_footprints).filter(|(_, place)| shown(place));
        let (here, elsewhere): (Vec<_>, Vec<_>) = places.partition(|(node, _)| *node == self.board.me);

        let names: BTreeMap<_, _> =
            elsewhere.into_iter().chain(here).map(|(_, place)| (&place.repo, &place.repo_name)).collect();
        names.into_iter().map(|(id, name)| Repository { id: id.to_string(), name: name.to_string() }).collect()
    }
}

impl BoardReply {
    /// Without the ages. Notes and gaps also say how long a node has been silent, if the board was told.
    pub fn ageless(mut self) -> Self {
        self.claims.iter_mut().for_each(|claim| claim.age_seconds = 0);
        self.nodes.iter_mut().for_each(|node| node.silent_seconds = None);
        self.numbers.iter_mut().for_each(|number| number.age_seconds = 0);
        self.sessions.iter_mut().for_each(|session| session.state_seconds = 0);
        self.duties.iter_mut().for_each(|duty| duty.seconds_left = None);
        self.tasks.iter_mut().for_each(|task| task.age_seconds = 0);
        self.footprints.iter_mut().for_each(|footprint| footprint.age_seconds = 0);
        self.queue.iter_mut().for_each(|entry| entry.seconds = 0);
        self
    }
}

impl Event {
    /// `node` is the name that its session's node had at the time.
    pub fn of(event: &event::Event, node: Option<String>) -> Self {
        Self {
            time: event.at.rfc3339(),
            kind: event.kind.clone(),
            text: event.text.clone(),
            session: event.session.as_ref().map(|session| session.name.to_string()),
            node,
            repo: event.repo.to_string(),
            subject: event.subject.clone(),
        }
    }
}
