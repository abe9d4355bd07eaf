//! The two gRPC services on the port: `Peer` for members, and `Door` for anyone with a key.
//!
//! Membership is checked on every call, since a connection can outlast it. The status code tells the caller whether
//! only its call failed (`FailedPrecondition`) or it was refused itself.

use std::io;
use std::sync::Arc;

use futures_util::stream::BoxStream;
use mesh_core::ids::NodeId;
use mesh_proto::door_server::Door;
use mesh_proto::peer_server::Peer;
use mesh_proto::{Envelope, Turn};
use rustls::pki_types::CertificateDer;
use tonic::{Request, Response, Status, Streaming};
use tracing::debug;

use crate::host::Stranger;
use crate::multiplex;
use crate::shared::Shared;

/// Serves one member's connection.
#[derive(Clone)]
pub(crate) struct PeerService {
    pub shared: Arc<Shared>,
    pub peer: NodeId,
}

impl PeerService {
    async fn answer(self, call: Envelope) -> Result<Envelope, Status> {
        self.admit(&call).await?;
        let body = self.shared.host.answer(self.peer, call.body).await;
        reply(&self.shared, self.peer, body)
    }

    async fn admit(&self, call: &Envelope) -> Result<(), Status> {
        let Self { shared, peer } = self;
        if !shared.host.is_member(peer) {
            debug!(%peer, "refused a call from a node that is not a member");
            return Err(Status::permission_denied("not a member"));
        }
        if shared.is_clone(*peer, call.instance).await {
            debug!(%peer, "refused a call from a second machine with a member's key");
            return Err(Status::already_exists("another machine is running with this key"));
        }
        Ok(())
    }
}

#[tonic::async_trait]
impl Peer for PeerService {
    type TalkStream = BoxStream<'static, Result<Turn, Status>>;

    async fn call(&self, request: Request<Envelope>) -> Result<Response<Envelope>, Status> {
        self.clone().answer(request.into_inner()).await.map(Response::new)
    }

    async fn fetch_log(&self, request: Request<Envelope>) -> Result<Response<Envelope>, Status> {
        let call = request.into_inner();
        self.admit(&call).await?;
        let body = self.shared.host.answer_log_request(self.peer, call.body).await;
        reply(&self.shared, self.peer, body).map(Response::new)
    }

    async fn talk(&self, request: Request<Streaming<Turn>>) -> Result<Response<Self::TalkStream>, Status> {
        let service = self.clone();
        let replies = multiplex::serve(request.into_inner(), move |call| service.clone().answer(call));
        Ok(Response::new(Box::pin(replies)))
    }
}

/// Serves one stranger's connection.
pub(crate) struct DoorService {
    shared: Arc<Shared>,
    peer: NodeId,
    is_certified: bool,
}

impl DoorService {
    pub fn new(shared: Arc<Shared>, peer: NodeId, chain: &[CertificateDer<'_>]) -> Self {
        let verdict = shared.fleet.as_ref().map(|fleet| fleet.verify(chain));
        if let Some(Err(error)) = &verdict {
            debug!(%peer, error = error.to_string(), "a node at the door has no certificate of the fleet");
        }
        Self { shared, peer, is_certified: matches!(verdict, Some(Ok(()))) }
    }
}

#[tonic::async_trait]
impl Door for DoorService {
    async fn knock(&self, request: Request<Envelope>) -> Result<Response<Envelope>, Status> {
        let stranger = Stranger { key: self.peer, is_certified: self.is_certified };
        let body = self.shared.host.answer_door(stranger, request.into_inner().body).await;
        reply(&self.shared, self.peer, body).map(Response::new)
    }
}

fn reply(shared: &Shared, peer: NodeId, body: io::Result<Vec<u8>>) -> Result<Envelope, Status> {
    match body {
        Ok(body) => Ok(Envelope { instance: shared.instance, body }),
        Err(error) => {
            // Only the kind, since the text of a decoding error can quote the request.
            debug!(%peer, error = %error.kind(), "an incoming call failed");
            Err(Status::failed_precondition(error.to_string()))
        }
    }
}
