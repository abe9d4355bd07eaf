//! Landers in the merge queue, with the real rules and the real node, and a remote that is a list of commits.
//!
//! A commit is written as the branches that it holds, in order. It fails the check if one of them is bad.

use std::collections::BTreeSet;
use std::pin::pin;
use std::sync::Arc;

use mesh_core::merge_queue::{Action, Candidate, Foundation, Lander, Progress, SEAT, Turn};
use mesh_proto::{Caller, Claim, ClaimRef, ClaimReply, ClaimRequest, LandingReport, QueuePosition, landing_report};
use tokio::sync::watch;

use super::{onlooker, targets};
use crate::node::Node;
use crate::reply_stream::ReplyStream;
use crate::simulation::checks::Promise;
use crate::simulation::connection::{Failure, Reply};
use crate::simulation::machine::{Halt, Machine};
use crate::simulation::setup::one_in;
use crate::simulation::world::World;

const PARALLEL: usize = 3;
const ROUND_MS: u64 = 30;
const LONGEST_CHECK_MS: u64 = 1_200;
const REPORTS_AGAIN_AFTER_MS: u64 = 500;
const BAD: &str = "bad";

pub struct Remote {
    /// Every commit at which the base has rested.
    history: Vec<String>,
    published: BTreeSet<String>,
    passed: BTreeSet<String>,
    branches: u64,
}

impl Default for Remote {
    fn default() -> Self {
        Self { history: vec!["base".into()], published: BTreeSet::new(), passed: BTreeSet::new(), branches: 0 }
    }
}

impl Remote {
    fn base(&self) -> String {
        self.history.last().cloned().unwrap_or_default()
    }
}

struct Landing<'a> {
    world: &'a World,
    machine: &'a Machine,
    caller: Caller,
    branch: String,
    lander: Lander,
    check_ends_at: u64,
    was_built_early: bool,
}

/// Lands one branch after another, until the run is ending.
pub async fn keep_landing(world: &World, index: usize) {
    let machine = &world.machines[index];
    while world.rest(2_000).await {
        if machine.halt.get() == Some(Halt::Suspended) {
            continue;
        }
        let (client, warden) = (machine.processes.spawn(), machine.processes.spawn());
        let mut landing = Landing::new(world, machine, client);
        let lifetime = if one_in(8) { fastrand::u64(..1_500) } else { 20_000 };
        let outcome = match world.within(lifetime, landing.run(warden)).await {
            Some(Ok(outcome)) => outcome.to_owned(),
            Some(Err(failure)) => failure.name().to_owned(),
            None => "killed".to_owned(),
        };
        // The node finds them gone, and releases the seat.
        machine.processes.end_group(warden);
        machine.processes.kill(client);
        world.count(format_args!("landing: {outcome}"));
        world.trace(|| format!("n{index} landing {}: {outcome}", landing.branch));

        if one_in(10) {
            let mut remote = world.remote.borrow_mut();
            let pushed = format!("{} outside", remote.base());
            remote.history.push(pushed);
        }
    }
}

impl<'a> Landing<'a> {
    fn new(world: &'a World, machine: &'a Machine, pid: u32) -> Self {
        let mut remote = world.remote.borrow_mut();
        remote.branches += 1;
        let branch = format!("{}{}", if one_in(4) { BAD } else { "good" }, remote.branches);
        let caller = Caller { session: "lander".into(), pid, patience_ms: 1_500, ..onlooker() };
        Self { world, machine, caller, branch, lander: Lander::new(PARALLEL), check_ends_at: 0, was_built_early: false }
    }

