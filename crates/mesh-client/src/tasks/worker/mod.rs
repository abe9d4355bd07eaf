//! The process that sees one supervised task through: its worktree, a fresh worker for each attempt, and the verdict.
//!
//! [`Course`] decides which step is next. This process outlives its supervisor, and keeps all that must outlive itself
//! in the ledger and in git.

mod attempt;
mod delivery;
mod ending;
mod gate;
mod memory;
mod outbox;
mod output;
mod pushing;
mod review;
mod running;
mod watching;
mod worktree;

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use mesh_core::problem::{Code, Problem};
use mesh_core::supervisor::{Course, Mishap, Step};
use mesh_core::task::{self, Status};
use mesh_core::text::rough;
use mesh_git::Repo;
use mesh_proto::task_progress::Phase;
use mesh_proto::{Task, TaskProgress};

use self::delivery::Delivery;
pub(super) use self::outbox::{Letter, Outbox};
use self::output::Log;
use super::job::{self, Job};
use super::shift::Shift;
use super::{TakeOptions, TaskAction, unwritable};
use crate::interruptions::Interruptions;
use crate::{Client, Options, Result, git_problem};

/// The hidden command that calls [`work_on`].
pub const WORKER_COMMAND: &str = "task-worker";
/// How long to wait when the node or a leader is away.
const RETRY_AFTER: Duration = Duration::from_millis(500);
/// What belongs to the terminal in which a process runs.
const TERMINAL_VARIABLES: [&str; 3] = ["TERM", "TMUX", "TMUX_PANE"];

/// When to take the next step.
enum Next {
    Now,
    After(Duration),
    Never,
}

struct Worker<'a> {
    /// It stands in the supervisor's checkout.
    client: Client,
    job: Job,
    folder: PathBuf,
    shift: Shift,
    outbox: Outbox,
    log: Log,
    interruptions: Interruptions,
    say: &'a dyn Fn(String),
    course: Course,
    /// Whether `course` is yet to be taken from the ledger, as at the start or after a person has acted.
    is_resuming: bool,
    /// The work that has been committed, from then until it lands or is refused.
    delivery: Option<Delivery>,
    /// Why the latest attempt failed.
    last_cause: Option<String>,
    /// The end of a sentence on the tools that the latest worker was denied, if there were any.
    denial: Option<String>,
}

/// Carries out the job in `file`, and tells `say` what happens.
pub fn work_on(file: &Path, say: &dyn Fn(String)) -> Result<()> {
    let job = job::load::<Job>(file).and_then(|job| job.ok_or(std::io::ErrorKind::NotFound.into()));
    let mut job = job.map_err(|error| Problem::of(Code::NoJob, error.to_string(), "use `meshctl supervise`"))?;
    if let Some(environment) = job.environment.take() {
        job::save(file, &job)?;
        let again = || {
            let ours = std::env::vars_os().filter(|(name, _)| TERMINAL_VARIABLES.iter().any(|kept| name == kept));
            let mut command = Command::new(crate::program::path()?);
            Err(command.arg(WORKER_COMMAND).arg(file).env_clear().envs(environment).envs(ours).exec())
        };
        return again().map_err(unwritable(file));
    }
    if !job.in_terminal {
        // Leaves the supervisor's terminal, so that its signals do not reach the worker.
        if let Err(error) = nix::unistd::setsid() {
            tracing::debug!(%error, "the worker stays in its parent's session");
        }
    }

    let session = Some(task::seat(job.task).to_string());
    let client = Client::new(Options { dir: job.checkout.clone(), session, ..Options::default() })?;
    let folder = job::folder_of(&client, job.task)?;
    let Some(_lock) = job::lock(&folder)? else { return Ok(()) };

    let log = Log::open(&folder, job.in_terminal)?;
    let own_log = log.clone();
    let say = |line: String| {
        own_log.copy_from_screen(&format!("meshctl: {line}"));
        say(line);
    };
    let mut worker = Worker {
        shift: Shift::of(&client)?,
        outbox: Outbox::in_folder(&folder),
        course: Course::resume(Status::Ready, 0, false, false),
        interruptions: Interruptions::catch(&client.runtime).map_err(unwritable(&folder))?,
        is_resuming: true,
        delivery: None,
        last_cause: None,
        denial: None,
        say: &say,
        client,
        job,
        folder,
        log,
    };
    worker.run().inspect_err(|problem| own_log.copy_from_screen(&format!("error: {}", problem.message)))
}

