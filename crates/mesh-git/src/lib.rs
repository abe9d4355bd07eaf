//! What meshctl reads from git: identity, settings, surveys and footprints.
//!
//! Everything is synchronous and goes through the user's `git`, in a fixed number of batched processes.

mod absorbed;
mod additions;
mod cache;
pub mod collisions;
mod commit_filter;
mod config;
pub mod conflicts;
mod diff;
mod error;
mod fetch;
pub mod file;
pub mod footprint;
mod git;
mod graph;
pub mod guard;
mod history;
pub mod hooks;
mod identity;
pub mod init;
pub mod land;
mod merge_state;
pub mod numbers;
mod oid;
mod patch;
pub mod prepare;
mod refs;
mod repo;
mod rewritten;
mod rivals;
mod sandbox;
mod scope;
mod status;
mod unique;
mod unlanded;
mod version;
pub mod versions;
pub mod workshop;
mod worktree;

pub use crate::additions::Additions;
pub use crate::config::{CONFIG_FILE, Config, ConfigFault, LandSettings, Strategy, WorktreeSettings};
pub use crate::error::{GitError, Result};
pub use crate::fetch::Freshness;
pub use crate::history::{Progress, ProgressFn};
pub use crate::merge_state::OpenMerge;
pub use crate::oid::Oid;
pub use crate::refs::Base;
pub use crate::repo::Repo;
pub use crate::unique::Unique;
pub use crate::version::{require_recent, version};
pub use crate::worktree::{Worktree, any_checkout, linked_roots, worktrees};
