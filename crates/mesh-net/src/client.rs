//! Outgoing gRPC. It owns one connection to each member that is called, and makes a new one whenever that fails.
//!
//! A failed call is returned and not logged, since its caller knows what it was for.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use hyper_util::rt::TokioIo;
use mesh_core::ids::NodeId;
use mesh_proto::peer_client::PeerClient;
use mesh_proto::{Envelope, LARGEST_MESSAGE};
use parking_lot::Mutex;
use tokio::net::TcpStream;
use tokio::sync::OnceCell;
use tokio::time::{Instant, sleep, timeout};
use tokio_rustls::client::TlsStream;
use tonic::transport::{Channel, Endpoint};
use tonic::{Code, Status};
use tracing::debug;

use crate::multiplex::Multiplexer;
use crate::shared::Shared;
use crate::tls::{self, Trust};

pub(crate) const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// A lost first packet is resent only after a second, by when a fresh try is as good.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_millis(1_500);
/// An open connection is pinged all the time. A node that tried every member while the leader was slow would otherwise
/// go on paying for each.
const CLOSED_IF_UNUSED_FOR: Duration = Duration::from_secs(10);

struct Connection {
    client: PeerClient<Channel>,
    small_calls: Multiplexer,
}

/// Empty until a connection is made. Callers that find it empty share one attempt.
type Slot = Arc<OnceCell<Arc<Connection>>>;

#[derive(Default)]
pub(crate) struct Clients(Mutex<HashMap<NodeId, Client>>);

struct Client {
    slot: Slot,
    last_used: Instant,
}

impl Clients {
    pub fn disconnect(&self, node: &NodeId) {
        self.0.lock().remove(node);
    }

    pub fn disconnect_all(&self) {
        self.0.lock().clear();
    }

    pub fn retain(&self, keep: impl Fn(&NodeId) -> bool) {
        self.0.lock().retain(|node, _| keep(node));
    }

    fn slot(&self, node: NodeId) -> Slot {
        let mut clients = self.0.lock();
        let client = clients.entry(node).or_insert_with(|| Client { slot: Slot::default(), last_used: Instant::now() });
        client.last_used = Instant::now();
        client.slot.clone()
    }

    /// Drops the `failed` connection, but not one that has replaced it.
    fn discard(&self, node: &NodeId, failed: &Slot) {
        let mut slots = self.0.lock();
        if slots.get(node).is_some_and(|client| Arc::ptr_eq(&client.slot, failed)) {
            slots.remove(node);
        }
    }
}

/// A call that is under way keeps its connection until it ends.
pub(crate) async fn close_unused(shared: Arc<Shared>) {
    loop {
        sleep(shared.host.now().until_next(CLOSED_IF_UNUSED_FOR)).await;
        let longest = CLOSED_IF_UNUSED_FOR * shared.stretch();
        shared.clients.0.lock().retain(|_, client| client.last_used.elapsed() < longest);
    }
}

/// A gRPC channel that uses `stream` and never reconnects. Its pings wait at least `patience` for their answer.
pub(crate) async fn channel_over(stream: TlsStream<TcpStream>, patience: Duration) -> io::Result<Channel> {
    let mut stream = Some(TokioIo::new(stream));
    let connect_once = tower::service_fn(move |_| {
        std::future::ready(stream.take().ok_or_else(|| io::Error::other("the connection closed")))
    });

    // The pings end a connection to a machine that vanished without closing it.
    let endpoint = Endpoint::from_static("http://peer")
        .http2_keep_alive_interval(Duration::from_secs(2))
        .keep_alive_timeout(patience.max(Duration::from_secs(3)))
        .keep_alive_while_idle(true);
    endpoint.connect_with_connector(connect_once).await.map_err(io::Error::other)
}

impl Shared {
    pub async fn call(self: &Arc<Self>, to: NodeId, body: Vec<u8>, apart: bool) -> io::Result<Vec<u8>> {
        let (slot, connection) = self.connection_to(to).await?;
        let envelope = Envelope { instance: self.instance, body };
        let reply = if apart {
            // Boxed, since it would make every caller's future several times larger.
            Box::pin(connection.client.clone().call(envelope)).await.map(|reply| reply.into_inner().body)
        } else {
            connection.small_calls.call(envelope).await
        };

        reply.map_err(|status| {
            self.react_to_failure(to, &slot, &status);
            io::Error::other(status.message().to_owned())
        })
    }

    pub async fn fetch_log(self: &Arc<Self>, to: NodeId, body: Vec<u8>) -> io::Result<Vec<u8>> {
        let (slot, connection) = self.connection_to(to).await?;
        match connection.client.clone().fetch_log(Envelope { instance: self.instance, body }).await {
            Ok(reply) => Ok(reply.into_inner().body),
            Err(status) if status.code() == Code::Unimplemented => Err(io::ErrorKind::Unsupported.into()),
            Err(status) => {
                self.react_to_failure(to, &slot, &status);
                Err(io::Error::other(status.message().to_owned()))
            }
        }
    }

    async fn connection_to(self: &Arc<Self>, to: NodeId) -> io::Result<(Slot, Arc<Connection>)> {
        if !self.host.is_member(&to) {
            return Err(io::Error::other("not a member"));
        }
        let slot = self.clients.slot(to);
        let connection = match slot.get() {
            Some(connection) => connection.clone(),
            // On a task of its own, since on a slow link a handshake takes longer than a heartbeat waits.
            None => tokio::spawn(self.clone().fill_slot(to, slot.clone())).await??,
        };
        Ok((slot, connection))
    }

    fn react_to_failure(&self, peer: NodeId, slot: &Slot, status: &Status) {
        match status.code() {
            Code::AlreadyExists => self.host.found_to_be_a_clone(),
            // Only this call failed, and the connection is sound.
            Code::FailedPrecondition => {}
            code => {
                debug!(%peer, ?code, error = status.message(), "dropping a gRPC connection; the next call makes another");
                self.clients.discard(&peer, slot);
            }
        }
    }

    async fn fill_slot(self: Arc<Self>, peer: NodeId, slot: Slot) -> io::Result<Arc<Connection>> {
        let connecting = timeout(CONNECT_TIMEOUT * self.stretch(), slot.get_or_try_init(|| self.connect(peer)));
        let connection = connecting.await.unwrap_or_else(|late| Err(late.into()));
        // The caller may have given up by now, so this failure is logged here.
        connection.inspect_err(|error| debug!(%peer, error = error.to_string(), "no gRPC connection was made")).cloned()
    }

    async fn connect(&self, peer: NodeId) -> io::Result<Arc<Connection>> {
        let config = tls::client(&self.identity, tls::GRPC, Trust::new(move |key, _| key == peer))?;
        let addresses = self.addresses_to_call(&peer);
        let stream = tls::connect_any(config, &self.server_name, addresses, HANDSHAKE_TIMEOUT * self.stretch()).await?;

        let client =
            PeerClient::new(channel_over(stream, self.patience()).await?).max_decoding_message_size(LARGEST_MESSAGE);
        let (small_calls, driver) = Multiplexer::open(client.clone());
        self.spawn(driver);
        Ok(Arc::new(Connection { client, small_calls }))
    }
}
