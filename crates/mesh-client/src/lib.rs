//! Each thing that a user can ask of meshctl, once, for the command line, the MCP server and the hooks.
//!
//! Every call blocks. None may be made from inside an async runtime.

pub mod agent;
mod board;
mod bundle;
mod claims;
mod client;
mod codex_trust;
mod connection;
pub mod demo;
mod deprecated;
pub mod describe;
mod doctor;
pub mod git;
mod hooks;
mod interruptions;
mod messages;
mod nodes;
pub mod program;
mod replaced;
pub mod run;
pub mod service;
pub mod tasks;
pub mod watchdog;
pub mod worktrees;

pub use self::board::Who;
pub use self::claims::{ClaimOptions, Claimed, ReleaseOptions, Wanted};
pub use self::client::{Client, LOG_VARIABLE, Options, git_problem};
pub use self::connection::{DETACH_FLAG, FOREGROUND_FLAG, NODE_COMMAND};

/// Codex clears an MCP server's environment, and these choose its node, its session and its log level.
pub const MCP_SERVER_VARIABLES: [&str; 5] =
    ["MESH_HOME", "MESH_SESSION", "MESH_AUTOSTART", "MESH_LOG", "XDG_STATE_HOME"];

/// Set for a supervised worker: the one checkout of its clone in which its hooks let it write.
pub const WORKTREE_VARIABLE: &str = "MESH_WORKTREE";

pub type Result<T, E = mesh_core::problem::Problem> = std::result::Result<T, E>;
