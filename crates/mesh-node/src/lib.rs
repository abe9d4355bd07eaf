//! The running node: its store, its part in a mesh, and the services that it offers its user.
//!
//! Each part owns its state. A module imports only from the groups listed above its own, and `tests/layers.rs` holds it
//! to that. What a lower part has to tell a higher one goes through [`changes`].

// Plumbing
mod keyed_lock;
mod logs;
#[cfg(test)]
mod planted;
mod random;
mod refusals;
mod reply_stream;

// What is outside the node
mod edges;

// Wake-ups, processes and the disk
mod changes;
mod probing;
mod runs;
mod store;
mod views;

// Gossip, and unread messages
mod inbox;
mod records;

// History
mod journal;

// The ledger and the links, and through them the board
mod membership;

// What needs nothing but the mesh
mod footprints;
mod local_claims;
mod metrics;
mod recorder;

// Who asks
mod sessions;

// What sessions ask for
mod claims;
mod landed_numbers;
mod landings;
mod mail;
mod numbers;
mod overlaps;
mod queries;
mod reaper;
mod shared_paths;

// What reaches into a session
mod hooks;
mod nudges;

// What works unattended
mod awake;
mod notifier;
mod sleep;
mod tasks;
mod watchdog;

// What concerns the node as a whole
mod admin;
mod diagnosis;

// The wiring
mod node;

// The gRPC API
mod service;

// The process
mod daemon;

// Whole nodes on simulated edges
#[cfg(test)]
mod simulation;

pub use self::daemon::run;

type Result<T, E = mesh_core::problem::Problem> = std::result::Result<T, E>;
