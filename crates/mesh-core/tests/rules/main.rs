//! The rules of targets, gossip, the ledger and the voters, through the crate's public interface.

#![allow(clippy::unwrap_used, reason = "helpers of tests")]

mod backlog;
mod budget;
mod claims;
mod conflicts;
mod duties;
mod ending;
mod forks;
mod gossip;
mod leases;
mod levels;
mod limited_sessions;
mod local;
mod mail;
mod members;
mod merge_queue;
mod mesh;
mod notifications;
mod numbers;
mod outboxes;
mod overlap;
mod paths;
mod queue;
mod supervising;
mod tasks;
mod time_lost;
mod transfers;
mod usage_limits;
mod viewpoint;
mod voters;

use proptest::test_runner::{Config, RngSeed};

/// The same cases on every run.
fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
