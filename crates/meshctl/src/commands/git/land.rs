use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use mesh_client::Result;
use mesh_client::describe::{age, gaps, waiting};
use mesh_client::git::{LandJob, LandRequest, describe};
use mesh_core::problem::Exit;
use mesh_core::time::parse_duration;
use mesh_git::Strategy;
use mesh_proto::QueueEntry;

use crate::commands::{Context, DONE, exit_if};
use serde_json::json;

/// Land a branch through the merge queue: fetch, merge, check and push
///
/// A failure changes nothing.
#[derive(clap::Args)]
#[command(after_help = "It waits for its turn, or with --wait for the pull request, for up to an hour or as long as \
                        --timeout says.\n\nExample: meshctl land --check \"cargo test\"")]
pub struct Args {
    /// What to land [default: what is checked out]
    branch: Option<String>,
    /// A shell line that must pass on the merged files [default: `check` in the base's .mesh.toml]
    #[arg(long, value_name = "COMMAND")]
    check: Option<String>,
    /// The branch to land on [default: as in .mesh.toml]
    #[arg(long, value_name = "BRANCH")]
    base: Option<String>,
    /// The history to leave on the base [default: as in the base's .mesh.toml, or merge]
    #[arg(long, value_parser = strategies())]
    strategy: Option<Strategy>,
    /// Renumber and chain our migrations and other numbered files in the merge, as `number fix` does
    #[arg(long)]
    fix: bool,
    /// Push the branch, and open or update its pull request through `gh`
    #[arg(long)]
    pr: bool,
    /// Follow the pull request until it is merged or closed, or needs more work
    #[arg(long)]
    wait: bool,
    /// Go by this checkout's .mesh.toml and not the base's, to land a repair of the base's
    #[arg(long)]
    own_settings: bool,
    /// How long it holds up the queue if it is cut off or asleep [default: 2m]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    ttl: Option<Duration>,
    /// Show who is checking, waiting and failing, and land nothing
    #[arg(long, conflicts_with_all = ["branch", "check", "base", "strategy", "fix", "pr", "wait", "own_settings", "ttl"])]
    queue: bool,
}

/// The process that `land` starts once it is in the queue
#[derive(clap::Args)]
pub struct SeatedArgs {
    question: PathBuf,
    answer: PathBuf,
}

fn strategies() -> impl TypedValueParser<Value = Strategy> {
    PossibleValuesParser::new(Strategy::ALL.map(Strategy::as_str)).try_map(|name| Strategy::parse(&name).ok_or(name))
}

impl Args {
    pub fn run(self, cx: &Context) -> Result<ExitCode> {
        if self.queue {
            return show_queue(cx);
        }
        let mut job = LandJob::from(LandRequest { branch: self.branch, base: self.base, check: self.check });
        job.strategy = self.strategy;
        job.fix = self.fix;
        job.pr = self.pr;
        job.wait = self.wait;
        job.own_settings = self.own_settings;
        job.ttl = self.ttl;

        let say = |step| cx.out.note(|text| text.line(step));
        let landed = cx.client.land_job(job, |queued| cx.out.note(|text| text.lines(waiting(queued))), &say)?;
        cx.out.show(&landed, |text| text.lines(describe::landed(&landed)));
        exit_if(!landed.outcome.is_success(), Exit::Refused)
    }
}

impl SeatedArgs {
    pub fn run(self, cx: &Context) -> Result<ExitCode> {
        cx.client.land_seated(&self.question, &self.answer, |step| cx.out.note(|text| text.line(step))).and(DONE)
    }
}

fn show_queue(cx: &Context) -> Result<ExitCode> {
    let mut reply = cx.client.merge_queue()?;
    let conflicts = cx.client.queue_conflicts(&reply.queue).unwrap_or_else(|problem| {
        reply.gaps.push(format!("the changed lines were not compared: {}", problem.message));
        vec![Vec::new(); reply.queue.len()]
    });

    let mut document = json!(reply);
    for (position, of_entry) in conflicts.iter().enumerate() {
        document["queue"][position]["conflicts"] = json!(of_entry);
    }
    cx.out.show(&document, |text| {
        text.lines(gaps(&reply.gaps));
        match reply.queue.is_empty() {
            true => text.line("nobody is landing"),
            false => text.table(reply.queue.iter().map(row).collect::<Vec<_>>()),
        }
        for (entry, of_entry) in reply.queue.iter().zip(&conflicts) {
            text.lines(of_entry.iter().map(|conflict| format!("{}: {}", entry.branch, describe::conflict(conflict))));
        }
    });
    DONE
}

pub fn row(entry: &QueueEntry) -> Vec<String> {
    let state = if entry.failing { "failing" } else { &entry.state };
    vec![
        entry.branch.clone(),
        format!("{}@{}{}", entry.session, entry.node, if entry.ours { " (you)" } else { "" }),
        format!("{state} {}", age(entry.seconds)),
        entry.note.clone(),
    ]
}
