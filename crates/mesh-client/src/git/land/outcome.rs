//! How a landing ended.

use std::path::PathBuf;

use mesh_core::series::{Clash, OrderFault};
use mesh_git::Strategy;
use mesh_git::numbers::Fixed;
use mesh_proto::{Claim, ClaimList};
use prost::Message;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Serialize)]
pub struct Landed {
    pub branch: String,
    pub base: String,
    #[serde(flatten)]
    pub outcome: LandOutcome,
    pub strategy: Strategy,
    /// Who was still in the seat when the wait ended, or who holds `held_paths`.
    pub blockers: Vec<Claim>,
    /// With `respect_claims`: what the branch changes and others hold.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub held_paths: Vec<String>,
    /// What `--fix` changed in the merge that landed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fixed: Option<Fixed>,
    /// Why a fault in the order of the migrations may have been missed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub gaps: Vec<String>,
    /// Of a check that did not pass.
    #[serde(flatten)]
    pub check_log: Option<CheckLog>,
    #[serde(flatten)]
    pub pull_request: Option<PullRequest>,
    /// The shell line that brings the local base up to date.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub update: Option<String>,
}

/// Only with `Landed` has the base changed.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(tag = "outcome", rename_all = "snake_case")]
pub enum LandOutcome {
    /// `remote` is `None` where the local base was advanced.
    Landed {
        commit: String,
        remote: Option<String>,
    },
    AlreadyLanded {
        commit: String,
    },
    Conflict {
        files: Vec<String>,
    },
    DuplicateNumber {
        clashes: Vec<Clash>,
    },
    /// The migrations would not run once merged.
    OutOfOrder {
        faults: Vec<OrderFault>,
    },
    /// Nobody else could check out the result.
    SubmoduleNotPushed {
        submodule: String,
        commit: String,
    },
    /// `status` is `None` if a signal ended it.
    CheckFailed {
        check: String,
        status: Option<i32>,
    },
    CheckTimedOut {
        check: String,
        seconds: u64,
    },
    /// The seat did not come free, or others hold paths that the branch changes.
    Refused,
    /// The pull request was opened or updated, and not followed.
    PrOpen,
    PrClosed,
    PrChecksFailed,
    PrChangesRequested,
    /// The forge cannot merge it.
    PrConflict,
    /// It was still open when the wait ended.
    PrTimedOut,
}

impl LandOutcome {
    pub fn is_on_base(&self) -> bool {
        matches!(self, Self::Landed { .. } | Self::AlreadyLanded { .. })
    }

    /// Whether all that was asked for has happened.
    pub fn is_success(&self) -> bool {
        self.is_on_base() || matches!(self, Self::PrOpen)
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct CheckLog {
    /// The file that holds the check's output.
    pub log: PathBuf,
    /// Its last lines.
    pub output: Vec<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct PullRequest {
    pub url: String,
    pub number: u64,
    /// Whether this landing opened it.
    pub opened: bool,
    /// These two are read only when it is followed.
    pub failed_checks: Vec<FailedCheck>,
    pub comments: Vec<ReviewComment>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct FailedCheck {
    pub name: String,
    pub summary: String,
    pub url: String,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ReviewComment {
    pub author: String,
    pub path: Option<String>,
    pub line: Option<u64>,
    pub text: String,
}

/// An outcome and what goes with it, as the lander's process hands it back.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Verdict {
    pub outcome: LandOutcome,
    pub fixed: Option<Fixed>,
    pub gaps: Vec<String>,
    pub check_log: Option<CheckLog>,
    pub pull_request: Option<PullRequest>,
    pub held_paths: Vec<String>,
    /// A `ClaimList` in its wire form, since claims cannot be read from JSON.
    blockers: Vec<u8>,
}

impl From<LandOutcome> for Verdict {
    fn from(outcome: LandOutcome) -> Self {
        let (gaps, held_paths, blockers) = Default::default();
        Self { outcome, fixed: None, gaps, check_log: None, pull_request: None, held_paths, blockers }
    }
}

impl Verdict {
    pub fn refused_by(claims: Vec<Claim>) -> Self {
        Self { blockers: ClaimList { claims }.encode_to_vec(), ..LandOutcome::Refused.into() }
    }

    pub fn into_landed(self, branch: String, base: String, strategy: Strategy, update: Option<String>) -> Landed {
        let Self { outcome, fixed, gaps, check_log, pull_request, held_paths, blockers } = self;
        let blockers = ClaimList::decode(blockers.as_slice()).unwrap_or_default().claims;
        Landed { branch, base, outcome, strategy, blockers, held_paths, fixed, gaps, check_log, pull_request, update }
    }
}
