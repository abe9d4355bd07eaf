//! Turning the text of `.mesh.toml` into settings, or into a message with a line.

use std::ops::{Range, RangeInclusive};
use std::path::Path;

use mesh_core::target::{NoCheckout, Target};
use mesh_core::text::printable;
use toml_edit::{Document, Item, TableLike};

use super::keys::{KEYS, KnownKeys, Section};
use super::{Config, ConfigFault, land, series, worktree};
use crate::{GitError, Result};

pub(super) struct Problem {
    at: Option<Range<usize>>,
    message: String,
    hint: String,
    pub is_unknown_key: bool,
}

impl Problem {
    fn into_error(self, text: &str, path: &Path) -> GitError {
        let line = line_at(text.as_bytes(), self.at.map_or(0, |span| span.start));
        let message = printable(&self.message).into_owned();
        GitError::Config { path: path.to_owned(), line, message, hint: self.hint }
    }
}

/// One `key = value`.
pub(super) struct Setting<'a> {
    pub key: &'a str,
    pub item: &'a Item,
    at: Option<Range<usize>>,
}

/// Names a character at a syntax error that passes for a space or a quote, as text pasted from a page has.
fn lookalike(text: &str, at: Option<Range<usize>>) -> Option<String> {
    let start = text.get(..at?.start)?.rfind('\n').map_or(0, |end| end + 1);
    let setting = text[start..].split(['\n', '#']).next()?;
    let found = setting.chars().find(|c| !c.is_ascii() && (c.is_whitespace() || "\u{200b}‘’“”".contains(*c)))?;
    Some(format!("; the line holds U+{:04X}, which is not a plain space or quote", u32::from(found)))
}

/// Writes each valid setting of `text` into `config`, and returns what it passed over.
pub(super) fn apply(text: &str, path: &Path, config: &mut Config) -> Vec<ConfigFault> {
    let document = match Document::parse(text) {
        Ok(document) => document,
        Err(error) => return vec![ConfigFault::Damage(syntax_error(text, path, &error))],
    };

    let mut problems = Vec::new();
    for setting in Setting::all(document.as_table()) {
        if let Err(problem) = apply_one(&setting, config, &mut problems) {
            problems.push(problem);
        }
    }

    let into_fault = |problem: Problem| match problem.is_unknown_key {
        true => ConfigFault::UnknownKey(problem.into_error(text, path)),
        false => ConfigFault::Damage(problem.into_error(text, path)),
    };
    problems.into_iter().map(into_fault).collect()
}

pub(super) fn syntax_error(text: &str, path: &Path, error: &toml_edit::TomlError) -> GitError {
    let message = format!("{}{}", error.message(), lookalike(text, error.span()).unwrap_or_default());
    let hint = "the file is TOML: write each setting once, with text in straight quotes, as in base = \"main\"";
    Problem { at: error.span(), message, hint: hint.to_owned(), is_unknown_key: false }.into_error(text, path)
}

pub(super) fn line_at(text: &[u8], offset: usize) -> usize {
    1 + text.iter().take(offset).filter(|&&byte| byte == b'\n').count()
}

/// A series with a mistake does not spoil the others, so its problem goes to `problems`.
fn apply_one(setting: &Setting, config: &mut Config, problems: &mut Vec<Problem>) -> Result<(), Problem> {
    // Going by the table first means that no key can be added without its level.
    if !KnownKeys::ALL.contains(Section::Top, setting.key) {
        return Err(setting.unknown(Section::Top));
    }
    match setting.key {
        "id" => config.id = Some(setting.identifier()?.to_ascii_lowercase()),
        "mesh" => config.mesh = Some(setting.identifier()?),
        "base" => config.base = Some(setting.text()?),
        "shared" => config.shared = setting.targets()?,
        "exclude" => config.exclude = setting.targets().and_then(|_| setting.texts())?,
        "strict" => config.strict = setting.flag()?,
        "footprints" if setting.item.as_str() == Some("paths") => {
            (config.footprints, config.line_ranges) = (true, false)
        }
        "footprints" => {
            config.footprints = setting.item.as_bool().ok_or_else(|| setting.must_be("true, false or \"paths\""))?;
        }
        "stop_conflicts" => config.stop_conflicts = setting.flag()?,
        "stale_after" => config.stale_after = setting.duration()?,
        "check" => config.check = Some(setting.text()?),
        "series" => config.series = series::read_all(setting, problems)?,
        "worktree" => config.worktree = worktree::read(setting, problems)?,
        "land" => config.land = land::read(setting, problems)?,
        _ => return Err(setting.unknown(Section::Top)),
    }
    Ok(())
}

