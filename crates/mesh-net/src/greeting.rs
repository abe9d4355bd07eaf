//! Turns a QUIC connection into a link, and serves that link until it ends.
//!
//! No link is made to a node that is not a member, that has another history, or whose key another running process
//! already uses.

use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use mesh_core::gossip::Version;
use mesh_core::ids::NodeId;
use mesh_proto::{Hello, MalformedFrame};
use quinn::{Connection, ConnectionError, Endpoint, RecvStream, SendStream, VarInt};
use rustls::pki_types::CertificateDer;
use tokio::sync::Notify;
use tracing::{debug, info, warn};

use crate::frames::{self, Kind};
use crate::handshakes::Handshakes;
use crate::identity::key_of;
use crate::links::Link;
use crate::shared::Shared;

/// QUIC's close code for a second process with a member's key.
const CLOSED_AS_CLONE: VarInt = VarInt::from_u32(1);
/// How long the process that already uses a key has to show that it still runs.
const CLONE_CHECK_TIMEOUT: Duration = Duration::from_millis(700);

/// What an exchange of hellos leaves behind.
struct Greeted {
    outgoing_pushes: SendStream,
    incoming_pushes: RecvStream,
    their_instance: u64,
    /// How much of this node's records the peer has.
    their_version: Version,
    takes_parts: bool,
}

pub(crate) async fn accept_links(shared: Arc<Shared>, endpoint: Endpoint) {
    let mut handshakes = Handshakes::new("quic");
    while let Some(incoming) = endpoint.accept().await {
        let address = incoming.remote_address();
        // Under load, a peer must first prove its address, so that forged packets hold nothing open.
        if handshakes.is_busy() && !incoming.remote_address_validated() {
            if let Err(error) = incoming.retry() {
                debug!(%address, %error, "a peer could not be asked to prove its address");
            }
            continue;
        }

        let shared = shared.clone();
        handshakes.start(address, async move { shared.open_link(incoming.await?, false).await });
    }
}

impl Shared {
    /// Whether `node`'s key is in use by a process other than `instance`, which still answers.
    pub async fn is_clone(&self, node: NodeId, instance: u64) -> bool {
        if node == self.identity.id() {
            return instance != self.instance;
        }
        let Some(earlier) = self.links.to(&node).filter(|link| link.instance != instance) else { return false };

        let still_runs = earlier.ping(CLONE_CHECK_TIMEOUT).await;
        if !still_runs {
            self.links.close_where(&node, |link| link.instance == earlier.instance);
        }
        still_runs
    }

    /// A rejected client still sees its handshake succeed, so a link counts only once both ends have said hello.
    pub async fn open_link(self: &Arc<Self>, connection: Connection, is_outgoing: bool) -> io::Result<()> {
        let node = key_of_peer(&connection).ok_or_else(|| io::Error::other("no key"))?;
        let greeted = self.exchange_hellos(node, &connection).await;
        let greeted = greeted.inspect_err(|_| self.check_close_code(&connection))?;

        let instance = greeted.their_instance;
        if self.is_clone(node, instance).await {
            warn!(peer = %node, address = %connection.remote_address(), "refused a second machine with a member's key");
            connection.close(CLOSED_AS_CLONE, b"another machine is running with this key");
            return Err(io::Error::other("a clone"));
        }

        // A gRPC connection from before this link may lead to a process that is gone.
        if self.links.to(&node).is_none_or(|old| old.instance != instance) {
            self.clients.disconnect(&node);
        }
        let link = Arc::new(Link {
            node,
            connection,
            instance,
            is_outgoing,
            takes_parts: greeted.takes_parts,
            is_pushing_backlog: AtomicBool::new(false),
            repair_wanted: Notify::new(),
            check_wanted: Notify::new(),
        });
        self.links.add(&link);

        // After `add`, so that a removal either finds the link or is seen here.
        if !self.host.is_member(&node) {
            self.links.close(&node);
            return Err(io::Error::other("not a member"));
        }

        info!(peer = %node, address = %link.address(), is_outgoing, "a link opened");
        self.swim.announce_to(self, node);
        link.request_repair();
        self.spawn(self.clone().serve_link(link, greeted));
        Ok(())
    }

    async fn exchange_hellos(&self, node: NodeId, connection: &Connection) -> io::Result<Greeted> {
        let mut outgoing_pushes = connection.open_uni().await?;
        let yours = mesh_proto::Version::of(&node, self.host.gossip().version(&node));
        let hello = Hello { instance: self.instance, yours: Some(yours), tip: self.host.tip(), takes_parts: true };
        frames::write(&mut outgoing_pushes, Kind::Hello(hello)).await?;

        let mut incoming_pushes = connection.accept_uni().await?;
        let Kind::Hello(theirs) = frames::read(&mut incoming_pushes).await? else {
            return Err(MalformedFrame.into());
        };
        if self.host.is_forked_from(node, &theirs.tip) {
            return Err(io::Error::other("its ledger has another history"));
        }

        let (_, their_version) = theirs.yours.ok_or(MalformedFrame)?.read()?;
        let Hello { instance: their_instance, takes_parts, .. } = theirs;
        Ok(Greeted { outgoing_pushes, incoming_pushes, their_instance, their_version, takes_parts })
    }

    /// Tells the host if the peer closed the connection because this node is a clone.
    fn check_close_code(&self, connection: &Connection) {
        if let Some(ConnectionError::ApplicationClosed(close)) = connection.close_reason()
            && close.error_code == CLOSED_AS_CLONE
        {
            self.host.found_to_be_a_clone();
        }
    }

    async fn check_when_doubted(&self, link: &Link) -> io::Result<Infallible> {
        loop {
            link.check_wanted.notified().await;
            if !link.shows_life(self.patience() * self.stretch()).await {
                self.clients.disconnect(&link.node);
                return Err(io::Error::new(io::ErrorKind::TimedOut, "nothing arrives on it"));
            }
        }
    }

    async fn serve_link(self: Arc<Self>, link: Arc<Link>, greeted: Greeted) {
        let Err(error) = tokio::select! {
            ended = self.send_pushes(&link, greeted.outgoing_pushes, greeted.their_version) => ended,
            ended = self.receive_pushes(&link, greeted.incoming_pushes) => ended,
            ended = self.swim.receive_from(&self, &link) => ended,
            ended = self.answer_repairs(&link) => ended,
            ended = self.ask_for_repairs(&link) => ended,
            ended = self.check_when_doubted(&link) => ended,
        };
        // A stream only says that its connection was lost, and the connection says why.
        let cause = link.connection.close_reason().map_or_else(|| error.to_string(), |reason| reason.to_string());
        info!(peer = %link.node, address = %link.address(), cause, "a link ended");

        self.check_close_code(&link.connection);
        self.links.close_where(&link.node, |known| Arc::ptr_eq(known, &link));
        self.wake_dialer.notify_one();
    }
}

fn key_of_peer(connection: &Connection) -> Option<NodeId> {
    let chain = connection.peer_identity()?.downcast::<Vec<CertificateDer<'static>>>().ok()?;
    key_of(chain.first()?)
}
