//! Ends the claims and sessions of this node that have outlived their process or their time.
//!
//! It sleeps while there is nothing that could end. The system signals no exit of a stranger's process without a
//! descriptor for each, so while anything is tied to a process, that is looked at in each round.

use std::cell::Cell;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use mesh_core::ids::{ClaimId, Process};
use mesh_core::lifetime::{ClaimEnd, SessionEnd};
use mesh_core::session::Unchecked;
use mesh_core::sweep::{Findings, Probes};
use tracing::warn;

use crate::Result;
use crate::changes::{Topic, next_round_if};
use crate::edges::{Clock, Processes};
use crate::local_claims::LocalClaims;
use crate::membership::{Mesh, Snapshot};
use crate::probing::{Probe, judge_with_processes};
use crate::runs::Runs;
use crate::sessions::Sessions;

const ROUND: Duration = Duration::from_millis(500);
const CONFIRMATION_TIMEOUT: Duration = Duration::from_secs(2);

pub(crate) struct Reaper {
    mesh: Arc<Mesh>,
    sessions: Arc<Sessions>,
    claims: Arc<LocalClaims>,
    runs: Arc<Runs>,
    clock: Arc<dyn Clock>,
    processes: Arc<dyn Processes>,
}

struct Inspection {
    seen: Snapshot,
    findings: Findings,
    /// The queued claims whose clients exited without an answer.
    abandoned: Vec<ClaimId>,
    watches_processes: bool,
}

impl Reaper {
    pub fn new(
        mesh: &Arc<Mesh>,
        sessions: &Arc<Sessions>,
        claims: &Arc<LocalClaims>,
        runs: &Arc<Runs>,
        clock: &Arc<dyn Clock>,
        processes: &Arc<dyn Processes>,
    ) -> Self {
        Self {
            mesh: mesh.clone(),
            sessions: sessions.clone(),
            claims: claims.clone(),
            runs: runs.clone(),
            clock: clock.clone(),
            processes: processes.clone(),
        }
    }

    pub async fn run(self) {
        let mut changes = self.mesh.subscribe(&[Topic::Ledger, Topic::Claims, Topic::Sessions, Topic::Footprints]);
        let mut due = Some(Duration::ZERO);
        loop {
            changes.next_round(due, ROUND).await;
            let Inspection { seen, findings, abandoned, watches_processes } =
                judge_with_processes(&*self.processes, |probe| self.inspect(probe));

            // What is being ended is looked at again, in case that fails.
            let next_end = findings.next_end.map(|end| end.since(self.clock.steady()));
            due = next_round_if(watches_processes || findings.ends_anything()).or(next_end);
            self.act(&seen, findings, abandoned).await;
        }
    }

    fn inspect(&self, probe: Probe<'_>) -> Inspection {
        let watches_processes = Cell::new(false);
        let liveness = |process: &Process| {
            watches_processes.set(true);
            probe(process)
        };
        let probes = Probes {
            now: self.clock.steady(),
            liveness: &liveness,
            group_liveness: &|leader| self.processes.group_liveness(leader),
            has_expired_unseen: &|claim| self.runs.has_expired_unseen(claim),
        };

        let seen = self.mesh.snapshot();
        let findings = seen.view(None, |view| {
            self.runs.review(view.board.local_claims().filter_map(|listed| listed.grant));
            Findings::of(&view.board, &probes)
        });
        let mut waiters = self.claims.waiters();
        waiters.retain(|_, client| liveness(client).is_gone());

        Inspection {
            seen,
            findings,
            abandoned: waiters.into_keys().collect(),
            watches_processes: watches_processes.get(),
        }
    }

    async fn act(&self, seen: &Snapshot, findings: Findings, abandoned: Vec<ClaimId>) {
        for (name, unchecked) in findings.unchecked {
            if let Some(Unchecked { process, doubt }) = unchecked.first() {
                warn!("process {} of {name} cannot be checked, so its claims are kept: {doubt}", process.pid);
            }
            self.sessions.update(&name, |session| session.unchecked = unchecked);
        }

        // All begin at once. While one waited for the disk, a session could resume, and the next finding be out of date.
        let sessions = findings.died.iter().map(|name| self.sessions.end(name, SessionEnd::ProcessGone));
        let waits = abandoned.iter().map(|id| async move {
            if let Err(problem) = self.release_abandoned(seen, id).await {
                warn!(claim = %id, %problem, "a claim was not released, though its waiter left");
            }
        });
        let claims = findings.ended_claims.into_iter().map(|(why, ids)| async move {
            let ids = if why == ClaimEnd::WaiterLeft { self.still_queued(ids).await } else { ids };
            if let Err(problem) = self.claims.release_as_seen(seen, &ids, why.as_str()).await {
                warn!(%problem, "claims that are over were not released");
            }
        });
        tokio::join!(join_all(sessions), join_all(waits), join_all(claims));

        findings.unlisted.iter().for_each(|name| self.sessions.update(name, |_| {}));
        findings.over.iter().for_each(|name| self.sessions.unlist(name));
        self.sessions.forget_old();
    }

    /// Those of `ids` that a leader confirms to be queued. With no leader none is, and the next round asks again.
    ///
    /// After a restart the ledger may be behind, and show a claim as queued whose client exited because it was granted.
    async fn still_queued(&self, mut ids: Vec<ClaimId>) -> Vec<ClaimId> {
        if !self.mesh.is_current() || self.mesh.sync(CONFIRMATION_TIMEOUT).await.is_err() {
            return Vec::new();
        }
        let ledger = self.mesh.ledger();
        ids.retain(|id| ledger.grants().get(id).is_some_and(|grant| grant.ticket().is_some()));
        ids
    }

    async fn release_abandoned(&self, seen: &Snapshot, id: &ClaimId) -> Result<()> {
        let why = ClaimEnd::WaiterLeft.as_str();
        // Just after a restart the ledger may not yet reach as far as the claim.
        if seen.view(None, |view| view.board.claim(id).is_some()) {
            self.claims.release_as_seen(seen, std::slice::from_ref(id), why).await?;
        } else {
            self.claims.release(vec![id.clone()], why, Duration::ZERO).await?;
        }
        self.claims.remove_waiter(id).await
    }
}
