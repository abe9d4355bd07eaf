//! Keeps dialling every member that has no link, at every address that the ledger, mDNS or the settings suggest.
//!
//! An address is only a suggestion. The key that answers decides whether a link is made.

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{join_all, select_ok};
use mesh_core::ids::NodeId;
use quinn::crypto::rustls::QuicClientConfig;
use quinn::{ClientConfig, Endpoint};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tracing::debug;

use crate::discovery::Discovery;
use crate::links::transport_config;
use crate::shared::Shared;
use crate::sockets::resolve;
use crate::tls::{self, Trust};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(2);
const GREETING_TIMEOUT: Duration = Duration::from_secs(4);
const FIRST_BACKOFF: Duration = Duration::from_millis(100);
const LONGEST_BACKOFF: Duration = Duration::from_secs(2);
/// A new member dials everyone, and would be swamped if everyone dialled it too. It gets this long for each member.
const NEWCOMER_DIALS_FIRST_FOR: Duration = Duration::from_millis(50);
const AT_ONCE: usize = 16;
const SHORTEST_SLEEP: Duration = Duration::from_millis(10);
const LONGEST_SLEEP: Duration = Duration::from_secs(5);
const FIRST_ANNOUNCEMENT_AFTER: Duration = Duration::from_secs(4);
const LONGEST_BETWEEN_ANNOUNCEMENTS: Duration = Duration::from_secs(30);

/// When to dial one member that has no link.
struct Schedule {
    /// `None` while its dial is under way.
    due: Option<Instant>,
    /// The pause after the next dial.
    backoff: Duration,
}

impl Schedule {
    fn after(pause: Duration) -> Self {
        Self { due: Some(Instant::now() + pause), backoff: FIRST_BACKOFF }
    }

    /// With many members `unlinked` the pauses grow longer, so that the node's rate of handshakes stays the same.
    fn back_off(&mut self, unlinked: usize) {
        // The jitter spreads out the nodes that lost their links at one moment.
        self.due = Some(Instant::now() + self.backoff.mul_f64(rand::random_range(0.5..1.0)));
        self.backoff = (self.backoff * 2).min(LONGEST_BACKOFF * unlinked.div_ceil(AT_ONCE) as u32);
    }
}

struct Dialer {
    shared: Arc<Shared>,
    endpoint: Endpoint,
    /// Every member seen so far.
    known: BTreeSet<NodeId>,
    schedules: HashMap<NodeId, Schedule>,
    /// Each gives the member that it dialled.
    dials: JoinSet<NodeId>,
}

pub(crate) async fn dial_members(shared: Arc<Shared>, endpoint: Endpoint) {
    let known = shared.host.members().into_iter().map(|(node, _)| node).collect();
    let mut dialer = Dialer { shared, endpoint, known, schedules: HashMap::new(), dials: JoinSet::new() };
    loop {
        dialer.start_due_dials();

        let next_due = dialer.next_due();
        tokio::select! {
            Some(Ok(node)) = dialer.dials.join_next() => {
                let unlinked = dialer.schedules.len();
                dialer.schedules.entry(node).and_modify(|schedule| schedule.back_off(unlinked));
            }
            () = dialer.shared.wake_dialer.notified() => {}
            () = dialer.shared.redial.notified() => {
                dialer.dials = JoinSet::new();
                dialer.schedules.clear();
            }
            () = sleep_until(next_due) => {}
        }
    }
}

impl Dialer {
    fn start_due_dials(&mut self) {
        let shared = &self.shared;
        let members = shared.host.members();
        let linked = shared.links.nodes();
        let is_unlinked = |node: &NodeId| *node != shared.identity.id() && linked.binary_search(node).is_err();

        for (node, _) in &members {
            if self.known.insert(*node) {
                self.schedules.insert(*node, Schedule::after(NEWCOMER_DIALS_FIRST_FOR * members.len() as u32));
            }
        }
        let needs_link = |node: &NodeId| is_unlinked(node) && shared.host.is_member(node);
        self.schedules.retain(|node, schedule| schedule.due.is_none() || needs_link(node));

        for (node, listed) in members.into_iter().filter(|(node, _)| is_unlinked(node)) {
            // The jitter keeps two nodes that have just lost their link from redialling in a tight loop.
            let jittered = || Schedule::after(FIRST_BACKOFF.mul_f64(rand::random::<f64>() / 2.0));
            let schedule = self.schedules.entry(node).or_insert_with(jittered);
            if self.dials.len() < AT_ONCE && schedule.due.is_some_and(|due| due <= Instant::now()) {
                schedule.due = None;
                self.dials.spawn(dial_member(shared.clone(), self.endpoint.clone(), node, listed));
            }
        }
    }

