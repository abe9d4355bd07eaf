//! Resolves a fork: gathers the voters' reports, and then goes on or halts. The rule is in [`mesh_core::fork`].
//!
//! It owns the list of rivals, the members that were seen with another history. While any of those forks is
//! unresolved, this node proposes nothing but renewals.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use mesh_core::fork::{self, HistoryReport, Verdict};
use mesh_core::ids::NodeId;
use mesh_core::ledger::Command;
use mesh_core::time::Moment;
use tokio::sync::watch;
use tokio::time::sleep;
use tracing::{info, warn};

use crate::halt::Halt;
use crate::rpc::{Call, Reply};
use crate::shared::Shared;

const REPORT_TIMEOUT: Duration = Duration::from_secs(2);
/// A voter that is starting gets this long to take a side. Halting both sides without it would cost a recovery.
const UNDECIDED_FOR: Duration = Duration::from_secs(8);
const BETWEEN_ROUNDS: Duration = Duration::from_millis(300);
/// A member stays a rival for this long after it was last seen so. The losing side halts within that time.
const REMEMBERED_FOR: Duration = Duration::from_secs(4);
const RECONCILE_TIMEOUT: Duration = Duration::from_secs(30);

pub(crate) struct Rival {
    last_seen: Moment,
    resolved_at: Option<Moment>,
    /// The report that it sent when it called. It is kept since the side that loses stops answering.
    report: Option<HistoryReport>,
}

type Rivals = BTreeMap<NodeId, Rival>;
type Reports = BTreeMap<NodeId, HistoryReport>;

#[derive(Default)]
pub(crate) struct Forks(watch::Sender<Rivals>);

impl Forks {
    pub fn changes(&self) -> watch::Receiver<Rivals> {
        self.0.subscribe()
    }

    /// The members that were lately seen with another history.
    pub fn rivals(&self, now: Moment) -> Vec<NodeId> {
        let is_recent = |rival: &Rival| rival.resolved_at.is_none() || now.since(rival.last_seen) < REMEMBERED_FOR;
        self.0.borrow().iter().filter(|(_, rival)| is_recent(rival)).map(|(node, _)| *node).collect()
    }

    /// When the next of [`Self::rivals`] drops out by age.
    pub fn next_forgotten(&self, now: Moment) -> Option<Moment> {
        let rivals = self.0.borrow();
        let resolved = rivals.values().filter(|rival| rival.resolved_at.is_some());
        resolved.map(|rival| rival.last_seen + REMEMBERED_FOR).filter(|at| *at > now).min()
    }

    pub async fn until_resolved(&self) {
        self.wait_for(|rivals| first_unresolved(rivals).is_none().then_some(())).await;
    }

    async fn wait_for<T>(&self, find: impl Fn(&Rivals) -> Option<T>) -> T {
        let mut rivals = self.changes();
        loop {
            if let Some(found) = find(&rivals.borrow_and_update()) {
                return found;
            }
            // The sender is in `self`, so this cannot fail.
            let _ = rivals.changed().await;
        }
    }

    fn note(&self, node: NodeId, now: Moment) {
        self.0.send_modify(|rivals| {
            let rival = rivals.entry(node).or_insert(Rival { last_seen: now, resolved_at: None, report: None });
            rival.last_seen = now;

            // It should have halted by now, so the fork is judged afresh.
            if rival.resolved_at.is_some_and(|at| now.since(at) >= REMEMBERED_FOR) {
                rival.resolved_at = None;
                rival.report = None;
            }
        });
    }

    fn update(&self, node: &NodeId, change: impl FnOnce(&mut Rival)) {
        self.0.send_modify(|rivals| {
            if let Some(rival) = rivals.get_mut(node) {
                change(rival);
            }
        });
    }

    fn report_of(&self, node: &NodeId) -> Option<HistoryReport> {
        self.0.borrow().get(node)?.report.clone()
    }
}

fn first_unresolved(rivals: &Rivals) -> Option<NodeId> {
    rivals.iter().find(|(_, rival)| rival.resolved_at.is_none()).map(|(node, _)| *node)
}

impl Shared {
    /// Notes that `node` has another history. That fork must then be resolved, unless it just was.
    pub fn note_fork(&self, node: NodeId) {
        let now = self.now();
        let was_rival = self.forks.rivals(now).contains(&node);
        self.forks.note(node, now);
        if !was_rival {
            self.replica.notify();
        }
    }

