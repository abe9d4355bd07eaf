//! Paths and globs inside a repository, and whether two of them overlap.

pub mod braces;
mod budget;
mod index;
mod pattern;
mod prefix_map;

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use self::budget::Budget;
pub use self::index::TargetIndex;
use self::pattern::Pattern;
use crate::limits;
use crate::text::{clip, fold};

/// What it costs to take up a pair of targets, of which one is a glob.
const STEPS_PER_PAIR: usize = 4;

/// Why typed text is not a target. Nothing has changed when this is returned.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum TargetError {
    #[error("a path is empty")]
    Empty,
    #[error("{0} is outside the repository")]
    Outside(String),
    #[error("{0} has a `{{` that is never closed")]
    UnclosedBrace(String),
    #[error("{0} has `..` after `**`, which names no definite folder")]
    ParentOfAnyDepth(String),
    #[error("{0} holds a NUL byte, which no path can")]
    Nul(String),
    #[error("{0} is longer than the limit of {limit} bytes a target", limit = limits::TARGET_BYTES)]
    TooLong(String),
    #[error("{0} has more than the limit of {limit} wildcards a target", limit = limits::TARGET_WILDCARDS)]
    TooManyWildcards(String),
    #[error("that is more than the limit of {limit} targets a claim", limit = limits::TARGETS_PER_CLAIM)]
    TooMany,
}

impl TargetError {
    pub fn hint(&self) -> &'static str {
        match self {
            Self::Empty | Self::Nul(_) => "name a file, a folder or a glob; `.` is the current folder",
            Self::Outside(_) => "name a path inside it, or choose another repository with -C DIR",
            Self::UnclosedBrace(_) => "close it, as in src/{api,db}/, or write `?` for a brace in a name",
            Self::ParentOfAnyDepth(_) => "write the path without `..`",
            Self::TooLong(_) | Self::TooManyWildcards(_) | Self::TooMany => "name a folder that holds them instead",
        }
    }
}

/// What the checkout holds at a path.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OnDisk {
    File,
    Folder,
    Nothing,
}

/// The checkout against which typed paths are read. All paths use `/`.
pub trait Checkout {
    /// The current folder, relative to the root; empty at the root.
    fn current_folder(&self) -> &str;
    /// An absolute path made relative to the root, or `None` if it lies outside.
    fn relative(&self, absolute: &str) -> Option<String>;
    fn on_disk(&self, relative: &str) -> OnDisk;
}

/// A repository's root, where no file is known.
pub struct NoCheckout;

impl Checkout for NoCheckout {
    fn current_folder(&self) -> &str {
        ""
    }
    fn relative(&self, _: &str) -> Option<String> {
        None
    }
    fn on_disk(&self, _: &str) -> OnDisk {
        OnDisk::Nothing
    }
}

/// A set of paths, relative to the repository's root. Cheap to clone.
#[derive(Clone, Serialize, Deserialize)]
#[serde(from = "Spelling", into = "Spelling")]
pub struct Target(Arc<Parsed>);

struct Parsed {
    spelling: Spelling,
    /// Folded and ending in `/`, so that containment is a prefix test. Empty for the root.
    key: String,
    is_glob: bool,
    /// Where the fixed end of the last component begins in `key`.
    ending_from: usize,
    /// No path in it has a shorter key.
    shortest: usize,
}

/// A target as it is stored and sent.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Spelling {
    pub path: String,
    /// Whether it also covers everything beneath it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub beneath: bool,
    /// Whether `*` and `?` are plain characters, as in a name that git reported.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub literal: bool,
}

impl From<Spelling> for Target {
    fn from(spelling: Spelling) -> Self {
        let folded = fold(&spelling.path);
        let key: String = folded.split('/').filter(|c| !matches!(*c, "" | ".")).flat_map(|c| [c, "/"]).collect();
        let is_glob = !spelling.literal && key.contains(['*', '?']);

        let is_fixed = |c: char| c != '/' && !(is_glob && matches!(c, '*' | '?'));
        // Anything may lie beneath a folder, so it has no fixed end.
        let ending_from =
            if spelling.beneath { key.len() } else { key.trim_end_matches('/').trim_end_matches(is_fixed).len() };
        let shortest = if is_glob { key.replace("**/", "").replace('*', "").len() } else { key.len() };
        Self(Arc::new(Parsed { spelling, key, is_glob, ending_from, shortest }))
    }
}

impl From<Target> for Spelling {
    fn from(target: Target) -> Self {
        target.0.spelling.clone()
    }
}

impl Target {
    /// Exactly this file, whatever characters its name holds.
    pub fn file(path: &str) -> Self {
        Spelling { path: path.to_owned(), beneath: false, literal: true }.into()
    }

    /// A path as a footprint spells it: a file, or a folder that stands for very many.
    pub fn changed(path: &str) -> Self {
        if path.ends_with('/') || path == "." { Self::folder(path.trim_end_matches('.')) } else { Self::file(path) }
    }

    /// Exactly this folder and everything beneath it.
    pub fn folder(path: &str) -> Self {
        let path = path.trim_end_matches('/');
        let path = if path.is_empty() { ".".to_owned() } else { format!("{path}/") };
        Spelling { path, beneath: true, literal: true }.into()
    }

    /// Reads what a user typed, expanding braces and dropping repeats.
    pub fn parse_all<S: AsRef<str>>(typed: &[S], checkout: &dyn Checkout) -> Result<Vec<Self>, TargetError> {
        let mut targets = Vec::new();
        let mut seen = std::collections::BTreeSet::new();
        for text in typed {
            for expanded in braces::expand(text.as_ref())? {
                let target = Self::parse(&expanded, checkout)?;
                if seen.insert(target.clone()) {
                    targets.push(target);
                }
                if targets.len() > limits::TARGETS_PER_CLAIM {
                    return Err(TargetError::TooMany);
                }
            }
        }
        Ok(targets)
    }

