//! One attempt: starting the worker, and reading what it has left.

use mesh_core::limits;
use mesh_core::problem::Problem;
use mesh_core::task::Status;
use mesh_core::text::count;
use mesh_git::Repo;
use mesh_git::workshop::Work;
use mesh_proto::Task;
use mesh_proto::task_progress::Phase;

use super::memory::{self, Conversation};
use super::running::{Assignment, Ending, Run};
use super::{Letter, Next, RETRY_AFTER, Worker};
use crate::Result;
use crate::describe::some_of;
use crate::tasks::brief::{self, Deliverable};
use crate::tasks::shift::Pass;
use crate::tasks::{TaskAction, job};

/// In a task's folder: how often a worker has dropped it.
const GIVEN_BACK_FILE: &str = "given-back";

impl Worker<'_> {
    pub(super) fn attempt(&mut self, worktree: &Repo, task: &Task) -> Result<Next> {
        let is_out_of_attempts = self.course.is_out_of_attempts(task.attempts, self.job.retries);
        let mut pass = None;
        let mut setup_failure = None;
        if !is_out_of_attempts {
            self.catch_up(worktree, task)?;
            match self.set_up(worktree) {
                Err(problem) => setup_failure = Some(problem),
                Ok(()) => match self.wait_for_pass(worktree)? {
                    Ok(granted) => pass = Some(granted),
                    Err(next) => return Ok(next),
                },
            }
            // That may have taken long, and the task must not be taken again if it was given back meanwhile.
            if self.still_ours()?.is_none() {
                return Ok(Next::Never);
            }
        }

        let Some(task) = self.hold(worktree.root(), pass.is_some() && self.course.begins_attempt())? else {
            return Ok(Next::After(RETRY_AFTER));
        };
        let work = self.work_state(worktree, task.attempts > 1 || is_out_of_attempts)?;
        if let Some(next) = self.end_if_landed(worktree, work)? {
            return Ok(next);
        }
        if let Some(why) = self.take_refusal()? {
            return self.leave(if work == Work::Unmerged { TaskAction::Rest } else { TaskAction::Draft }, &why);
        }
        match (pass, setup_failure) {
            (Some(pass), _) => self.run_worker(worktree, &task, pass),
            (None, Some(problem)) => self.hand_back(&problem),
            (None, None) => self.give_up(&task, work),
        }
    }

    /// A worktree that cannot be made uses an attempt, like a worker that fails.
    pub(super) fn attempt_without_worktree(&mut self, task: &Task, problem: &Problem) -> Result<Next> {
        let is_out_of_attempts = self.course.is_out_of_attempts(task.attempts, self.job.retries);
        let checkout = self.job.checkout.clone();
        match self.hold(&checkout, self.course.begins_attempt() && !is_out_of_attempts)? {
            None => Ok(Next::After(RETRY_AFTER)),
            Some(task) if is_out_of_attempts => self.give_up(&task, Work::None),
            Some(_) => self.fail_attempt(None, &format!("{}; {}", problem.message, problem.hint), ""),
        }
    }

    /// A failed preparation is this machine's fault, so the task stays ready, with all its attempts.
    fn hand_back(&mut self, problem: &Problem) -> Result<Next> {
        job::note_preparation_failure(&self.folder, problem)?;
        self.leave(TaskAction::Drop, &format!("its worktree could not be prepared: {}", problem.message))
    }

    fn run_worker(&mut self, worktree: &Repo, task: &Task, pass: Pass) -> Result<Next> {
        let memory = memory::read(worktree);
        let outbox = self.job.policy.delivers().then_some(&self.outbox);
        let brief = match self.inside(worktree.root())?.brief_for(task, outbox) {
            Ok(brief) => brief::with_feedback(brief, &memory.feedback),
            Err(problem) if problem.is_transient() => return Err(problem),
            Err(problem) => return self.fail_attempt(None, &problem.message, ""),
        };
        let resumes = memory.conversation.filter(|earlier| Some(earlier.agent) == self.job.policy.agent);
        let is_resumed = resumes.is_some();
        memory::update(worktree, |memory| memory.started_from.clone_from(&task.started_from))?;

        if task.has_status(Status::Paused) {
            self.show_phase(Phase::Working);
        }
        worktree.clear_stale_locks();
        (self.say)(format!("task {}, attempt {}, in {}", task.id, task.attempts, worktree.root().display()));
        let run = self.run_assignment(Assignment { task, tree: worktree, brief, is_review: false, resumes, pass })?;

        let is_conversation_lost = is_resumed && run.transcript.has_lost_conversation();
        self.remember(worktree, &run, is_conversation_lost)?;
        if is_conversation_lost {
            (self.say)("its conversation could not be resumed, so a new one begins".to_owned());
            return Ok(Next::Now);
        }
        self.judge(worktree, &run)
    }

    fn remember(&self, worktree: &Repo, run: &Run, is_conversation_lost: bool) -> Result<()> {
        memory::update(worktree, |memory| {
            if is_conversation_lost {
                memory.conversation = None;
            } else if let Some((agent, id)) = self.job.policy.agent.zip(run.transcript.conversation()) {
                let earlier_cost = memory.conversation.as_ref().map_or(0.0, |earlier| earlier.cost);
                let cost = run.transcript.cost_usd().unwrap_or(earlier_cost);
                memory.conversation = Some(Conversation { agent, id: id.to_owned(), cost });
            }
            let new_paths: Vec<_> = run.scope.iter().filter(|path| !memory.scope.contains(path)).cloned().collect();
            memory.scope.extend(new_paths);
        })
    }

    /// What to do after the worker's run. The run is over, so a leader that is away is waited for here.
    fn judge(&mut self, worktree: &Repo, run: &Run) -> Result<Next> {
        loop {
            match self.try_to_judge(worktree, run) {
                Err(problem) if problem.is_transient() && !self.course.begins_attempt() => {
                    if !self.sleep(RETRY_AFTER) {
                        return Ok(Next::Never);
                    }
                }
                next => return next,
            }
        }
    }

    fn try_to_judge(&mut self, worktree: &Repo, run: &Run) -> Result<Next> {
        let Some(task) = self.still_ours()? else {
            return self.count_if_given_back(run).map(|()| Next::Never);
        };
        // It is ready if its question has been answered already, which its next worker must read.
        if task.has_status(Status::Asking) || task.has_status(Status::Ready) {
            return Ok(Next::Now);
        }
        if let Some(question) = self.outbox.read(Letter::Question)? {
            return self.client.ask_about_task(task.id, &as_note(&question)).map(|_| Next::Now);
        }

        let denied = run.transcript.denied_tools();
        self.denial = (!denied.is_empty()).then(|| format!(", and was denied its tools: {}", some_of(&denied, 5)));
        let how = match run.ending {
            Ending::CutOff => return Ok(Next::After(RETRY_AFTER)),
            Ending::Exited(0) => return self.after_success(worktree, &task),
            Ending::Exited(code) => format!("exited with {code}"),
            Ending::Overran(overrun) => overrun.describe(),
        };
        let cause = format!("its worker {how}{}", self.denial.as_deref().unwrap_or_default());
        self.fail_attempt(Some(worktree), &cause, "")
    }

    /// Each take has new attempts, so a worker that always drops its task would be started for ever.
    fn count_if_given_back(&self, run: &Run) -> Result<()> {
        let task = self.client.task(self.job.task)?.task.unwrap_or_default();
        let is_handed_out_again = task.state == "ready" || (task.state == "taken" && !task.ours);
        if matches!(run.ending, Ending::Exited(_)) && is_handed_out_again && task.children.is_empty() {
            let file = self.folder.join(GIVEN_BACK_FILE);
            return job::save(&file, &job::load_or_default::<u32>(&file).saturating_add(1));
        }
        Ok(())
    }

    /// Why the task is to fail, if its workers have dropped it more often than it has retries.
    fn take_refusal(&self) -> Result<Option<String>> {
        let file = self.folder.join(GIVEN_BACK_FILE);
        let times = job::load_or_default::<u32>(&file);
        if times <= self.job.retries.max(1) {
            return Ok(None);
        }
        job::remove(&file)?;
        Ok(Some(format!("its workers gave it back {times} times; see its notes")))
    }

    /// After a worker that reported success.
    fn after_success(&mut self, worktree: &Repo, task: &Task) -> Result<Next> {
        // The worker may have moved or removed it.
        let worktree = &if worktree.root().exists() { worktree.clone() } else { self.prepare(task)? };
        if self.job.policy.delivers() {
            self.undo_setup(worktree)?;
        }
        let mut children = task.children.len();
        if let Some(plan) = self.outbox.read(Letter::Plan)? {
            match self.inside(worktree.root())?.import_tasks(&plan, true, Some(task.id)) {
                Ok(imported) => children += imported.added.len(),
                Err(problem) if problem.is_transient() => return Err(problem),
                Err(problem) => return self.fail_attempt(Some(worktree), "its plan was refused", &problem.to_string()),
            }
        }

        // A supervisor that delivers fetches when it lands, and learns then of anything that the worker has pushed.
        let work = self.work_state(worktree, !self.job.policy.delivers())?;
        if let Some(next) = self.end_if_landed(worktree, work)? {
            return Ok(next);
        }
        let findings =
            self.outbox.read(Letter::Findings)?.filter(|_| Deliverable::of(&task.role) == Deliverable::Findings);
        match (work, findings) {
            (Work::None, _) if children > 0 => {
                self.leave(TaskAction::Drop, &format!("it was split into {}", count(children, "task")))
            }
            // Any file that it has changed as well is scratch, and keeps its worktree.
            (_, Some(findings)) => {
                self.client.change_task(task.id, TaskAction::Close, &as_note(&findings)).map(|_| Next::Now)
            }
            _ if self.job.policy.delivers() => {
                // From here on, a process that is started again goes on with this work.
                let policy = &self.job.policy;
                self.show_phase(if policy.land && !policy.review { Phase::Landing } else { Phase::Reviewing });
                self.course.advance();
                Ok(Next::Now)
            }
            (Work::None, None) => {
                let why = match &self.denial {
                    Some(denial) => {
                        format!("its worker finished without a commit{denial}; `supervise --agent` allows them")
                    }
                    None => "its worker finished without a commit, and did not close it".to_owned(),
                };
                self.leave(TaskAction::Draft, &why)
            }
            _ => {
                let denial = self.denial.clone().unwrap_or_default();
                self.leave(TaskAction::Rest, &format!("its worker finished{denial}, and its work is not on the base"))
            }
        }
    }
}

/// As much of `text` as a note takes, with room for a label.
fn as_note(text: &str) -> String {
    let (kept, rest) = text.trim().split_at(text.trim().floor_char_boundary(limits::NOTE_BYTES - 200));
    match rest.is_empty() {
        true => kept.to_owned(),
        false => format!("{kept}… (cut off; its machine has all of it in the task's folder under MESH_HOME)"),
    }
}
