//! Reserving numbers, and settling those that were given out with no leader.
//!
//! A provisional number is synced before it is told, and stays listed until the ledger has confirmed it or its holder has
//! been told of the clash.

use std::sync::Arc;
use std::time::Duration;

use mesh_core::board::HeldNumber;
use mesh_core::bulletin::{Provisional, Record};
use mesh_core::claim::Targets;
use mesh_core::event::Event;
use mesh_core::ids::RepoId;
use mesh_core::ledger::{Command, Counter, Denial, NumberRequest, Outcome};
use mesh_core::problem::{Code, Exit, Problem};
use mesh_core::series::pad;
use mesh_core::session::Name;
use mesh_core::target::Target;
use mesh_core::{limits, provisional};
use mesh_proto::{
    Caller, Number, NumberList, NumbersRequest, Path, ReleaseNumberRequest, ReserveReply, ReserveRequest,
};
use tracing::debug;

use crate::changes::{Topic, next_round_if};
use crate::edges::Clock;
use crate::footprints::Footprints;
use crate::keyed_lock::KeyedLock;
use crate::membership::Mesh;
use crate::records::{Batch, Records};
use crate::sessions::Sessions;
use crate::store::Store;
use crate::{Result, refusals};

const ROUND: Duration = Duration::from_secs(1);
const CONFIRM_TIMEOUT: Duration = Duration::from_secs(3);
/// Only tidiness depends on marking numbers as landed, so a listing waits little for it.
const LANDED_TIMEOUT: Duration = Duration::from_millis(500);

pub(crate) struct Numbers {
    /// Held from choosing provisional numbers of a series until they are synced.
    series: KeyedLock<(RepoId, Name)>,
    mesh: Arc<Mesh>,
    records: Arc<Records>,
    store: Arc<Store>,
    sessions: Arc<Sessions>,
    footprints: Arc<Footprints>,
    clock: Arc<dyn Clock>,
}

impl Numbers {
    pub fn new(
        mesh: &Arc<Mesh>,
        records: &Arc<Records>,
        store: &Arc<Store>,
        sessions: &Arc<Sessions>,
        footprints: &Arc<Footprints>,
        clock: &Arc<dyn Clock>,
    ) -> Self {
        Self {
            series: KeyedLock::new(),
            mesh: mesh.clone(),
            records: records.clone(),
            store: store.clone(),
            sessions: sessions.clone(),
            footprints: footprints.clone(),
            clock: clock.clone(),
        }
    }

    pub async fn list(&self, request: NumbersRequest) -> Result<NumberList> {
        let caller = request.caller.unwrap_or_default();
        let series = Name::from(request.series);
        let owner = self.sessions.enter_unless_looking(&caller).await?;
        let repo = owner.place.repo.clone();
        self.mesh.settle().await;

        if !request.landed.is_empty() && self.mesh.is_current() {
            let landed = Command::Landed { repo: repo.clone(), series: series.clone(), numbers: request.landed };
            if let Err(problem) = self.mesh.propose(landed, LANDED_TIMEOUT).await {
                debug!(%problem, "numbers were not marked as landed; the next survey finds the same");
            }
        }

        let folder = Targets::of_paths(repo, Path::read_all(request.folder.into_iter().collect()));
        let in_folder = |path: &Target| folder.paths.iter().any(|folder| folder.overlaps(path));
        // The caller has just read its own clone, whose footprints may be a moment behind.
        let in_own_clone = self.footprints.keys_in_clone_of(&caller.checkout);
        let snapshot = self.mesh.snapshot();
        let gaps = self.mesh.gaps_in(&snapshot, &caller, false);
        Ok(snapshot.view(Some(&owner), |view| {
            let board = &view.board;
            let elsewhere = board.bulletin.footprints_over(&folder).filter(|(node, footprint)| {
                *node != board.me || !in_own_clone.contains(&Record::footprint_key(&footprint.place))
            });
            let held = board.numbers(Some(&caller.repo)).into_iter();
            let wanted = held.filter(|held| series.as_str().is_empty() || *held.series == series);
            NumberList {
                numbers: wanted.map(|held| view.number(held)).collect(),
                highest: board.ledger.numbers().counter(&caller.repo, &series).and_then(Counter::highest),
                footprints: elsewhere.map(|(node, footprint)| view.footprint(&node, footprint, in_folder)).collect(),
                gaps,
            }
        }))
    }

    pub async fn reserve(&self, request: ReserveRequest) -> Result<ReserveReply> {
        let caller = request.caller.unwrap_or_default();
        Problem::check_name("the series", &request.series)?;
        Problem::check_length("the reason", &request.why, limits::INTENT_BYTES)?;
        if request.count > limits::NUMBERS_AT_ONCE {
            let message = format!("that is past the limit of {} numbers at once", limits::NUMBERS_AT_ONCE);
            return Err(Problem::of(Code::Limit, message, "ask for fewer"));
        }
        if caller.repo.is_empty() {
            return Err(Problem::of(Code::NoRepository, "a series needs a repository", "run this inside one"));
        }

        let mut wanted = NumberRequest {
            series: request.series.into(),
            owner: self.sessions.enter(&caller).await?,
            why: request.why,
            width: u8::try_from(request.width).unwrap_or(u8::MAX),
            from: request.from,
            to: request.to.unwrap_or(u64::MAX),
            count: request.count.max(1),
            exact: request.exact,
        };
        wanted.from = provisional::first_past(&self.records.bulletin(), &wanted);

        match self.reserve_in_ledger(&caller, &wanted).await {
            Err(problem) if request.provisional && problem.exit == Exit::NoLeader => {
                self.reserve_provisionally(&wanted, &caller.pinned_mesh).await
            }
            answer => answer,
        }
    }