    fn parse(typed: &str, checkout: &dyn Checkout) -> Result<Self, TargetError> {
        if typed.trim().is_empty() {
            return Err(TargetError::Empty);
        }
        let slashed = typed.replace('\\', "/");
        let outside = || TargetError::Outside(quoted(typed));
        let from_root = if slashed.starts_with('/') {
            checkout.relative(&slashed).ok_or_else(outside)?
        } else {
            format!("{}/{slashed}", checkout.current_folder())
        };
        let mut components = Vec::new();
        for component in from_root.split('/') {
            match component {
                "" | "." => {}
                ".." => match components.pop() {
                    None => return Err(outside()),
                    Some("**") => return Err(TargetError::ParentOfAnyDepth(quoted(typed))),
                    Some(_) => {}
                },
                name => components.push(name),
            }
        }
        let Some(last) = components.last() else {
            return Ok(Self::folder(""));
        };
        let mut path = components.join("/");
        let slash = slashed.ends_with('/');
        let beneath = match checkout.on_disk(&path) {
            OnDisk::File => false,
            OnDisk::Folder => true,
            OnDisk::Nothing => slash || !has_extension(last),
        };
        if slash && beneath {
            path.push('/');
        }
        let target = Self::from(Spelling { path, beneath, literal: false });
        target.validate()?;
        Ok(target)
    }

    /// Checks a target that arrived already spelt, as over gRPC.
    pub fn validate(&self) -> Result<(), TargetError> {
        let path = self.path();
        if path.is_empty() {
            Err(TargetError::Empty)
        } else if path.len() > limits::TARGET_BYTES {
            Err(TargetError::TooLong(quoted(path)))
        } else if path.contains('\0') {
            Err(TargetError::Nul(quoted(path)))
        } else if path.starts_with('/') || path.split('/').any(|component| component == "..") {
            Err(TargetError::Outside(quoted(path)))
        } else if self.is_glob() && path.replace("**", "*").matches(['*', '?']).count() > limits::TARGET_WILDCARDS {
            Err(TargetError::TooManyWildcards(quoted(path)))
        } else {
            Ok(())
        }
    }

    /// As the user spelt it, relative to the root. It may end in `/`; the root is `.`.
    pub fn path(&self) -> &str {
        &self.0.spelling.path
    }

    pub fn spelling(&self) -> &Spelling {
        &self.0.spelling
    }

    pub fn is_glob(&self) -> bool {
        self.0.is_glob
    }

    pub fn covers_beneath(&self) -> bool {
        self.0.spelling.beneath || self.0.key.is_empty()
    }

    /// The same for every spelling of one path.
    pub fn key(&self) -> &str {
        &self.0.key
    }

    /// Whether both have one spelling, even if one was read as a file and the other as a folder.
    pub fn is_spelt_like(&self, other: &Self) -> bool {
        self.0.key == other.0.key
    }

    /// Whether some path, existing or not, could lie in both.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.overlaps_within(other, &Budget::unlimited())
    }

    /// The same, but it may also say yes once `budget` is spent.
    pub(crate) fn overlaps_within(&self, other: &Self, budget: &Budget) -> bool {
        if !self.is_glob() && !other.is_glob() {
            return self.0.key.starts_with(&other.0.key) || other.0.key.starts_with(&self.0.key);
        }
        budget.spend(STEPS_PER_PAIR);
        let ends_alike = self.ending().ends_with(other.ending()) || other.ending().ends_with(self.ending());
        ends_alike
            && !self.is_shorter_than(other)
            && !other.is_shorter_than(self)
            && self.pattern().intersects(other.pattern(), budget)
    }

    /// Whether the plain path `inner` lies wholly inside this target.
    pub fn contains(&self, inner: &Self) -> bool {
        if inner.is_glob() {
            return self == inner || (!self.is_glob() && self.covers_beneath() && inner.0.key.starts_with(&self.0.key));
        }
        if !self.is_glob() {
            return self.is_spelt_like(inner) || (self.covers_beneath() && inner.0.key.starts_with(&self.0.key));
        }
        (self.covers_beneath() || !inner.covers_beneath())
            && self.pattern().intersects(Pattern { beneath: false, ..inner.pattern() }, &Budget::unlimited())
    }

    fn pattern(&self) -> Pattern<'_> {
        Pattern { key: &self.0.key, is_glob: self.is_glob(), beneath: self.covers_beneath() }
    }

    /// Whether it is one path, and too short to lie in `other`.
    fn is_shorter_than(&self, other: &Self) -> bool {
        !self.is_glob() && !self.covers_beneath() && self.0.key.len() < other.0.shortest
    }

    /// What the key of every path in this target ends with.
    fn ending(&self) -> &str {
        &self.0.key[self.0.ending_from..]
    }

    fn identity(&self) -> (&str, bool, bool) {
        (&self.0.key, self.covers_beneath(), self.is_glob())
    }
}

/// Whether any target of `a` overlaps any of `b`.
pub fn any_overlap(a: &[Target], b: &[Target]) -> bool {
    a.iter().any(|ours| b.iter().any(|theirs| ours.overlaps(theirs)))
}

fn has_extension(name: &str) -> bool {
    name.rsplit_once('.').is_some_and(|(stem, extension)| !stem.is_empty() && !extension.is_empty())
}

fn quoted(text: &str) -> String {
    format!("`{}`", clip(text, 80))
}

impl PartialEq for Target {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for Target {}

impl PartialOrd for Target {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Target {
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        self.identity().cmp(&other.identity())
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.path())
    }
}

impl fmt::Debug for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.spelling.fmt(f)
    }
}
