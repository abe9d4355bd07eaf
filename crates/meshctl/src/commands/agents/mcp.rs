use std::process::ExitCode;

use mesh_client::Result;

use crate::commands::{Context, DONE};

/// Serve meshctl's MCP tools to an agent client, on standard input and output
#[derive(clap::Args)]
#[command(after_help = "`meshctl setup CLIENT` installs this. Example, by hand: codex mcp add mesh -- meshctl mcp")]
pub struct Args {}

impl Args {
    pub fn run(self, cx: &Context) -> Result<ExitCode> {
        mesh_agents::mcp::serve(cx.client.options.clone()).and(DONE)
    }
}
