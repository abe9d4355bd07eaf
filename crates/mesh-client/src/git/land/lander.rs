//! The lander's process: it carries out what [`mesh_core::merge_queue::Lander`] decides, with git and the check.

use std::pin::pin;

use mesh_core::ids::ClaimId;
use mesh_core::merge_queue::{Action, Candidate, Foundation, Turn};
use mesh_core::problem::{Code, Problem};
use mesh_core::target::Target;
use mesh_core::text::count;
use mesh_git::Oid;
use mesh_git::land::{Plan, Published};
use mesh_git::numbers::Fixed;

use super::attempt::{self, Attempt};
use super::holders::Holders;
use super::steering::Steering;
use super::{LandJob, LandOutcome, Question, Say, Verdict, interrupted};
use crate::describe::some_of;
use crate::run::early::Standing;
use crate::{Client, Options, Result, git_problem};

struct Driver<'a> {
    client: &'a Client,
    question: &'a Question,
    plan: &'a Plan,
    say: Say<'a>,
    steering: Steering<'a>,
    /// The branch's commit. Once it is chosen, every attempt lands the same.
    tip: Option<Oid>,
    /// These two belong to the present attempt: what lands if it passes, and what is said if it fails.
    cargo: Cargo,
    refusal: Option<Verdict>,
}

/// What goes with a candidate when it lands.
#[derive(Default)]
struct Cargo {
    changed: Vec<Target>,
    respects_claims: bool,
    fixed: Option<Fixed>,
    gaps: Vec<String>,
    /// The numbers that `--fix` reserved for it, each with its series.
    numbers: Vec<(String, u64)>,
}

pub(super) fn land(client: &Client, question: &Question, plan: &Plan, say: Say<'_>) -> Result<Verdict> {
    let steering = Steering::new(client, question, plan, say)?;
    let tip = question.tip.as_ref().and_then(Oid::from_hex);
    let mut driver = Driver { client, question, plan, say, steering, tip, cargo: Cargo::default(), refusal: None };
    let verdict = driver.run();
    driver.release_numbers();
    verdict
}

