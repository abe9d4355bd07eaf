//! The running node: its store, its part in a mesh, and the services that it offers its user.

mod caller_ids;
mod claims;
mod clock;
mod daemon;
mod diagnosis;
mod footprints;
mod journal;
mod life;
mod local_socket;
mod logs;
mod mail;
mod membership;
mod metrics;
mod node;
mod numbers;
mod observer;
mod proposing;
mod queries;
mod records;
mod refusals;
mod runs;
mod service;
mod sessions;
mod store;
mod sweep;
mod tasks;
mod watchdog;
mod wire;

pub use self::daemon::run;

type Result<T, E = mesh_core::problem::Problem> = std::result::Result<T, E>;
