//! The reports of this node's landers, and each one's place in the merge queue.
//!
//! A report lasts no longer than its claim. It is not stored: after a restart, its lander sends it again.

use std::sync::Arc;

use mesh_core::bulletin::Record;
use mesh_core::ids::ClaimId;
use mesh_core::merge_queue::{Progress, Report};
use mesh_core::problem::{Code, Problem};
use mesh_core::{level, limits};
use mesh_proto::{Caller, LandingReport, QueuePosition, QueueReply};

use crate::Result;
use crate::changes::Topic;
use crate::edges::Clock;
use crate::membership::Mesh;
use crate::records::Records;
use crate::reply_stream::ReplyStream;
use crate::sessions::Sessions;

pub(crate) struct Landings {
    mesh: Arc<Mesh>,
    records: Arc<Records>,
    sessions: Arc<Sessions>,
    clock: Arc<dyn Clock>,
}

impl Landings {
    pub fn new(mesh: &Arc<Mesh>, records: &Arc<Records>, sessions: &Arc<Sessions>, clock: &Arc<dyn Clock>) -> Self {
        Self { mesh: mesh.clone(), records: records.clone(), sessions: sessions.clone(), clock: clock.clone() }
    }

    pub async fn queue(&self, caller: Caller) -> Result<QueueReply> {
        let owner = self.sessions.enter_unless_looking(&caller).await?;
        self.mesh.settle().await;
        let snapshot = self.mesh.snapshot();
        let queue = snapshot.view(Some(&owner), |view| view.merge_queue(Some(&caller.repo)));
        Ok(QueueReply { queue, gaps: self.mesh.gaps_in(&snapshot, &caller, false) })
    }

    /// Gossips the report, and sends the lander's position each time that it changes.
    pub async fn report(&self, request: LandingReport, replies: ReplyStream<QueuePosition>) -> Result<()> {
        let mut changes = self.mesh.subscribe(&[Topic::Ledger, Topic::Landings]);
        let report = self.read(request)?;
        let claim = report.claim.clone();
        self.records.set_unstored(&Report::key(&claim), Some(Record::Landing(report)));

        let mut told = None;
        loop {
            let position = self.mesh.board(|board| board.queue_position(&claim)).ok_or_else(|| not_queued(&claim))?;
            if told.as_ref() != Some(&position) {
                replies.send(position.clone().into()).await;
                told = Some(position);
            }
            changes.changed().await;
        }
    }

    fn read(&self, request: LandingReport) -> Result<Report> {
        let LandingReport { claim, branch, base, note, progress } = request;
        let progress = progress.map(Progress::from).unwrap_or_default();
        Problem::check_length("the branch", &branch, limits::INTENT_BYTES)?;
        Problem::check_length("the base", &base, limits::INTENT_BYTES)?;
        Problem::check_length("the note", &note, limits::INTENT_BYTES)?;
        progress.onto().into_iter().try_for_each(|onto| Problem::check_name("the commit", onto))?;
        if let Progress::Checking(candidate) | Progress::Passed(candidate) = &progress {
            Problem::check_name("the commit", &candidate.commit)?;
        }

        // A level 1 node would take the record for a sign that its board is incomplete.
        let (ledger, bulletin) = (self.mesh.ledger(), self.records.bulletin());
        if ledger.level() < level::HASHED {
            return Err(level::too_low(&ledger, level::HASHED, |node| bulletin.level_of(node)));
        }

        let grant = ClaimId::parse(&claim).and_then(|id| ledger.grants().get(&id));
        let grant = grant.filter(|grant| grant.node() == self.mesh.me()).ok_or_else(|| not_queued(&claim))?;
        let unchanged = bulletin.landing(&grant.claim).filter(|earlier| earlier.progress == progress);
        let since = unchanged.map_or_else(|| self.clock.wall_time(), |earlier| earlier.since);
        Ok(Report { claim: grant.id().clone(), branch, base, progress, note, since })
    }

    #[cfg(test)]
    pub fn report_count(&self) -> usize {
        self.records.bulletin().landings_of(self.mesh.me()).count()
    }

    /// Deletes the reports whose claims have ended.
    pub async fn run(self: Arc<Self>) {
        let mut changes = self.mesh.subscribe(&[Topic::Ledger, Topic::Landings]);
        loop {
            changes.changed().await;
            // In this order, so that the ledger is at least as new as every report.
            let bulletin = self.records.bulletin();
            let ledger = self.mesh.ledger();
            for Report { claim, .. } in bulletin.landings_of(self.mesh.me()) {
                if ledger.level() < level::HASHED || ledger.grants().get(claim).is_none() {
                    self.records.set_unstored(&Report::key(claim), None);
                }
            }
        }
    }
}

fn not_queued(claim: &impl std::fmt::Display) -> Problem {
    let message = format!("claim {claim} is not one of this node's in the merge queue");
    Problem::of(Code::NoSuchClaim, message, "claim the seat `integration` first")
}
