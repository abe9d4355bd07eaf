use std::process::ExitCode;

use mesh_client::Result;
use mesh_client::git::describe;
use mesh_core::problem::Exit;
use mesh_git::collisions::{CollisionOptions, Verdict};

use super::annotate::{Annotation, Gate};
use super::hints;
use crate::commands::{Context, exit_if};

/// Ask every unmerged branch whether it already carries some paths
#[derive(clap::Args)]
#[command(after_help = "Example: meshctl collisions src/release/")]
pub struct Args {
    /// Files, folders or globs; they need not exist
    #[arg(value_name = "PATH", required_unless_present = "added")]
    paths: Vec<String>,
    /// Keep only the paths that the base lacks
    #[arg(long)]
    new: bool,
    /// Ask about every file that our side adds
    #[arg(long)]
    added: bool,
    /// The branch on which work lands [default: as in .mesh.toml]
    #[arg(long, value_name = "REF")]
    base: Option<String>,
    /// Our side [default: the working tree]
    #[arg(long, value_name = "REF")]
    head: Option<String>,
    /// Branches that are no rivals, such as 'origin/wip/*'
    #[arg(long, value_name = "GLOB")]
    exclude: Vec<String>,
    /// Refuse a conflict too
    #[arg(long)]
    strict: bool,
    /// Fetch every remote first
    #[arg(long)]
    fetch: bool,
    /// Name every file of every branch, the stale ones too
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    gate: Gate,
}

impl Args {
    pub fn run(self, cx: &Context) -> Result<ExitCode> {
        let Self { paths, new, added, base, head, exclude, strict, fetch, all, gate } = self;
        let options = CollisionOptions { new, added, base, head, exclude, strict, fetch, ..Default::default() };
        let found = cx.client.collisions(&paths, options)?;
        let grave = found.findings.iter().filter(|one| matches!(one.verdict, Verdict::Collision | Verdict::Conflict));
        let annotations = grave.map(|finding| Annotation {
            rule: finding.verdict.as_str(),
            path: &finding.path,
            message: describe::finding(finding),
            identity: describe::finding_identity(finding),
            refuses: finding.verdict.refuses(strict),
        });
        gate.annotate(cx, annotations)?;
        cx.out.show(&found, |text| {
            text.lines(describe::collisions(&found, gate.label(), strict, all));
            text.lines(hints(describe::collisions_step(&found).filter(|_| !gate.accept)));
        });
        exit_if(found.refused && !gate.accept, Exit::Refused)
    }
}
