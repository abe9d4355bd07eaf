//! Landing a branch through the merge queue.
//!
//! The work is done by a second meshctl process, the lander, which starts as soon as its claim on the seat is queued. So
//! two landings of one session take turns, and the lander is stopped if the seat is lost.

mod attempt;
mod check;
mod forge;
mod github;
mod holders;
mod lander;
mod link;
mod outcome;
mod pull_request;
mod queueing;
mod steering;

use std::cell::RefCell;
use std::io;
use std::path::Path;
use std::time::Duration;

use mesh_core::problem::{Code, Exit, Problem};
use mesh_core::task::Status;
use mesh_core::text::shell_word;
use mesh_git::land::{Kept, LandOptions, Plan};
use mesh_git::{Config, Oid, Strategy};
use mesh_proto::{ClaimReply, QueueReply};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub(super) use self::attempt::check_options;
pub(crate) use self::lander::why;
use self::outcome::Verdict;
pub use self::outcome::{CheckLog, FailedCheck, LandOutcome, Landed, PullRequest, ReviewComment};
use crate::client::variable;
use crate::{Client, Result, git_problem};

/// The hidden command that calls [`Client::land_seated`].
pub const SEATED_COMMAND: &str = "land-seated";
/// Set for a worker whose supervisor has its work reviewed, and which therefore must not land it.
pub(crate) const REVIEWED_VARIABLE: &str = "MESH_NEEDS_REVIEW";
/// For the seat, or for a pull request to be merged.
const LONGEST_WAIT: Duration = Duration::from_secs(3_600);
const UNATTENDED_CHECK_TIMEOUT: Duration = Duration::from_secs(3_600);

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct LandRequest {
    /// With none, what is checked out.
    pub branch: Option<String>,
    pub base: Option<String>,
    /// A shell line; with none, `check` in `.mesh.toml`.
    pub check: Option<String>,
}

/// A request, and how to carry it out.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct LandJob {
    #[serde(flatten)]
    pub request: LandRequest,
    /// Repair our entries of a series as `number fix` does, in the merge.
    pub fix: bool,
    /// With none, as in `.mesh.toml`.
    pub strategy: Option<Strategy>,
    /// Open a pull request, even if `.mesh.toml` does not ask for one.
    pub pr: bool,
    /// Follow the pull request to its end.
    pub wait: bool,
    /// Take every setting from the file on disk, to land a repair of the base's own.
    pub own_settings: bool,
    /// Of the claim on the seat.
    pub ttl: Option<Duration>,
    pub(crate) task: Option<TaskWork>,
}

/// What a supervisor lands. Nobody watches, so it respects others' claims, and its check always has a time limit.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct TaskWork {
    /// Nothing is pushed unless the leader confirms that the caller still holds this task.
    pub id: u64,
    /// The commit that was reviewed, wherever its branch has gone since.
    pub commit: String,
}

impl LandJob {
    fn respects_claims(&self, config: &Config) -> bool {
        config.land.respect_claims || self.task.is_some()
    }

    fn check_timeout(&self, config: &Config) -> Option<Duration> {
        config.land.timeout.or(self.task.as_ref().map(|_| UNATTENDED_CHECK_TIMEOUT))
    }

    fn confirm_task(&self, client: &Client) -> Result<()> {
        match &self.task {
            Some(TaskWork { id, .. }) if !client.confirm_task(*id)?.has_status(Status::Landing) => {
                let message = format!("a question about task {id} has come up, so nothing was pushed");
                Err(Problem::of(Code::ClaimLost, message, format!("see `meshctl task show {id}`")))
            }
            _ => Ok(()),
        }
    }

    /// The commit to land, as of now.
    fn tip(&self, plan: &Plan) -> Result<Oid> {
        let fixed = self.task.as_ref().and_then(|task| Oid::from_hex(&task.commit));
        fixed.map_or_else(|| plan.tip(), Ok).map_err(git_problem)
    }
}

impl From<LandRequest> for LandJob {
    fn from(request: LandRequest) -> Self {
        Self { request, ..Self::default() }
    }
}

/// What the lander's process is given.
#[derive(Clone, Serialize, Deserialize)]
struct Question {
    job: LandJob,
    /// `.mesh.toml` as it was on disk at the start. The checkout may be on another branch by the end.
    settings_on_disk: String,
    /// The commit to land. With none, the branch as it is when its turn comes.
    tip: Option<String>,
    parallel: usize,
    /// The base was fetched a moment ago, and no check would be wasted if it has moved since.
    is_base_fresh: bool,
    /// Whether the user named no session.
    is_anonymous: bool,
}

/// What it hands back. The exit code is separate, since a problem's JSON leaves it out.
type Answer = Result<Verdict, (u32, Problem)>;

/// Hears each step of a landing, as a line for a person.
type Say<'a> = &'a dyn Fn(String);

impl Client {
    /// Waits for the seat as long as `timeout` says, or else an hour. `on_queued` hears whom it waits for.
    pub fn land(&self, request: LandRequest, on_queued: impl FnMut(&ClaimReply)) -> Result<Landed> {
        self.land_job(request.into(), on_queued, &|_| {})
    }

