//! Counters that never give a number twice, and who holds what they gave.

use std::sync::Arc;

use imbl::OrdMap;
use serde::{Deserialize, Serialize};

use super::{Denial, Ledger, Outcome};
use crate::claim::Owner;
use crate::event::Event;
use crate::ids::RepoId;
use crate::session::{Name, SessionId};
use crate::task::Task;
use crate::time::WallTime;

/// Past these, the oldest reservations lose their holder's name. Their numbers stay given.
const LANDED_KEPT: usize = 256;
const RESERVATIONS_KEPT: usize = 10_000;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Numbers(OrdMap<RepoId, OrdMap<Name, Counter>>);

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Counter {
    /// Every number ever given, as runs from first to last.
    given: OrdMap<u64, u64>,
    reservations: OrdMap<u64, Arc<Reservation>>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Reservation {
    pub number: u64,
    /// How many digits it is written with.
    pub width: u8,
    pub owner: Owner,
    pub why: String,
    pub at: WallTime,
    #[serde(default)]
    pub landed: bool,
    /// The key of the task that its holder had taken. It passes to whoever takes that task next.
    #[serde(default)]
    pub task: Option<u64>,
}

impl Reservation {
    pub fn padded(&self) -> String {
        format!("{:0width$}", self.number, width = usize::from(self.width))
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct NumberRequest {
    pub series: Name,
    pub owner: Owner,
    pub why: String,
    pub width: u8,
    /// The lowest number that may be given.
    pub from: u64,
    /// The highest number that may be given.
    pub to: u64,
    pub count: u32,
    /// Exactly `from`, or nothing.
    pub exact: bool,
}

impl Counter {
    pub fn highest(&self) -> Option<u64> {
        self.given.get_max().map(|(_, last)| *last)
    }

    pub fn reservations(&self) -> impl Iterator<Item = &Reservation> {
        self.reservations.values().map(Arc::as_ref)
    }

    pub(super) fn reservation(&self, number: u64) -> Option<&Reservation> {
        self.reservations.get(&number).map(Arc::as_ref)
    }

    pub(super) fn has_given(&self, number: u64) -> bool {
        self.given.get_prev(&number).is_some_and(|(_, last)| number <= *last)
    }

    fn give_run(&mut self, mut first: u64, mut last: u64) {
        while let Some((&start, &end)) = self.given.get_prev(&last.saturating_add(1))
            && end.saturating_add(1) >= first
        {
            self.given.remove(&start);
            (first, last) = (first.min(start), last.max(end));
        }
        self.given.insert(first, last);
    }

    fn keep(&mut self, reservation: Reservation) {
        self.give_run(reservation.number, reservation.number);
        self.reservations.insert(reservation.number, Arc::new(reservation));
        if self.reservations.len() > RESERVATIONS_KEPT
            && let Some(&(oldest, _)) = self.reservations.get_min()
        {
            self.reservations.remove(&oldest);
        }
    }
}

impl Numbers {
    pub fn counter(&self, repo: &str, series: &Name) -> Option<&Counter> {
        self.0.get(repo)?.get(series)
    }

    pub fn counters(&self) -> impl Iterator<Item = (&RepoId, &Name, &Counter)> {
        self.0.iter().flat_map(|(repo, all)| all.iter().map(move |(series, counter)| (repo, series, counter)))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn counter_mut(&mut self, repo: &RepoId, series: &Name) -> &mut Counter {
        self.0.entry(repo.clone()).or_default().entry(series.clone()).or_default()
    }

    pub(super) fn pass_on(&mut self, task: &Task, to: &Owner) {
        let Some(counters) = self.0.get(&task.repo).cloned() else { return };
        for (series, counter) in &counters {
            for held in counter.reservations().filter(|held| held.task == Some(task.key) && !held.landed) {
                let passed = Reservation { owner: to.clone(), ..held.clone() };
                self.counter_mut(&task.repo, series).reservations.insert(held.number, Arc::new(passed));
            }
        }
    }

    pub(super) fn mark_landed(&mut self, repo: &RepoId, series: &Name, numbers: &[u64]) {
        let Some(counter) = self.0.get_mut(repo).and_then(|all| all.get_mut(series)) else { return };
        for number in numbers {
            if let Some(reservation) = counter.reservations.get_mut(number) {
                Arc::make_mut(reservation).landed = true;
            }
        }
        let landed = counter.reservations.values().rev().filter(|reservation| reservation.landed);
        for number in landed.skip(LANDED_KEPT).map(|reservation| reservation.number).collect::<Vec<_>>() {
            counter.reservations.remove(&number);
        }
    }
}

impl Ledger {
    pub(super) fn reserve(&mut self, wanted: &NumberRequest) -> Result<Outcome, Denial> {
        let repo = &wanted.owner.place.repo;
        let is_theirs = |task: &Task| task.held_by().is_some_and(|holder| holder.owner.is_same_worker(&wanted.owner));
        let held = self.tasks.held().filter(|task| task.repo == *repo && is_theirs(task));
        let task = held.max_by_key(|task| task.since).map(|task| task.key);
        let counter = self.numbers.counter_mut(repo, &wanted.series);
        let first = if wanted.exact {
            match counter.reservation(wanted.from) {
                Some(held) if held.owner.is_same_worker(&wanted.owner) => {
                    return Ok(Outcome::Reserved(vec![wanted.from]));
                }
                held if counter.has_given(wanted.from) => return Ok(Outcome::NumberTaken(held.cloned())),
                _ => wanted.from,
            }
        } else {
            let after_highest = counter.highest().map_or(Some(0), |highest| highest.checked_add(1));
            after_highest.ok_or(Denial::RangeExhausted)?.max(wanted.from)
        };
        let more = if wanted.exact { 0 } else { wanted.count.saturating_sub(1) };
        let last = first.checked_add(more.into()).filter(|last| *last <= wanted.to).ok_or(Denial::RangeExhausted)?;
        let owner = wanted.owner.clone();
        let why = wanted.why.clone();
        let model = Reservation { number: first, width: wanted.width, owner, why, at: self.at, landed: false, task };
        (first..=last).for_each(|number| counter.keep(Reservation { number, ..model.clone() }));
        let more = if more == 0 { String::new() } else { format!(" and the next {more}") };
        let text = format!("{} {}{more} reserved", wanted.series, model.padded());
        self.record(Event::new(self.at, "number_reserved", text).of(&wanted.owner.session, repo, &model.padded()));
        Ok(Outcome::Reserved((first..=last).collect()))
    }

    pub(super) fn release_number(
        &mut self,
        repo: &RepoId,
        series: &Name,
        number: u64,
        holder: &SessionId,
    ) -> Result<Outcome, Denial> {
        let held = self.numbers.counter(repo, series).and_then(|counter| counter.reservation(number));
        let held = held.filter(|held| held.owner.session == *holder && !held.landed);
        let padded = held.ok_or(Denial::NoSuchReservation)?.padded();

        self.numbers.counter_mut(repo, series).reservations.remove(&number);
        let text = format!("{series} {padded} released; it is not given again");
        self.record(Event::new(self.at, "number_released", text).of(holder, repo, &padded));
        Ok(Outcome::Done)
    }

    /// Adds what `other` gave out, keeping this ledger's holder where both name one. From outside, only for a ledger
    /// that has not started, since the change is not a step.
    pub fn absorb_numbers(&mut self, other: &Numbers) {
        for (repo, series, theirs) in other.counters() {
            let ours = self.numbers.counter_mut(repo, series);
            for reservation in theirs.reservations() {
                let known = ours.reservation(reservation.number).unwrap_or(reservation);
                ours.keep(Reservation { landed: known.landed || reservation.landed, ..known.clone() });
            }
            theirs.given.iter().for_each(|(first, last)| ours.give_run(*first, *last));
        }
    }

    /// The rule of level 1: merges a joining node's counters, and describes each number that both sides gave out.
    pub(super) fn import_numbers(&mut self, brought: &Numbers) -> Vec<String> {
        let mut repeated = Vec::new();
        for (repo, series, theirs) in brought.counters() {
            for reservation in theirs.reservations() {
                let ours = self.numbers.counter_mut(repo, series);
                let rival = match ours.reservation(reservation.number) {
                    Some(known) if known.owner == reservation.owner => continue,
                    Some(known) => Some(known.owner.session.clone()),
                    None if ours.has_given(reservation.number) && reservation.landed => continue,
                    None if ours.has_given(reservation.number) => None,
                    None => {
                        ours.keep(reservation.clone());
                        continue;
                    }
                };
                let rival = rival.map_or_else(|| "another session".into(), |session| self.address(&session));
                let number = reservation.padded();
                let session = &reservation.owner.session;
                let text = format!("{series} {number} of {} was also given to {rival}", self.address(session));
                self.record(Event::new(self.at, "number_clash", text.clone()).of(session, repo, &number).told());
                repeated.push(text);
            }
            let ours = self.numbers.counter_mut(repo, series);
            theirs.given.iter().for_each(|(first, last)| ours.give_run(*first, *last));
        }
        repeated
    }
}
