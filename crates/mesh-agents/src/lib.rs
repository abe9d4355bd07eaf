//! meshctl as coding agents meet it: hooks, an MCP server, and the settings that install both.

mod briefing;
mod clients;
mod deprecated;
pub mod hook;
pub mod mcp;
mod page;
pub mod setup;
mod shell;
mod tool;
pub mod uninstall;

pub use self::clients::AgentClient;
