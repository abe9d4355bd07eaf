use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::builder::{NonEmptyStringValueParser, PossibleValuesParser, TypedValueParser};
use mesh_client::Result;
use mesh_client::describe::some_of;
use mesh_client::tasks::{self, Agent, Policy, SuperviseOptions, Supervised};
use mesh_core::problem::Exit;
use mesh_core::time::parse_duration;
use serde_json::json;

use super::{Context, DONE, exit_if};
use crate::output::Output;

/// Work through the tasks, with a fresh agent and a worktree for each
#[derive(clap::Args)]
#[command(after_help = "Example: meshctl supervise --agent claude --land\n\n\
    Workers outlive the supervisor, which picks them up when it is started again. `task drop` stops one.")]
pub struct Args {
    /// Start this client as the worker, with the flags and permissions that it needs
    #[arg(long, value_parser = agents())]
    agent: Option<Agent>,
    /// Commit each worker's changes, land them and close the task; it needs a check or --review
    #[arg(long)]
    land: bool,
    /// Have a fresh agent judge each task's work first
    #[arg(long)]
    review: bool,
    /// A shell line that reviews, and writes its verdict to the file MESH_REVIEW [default: the worker's own program]
    #[arg(long, value_name = "COMMAND", requires = "review", value_parser = NonEmptyStringValueParser::new())]
    reviewer: Option<String>,
    /// Push each task's branch as it grows, so that another machine can go on with it
    #[arg(long)]
    push: bool,
    /// The models to use, each after the one before has failed
    #[arg(long, value_name = "A,B", value_delimiter = ',', value_parser = NonEmptyStringValueParser::new())]
    models: Vec<String>,
    /// Stop a worker whose attempt takes this long
    #[arg(long, value_name = "DURATION", value_parser = positive_duration)]
    task_timeout: Option<Duration>,
    /// Stop a worker with no output, hook event or file change for this long [default: 30m with --agent, --land or --review]
    #[arg(long, value_name = "DURATION", value_parser = positive_duration)]
    silent_after: Option<Duration>,
    /// The first pause after a usage limit that states no reset; it doubles up to 30m [default: 1m]
    #[arg(long, value_name = "DURATION", value_parser = positive_duration)]
    limit_backoff: Option<Duration>,
    /// Try at once, although a usage limit paused the supervisor before this one
    #[arg(long)]
    unpause: bool,
    /// Start no more workers once they have reported this cost, and exit 3
    #[arg(long, value_name = "USD", value_parser = dollars)]
    budget: Option<f64>,
    /// How many workers run at once on this machine
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = clap::value_parser!(u16).range(1..))]
    max: u16,
    /// How many times a worker that failed is replaced
    #[arg(long, value_name = "N", default_value_t = 2)]
    retries: u32,
    /// Give each worker a tmux window
    #[arg(long)]
    tmux: bool,
    /// Where to make worktrees [default: beside the checkout, in NAME.tasks]
    #[arg(long, value_name = "DIR")]
    worktrees: Option<PathBuf>,
    /// How long a worker goes on without a leader [default: 2m]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    ttl: Option<Duration>,
    /// Exit once no task can go on without a person; with --land, exit 3 if one has failed or asks
    #[arg(long)]
    drain: bool,
    /// The worker, or with --agent more arguments for that client. Its brief is in the file MESH_BRIEF, and on
    /// standard input unless it has a terminal
    #[arg(last = true, required_unless_present = "agent")]
    command: Vec<OsString>,
}

fn agents() -> impl TypedValueParser<Value = Agent> {
    PossibleValuesParser::new(Agent::ALL.map(Agent::name)).try_map(|name| Agent::named(&name).ok_or(name))
}

fn positive_duration(text: &str) -> Result<Duration, String> {
    Some(parse_duration(text)?).filter(|span| !span.is_zero()).ok_or_else(|| "it must be longer than zero".into())
}

fn dollars(text: &str) -> Result<f64, &'static str> {
    let amount = text.trim_start_matches('$').parse::<f64>().ok();
    amount.filter(|amount| amount.is_finite() && *amount > 0.0).ok_or("write an amount of US dollars, like 20 or 7.50")
}

impl Args {
    pub fn run(self, cx: &Context) -> Result<ExitCode> {
        let mut policy = Policy::default();
        policy.agent = self.agent;
        policy.land = self.land;
        policy.review = self.review;
        policy.reviewer = self.reviewer;
        policy.push = self.push;
        policy.models = self.models.iter().map(|model| model.trim().to_owned()).collect();
        policy.task_timeout = self.task_timeout;
        policy.silent_after = self.silent_after;
        policy.limit_backoff = self.limit_backoff;
        policy.unpause = self.unpause;
        policy.budget = self.budget;

        let Self { max, retries, tmux, worktrees, ttl, drain, command, land, .. } = self;
        let options = SuperviseOptions { command, max: max.into(), retries, ttl, worktrees, tmux, drain };
        let tell = |task: &_, line| cx.out.show(&json!({ "task": task, "text": line }), |text| text.line(&line));
        let unfinished = match cx.client.supervise_with(options, policy, &tell)? {
            Supervised::Drained { stuck } if land && !stuck.is_empty() => {
                let ids = some_of(stuck.iter().map(u64::to_string), 20);
                Some(format!("these tasks have failed or ask: {ids}; see `meshctl report`"))
            }
            Supervised::OverBudget(spent) => {
                Some(format!("the budget is spent, at ${spent:.2}; start the supervisor again to go on"))
            }
            _ => None,
        };
        unfinished.iter().for_each(|line| cx.out.note(|text| text.line(line)));
        exit_if(unfinished.is_some(), Exit::Refused)
    }
}

/// Runs a task's worker, as its parent.
pub fn keep(worker: &[OsString]) -> ExitCode {
    /// As a shell exits.
    const NOT_STARTED: u8 = 127;
    ExitCode::from(tasks::keep(worker).unwrap_or_else(|error| {
        let program = worker.first().map(|program| program.to_string_lossy()).unwrap_or_default();
        Output::new(false).note(|text| text.line(format!("error: `{program}` could not be run: {error}")));
        NOT_STARTED
    }))
}

#[derive(clap::Args)]
pub struct WorkerArgs {
    job: PathBuf,
}

impl WorkerArgs {
    pub fn run(self, cx: &Context) -> Result<ExitCode> {
        tasks::work_on(&self.job, &|line| cx.out.note(|text| text.line(format!("meshctl: {line}")))).and(DONE)
    }
}
