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

/// Refuse a number of ours that our tree, the base, a live branch or a reservation gives to something else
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
        gate.annotate(cx, annotations)?;
        cx.out.show(&checked, |text| {
            match (series.is_empty(), clashes.is_empty()) {
                (true, _) => return text.line(NO_SERIES),
                (false, true) => text.line(format!("clear: no number of ours clashes in {}", series.join(", "))),
                (false, false) => text.lines(describe::clashes(gate.label(), clashes)),
            }
            text.lines(gaps(&checked.gaps).chain(describe::old_fetch(&checked.check.freshness)));
            text.lines(hints(describe::clash_steps(clashes)));
        });
        exit_if(!clashes.is_empty() && !gate.accept, Exit::Refused)
    }
}
