//! The mesh as the other parts see it: the board, what it may lack, and waiting for it to change.
//!
//! It always speaks for the present incarnation. [`super::proposing`] has the half that asks the leader.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use mesh_core::board::{Board, Contact};
use mesh_core::claim::Owner;
use mesh_core::event::Event;
use mesh_core::ids::NodeId;
use mesh_core::ledger::Ledger;
use mesh_core::level::Level;
use mesh_core::problem::{Code, Problem};
use mesh_core::session::SessionId;
use mesh_proto::Caller;
use mesh_proto::views::Viewer;
use parking_lot::RwLock;
use tokio::sync::watch;

use super::Foundation;
use super::incarnation::Incarnation;
use super::settings::Settings;
use super::snapshot::Snapshot;
use crate::changes::{Subscription, Topic};
use crate::edges::Links;
use crate::views::Views;

/// A node that has just started waits this long to hear from the others before it answers without them.
const SETTLING: Duration = Duration::from_millis(1_500);

pub(crate) struct Mesh {
    pub views: Views,
    pub(super) base: Arc<Foundation>,
    incarnation: RwLock<Arc<Incarnation>>,
    settings: RwLock<Settings>,
    departures: watch::Sender<()>,
}

impl Mesh {
    pub fn me(&self) -> NodeId {
        self.incarnation.read().me
    }

    pub fn ledger(&self) -> Arc<Ledger> {
        self.incarnation().ledger.snapshot().ledger
    }

    /// The ledger and this node's leases at one instant, for who needs nothing else of the board.
    pub fn ledger_and_holdings(&self) -> mesh_ledger::Snapshot {
        self.incarnation().ledger.snapshot()
    }

    /// `NAME@NODE`.
    pub fn address(&self, session: &SessionId) -> String {
        self.ledger().address(session)
    }

    /// Whether a leader has lately confirmed this node's copy of the ledger.
    pub fn is_current(&self) -> bool {
        self.incarnation().ledger.is_current()
    }

    pub fn is_excluded(&self) -> bool {
        self.incarnation().exclusion().is_some()
    }

    pub fn snapshot(&self) -> Snapshot {
        Snapshot::take(&self.incarnation())
    }

