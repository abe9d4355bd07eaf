//! Numbered files: which names belong to a series, which numbers count, and in what order entries may land.

mod clash;
pub mod django;
mod graph;
mod order;
mod pattern;
pub mod references;
mod tally;
mod timestamp;

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::path::Path;

use serde::Serialize;

pub use self::clash::{Clash, Evidence, Holder};
pub use self::graph::{Graph, Migration, Rechained};
pub use self::order::{Disorder, OrderFault, OrderedEntries};
pub use self::pattern::{Member, PatternError, SeriesPattern};
pub use self::tally::{Duplicate, Holding, Hole, NumberUse, Tally};
pub use self::timestamp::TimestampFormat;
pub use crate::deprecated::series::*;

/// The usual names of a folder of migrations.
pub const MIGRATION_FOLDERS: [&str; 4] = ["migrations", "migration", "migrate", "drizzle"];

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
    /// Whether a new entry must sort above the base's highest. `None` where the file does not say.
    pub ordered: Option<bool>,
    pub kind: Option<Kind>,
    /// The shell line that `number fix` runs instead of editing files.
    pub regenerate: Option<String>,
    /// The branches whose names hold a number of this series.
    pub branches: Option<SeriesPattern>,
}

/// A framework whose migrations name their parents.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Django,
    Alembic,
}

impl Kind {
    pub const ALL: [Self; 2] = [Self::Django, Self::Alembic];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Django => "django",
            Self::Alembic => "alembic",
        }
    }
}

impl Series {
    /// A series with no range, the default gap, no baseline and no order.
    pub fn new(name: &str, pattern: SeriesPattern) -> Self {
        Self {
            name: name.to_owned(),
            pattern,
            range: 0..=u64::MAX - 1,
            max_gap: DEFAULT_MAX_GAP,
            baseline: BTreeSet::new(),
            ordered: None,
            kind: None,
            regenerate: None,
            branches: None,
        }
    }

    pub fn is_ordered(&self) -> bool {
        self.ordered == Some(true)
    }

    /// Whether the order in which its entries land matters, by number or by parent.
    pub fn has_order(&self) -> bool {
        self.is_ordered() || self.kind.is_some()
    }

    /// Whether it seems to hold migrations, although `.mesh.toml` says nothing of their order.
    pub fn looks_ordered(&self) -> bool {
        let pattern = self.pattern.as_str().to_ascii_lowercase();
        let in_migration_folder = pattern.split('/').any(|name| MIGRATION_FOLDERS.contains(&name));
        self.ordered.is_none() && self.kind.is_none() && (in_migration_folder || pattern.ends_with(".sql"))
    }

    /// Whether it has numbers to give out. Alembic's revisions usually have none.
    pub fn has_numbers(&self) -> bool {
        self.pattern.has_number() || self.branches.is_some()
    }

    /// Whether the tool of this series would take `path`, which no pattern matches, for a migration.
    ///
    /// `folders` are those that hold the series' files.
    pub fn overlooks(&self, path: &str, folders: &BTreeSet<String>) -> bool {
        let (folder, name) = path.rsplit_once('/').unwrap_or(("", path));
        let is_versioned = name.strip_prefix('V').unwrap_or(name).starts_with(|c: char| c.is_ascii_digit());
        let is_module = name.ends_with(".py") && !name.starts_with(['_', '.']);
        match self.kind {
            Some(Kind::Django) => is_versioned && is_module && Path::new(folder).ends_with("migrations"),
            Some(Kind::Alembic) => {
                is_module && !folders.contains(folder) && folders.iter().any(|own| Path::new(folder).starts_with(own))
            }
            None => self.is_ordered() && is_versioned && folders.contains(folder) && !name.contains(".down."),
        }
    }

    /// Whether `regenerate` writes the file `path` afresh: Drizzle's journal and snapshots, or Atlas's checksums.
    pub fn regenerates(&self, path: &str) -> bool {
        let Ok(inside) = Path::new(path).strip_prefix(self.pattern.folder()) else { return false };
        let is_drizzles = inside.parent() == Some(Path::new("meta")) && path.ends_with(".json");
        self.regenerate.is_some() && (is_drizzles || inside == Path::new("atlas.sum"))
    }

    /// The member that the branch `name`, without any remote, is.
    pub fn branch_member(&self, name: &str) -> Option<Member> {
        let member = self.branches.as_ref()?.member(name)?;
        // A dot in a branch's name begins no extension.
        Some(Member { entry: member.path.clone(), ..member })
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
