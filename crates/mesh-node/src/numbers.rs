//! Reserving numbers, and settling those that were given out with no leader.

use std::sync::Arc;
use std::time::Duration;

use mesh_core::board::HeldNumber;
use mesh_core::bulletin::{Provisional, Record};
use mesh_core::claim::Targets;
use mesh_core::event::Event;
use mesh_core::ledger::{Command, Counter, Denial, NumberRequest, Outcome, Reservation};
use mesh_core::limits;
use mesh_core::problem::{Exit, Problem};
use mesh_core::series::pad;
use mesh_core::session::Name;
use mesh_core::target::Target;
use mesh_proto::{Caller, NumberList, NumbersRequest, Path, ReserveReply, ReserveRequest};

use crate::node::Node;
use crate::{Result, clock, refusals};

const CLASH_LISTED_FOR: Duration = Duration::from_secs(7 * 86_400);

impl Node {
    pub async fn numbers(&self, request: NumbersRequest) -> Result<NumberList> {
        let (caller, series) = (request.caller.unwrap_or_default(), Name::from(request.series));
        let owner = self.recognise(&caller).await?;
        self.settle().await;
        if !request.landed.is_empty() && self.life().ledger.is_current() {
            let landed =
                Command::Landed { repo: owner.place.repo.clone(), series: series.clone(), numbers: request.landed };
            // Only tidiness depends on it, and the next survey finds the same.
            drop(self.propose(landed, Duration::from_millis(500)).await);
        }
        let gaps = self.gaps(&caller, false);
        let folder = Targets::of_paths(owner.place.repo.clone(), Path::read_all(request.folder.into_iter().collect()));
        // The caller has just read its own clone, whose footprints may be a moment behind.
        let surveyed = self.footprints.keys_in_clone_of(&caller.checkout);
        Ok(self.view(Some(&owner), |view| {
            let elsewhere = view.board.bulletin.footprints_over(&folder).filter(|(node, footprint)| {
                *node != view.board.me || !surveyed.contains(&Record::footprint_key(&footprint.place))
            });
            let within = |path: &Target| folder.paths.iter().any(|folder| folder.overlaps(path));
            let footprints = elsewhere.map(|(node, footprint)| view.footprint(&node, footprint, within)).collect();
            let all = view.board.numbers(Some(&caller.repo)).into_iter();
            let wanted = all.filter(|held| series.as_str().is_empty() || *held.series == series);
            let highest = view.board.ledger.numbers().counter(&caller.repo, &series).and_then(Counter::highest);
            NumberList { numbers: wanted.map(|held| view.number(held)).collect(), highest, gaps, footprints }
        }))
    }

    pub async fn reserve(self: Arc<Self>, request: ReserveRequest) -> Result<ReserveReply> {
        let caller = request.caller.unwrap_or_default();
        Problem::check_name("the series", &request.series)?;
        Problem::check_length("the reason", &request.why, limits::INTENT_BYTES)?;
        if request.count > limits::NUMBERS_AT_ONCE {
            let message = format!("that is past the limit of {} numbers at once", limits::NUMBERS_AT_ONCE);
            return Err(Problem::new("limit", message, "ask for fewer"));
        }
        if caller.repo.is_empty() {
            return Err(Problem::new("no_repository", "a series needs a repository", "run this inside one"));
        }
        let mut wanted = NumberRequest {
            series: request.series.into(),
            owner: self.enter(&caller).await?,
            why: request.why,
            width: request.width.min(u8::MAX.into()) as u8,
            from: request.from,
            to: request.to.unwrap_or(u64::MAX),
            count: request.count.max(1),
            exact: request.exact,
        };
        wanted.from = self.past_provisionals(&wanted);
        match self.ask_ledger(&caller, &wanted).await {
            Err(problem) if request.provisional && problem.exit == Exit::NoLeader => {
                self.improvise(wanted, &caller.pinned_mesh).await
            }
            answer => answer,
        }
    }