    /// The same, with every option. `say` hears the steps that this process takes; the lander prints its own.
    pub fn land_job(&self, mut job: LandJob, on_queued: impl FnMut(&ClaimReply), say: Say<'_>) -> Result<Landed> {
        mesh_git::require_recent().map_err(git_problem)?;
        if job.task.is_none() && variable(REVIEWED_VARIABLE).is_some() {
            let hint = "just finish; the supervisor commits the work, has it reviewed and sees to the rest";
            return Err(
                Problem::usage("this task's work must be reviewed before it lands", hint).exiting(Exit::Refused)
            );
        }
        let plan = self.plan(&job.request)?;
        job.request.branch = Some(plan.branch.clone());
        plan.fetch().map_err(git_problem)?;
        let base = plan.base_commit().map_err(git_problem)?;
        let gate = self.gate(&job, &plan, base)?;
        let settings = &gate.config()?.land;

        let plan = plan.keeping_worktrees(settings.parallel);
        let verdict = if job.pr || settings.pr {
            let verdict = pull_request::propose(&gate, &job, &plan, base, say);
            plan.take_kept().iter().map(describe_kept).for_each(say);
            verdict?
        } else if job.wait {
            return Err(Problem::usage("--wait follows a pull request", "add --pr, or leave out --wait"));
        } else {
            gate.land_in_turn(&job, &plan, base, on_queued, say)?
        };

        let update = match &verdict.outcome {
            LandOutcome::Landed { commit, .. } => update_command(&plan, commit),
            _ => None,
        };
        Ok(verdict.into_landed(plan.branch, plan.base, job.strategy.unwrap_or(settings.strategy), update))
    }

    pub fn merge_queue(&self) -> Result<QueueReply> {
        let caller = self.caller()?;
        self.ask(async |node| node.merge_queue(caller).await)
    }

    /// This client with the settings that decide what may land on `onto`.
    fn gate(&self, job: &LandJob, plan: &Plan, onto: Oid) -> Result<Self> {
        self.config()?;
        if job.own_settings {
            return Ok(self.with_options(self.options.clone()));
        }
        self.with_settings_from(onto, &plan.base).map_err(mention_own_settings)
    }

    /// The lander's process. It reads `question`, writes `answer`, and reports each step to `on_step`.
    pub fn land_seated(&self, question: &Path, answer: &Path, on_step: impl FnMut(String)) -> Result<()> {
        let question: Question = read(question)?;
        let on_step = RefCell::new(on_step);
        let say = |line| on_step.borrow_mut()(line);
        let verdict = self.with_settings_on_disk(&question.settings_on_disk).and_then(|client| {
            let plan = client.plan(&question.job.request)?.keeping_worktrees(question.parallel);
            let verdict = lander::land(&client, &question, &plan, &say);
            plan.take_kept().iter().map(describe_kept).for_each(say);
            verdict
        });
        write::<Answer>(answer, &verdict.map_err(|problem| (problem.exit as u32, problem)))
    }

    fn plan(&self, LandRequest { branch, base, .. }: &LandRequest) -> Result<Plan> {
        let scratch_in = Some(self.home()?.worktrees());
        let options = LandOptions { branch: branch.clone(), base: base.clone(), scratch_in };
        let task = variable("MESH_TASK").and_then(|id| id.parse().ok());
        let task_notes = task.map(|id| self.landings_file(id)).transpose()?;
        Ok(Plan::new(self.repo()?, &options).map_err(git_problem)?.noting_in(task_notes))
    }
}

/// Faulty settings on the base would otherwise keep out their own repair.
fn mention_own_settings(mut problem: Problem) -> Problem {
    if problem.is(Code::BadConfig) || problem.is(Code::SetupFailed) {
        problem.hint.push_str("; the base's settings apply, and `land --own-settings` lands a repair of them");
    }
    problem
}

fn update_command(plan: &Plan, landed: &str) -> Option<String> {
    let command = plan.update_command(Oid::from_hex(landed)?);
    command.inspect_err(|error| tracing::warn!(%error, "the local base was not looked at")).ok()?
}

pub(crate) fn describe_kept(Kept { folder, reason }: &Kept) -> String {
    let why = match reason {
        Ok(unique) => format!("it holds {unique}"),
        Err(error) => format!("it could not be searched for work: {error}"),
    };
    let folder = shell_word(&folder.to_string_lossy()).into_owned();
    format!("kept: the scratch worktree {folder}, as {why}; to discard it: git worktree remove -f -f {folder}")
}

fn write<T: Serialize>(file: &Path, value: &T) -> Result<()> {
    std::fs::write(file, serde_json::to_vec(value).map_err(handoff_failed)?).map_err(handoff_failed)
}

fn read<T: DeserializeOwned>(file: &Path) -> Result<T> {
    serde_json::from_slice(&std::fs::read(file).map_err(handoff_failed)?).map_err(handoff_failed)
}

fn handoff_failed(error: impl Into<io::Error>) -> Problem {
    let message = format!("the landing's own process cannot be run: {}", error.into());
    Problem::of(Code::System, message, "check that the temporary folder (TMPDIR) is writable and has room")
}

pub(super) fn interrupted() -> Problem {
    Problem::of(Code::Interrupted, "the landing was interrupted, and nothing has changed", "land again")
}
