//! Landing a branch from the integration seat.
//!
//! The work is done by a second meshctl process under `run`, so two landings of one session take turns, and the check
//! is stopped with it if the seat is lost.

use std::io;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use mesh_core::problem::{Code, Exit, Problem};
use mesh_core::series::{Clash, Holder};
use mesh_core::text::shell_word;
use mesh_git::land::{Kept, LandOptions, Landing, Merge, Plan, Published};
use mesh_git::numbers::{CheckOptions, Tree, check};
use mesh_proto::{Claim, ClaimReply};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::client::variable;
use crate::run::Ran;
use crate::{ClaimOptions, Client, Options, Result, Wanted, git_problem};

/// The hidden command that calls [`Client::land_seated`].
pub const SEATED_COMMAND: &str = "land-seated";
const SEAT: &str = "integration";
const LONGEST_WAIT: Duration = Duration::from_secs(3_600);
/// How often to merge and check, while someone outside the seat keeps pushing.
const ATTEMPTS: usize = 3;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct LandRequest {
    /// With none, what is checked out.
    pub branch: Option<String>,
    pub base: Option<String>,
    /// A shell line; with none, `check` in `.mesh.toml`.
    pub check: Option<String>,
}

#[derive(Debug, Clone, Serialize)]
pub struct Landed {
    pub branch: String,
    pub base: String,
    #[serde(flatten)]
    pub outcome: LandOutcome,
    /// Who was still in the seat when the wait ended.
    pub blockers: Vec<Claim>,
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
    /// `status` is `None` if a signal ended it.
    CheckFailed {
        check: String,
        status: Option<i32>,
    },
    /// The seat did not come free.
    Refused,
}

/// The result of the process that holds the seat. The exit code is separate, since a problem's JSON leaves it out.
type Answer = Result<LandOutcome, (u32, Problem)>;

impl LandOutcome {
    pub fn is_on_base(&self) -> bool {
        matches!(self, Self::Landed { .. } | Self::AlreadyLanded { .. })
    }
}

impl Client {
    /// Waits for the seat as long as `timeout` says, or else an hour. `on_queued` hears whom it waits for.
    pub fn land(&self, request: LandRequest, on_queued: impl FnMut(&ClaimReply)) -> Result<Landed> {
        let Plan { branch, base, .. } = self.plan(&request)?;
        let check = request.check.or(self.config()?.check.clone());
        let exchange = tempfile::tempdir().map_err(handoff_failed)?;
        let question = exchange.path().join("request");
        let answer = exchange.path().join("answer");
        write(&question, &LandRequest { branch: Some(branch.clone()), check, base: request.base })?;
        let seated = || {
            let mut command = Command::new(crate::program::path().map_err(handoff_failed)?);
            command.arg(SEATED_COMMAND).args([&question, &answer]).current_dir(&self.options.dir);
            Ok(command)
        };
        let ran = self.run_in_seat(format!("landing {branch}"), seated, on_queued);
        // A push that was made stands, even if the seat was lost a moment later.
        let (outcome, blockers) = match (read::<Answer>(&answer), ran) {
            (Ok(Ok(outcome)), _) if outcome.is_on_base() => (outcome, Vec::new()),
            (_, Err(problem)) => return Err(problem),
            (_, Ok(Ran::Refused(reply))) => (LandOutcome::Refused, reply.blockers),
            (Ok(answer), _) => (answer.map_err(|(exit, problem)| problem.exiting(Exit::from_code(exit)))?, Vec::new()),
            (Err(_), Ok(Ran::Exited(code))) => {
                let hint = "land again; if the push was made, it says that the branch has landed";
                return Err(Problem::of(Code::Interrupted, format!("the landing was killed (exit {code})"), hint));
            }
        };
        Ok(Landed { branch, base, outcome, blockers })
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
        let request = read(question)?;
        let outcome = self.plan(&request).and_then(|plan| {
            let outcome = self.merge_check_and_publish(&request, &plan, &mut on_step);
            plan.take_kept().iter().map(describe_kept).for_each(on_step);
            outcome
        });
        write::<Answer>(answer, &outcome.map_err(|problem| (problem.exit as u32, problem)))
    }