    /// Looks at the present board as `caller` sees it.
    pub fn view<T>(&self, caller: Option<&Owner>, look: impl FnOnce(&Viewer<'_>) -> T) -> T {
        self.snapshot().view(caller, look)
    }

    pub fn board<T>(&self, look: impl FnOnce(&Board<'_>) -> T) -> T {
        self.view(None, |view| look(&view.board))
    }

    pub fn subscribe(&self, topics: &[Topic]) -> Subscription {
        self.base.changes.subscribe(topics)
    }

    pub fn publish(&self, topic: Topic) {
        self.base.changes.publish(topic);
    }

    /// Changes each time that this node leaves a mesh.
    pub fn departures(&self) -> watch::Receiver<()> {
        self.departures.subscribe()
    }

    /// Gives a node that has just started a moment to hear from the others.
    pub async fn settle(&self) {
        let left = SETTLING.saturating_sub(self.incarnation().peers.age());
        if left.is_zero() || self.is_excluded() {
            return;
        }
        let changes = self.subscribe(&[Topic::Ledger, Topic::Peers]);
        changes.within(left, || self.board(|board| board.ledger_is_current && has_heard_all(board))).await;
    }

    /// Every reason why what `caller` is shown of its repository may lack something.
    pub fn gaps(&self, caller: &Caller) -> Vec<String> {
        self.gaps_in(&self.snapshot(), caller, false)
    }

    pub fn gaps_in(&self, snapshot: &Snapshot, caller: &Caller, all_repos: bool) -> Vec<String> {
        let repo = (!all_repos).then_some(caller.repo.as_str());
        let mut gaps = Vec::from_iter(self.membership_problem(caller).map(|problem| problem.message));
        gaps.extend(snapshot.view(None, |view| view.board.gaps(repo)));
        gaps.extend(self.fork_warnings());
        if snapshot.import_is_pending {
            gaps.push("what this node held before it joined has yet to be entered".into());
        }
        gaps
    }

    /// Whether this node's mesh is the one that a repository is pinned to. With no pin, any is.
    pub fn is_named(&self, pinned: &str) -> bool {
        pinned.is_empty() || pinned.eq_ignore_ascii_case(&self.ledger().mesh().name())
    }

    /// Why this node is not in the mesh that `caller` should be in.
    pub fn membership_problem(&self, caller: &Caller) -> Option<Problem> {
        if let Some(exclusion) = self.incarnation().exclusion() {
            return Some(exclusion.problem());
        }
        (!self.is_named(&caller.pinned_mesh)).then(|| {
            let message = format!(".mesh.toml names the mesh {}, and this node is not in it", caller.pinned_mesh);
            let hint = "run `meshctl invite` on a machine in that mesh, then the `meshctl join` that it prints here";
            Problem::of(Code::NotJoined, message, hint)
        })
    }

    /// Records an event of this node's own, and tells its session if it must be told.
    pub fn record(&self, event: Event) {
        self.base.journal.record(event, &self.ledger());
    }

    pub fn record_gap(&self, missed: u64) {
        self.record(self.base.journal.gap(missed));
    }

    /// Why the ledger cannot be written just now.
    pub fn disk_failure(&self) -> Option<String> {
        self.incarnation().ledger.disk_failure()
    }

    /// `None` while no port is open.
    pub fn links(&self) -> Option<Arc<dyn Links>> {
        self.incarnation().peers.links()
    }

    /// Whether `node` is up to date although this node has no link to it, so that other members carry its news.
    pub fn is_relayed(&self, node: &NodeId) -> bool {
        let Some(links) = self.links() else { return false };
        let has_relay = || self.ledger().members().keys().any(|member| links.is_linked(member));
        links.contact(node) == Contact::Current && !links.is_linked(node) && has_relay()
    }

    pub fn highest_level(&self) -> Level {
        self.base.machine.highest_level
    }

    /// Whether this node may type into the panes of its idle sessions.
    pub fn may_nudge(&self) -> bool {
        self.settings.read().nudge
    }

    /// Whether other members may read the logs and last words of this node's workers.
    pub fn shares_logs(&self) -> bool {
        !self.settings.read().hides_logs
    }

    pub fn wants_mdns(&self) -> bool {
        self.settings.read().uses_mdns()
    }

    pub fn metrics_address(&self) -> Option<SocketAddr> {
        self.settings.read().metrics
    }
}

/// What only membership itself may do.
impl Mesh {
    pub(super) fn new(base: Arc<Foundation>, settings: Settings, incarnation: Arc<Incarnation>) -> Self {
        Self {
            views: Views::new(),
            base,
            incarnation: RwLock::new(incarnation),
            settings: RwLock::new(settings),
            departures: watch::Sender::new(()),
        }
    }

    pub(super) fn incarnation(&self) -> Arc<Incarnation> {
        self.incarnation.read().clone()
    }

    pub(super) fn set_incarnation(&self, incarnation: Arc<Incarnation>) {
        *self.incarnation.write() = incarnation;
    }

    pub(super) fn settings(&self) -> Settings {
        self.settings.read().clone()
    }

    pub(super) fn set_settings(&self, settings: Settings) {
        *self.settings.write() = settings;
        self.publish(Topic::Settings);
    }

    pub(super) fn note_departure(&self) {
        #[cfg(test)]
        if crate::planted::Bug::WaiterOutlastsLeave.is_planted() {
            return;
        }
        self.departures.send_replace(());
        self.publish(Topic::Ledger);
    }

    /// One for each member that was lately seen with another history.
    pub(super) fn fork_warnings(&self) -> Vec<String> {
        let names = self.ledger().node_names(&self.incarnation().ledger.rivals());
        names.iter().map(|name| format!("the ledger has forked: {name} has another history than this node")).collect()
    }
}

pub(super) fn has_heard_all(board: &Board<'_>) -> bool {
    board.ledger.members().keys().all(|member| board.contact(member) == Contact::Current)
}
