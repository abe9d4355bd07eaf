//! Numbers that are given out with no leader. They avoid every number that the node knows of, and may still repeat.

use std::ops::RangeInclusive;
use std::time::Duration;

use crate::board::Board;
use crate::bulletin::{Bulletin, Provisional};
use crate::ledger::{Counter, NumberRequest, Reservation};
use crate::time::WallTime;

/// How long one that clashed stays on the board.
const CLASH_LISTED_FOR: Duration = Duration::from_secs(7 * 86_400);

/// The lowest number for `wanted` that lies past every provisional one of its series.
pub fn first_past(bulletin: &Bulletin, wanted: &NumberRequest) -> u64 {
    if wanted.exact {
        return wanted.from;
    }
    let in_series = bulletin.provisionals().filter(|(_, held)| {
        held.series == wanted.series && held.reservation.owner.place.repo == wanted.owner.place.repo
    });
    in_series.map(|(_, held)| held.reservation.number.saturating_add(1)).fold(wanted.from, u64::max)
}

/// The numbers to give for `wanted`. `None` if its range has too few left.
pub fn choose(board: &Board<'_>, wanted: &NumberRequest) -> Option<RangeInclusive<u64>> {
    let counter = board.ledger.numbers().counter(&wanted.owner.place.repo, &wanted.series);
    let highest_reserved = counter.and_then(Counter::highest).filter(|_| !wanted.exact);
    let past_reserved = highest_reserved.map_or(0, |highest| highest.saturating_add(1));

    let first = first_past(board.bulletin, wanted).max(past_reserved);
    let last = first.checked_add(u64::from(wanted.count.saturating_sub(1)))?;
    (last <= wanted.to).then_some(first..=last)
}

impl Provisional {
    /// `mesh` is the one that the repository is pinned to.
    pub fn new(wanted: &NumberRequest, number: u64, mesh: &str, at: WallTime) -> Self {
        let reservation = Reservation {
            number,
            width: wanted.width,
            owner: wanted.owner.clone(),
            why: wanted.why.clone(),
            at,
            landed: false,
            task: None,
        };
        Self { series: wanted.series.clone(), reservation, clashed: false, mesh: mesh.into() }
    }

    /// The request for exactly this number.
    pub fn confirmation(&self) -> NumberRequest {
        let Reservation { number, width, owner, why, .. } = self.reservation.clone();
        NumberRequest {
            series: self.series.clone(),
            owner,
            why,
            width,
            from: number,
            to: number,
            count: 1,
            exact: true,
        }
    }

    /// Whether it clashed, and has been listed as such for long enough.
    pub fn is_stale(&self, now: WallTime) -> bool {
        self.clashed && now.since(self.reservation.at) > CLASH_LISTED_FOR
    }
}
