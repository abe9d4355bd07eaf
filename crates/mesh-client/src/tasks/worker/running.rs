//! One run of a worker or a reviewer: its command, its claim, and how it ended.

use std::fs::{self, File};
use std::process::Command;
use std::sync::mpsc;

use mesh_core::problem::Exit;
use mesh_core::supervisor::{LimitMet, Overrun, model_for};
use mesh_core::target::Target;
use mesh_core::task;
use mesh_core::time::millis;
use mesh_core::usage_limit::Kind;
use mesh_git::Repo;
use mesh_proto::{ClaimRequest, Targets, Task, TaskProgress, TaskUsage};
use tokio_util::sync::CancellationToken;

use super::memory::Conversation;
use super::output::Output;
use super::watching::{Stopped, Watched, Watcher};
use super::{Letter, Worker, pushing};
use crate::Result;
use crate::WORKTREE_VARIABLE;
use crate::client::nonzero_millis;
use crate::git::land::REVIEWED_VARIABLE;
use crate::run::Ran;
use crate::tasks::agents::{self, Transcript, Turn};
use crate::tasks::keeper::KEEPER_COMMAND;
use crate::tasks::shift::Pass;
use crate::tasks::unwritable;

/// The exit code that stands for a run which was stopped.
const FAILURE: u8 = 1;

pub(super) struct Assignment<'a> {
    pub task: &'a Task,
    /// Where it runs.
    pub tree: &'a Repo,
    pub brief: String,
    pub is_review: bool,
    pub resumes: Option<Conversation>,
    pub pass: Pass,
}

pub(super) enum Ending {
    Exited(u8),
    Overran(Overrun),
    /// By a usage limit, the budget, a claim in doubt, or a person. The same step is taken again.
    CutOff,
}

pub(super) struct Run {
    pub ending: Ending,
    pub transcript: Transcript,
    pub scope: Vec<Target>,
}

