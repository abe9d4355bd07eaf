//! What one attempt hands to the next on the same machine. It lies in the worktree's git folder, and goes with that.

use std::path::PathBuf;
use std::time::SystemTime;

use mesh_core::target::Target;
use mesh_git::Repo;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::tasks::{Agent, job};

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Memory {
    pub conversation: Option<Conversation>,
    /// Why the latest attempt failed, for the next brief.
    pub feedback: String,
    /// The commit that a reviewer has approved.
    pub approved: Option<String>,
    /// What its workers have claimed beyond the task's own paths.
    pub scope: Vec<Target>,
    /// The files that `setup` has changed or made, such as a lock file, each with the time of that.
    pub changed_by_setup: Vec<(String, SystemTime)>,
    /// As the task has it. It tells this task's worktree from that of another mesh's task with the same number.
    pub started_from: Vec<String>,
}

/// A worker's session in its client, which the next worker resumes.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Conversation {
    pub agent: Agent,
    pub id: String,
    /// In US dollars. A client reports the cost of a whole conversation, not of its latest run.
    pub cost: f64,
}

fn file(worktree: &Repo) -> PathBuf {
    worktree.git_dir().join("meshctl-memory")
}

pub(super) fn read(worktree: &Repo) -> Memory {
    job::load_or_default(&file(worktree))
}

/// It does nothing if the worker has removed its worktree.
pub(super) fn update(worktree: &Repo, change: impl FnOnce(&mut Memory)) -> Result<()> {
    if !worktree.git_dir().exists() {
        return Ok(());
    }
    let mut memory = read(worktree);
    change(&mut memory);
    job::save(&file(worktree), &memory)
}