    fn merge_check_and_publish(
        &self,
        request: &LandRequest,
        plan: &Plan,
        mut on_step: impl FnMut(String),
    ) -> Result<LandOutcome> {
        let mut interruptions = self.catch_interruptions()?;
        let claim = variable("MESH_CLAIM").unwrap_or_default();
        let fence = variable("MESH_FENCE");
        for _ in 0..ATTEMPTS {
            plan.fetch().map_err(git_problem)?;
            let landing = match plan.merge().map_err(git_problem)? {
                Merge::Ready(landing) => landing,
                Merge::Conflict { files } => return Ok(LandOutcome::Conflict { files }),
                Merge::AlreadyLanded { base_commit } => {
                    return Ok(LandOutcome::AlreadyLanded { commit: base_commit.to_string() });
                }
            };
            let clashes = self.duplicates_from(&landing)?;
            if !clashes.is_empty() {
                return Ok(LandOutcome::DuplicateNumber { clashes });
            }
            self.go_on_unless(&mut interruptions)?;
            if let Some(line) = &request.check {
                on_step(format!("checking: {line}"));
                let status = run_check(line, landing.folder())?;
                self.go_on_unless(&mut interruptions)?;
                if status != Some(0) {
                    return Ok(LandOutcome::CheckFailed { check: line.clone(), status });
                }
            }
            self.confirm(&claim, fence.as_ref().and_then(|fence| fence.parse().ok()))?;
            self.go_on_unless(&mut interruptions)?;
            match landing.publish().map_err(git_problem)? {
                Published::Landed { commit, remote } => {
                    return Ok(LandOutcome::Landed { commit: commit.to_string(), remote });
                }
                Published::BaseMoved => on_step(format!("moved: someone outside the seat pushed to {}", plan.base)),
            }
        }
        let message = format!("{} moved during each of {ATTEMPTS} merges, and nothing has changed", plan.base);
        Err(Problem::of(Code::BaseMoved, message, "have whoever pushes there use `meshctl land`, then land again"))
    }

    fn plan(&self, LandRequest { branch, base, .. }: &LandRequest) -> Result<Plan> {
        let options = LandOptions { branch: branch.clone(), base: base.clone(), scratch_in: None };
        let task = variable("MESH_TASK").and_then(|id| id.parse().ok());
        let task_notes = task.map(|id| self.landings_file(id)).transpose()?;
        Ok(Plan::new(self.repo()?, &options).map_err(git_problem)?.noting_in(task_notes))
    }

    /// The duplicates that the base would gain. A rival that has the number too loses it by landing second.
    fn duplicates_from(&self, landing: &Landing<'_>) -> Result<Vec<Clash>> {
        let ours = Tree::Revision(landing.commit.to_string());
        let base = Some(landing.onto.to_string());
        let options = CheckOptions { ours, base, cache: self.cache(), ..CheckOptions::default() };
        let mut clashes = check(self.repo()?, &options).map_err(git_problem)?.clashes;
        clashes.retain(|clash| clash.added && matches!(clash.with, Holder::Tree { .. }));
        Ok(clashes)
    }

    /// These signals still end the check and git, but leave this process to remove its scratch worktree.
    fn catch_interruptions(&self) -> Result<Vec<Signal>> {
        let _inside = self.runtime.enter();
        let kinds = [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup(), SignalKind::quit()];
        kinds.into_iter().map(signal).collect::<io::Result<_>>().map_err(handoff_failed)
    }

    fn go_on_unless(&self, interruptions: &mut [Signal]) -> Result<()> {
        let has_come = self.runtime.block_on(async {
            // Sleeping lets the runtime collect the signals that have arrived.
            tokio::time::sleep(Duration::from_millis(1)).await;
            std::future::poll_fn(|context| interruptions.iter_mut().any(|one| one.poll_recv(context).is_ready()).into())
                .await
        });
        match has_come {
            true => Err(Problem::of(
                Code::Interrupted,
                "the landing was interrupted, and nothing has changed",
                "land again",
            )),
            false => Ok(()),
        }
    }
}

fn describe_kept(Kept { folder, reason }: &Kept) -> String {
    let why = match reason {
        Ok(unique) => format!("it holds {unique}"),
        Err(error) => format!("it could not be searched for work: {error}"),
    };
    let folder = shell_word(&folder.to_string_lossy()).into_owned();
    format!("kept: the scratch worktree {folder}, as {why}; to discard it: git worktree remove -f -f {folder}")
}

/// Its output goes to standard error, since standard output is for the outcome.
fn run_check(line: &str, folder: &Path) -> Result<Option<i32>> {
    let mut shell = Command::new("sh");
    shell.args(["-c", line]).current_dir(folder).stdin(Stdio::null()).stdout(io::stderr());
    let status = shell.status().map_err(|error| {
        Problem::of(Code::CannotRun, format!("the check could not be started: {error}"), "put `sh` on PATH")
    })?;
    Ok(status.code())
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
