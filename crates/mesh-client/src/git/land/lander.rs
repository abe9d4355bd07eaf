//! The lander's process: it carries out what [`Lander`] decides, with git, the check and the queue.

use mesh_core::ids::ClaimId;
use mesh_core::merge_queue::{Action, Candidate, Foundation, Lander, Turn};
use mesh_core::problem::{Code, Problem};
use mesh_core::target::Target;
use mesh_core::text::{clip, count};
use mesh_git::Oid;
use mesh_git::land::{Plan, Published};
use mesh_git::numbers::Fixed;

use super::attempt::{self, Attempt};
use super::check::Check;
use super::holders::Holders;
use super::link::QueueLink;
use super::{LandOutcome, Question, Say, Verdict, handoff_failed, interrupted};
use crate::describe::some_of;
use crate::interruptions::Interruptions;
use crate::run::early::Standing;
use crate::worktrees::script::Ending;
use crate::{Client, Options, Result, git_problem};

const NOTE_LENGTH: usize = 300;

struct Driver<'a> {
    client: &'a Client,
    question: &'a Question,
    plan: &'a Plan,
    say: Say<'a>,
    interruptions: Interruptions,
    link: QueueLink,
    lander: Lander,
    standing: Standing,
    turn: Turn,
    is_base_fresh: bool,
    /// Cleared once it is plain that nobody can build on our candidates.
    may_share: bool,
    /// The two that belong to the present attempt: what lands if it passes, and what is said if it fails.
    cargo: Cargo,
    refusal: Option<Verdict>,
    /// For the board.
    note: String,
}

/// What goes with a candidate when it lands.
#[derive(Default)]
struct Cargo {
    tip: Option<Oid>,
    changed: Vec<Target>,
    respects_claims: bool,
    fixed: Option<Fixed>,
    gaps: Vec<String>,
    /// The numbers that `--fix` reserved for it, each with its series.
    numbers: Vec<(String, u64)>,
}

pub(super) fn land(client: &Client, question: &Question, plan: &Plan, say: Say<'_>) -> Result<Verdict> {
    let interruptions = Interruptions::catch(&client.runtime).map_err(handoff_failed)?;
    let link = QueueLink::open(client, &plan.branch, plan.base_on_remote());
    let mut driver = Driver {
        client,
        question,
        plan,
        say,
        interruptions,
        standing: link.standing().ok_or_else(interrupted)?,
        link,
        lander: Lander::new(question.parallel),
        turn: Turn::Unknown,
        is_base_fresh: question.is_base_fresh,
        may_share: question.parallel > 1,
        cargo: Cargo::default(),
        refusal: None,
        note: String::new(),
    };
    let verdict = driver.run();
    driver.release_numbers();
    verdict
}

