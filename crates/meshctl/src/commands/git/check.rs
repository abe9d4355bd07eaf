use std::process::ExitCode;

use mesh_client::Result;
use mesh_client::git::{Changes, Checked, describe};
use mesh_core::problem::Exit;
use mesh_core::text::count;
use serde_json::json;

use super::hints;
use crate::commands::{Context, DONE, exit_if};
use crate::output::Text;

/// Ask whether you may change some paths, or whether a claim still holds
#[derive(clap::Args)]
#[command(after_help = "Example: meshctl check --staged")]
#[command(group = clap::ArgGroup::new("what").required(true).args(["paths", "staged", "range", "claim"]))]
pub struct Args {
    /// Files, folders or globs
    #[arg(value_name = "PATH")]
    paths: Vec<String>,
    /// What a commit would change now
    #[arg(long)]
    staged: bool,
    /// What these commits change
    #[arg(long, value_name = "A..B")]
    range: Option<String>,
    /// Ask the leader whether this claim still holds
    #[arg(long, value_name = "ID")]
    claim: Option<String>,
    /// The claim must still have this fence
    #[arg(long, value_name = "N", requires = "claim", conflicts_with_all = ["paths", "staged", "range"])]
    fence: Option<u64>,
}

impl Args {
    pub fn run(self, cx: &Context) -> Result<ExitCode> {
        if let Some(id) = &self.claim {
            let claim = cx.client.confirm(id, self.fence)?;
            cx.out.show(&json!({ "claim": claim }), |text| {
                text.line(format!("confirmed: {}, under fence {}", mesh_client::describe::claim(&claim), claim.fence));
            });
            return DONE;
        }
        let changes = match self.range {
            Some(range) => Changes::Range(range),
            None if self.staged => Changes::Staged,
            None => Changes::Paths(self.paths),
        };
        let checked = cx.client.check(&changes)?;
        cx.out.show(&checked, |text| {
            write(text, cx, &checked);
            if !checked.refused {
                let verdict = match (checked.complete, checked.found.objections.is_empty()) {
                    (false, _) => "passed on an incomplete view",
                    (true, false) => "passed with warnings",
                    (true, true) => "clear",
                };
                text.line(format!("{verdict}: {}", count(checked.found.paths, "path")));
            }
        });
        exit_if(checked.refused, Exit::Refused)
    }
}

pub(super) fn write(text: &mut Text, cx: &Context, checked: &Checked) {
    text.lines(describe::objections(&checked.found));
    text.lines(hints(describe::guard_steps(&cx.client, &checked.found)));
}
