//! QUIC connections between members: greeting one, serving it, and pushing this node's changes down it.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use mesh_core::gossip::{Digest, Version};
use mesh_core::ids::NodeId;
use mesh_proto::{Exchange, Hello, MalformedFrame, Ping};
use parking_lot::Mutex;
use quinn::{Connection, ConnectionError, Endpoint, RecvStream, SendStream, VarInt};
use rustls::pki_types::CertificateDer;
use tokio::sync::Notify;
use tokio::time::timeout;

use crate::frames::{self, Kind};
use crate::handshakes::Handshakes;
use crate::identity::key_of;
use crate::network::Shared;

const CLOSED: VarInt = VarInt::from_u32(0);
const CLONE: VarInt = VarInt::from_u32(1);
/// How long the machine that already uses a key has to show that it still runs.
const PROOF_OF_LIFE: Duration = Duration::from_millis(700);
/// About this many peers are asked to pass a change on to a member that this node cannot reach.
const RELAYS: usize = 4;

pub(crate) struct Link {
    pub node: NodeId,
    pub connection: Connection,
    instance: u64,
    dialled: bool,
    pub repair: Notify,
}

impl Link {
    pub async fn answers(&self, patience: Duration) -> bool {
        let ping = async {
            let (mut send, mut receive) = self.connection.open_bi().await?;
            frames::write(&mut send, Kind::Ping(Ping {})).await?;
            frames::read(&mut receive).await
        };
        matches!(timeout(patience, ping).await, Ok(Ok(_)))
    }
}

/// The newest link to each member comes last. Two nodes that dial at once keep both links, which settles nothing wrongly.
#[derive(Default)]
pub(crate) struct Links(Mutex<BTreeMap<NodeId, Vec<Arc<Link>>>>);

impl Links {
    pub fn to(&self, node: &NodeId) -> Option<Arc<Link>> {
        self.0.lock().get(node)?.last().cloned()
    }

    pub fn all(&self) -> Vec<Arc<Link>> {
        self.0.lock().values().filter_map(|links| links.last().cloned()).collect()
    }

    pub fn any(&self) -> Option<Arc<Link>> {
        let all = self.0.lock();
        all.values().nth(rand::random_range(0..all.len().max(1)))?.last().cloned()
    }

    pub fn nodes(&self) -> Vec<NodeId> {
        self.0.lock().keys().copied().collect()
    }

    pub fn close(&self, node: &NodeId) {
        self.close_where(node, |_| true);
    }

    fn close_where(&self, node: &NodeId, doomed: impl Fn(&Arc<Link>) -> bool) {
        let mut all = self.0.lock();
        let Some(links) = all.get_mut(node) else { return };
        links.extract_if(.., |link| doomed(link)).for_each(|link| link.connection.close(CLOSED, b""));
        if links.is_empty() {
            all.remove(node);
        }
    }

    fn add(&self, new: &Arc<Link>) {
        self.close_where(&new.node, |old| old.instance != new.instance || old.dialled == new.dialled);
        self.0.lock().entry(new.node).or_default().push(new.clone());
    }
}

pub(crate) async fn accept(shared: Arc<Shared>, endpoint: Endpoint) {
    let mut handshakes = Handshakes::default();
    while let Some(incoming) = endpoint.accept().await {
        if handshakes.is_busy() && !incoming.remote_address_validated() {
            drop(incoming.retry());
            continue;
        }
        let shared = shared.clone();
        handshakes.start(async move { shared.greet(incoming.await?, false).await });
    }
}

impl Shared {
    /// Whether `node`'s key is in use by a process other than `instance`, which still answers.
    pub async fn is_clone(&self, node: NodeId, instance: u64) -> bool {
        if node == self.identity.id() {
            return instance != self.instance;
        }
        let Some(earlier) = self.links.to(&node).filter(|link| link.instance != instance) else { return false };
        let answers = earlier.answers(PROOF_OF_LIFE).await;
        if !answers {
            self.links.close_where(&node, |link| link.instance == earlier.instance);
        }
        answers
    }

