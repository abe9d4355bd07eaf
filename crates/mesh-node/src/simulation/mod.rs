//! Whole nodes on simulated machines, under load and faults, judged by what their clients are told.
//!
//! Each node is the real [`Node`](crate::node::Node) on a paused tokio runtime of its own, with simulated
//! [`edges`]. One thread steps the machines in turn and draws every choice from one seeded generator, so a seed
//! replays exactly. `SIM_SEEDS=A..B` chooses the seeds of `seeds::the_promises_hold`, and `SIM_TRACE=1` prints a run,
//! with as much of the nodes' logs as `MESH_LOG` asks for.

#![allow(clippy::unwrap_used, reason = "helpers of tests")]

// The machines, and the loop that steps them
mod connection;
mod edges;
mod executor;
mod machine;
mod node_logs;
mod setup;
mod world;

// What is done to them
mod faults;
mod load;
mod mending;
mod operator;

// What must stay true
mod checks;
mod verdict;

// The tests
mod planted_bugs;
mod scenarios;
mod seeds;
