//! Telling a person, and keeping a machine awake.

mod awake;
mod delivery;
mod receiver;
