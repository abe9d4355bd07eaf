//! Numbers that two ledgers both gave out.

use std::collections::BTreeSet;

use super::{Counter, Ledger, Numbers, Reservation};
use crate::event::Event;
use crate::session::SessionId;

/// One number with two holders.
pub struct DuplicateNumber {
    pub text: String,
    /// One for each session that must be told.
    pub events: Vec<Event>,
}

/// Who has a number here that someone else has in another ledger.
enum Rival<'a> {
    Known(&'a SessionId),
    /// Its reservation has been forgotten.
    Unnamed,
}

impl Reservation {
    /// Whether both are the same reservation. Comparing holders is not enough: one session can be given a number twice,
    /// and a task's number moves to the task's next holder.
    fn is_copy_of(&self, other: &Self) -> bool {
        self.at == other.at && self.why == other.why && (self.owner == other.owner || self.task.is_some())
    }
}

impl Counter {
    fn rival_of(&self, theirs: &Reservation) -> Option<Rival<'_>> {
        match self.reservation(theirs.number) {
            Some(ours) if ours.is_copy_of(theirs) => None,
            Some(ours) => Some(Rival::Known(&ours.owner.session)),
            None if self.has_given(theirs.number) && !theirs.landed => Some(Rival::Unnamed),
            None => None,
        }
    }
}

impl Ledger {
    /// The numbers of `other` that this ledger gave out too.
    pub fn duplicate_numbers(&self, other: &Numbers) -> Vec<DuplicateNumber> {
        let mut duplicates = Vec::new();
        for (repo, series, counter) in other.counters() {
            let Some(ours) = self.numbers.counter(repo, series) else { continue };
            for theirs in counter.reservations() {
                let Some(rival) = ours.rival_of(theirs) else { continue };
                let mut holders = vec![&theirs.owner.session];
                let rival_name = match rival {
                    Rival::Known(session) => {
                        holders.push(session);
                        self.address(session)
                    }
                    Rival::Unnamed => "another session".to_owned(),
                };
                holders.dedup();

                let number = theirs.padded();
                let text = format!("{series} {number} of {} was also given to {rival_name}", self.address(holders[0]));
                let tell = |holder| Event::new(self.at, "number_clash", text.clone()).of(holder, repo, &number).told();
                let events = holders.into_iter().map(tell).collect();
                duplicates.push(DuplicateNumber { text, events });
            }
        }
        duplicates
    }

    /// Takes in all that `other` gave out, and tells both holders of each repeated number.
    pub(super) fn reconcile_numbers(&mut self, other: &Numbers) -> Vec<String> {
        let duplicates = self.duplicate_numbers(other);
        self.absorb_numbers(other);

        // Several nodes may report one fork, and its losing side brings the same numbers again when it joins.
        let reported: BTreeSet<_> = self.events.iter().map(|event| event.text.clone()).collect();
        let mut texts = Vec::new();
        for duplicate in duplicates {
            if !reported.contains(&duplicate.text) {
                duplicate.events.into_iter().for_each(|event| self.record(event));
            }
            texts.push(duplicate.text);
        }
        texts
    }
}
