use std::path::PathBuf;
use std::process::ExitCode;

use mesh_client::Result;
use mesh_client::describe::{claim_lines, some_of, waiting};
use mesh_client::git::{LandJob, LandOutcome, LandRequest, Landed, describe};
use mesh_core::problem::Exit;
use mesh_core::text::shell_word;

use super::hints;
use crate::commands::{Context, DONE, exit_if};
use crate::output::Text;

/// Wait for the integration seat, then fetch, merge, check and push. A failure changes nothing
#[derive(clap::Args)]
#[command(after_help = "It waits for the seat for up to an hour, or as long as --timeout says.\n\n\
                        Example: meshctl land --check \"cargo test\"")]
pub struct Args {
    /// What to land [default: what is checked out]
    branch: Option<String>,
    /// A shell line that must pass on the merged files [default: `check` in .mesh.toml]
    #[arg(long, value_name = "COMMAND")]
    check: Option<String>,
    /// The branch to land on [default: as in .mesh.toml]
    #[arg(long, value_name = "BRANCH")]
    base: Option<String>,
    /// Renumber and chain our migrations and other numbered files in the merge, as `number fix` does
    #[arg(long)]
    fix: bool,
}

/// What `land` runs once it has the seat
#[derive(clap::Args)]
pub struct SeatedArgs {
    question: PathBuf,
    answer: PathBuf,
}

impl Args {
    pub fn run(self, cx: &Context) -> Result<ExitCode> {
        let mut job = LandJob::from(LandRequest { branch: self.branch, base: self.base, check: self.check });
        job.fix = self.fix;
        let landed = cx.client.land_job(job, |queued| cx.out.note(|text| text.lines(waiting(queued))))?;
        cx.out.show(&landed, |text| write(text, &landed));
        exit_if(!landed.outcome.is_on_base(), Exit::Refused)
    }
}

impl SeatedArgs {
    pub fn run(self, cx: &Context) -> Result<ExitCode> {
        cx.client.land_seated(&self.question, &self.answer, |step| cx.out.note(|text| text.line(step))).and(DONE)
    }
}

fn write(text: &mut Text, Landed { branch, base, outcome, blockers, fixed, gaps }: &Landed) {
    text.lines(fixed.iter().flat_map(|fixed| describe::fixed(fixed, false)));
    if fixed.is_some() {
        text.line(format!("note: {branch} keeps the old files, so start further work from {base}"));
    }
    text.lines(mesh_client::describe::gaps(gaps));
    let merge = format!("git merge {}", shell_word(base));
    match outcome {
        LandOutcome::Landed { commit, .. } => text.line(format!("landed: {branch} on {base}, now at {commit:.7}")),
        LandOutcome::AlreadyLanded { .. } => {
            text.line(format!("nothing to land: {base} has every change that is committed on {branch}"));
        }
        LandOutcome::Conflict { files } => {
            text.line(format!(
                "refused: {branch} conflicts with {base} in {}; nothing has changed",
                some_of(files, 10)
            ));
            text.line(format!("hint: run `{merge}` on that branch, resolve it, and land again"));
        }
        LandOutcome::DuplicateNumber { clashes } => {
            text.line(format!("refused: {branch} would put a duplicate number on {base}; nothing has changed"));
            text.lines(describe::clashes("  duplicate", clashes));
            text.lines(hints(describe::clash_steps(clashes)));
        }
        LandOutcome::OutOfOrder { faults } => {
            text.line(format!("refused: the migrations on {base} would not run with {branch}; nothing has changed"));
            text.lines(describe::order_faults("  out of order", faults));
            text.line(format!("hint: land with --fix, or run `{merge}` and `meshctl number fix` on that branch"));
        }
        LandOutcome::SubmoduleNotPushed { submodule, commit } => {
            text.line(format!(
                "refused: {branch} needs the commit {commit:.7} of the submodule {submodule}, which its remote lacks; \
                 nothing has changed"
            ));
            text.line(format!("hint: push it from {}, and land again", shell_word(submodule)));
        }
        LandOutcome::CheckFailed { check, status } => {
            let how = status.map_or("was killed".to_owned(), |status| format!("exited {status}"));
            text.line(format!("refused: `{check}` {how} on {branch} merged with {base}; nothing has changed"));
            text.line(format!("hint: run `{merge}` on that branch to see the same files, mend it, and land again"));
        }
        LandOutcome::Refused => {
            text.lines(blockers.iter().flat_map(|blocker| claim_lines("refused: ", blocker)));
            text.line("hint: land again, with a longer --timeout if need be");
        }
    }
}
