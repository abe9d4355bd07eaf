//! Tests against real git in scratch repositories. They share one binary, so the fixture is imported once.
#![allow(clippy::unwrap_used)]

mod additions;
mod collisions;
mod config;
mod conflicts;
mod fixture;
mod footprint;
mod guard;
mod hooks;
mod init;
mod land;
mod number_check;
mod repo;
mod support;
mod survey;
mod tracker;
