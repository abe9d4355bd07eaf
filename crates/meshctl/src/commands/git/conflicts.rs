use std::process::ExitCode;

use mesh_client::Result;
use mesh_client::git::describe;
use mesh_core::conflict::Verdict;
use mesh_core::problem::Exit;

use super::hints;
use crate::commands::{Context, exit_if};

/// Show whose changes git would not merge with this checkout's, and in which lines
///
/// It compares what this checkout has changed and not landed, committed or not, with every other checkout and branch on
/// the board and with the base. It fetches nothing. It exits 3 for a conflict, or else 4 if some lines cannot be compared.
#[derive(clap::Args)]
#[command(after_help = "Example: meshctl conflicts src/")]
pub struct Args {
    /// Files, folders or globs [default: all]
    #[arg(value_name = "PATH")]
    paths: Vec<String>,
}

impl Args {
    pub fn run(self, cx: &Context) -> Result<ExitCode> {
        let found = cx.client.conflicts(&cx.client.targets(&self.paths)?)?;
        cx.out.show(&found, |text| {
            text.lines(describe::conflicts(&found));
            text.lines(hints(describe::conflict_steps(&found)));
        });

        if found.has(Verdict::Conflict) {
            return exit_if(true, Exit::Refused);
        }
        exit_if(found.has(Verdict::Unknown) || (!found.complete && cx.client.config()?.strict), Exit::CannotSee)
    }
}
