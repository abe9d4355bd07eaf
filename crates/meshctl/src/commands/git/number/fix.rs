use std::process::ExitCode;

use mesh_client::Result;
use mesh_client::describe::gaps;
use mesh_client::git::{NumbersFixed, describe};
use mesh_core::problem::Exit;

use crate::commands::{Context, exit_if};

/// Give our unlanded entries free numbers, chain them after the base's, and stage the result
#[derive(clap::Args)]
#[command(after_help = "Example: git merge origin/main && meshctl number fix && git commit -m \"Renumber\"")]
pub struct Args {
    /// As .mesh.toml names it [default: every series]
    series: Option<String>,
    /// Show what would change, and change nothing
    #[arg(long)]
    dry_run: bool,
}

impl Args {
    pub fn run(self, cx: &Context) -> Result<ExitCode> {
        let done = cx.client.fix_numbers(self.series, self.dry_run, |step| cx.out.note(|text| text.line(step)))?;
        let NumbersFixed { fixed, dry_run, clashes, out_of_order, .. } = &done;
        let is_unfinished = !clashes.is_empty() || !out_of_order.is_empty();
        cx.out.show(&done, |text| {
            text.lines(describe::fixed(fixed, *dry_run));
            text.lines(describe::clashes("not fixed", clashes));
            text.lines(describe::order_faults("not fixed", out_of_order));
            if is_unfinished {
                text.line("hint: mend that by hand; `meshctl number next SERIES` gives a free number");
            } else if fixed.is_empty() && fixed.notes.is_empty() {
                text.line("nothing to fix: no file of ours clashes or is out of order");
            } else if !dry_run {
                text.line("hint: the changes are staged; read them with `git diff --cached`, and commit");
            }
            text.lines(gaps(&done.gaps));
        });
        exit_if(is_unfinished, Exit::Refused)
    }
}
