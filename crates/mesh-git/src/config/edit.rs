//! Changing `.mesh.toml` while keeping what its authors wrote.

use std::path::PathBuf;

use toml_edit::{Array, DocumentMut, Item, Table, Value};

use super::keys::{KnownKeys, Section};
use super::{CONFIG_FILE, Config, read_or_empty};
use crate::{GitError, Repo, Result, file};

pub(crate) struct Draft {
    /// The settings before any change.
    pub config: Config,
    /// Always in this checkout, even where the text came from the root checkout's file.
    pub path: PathBuf,
    original: String,
    document: DocumentMut,
    edited: bool,
}

impl Draft {
    pub fn open(repo: &Repo) -> Result<Self> {
        let source = repo.config_path();
        let original = read_or_empty(&source)?;
        let config = Config::parse(&original, &source)?;
        let document = original.parse().map_err(|error| GitError::reading(&source)(std::io::Error::other(error)))?;
        Ok(Self { config, path: repo.root().join(CONFIG_FILE), original, document, edited: false })
    }

    /// Like the other additions, this returns whether it was made, which it is only if `known` has the key.
    pub fn set(&mut self, known: KnownKeys, key: &str, text: &str) -> bool {
        if !known.contains(Section::Top, key) {
            return false;
        }
        self.edit()[key] = toml_edit::value(text);
        true
    }

    pub fn add_shared(&mut self, known: KnownKeys, glob: &str) -> bool {
        if !known.contains(Section::Top, "shared") {
            return false;
        }
        if let Some(list) = self.edit()["shared"].or_insert(toml_edit::value(Array::new())).as_array_mut() {
            list.push(glob);
        }
        true
    }

    pub fn add_series(&mut self, known: KnownKeys, name: &str, pattern: &str) -> bool {
        if !known.contains(Section::Top, "series") || !known.contains(Section::Series, "pattern") {
            return false;
        }
        let mut unwritten = Table::new();
        unwritten.set_implicit(true);
        if let Some(all) = self.edit()["series"].or_insert(Item::Table(unwritten)).as_table_like_mut() {
            all.insert(name, Item::Table(Table::from_iter([("pattern", pattern)])));
        }
        true
    }

    pub fn set_in_series(&mut self, known: KnownKeys, series: &str, key: &str, value: impl Into<Value>) -> bool {
        if !known.contains(Section::Series, key) {
            return false;
        }
        self.edit()["series"][series][key] = toml_edit::value(value);
        true
    }

    pub fn set_in_worktree(&mut self, key: &str, value: impl Into<Value>) {
        self.edit()["worktree"].or_insert(toml_edit::table())[key] = toml_edit::value(value);
    }

    pub fn is_edited(&self) -> bool {
        self.edited
    }

    pub fn set_baseline(&mut self, series: &str, paths: &[String]) {
        let mut list: Array = paths.iter().map(|path| Value::from(path).decorated("\n  ", "")).collect();
        if !paths.is_empty() {
            list.set_trailing_comma(true);
            list.set_trailing("\n");
        }
        let baseline = &mut self.edit()["series"][series]["baseline"];
        if let Some(old) = baseline.as_value() {
            *list.decor_mut() = old.decor().clone();
        }
        *baseline = toml_edit::value(list);
    }

    /// Writes the file if anything was edited, with the line ends that it had. Returns whether it did.
    pub fn save(&self) -> Result<bool> {
        if self.edited {
            let mut text = self.document.to_string();
            if self.original.contains("\r\n") {
                text = text.replace("\r\n", "\n").replace('\n', "\r\n");
            }
            Config::parse(&text, &self.path)?;
            file::replace(&self.path, &text, 0o644)?;
        }
        Ok(self.edited)
    }

    fn edit(&mut self) -> &mut DocumentMut {
        self.edited = true;
        &mut self.document
    }
}