    fn next_due(&self) -> Instant {
        match self.schedules.values().filter_map(|schedule| schedule.due).min() {
            Some(due) => due.max(Instant::now() + SHORTEST_SLEEP),
            None => Instant::now() + LONGEST_SLEEP,
        }
    }
}

async fn dial_member(shared: Arc<Shared>, endpoint: Endpoint, peer: NodeId, listed: Vec<SocketAddr>) -> NodeId {
    let addresses = shared.discovered_addresses(&peer).into_iter().chain(listed).collect();
    if let Err(error) = dial(&shared, &endpoint, &addresses, Trust::new(move |key, _| key == peer)).await {
        debug!(%peer, ?addresses, error = error.to_string(), "a dial failed");
    }
    peer
}

/// Static peers are names without keys. A name can start to resolve at any time, so they are tried on a timer.
pub(crate) async fn dial_static_peers(shared: Arc<Shared>, endpoint: Endpoint, peers: Vec<String>) {
    loop {
        let addresses = resolve(&peers).await;
        shared.static_addresses.lock().clone_from(&addresses);

        if shared.is_someone_unlinked() {
            let linked: BTreeSet<_> = shared.links.all().iter().map(|link| link.address()).collect();
            let unlinked = addresses.into_iter().filter(|address| !linked.contains(address));
            join_all(unlinked.map(|address| dial_static_peer(&shared, &endpoint, address))).await;
        }
        sleep(LONGEST_BACKOFF).await;
    }
}

/// Announces this node by mDNS again and again while some member has no link.
///
/// The mDNS library announces a new address only once, and that packet is often lost on a link that has just come up.
/// Two nodes that had both moved would then not find each other for minutes.
pub(crate) async fn announce_while_unlinked(shared: Arc<Shared>) {
    let mut pause = FIRST_ANNOUNCEMENT_AFTER;
    loop {
        sleep(pause).await;
        if !shared.is_someone_unlinked() {
            pause = FIRST_ANNOUNCEMENT_AFTER;
            continue;
        }

        announce(&shared);
        pause = (pause * 2).min(LONGEST_BETWEEN_ANNOUNCEMENTS);
    }
}

pub(crate) fn announce(shared: &Shared) {
    if let Some(Err(error)) = shared.discovery.lock().as_ref().map(Discovery::announce_again) {
        debug!(%error, "this node was not announced again");
    }
}

/// Any member that has no link yet may answer.
async fn dial_static_peer(shared: &Arc<Shared>, endpoint: &Endpoint, address: SocketAddr) {
    let trust = Trust::new({
        let shared = shared.clone();
        move |key, _| key != shared.identity.id() && shared.host.is_member(&key) && shared.links.to(&key).is_none()
    });
    if let Err(error) = dial(shared, endpoint, &[address].into(), trust).await {
        debug!(%address, error = error.to_string(), "a dial of a static peer failed");
    }
}

/// Tries every address at once, and makes a link of the first connection.
async fn dial(
    shared: &Arc<Shared>,
    endpoint: &Endpoint,
    addresses: &BTreeSet<SocketAddr>,
    trust: Trust,
) -> io::Result<()> {
    let tls = tls::client(&shared.identity, tls::GOSSIP, trust)?;
    let mut config = ClientConfig::new(Arc::new(QuicClientConfig::try_from(tls).map_err(io::Error::other)?));
    config.transport_config(transport_config());

    let mut attempts = Vec::new();
    for address in addresses {
        match endpoint.connect_with(config.clone(), *address, &shared.server_name) {
            Ok(attempt) => attempts.push(attempt),
            Err(error) => debug!(%address, %error, "an address cannot be dialled from this port"),
        }
    }
    if attempts.is_empty() {
        return Err(io::Error::other("no address is known"));
    }

    let (connection, _) = timeout(HANDSHAKE_TIMEOUT * shared.stretch(), select_ok(attempts)).await??;
    timeout(GREETING_TIMEOUT + shared.patience(), shared.open_link(connection, true)).await?
}
