//! Landing through a pull request. The forge orders and merges those, so this takes no seat.

use std::collections::BTreeMap;
use std::pin::pin;
use std::time::{Duration, Instant};

use mesh_core::problem::{Code, Problem};
use mesh_core::text::clip;
use mesh_git::Oid;
use mesh_git::land::{Plan, Proposal, Recipe};

use super::attempt::Attempt;
use super::forge::{self, Forge, Repository};
use super::github::{CheckRun, CheckRuns, Pull, Remark, Statuses};
use super::handoff_failed;
use super::holders::Holders;
use super::{FailedCheck, LONGEST_WAIT, LandJob, LandOutcome, PullRequest, ReviewComment, Say, Verdict};
use crate::client::variable;
use crate::interruptions::Interruptions;
use crate::worktrees::script::Stop;
use crate::{Client, Result, git_problem};

/// How long an outage or a rate limit may hold up the opening of a pull request.
const OPENING_LIMIT: Duration = Duration::from_secs(90);
const LONGEST_POLL: Duration = Duration::from_secs(30);
const TITLE_LENGTH: usize = 250;
const BODY_LENGTH: usize = 30_000;
const COMMENT_LENGTH: usize = 4_000;

/// Judges the branch as `land` does, pushes it, and opens or finds its pull request.
pub(super) fn propose(gate: &Client, job: &LandJob, plan: &Plan, base: Oid, say: Say<'_>) -> Result<Verdict> {
    if job.fix || job.strategy.is_some() {
        let message = "the forge merges a pull request, so --fix and --strategy do not apply";
        return Err(Problem::usage(message, "leave them out; `meshctl number fix` repairs the branch itself"));
    }
    let proposal = plan.proposal().map_err(git_problem)?;
    let catch = || Interruptions::catch(&gate.runtime).map_err(handoff_failed);
    let forge = Forge::new(gate, catch()?, say);
    // Before the check, so that a missing login shows at once.
    let (repository, head_owner) = find_repositories(gate, &forge, plan, &proposal)?;

    let mut interruptions = catch()?;
    let tip = match judge(gate, job, plan, base, &mut pin!(interruptions.wait()), say)? {
        Ok(tip) => tip,
        Err(verdict) => return Ok(*verdict),
    };
    job.confirm_task(gate)?;
    plan.push_branch(&proposal, tip).map_err(git_problem)?;

    let request = Request { forge, repository, plan, tip };
    request.forge.retry_until(Instant::now() + gate.options.timeout.unwrap_or(OPENING_LIMIT));
    let mut pull_request = request.open(&proposal, &head_owner, base)?;
    let mut outcome = LandOutcome::PrOpen;
    if job.wait {
        say(format!("waiting: {}", pull_request.url));
        outcome = request.follow(&mut pull_request, gate.options.timeout.unwrap_or(LONGEST_WAIT), say)?;
    }

    let mut verdict = Verdict::from(outcome);
    verdict.pull_request = Some(pull_request);
    Ok(verdict)
}

/// The repository of the base, and who owns the one that has the branch.
fn find_repositories(gate: &Client, forge: &Forge<'_>, plan: &Plan, to: &Proposal) -> Result<(Repository, String)> {
    let url_of = |remote| plan.url_of(remote).map_err(git_problem);
    // With one remote, gh finds it by itself, even behind an alias in the user's SSH settings.
    let has_several = gate.repo()?.remotes().map_err(git_problem)?.len() > 1;
    let url = variable("GH_REPO").or(has_several.then(|| url_of(&to.base_remote)).transpose()?);
    let base = forge.repository(url.as_deref())?;

    let is_fork = to.head_remote != to.base_remote;
    let head = if is_fork { forge.repository(Some(&url_of(&to.head_remote)?))? } else { base.clone() };
    Ok((base, head.owner().to_owned()))
}

