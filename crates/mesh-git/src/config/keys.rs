//! Every key of `.mesh.toml`, with the rule level that introduced it.
//!
//! A meshctl stops at a key that it does not know. So a key must not be written until every member has its level.

use toml_edit::{DocumentMut, TableLike};

use super::{read, read_or_empty};
use crate::{Repo, Result};

/// Where in the file a key belongs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Section {
    Top,
    /// Beneath `[series.NAME]`.
    Series,
    /// Beneath `[worktree]`.
    Worktree,
    /// Beneath `[land]`.
    Land,
}

impl Section {
    pub const ALL: [Self; 4] = [Self::Top, Self::Series, Self::Worktree, Self::Land];

    /// Where a key of this section must stand.
    pub fn place(self) -> &'static str {
        match self {
            Self::Top => "above the first [series.NAME], [worktree] or [land] line",
            Self::Series => "beneath a [series.NAME] line",
            Self::Worktree => "beneath a [worktree] line",
            Self::Land => "beneath a [land] line",
        }
    }
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Key {
    pub section: Section,
    pub name: &'static str,
    pub level: u32,
    /// The hint for a bad value.
    pub example: &'static str,
}

pub(crate) const KEYS: &[Key] = &[
    key(Section::Top, "id", 1, "id = \"<the root commit, as `meshctl init` writes it>\""),
    key(Section::Top, "mesh", 1, "mesh = \"<the mesh's id, as `meshctl init` writes it>\""),
    key(Section::Top, "base", 1, "base = \"origin/main\""),
    key(Section::Top, "shared", 1, "shared = [\"**/*.lock\"]"),
    key(Section::Top, "exclude", 1, "exclude = [\"origin/wip/*\"]"),
    key(Section::Top, "strict", 1, "strict = true"),
    key(Section::Top, "footprints", 1, "footprints = false"),
    key(Section::Top, "stale_after", 1, "stale_after = \"90d\""),
    key(Section::Top, "check", 1, "check = \"cargo test\""),
    key(Section::Top, "series", 1, "[series.adr], and beneath it pattern = \"docs/adr/{n}-*.md\""),
    key(Section::Series, "pattern", 1, "pattern = \"docs/adr/{n}-*.md\""),
    key(Section::Series, "range", 1, "range = [1, 999]"),
    key(Section::Series, "max_gap", 1, "max_gap = 100"),
    key(Section::Series, "baseline", 1, "baseline = [\"docs/adr/0007-a.md\", \"docs/adr/0007-b.md\"]"),
    key(Section::Top, "stop_conflicts", 2, "stop_conflicts = false"),
    key(Section::Series, "ordered", 2, "ordered = true"),
    key(Section::Series, "kind", 2, "kind = \"django\""),
    key(Section::Series, "regenerate", 2, "regenerate = \"make migration\""),
    key(Section::Series, "branches", 2, "branches = \"{n}-*\""),
    key(Section::Top, "worktree", 2, "[worktree], and beneath it copy = [\".env\"]"),
    key(Section::Worktree, "copy", 2, "copy = [\".env\", \"config/*.local.yml\"]"),
    key(Section::Worktree, "link", 2, "link = [\"data/fixtures\"]"),
    key(Section::Worktree, "setup", 2, "setup = \"npm ci\""),
    key(Section::Worktree, "teardown", 2, "teardown = \"dropdb app_$MESH_SLOT\""),
    key(Section::Worktree, "timeout", 2, "timeout = \"30m\""),
    key(Section::Worktree, "disposable", 2, "disposable = [\"*.log\", \"tmp/\"]"),
    key(Section::Top, "land", 2, "[land], and beneath it parallel = 4"),
    key(Section::Land, "strategy", 2, "strategy = \"squash\""),
    key(Section::Land, "parallel", 2, "parallel = 4"),
    key(Section::Land, "timeout", 2, "timeout = \"1h\""),
    key(Section::Land, "union", 2, "union = [\"CHANGELOG.md\"]"),
    key(Section::Land, "pr", 2, "pr = true"),
    key(Section::Land, "respect_claims", 2, "respect_claims = true"),
];

const fn key(section: Section, name: &'static str, level: u32, example: &'static str) -> Key {
    Key { section, name, level, example }
}

/// The keys that a meshctl of one rule level knows.
#[derive(Clone, Copy)]
pub(crate) struct KnownKeys<'a> {
    pub table: &'a [Key],
    pub level: u32,
}

impl KnownKeys<'static> {
    pub const ALL: Self = Self::at(u32::MAX);

    pub const fn at(level: u32) -> Self {
        Self { table: KEYS, level }
    }
}

impl KnownKeys<'_> {
    pub fn names(&self, section: Section) -> impl Iterator<Item = &'static str> {
        self.table.iter().filter(move |key| key.section == section && key.level <= self.level).map(|key| key.name)
    }

    pub fn contains(&self, section: Section, name: &str) -> bool {
        self.names(section).any(|known| known == name)
    }

    /// The other keys in a file, as dotted paths.
    pub fn missing_from(&self, file: &dyn TableLike) -> Vec<String> {
        let unknown = |table: &dyn TableLike, section| -> Vec<String> {
            let names = table.iter().map(|(name, _)| name);
            names.filter(|name| !self.contains(section, name)).map(str::to_owned).collect()
        };

        let mut found = unknown(file, Section::Top);
        // Level 1 knows this key, but only as true or false.
        if self.level < 2 && file.get("footprints").is_some_and(|value| value.is_str()) {
            found.push("footprints".to_owned());
        }
        for (name, section) in [("worktree", Section::Worktree), ("land", Section::Land)] {
            let table = file.get(name).filter(|_| self.contains(Section::Top, name));
            if let Some(table) = table.and_then(|item| item.as_table_like()) {
                found.extend(unknown(table, section).iter().map(|key| format!("{name}.{key}")));
            }
        }
        let all_series = file.get("series").and_then(|item| item.as_table_like());
        for (name, series) in all_series.iter().flat_map(|all| all.iter()) {
            let Some(series) = series.as_table_like() else { continue };
            found.extend(unknown(series, Section::Series).iter().map(|key| format!("series.{name}.{key}")));
        }
        found
    }
}

impl Repo {
    /// The keys in `.mesh.toml` at which a meshctl of rule level `level` would stop, such as `series.adr.kind`.
    ///
    /// A key that this version does not know either counts as one of them. A file that is not TOML is an error.
    pub fn config_keys_above(&self, level: u32) -> Result<Vec<String>> {
        let path = self.config_path();
        let text = read_or_empty(&path)?;
        let document: DocumentMut = text.parse().map_err(|error| read::syntax_error(&text, &path, &error))?;
        Ok(KnownKeys::at(level).missing_from(document.as_table()))
    }
}