    async fn ask_ledger(&self, caller: &Caller, wanted: &NumberRequest) -> Result<ReserveReply> {
        self.check_may_grant(caller).await?;
        match self.propose(Command::Reserve(Box::new(wanted.clone())), caller.patience()).await? {
            Outcome::Reserved(numbers) => {
                let numbers = numbers.into_iter().map(|number| pad(number, wanted.width.into())).collect();
                Ok(ReserveReply { numbers, ..ReserveReply::default() })
            }
            Outcome::NumberTaken(held) => Ok(self.view(Some(&wanted.owner), |view| {
                let shown =
                    |reservation| view.number(HeldNumber { series: &wanted.series, reservation, state: "reserved" });
                ReserveReply { holder: held.as_ref().map(shown), ..ReserveReply::default() }
            })),
            other => Err(refusals::unexpected(&other)),
        }
    }

    fn past_provisionals(&self, wanted: &NumberRequest) -> u64 {
        let bulletin = self.records.bulletin();
        let rivals = bulletin.provisionals().filter(|(_, held)| {
            !wanted.exact
                && held.series == wanted.series
                && held.reservation.owner.place.repo == wanted.owner.place.repo
        });
        rivals.map(|(_, held)| held.reservation.number.saturating_add(1)).fold(wanted.from, u64::max)
    }

    async fn improvise(&self, wanted: NumberRequest, pinned_mesh: &str) -> Result<ReserveReply> {
        let _alone = self.amending.lock().await;
        let life = self.life();
        let given =
            life.ledger.ledger().numbers().counter(&wanted.owner.place.repo, &wanted.series).and_then(Counter::highest);
        let after_given = given.filter(|_| !wanted.exact).map_or(0, |highest| highest.saturating_add(1));
        let first = self.past_provisionals(&wanted).max(after_given);
        let last = first.checked_add(u64::from(wanted.count) - 1).filter(|last| *last <= wanted.to);
        let range = first..=last.ok_or_else(|| refusals::denied(Denial::RangeExhausted))?;
        let NumberRequest { series, owner, why, width, .. } = wanted;
        let model =
            Reservation { number: first, width, owner, why, at: mesh_os::wall_time(), landed: false, task: None };
        let record = |number| {
            let reservation = Reservation { number, ..model.clone() };
            Record::Provisional(Provisional {
                series: series.clone(),
                reservation,
                clashed: false,
                mesh: pinned_mesh.into(),
            })
        };
        self.records.commit(range.clone().map(record).collect(), Vec::new(), Vec::new()).await?;
        Ok(ReserveReply {
            numbers: range.map(|number| pad(number, width.into())).collect(),
            provisional: true,
            holder: None,
        })
    }

    async fn settle_provisional(&self, held: Provisional) -> Result<()> {
        let Reservation { number, width, owner, why, .. } = held.reservation.clone();
        let (series, padded) = (held.series.clone(), held.reservation.padded());
        let event = |kind, what: &str| {
            let event = Event::new(mesh_os::wall_time(), kind, format!("provisional {series} {padded} {what}"));
            event.of(&owner.session, &owner.place.repo, &padded).told()
        };
        let wanted = NumberRequest {
            series: series.clone(),
            owner: owner.clone(),
            why,
            width,
            from: number,
            to: number,
            count: 1,
            exact: true,
        };
        match self.propose(Command::Reserve(Box::new(wanted)), Duration::from_secs(3)).await? {
            Outcome::NumberTaken(_) => {
                self.record(event(
                    "number_clash",
                    "was also given to another session; take a new number and rename its file",
                ));
                self.records.put(Record::Provisional(Provisional { clashed: true, ..held }));
            }
            _ => {
                self.record(event("number_confirmed", "is confirmed"));
                self.records.set(&Record::Provisional(held).key(), None);
            }
        }
        self.store.commit(Vec::new()).await
    }
}

pub async fn keep_confirming(node: Arc<Node>) {
    loop {
        clock::next_round(Duration::from_secs(1)).await;
        let own: Vec<_> = {
            let (bulletin, me) = (node.records.bulletin(), node.records.me());
            bulletin.provisionals().filter(|(owner, _)| *owner == me).map(|(_, held)| held.clone()).collect()
        };
        for held in own {
            if !held.clashed && node.life().ledger.is_current() && node.is_in(&held.mesh) {
                drop(node.settle_provisional(held).await);
            } else if held.clashed && mesh_os::wall_time().since(held.reservation.at) > CLASH_LISTED_FOR {
                node.records.set(&Record::Provisional(held).key(), None);
            }
        }
    }
}
