use std::path::PathBuf;
use std::process::ExitCode;

use mesh_client::Result;
use mesh_client::tasks::describe;

use super::{Context, DONE};

/// Add the tasks of a Markdown checklist, of JSON lines or of `gh issue list --json`; safe to repeat
#[derive(clap::Args)]
#[command(after_help = "Example: meshctl task import TODO.md --ready")]
pub struct Args {
    /// The file, or - for standard input
    file: PathBuf,
    /// Hand the new tasks out without a separate `task ready`
    #[arg(long)]
    ready: bool,
    /// The task that they are parts of
    #[arg(long, value_name = "ID")]
    parent: Option<u64>,
}

impl Args {
    pub fn run(self, cx: &Context) -> Result<ExitCode> {
        let imported = cx.client.import_file(&self.file, self.ready, self.parent)?;
        cx.out.show(&imported, |text| text.lines(describe::imported(&imported, self.ready)));
        DONE
    }
}
