//! `.mesh.toml`.

mod edit;
mod gate;
pub(crate) mod keys;
mod land;
mod lenient;
mod read;
mod series;
mod worktree;

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Duration;

use mesh_core::series::{Member, Series};
use mesh_core::target::Target;

pub(crate) use self::edit::Draft;
pub(crate) use self::gate::FixedSettings;
pub use self::land::{LandSettings, Strategy};
pub use self::lenient::ConfigFault;
pub use self::worktree::WorktreeSettings;
use crate::worktree::root_checkout;
use crate::{GitError, Repo, Result};

pub const CONFIG_FILE: &str = ".mesh.toml";

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Config {
    pub id: Option<String>,
    /// The only mesh that may grant claims and numbers here.
    pub mesh: Option<String>,
    pub base: Option<String>,
    /// Always in scope, never warned about.
    pub shared: Vec<Target>,
    /// Globs over the short names of branches that are never rivals.
    pub exclude: Vec<String>,
    /// Whether the guard fails when it cannot see the board.
    pub strict: bool,
    pub footprints: bool,
    /// Whether footprints say which lines have changed.
    pub line_ranges: bool,
    /// Whether an agent's edit to lines that another has changed is stopped once, or only warned of.
    pub stop_conflicts: bool,
    pub stale_after: Duration,
    /// The command that `land` runs when given none.
    pub check: Option<String>,
    pub series: Vec<Series>,
    pub worktree: WorktreeSettings,
    pub land: LandSettings,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            id: None,
            mesh: None,
            base: None,
            shared: Vec::new(),
            exclude: Vec::new(),
            strict: false,
            footprints: true,
            line_ranges: true,
            stop_conflicts: true,
            stale_after: Duration::from_secs(90 * 86_400),
            check: None,
            series: Vec::new(),
            worktree: WorktreeSettings::default(),
            land: LandSettings::default(),
        }
    }
}

impl Config {
    /// Reads the text of a `.mesh.toml`; `path` is only for messages.
    pub fn parse(text: &str, path: &Path) -> Result<Self> {
        let mut config = Self::default();
        match read::apply(text, path, &mut config).into_iter().next() {
            Some(ConfigFault::UnknownKey(error) | ConfigFault::Damage(error)) => Err(error),
            None => Ok(config),
        }
    }

    /// The series of that name, in any letter case.
    pub fn series_named(&self, name: &str) -> Result<&Series> {
        self.series.iter().find(|series| series.name.eq_ignore_ascii_case(name)).ok_or_else(|| {
            let known = self.series.iter().map(|series| series.name.clone()).collect();
            GitError::UnknownSeries { name: name.to_owned(), known }
        })
    }

    /// The series and number that a file has, given its path from the root.
    pub fn member(&self, file: &str) -> Option<(&Series, Member)> {
        self.series.iter().find_map(|series| Some((series, series.pattern.member(file)?)))
    }

    /// The series to which a file belongs, with or without a number.
    pub fn series_of(&self, file: &str) -> Option<&Series> {
        self.series.iter().find(|series| series.pattern.matches(file))
    }

    pub fn is_shared(&self, path: &Target) -> bool {
        self.shared.iter().any(|shared| shared.contains(path))
    }

    /// Whether a landing resolves a conflict in this file by keeping both sides' lines.
    pub fn is_union(&self, path: &Target) -> bool {
        self.land.union.iter().any(|union| union.contains(path))
    }
}

impl Repo {
    /// Reads `.mesh.toml` afresh. With no such file, every setting has its default.
    pub fn config(&self) -> Result<Config> {
        if let Some(fixed) = self.fixed_settings() {
            return Ok(fixed.config.clone());
        }
        if self.is_lenient() {
            return Ok(self.lenient_config());
        }
        let path = self.config_path();
        Config::parse(&read_or_empty(&path)?, &path)
    }

    /// This checkout's `.mesh.toml`, or the root checkout's where a linked worktree's branch has none yet.
    pub fn config_path(&self) -> PathBuf {
        let own = self.root().join(CONFIG_FILE);
        if own.exists() {
            return own;
        }
        root_checkout(self).map(|root| root.join(CONFIG_FILE)).filter(|inherited| inherited.exists()).unwrap_or(own)
    }
}

fn read_or_empty(path: &Path) -> Result<String> {
    match mesh_os::input::read_bytes(path) {
        Ok(bytes) => decode(bytes, path),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(String::new()),
        Err(error) => Err(GitError::reading(path)(error)),
    }
}

fn decode(bytes: Vec<u8>, path: &Path) -> Result<String> {
    String::from_utf8(bytes).map_err(|error| GitError::Config {
        path: path.to_owned(),
        line: read::line_at(error.as_bytes(), error.utf8_error().valid_up_to()),
        message: "this is not UTF-8 text".to_owned(),
        hint: "save the file as UTF-8".to_owned(),
    })
}