impl Worker<'_> {
    fn run(&mut self) -> Result<()> {
        loop {
            let next = match self.step() {
                Err(problem) if problem.is_transient() || problem.is(Code::ClaimLost) => Next::After(RETRY_AFTER),
                Err(problem) if self.job.policy.delivers() || self.job.policy.push => self.after_mishap(&problem),
                next => next?,
            };
            match next {
                Next::Now => {}
                Next::After(delay) if self.sleep(delay) => {}
                Next::After(_) | Next::Never => return Ok(()),
            }
        }
    }

    /// False if this process is to end: its checkout is gone, or a signal has come, none of which ends it by itself.
    fn sleep(&mut self, delay: Duration) -> bool {
        let waiting = async { tokio::time::timeout(delay, self.interruptions.wait()).await };
        self.client.runtime.block_on(waiting).is_err() && self.job.checkout.exists()
    }

    /// Takes the next step of the course, which starts at most one worker.
    fn step(&mut self) -> Result<Next> {
        let Some(task) = self.still_ours()? else { return Ok(Next::Never) };
        if task.has_status(Status::Asking) {
            return self.park(&task);
        }
        if task.attempts == 0 {
            // An earlier task may have had this number, in another mesh.
            job::remove(&self.client.landings_file(task.id)?)?;
        }
        self.follow_supervisor();
        // A question that was answered before the task could be parked leaves it ready for its next worker.
        if self.is_resuming || (task.has_status(Status::Ready) && !self.course.begins_attempt()) {
            return self.resume(&task);
        }

        let worktree = match self.prepare(&task) {
            Ok(worktree) => worktree,
            Err(problem) if problem.is(Code::FetchFailed) && self.job.policy.delivers() => return Err(problem),
            Err(problem) => return self.attempt_without_worktree(&task, &problem),
        };
        match (self.course.step(), self.delivery.clone()) {
            (Step::Working, _) => self.attempt(&worktree, &task),
            (Step::Committing, _) | (_, None) => self.commit(&worktree),
            (Step::Reviewing, Some(delivery)) => self.review(&worktree, &task, &delivery),
            (Step::Landing, Some(delivery)) => self.land(&worktree, &delivery),
            (Step::Submitting, Some(delivery)) => self.submit(&worktree, &delivery),
        }
    }

    /// A supervisor that picks this task up writes its own flags into the job.
    fn follow_supervisor(&mut self) {
        match job::load::<Job>(&self.folder.join(job::FILE)) {
            Ok(Some(Job { command, retries, policy, slots, .. })) => {
                self.course.reroute(policy.review, policy.land);
                self.job.command = command;
                self.job.retries = retries;
                self.job.policy = policy;
                self.job.slots = slots;
            }
            unread => tracing::warn!(error = ?unread.err(), "the task goes on with its earlier flags"),
        }
    }

    /// Goes on from where an earlier process left the task, here or on another machine.
    fn resume(&mut self, task: &Task) -> Result<Next> {
        let has_landed = self.close_if_landed_earlier(task)?;
        let status = task.known_status().unwrap_or(Status::Ready);
        if !has_landed {
            self.course = Course::resume(status, task.attempts, self.job.policy.review, self.job.policy.land);
            self.is_resuming = false;
        }
        Ok(Next::Now)
    }

    /// The task, unless it has ended or been taken away, in which case what it left here is tidied.
    fn still_ours(&self) -> Result<Option<Task>> {
        let task = self.client.task(self.job.task)?.task.unwrap_or_default();
        if task.ours && task.supervised {
            return Ok(Some(task));
        }
        (self.say)(super::describe::headline(&task));
        if !task.ours {
            self.delete_pushed_branch(&task);
            self.client.with_base_settings()?.clean_up_worktree(&task, self.say)?;
        }
        Ok(None)
    }

    /// A client that stands in `dir`, and whose git hooks see the task's session.
    fn inside(&self, dir: &Path) -> Result<Client> {
        let inside = Client::new(Options { dir: dir.to_owned(), ..self.client.options.clone() })?;
        let repo = inside.repo()?.clone().with_env("MESH_SESSION", task::seat(self.job.task).as_str());
        let inside = inside.with_repo(repo);
        if !self.job.policy.delivers() {
            return Ok(inside);
        }
        // What the worker has made of `.mesh.toml` must not decide how its work is judged.
        inside.with_settings_on_disk(&self.client.repo()?.settings_on_disk().map_err(git_problem)?)
    }

    /// Takes the task again from `dir`, which renews its claim, and waits until any earlier worker has stopped.
    ///
    /// `None` if it has been given back meanwhile.
    fn hold(&mut self, dir: &Path, counts_attempt: bool) -> Result<Option<Task>> {
        let options =
            TakeOptions { id: Some(self.job.task), wait: true, ttl: self.job.ttl, pid: Some(std::process::id()) };
        let task = self.inside(dir)?.request_task(&options, true, counts_attempt)?.task;
        if task.is_some() && counts_attempt {
            self.course.attempt_counted();
        }
        Ok(task)
    }

    /// A step failed through no fault of the work, so it is tried again for a while.
    fn after_mishap(&mut self, problem: &Problem) -> Next {
        let mishap = match problem {
            _ if problem.is(Code::FetchFailed) || problem.is(Code::ForgeUnavailable) => Mishap::Network,
            _ if problem.is(Code::PushFailed) => Mishap::Push,
            _ => Mishap::Other,
        };
        if mishap == Mishap::Network && !self.course.has_had_mishap() {
            self.note(&format!("it waits for the remote: {}", problem.message));
        }
        if let Some(delay) = self.course.after_mishap(mishap) {
            (self.say)(format!("{}; trying again in {}", problem.message, rough(delay)));
            return Next::After(delay);
        }

        let why = format!("{}; {}", problem.message, problem.hint);
        let has_work = self.client.task(self.job.task).and_then(|reply| self.has_work(&reply.task.unwrap_or_default()));
        let action = if has_work == Ok(false) { TaskAction::Draft } else { TaskAction::Rest };
        self.leave(action, &why).unwrap_or_else(|problem| {
            (self.say)(problem.message.clone());
            if problem.is_transient() { Next::After(RETRY_AFTER) } else { Next::Never }
        })
    }

    /// The worker failed, or its work was refused. Only `cause` leaves this machine, since `details` may quote files.
    fn fail_attempt(&mut self, worktree: Option<&Repo>, cause: &str, details: &str) -> Result<Next> {
        // A restart must not take the refused work for work that is on its way.
        if self.course.step() != Step::Working {
            self.show_phase(Phase::Working);
        }
        self.course.start_over();
        self.delivery = None;
        self.last_cause = Some(cause.to_owned());
        if let Some(worktree) = worktree {
            memory::update(worktree, |memory| memory.feedback = format!("It failed, as {cause}.\n\n{details}"))?;
        }

        let Some(task) = self.still_ours()? else { return Ok(Next::Never) };
        self.note(&format!("attempt {} failed: {cause}", task.attempts));
        Ok(Next::After(RETRY_AFTER))
    }

    fn show_phase(&self, phase: Phase) {
        self.client.show_progress(self.job.task, TaskProgress { phase: phase.into(), ..TaskProgress::default() });
    }

    /// Says `text`, and adds it to the task's notes.
    fn note(&self, text: &str) {
        if let Err(problem) = self.client.change_task(self.job.task, TaskAction::Note, text) {
            (self.say)(format!("this was not noted on the task: {problem}"));
        }
        (self.say)(text.to_owned());
    }
}
