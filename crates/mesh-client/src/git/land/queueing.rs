//! The parent's half of a landing: it claims the seat, starts the lander, and tidies up after it.

use std::process::Command;
use std::time::{Duration, Instant};

use mesh_core::merge_queue::SEAT;
use mesh_core::problem::{Code, Exit, Problem};
use mesh_core::target::Target;
use mesh_git::Oid;
use mesh_git::land::{Plan, Trial};
use mesh_proto::{ClaimReply, QueueEntry};

use super::holders::Holders;
use super::{Answer, LONGEST_WAIT, LandJob, LandOutcome, Question, SEATED_COMMAND, Say, Verdict, attempt};
use super::{handoff_failed, read, write};
use crate::git::describe;
use crate::run::Ran;
use crate::run::early::Ended;
use crate::{ClaimOptions, Client, Options, Result, Wanted, git_problem};

/// `--timeout 0s` means that the seat is not waited for, and not that there is no leader.
const SHORTEST_SEARCH_FOR_A_LEADER: Duration = Duration::from_secs(1);
const CONFLICTS_NAMED: usize = 8;

/// How one claim on the seat ended.
enum Turnout {
    Decided(Box<Verdict>),
    Refused(Box<ClaimReply>),
    Overslept,
}

impl Client {
    pub(super) fn land_in_turn(
        &self,
        job: &LandJob,
        plan: &Plan,
        base: Oid,
        mut on_queued: impl FnMut(&ClaimReply),
        say: Say<'_>,
    ) -> Result<Verdict> {
        let config = self.config()?;
        let has_check = job.request.check.is_some() || config.check.is_some();
        let tip = job.tip(plan)?;
        let mut question = Question {
            job: job.clone(),
            settings_on_disk: self.repo()?.settings_on_disk().map_err(git_problem)?,
            // Otherwise what lands would depend on when others let it start.
            tip: (config.land.parallel > 1 || job.task.is_some()).then(|| tip.to_string()),
            parallel: config.land.parallel,
            is_base_fresh: !has_check,
            is_anonymous: self.options.session.is_none(),
        };
        let refuse_early = || self.refusal_before_queueing(job, plan, tip, base, say);
        if job.respects_claims(config)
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

        self.warn_of_those_ahead(plan, say);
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

    /// Says now what the queue would otherwise find only when this landing's turn has come.
    fn warn_of_those_ahead(&self, plan: &Plan, say: Say<'_>) {
        let asker = self.with_options(Options { timeout: None, ..self.options.clone() });
        let conflicts = || {
            let mut queue = asker.merge_queue()?.queue;
            queue.push(QueueEntry { node: asker.status()?.node, branch: plan.branch.clone(), ..QueueEntry::default() });
            Ok::<_, Problem>(asker.queue_conflicts(&queue)?.pop().unwrap_or_default())
        };
        match conflicts() {
            Ok(conflicts) => {
                let lines = conflicts.iter().take(CONFLICTS_NAMED).map(describe::conflict);
                lines.for_each(|line| say(format!("warning: ahead in the queue, {line}")));
            }
            Err(problem) => tracing::debug!(%problem, "those ahead were not compared; the merge shows any conflict"),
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
            Trial::Ready(candidate) if job.respects_claims(config) => {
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
}
