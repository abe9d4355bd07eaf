//! The rules of meshctl. Nothing here does I/O, reads a clock or awaits: time is an argument.

pub mod board;
pub mod bulletin;
pub mod claim;
pub mod codec;
pub mod deadline;
mod deprecated;
pub mod event;
pub mod fork;
pub mod gossip;
pub mod guard;
pub mod ids;
pub mod lease;
pub mod ledger;
pub mod level;
pub mod lifetime;
pub mod limits;
pub mod overlap;
pub mod problem;
pub mod series;
pub mod session;
pub mod supervisor;
pub mod target;
pub mod task;
pub mod text;
pub mod time;
pub mod verdict;
pub mod voters;
pub mod watchdog;

pub use self::deprecated::meeting;
