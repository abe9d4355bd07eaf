//! Landing a branch from the integration seat.
//!
//! The work is done by a second meshctl process under `run`, so two landings of one session take turns, and the check
//! is stopped with it if the seat is lost.

use std::io;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use mesh_core::problem::{Code, Exit, Problem};
use mesh_core::series::{Clash, OrderFault};
use mesh_core::text::shell_word;
use mesh_git::land::{Kept, LandOptions, Plan};
use mesh_git::numbers::Fixed;
use mesh_proto::{Claim, ClaimReply};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::landing::{Lander, Remarks};
use crate::client::variable;
use crate::interruptions::Interruptions;
use crate::run::Ran;
use crate::{ClaimOptions, Client, Options, Result, Wanted, git_problem};

/// The hidden command that calls [`Client::land_seated`].
pub const SEATED_COMMAND: &str = "land-seated";
const SEAT: &str = "integration";
const LONGEST_WAIT: Duration = Duration::from_secs(3_600);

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
#[non_exhaustive]
pub struct LandJob {
    #[serde(flatten)]
    pub request: LandRequest,
    /// Repair our entries of a series as `number fix` does, in the merge.
    #[serde(default)]
    pub fix: bool,
}

impl From<LandRequest> for LandJob {
    fn from(request: LandRequest) -> Self {
        Self { request, ..Self::default() }
    }
}

#[derive(Debug, Clone, Serialize)]
pub struct Landed {
    pub branch: String,
    pub base: String,
    #[serde(flatten)]
    pub outcome: LandOutcome,
    /// Who was still in the seat when the wait ended.
    pub blockers: Vec<Claim>,
    /// What `--fix` changed in the merge that landed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fixed: Option<Fixed>,
    /// Why a fault in the order of the migrations may have been missed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub gaps: Vec<String>,
}

/// Only with `Landed` has anything changed.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(tag = "outcome", rename_all = "snake_case")]
pub enum LandOutcome {
    /// `remote` is `None` where the local base was advanced.
    Landed {
        commit: String,
        remote: Option<String>,
    },
    AlreadyLanded {
        commit: String,
    },
    Conflict {
        files: Vec<String>,
    },
    DuplicateNumber {
        clashes: Vec<Clash>,
    },
    /// The migrations would not run once merged.
    OutOfOrder {
        faults: Vec<OrderFault>,
    },
    /// Nobody else could check out the result.
    SubmoduleNotPushed {
        submodule: String,
        commit: String,
    },
    /// `status` is `None` if a signal ended it.
    CheckFailed {
        check: String,
        status: Option<i32>,
    },
    /// The seat did not come free.
    Refused,
}

/// The result of the process that holds the seat. The exit code is separate, since a problem's JSON leaves it out.
type Answer = Result<(LandOutcome, Remarks), (u32, Problem)>;

impl LandOutcome {
    pub fn is_on_base(&self) -> bool {
        matches!(self, Self::Landed { .. } | Self::AlreadyLanded { .. })
    }
}

impl Client {
    /// Waits for the seat as long as `timeout` says, or else an hour. `on_queued` hears whom it waits for.
    pub fn land(&self, request: LandRequest, on_queued: impl FnMut(&ClaimReply)) -> Result<Landed> {
        self.land_job(request.into(), on_queued)
    }

    /// The same, with every option.
    pub fn land_job(&self, mut job: LandJob, on_queued: impl FnMut(&ClaimReply)) -> Result<Landed> {
        mesh_git::require_recent().map_err(git_problem)?;
        let Plan { branch, base, .. } = self.plan(&job.request)?;
        job.request.branch = Some(branch.clone());
        job.request.check = job.request.check.or(self.config()?.check.clone());
        let exchange = tempfile::tempdir().map_err(handoff_failed)?;
        let question = exchange.path().join("request");
        let answer = exchange.path().join("answer");
        write(&question, &job)?;
        let seated = || {
            let mut command = Command::new(crate::program::path().map_err(handoff_failed)?);
            command.arg(SEATED_COMMAND).args([&question, &answer]).current_dir(&self.options.dir);
            Ok(command)
        };
        let ran = self.run_in_seat(format!("landing {branch}"), seated, on_queued);
        // A push that was made stands, even if the seat was lost a moment later.
        let ((outcome, Remarks { fixed, gaps }), blockers) = match (read::<Answer>(&answer), ran) {
            (Ok(Ok(answer)), _) if answer.0.is_on_base() => (answer, Vec::new()),
            (_, Err(problem)) => return Err(problem),
            (_, Ok(Ran::Refused(reply))) => ((LandOutcome::Refused, Remarks::default()), reply.blockers),
            (Ok(answer), _) => (answer.map_err(|(exit, problem)| problem.exiting(Exit::from_code(exit)))?, Vec::new()),
            (Err(_), Ok(Ran::Exited(code))) => {
                let hint = "land again; if the push was made, it says that the branch has landed";
                return Err(Problem::of(Code::Interrupted, format!("the landing was killed (exit {code})"), hint));
            }
        };
        Ok(Landed { branch, base, outcome, blockers, fixed, gaps })
    }

    /// Runs the landing under the seat's claim. It waits for another holder, but with no leader it fails after the
    /// usual timeout.
    fn run_in_seat(
        &self,
        intent: String,
        command: impl Fn() -> Result<Command>,
        on_queued: impl FnMut(&ClaimReply),
    ) -> Result<Ran> {
        let wanted = Wanted { seats: vec![SEAT.to_owned()], ..Wanted::default() };
        let seat = ClaimOptions { wanted, intent, ..ClaimOptions::default() };
        match self.run(&seat, command()?, |_| {})? {
            Ran::Refused(_) => {
                let timeout = self.options.timeout.or(Some(LONGEST_WAIT));
                let waiting_client = Self::new(Options { timeout, ..self.options.clone() })?;
                waiting_client.run(&ClaimOptions { wait: true, ..seat }, command()?, on_queued)
            }
            ran => Ok(ran),
        }
    }

    /// The part of `land` that runs under the seat. It reads `question`, writes `answer`, and reports each step to
    /// `on_step`.
    pub fn land_seated(&self, question: &Path, answer: &Path, mut on_step: impl FnMut(String)) -> Result<()> {
        let job: LandJob = read(question)?;
        let outcome = self.plan(&job.request).and_then(|plan| {
            let plan = if job.fix { plan.regenerating(self.config()?.series.clone()) } else { plan };
            let interruptions = Interruptions::catch(&self.runtime).map_err(handoff_failed)?;
            let remarks = Remarks::default();
            let mut lander =
                Lander { client: self, job: &job, plan: &plan, interruptions, on_step: &mut on_step, remarks };
            let outcome = lander.land().map(|outcome| (outcome, lander.remarks));
            plan.take_kept().iter().map(describe_kept).for_each(on_step);
            outcome
        });
        write::<Answer>(answer, &outcome.map_err(|problem| (problem.exit as u32, problem)))
    }

    fn plan(&self, LandRequest { branch, base, .. }: &LandRequest) -> Result<Plan> {
        let scratch_in = Some(self.home()?.worktrees());
        let options = LandOptions { branch: branch.clone(), base: base.clone(), scratch_in };
        let task = variable("MESH_TASK").and_then(|id| id.parse().ok());
        let task_notes = task.map(|id| self.landings_file(id)).transpose()?;
        Ok(Plan::new(self.repo()?, &options).map_err(git_problem)?.noting_in(task_notes).keeping_worktree())
    }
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
