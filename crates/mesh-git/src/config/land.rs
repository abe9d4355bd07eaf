//! The `[land]` table of `.mesh.toml`.

use std::time::Duration;

use mesh_core::merge_queue::MOST_PARALLEL;
use mesh_core::target::Target;
use serde::{Deserialize, Serialize};

use super::keys::{KnownKeys, Section};
use super::read::{Problem, Setting, whole};

/// The history that a landing leaves on the base.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Strategy {
    #[default]
    Merge,
    Squash,
    Rebase,
}

impl Strategy {
    pub const ALL: [Self; 3] = [Self::Merge, Self::Squash, Self::Rebase];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Merge => "merge",
            Self::Squash => "squash",
            Self::Rebase => "rebase",
        }
    }

    pub fn parse(text: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|strategy| strategy.as_str().eq_ignore_ascii_case(text))
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct LandSettings {
    pub strategy: Strategy,
    /// How many of the queue may be checking at once, over all machines.
    pub parallel: usize,
    /// For one check.
    pub timeout: Option<Duration>,
    /// Files in which a conflict keeps both sides' lines.
    pub union: Vec<Target>,
    pub pr: bool,
    /// Whether to refuse changes to what another session holds exclusively.
    pub respect_claims: bool,
}

impl Default for LandSettings {
    fn default() -> Self {
        Self {
            strategy: Strategy::Merge,
            parallel: 1,
            timeout: None,
            union: Vec::new(),
            pr: false,
            respect_claims: false,
        }
    }
}

pub(super) fn read(parent: &Setting, problems: &mut Vec<Problem>) -> Result<LandSettings, Problem> {
    let table = parent.item.as_table_like().ok_or_else(|| parent.must_be("a table"))?;
    let mut settings = LandSettings::default();
    problems.extend(Setting::all(table).filter_map(|setting| apply(&setting, &mut settings).err()));
    Ok(settings)
}

fn apply(setting: &Setting, settings: &mut LandSettings) -> Result<(), Problem> {
    if !KnownKeys::ALL.contains(Section::Land, setting.key) {
        return Err(setting.unknown(Section::Land));
    }
    match setting.key {
        "strategy" => settings.strategy = strategy(setting)?,
        "parallel" => settings.parallel = parallel(setting)?,
        "timeout" if setting.duration()?.is_zero() => return Err(setting.must_be("longer than 0")),
        "timeout" => settings.timeout = Some(setting.duration()?),
        "union" => settings.union = setting.targets()?,
        "pr" => settings.pr = setting.flag()?,
        "respect_claims" => settings.respect_claims = setting.flag()?,
        _ => return Err(setting.unknown(Section::Land)),
    }
    Ok(())
}

fn strategy(setting: &Setting) -> Result<Strategy, Problem> {
    Strategy::parse(&setting.text()?).ok_or_else(|| setting.must_be("\"merge\", \"squash\" or \"rebase\""))
}

fn parallel(setting: &Setting) -> Result<usize, Problem> {
    let number = setting.item.as_value().and_then(whole).and_then(|number| usize::try_from(number).ok());
    let number = number.filter(|number| (1..=MOST_PARALLEL).contains(number));
    number.ok_or_else(|| setting.must_be(&format!("a number from 1 to {MOST_PARALLEL}, without quotes")))
}
