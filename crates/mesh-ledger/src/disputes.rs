//! Settling a fork: gathering the voters' accounts, and then going on or halting. The rule is in [`mesh_core::fork`].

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

use crate::halt::Halt;
use crate::messages::{Call, Reply};
use crate::replicated::Shared;

const ACCOUNT_TIMEOUT: Duration = Duration::from_secs(2);
/// A voter that is starting gets this long to take a side. Halting both sides for want of it would cost a recovery.
const UNDECIDED_FOR: Duration = Duration::from_secs(8);
const BETWEEN_ROUNDS: Duration = Duration::from_millis(300);
/// A member counts as forked for this long after it was last seen so. The losing side needs no longer to halt.
const REMEMBERED_FOR: Duration = Duration::from_secs(4);
const RECONCILE_PATIENCE: Duration = Duration::from_secs(30);

/// A member whose ledger has another history.
struct Rival {
    seen: Moment,
    /// When its dispute ended, if it has.
    settled: Option<Moment>,
    /// Kept from whichever side called first, since the side that loses hangs up.
    account: Option<HistoryReport>,
}

pub(crate) struct Disputes(watch::Sender<BTreeMap<NodeId, Rival>>);

impl Disputes {
    pub fn new() -> Self {
        Self(watch::Sender::new(BTreeMap::new()))
    }

    pub fn changes(&self) -> watch::Receiver<impl Sized + use<>> {
        self.0.subscribe()
    }

    /// When the next of [`Self::rivals`] drops out by age.
    pub fn next_forgotten(&self, now: Moment) -> Option<Moment> {
        let rivals = self.0.borrow();
        let settled = rivals.values().filter(|rival| rival.settled.is_some());
        settled.map(|rival| rival.seen + REMEMBERED_FOR).filter(|at| *at > now).min()
    }

    fn note_fork(&self, node: NodeId, now: Moment) {
        self.0.send_modify(|rivals| {
            let rival = rivals.entry(node).or_insert(Rival { seen: now, settled: None, account: None });
            rival.seen = now;
            if rival.settled.take_if(|settled| now.since(*settled) >= REMEMBERED_FOR).is_some() {
                rival.account = None;
            }
        });
    }

    /// The members that were lately seen with another history.
    pub fn rivals(&self, now: Moment) -> Vec<NodeId> {
        let is_recent = |rival: &Rival| rival.settled.is_none() || now.since(rival.seen) < REMEMBERED_FOR;
        self.0.borrow().iter().filter(|(_, rival)| is_recent(rival)).map(|(node, _)| *node).collect()
    }

    pub async fn until_none_is_open(&self) {
        self.wait_for(|rivals| first_open(rivals).is_none().then_some(())).await;
    }

    async fn wait_for<T>(&self, find: impl Fn(&BTreeMap<NodeId, Rival>) -> Option<T>) -> T {
        let mut rivals = self.0.subscribe();
        loop {
            if let Some(found) = find(&rivals.borrow_and_update()) {
                return found;
            }
            // The sender is `self`, so this cannot fail.
            let _ = rivals.changed().await;
        }
    }

    fn amend(&self, node: &NodeId, change: impl FnOnce(&mut Rival)) {
        self.0.send_modify(|rivals| rivals.get_mut(node).map_or((), change));
    }

    fn account_of(&self, node: &NodeId) -> Option<HistoryReport> {
        self.0.borrow().get(node)?.account.clone()
    }
}

fn first_open(rivals: &BTreeMap<NodeId, Rival>) -> Option<NodeId> {
    rivals.iter().find(|(_, rival)| rival.settled.is_none()).map(|(node, _)| *node)
}

impl Shared {
    /// Notes that `node` has another history, which opens a dispute unless one has just ended.
    pub fn note_fork(&self, node: NodeId) {
        let now = self.world.now();
        let was_rival = self.disputes.rivals(now).contains(&node);
        self.disputes.note_fork(node, now);
        if !was_rival {
            self.replica.notify();
        }
    }

