//! Incoming gRPC: the peer service for members, and the door for anyone with a key.

use std::collections::{HashMap, VecDeque};
use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures_util::stream::BoxStream;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use mesh_core::ids::NodeId;
use mesh_os::descriptors::Budget;
use mesh_proto::door_server::{Door, DoorServer};
use mesh_proto::peer_server::{Peer, PeerServer};
use mesh_proto::{Envelope, LARGEST_MESSAGE, Turn};
use parking_lot::Mutex;
use rustls::ServerConfig;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::oneshot;
use tokio_rustls::LazyConfigAcceptor;
use tonic::{Request, Response, Status, Streaming};

use crate::handshakes::Handshakes;
use crate::host::Stranger;
use crate::identity::key_of;
use crate::network::Shared;
use crate::talk;
use crate::tls::{self, Trust};

const LARGEST_KNOCK: usize = 16 << 10;
/// A member uses one connection. The others are old ones that it has replaced, or those of a copy of its key.
const CONNECTIONS_PER_MEMBER: usize = 4;

/// Each member's open connections, oldest first. Dropping a sender closes its connection.
#[derive(Default)]
struct MemberConnections(Mutex<HashMap<NodeId, VecDeque<oneshot::Sender<()>>>>);

impl MemberConnections {
    /// Adds a connection. The receiver wakes when it must give way to newer ones.
    fn add(&self, member: NodeId) -> oneshot::Receiver<()> {
        let mut all = self.0.lock();
        all.retain(|_, open| {
            open.retain(|connection| !connection.is_closed());
            !open.is_empty()
        });

        let open = all.entry(member).or_default();
        if open.len() == CONNECTIONS_PER_MEMBER {
            open.pop_front();
        }
        let (sender, replaced) = oneshot::channel();
        open.push_back(sender);
        replaced
    }
}

pub(crate) async fn listen(shared: Arc<Shared>, listener: TcpListener) -> io::Result<()> {
    let members = tls::server(&shared.identity, &shared.server_name, tls::GRPC, shared.trust_members())?;
    let door = tls::server(&shared.identity, tls::DOOR, tls::GRPC, Trust::new(|_, _| true))?;
    let connections = Arc::new(MemberConnections::default());
    let most_strangers = Budget::current().strangers;
    let mut handshakes = Handshakes::default();
    loop {
        let Ok((tcp, _)) = listener.accept().await else {
            // Out of file descriptors, most likely, which passes.
            tokio::time::sleep(Duration::from_millis(50)).await;
            continue;
        };
        handshakes.make_room(most_strangers).await;
        handshakes.start(receive(shared.clone(), tcp, members.clone(), door.clone(), connections.clone()));
    }
}

async fn receive(
    shared: Arc<Shared>,
    tcp: TcpStream,
    members: Arc<ServerConfig>,
    door: Arc<ServerConfig>,
    connections: Arc<MemberConnections>,
) -> io::Result<()> {
    tcp.set_nodelay(true)?;
    let start = LazyConfigAcceptor::new(rustls::server::Acceptor::default(), tcp).await?;
    let knocks = start.client_hello().server_name() == Some(tls::DOOR);
    let stream = start.into_stream(if knocks { door } else { members }).await?;
    let chain = stream.get_ref().1.peer_certificates().unwrap_or_default();
    let key = chain.first().and_then(key_of).ok_or_else(|| io::Error::other("no key"))?;
    let mut http = hyper::server::conn::http2::Builder::new(TokioExecutor::new());
    if knocks {
        let is_certified = shared.fleet.as_ref().is_some_and(|fleet| fleet.verify(chain).is_ok());
        let service = DoorServer::new(Visit { shared, key, is_certified }).max_decoding_message_size(LARGEST_KNOCK);
        http.max_concurrent_streams(1).initial_connection_window_size(64 << 10);
        return http
            .serve_connection(TokioIo::new(stream), TowerToHyperService::new(service))
            .await
            .map_err(io::Error::other);
    }
    let service = PeerServer::new(Visit { shared: shared.clone(), key, is_certified: false });
    let service = TowerToHyperService::new(service.max_decoding_message_size(LARGEST_MESSAGE));
    http.timer(TokioTimer::new()).keep_alive_interval(Duration::from_secs(20)).max_concurrent_streams(1_024);
    let serving = http.serve_connection(TokioIo::new(stream), service);
    let removed = shared.clone().until_removed(key);
    let replaced = connections.add(key);
    shared.spawn(async move {
        tokio::select! {
            _ = serving => {}
            _ = replaced => {}
            () = removed => {}
        }
    });
    Ok(())
}

#[derive(Clone)]
struct Visit {
    shared: Arc<Shared>,
    key: NodeId,
    is_certified: bool,
}

impl Visit {
    fn reply(&self, body: io::Result<Vec<u8>>) -> Result<Envelope, Status> {
        let body = body.map_err(|error| Status::failed_precondition(error.to_string()))?;
        Ok(Envelope { instance: self.shared.instance, body })
    }

    async fn answer(self, Envelope { instance, body }: Envelope) -> Result<Envelope, Status> {
        if !self.shared.host.is_member(&self.key) {
            return Err(Status::permission_denied("not a member"));
        }
        if self.shared.is_clone(self.key, instance).await {
            return Err(Status::already_exists("another machine is running with this key"));
        }
        self.reply(self.shared.host.answer(self.key, body).await)
    }
}

#[tonic::async_trait]
impl Peer for Visit {
    type TalkStream = BoxStream<'static, Result<Turn, Status>>;

    async fn call(&self, request: Request<Envelope>) -> Result<Response<Envelope>, Status> {
        self.clone().answer(request.into_inner()).await.map(Response::new)
    }

    async fn talk(&self, request: Request<Streaming<Turn>>) -> Result<Response<Self::TalkStream>, Status> {
        let visit = self.clone();
        Ok(Response::new(Box::pin(talk::answers(request.into_inner(), move |call| visit.clone().answer(call)))))
    }
}

#[tonic::async_trait]
impl Door for Visit {
    async fn knock(&self, request: Request<Envelope>) -> Result<Response<Envelope>, Status> {
        let stranger = Stranger { key: self.key, is_certified: self.is_certified };
        self.reply(self.shared.host.answer_door(stranger, request.into_inner().body).await).map(Response::new)
    }
}
