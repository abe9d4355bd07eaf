//! Claiming, releasing and handing over.

use std::time::{Duration, Instant};

use mesh_core::ids::ClaimId;
use mesh_core::problem::{Code, Problem};
use mesh_core::target::{Checkout, OnDisk, Target};
use mesh_core::time::millis;
use mesh_git::collisions::{CollisionOptions, Finding, collisions};
use mesh_proto::{
    Caller, Claim, ClaimRef, ClaimReply, ClaimRequest, Path, ReleaseReply, ReleaseRequest, Targets, TransferRequest,
};
use serde::Serialize;

use crate::client::nonzero_millis;
use crate::describe::some_of;
use crate::{Client, Result};

/// Paths as they were typed, and seats.
#[derive(Debug, Clone, Default)]
pub struct Wanted {
    pub paths: Vec<String>,
    pub seats: Vec<String>,
    /// The seats belong to the whole mesh.
    pub global: bool,
}

#[derive(Debug, Clone, Default)]
pub struct ClaimOptions {
    pub wanted: Wanted,
    pub exclusive: bool,
    pub intent: String,
    pub ttl: Option<Duration>,
    pub lasts: Option<Duration>,
    /// It ends with this process.
    pub pid: Option<u32>,
    pub wait: bool,
    pub scope: bool,
    pub take_over: bool,
    /// Skips the scan of other branches for these paths.
    pub no_scan: bool,
}

#[derive(Debug, Clone, Default)]
pub struct ReleaseOptions {
    /// Each path may instead be a claim's id.
    pub wanted: Wanted,
    pub all: bool,
    pub force: bool,
    pub why: String,
}

#[derive(Debug, Clone, Serialize)]
pub struct Claimed {
    #[serde(flatten)]
    pub reply: ClaimReply,
    /// The branches that already carry a path that the base lacks.
    pub branches: Vec<Finding>,
}

impl Claimed {
    pub fn is_granted(&self) -> bool {
        self.reply.outcome == "granted"
    }
}

impl Client {
    /// Makes a claim. If it is queued, `on_queued` is called with what blocks it.
    pub fn claim(&self, options: &ClaimOptions, on_queued: impl FnMut(&ClaimReply)) -> Result<Claimed> {
        let request = self.claim_request(options)?;
        let paths = Path::read_all(request.targets.clone().unwrap_or_default().paths);
        let mut reply = self.request_claim(request, on_queued)?;
        let branches = self.branches_carrying(if options.no_scan { Vec::new() } else { paths }, true, &mut reply.gaps);
        Ok(Claimed { reply, branches })
    }

    /// Says so if what was claimed as paths looks more like an intent whose `-m` was forgotten.
    pub fn stray_words(&self, options: &ClaimOptions) -> Option<String> {
        let is_word =
            |typed: &&String| typed.chars().all(char::is_alphabetic) && !self.options.dir.join(typed).exists();
        let words: Vec<_> = options.wanted.paths.iter().filter(is_word).collect();
        let note =
            || format!("note: {} are not here, and were claimed as paths; give an intent with -m", some_of(&words, 5));
        (options.intent.is_empty() && words.len() > 1).then(note)
    }

    pub(crate) fn claim_request(&self, options: &ClaimOptions) -> Result<ClaimRequest> {
        let (mut caller, targets) = self.caller_and_targets(&options.wanted)?;
        let wait_ms = if options.wait { std::mem::take(&mut caller.patience_ms) } else { 0 };
        Ok(ClaimRequest {
            caller: Some(caller),
            targets: Some(targets),
            exclusive: options.exclusive,
            intent: options.intent.clone(),
            ttl_ms: options.ttl.map_or(0, nonzero_millis),
            for_ms: options.lasts.map(millis),
            pid: options.pid.unwrap_or(0),
            wait: options.wait,
            wait_ms,
            scope: options.scope,
            take_over: options.take_over,
            group: 0,
        })
    }

    pub(crate) fn request_claim(
        &self,
        request: ClaimRequest,
        on_queued: impl FnMut(&ClaimReply),
    ) -> Result<ClaimReply> {
        let longest = self.options.deadline.filter(|_| !request.wait).unwrap_or(Duration::MAX);
        self.wait(longest, self.await_claim(request, on_queued))?
    }

