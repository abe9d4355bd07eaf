//! Outgoing gRPC: one connection to each member that is called, made anew whenever it fails.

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
use tokio_rustls::client::TlsStream;
use tonic::Code;
use tonic::transport::{Channel, Endpoint};

use crate::network::Shared;
use crate::talk::Talk;
use crate::tls::{self, Trust};

pub(crate) const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

struct Connection {
    peer: PeerClient<Channel>,
    talk: Talk,
}

type Line = Arc<OnceCell<Arc<Connection>>>;

#[derive(Default)]
pub(crate) struct Lines(Mutex<HashMap<NodeId, Line>>);

impl Lines {
    pub fn hang_up(&self, node: &NodeId) {
        self.0.lock().remove(node);
    }

    pub fn retain(&self, keep: impl Fn(&NodeId) -> bool) {
        self.0.lock().retain(|node, _| keep(node));
    }

    fn discard(&self, node: &NodeId, failed: &Line) {
        let mut lines = self.0.lock();
        if lines.get(node).is_some_and(|line| Arc::ptr_eq(line, failed)) {
            lines.remove(node);
        }
    }
}

pub(crate) async fn channel_over(stream: TlsStream<TcpStream>) -> io::Result<Channel> {
    let mut stream = Some(TokioIo::new(stream));
    let once = tower::service_fn(move |_| {
        std::future::ready(stream.take().ok_or_else(|| io::Error::other("the connection closed")))
    });
    // The pings end a connection to a machine that vanished without closing it.
    let endpoint = Endpoint::from_static("http://peer")
        .http2_keep_alive_interval(Duration::from_secs(2))
        .keep_alive_timeout(Duration::from_secs(3))
        .keep_alive_while_idle(true);
    endpoint.connect_with_connector(once).await.map_err(io::Error::other)
}

impl Shared {
    pub async fn call(self: &Arc<Self>, to: NodeId, body: Vec<u8>, apart: bool) -> io::Result<Vec<u8>> {
        if !self.host.is_member(&to) {
            return Err(io::Error::other("not a member"));
        }
        let line = self.lines.0.lock().entry(to).or_default().clone();
        let connection = match line.get() {
            Some(connection) => connection.clone(),
            // On a task of its own: on a slow link a handshake takes longer than a heartbeat waits.
            None => tokio::spawn(self.clone().connect(to, line.clone())).await??,
        };
        let envelope = Envelope { instance: self.instance, body };
        let answer = match apart {
            // Boxed, since it would make every caller's future several times larger.
            true => Box::pin(connection.peer.clone().call(envelope)).await.map(|reply| reply.into_inner().body),
            false => connection.talk.call(envelope).await,
        };
        match answer {
            Ok(reply) => Ok(reply),
            Err(status) => {
                match status.code() {
                    Code::AlreadyExists => self.host.found_to_be_a_clone(),
                    Code::FailedPrecondition => {}
                    _ => self.lines.discard(&to, &line),
                }
                Err(io::Error::other(status.message().to_owned()))
            }
        }
    }

    async fn connect(self: Arc<Self>, to: NodeId, line: Line) -> io::Result<Arc<Connection>> {
        let connecting = line.get_or_try_init(|| async {
            let config = tls::client(&self.identity, tls::GRPC, Trust::new(move |key, _| key == to))?;
            let stream = tls::connect_any(config, &self.server_name, self.addresses_to_call(&to));
            // A lost first packet is resent only after a second, by when a fresh try is as good.
            let channel = channel_over(tokio::time::timeout(CONNECT_TIMEOUT / 2, stream).await??).await?;
            let peer = PeerClient::new(channel).max_decoding_message_size(LARGEST_MESSAGE);
            let (talk, carrying) = Talk::open(peer.clone());
            self.spawn(carrying);
            Ok(Arc::new(Connection { peer, talk }))
        });
        tokio::time::timeout(CONNECT_TIMEOUT, connecting).await?.cloned()
    }
}