    /// A rejected client still sees its handshake succeed, so a link counts only once both ends have said hello.
    pub async fn greet(self: &Arc<Self>, connection: Connection, dialled: bool) -> io::Result<()> {
        let chain = connection.peer_identity().and_then(|chain| chain.downcast::<Vec<CertificateDer<'static>>>().ok());
        let node = chain.and_then(|chain| key_of(chain.first()?)).ok_or_else(|| io::Error::other("no key"))?;
        let greeting = async {
            let mut pushes = connection.open_uni().await?;
            let yours = mesh_proto::Version::of(&node, self.host.gossip().version(&node));
            let hello = Hello { instance: self.instance, yours: Some(yours), tip: self.host.tip() };
            frames::write(&mut pushes, Kind::Hello(hello)).await?;
            let mut pushed = connection.accept_uni().await?;
            match frames::read(&mut pushed).await? {
                Kind::Hello(Hello { tip, .. }) if self.host.is_forked_from(node, &tip) => {
                    Err(io::Error::other("its ledger has another history"))
                }
                Kind::Hello(Hello { instance, yours: Some(ours), .. }) => {
                    Ok((pushes, pushed, instance, ours.read()?.1))
                }
                _ => Err(io::Error::from(MalformedFrame)),
            }
        };
        let (pushes, pushed, instance, theirs) = greeting.await.inspect_err(|_| self.heed_close(&connection))?;
        if self.is_clone(node, instance).await {
            connection.close(CLONE, b"another machine is running with this key");
            return Err(io::Error::other("a clone"));
        }
        let link = Arc::new(Link { node, connection, instance, dialled, repair: Notify::new() });
        if self.links.to(&node).is_none_or(|old| old.instance != instance) {
            self.lines.hang_up(&node);
        }
        self.links.add(&link);
        // After `add`, so that a removal either finds the link or is seen here.
        if !self.host.is_member(&node) {
            self.links.close(&node);
            return Err(io::Error::other("not a member"));
        }
        self.swim.introduce(self, node);
        link.repair.notify_one();
        self.spawn(self.clone().serve(link, pushes, pushed, theirs));
        Ok(())
    }

    fn heed_close(&self, connection: &Connection) {
        if matches!(connection.close_reason(), Some(ConnectionError::ApplicationClosed(close)) if close.error_code == CLONE)
        {
            self.host.found_to_be_a_clone();
        }
    }

    async fn serve(self: Arc<Self>, link: Arc<Link>, pushes: SendStream, pushed: RecvStream, theirs: Version) {
        tokio::select! {
            _ = self.push_changes(&link, pushes, theirs) => {}
            _ = self.take_pushes(&link, pushed) => {}
            _ = self.take_datagrams(&link) => {}
            _ = self.answer_repairs(&link) => {}
            _ = self.ask_for_repairs(&link) => {}
        }
        self.heed_close(&link.connection);
        self.links.close_where(&link.node, |known| Arc::ptr_eq(known, &link));
        self.redial.notify_one();
    }

    /// Each push continues from the last, so a slow peer gets fewer and larger ones and holds up nobody.
    async fn push_changes(&self, link: &Link, mut stream: SendStream, mut theirs: Version) -> io::Result<()> {
        let me = self.identity.id();
        let mut written = self.written.subscribe();
        self.host.gossip().hear(me, theirs);
        loop {
            let delta = self.host.gossip().delta(&me, theirs);
            if let Some(delta) = delta {
                theirs = delta.version;
                let push = Exchange::new(&Digest::new(), vec![delta], &self.to_relay_through(link));
                frames::write(&mut stream, Kind::Exchange(push)).await?;
            }
            written.changed().await.map_err(io::Error::other)?;
        }
    }

    fn to_relay_through(&self, link: &Link) -> Vec<NodeId> {
        let linked = self.links.0.lock().len();
        if self.swim.reachable_count() <= linked || rand::random_range(0..linked.max(1)) >= RELAYS {
            return Vec::new();
        }
        self.swim.reachable().into_iter().filter(|node| *node != link.node && self.links.to(node).is_none()).collect()
    }

    async fn take_pushes(&self, link: &Link, mut stream: RecvStream) -> io::Result<()> {
        loop {
            let Kind::Exchange(push) = frames::read(&mut stream).await? else { return Err(MalformedFrame.into()) };
            let (_, deltas, relay_to) = push.read()?;
            if !self.merge_all(deltas) {
                link.repair.notify_one();
            }
            relay_to.iter().filter_map(|node| self.links.to(node)).for_each(|onward| onward.repair.notify_one());
        }
    }

    async fn take_datagrams(&self, link: &Link) -> io::Result<()> {
        loop {
            self.swim.receive(self, &link.connection.read_datagram().await?);
        }
    }
}
