//! What a tool is about to do, in no client's own terms.

mod change;
pub mod patch;

use std::path::PathBuf;

pub use self::change::{Change, Replacement};

#[derive(Debug, Default, PartialEq)]
pub struct ToolCall {
    /// For a shell command, the id by which its end is recognised.
    pub command_id: Option<String>,
    /// In order. The paths are as the tool was given them.
    pub writes: Vec<Write>,
    pub wipes: Vec<Wipe>,
    /// Files, folders and globs that it claims through meshctl, each with the folder from which it is meant.
    pub claims: Vec<(PathBuf, String)>,
    /// The folders in which a command changes git's index, branch or history.
    pub git_changes: Vec<PathBuf>,
    /// Places outside its first folder in which a command runs something, or that it names.
    pub visits: Vec<PathBuf>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Write {
    pub path: PathBuf,
    pub change: Change,
}

/// A command that throws uncommitted changes away, or takes them out of the checkout.
#[derive(Debug, Clone, PartialEq)]
pub struct Wipe {
    pub kind: WipeKind,
    /// Where git runs, or the folder that is removed.
    pub folder: PathBuf,
    /// With none, the whole checkout.
    pub pathspecs: Vec<String>,
    pub takes_untracked: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum WipeKind {
    Reset,
    Restore,
    Clean,
    Stash,
    ForcedSwitch,
    RemoveWorktree,
    /// `git rebase --abort` and its like, which reset the files too.
    Abort,
    /// Of a folder that is too large to check file by file.
    RemoveFolder,
}

impl ToolCall {
    pub fn writing(writes: Vec<Write>) -> Self {
        Self { writes, ..Self::default() }
    }
}

impl Write {
    pub fn new(path: impl Into<PathBuf>, change: Change) -> Self {
        Self { path: path.into(), change }
    }
}