impl<'a> Setting<'a> {
    pub fn all(table: &'a dyn TableLike) -> impl Iterator<Item = Self> {
        table.iter().map(|(key, item)| Self {
            key,
            item,
            at: table.key(key).and_then(|key| key.span()).or(item.span()),
        })
    }

    pub fn text(&self) -> Result<String, Problem> {
        let text = self.item.as_str().map(str::trim).filter(|text| !text.is_empty());
        // A shell would take the carriage return for a part of each line's last word.
        text.map(|text| text.replace("\r\n", "\n")).ok_or_else(|| self.must_be("text in quotes, and not empty"))
    }

    fn identifier(&self) -> Result<String, Problem> {
        let text = self.text()?;
        let plain = text.len() <= 128 && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
        if plain { Ok(text) } else { Err(self.must_be("at most 128 letters, digits, dots and dashes")) }
    }

    pub fn texts(&self) -> Result<Vec<String>, Problem> {
        let texts = self.item.as_array().and_then(|list| list.iter().map(|v| v.as_str().map(str::to_owned)).collect());
        texts.ok_or_else(|| self.must_be("a list of texts in quotes"))
    }

    pub fn targets(&self) -> Result<Vec<Target>, Problem> {
        // As in .gitignore, a leading slash means the repository's root.
        let from_root: Vec<String> = self.texts()?.iter().map(|text| text.trim_start_matches('/').to_owned()).collect();
        Target::parse_all(&from_root, &NoCheckout).map_err(|error| self.problem(error, &example(self.key)))
    }

    pub fn flag(&self) -> Result<bool, Problem> {
        self.item.as_bool().ok_or_else(|| self.must_be("true or false, without quotes"))
    }

    pub fn duration(&self) -> Result<std::time::Duration, Problem> {
        let parsed = self.item.as_str().and_then(|text| humantime::parse_duration(text).ok());
        parsed.ok_or_else(|| self.must_be("a duration with its unit, in quotes"))
    }

    pub fn range(&self) -> Result<RangeInclusive<u64>, Problem> {
        let ends: Option<Vec<u64>> = self.item.as_array().and_then(|list| list.iter().map(whole).collect());
        match ends.as_deref() {
            Some(&[lowest, highest]) if lowest <= highest => Ok(lowest..=highest),
            _ => Err(self.must_be("the lowest and the highest number")),
        }
    }

    pub fn must_be(&self, what: &str) -> Problem {
        self.problem(format!("`{}` must be {what}", self.key), &example(self.key))
    }

    pub fn unknown(&self, section: Section) -> Problem {
        let elsewhere = Section::ALL.into_iter().find(|other| KnownKeys::ALL.contains(*other, self.key));
        let problem = if let Some(other) = elsewhere {
            self.problem(format!("`{}` does not belong here", self.key), &format!("move it {}", other.place()))
        } else {
            let keys: Vec<&str> = KnownKeys::ALL.names(section).collect();
            let typed = self.key.to_lowercase();
            let nearest = keys.iter().min_by_key(|key| strsim::damerau_levenshtein(key, &typed)).unwrap_or(&"");
            let message = format!("unknown key `{}`; the nearest valid key is `{nearest}`", self.key);
            self.problem(message, &format!("the keys here are {}", keys.join(", ")))
        };
        Problem { is_unknown_key: true, ..problem }
    }

    pub fn problem(&self, message: impl ToString, hint: &str) -> Problem {
        Problem { at: self.at.clone(), message: message.to_string(), hint: hint.to_owned(), is_unknown_key: false }
    }
}

pub(super) fn whole(value: &toml_edit::Value) -> Option<u64> {
    value.as_integer()?.try_into().ok()
}

pub(super) fn example(key: &str) -> String {
    let example = KEYS.iter().find(|known| known.name == key).map_or("", |known| known.example);
    format!("write it like this: {example}")
}
