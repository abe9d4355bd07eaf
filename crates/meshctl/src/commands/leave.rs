use std::process::ExitCode;

use mesh_client::Result;

use super::{Context, status};

/// Leave the mesh and work alone
///
/// Exclusive claims end. Advisory claims and number counters stay.
#[derive(clap::Args)]
#[command(after_help = "Example: meshctl leave")]
pub struct Args {
    /// Leave without telling the mesh, under a new key. This also resets a cloned node
    #[arg(long)]
    force: bool,
}

impl Args {
    pub fn run(self, cx: &Context) -> Result<ExitCode> {
        status::show(cx, &cx.client.leave(self.force)?)
    }
}
