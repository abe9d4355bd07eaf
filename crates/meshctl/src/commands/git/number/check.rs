use std::process::ExitCode;

use mesh_client::Result;
use mesh_client::describe::gaps;
use mesh_client::git::describe;
use mesh_core::problem::Exit;
use mesh_git::numbers::{CheckOptions, Tree};

use super::NO_SERIES;
use crate::commands::git::annotate::{Annotation, Gate};
use crate::commands::git::hints;
use crate::commands::{Context, exit_if};

/// Refuse a number of ours that our tree, the base, a live branch or a reservation gives to something else, and
/// migrations that would not run once merged
#[derive(clap::Args)]
#[command(after_help = "Example: meshctl number check migration")]
pub struct Args {
    /// As .mesh.toml names it [default: every series]
    series: Option<String>,
    /// The branch on which work lands [default: as in .mesh.toml]
    #[arg(long, value_name = "REF")]
    base: Option<String>,
    /// Our side [default: the working tree]
    #[arg(long, value_name = "REF")]
    head: Option<String>,
    /// Branches that are no rivals, such as 'origin/wip/*'
    #[arg(long, value_name = "GLOB")]
    exclude: Vec<String>,
    /// Fetch every remote first
    #[arg(long)]
    fetch: bool,
    #[command(flatten)]
    gate: Gate,
}

impl Args {
    pub fn run(self, cx: &Context) -> Result<ExitCode> {
        let Self { series, base, head, exclude, fetch, gate } = self;
        let ours = head.map_or(Tree::Working, Tree::Revision);
        let checked =
            cx.client.check_numbers(CheckOptions { series, ours, base, exclude, fetch, ..Default::default() })?;
        let clashes = &checked.check.clashes;
        let series = &checked.check.series;
        let annotations = clashes.iter().map(|clash| Annotation {
            rule: "duplicate number",
            path: &clash.path,
            message: describe::clash(clash),
            identity: describe::clash(clash),
            refuses: true,
        });
        let faults = &checked.check.out_of_order;
        let of_order = faults.iter().map(|fault| Annotation {
            rule: "out of order",
            path: &fault.path,
            message: describe::order_fault(fault),
            identity: describe::order_fault(fault),
            refuses: fault.added,
        });
        gate.annotate(cx, annotations.chain(of_order))?;
        let refuses = checked.check.refuses();
        cx.out.show(&checked, |text| {
            match (series.is_empty(), refuses) {
                (true, _) => return text.line(NO_SERIES),
                (false, false) => {
                    let verdict = if faults.is_empty() { "clear" } else { "passed" };
                    text.line(format!("{verdict}: no number of ours clashes in {}", series.join(", ")));
                }
                (false, true) => text.lines(describe::clashes(gate.label(), clashes)),
            }
            text.lines(describe::order_faults(gate.label(), faults));
            text.lines(gaps(&checked.gaps).chain(describe::old_fetch(&checked.check.freshness)));
            text.lines(hints(describe::clash_steps(clashes).into_iter().chain(describe::order_steps(faults))));
        });
        exit_if(refuses && !gate.accept, Exit::Refused)
    }
}