    /// The same, for a caller that is already on the runtime.
    pub(crate) async fn await_claim(
        &self,
        mut request: ClaimRequest,
        mut on_queued: impl FnMut(&ClaimReply),
    ) -> Result<ClaimReply> {
        if !request.wait {
            return self.call(self.reply_timeout(), async |node| node.claim(request).await).await;
        }
        let began = Instant::now();
        loop {
            match self.queue_once(request.clone(), &mut on_queued).await {
                // If the node crashed, repeating the request keeps its position in the queue.
                Err(problem) if problem.is(Code::NodeGone) && self.options.autostart => {
                    tokio::time::sleep(Duration::from_millis(200)).await;
                    let left = self.options.timeout.map(|longest| longest.saturating_sub(began.elapsed()));
                    request.wait_ms = left.map_or(0, nonzero_millis);
                }
                answer => return answer,
            }
        }
    }

    async fn queue_once(&self, request: ClaimRequest, on_queued: &mut impl FnMut(&ClaimReply)) -> Result<ClaimReply> {
        let opening = self.options.deadline.unwrap_or(Duration::MAX).min(self.reply_timeout());
        let mut replies = self.call(opening, async |node| node.queue(request).await).await?;
        let silence = self.options.timeout.map_or(Duration::MAX, |longest| longest + Duration::from_secs(10));
        while let Some(reply) = self.receive(&mut replies, silence).await? {
            if reply.outcome != "queued" {
                return Ok(reply);
            }
            on_queued(&reply);
        }
        Err(self.failure(&tonic::Status::aborted("")))
    }

    pub(crate) fn caller_and_targets(&self, wanted: &Wanted) -> Result<(Caller, Targets)> {
        let paths = Path::all(&self.targets(&wanted.paths)?);
        let caller = if wanted.global || wanted.seats.is_empty() { self.caller_anywhere()? } else { self.caller()? };
        Ok((caller, Targets { paths, seats: wanted.seats.clone(), global: wanted.global }))
    }

    /// The branches that already carry `paths`. A scan that fails or misses branches adds to `gaps`.
    pub(crate) fn branches_carrying(&self, paths: Vec<Target>, only_new: bool, gaps: &mut Vec<String>) -> Vec<Finding> {
        let (Ok(repo), false) = (self.repo(), paths.is_empty()) else { return Vec::new() };
        let cache = self.cache();
        let progress = self.options.progress.clone();
        let options = CollisionOptions { paths, new: only_new, cache, progress, ..CollisionOptions::default() };
        gaps.extend(repo.freshness().gap());
        let found =
            collisions(repo, &options).inspect_err(|error| gaps.push(format!("branches were not read: {error}")));
        found.map(|found| found.findings).unwrap_or_default()
    }

    pub fn release(&self, options: &ReleaseOptions) -> Result<ReleaseReply> {
        let is_on_disk = |word: &str| {
            self.repo().is_ok_and(|repo| {
                repo.on_disk(format!("{}/{word}", repo.current_folder()).trim_start_matches('/')) != OnDisk::Nothing
            })
        };
        let (ids, paths): (Vec<_>, Vec<_>) =
            options.wanted.paths.iter().cloned().partition(|word| ClaimId::parse(word).is_some() && !is_on_disk(word));
        let (caller, targets) = self.caller_and_targets(&Wanted { paths, ..options.wanted.clone() })?;
        if ids.is_empty() && targets.paths.is_empty() && targets.seats.is_empty() && !options.all {
            return Err(Problem::usage(
                "there is nothing to release",
                "name a claim's id, a path or --seat NAME, or use --all",
            ));
        }
        let ReleaseOptions { all, force, why, .. } = options.clone();
        let request = ReleaseRequest { caller: Some(caller), ids, targets: Some(targets), all, force, why };
        self.ask(async |node| node.release(request).await)
    }

    /// The claim as it then stands; `None` if it ended meanwhile.
    pub fn transfer(&self, id: String, session: String, note: String) -> Result<Option<Claim>> {
        let request = TransferRequest { caller: Some(self.caller_anywhere()?), id, session, note };
        Ok(self.ask(async |node| node.transfer(request).await)?.claims.pop())
    }

    /// Asks the leader whether a claim still holds, under `fence` if one is given.
    pub fn confirm(&self, id: &str, fence: Option<u64>) -> Result<Claim> {
        let request = ClaimRef { caller: Some(self.caller_anywhere()?), id: id.to_owned(), fence };
        Ok(self.ask(async |node| node.confirm(request).await)?.claims.pop().unwrap_or_default())
    }
}
