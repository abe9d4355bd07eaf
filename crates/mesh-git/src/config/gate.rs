//! The settings that decide what may land. They come from the base, so that a branch cannot change them for itself.

use std::path::Path;

use toml_edit::{DocumentMut, Item, TableLike};

use super::{CONFIG_FILE, Config, decode, read, read_or_empty};
use crate::git::text;
use crate::{GitError, Oid, Repo, Result};

const FROM_THE_BASE: [&str; 4] = ["check", "land", "worktree", "series"];
const MOST_BYTES: u64 = 1 << 20;

/// Stands in for `.mesh.toml`.
#[derive(Debug)]
pub(crate) struct FixedSettings {
    on_disk: String,
    pub config: Config,
}

impl Repo {
    /// This checkout, with `check`, `[land]`, `[worktree]` and the series as `commit` has them.
    ///
    /// A key that `commit` lacks still comes from the file on disk. `name` stands for the commit in messages.
    pub fn with_settings_from(&self, commit: Oid, name: &str) -> Result<Self> {
        let path = self.config_path();
        let on_disk = self.settings_on_disk()?;
        let mut config = Config::parse(&on_disk, &path)?;

        if let Some(committed) = self.committed_config(commit, name)?.filter(|committed| *committed != on_disk) {
            let mut merged = document(&on_disk, &path)?;
            let committed = document(&committed, &path)?;
            for (key, item) in committed.iter().filter(|(key, _)| FROM_THE_BASE.contains(key)) {
                overlay(merged.as_table_mut(), key, item);
            }
            config = Config::parse(&merged.to_string(), &path)?;
        }
        Ok(self.clone().with_settings(FixedSettings { on_disk, config }))
    }

    /// The text of `.mesh.toml`, which is empty if there is no such file.
    pub fn settings_on_disk(&self) -> Result<String> {
        self.fixed_settings().map_or_else(|| read_or_empty(&self.config_path()), |fixed| Ok(fixed.on_disk.clone()))
    }

    /// This checkout as if `.mesh.toml` held `text`, whatever becomes of the file.
    pub fn with_settings_on_disk(&self, text: &str) -> Result<Self> {
        let config = Config::parse(text, &self.config_path())?;
        Ok(self.clone().with_settings(FixedSettings { on_disk: text.to_owned(), config }))
    }

    /// The text of the `.mesh.toml` in `commit`, if it has one. It is an error if that is not valid.
    pub fn committed_config(&self, commit: Oid, name: &str) -> Result<Option<String>> {
        let label = format!("{name}:{CONFIG_FILE}");
        let label = Path::new(&label);

        // These may fetch. A partial clone that lacked the file would otherwise take it for absent.
        let lookup = self.git_in_scratch("cat-file").args(["--batch-check", "--follow-symlinks"]);
        let found = text(&lookup.output_for(format!("{commit}:{CONFIG_FILE}\n").as_bytes())?);
        let blob = match found.split_whitespace().collect::<Vec<_>>()[..] {
            [_, "missing"] => return Ok(None),
            [blob, "blob", size] if size.parse().is_ok_and(|size: u64| size <= MOST_BYTES) => blob.to_owned(),
            _ => {
                let message = "this is not a file of at most 1 MiB inside the repository".to_owned();
                let hint = "commit the settings themselves under that name".to_owned();
                return Err(GitError::Config { path: label.to_owned(), line: 1, message, hint });
            }
        };

        let content = self.git_in_scratch("cat-file").args(["--filters", &format!("--path={CONFIG_FILE}"), &blob]);
        let committed = decode(content.output()?, label)?;
        Config::parse(&committed, label)?;
        Ok(Some(committed))
    }
}

fn document(text: &str, path: &Path) -> Result<DocumentMut> {
    text.parse().map_err(|error| read::syntax_error(text, path, &error))
}

/// Writes `item` under `key`. Where both are tables, it goes key by key.
fn overlay(table: &mut dyn TableLike, key: &str, item: &Item) {
    // The name of a series is the same in any letter case.
    let spelt =
        table.iter().map(|(name, _)| name).find(|name| name.eq_ignore_ascii_case(key)).unwrap_or(key).to_owned();
    let Some(theirs) = item.as_table_like() else {
        table.insert(&spelt, item.clone());
        return;
    };

    // An inline table can stand inside a table of either style.
    if !table.contains_key(&spelt) {
        table.insert(&spelt, Item::Value(toml_edit::InlineTable::new().into()));
    }
    if let Some(ours) = table.get_mut(&spelt).and_then(Item::as_table_like_mut) {
        theirs.iter().for_each(|(key, item)| overlay(ours, key, &undecorated(item)));
    }
}

/// A comment after a value would swallow the rest of an inline table.
fn undecorated(item: &Item) -> Item {
    let mut item = item.clone();
    if let Some(value) = item.as_value_mut() {
        value.decor_mut().clear();
    }
    item
}