impl Driver<'_> {
    fn run(&mut self) -> Result<Verdict> {
        loop {
            match self.next()? {
                Action::Wait => self.wait()?,
                Action::Discard => self.discard(),
                Action::FetchBase => self.fetch_base()?,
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

    /// Reports how far it has come, and decides by the latest that it has heard.
    fn next(&mut self) -> Result<Action> {
        let (standing, turn) = self.link.turn().ok_or_else(interrupted)?;
        // Our candidate was published under the old claim, where nobody would look for it.
        let has_queued_again = standing.claim != self.standing.claim;
        (self.standing, self.turn) = (standing, turn);
        if has_queued_again && self.lander.progress().onto().is_some() {
            return Ok(Action::Discard);
        }

        if let Some(obstacle) = self.link.obstacle().filter(|_| self.may_share) {
            self.stop_sharing(&format!("{}; {}", obstacle.message, obstacle.hint));
        }
        self.report();
        Ok(self.lander.next(&self.turn))
    }

    fn report(&self) {
        self.link.report(&self.standing.claim, self.lander.progress(), &clip(&self.note, NOTE_LENGTH));
    }

    fn is_seated(&self) -> bool {
        self.turn == Turn::Seated
    }

    fn wait(&mut self) -> Result<()> {
        self.client.runtime.block_on(async {
            tokio::select! {
                () = self.link.changed() => Ok(()),
                () = self.interruptions.wait() => Err(interrupted()),
            }
        })
    }

    fn discard(&mut self) {
        (self.say)("starting again: what was ahead has not landed as expected".to_owned());
        self.forget_attempt();
    }

    fn forget_attempt(&mut self) {
        self.release_numbers();
        self.cargo = Cargo::default();
        self.refusal = None;
        self.note.clear();
        self.lander.discarded();
    }

    fn fetch_base(&mut self) -> Result<()> {
        if !std::mem::take(&mut self.is_base_fresh) {
            self.plan.fetch().map_err(git_problem)?;
        }
        self.lander.fetched_base(self.plan.base_commit().map_err(git_problem)?.to_string());
        Ok(())
    }

    /// Sees one attempt through, until it has a verdict or is of no more use.
    fn build(&mut self, foundation: Foundation) -> Result<()> {
        let Some(onto) = self.fetch_foundation(&foundation) else {
            self.lander.cannot_fetch(foundation.commit);
            return Ok(());
        };
        let began_in_seat = self.is_seated();
        match self.attempt(onto) {
            // Someone else's commits may be the cause.
            Err(problem) if !began_in_seat && !problem.is(Code::Interrupted) => {
                (self.say)(format!("waiting: this is tried again in its turn: {}", problem.message));
                self.note = problem.message;
                self.lander.erred(foundation.commit);
                Ok(())
            }
            attempted => attempted,
        }
    }

    fn fetch_foundation(&self, Foundation { commit, publisher }: &Foundation) -> Option<Oid> {
        let commit = Oid::from_hex(commit)?;
        let Turn::Queued(position) = &self.turn else { return Some(commit) };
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
        let job = &self.question.job;
        let gate = self.client.gate(job, self.plan, onto)?;
        let config = gate.config()?;
        self.plan.tidy().map_err(git_problem)?;
        let trial = self.plan.try_onto(onto, attempt::recipe(job, config)).map_err(git_problem)?;
        let mut attempt = match Attempt::begin(&gate, job, self.plan, trial, onto, self.say)? {
            Ok(attempt) => attempt,
            Err(outcome) => return self.fail(onto, outcome.into()),
        };

        let refusal = attempt.judge(&mut self.interruptions);
        self.cargo = Cargo::of(&attempt, config);
        if let Some(outcome) = refusal? {
            return self.fail(onto, attempt.verdict(outcome));
        }
        let has_check = attempt.check_line()?.is_some();
        // This only saves a check. A claim may end or begin before the push, where it is looked at again.
        if has_check
            && self.is_seated()
            && self.cargo.respects_claims
            && let Some(verdict) = self.holders()?.refusal()
        {
            return self.fail(onto, verdict);
        }

        let commit = attempt.candidate.commit;
        let is_published = has_check && self.share(commit);
        self.lander.checking(Candidate { onto: onto.to_string(), commit: commit.to_string(), is_published });
        self.report();
        match attempt.start_check(self.standing.fence, &mut self.interruptions)? {
            Some(check) => self.follow_check(check, onto),
            None => {
                self.lander.passed();
                Ok(())
            }
        }
    }

    /// Publishes the candidate for those behind, and returns whether it did.
    fn share(&mut self, commit: Oid) -> bool {
        let Some(claim) = ClaimId::parse(&self.standing.claim).filter(|_| self.may_share) else { return false };
        if let Err(error) = self.plan.share(&claim, commit) {
            self.stop_sharing(&format!("the candidate could not be put under refs/meshctl/queue: {error}"));
        }
        self.may_share
    }

    fn stop_sharing(&mut self, cause: &str) {
        self.may_share = false;
        self.note = format!("landing one at a time, as {cause}");
        (self.say)(format!("note: {}", self.note));
    }

    fn follow_check(&mut self, mut check: Check<'_>, onto: Oid) -> Result<()> {
        let ending = self.await_check(&mut check);
        let is_obsolete = matches!(ending, Ok(None));
        let (ending, problem) = match ending {
            Ok(ending) => (ending.unwrap_or(Ending::Interrupted), None),
            Err(problem) => (Ending::Interrupted, Some(problem)),
        };
        let failure = check.finish(ending)?;
        problem.map_or(Ok(()), Err)?;

        match failure {
            _ if is_obsolete => self.discard(),
            None => self.lander.passed(),
            Some(failure) => {
                let mut verdict = failure.into_verdict();
                verdict.gaps.clone_from(&self.cargo.gaps);
                return self.fail(onto, verdict);
            }
        }
        // Before the worktree is put back, which takes a while.
        self.report();
        Ok(())
    }

    /// How the check ended, or `None` once its candidate can no longer land.
    fn await_check(&mut self, check: &mut Check<'_>) -> Result<Option<Ending>> {
        loop {
            match self.next()? {
                Action::Wait => {}
                Action::FetchBase => {
                    self.fetch_base()?;
                    continue;
                }
                _ => return Ok(None),
            }
            let ending = self.client.runtime.block_on(async {
                tokio::select! {
                    biased;
                    () = self.interruptions.wait() => Err(interrupted()),
                    ending = check.ended() => ending.map(Some),
                    () = self.link.changed() => Ok(None),
                }
            })?;
            if ending.is_some() {
                return Ok(ending);
            }
        }
    }

    fn fail(&mut self, onto: Oid, verdict: Verdict) -> Result<()> {
        self.note = why(&verdict.outcome);
        if !self.is_seated() {
            (self.say)(format!("waiting: {}, which counts only if those ahead land", self.note));
        }
        self.refusal = Some(verdict);
        self.lander.failed(onto.to_string());
        self.report();
        Ok(())
    }

    /// `None` if the base had moved.
    fn push(&mut self, Candidate { onto, commit, .. }: &Candidate) -> Result<Option<Verdict>> {
        let (onto, commit) = Oid::from_hex(onto).zip(Oid::from_hex(commit)).ok_or_else(interrupted)?;
        let Standing { claim, fence } = self.standing.clone();
        self.client.confirm(&claim, fence)?;
        let holders = self.holders()?;
        if let Some(refusal) = holders.refusal().filter(|_| self.cargo.respects_claims) {
            return Ok(Some(refusal));
        }
        if self.interruptions.has_come(&self.client.runtime) {
            return Err(interrupted());
        }

        let env = [("MESH_CLAIM", claim), ("MESH_FENCE", fence.unwrap_or_default().to_string())];
        let Published::Landed { remote, .. } = self.plan.publish(onto, commit, &env).map_err(git_problem)? else {
            (self.say)(format!("moved: someone outside the seat pushed to {}", self.plan.base));
            self.forget_attempt();
            self.lander.base_moved();
            return Ok(None);
        };

        let Cargo { tip, fixed, gaps, .. } = std::mem::take(&mut self.cargo);
        if remote.is_none() && self.client.repo()?.remotes().is_ok_and(|remotes| !remotes.is_empty()) {
            (self.say)(format!("note: nothing was pushed, as {} is a local branch", self.plan.base));
        }
        if let Some(tip) = tip.filter(|tip| self.plan.tip().is_ok_and(|now| now != *tip && now != commit)) {
            (self.say)(format!("note: {} has moved since, and only {} has landed", self.plan.branch, tip.short()));
        }
        holders.tell(self.client, self.plan, self.say);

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
    fn of(attempt: &Attempt<'_>, config: &mesh_git::Config) -> Self {
        let renamed = attempt.fixed.iter().flat_map(|fixed| &fixed.renamed);
        let members = renamed.filter_map(|renamed| config.member(&renamed.to));
        let mut numbers: Vec<_> = members.map(|(series, member)| (series.name.clone(), member.number)).collect();
        numbers.dedup();
        Self {
            tip: Some(attempt.candidate.tip),
            changed: attempt.changed.clone(),
            respects_claims: config.land.respect_claims,
            fixed: attempt.fixed.clone(),
            gaps: attempt.gaps.clone(),
            numbers,
        }
    }
}

/// A few words for the board. It names files, and quotes nothing of the check's output.
fn why(outcome: &LandOutcome) -> String {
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
