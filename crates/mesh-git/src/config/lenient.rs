//! Reading what can be read of a faulty `.mesh.toml`.
//!
//! A command that a person typed stops at the first mistake. An agent's hook cannot: if it fails, the edit goes ahead.

use std::path::Path;

use super::{CONFIG_FILE, Config, read, read_or_empty};
use crate::git::text;
use crate::{GitError, Repo};

/// How many lines of a file that is not TOML are tried one by one.
const MOST_LINES: usize = 1_000;

/// Something in `.mesh.toml` that a lenient reader passed over.
#[derive(Debug)]
pub enum ConfigFault {
    /// A misspelt key, or one of a newer meshctl. Every known setting was read.
    UnknownKey(GitError),
    /// A bad value, bad syntax or an unreadable file. A setting may have been missed.
    Damage(GitError),
}

impl ConfigFault {
    pub fn error(&self) -> &GitError {
        match self {
            Self::UnknownKey(error) | Self::Damage(error) => error,
        }
    }

    pub fn is_damage(&self) -> bool {
        matches!(self, Self::Damage(_))
    }
}

impl Repo {
    /// Every mistake in `.mesh.toml`, in the file's order.
    pub fn config_faults(&self) -> Vec<ConfigFault> {
        let path = self.config_path();
        match read_or_empty(&path) {
            Ok(text) => read::apply(&text, &path, &mut Config::default()),
            Err(error) => vec![ConfigFault::Damage(error)],
        }
    }

    /// The settings that can be read. Where the file is damaged, the last commit's version fills the holes.
    pub(super) fn lenient_config(&self) -> Config {
        let path = self.config_path();
        if let Ok(text) = read_or_empty(&path) {
            let mut config = Config::default();
            if !read::apply(&text, &path, &mut config).iter().any(ConfigFault::is_damage) {
                return config;
            }
        }

        // Above all this finds `id`, without which the hook would ask about another repository's claims.
        // A version that cannot be read adds nothing; `config_faults` reports the cause.
        let committed = self.git("cat-file").args(["blob", &format!("HEAD:{CONFIG_FILE}")]).output();
        let mut config = Config::default();
        for version in [committed.ok(), mesh_os::input::read_bytes(&path).ok()].into_iter().flatten() {
            salvage(&text(&version), &path, &mut config);
        }
        config
    }
}

/// Applies every setting of `text` that makes sense, even if the whole is not TOML, as with a merge's conflict markers.
fn salvage(text: &str, path: &Path, config: &mut Config) {
    if text.parse::<toml_edit::DocumentMut>().is_ok() {
        read::apply(text, path, config);
        return;
    }

    let above_tables = text.lines().take_while(|line| !line.trim_start().starts_with('['));
    let lines: Vec<&str> = above_tables.take(MOST_LINES).collect();
    // Backwards, so that our side of a conflict wins.
    for line in lines.into_iter().rev() {
        read::apply(line, path, config);
    }
}