impl Worker<'_> {
    pub(super) fn run_assignment(&self, assignment: Assignment<'_>) -> Result<Run> {
        self.outbox.empty()?;
        let (mut command, is_interactive) = self.command_for(&assignment)?;
        let output = if is_interactive {
            Output::from_screen(&self.log)
        } else {
            let (output, pipe) = Output::through_pipe(&self.log).map_err(unwritable(&self.folder))?;
            command.stdout(pipe.try_clone().map_err(unwritable(&self.folder))?).stderr(pipe);
            output
        };

        let (ran, watched) = self.run_watched(&assignment, command, &output, is_interactive)?;
        let transcript = output.finish();
        let mut limit = None;
        let ending = match (watched.stopped, ran) {
            (Some(Stopped::Overran(overrun)), _) => {
                // A client may go on retrying its API without ever giving up.
                limit = transcript.limit(FAILURE);
                if limit.is_some() { Ending::CutOff } else { Ending::Overran(overrun) }
            }
            (Some(Stopped::Dismissed), _) | (_, Ok(Ran::Refused(_))) => Ending::CutOff,
            (_, Ok(Ran::Exited(code))) => {
                limit = transcript.limit(code);
                if limit.is_some() || self.has_spent_its_share(&transcript) {
                    Ending::CutOff
                } else {
                    Ending::Exited(code)
                }
            }
            (_, Err(problem)) if problem.exit == Exit::Lost || problem.is_transient() => {
                (self.say)(problem.message);
                Ending::CutOff
            }
            (_, Err(problem)) => return Err(problem),
        };

        let limit = limit.map(|limit| LimitMet {
            worker_started: assignment.pass.started,
            reset: limit.reset.and_then(|reset| mesh_os::reset_time(&reset, mesh_os::wall_time())),
            why: limit.message,
            needs_person: limit.kind == Kind::Account,
        });
        self.book(assignment, &ending, &transcript, limit)?;
        Ok(Run { ending, transcript, scope: watched.scope })
    }

    /// A budget of the user's own, in the worker's command, is a failure like any other.
    fn has_spent_its_share(&self, transcript: &Transcript) -> bool {
        self.job.policy.agent.is_some() && self.job.policy.budget.is_some() && transcript.is_over_budget()
    }

    /// Also returns whether it gets the terminal.
    fn command_for(&self, assignment: &Assignment<'_>) -> Result<(Command, bool)> {
        let Assignment { task, tree, brief, is_review, .. } = assignment;
        let brief_file = self.folder.join(if *is_review { "review-brief.md" } else { "brief.md" });
        fs::write(&brief_file, brief).map_err(unwritable(&brief_file))?;

        let model = model_for(&self.job.policy.models, &task.model, task.attempts);
        let mut command = Command::new(crate::program::path().map_err(unwritable(&self.folder))?);
        command.arg(KEEPER_COMMAND).current_dir(tree.root()).env("PWD", tree.root());
        let is_headless = self.add_program(&mut command, assignment, model)?;
        if let Some(workplace) = self.client.workplace(tree)? {
            workplace.enter(&mut command);
        }

        command.env("MESH_TASK", task.id.to_string()).env("MESH_ATTEMPT", task.attempts.to_string());
        command.env("MESH_BRIEF", &brief_file).env(WORKTREE_VARIABLE, tree.root());
        command.envs(self.job.policy.review.then_some((REVIEWED_VARIABLE, "1")));
        let texts = [("TITLE", &*task.title), ("ROLE", &task.role), ("MODEL", model), ("DIFFICULTY", &task.difficulty)];
        command.envs(texts.map(|(name, text)| (format!("MESH_TASK_{name}"), text.replace('\0', ""))));
        let letters = if *is_review { &[Letter::Review][..] } else { &Letter::FOR_WORKERS };
        command.env_remove(Letter::Review.variable());
        command.envs(letters.iter().map(|letter| (letter.variable(), self.outbox.path(*letter))));

        let is_interactive = self.job.in_terminal && !is_headless;
        if !is_interactive {
            command.stdin(File::open(&brief_file).map_err(unwritable(&brief_file))?);
        }
        Ok((command, is_interactive))
    }

    /// Returns whether the program is known to want its brief on standard input, and no terminal.
    fn add_program(&self, command: &mut Command, assignment: &Assignment<'_>, model: &str) -> Result<bool> {
        let policy = &self.job.policy;
        if let Some(line) = policy.reviewer.as_ref().filter(|_| assignment.is_review) {
            command.args(["sh", "-c", line]);
            return Ok(true);
        }
        let Some(agent) = policy.agent else {
            let headless = agents::headless(&self.job.command);
            command.args(headless.as_ref().unwrap_or(&self.job.command));
            return Ok(headless.is_some() || assignment.is_review);
        };

        let settings = self.client.with_base_settings()?;
        let model = model.replace('\0', "");
        let (program, extra) = self.job.command.split_at(1);
        let turn = Turn {
            worktree: assignment.tree.root(),
            is_review: assignment.is_review,
            model: Some(model.as_str()).filter(|model| !model.is_empty()),
            resume: assignment.resumes.as_ref().map(|conversation| conversation.id.as_str()),
            outbox: &self.outbox.folder,
            budget_left: assignment.pass.allowance,
            check: settings.config()?.check.as_deref(),
            extra,
        };
        command.args(program).args(agent.arguments(&turn));
        command.envs(agent.environment(&turn).iter().copied());
        Ok(true)
    }

    /// Runs it under a claim on the task's paths, beside a thread that watches it and one that pushes its commits.
    fn run_watched(
        &self,
        assignment: &Assignment<'_>,
        command: Command,
        output: &Output,
        is_interactive: bool,
    ) -> Result<(Result<Ran>, Watched)> {
        let Assignment { task, tree, is_review, .. } = *assignment;
        // A reviewer's tree is not where the session works.
        let inside = self.inside(task.worktree.as_deref().map_or(tree.root(), AsRef::as_ref))?;
        let seats = vec![task::seat(task.id).to_string()];
        let request = ClaimRequest {
            caller: Some(inside.caller()?),
            targets: Some(Targets { paths: task.targets.clone(), seats, global: false }),
            intent: format!("the {} of task {}", if is_review { "reviewer" } else { "worker" }, task.id),
            ttl_ms: self.job.ttl.map_or(0, nonzero_millis),
            ..ClaimRequest::default()
        };

        let stop = CancellationToken::new();
        let watcher = Watcher {
            options: inside.options.clone(),
            tree,
            output,
            log: &self.log,
            shift: &self.shift,
            started: assignment.pass.started,
            limits: self.job.policy.time_limits(),
            is_interactive,
            stop: &stop,
        };
        let pusher = (self.job.policy.push && !is_review).then(|| (inside.options.clone(), inside.repo().cloned()));
        std::thread::scope(|threads| {
            let (running, until_it_ends) = mpsc::channel();
            // A worker that nobody watches could hang for good.
            let watching = threads.spawn(|| watcher.watch(until_it_ends).inspect_err(|_| stop.cancel()));
            let (pushing, until_it_ends) = mpsc::channel();
            if let Some((options, Ok(worktree))) = pusher {
                threads.spawn(move || pushing::keep_pushing(options, &worktree, task.id, until_it_ends));
            }

            let ran = inside.run_under(request, command, |_| {}, &stop);
            drop((running, pushing));
            let watched = watching.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
            Ok((ran, watched))
        })
    }

    /// Tells the other workers of its cost and of any limit, and the ledger of its usage and last words.
    fn book(
        &self,
        assignment: Assignment<'_>,
        ending: &Ending,
        transcript: &Transcript,
        limit: Option<LimitMet>,
    ) -> Result<()> {
        let Assignment { task, pass, resumes, is_review, .. } = assignment;
        let before = resumes.map_or(0.0, |conversation| conversation.cost);
        let cost = transcript.cost_usd().map(|total| if total >= before { total - before } else { total });
        let share = pass.allowance.filter(|_| self.has_spent_its_share(transcript));

        if matches!(ending, Ending::Exited(_)) {
            self.shift.got_through(pass.started)?;
        }
        self.shift.leave(pass, cost.unwrap_or(0.0).max(share.unwrap_or(0.0)), limit, &self.job.policy)?;

        let stalled_ms = if let Ending::Overran(overrun) = ending { millis(overrun.lost()) } else { 0 };
        let usage = TaskUsage { at_ms: mesh_os::wall_time().0, cost_usd: cost, stalled_ms, limited_ms: 0 };
        let progress = TaskProgress {
            // A worker's run with no cost shows that the sum is incomplete. A reviewer may well be a script.
            usage: (!is_review || cost.is_some() || stalled_ms > 0).then_some(usage),
            last_words: Some(transcript.last_words()).filter(|words| !is_review && !words.is_empty()),
            ..TaskProgress::default()
        };
        if progress != TaskProgress::default() {
            self.client.show_progress(task.id, progress);
        }
        Ok(())
    }
}
