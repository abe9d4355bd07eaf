//! Accepts TCP connections. The TLS server name decides whether one gets the members' service or the door.
//!
//! A stranger's connection counts as a handshake for as long as it lasts, so strangers share one bound. A member has
//! a bound of its own, and loses its connections when it is removed.

use std::collections::{HashMap, VecDeque};
use std::io;
use std::sync::Arc;
use std::time::Duration;

use hyper::server::conn::http2;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use mesh_core::ids::NodeId;
use mesh_os::descriptors::Budget;
use mesh_proto::LARGEST_MESSAGE;
use mesh_proto::door_server::DoorServer;
use mesh_proto::peer_server::PeerServer;
use parking_lot::Mutex;
use rustls::ServerConfig;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::oneshot;
use tokio::time::sleep;
use tokio_rustls::LazyConfigAcceptor;
use tokio_rustls::server::TlsStream;
use tracing::{debug, warn};

use crate::handshakes::Handshakes;
use crate::identity::key_of;
use crate::services::{DoorService, PeerService};
use crate::shared::Shared;
use crate::tls::{self, Trust};

const LARGEST_KNOCK: usize = 16 << 10;
/// A member uses one connection. The others are old ones that it has replaced, or those of a copy of its key.
const CONNECTIONS_PER_MEMBER: usize = 4;
const RETRY_ACCEPT_AFTER: Duration = Duration::from_millis(50);

pub(crate) struct Listener {
    shared: Arc<Shared>,
    member_tls: Arc<ServerConfig>,
    door_tls: Arc<ServerConfig>,
    /// Each member's open connections, oldest first. Dropping a sender closes its connection.
    connections: Mutex<HashMap<NodeId, VecDeque<oneshot::Sender<()>>>>,
}

impl Listener {
    pub fn new(shared: Arc<Shared>) -> io::Result<Arc<Self>> {
        Ok(Arc::new(Self {
            member_tls: tls::server(&shared.identity, &shared.server_name, tls::GRPC, shared.trust_members())?,
            door_tls: tls::server(&shared.identity, tls::DOOR, tls::GRPC, Trust::new(|_, _| true))?,
            connections: Mutex::default(),
            shared,
        }))
    }

    pub async fn listen(self: Arc<Self>, socket: TcpListener) {
        let most_strangers = Budget::current().strangers;
        let mut handshakes = Handshakes::new("tcp");
        let mut has_warned = false;
        loop {
            match socket.accept().await {
                Ok((tcp, address)) => {
                    handshakes.make_room(most_strangers).await;
                    handshakes.start(address, self.clone().receive(tcp));
                }
                // Most likely the process is out of file descriptors, which passes.
                Err(error) => {
                    if std::mem::replace(&mut has_warned, true) {
                        debug!(%error, "a connection was not accepted");
                    } else {
                        warn!(%error, "a connection was not accepted; repeats are logged at debug level");
                    }
                    sleep(RETRY_ACCEPT_AFTER).await;
                }
            }
        }
    }

    async fn receive(self: Arc<Self>, tcp: TcpStream) -> io::Result<()> {
        tcp.set_nodelay(true)?;
        let handshake = LazyConfigAcceptor::new(rustls::server::Acceptor::default(), tcp).await?;
        let is_for_door = handshake.client_hello().server_name() == Some(tls::DOOR);
        let config = if is_for_door { &self.door_tls } else { &self.member_tls };
        let stream = handshake.into_stream(config.clone()).await?;

        let chain = stream.get_ref().1.peer_certificates().unwrap_or_default();
        let peer = chain.first().and_then(key_of).ok_or_else(|| io::Error::other("no key"))?;
        if is_for_door {
            let service = DoorService::new(self.shared.clone(), peer, chain);
            return serve_door(service, stream).await;
        }

        self.shared.spawn(self.clone().serve_member(peer, stream));
        Ok(())
    }

    async fn serve_member(self: Arc<Self>, peer: NodeId, stream: TlsStream<TcpStream>) {
        let service = PeerServer::new(PeerService { shared: self.shared.clone(), peer });
        let service = TowerToHyperService::new(service.max_decoding_message_size(LARGEST_MESSAGE));
        let mut http = http2::Builder::new(TokioExecutor::new());
        http.timer(TokioTimer::new()).keep_alive_interval(Duration::from_secs(20)).max_concurrent_streams(1_024);

        let cause = tokio::select! {
            served = http.serve_connection(TokioIo::new(stream), service) => match served {
                Ok(()) => "the member closed it".to_owned(),
                Err(error) => format!("{error:?}"),
            },
            _ = self.add_connection(peer) => "newer ones replaced it".to_owned(),
            () = self.shared.until_removed(peer) => "the member was removed".to_owned(),
        };
        debug!(%peer, cause, "an incoming gRPC connection ended");
    }

    /// The receiver wakes when this connection must give way to newer ones.
    fn add_connection(&self, member: NodeId) -> oneshot::Receiver<()> {
        let mut connections = self.connections.lock();
        connections.retain(|_, open| {
            open.retain(|connection| !connection.is_closed());
            !open.is_empty()
        });

        let open = connections.entry(member).or_default();
        if open.len() == CONNECTIONS_PER_MEMBER {
            open.pop_front();
        }
        let (sender, replaced) = oneshot::channel();
        open.push_back(sender);
        replaced
    }
}

async fn serve_door(service: DoorService, stream: TlsStream<TcpStream>) -> io::Result<()> {
    let service = TowerToHyperService::new(DoorServer::new(service).max_decoding_message_size(LARGEST_KNOCK));
    let mut http = http2::Builder::new(TokioExecutor::new());
    http.max_concurrent_streams(1).initial_connection_window_size(64 << 10);
    http.serve_connection(TokioIo::new(stream), service).await.map_err(io::Error::other)
}