impl Driver<'_> {
    fn run(&mut self) -> Result<Verdict> {
        loop {
            match self.steering.next()? {
                Action::Wait | Action::FetchBase => self.client.runtime.block_on(self.steering.news())?,
                Action::Discard => self.start_again(),
                Action::Build(foundation) => self.build(foundation)?,
                Action::Push(candidate) => {
                    if let Some(verdict) = self.push(&candidate)? {
                        return Ok(verdict);
                    }
                }
                Action::Conclude => return self.refusal.take().ok_or_else(interrupted),
                Action::GiveUp => {
                    let message = format!("{} moved before each push, and nothing has changed", self.plan.base);
                    let hint = "have whoever pushes there use `meshctl land`, then land again";
                    return Err(Problem::of(Code::BaseMoved, message, hint));
                }
            }
        }
    }

    fn start_again(&mut self) {
        (self.say)("starting again: the base will not be where this was built".to_owned());
        self.forget_attempt();
    }

    fn forget_attempt(&mut self) {
        self.release_numbers();
        self.cargo = Cargo::default();
        self.refusal = None;
        self.steering.note.clear();
        self.steering.lander.discarded();
    }

    /// Sees one attempt through, until it has a verdict or is of no more use.
    fn build(&mut self, foundation: Foundation) -> Result<()> {
        let Some(onto) = self.fetch_foundation(&foundation) else {
            self.steering.lander.cannot_fetch(foundation.commit);
            return Ok(());
        };
        let began_in_seat = self.steering.is_seated();
        let attempted = self.attempt(onto);

        match (self.steering.stopped_for.take(), attempted) {
            (Some(cause), _) => cause.map(|()| self.start_again()),
            // Someone else's commits may be the cause.
            (None, Err(problem)) if !began_in_seat => {
                (self.say)(format!("waiting: this is tried again in its turn: {}", problem.message));
                self.steering.note = format!("it met the error {}", problem.code);
                self.steering.lander.erred(foundation.commit);
                Ok(())
            }
            (None, attempted) => attempted,
        }
    }

    fn fetch_foundation(&self, Foundation { commit, publisher }: &Foundation) -> Option<Oid> {
        let commit = Oid::from_hex(commit)?;
        let Turn::Queued(position) = &self.steering.turn else { return Some(commit) };
        let (is_fetched, cause) = match self.plan.fetch_shared(publisher.as_ref(), commit) {
            Ok(is_fetched) => (is_fetched, "the remote does not have it".to_owned()),
            Err(error) => (false, error.to_string()),
        };
        (self.say)(match is_fetched {
            true => format!("queued: building on {}, behind {}", commit.short(), count(position.ahead, "landing")),
            false => format!("waiting: {}, from those ahead, cannot be built on: {cause}", commit.short()),
        });
        is_fetched.then_some(commit)
    }

    fn attempt(&mut self, onto: Oid) -> Result<()> {
        let (job, plan) = (&self.question.job, self.plan);
        let gate = self.client.gate(job, plan, onto)?;
        let config = gate.config()?;
        gate.finish_teardowns(plan, self.say)?;
        plan.tidy().map_err(git_problem)?;

        let tip = self.tip.map_or_else(|| plan.tip(), Ok).map_err(git_problem)?;
        self.tip = Some(tip);
        let trial = plan.try_onto(tip, onto, attempt::recipe(job, config)).map_err(git_problem)?;
        let mut attempt = match Attempt::begin(&gate, job, plan, trial, onto, self.say)? {
            Ok(attempt) => attempt,
            Err(outcome) => {
                self.fail(onto, outcome.into());
                return Ok(());
            }
        };

        // Those behind hear the verdict before the worktree is torn down and put back, which takes a while.
        match self.judge_and_check(&mut attempt, config)? {
            Some(refusal) => self.fail(onto, refusal),
            None => self.steering.lander.passed(),
        }
        self.steering.report();
        Ok(())
    }

    fn judge_and_check(&mut self, attempt: &mut Attempt<'_>, config: &mesh_git::Config) -> Result<Option<Verdict>> {
        let onto = attempt.candidate.onto;
        let refusal = attempt.judge(&mut pin!(self.steering.stop(onto)));
        self.cargo = Cargo::of(attempt, &self.question.job, config);
        if let Some(outcome) = refusal? {
            return Ok(Some(attempt.verdict(outcome)));
        }

        let commit = attempt.candidate.commit;
        let is_published = attempt.check_line()?.is_some() && self.share(commit);
        self.steering.lander.checking(Candidate { onto: onto.to_string(), commit: commit.to_string(), is_published });
        self.steering.report();
        attempt.check(self.steering.standing.fence, &mut pin!(self.steering.stop(onto)))
    }

    /// Publishes the candidate for those behind, and returns whether it did.
    fn share(&mut self, commit: Oid) -> bool {
        let steering = &mut self.steering;
        let Some(claim) = ClaimId::parse(&steering.standing.claim).filter(|_| steering.may_share) else { return false };
        if let Err(error) = self.plan.share(&claim, commit) {
            (self.say)(format!("note: {error}"));
            steering.stop_sharing("the candidate could not be put under refs/meshctl/queue");
        }
        steering.may_share
    }

    fn fail(&mut self, onto: Oid, verdict: Verdict) {
        self.steering.note = why(&verdict.outcome);
        if !self.steering.is_seated() {
            (self.say)(format!("waiting: {}, which counts only if those ahead land", self.steering.note));
        }
        self.refusal = Some(verdict);
        self.steering.lander.failed(onto.to_string());
    }

    /// `None` if the base had moved.
    fn push(&mut self, Candidate { onto, commit, .. }: &Candidate) -> Result<Option<Verdict>> {
        let (onto, commit) = Oid::from_hex(onto).zip(Oid::from_hex(commit)).ok_or_else(interrupted)?;
        let Standing { claim, fence } = self.steering.standing.clone();
        self.client.confirm(&claim, fence)?;
        self.question.job.confirm_task(self.client)?;
        let holders = self.holders()?;
        if let Some(refusal) = holders.refusal().filter(|_| self.cargo.respects_claims) {
            return Ok(Some(refusal));
        }
        if self.steering.interruptions.has_come(&self.client.runtime) {
            return Err(interrupted());
        }

        let env = [("MESH_CLAIM", claim), ("MESH_FENCE", fence.unwrap_or_default().to_string())];
        let Published::Landed { remote, .. } = self.plan.publish(onto, commit, &env).map_err(git_problem)? else {
            (self.say)(format!("moved: someone outside the seat pushed to {}", self.plan.base));
            self.forget_attempt();
            self.steering.lander.base_moved();
            return Ok(None);
        };

        if remote.is_none() && self.client.repo()?.remotes().is_ok_and(|remotes| !remotes.is_empty()) {
            (self.say)(format!("note: nothing was pushed, as {} is a local branch", self.plan.base));
        }
        if let Some(tip) = self.tip.filter(|tip| self.plan.tip().is_ok_and(|now| now != *tip && now != commit)) {
            (self.say)(format!("note: {} has moved since, and only {} has landed", self.plan.branch, tip.short()));
        }
        holders.tell(self.client, self.plan, self.say);

        let Cargo { fixed, gaps, .. } = std::mem::take(&mut self.cargo);
        let mut verdict = Verdict::from(LandOutcome::Landed { commit: commit.to_string(), remote });
        (verdict.fixed, verdict.gaps) = (fixed, gaps);
        Ok(Some(verdict))
    }

    fn holders(&self) -> Result<Holders> {
        // With no session named, a linked worktree speaks for every session that works in it.
        let speaks_for_all = self.question.is_anonymous && self.client.repo()?.is_linked_worktree();
        let session = self.client.options.session.clone().filter(|_| !speaks_for_all);
        let asker = self.client.with_options(Options { session, ..self.client.options.clone() });
        Holders::of(&asker, &self.cargo.changed)
    }

    /// Gives up the numbers of a candidate that will not land.
    fn release_numbers(&mut self) {
        for (series, number) in std::mem::take(&mut self.cargo.numbers) {
            if let Err(problem) = self.client.release_number(&series, number, false) {
                tracing::debug!(%problem, number, "the number of a dropped candidate stays reserved");
            }
        }
    }
}