    pub async fn release(&self, request: ReleaseNumberRequest) -> Result<Number> {
        let caller = request.caller.unwrap_or_default();
        let series = Name::from(request.series);
        let owner = self.sessions.enter(&caller).await?;
        self.mesh.check_may_grant(&caller).await?;
        self.mesh.settle().await;

        let found = self.mesh.view(Some(&owner), |view| {
            let counter = view.board.ledger.numbers().counter(&caller.repo, &series)?;
            let reservation = counter.reservations().find(|held| held.number == request.number && !held.landed)?;
            let shown = view.number(HeldNumber { series: &series, reservation, state: "released" });
            Some((shown, reservation.owner.session.clone()))
        });
        let (shown, holder) = found.ok_or_else(|| refusals::denied(Denial::NoSuchReservation))?;
        if !shown.ours && !request.force {
            let message = format!("{series} {} is reserved by {}@{}", shown.number, shown.session, shown.node);
            return Err(Problem::of(Code::NotYours, message, "leave it to them, or add --force"));
        }

        let command = Command::ReleaseNumber { repo: owner.place.repo, series, number: request.number, holder };
        match self.mesh.propose(command, caller.timeout()).await? {
            Outcome::Done => Ok(shown),
            other => Err(refusals::unexpected(&other)),
        }
    }

    /// Has the ledger confirm this node's provisional numbers, as soon as there is a leader.
    pub async fn run(self: Arc<Self>) {
        let mut changes = self.mesh.subscribe(&[Topic::Numbers, Topic::Ledger]);
        let mut should_retry = true;
        loop {
            changes.next_round(next_round_if(should_retry), ROUND).await;
            should_retry = false;
            for held in self.own_provisionals() {
                if held.is_stale(self.clock.wall_time()) {
                    self.records.delete(&Record::Provisional(held).key());
                } else if !held.clashed
                    && self.mesh.is_current()
                    && self.mesh.is_named(&held.mesh)
                    && let Err(problem) = self.confirm(held).await
                {
                    debug!(%problem, "a provisional number is not yet settled; the next round repeats it");
                    should_retry = true;
                }
            }
        }
    }

    async fn reserve_in_ledger(&self, caller: &Caller, wanted: &NumberRequest) -> Result<ReserveReply> {
        self.mesh.check_may_grant(caller).await?;
        match self.mesh.propose(Command::Reserve(Box::new(wanted.clone())), caller.timeout()).await? {
            Outcome::Reserved(numbers) => {
                Ok(ReserveReply { numbers: padded(numbers, wanted), ..ReserveReply::default() })
            }
            Outcome::NumberTaken(reservation) => {
                let holder = reservation.map(|reservation| {
                    let held = HeldNumber { series: &wanted.series, reservation: &reservation, state: "reserved" };
                    self.mesh.view(Some(&wanted.owner), |view| view.number(held))
                });
                Ok(ReserveReply { holder, ..ReserveReply::default() })
            }
            other => Err(refusals::unexpected(&other)),
        }
    }

    async fn reserve_provisionally(&self, wanted: &NumberRequest, pinned_mesh: &str) -> Result<ReserveReply> {
        let _series = self.series.lock((wanted.owner.place.repo.clone(), wanted.series.clone())).await;
        let numbers = self.mesh.board(|board| provisional::choose(board, wanted));
        let numbers = numbers.ok_or_else(|| refusals::denied(Denial::RangeExhausted))?;

        let at = self.clock.wall_time();
        let put = numbers.clone().map(|number| Record::Provisional(Provisional::new(wanted, number, pinned_mesh, at)));
        self.records.commit(Batch { put: put.collect(), ..Batch::default() }).await?;
        Ok(ReserveReply { numbers: padded(numbers, wanted), provisional: true, holder: None })
    }

    fn own_provisionals(&self) -> Vec<Provisional> {
        let bulletin = self.records.bulletin();
        let own = bulletin.provisionals().filter(|(node, _)| *node == self.records.me());
        own.map(|(_, held)| held.clone()).collect()
    }

    async fn confirm(&self, held: Provisional) -> Result<()> {
        let outcome = self.mesh.propose(Command::Reserve(Box::new(held.confirmation())), CONFIRM_TIMEOUT).await?;
        if matches!(outcome, Outcome::NumberTaken(_)) {
            let what = "was also given to another session; take a new number and rename its file";
            self.tell_holder(&held, "number_clash", what);
            self.records.put(Record::Provisional(Provisional { clashed: true, ..held }));
        } else {
            self.tell_holder(&held, "number_confirmed", "is confirmed");
            self.records.delete(&Record::Provisional(held).key());
        }
        self.store.flush().await
    }

    fn tell_holder(&self, held: &Provisional, kind: &str, what: &str) {
        let number = held.reservation.padded();
        let owner = &held.reservation.owner;
        let event = Event::new(self.clock.wall_time(), kind, format!("provisional {} {number} {what}", held.series));
        self.mesh.record(event.of(&owner.session, &owner.place.repo, &number).told());
    }
}

fn padded(numbers: impl IntoIterator<Item = u64>, wanted: &NumberRequest) -> Vec<String> {
    numbers.into_iter().map(|number| pad(number, wanted.width.into())).collect()
}
