//! The commands through which agent clients are served.

mod hook;
mod mcp;

use std::process::ExitCode;

use mesh_client::Result;

pub use self::hook::intercept;
use super::{Context, DONE};

#[derive(clap::Subcommand)]
pub enum Command {
    Mcp(mcp::Args),
    Hook(hook::Args),
    #[command(name = mesh_agents::hook::scan::COMMAND, hide = true)]
    Scan,
}

impl Command {
    pub fn run(self, cx: &Context) -> Result<ExitCode> {
        match self {
            Self::Mcp(args) => args.run(cx),
            Self::Hook(args) => Ok(args.run(cx.client.options.clone())),
            Self::Scan => mesh_agents::hook::scan::serve(cx.client.options.clone()).and(DONE),
        }
    }
}
