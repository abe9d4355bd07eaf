//! The parts of GitHub's documents that are read.

use serde::Deserialize;

#[derive(Deserialize)]
pub(super) struct Pull {
    pub number: u64,
    pub html_url: String,
    pub state: String,
    pub merged_at: Option<String>,
    pub merge_commit_sha: Option<String>,
    /// Null until the forge has tried.
    pub mergeable: Option<bool>,
    pub head: Head,
}

#[derive(Deserialize)]
pub(super) struct Head {
    pub sha: String,
}

#[derive(Deserialize)]
pub(super) struct CheckRuns {
    pub check_runs: Vec<CheckRun>,
}

#[derive(Clone, Deserialize)]
pub(super) struct CheckRun {
    pub id: u64,
    pub name: String,
    pub conclusion: Option<String>,
    pub html_url: Option<String>,
    pub output: Option<CheckOutput>,
}

#[derive(Clone, Deserialize)]
pub(super) struct CheckOutput {
    pub title: Option<String>,
    pub summary: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct Statuses {
    pub statuses: Vec<Status>,
}

#[derive(Deserialize)]
pub(super) struct Status {
    pub context: String,
    pub state: String,
    pub description: Option<String>,
    pub target_url: Option<String>,
}

/// A review, or a comment on a line.
#[derive(Deserialize)]
pub(super) struct Remark {
    /// Null once the account is deleted.
    pub user: Option<User>,
    pub body: Option<String>,
    pub state: Option<String>,
    pub commit_id: Option<String>,
    pub path: Option<String>,
    pub line: Option<u64>,
}

#[derive(Deserialize)]
pub(super) struct User {
    pub login: String,
}