/// The branch's commit if it passes. The forge knows nothing of `union`, so this merge does not use it either.
fn judge(
    gate: &Client,
    job: &LandJob,
    plan: &Plan,
    base: Oid,
    stop: Stop<'_>,
    say: Say<'_>,
) -> Result<Result<Oid, Box<Verdict>>> {
    gate.finish_teardowns(plan, say)?;
    let tip = job.tip(plan)?;
    let trial = plan.try_onto(tip, base, Recipe::default()).map_err(git_problem)?;
    let mut attempt = match Attempt::begin(gate, job, plan, trial, base, say)? {
        Ok(attempt) => attempt,
        Err(outcome) => return Ok(Err(Box::new(outcome.into()))),
    };
    if let Some(outcome) = attempt.judge(stop)? {
        return Ok(Err(attempt.verdict(outcome).into()));
    }
    crate::describe::gaps(&attempt.gaps).for_each(say);
    if job.respects_claims(gate.config()?)
        && let Some(verdict) = Holders::of(gate, &attempt.changed)?.refusal()
    {
        return Ok(Err(verdict.into()));
    }

    Ok(attempt.check(None, stop)?.map_or(Ok(tip), |refusal| Err(refusal.into())))
}

/// The pull request of one pushed commit.
struct Request<'a> {
    forge: Forge<'a>,
    repository: Repository,
    plan: &'a Plan,
    tip: Oid,
}