    /// Takes another member's report, and gives this node's own.
    pub fn exchange_reports(&self, from: NodeId, theirs: HistoryReport) -> HistoryReport {
        let own = self.own_report();
        if own.is_forked_from(&theirs) {
            self.note_fork(from);
            self.forks.update(&from, |rival| rival.report = Some(theirs));
        }
        own
    }

    fn own_report(&self) -> HistoryReport {
        HistoryReport::of(&self.replica.ledger())
    }

    /// Asks `peer` for its report. One that has halted no longer answers, so the one that it sent earlier will do.
    async fn report_from(&self, peer: NodeId, own: &HistoryReport) -> Option<HistoryReport> {
        match self.call(peer, Call::CompareHistory(Box::new(own.clone())), REPORT_TIMEOUT).await {
            Ok(Reply::History(report)) => return Some(*report),
            Ok(_) => info!(%peer, "a member answered with no report of its history"),
            Err(error) => info!(%peer, error = error.0, "a member gave no report of its history"),
        }
        self.forks.report_of(&peer)
    }
}

pub(crate) async fn resolve_forks(shared: Arc<Shared>) {
    while !shared.replica.is_halted() {
        let peer = shared.forks.wait_for(first_unresolved).await;
        let name = shared.replica.ledger().node_name(&peer);
        warn!(%peer, "the ledger of {name} has another history than this one");

        match decide(&shared, peer).await {
            Some((Verdict::Yields, rival)) => {
                warn!(%peer, "the side of {name} goes on, and this node must join again");
                shared.halt(Halt::Outvoted(rival.numbers.into()));
            }
            Some((Verdict::Undecided, rival)) => {
                warn!(%peer, "neither side of the fork has shown a majority, so this node stops");
                shared.halt(Halt::Deadlocked(rival.numbers.into()));
            }
            Some((Verdict::Stands, rival)) => {
                warn!(%peer, "this side of the fork goes on, and {name} must join again");
                // This comes before the fork counts as resolved, so that no number of the other side is given again.
                if let Err(error) = shared.propose(Command::Reconcile(rival.numbers), RECONCILE_TIMEOUT).await {
                    warn!(%peer, %error, "the numbers of {name} were not taken in, and will be when it joins");
                }
            }
            Some((Verdict::NoFork, _)) | None => {}
        }
        shared.forks.update(&peer, |rival| rival.resolved_at = Some(shared.now()));
    }
}

/// The verdict, and the rival's report. `None` where this node has nothing to decide.
async fn decide(shared: &Shared, peer: NodeId) -> Option<(Verdict, HistoryReport)> {
    let began = shared.now();
    let rival = shared.report_from(peer, &shared.own_report()).await?;

    let mut reports = Reports::from([(peer, rival.clone())]);
    loop {
        let verdict = ask_voters(shared, &rival, &mut reports).await;
        if verdict != Verdict::Undecided {
            return Some((verdict, rival));
        }
        if shared.now().since(began) >= UNDECIDED_FOR {
            // A node that does not vote may simply be out of the voters' reach. If they stop, so does its side.
            let only_follows = !shared.replica.ledger().is_voter(&shared.me) && shared.is_current();
            return (!only_follows).then_some((verdict, rival));
        }
        sleep(BETWEEN_ROUNDS).await;
    }
}

/// Asks the voters of both sides, and stops as soon as the reports decide it.
async fn ask_voters(shared: &Shared, rival: &HistoryReport, reports: &mut Reports) -> Verdict {
    let own = &shared.own_report();
    reports.insert(shared.me, own.clone());

    let others = fork::voters_of_both(own, rival).into_iter().filter(|voter| *voter != shared.me);
    let mut answers: FuturesUnordered<_> =
        others.map(|voter| async move { (voter, shared.report_from(voter, own).await) }).collect();

    let mut verdict = fork::judge(own, rival, reports);
    while verdict == Verdict::Undecided
        && let Some((voter, report)) = answers.next().await
    {
        if let Some(report) = report {
            reports.insert(voter, report);
        }
        verdict = fork::judge(own, rival, reports);
    }
    verdict
}