impl Cargo {
    fn of(attempt: &Attempt<'_>, job: &LandJob, config: &mesh_git::Config) -> Self {
        let renamed = attempt.fixed.iter().flat_map(|fixed| &fixed.renamed);
        let members = renamed.filter_map(|renamed| config.member(&renamed.to));
        let mut numbers: Vec<_> = members.map(|(series, member)| (series.name.clone(), member.number)).collect();
        numbers.dedup();
        Self {
            changed: attempt.changed.clone(),
            respects_claims: job.respects_claims(config),
            fixed: attempt.fixed.clone(),
            gaps: attempt.gaps.clone(),
            numbers,
        }
    }
}

/// A few words for the board. It names files, and quotes nothing of the check's output.
pub(crate) fn why(outcome: &LandOutcome) -> String {
    match outcome {
        LandOutcome::Conflict { files } => format!("it conflicts in {}", some_of(files, 3)),
        LandOutcome::AlreadyLanded { .. } => "it has nothing to add".to_owned(),
        LandOutcome::DuplicateNumber { .. } => "it repeats a number".to_owned(),
        LandOutcome::OutOfOrder { .. } => "its migrations are out of order".to_owned(),
        LandOutcome::SubmoduleNotPushed { submodule, .. } => format!("its commit of {submodule} is not pushed"),
        LandOutcome::CheckFailed { .. } => "its check failed".to_owned(),
        LandOutcome::CheckTimedOut { .. } => "its check timed out".to_owned(),
        _ => "it was refused".to_owned(),
    }
}
