//! The process that sees one supervised task through: its worktree, a fresh worker for each attempt, and the verdict.
//!
//! It outlives its supervisor, and keeps all that must outlive itself in the ledger and in git.

use std::ffi::OsString;
use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use mesh_core::problem::{Code, Exit, Problem};
use mesh_core::text::count;
use mesh_core::{codec, task};
use mesh_git::Repo;
use mesh_git::prepare::Stage;
use mesh_git::workshop::Work;
use mesh_proto::{ClaimRequest, Targets, Task};
use serde::{Deserialize, Serialize};

use super::{TakeOptions, TaskAction, unwritable};
use crate::client::nonzero_millis;
use crate::run::Ran;
use crate::{Client, Options, Result, git_problem};

/// The hidden command that calls [`work_on`].
pub const WORKER_COMMAND: &str = "task-worker";
/// In a task's folder: why its worktree could not be prepared, for the supervisor to read.
const UNPREPARED_FILE: &str = "unprepared";
const PAUSE: Duration = Duration::from_millis(500);
const LANDED_WITH_LEFTOVERS: &str = "its commits have landed, but its worktree still has uncommitted changes";
/// What belongs to the terminal in which a process runs.
const TERMINAL_VARIABLES: [&str; 3] = ["TERM", "TMUX", "TMUX_PANE"];

/// What a supervisor asks of this process. It is passed in a file, since tmux takes some arguments for its own.
#[derive(Serialize, Deserialize)]
pub(super) struct Job {
    pub task: u64,
    pub checkout: PathBuf,
    pub worktrees: PathBuf,
    pub command: Vec<OsString>,
    pub retries: u32,
    pub ttl: Option<Duration>,
    pub in_terminal: bool,
    /// Set where the process that starts the job is not the supervisor's child.
    pub environment: Option<Vec<(OsString, OsString)>>,
}

/// Where a task's brief, log and lock live.
pub(super) fn folder_of(client: &Client, id: u64) -> Result<PathBuf> {
    Ok(client.home()?.path().join("tasks").join(id.to_string()))
}

/// Locks `folder`. `None` if another process holds the lock.
pub(super) fn lock(folder: &Path) -> Result<Option<File>> {
    let file =
        fs::create_dir_all(folder).and_then(|()| File::create(folder.join("lock"))).map_err(unwritable(folder))?;
    Ok(file.try_lock().is_ok().then_some(file))
}

