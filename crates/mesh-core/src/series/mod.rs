//! Numbered files: which names belong to a series, and which numbers count.

mod clash;
mod pattern;
mod tally;

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use serde::Serialize;

pub use self::clash::{Clash, Evidence, Holder};
pub use self::pattern::{Member, PatternError, SeriesPattern};
pub use self::tally::{Duplicate, Holding, Hole, NumberUse, Tally};
pub use crate::deprecated::series::*;

/// How far above the highest accepted number another may lie, unless the series says otherwise.
pub const DEFAULT_MAX_GAP: u64 = 100;

/// One `[series.NAME]` table.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Series {
    pub name: String,
    pub pattern: SeriesPattern,
    pub range: RangeInclusive<u64>,
    pub max_gap: u64,
    /// The paths of members that are allowed to share their number with each other.
    pub baseline: BTreeSet<String>,
}

impl Series {
    /// A series with no range, the default gap and no baseline.
    pub fn new(name: &str, pattern: SeriesPattern) -> Self {
        let baseline = BTreeSet::new();
        Self { name: name.to_owned(), pattern, range: 0..=u64::MAX - 1, max_gap: DEFAULT_MAX_GAP, baseline }
    }
}

/// A number that the mesh has handed out.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Reservation {
    pub number: u64,
    pub session: String,
    pub node: String,
    /// Whether it belongs to the asking session, its checkout or its task.
    pub ours: bool,
}

/// `number` with leading zeros up to `width` digits.
pub fn pad(number: u64, width: usize) -> String {
    format!("{number:0width$}")
}
