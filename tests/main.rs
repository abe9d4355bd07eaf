//! The `meshctl` binary as its users meet it: real processes, real git and network namespaces.
#![allow(clippy::unwrap_used)]

mod agents;
mod git;
mod holders;
mod lan;
mod mesh;
mod node;
mod notifying;
mod shipping;
mod stored;
mod support;
mod tasks;
mod upgrade;
mod watchdog;
mod web;
