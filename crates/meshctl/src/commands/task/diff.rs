use std::process::ExitCode;

use mesh_client::{Result, describe};

use crate::commands::{Context, DONE};

/// Show a task's changes: from its worktree if that is here, or else from its branch on the remote
#[derive(clap::Args)]
#[command(after_help = "Example: meshctl task diff 12")]
pub struct Args {
    /// The task's number
    id: u64,
}

impl Args {
    pub fn run(self, cx: &Context) -> Result<ExitCode> {
        let found = cx.client.task_diff(self.id)?;
        if cx.out.json {
            cx.out.show(&found, |_| {});
            return DONE;
        }
        cx.out.show_with_tabs(&found.diff);
        cx.out.note(|text| {
            text.lines(found.diff.is_empty().then(|| format!("there is no change in {}", found.source)));
            text.lines(describe::gaps(&found.gaps));
        });
        DONE
    }
}
