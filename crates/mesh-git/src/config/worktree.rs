//! The `[worktree]` table of `.mesh.toml`.

use std::time::Duration;

use ignore::gitignore::GitignoreBuilder;

use super::keys::{KnownKeys, Section};
use super::read::{Problem, Setting, example};

/// What a worktree needs beyond its tracked files.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct WorktreeSettings {
    /// Paths or globs from the root. Only ignored files are copied.
    pub copy: Vec<String>,
    /// Plain paths from the root.
    pub link: Vec<String>,
    pub setup: Option<String>,
    pub teardown: Option<String>,
    /// How long each of those two may take.
    pub timeout: Duration,
    /// Lines as in `.gitignore`: more ignored files that may go with a worktree, as build output does.
    pub disposable: Vec<String>,
}

impl Default for WorktreeSettings {
    fn default() -> Self {
        Self {
            copy: Vec::new(),
            link: Vec::new(),
            setup: None,
            teardown: None,
            timeout: Duration::from_secs(30 * 60),
            disposable: Vec::new(),
        }
    }
}

pub(super) fn read(parent: &Setting, problems: &mut Vec<Problem>) -> Result<WorktreeSettings, Problem> {
    let table = parent.item.as_table_like().ok_or_else(|| parent.must_be("a table"))?;
    let mut settings = WorktreeSettings::default();
    problems.extend(Setting::all(table).filter_map(|setting| apply(&setting, &mut settings).err()));
    Ok(settings)
}

fn apply(setting: &Setting, settings: &mut WorktreeSettings) -> Result<(), Problem> {
    if !KnownKeys::ALL.contains(Section::Worktree, setting.key) {
        return Err(setting.unknown(Section::Worktree));
    }
    match setting.key {
        "copy" => settings.copy = globs(setting, paths(setting)?)?,
        "link" => settings.link = plain(setting, paths(setting)?)?,
        "setup" => settings.setup = Some(setting.text()?),
        "teardown" => settings.teardown = Some(setting.text()?),
        "timeout" if setting.duration()?.is_zero() => return Err(setting.must_be("longer than 0")),
        "timeout" => settings.timeout = setting.duration()?,
        "disposable" => settings.disposable = globs(setting, setting.texts()?)?,
        _ => return Err(setting.unknown(Section::Worktree)),
    }
    Ok(())
}

/// Each without a leading `./` or a slash at either end. None may lead out of the checkout or into `.git`.
fn paths(setting: &Setting) -> Result<Vec<String>, Problem> {
    let path = |typed: String| {
        let names: Vec<&str> = typed.trim().split('/').filter(|name| !matches!(*name, "" | ".")).collect();
        let is_outside = names.iter().any(|name| matches!(*name, ".." | "~") || name.eq_ignore_ascii_case(".git"));
        if names.is_empty() || is_outside {
            return Err(setting.problem(format!("`{typed}` is not a path inside the checkout"), &example(setting.key)));
        }
        Ok(names.join("/"))
    };
    setting.texts()?.into_iter().map(path).collect()
}

fn globs(setting: &Setting, lines: Vec<String>) -> Result<Vec<String>, Problem> {
    let mut builder = GitignoreBuilder::new("");
    for line in &lines {
        builder.add_line(None, line).map_err(|error| setting.problem(error, &example(setting.key)))?;
    }
    Ok(lines)
}

fn plain(setting: &Setting, paths: Vec<String>) -> Result<Vec<String>, Problem> {
    match paths.iter().any(|path| path.contains(['*', '?'])) {
        true => Err(setting.must_be("a list of plain paths, without wildcards")),
        false => Ok(paths),
    }
}
