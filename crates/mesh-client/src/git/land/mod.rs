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
mod steering;

use std::cell::RefCell;
use std::io;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use mesh_core::merge_queue::SEAT;
use mesh_core::problem::{Code, Exit, Problem};
use mesh_core::target::Target;
use mesh_core::text::shell_word;
use mesh_git::land::{Kept, LandOptions, Plan, Trial};
use mesh_git::{Oid, Strategy};
use mesh_proto::{ClaimReply, QueueReply};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub(super) use self::attempt::check_options;
use self::holders::Holders;
use self::outcome::Verdict;
pub use self::outcome::{CheckLog, FailedCheck, LandOutcome, Landed, PullRequest, ReviewComment};
use crate::client::variable;
use crate::run::Ran;
use crate::run::early::Ended;
use crate::{ClaimOptions, Client, Options, Result, Wanted, git_problem};

/// The hidden command that calls [`Client::land_seated`].
pub const SEATED_COMMAND: &str = "land-seated";
/// For the seat, or for a pull request to be merged.
const LONGEST_WAIT: Duration = Duration::from_secs(3_600);
/// `--timeout 0s` means that the seat is not waited for, and not that there is no leader.
const SHORTEST_SEARCH_FOR_A_LEADER: Duration = Duration::from_secs(1);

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

    fn land_in_turn(
        &self,
        job: &LandJob,
        plan: &Plan,
        base: Oid,
        mut on_queued: impl FnMut(&ClaimReply),
        say: Say<'_>,
    ) -> Result<Verdict> {
        let config = self.config()?;
        let has_check = job.request.check.is_some() || config.check.is_some();
        let tip = plan.tip().map_err(git_problem)?;
        let mut question = Question {
            job: job.clone(),
            settings_on_disk: self.repo()?.settings_on_disk().map_err(git_problem)?,
            // Otherwise what lands would depend on when others let it start.
            tip: (config.land.parallel > 1).then(|| tip.to_string()),
            parallel: config.land.parallel,
            is_base_fresh: !has_check,
            is_anonymous: self.options.session.is_none(),
        };
        let refuse_early = || self.refusal_before_queueing(job, plan, tip, base, say);
        if config.land.respect_claims
            && let Some(refusal) = refuse_early()?
        {
            return Ok(refusal);
        }

        // Asking first without a wait makes it fail after the usual timeout when there is no leader.
        let timeout = self.options.timeout.map(|timeout| timeout.max(SHORTEST_SEARCH_FOR_A_LEADER));
        let asker = self.with_options(Options { timeout, ..self.options.clone() });
        if let Turnout::Decided(verdict) = asker.run_lander(&question, plan, false, |_| {}, say)? {
            return Ok(*verdict);
        }
        if let Some(refusal) = refuse_early()? {
            return Ok(refusal);
        }

        question.is_base_fresh = false;
        let began = Instant::now();
        loop {
            let left = self.options.timeout.unwrap_or(LONGEST_WAIT).saturating_sub(began.elapsed());
            let waiter = self.with_options(Options { timeout: Some(left), ..self.options.clone() });
            match waiter.run_lander(&question, plan, true, &mut on_queued, say)? {
                Turnout::Decided(verdict) => return Ok(*verdict),
                Turnout::Refused(reply) => return Ok(Verdict::refused_by(reply.blockers)),
                Turnout::Overslept => {
                    say("note: this landing slept for longer than its TTL, so it queues again".into())
                }
            }
        }
    }

    /// What makes it useless to wait: a conflict with the base itself, nothing to land, or paths that others hold.
    fn refusal_before_queueing(
        &self,
        job: &LandJob,
        plan: &Plan,
        tip: Oid,
        base: Oid,
        say: Say<'_>,
    ) -> Result<Option<Verdict>> {
        let config = self.config()?;
        Ok(match plan.try_onto(tip, base, attempt::recipe(job, config)).map_err(git_problem)? {
            Trial::AlreadyLanded => Some(LandOutcome::AlreadyLanded { commit: base.to_string() }.into()),
            Trial::Conflict { files } => Some(attempt::conflict(job, config, files, say).into()),
            Trial::Ready(candidate) if config.land.respect_claims => {
                let changes = plan.changes(&candidate).map_err(git_problem)?;
                let changed: Vec<_> = changes.iter().map(|change| Target::file(&change.path)).collect();
                Holders::of(self, &changed)?.refusal()
            }
            Trial::Ready(_) => None,
        })
    }

    fn run_lander(
        &self,
        question: &Question,
        plan: &Plan,
        wait: bool,
        on_queued: impl FnMut(&ClaimReply),
        say: Say<'_>,
    ) -> Result<Turnout> {
        let exchange = tempfile::tempdir().map_err(handoff_failed)?;
        let files = ["question", "answer"].map(|name| exchange.path().join(name));
        write(&files[0], question)?;
        let mut command = Command::new(crate::program::path().map_err(handoff_failed)?);
        command.arg(SEATED_COMMAND).args(&files).current_dir(&self.options.dir);

        let wanted = Wanted { seats: vec![SEAT.to_owned()], ..Wanted::default() };
        let intent = format!("landing {}", plan.branch);
        let seat = ClaimOptions { wanted, intent, wait, ttl: question.job.ttl, ..ClaimOptions::default() };
        let (ended, claim) = self.run_early(self.claim_request(&seat)?, command, on_queued);
        if let Some(claim) = claim.as_ref().filter(|_| question.parallel > 1) {
            self.remove_candidates(plan, claim, say);
        }
        let answer = read::<Answer>(&files[1]);
        if answer.is_err()
            && claim.is_some()
            && let Err(problem) = self.finish_teardowns(plan, say)
        {
            say(format!("warning: the next landing runs the teardown: {}", problem.message));
        }

        let unknown = "land again; if the push was made, it says that the branch has landed";
        Ok(match (answer, ended) {
            // A push that was made stands, even if the seat was lost a moment later.
            (Ok(Ok(verdict)), _) if verdict.outcome.is_on_base() => Turnout::Decided(verdict.into()),
            (_, Err(problem)) if problem.is(Code::ClaimLost) => {
                return Err(Problem { hint: unknown.into(), ..problem });
            }
            (_, Err(problem)) => return Err(problem),
            (_, Ok(Ended::Overslept)) => Turnout::Overslept,
            (_, Ok(Ended::Ran(Ran::Refused(mut reply)))) => {
                // Our own claim may have been granted just as the wait ended.
                reply.blockers.retain(|blocker| Some(&blocker.id) != claim.as_ref());
                Turnout::Refused(reply)
            }
            (Ok(Ok(verdict)), _) => Turnout::Decided(verdict.into()),
            (Ok(Err((exit, problem))), _) => return Err(problem.exiting(Exit::from_code(exit))),
            (Err(_), Ok(Ended::Ran(Ran::Exited(code)))) => {
                return Err(Problem::of(Code::Interrupted, format!("the landing was killed (exit {code})"), unknown));
            }
        })
    }

    /// Removes our candidates from the remote, and those of landers that were killed.
    fn remove_candidates(&self, plan: &Plan, own_claim: &str, say: Say<'_>) {
        let others = || {
            let queue = self.with_options(Options { timeout: None, ..self.options.clone() }).merge_queue()?.queue;
            Ok::<_, Problem>(queue.into_iter().map(|entry| entry.claim).filter(|claim| claim != own_claim).collect())
        };
        if let Err(problem) = plan.remove_shared(others) {
            say(format!("warning: a later landing will remove this one's refs/meshctl/queue: {}", problem.message));
        }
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

/// How one claim on the seat ended.
enum Turnout {
    Decided(Box<Verdict>),
    Refused(Box<ClaimReply>),
    Overslept,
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