impl Request<'_> {
    /// One that is open already keeps its title and text, which someone may have edited.
    fn open(&self, proposal: &Proposal, head_owner: &str, onto: Oid) -> Result<PullRequest> {
        let head = format!("{head_owner}:{}", proposal.branch);
        let ends = [("head", head.as_str()), ("base", proposal.base.as_str())];
        let find = || Ok(self.forge.request::<Vec<Pull>>(&self.repository, "GET", "pulls", &ends)?.pop());
        let shown =
            |pull: Pull, opened| PullRequest { url: pull.html_url, number: pull.number, opened, ..Default::default() };
        if let Some(pull) = find()? {
            return Ok(shown(pull, false));
        }

        let messages = self.plan.messages(self.tip, onto).map_err(git_problem)?.join("\n");
        let (title, body) = messages.trim().split_once('\n').unwrap_or((messages.trim(), ""));
        let title = clip(if title.is_empty() { &proposal.branch } else { title }, TITLE_LENGTH);
        let body = clip(body.trim(), BODY_LENGTH);
        let fields = [ends[0], ends[1], ("title", &title), ("body", &body)];
        match self.forge.request(&self.repository, "POST", "pulls", &fields) {
            Ok(pull) => Ok(shown(pull, true)),
            // The request may have arrived although its answer did not.
            Err(problem) => find().and_then(|found| found.map(|pull| shown(pull, true)).ok_or(problem)),
        }
    }

    fn follow(&self, found: &mut PullRequest, longest: Duration, say: Say<'_>) -> Result<LandOutcome> {
        let deadline = Instant::now() + longest;
        self.forge.retry_until(deadline);
        let mut pause = Duration::from_secs(1);
        let outcome = loop {
            match self.poll(found) {
                Ok(Some(outcome)) => break outcome,
                Ok(None) => {}
                Err(problem) if problem.is(Code::ForgeUnavailable) => {
                    say(format!("incomplete: {}; {}", problem.message, problem.hint));
                    return Ok(LandOutcome::PrTimedOut);
                }
                Err(problem) => return Err(problem),
            }
            let left = deadline.saturating_duration_since(Instant::now());
            if left.is_zero() {
                break LandOutcome::PrTimedOut;
            }
            self.forge.sleep(pause.min(left))?;
            pause = (pause * 3 / 2).min(LONGEST_POLL);
        };

        if !outcome.is_on_base() {
            match self.comments(found.number) {
                Ok(comments) => found.comments = comments,
                Err(problem) => say(format!("incomplete: the comments were not read: {}", problem.message)),
            }
        }
        Ok(outcome)
    }

    fn poll(&self, found: &mut PullRequest) -> Result<Option<LandOutcome>> {
        let pull: Pull = self.forge.request(&self.repository, "GET", &format!("pulls/{}", found.number), &[])?;
        let head =
            Oid::from_hex(&pull.head.sha).ok_or_else(|| forge::failed("the forge names no commit".to_owned()))?;
        let has_our_work = self.plan.is_included_in(self.tip, head, pull.number).map_err(git_problem)?;
        if pull.merged_at.is_some() {
            return self.merged(&pull, has_our_work).map(Some);
        }
        if pull.state == "closed" {
            return Ok(Some(LandOutcome::PrClosed));
        }
        // For a moment after a push, the forge still shows the commit before it, with that one's checks.
        if !has_our_work {
            return Ok(None);
        }

        found.failed_checks = self.failed_checks(head)?;
        Ok(if !found.failed_checks.is_empty() {
            Some(LandOutcome::PrChecksFailed)
        } else if self.has_changes_requested(&pull)? {
            Some(LandOutcome::PrChangesRequested)
        } else {
            (pull.mergeable == Some(false)).then_some(LandOutcome::PrConflict)
        })
    }

    /// The forge's word is not enough: the base must have the commit.
    fn merged(&self, pull: &Pull, has_our_work: bool) -> Result<LandOutcome> {
        let Plan { branch, base, .. } = self.plan;
        let commit = pull.merge_commit_sha.as_ref().and_then(Oid::from_hex);
        let is_on_base = commit.map_or(Ok(false), |commit| self.plan.fetch_shared(None, commit));
        match (commit, is_on_base.map_err(git_problem)?, has_our_work) {
            (Some(commit), true, true) => {
                Ok(LandOutcome::Landed { commit: commit.to_string(), remote: self.plan.remote().map(str::to_owned) })
            }
            (_, true, _) => {
                let message = format!("{} was merged, but not as {branch} was pushed from here", pull.html_url);
                Err(Problem { hint: "land again, to see whether anything is left".into(), ..forge::failed(message) })
            }
            _ => Err(forge::failed(format!("{} is marked as merged, but {base} lacks its commit", pull.html_url))),
        }
    }

    fn failed_checks(&self, head: Oid) -> Result<Vec<FailedCheck>> {
        const FAILED: [&str; 6] = ["failure", "error", "timed_out", "cancelled", "action_required", "startup_failure"];
        let summary = |text: Option<String>| clip(&text.unwrap_or_default(), COMMENT_LENGTH).into_owned();
        let mut failed = Vec::new();

        let path = format!("commits/{head}/check-runs");
        let runs = self.forge.list(&self.repository, &path, |page: CheckRuns| page.check_runs)?;
        // A workflow that starts again cancels its earlier run.
        let latest = |name: &str| runs.iter().filter(|run| run.name == name).map(|run| run.id).max();
        let is_superseded =
            |run: &CheckRun| run.conclusion.as_deref() == Some("cancelled") && latest(&run.name) != Some(run.id);
        for run in runs.iter().filter(|run| !is_superseded(run)).cloned() {
            if run.conclusion.as_deref().is_some_and(|conclusion| FAILED.contains(&conclusion)) {
                let text = run.output.and_then(|output| output.summary.or(output.title)).or(run.conclusion);
                failed.push(FailedCheck {
                    name: run.name,
                    summary: summary(text),
                    url: run.html_url.unwrap_or_default(),
                });
            }
        }

        let path = format!("commits/{head}/status");
        for status in self.forge.list(&self.repository, &path, |page: Statuses| page.statuses)? {
            if FAILED.contains(&status.state.as_str()) {
                let url = status.target_url.unwrap_or_default();
                failed.push(FailedCheck { name: status.context, summary: summary(status.description), url });
            }
        }
        Ok(failed)
    }

    /// Whether someone's latest decision asks for changes to the present commit.
    fn has_changes_requested(&self, pull: &Pull) -> Result<bool> {
        let mut decisions = BTreeMap::new();
        for review in self.remarks(pull.number, "reviews")? {
            if let Some(state @ ("APPROVED" | "CHANGES_REQUESTED" | "DISMISSED")) = review.state.as_deref() {
                let objects = state == "CHANGES_REQUESTED" && review.commit_id.as_ref() == Some(&pull.head.sha);
                decisions.insert(review.user.map(|user| user.login), objects);
            }
        }
        Ok(decisions.into_values().any(|objects| objects))
    }

    fn comments(&self, number: u64) -> Result<Vec<ReviewComment>> {
        let all = self.remarks(number, "reviews")?.into_iter().chain(self.remarks(number, "comments")?);
        let comment = |Remark { user, body, path, line, .. }| {
            let text = clip(body.as_deref().filter(|body| !body.trim().is_empty())?, COMMENT_LENGTH).into_owned();
            Some(ReviewComment { author: user.map(|user| user.login).unwrap_or_default(), path, line, text })
        };
        Ok(all.filter_map(comment).collect())
    }

    fn remarks(&self, number: u64, kind: &str) -> Result<Vec<Remark>> {
        self.forge.list(&self.repository, &format!("pulls/{number}/{kind}"), |page: Vec<Remark>| page)
    }
}