    async fn run(&mut self, warden: u32) -> Reply<&'static str> {
        let request = ClaimRequest {
            caller: Some(self.caller.clone()),
            targets: Some(targets(&[], &[SEAT])),
            exclusive: true,
            ttl_ms: 3_000,
            pid: self.caller.pid,
            group: warden,
            wait: true,
            wait_ms: 6_000,
            ..ClaimRequest::default()
        };
        let (standing, standings) = watch::channel(None);
        let queueing = self.machine.ask(|node| queue(node, request, standing));
        let refused = async { if queueing.await? { std::future::pending().await } else { Ok("refused") } };
        tokio::select! {
            biased;
            outcome = refused => outcome,
            outcome = self.work(standings) => outcome,
        }
    }

    async fn work(&mut self, standings: watch::Receiver<Option<Claim>>) -> Reply<&'static str> {
        let (position, positions) = watch::channel(None);
        let mut sent = (LandingReport::default(), 0);
        let mut _connection = None;
        loop {
            self.world.sleep(ROUND_MS).await;
            let Some(claim) = standings.borrow().clone() else { continue };
            self.end_check_if_due();

            // Reporting again stands in for the client's reconnection after a restart of its node.
            let report = self.report(&claim);
            if report != sent.0 || self.world.now() > sent.1 + REPORTS_AGAIN_AFTER_MS {
                sent = (report.clone(), self.world.now());
                _connection = Some(self.machine.ask(|node| follow(node, report, position.clone())));
            }

            let turn = match positions.borrow().clone() {
                _ if claim.fence > 0 => Turn::Seated,
                Some(position) => Turn::Queued(position.into()),
                None => Turn::Unknown,
            };
            if let Some(outcome) = self.act(&claim, &turn).await? {
                return Ok(outcome);
            }
        }
    }

    fn report(&self, claim: &Claim) -> LandingReport {
        LandingReport {
            claim: claim.id.clone(),
            branch: self.branch.clone(),
            base: "main".into(),
            note: String::new(),
            progress: landing_report::Progress::of(self.lander.progress()),
        }
    }

    async fn act(&mut self, claim: &Claim, turn: &Turn) -> Reply<Option<&'static str>> {
        match self.lander.next(turn) {
            Action::Wait => {}
            Action::Discard => {
                self.world.count("landing started again");
                self.lander.discarded();
            }
            Action::FetchBase => self.lander.fetched_base(self.world.remote.borrow().base()),
            Action::Build(foundation) => self.build(foundation, *turn != Turn::Seated),
            Action::Push(candidate) => return self.push(claim, candidate).await,
            Action::Conclude => {
                let onto = self.lander.progress().onto();
                let has_landed = onto.is_some_and(|onto| self.world.remote.borrow().history.contains(onto));
                let is_fair = has_landed && self.branch.starts_with(BAD);
                self.world.require(Promise::NobodyIsBlamed.require(is_fair, || format!("{} on {onto:?}", self.branch)));
                return Ok(Some("check failed"));
            }
            Action::GiveUp => return Ok(Some("base moved")),
        }
        Ok(None)
    }

    fn build(&mut self, Foundation { commit: onto, .. }: Foundation, is_early: bool) {
        let mut remote = self.world.remote.borrow_mut();
        if !remote.published.contains(&onto) && !remote.history.contains(&onto) {
            return self.lander.cannot_fetch(onto);
        }
        let commit = format!("{onto} {}", self.branch);
        remote.published.insert(commit.clone());
        self.lander.checking(Candidate { onto, commit, is_published: true });
        self.check_ends_at = self.world.now() + fastrand::u64(..LONGEST_CHECK_MS);
        self.was_built_early = is_early;
    }

    fn end_check_if_due(&mut self) {
        match self.lander.progress().clone() {
            Progress::Checking(_) if self.world.now() < self.check_ends_at => {}
            Progress::Checking(candidate) if candidate.commit.contains(BAD) => self.lander.failed(candidate.onto),
            Progress::Checking(candidate) => {
                self.world.remote.borrow_mut().passed.insert(candidate.commit);
                self.lander.passed();
            }
            _ => {}
        }
    }

    async fn push(&mut self, claim: &Claim, candidate: Candidate) -> Result<Option<&'static str>, Failure> {
        let request = ClaimRef { caller: Some(self.caller.clone()), id: claim.id.clone(), fence: Some(claim.fence) };
        self.machine.ask(|node| async move { node.claims.confirm(request).await }).await?;

        let mut remote = self.world.remote.borrow_mut();
        if remote.base() != candidate.onto {
            self.lander.discarded();
            self.lander.base_moved();
            return Ok(None);
        }
        let is_green = remote.passed.contains(&candidate.commit);
        self.world.require(Promise::BaseIsGreen.require(is_green, || candidate.commit.clone()));
        remote.history.push(candidate.commit);
        Ok(Some(if self.was_built_early { "landed with no second check" } else { "landed" }))
    }
}

/// Passes on the claim each time that it is queued, and when it is granted. Returns whether it was.
async fn queue(node: Arc<Node>, request: ClaimRequest, standing: watch::Sender<Option<Claim>>) -> crate::Result<bool> {
    let (progress, mut reports) = ReplyStream::<ClaimReply>::new();
    let mut claiming = pin!(node.claims.claim(request, Some(&progress)));
    loop {
        tokio::select! {
            biased;
            Some(Ok(report)) = reports.recv() => drop(standing.send_replace(report.claim)),
            reply = &mut claiming => {
                let reply = reply?;
                standing.send_replace(reply.claim);
                return Ok(reply.outcome == "granted");
            }
        }
    }
}

async fn follow(
    node: Arc<Node>,
    report: LandingReport,
    position: watch::Sender<Option<QueuePosition>>,
) -> crate::Result<()> {
    let (replies, mut positions) = ReplyStream::new();
    let forwarding = async {
        while let Some(Ok(latest)) = positions.recv().await {
            position.send_replace(Some(latest));
        }
    };
    tokio::join!(node.landings.report(report, replies), forwarding).0
}
