//! The simulated side of [`crate::edges`]. Nothing here touches the real machine.

pub mod checkouts;
pub mod clock;
pub mod folder;
mod links;
pub mod network;
pub mod packets;
pub mod power;
pub mod processes;