    fn account(&self) -> HistoryReport {
        HistoryReport::of(&self.replica.ledger())
    }

    /// Answers another member's account with this node's own.
    pub fn testify(&self, from: NodeId, theirs: HistoryReport) -> Reply {
        let own = self.account();
        if own.is_forked_from(&theirs) {
            self.note_fork(from);
            self.disputes.amend(&from, |rival| rival.account = Some(theirs));
        }
        Reply::Account(Box::new(own))
    }

    async fn ask_for_account(&self, node: NodeId, own: &HistoryReport) -> Option<HistoryReport> {
        match self.call(node, Call::Testify(Box::new(own.clone())), ACCOUNT_TIMEOUT).await {
            Ok(Reply::Account(account)) => Some(*account),
            Ok(_) => None,
            Err(error) => {
                tracing::info!("{node} gave no account of its ledger: {error}");
                None
            }
        }
    }
}

pub(crate) async fn keep_settling(shared: Arc<Shared>) {
    while !shared.replica.is_halted() {
        let node = shared.disputes.wait_for(first_open).await;
        let name = shared.replica.ledger().node_name(&node);
        tracing::warn!("the ledger of {name} has another history than this one");

        match settle(&shared, node).await {
            Some((Verdict::Yields, rival)) => shared.halt(Halt::Outvoted(rival.numbers.into())),
            Some((Verdict::Undecided, rival)) => shared.halt(Halt::Deadlocked(rival.numbers.into())),
            // Before the dispute closes, so that no number of the other side's is given again meanwhile.
            Some((Verdict::Stands, rival)) => {
                tracing::warn!("this side of the fork goes on, and {name} must join again");
                if let Err(error) = shared.propose(Command::Reconcile(rival.numbers), RECONCILE_PATIENCE).await {
                    tracing::warn!("the numbers of {name} were not taken in, and will be when it joins: {error}");
                }
            }
            Some((Verdict::NoFork, _)) | None => {}
        }
        shared.disputes.amend(&node, |rival| rival.settled = Some(shared.world.now()));
    }
}

/// The verdict, and the rival's account. `None` where this node has nothing to decide.
async fn settle(shared: &Shared, node: NodeId) -> Option<(Verdict, HistoryReport)> {
    let began = shared.world.now();
    let asked = shared.ask_for_account(node, &shared.account()).await;
    let rival = asked.or_else(|| shared.disputes.account_of(&node))?;

    let mut witnesses = BTreeMap::from([(node, rival.clone())]);
    loop {
        let verdict = hear_voters(shared, &rival, &mut witnesses).await;
        if verdict != Verdict::Undecided {
            return Some((verdict, rival));
        }
        if shared.world.now().since(began) >= UNDECIDED_FOR {
            // A follower may simply be out of the voters' reach, and its side stops if they do.
            let follows = !shared.replica.ledger().is_voter(&shared.me) && shared.is_current();
            return (!follows).then_some((verdict, rival));
        }
        sleep(BETWEEN_ROUNDS).await;
    }
}

/// Asks the voters of both sides, and stops as soon as their answers decide it.
async fn hear_voters(
    shared: &Shared,
    rival: &HistoryReport,
    witnesses: &mut BTreeMap<NodeId, HistoryReport>,
) -> Verdict {
    let own = &shared.account();
    witnesses.insert(shared.me, own.clone());
    let others = fork::voters_of_both(own, rival).into_iter().filter(|voter| *voter != shared.me);
    let mut answers: FuturesUnordered<_> =
        others.map(|voter| async move { (voter, shared.ask_for_account(voter, own).await) }).collect();

    let mut verdict = fork::judge(own, rival, witnesses);
    while verdict == Verdict::Undecided
        && let Some((voter, answer)) = answers.next().await
    {
        // A voter that has halted no longer answers, but its side has not changed.
        if let Some(account) = answer.or_else(|| shared.disputes.account_of(&voter)) {
            witnesses.insert(voter, account);
        }
        verdict = fork::judge(own, rival, witnesses);
    }
    verdict
}