/// Why the process of task `id` gave it back, if it did. Asking clears the answer.
pub(super) fn take_preparation_failure(client: &Client, id: u64) -> Result<Option<Problem>> {
    let file = folder_of(client, id)?.join(UNPREPARED_FILE);
    let take = || {
        let bytes = fs::read(&file)?;
        fs::remove_file(&file)?;
        Ok(codec::decode::<(String, String)>(&bytes)?)
    };
    match take() {
        Ok((message, hint)) => Ok(Some(Problem::of(Code::SetupFailed, message, hint))),
        Err::<_, std::io::Error>(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(unwritable(&file)(error)),
    }
}

/// Carries out the job in `file`, and tells `say` what happens.
pub fn work_on(file: &Path, say: &dyn Fn(String)) -> Result<()> {
    let read = || Ok(codec::decode::<Job>(&fs::read(file)?)?);
    let mut job = read()
        .map_err(|error: std::io::Error| Problem::of(Code::NoJob, error.to_string(), "use `meshctl supervise`"))?;
    if let Some(environment) = job.environment.take() {
        let again = || {
            fs::write(file, codec::encode(&job))?;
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
    let folder = folder_of(&client, job.task)?;
    let Some(_lock) = lock(&folder)? else { return Ok(()) };
    let mut worker = Worker { client, job, folder, say, is_new_attempt: true };
    loop {
        match worker.step() {
            Ok(true) => {}
            Ok(false) => return Ok(()),
            Err(problem) if problem.is_transient() => {}
            Err(problem) => return Err(problem),
        }
        std::thread::sleep(PAUSE);
    }
}

struct Worker<'a> {
    client: Client,
    job: Job,
    folder: PathBuf,
    say: &'a dyn Fn(String),
    /// A worker that was stopped because its claim was in doubt has not used up an attempt.
    is_new_attempt: bool,
}

impl Worker<'_> {
    /// Starts at most one worker, and returns whether there is more to do.
    fn step(&mut self) -> Result<bool> {
        let Some(task) = self.still_ours()? else { return Ok(false) };
        let is_out_of_attempts = self.is_new_attempt && task.attempts > self.job.retries;
        if task.attempts == 0 {
            self.forget_landings()?;
        }
        let prepared = self.prepare(&task);
        let workplace = match &prepared {
            Ok(worktree) if !is_out_of_attempts => Some(self.set_up(worktree)),
            _ => None,
        };
        let is_counted = self.is_new_attempt && !is_out_of_attempts && !matches!(workplace, Some(Err(_)));
        // A setup may take long, and the task must not be taken again if it was given back meanwhile.
        if workplace.is_some() && self.still_ours()?.is_none() {
            return Ok(false);
        }
        let dir = prepared.as_ref().map_or(&*self.job.checkout, Repo::root).to_owned();
        let inside = Client::new(Options { dir, ..self.client.options.clone() })?;
        let options = TakeOptions { id: Some(task.id), wait: true, ttl: self.job.ttl, pid: Some(std::process::id()) };
        let Some(task) = inside.request_task(&options, true, is_counted)?.task else {
            return Ok(true);
        };
        self.is_new_attempt = false;
        let work = match &prepared {
            Ok(worktree) => self.work_state(worktree, task.attempts > 1 || is_out_of_attempts)?,
            Err(_) => Work::None,
        };
        if let (Ok(worktree), Work::None) = (&prepared, work)
            && let Some(doubt) = self.unclear_landing(worktree)?
        {
            return self.leave(TaskAction::Rest, &doubt);
        }
        let failure = match (prepared, work) {
            (_, Work::Landed(commit)) => return self.close(&commit.to_string()),
            (Ok(worktree), Work::Unmerged) if self.has_landed_its_commits(&worktree)? => {
                // Another worker might do the whole task again.
                return self.leave(TaskAction::Rest, LANDED_WITH_LEFTOVERS);
            }
            _ if is_out_of_attempts => return self.give_up(&task, work),
            (Err(problem), _) => format!("{}; {}", problem.message, problem.hint),
            (Ok(_), _) if let Some(Err(problem)) = &workplace => return self.hand_back(problem),
            (Ok(worktree), _) => match self.attempt(&inside, &worktree, &task) {
                Ok(Ran::Exited(0)) => return self.handle_success(worktree),
                Ok(Ran::Exited(code)) => format!("its worker exited with {code}"),
                Ok(Ran::Refused(_)) => return Ok(true),
                Err(problem) if problem.exit == Exit::Lost || problem.is_transient() => {
                    (self.say)(problem.message);
                    return Ok(true);
                }
                Err(problem) => problem.message,
            },
        };
        self.is_new_attempt = true;
        if self.still_ours()?.is_some() {
            let note = format!("attempt {} failed: {failure}", task.attempts);
            if let Err(problem) = self.client.change_task(task.id, TaskAction::Note, &note) {
                (self.say)(format!("the failure was not noted on the task: {problem}"));
            }
            (self.say)(note);
        }
        Ok(true)
    }

    /// The task, unless it has ended or been taken away, in which case its worktree is tidied.
    fn still_ours(&self) -> Result<Option<Task>> {
        let task = self.client.task(self.job.task)?.task.unwrap_or_default();
        if task.ours && task.supervised {
            return Ok(Some(task));
        }
        (self.say)(super::describe::headline(&task));
        if !task.ours {
            self.client.with_base_settings()?.clean_up_worktree(&task, self.say)?;
        }
        Ok(None)
    }

    /// The task's worktree, even if a worker has moved it or changed its branch.
    fn find_worktree(&self, task: &Task) -> Result<Option<Repo>> {
        let repo = self.client.repo()?;
        if let Some(folder) = self.known_folder(task)
            && let Some(worktree) = repo.worktree_at(folder).map_err(git_problem)?
        {
            return Ok(Some(worktree));
        }
        repo.worktree_on(&self.branch_of(task)).map_err(git_problem)
    }

    /// After a failed preparation, the ledger may name the supervisor's own checkout, where no worker belongs.
    fn known_folder<'t>(&self, task: &'t Task) -> Option<&'t Path> {
        task.worktree.as_deref().map(Path::new).filter(|folder| *folder != self.job.checkout)
    }

    fn branch_of(&self, task: &Task) -> String {
        match self.known_folder(task) {
            Some(_) if !task.branch.is_empty() => task.branch.clone(),
            _ => task::branch_for(task.id, &task.title),
        }
    }

    /// Its worktree as it was left, or else a new one from a fresh base that holds every dependency.
    fn prepare(&self, task: &Task) -> Result<Repo> {
        if let Some(worktree) = self.find_worktree(task)? {
            return Ok(worktree);
        }

        let commit_of = |id: &u64| match self.client.task(*id) {
            Err(problem) if problem.is(Code::NoSuchTask) => None,
            reply => reply.map(|reply| reply.task.unwrap_or_default().commit).transpose(),
        };
        let needed = task.after.iter().filter_map(commit_of).collect::<Result<Vec<_>>>()?;
        let mainlines = self.client.mainlines()?;
        let needed = needed.iter().map(String::as_str).collect::<Vec<_>>();
        let start = mainlines.fetch().and_then(|()| mainlines.containing(&needed)).map_err(git_problem)?;
        let (_, start) = start.ok_or_else(|| {
            let message =
                format!("{} lacks a commit of the tasks before it: {}", mainlines.base.name, needed.join(", "));
            Problem::of(Code::DependencyMissing, message, "push that commit to the base")
        })?;

        if task.started_from.is_empty() {
            self.client.note_start(task.id, mainlines.tips().map_err(git_problem));
        }

        let folder = self.job.worktrees.join(task::seat(task.id).as_str());
        let worktree = self.client.repo()?.add_worktree(&folder, &self.branch_of(task), start).map_err(git_problem)?;
        // The branch may come with an earlier holder's commits, which this worker need only push.
        worktree.adopt_commits(&mainlines).map_err(git_problem)?;
        Ok(worktree)
    }

    /// Gives the worktree its files and its slot, and runs `setup` unless that has succeeded there.
    fn set_up(&self, worktree: &Repo) -> Result<()> {
        let client = self.client.with_base_settings()?;
        let (workplace, prepared) = client.prepare(worktree)?;
        prepared.notes.iter().for_each(|note| (self.say)(format!("note: {note}")));
        if workplace.is_set_up()? {
            return Ok(());
        }
        let mut say = |line| (self.say)(line);
        // What a failed setup did manage would be in its own way now.
        if workplace.stage()? == Stage::Started {
            workplace.tear_down_or_warn(&mut say);
        }
        workplace.set_up(&mut std::future::pending(), &mut say)
    }

    /// A failed preparation is this machine's fault, so the task stays ready, with all its attempts.
    fn hand_back(&self, problem: &Problem) -> Result<bool> {
        let file = self.folder.join(UNPREPARED_FILE);
        fs::write(&file, codec::encode(&(&problem.message, &problem.hint))).map_err(unwritable(&file))?;
        self.leave(TaskAction::Drop, &format!("its worktree could not be prepared: {}", problem.message))
    }

    fn has_landed_its_commits(&self, worktree: &Repo) -> Result<bool> {
        let work = worktree.committed_work(&self.client.mainlines()?).map_err(git_problem)?;
        Ok(matches!(work, Work::Landed(_)))
    }

    /// Why a person must decide, where closing the task and doing it again might both be wrong.
    fn unclear_landing(&self, worktree: &Repo) -> Result<Option<String>> {
        let commit = worktree.landed_commit_of_unknown_origin(&self.client.mainlines()?).map_err(git_problem)?;
        Ok(commit
            .map(|commit| format!("{} has landed, but git does not show whether its worker made it", commit.short())))
    }

    /// An earlier task may have had this number, in another mesh.
    fn forget_landings(&self) -> Result<()> {
        let file = self.client.landings_file(self.job.task)?;
        match fs::remove_file(&file) {
            Err(error) if error.kind() != std::io::ErrorKind::NotFound => Err(unwritable(&file)(error)),
            _ => Ok(()),
        }
    }

    /// With `may_have_pushed`, a push may have arrived that this clone never heard confirmed.
    fn work_state(&self, worktree: &Repo, may_have_pushed: bool) -> Result<Work> {
        worktree.adopt_landings(&self.client.landings_file(self.job.task)?).map_err(git_problem)?;
        let mainlines = self.client.mainlines()?;
        match worktree.work(&mainlines).map_err(git_problem)? {
            Work::Unmerged if may_have_pushed && mainlines.fetch().is_ok() => {
                worktree.work(&mainlines).map_err(git_problem)
            }
            work => Ok(work),
        }
    }

    fn attempt(&self, inside: &Client, worktree: &Repo, task: &Task) -> Result<Ran> {
        let brief = self.folder.join("brief.md");
        fs::write(&brief, inside.brief(task)?).map_err(unwritable(&brief))?;
        worktree.clear_stale_locks();
        let mut command = Command::new(&self.job.command[0]);
        command.args(&self.job.command[1..]);
        command.current_dir(worktree.root());
        if let Some(workplace) = self.client.workplace(worktree)? {
            workplace.enter(&mut command);
        }
        command
            .env("MESH_TASK", task.id.to_string())
            .env("MESH_ATTEMPT", task.attempts.to_string())
            .env("MESH_BRIEF", &brief);
        let texts =
            [("TITLE", &task.title), ("ROLE", &task.role), ("MODEL", &task.model), ("DIFFICULTY", &task.difficulty)];
        command.envs(texts.map(|(name, text)| (format!("MESH_TASK_{name}"), text.replace('\0', ""))));
        if !self.job.in_terminal {
            command.stdin(File::open(&brief).map_err(unwritable(&brief))?);
        }
        let seats = vec![task::seat(task.id).to_string()];
        let request = ClaimRequest {
            caller: Some(inside.caller()?),
            targets: Some(Targets { paths: task.targets.clone(), seats, global: false }),
            intent: format!("the worker of task {}", task.id),
            ttl_ms: self.job.ttl.map_or(0, nonzero_millis),
            ..ClaimRequest::default()
        };
        (self.say)(format!("task {}, attempt {}, in {}", task.id, task.attempts, worktree.root().display()));
        inside.run_under(request, command, |_| {})
    }

    /// After a worker that reported success.
    fn handle_success(&self, worktree: Repo) -> Result<bool> {
        let Some(task) = self.still_ours()? else { return Ok(false) };
        // The worker may have moved or removed it.
        let worktree = if worktree.root().exists() { worktree } else { self.prepare(&task)? };
        match self.work_state(&worktree, true)? {
            Work::Landed(commit) => self.close(&commit.to_string()),
            Work::Unmerged if self.has_landed_its_commits(&worktree)? => {
                self.leave(TaskAction::Rest, LANDED_WITH_LEFTOVERS)
            }
            Work::Unmerged => self.leave(TaskAction::Rest, "its worker finished, and its work is not on the base"),
            Work::None => match self.unclear_landing(&worktree)? {
                Some(doubt) => self.leave(TaskAction::Rest, &doubt),
                None => self.leave(TaskAction::Draft, "its worker finished without a commit, and did not close it"),
            },
        }
    }

    fn close(&self, commit: &str) -> Result<bool> {
        let verified = self.client.finish_task(self.job.task, commit, "its supervisor found its work on the base")?;
        match verified.reply.reasons.first() {
            Some(reason) => self.leave(TaskAction::Rest, &format!("its worker's commits have landed, but {reason}")),
            None => Ok(true),
        }
    }

    /// After the last attempt: a task with unmerged work stays taken, so that its paths still block. One with none
    /// becomes a draft.
    fn give_up(&self, task: &Task, work: Work) -> Result<bool> {
        let why = format!("it failed in {}; see {}", count(task.attempts as usize, "attempt"), self.folder.display());
        self.leave(if work == Work::Unmerged { TaskAction::Rest } else { TaskAction::Draft }, &why)
    }

    fn leave(&self, action: TaskAction, why: &str) -> Result<bool> {
        (self.say)(why.to_owned());
        self.client.change_task(self.job.task, action, why).map(|_| true)
    }
}

impl Client {
    /// Where `land` notes the commits of a task's worker, who may then delete their branch and worktree.
    pub(crate) fn landings_file(&self, id: u64) -> Result<PathBuf> {
        Ok(folder_of(self, id)?.join("landings"))
    }
}
