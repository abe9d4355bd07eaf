//! Keeps trying every member that has no link, at every address that anything has suggested.

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use mesh_core::ids::NodeId;
use quinn::crypto::rustls::QuicClientConfig;
use quinn::{ClientConfig, Endpoint};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use crate::network::{Shared, resolve, transport};
use crate::tls::{self, Trust};

const DIAL_TIMEOUT: Duration = Duration::from_secs(2);
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// For each member.
const LEFT_TO_NEWCOMER: Duration = Duration::from_millis(50);
const AT_ONCE: usize = 32;

pub(crate) async fn keep_dialling(shared: Arc<Shared>, endpoint: Endpoint) {
    let mut dials = JoinSet::new();
    // When each unlinked member is next due, and the pause after that; no time while its dial is under way.
    let mut due: HashMap<NodeId, (Option<Instant>, Duration)> = HashMap::new();
    let mut known: BTreeSet<_> = shared.host.members().into_iter().map(|(node, _)| node).collect();
    loop {
        let (members, linked) = (shared.host.members(), shared.links.nodes());
        let is_unlinked = |node: &NodeId| *node != shared.identity.id() && linked.binary_search(node).is_err();
        // A newcomer dials everyone, and would be swamped if everyone dialled it too.
        let turn_of_newcomer = Instant::now() + LEFT_TO_NEWCOMER * members.len() as u32;
        let newcomers = members.iter().filter(|(node, _)| known.insert(*node));
        due.extend(newcomers.map(|(node, _)| (*node, (Some(turn_of_newcomer), FIRST_PAUSE))));
        due.retain(|node, (at, _)| at.is_none() || (is_unlinked(node) && shared.host.is_member(node)));
        for (node, saved) in members.into_iter().filter(|(node, _)| is_unlinked(node)) {
            // A pause keeps two nodes that have just lost their link from redialling in a tight loop.
            let (at, _) = due
                .entry(node)
                .or_insert((Some(Instant::now() + FIRST_PAUSE.mul_f64(rand::random::<f64>() / 2.0)), FIRST_PAUSE));
            if dials.len() < AT_ONCE && at.take_if(|at| *at <= Instant::now()).is_some() {
                let (shared, endpoint) = (shared.clone(), endpoint.clone());
                dials.spawn(async move {
                    let addresses = shared.suggested(&node).chain(saved).collect();
                    drop(dial(&shared, &endpoint, addresses, Trust::new(move |key, _| key == node)).await);
                    node
                });
            }
        }
        let next = due.values().filter_map(|(at, _)| *at).min().map(|at| at.max(Instant::now() + FIRST_PAUSE / 10));
        tokio::select! {
            Some(Ok(node)) = dials.join_next() => {
                due.entry(node).and_modify(|(at, pause)| {
                    *at = Some(Instant::now() + *pause);
                    *pause = (*pause * 2).min(LONGEST_PAUSE);
                });
            }
            () = shared.redial.notified() => {}
            () = tokio::time::sleep_until(next.unwrap_or_else(|| Instant::now() + Duration::from_secs(5))) => {}
        }
    }
}

/// Static peers are addresses without keys, so whichever member answers will do.
pub(crate) async fn keep_static_peers(shared: Arc<Shared>, endpoint: Endpoint, peers: Vec<String>) {
    loop {
        *shared.static_addresses.lock() = resolve(&peers).await;
        let linked: BTreeSet<_> =
            shared.links.all().iter().map(|link| canonical(link.connection.remote_address())).collect();
        let is_someone_unlinked = shared.host.members().len() > linked.len() + 1;
        let unlinked: Vec<_> =
            shared.static_addresses.lock().iter().copied().filter(|address| !linked.contains(address)).collect();
        let dials = unlinked.into_iter().filter(|_| is_someone_unlinked).map(|address| {
            let known = shared.clone();
            let is_new_member =
                move |key| key != known.identity.id() && known.host.is_member(&key) && known.links.to(&key).is_none();
            dial(&shared, &endpoint, [address].into(), Trust::new(move |key, _| is_new_member(key)))
        });
        futures_util::future::join_all(dials.collect::<Vec<_>>()).await;
        sleep(LONGEST_PAUSE).await;
    }
}

pub(crate) fn canonical(address: SocketAddr) -> SocketAddr {
    SocketAddr::new(address.ip().to_canonical(), address.port())
}

async fn dial(
    shared: &Arc<Shared>,
    endpoint: &Endpoint,
    addresses: BTreeSet<SocketAddr>,
    trust: Trust,
) -> io::Result<()> {
    let crypto =
        QuicClientConfig::try_from(tls::client(&shared.identity, tls::GOSSIP, trust)?).map_err(io::Error::other)?;
    let mut config = ClientConfig::new(Arc::new(crypto));
    config.transport_config(transport());
    let begin = |address| endpoint.connect_with(config.clone(), address, &shared.server_name).ok();
    let attempts: Vec<_> = addresses.into_iter().filter_map(begin).collect();
    if attempts.is_empty() {
        return Err(io::Error::other("no address is known"));
    }
    let (connection, _) = timeout(DIAL_TIMEOUT, futures_util::future::select_ok(attempts)).await??;
    timeout(DIAL_TIMEOUT * 2, shared.greet(connection, true)).await?
}
