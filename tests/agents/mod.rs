pub mod client;
mod edits;
mod faults;
mod mcp;
mod messages;
mod sessions;
mod setup;
mod snapshots;
mod upgrade;
