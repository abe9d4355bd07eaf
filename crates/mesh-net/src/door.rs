//! The one thing that a node outside the mesh may do: knock.

use std::io;
use std::net::SocketAddr;

use mesh_core::ids::NodeId;
use mesh_proto::door_client::DoorClient;
use mesh_proto::{Envelope, LARGEST_MESSAGE};

use crate::fleet::Fleet;
use crate::identity::Identity;
use crate::tls::{self, Trust};

/// Who must be behind the door. It is checked before anything is sent.
#[derive(Clone)]
pub enum ExpectedPeer {
    Key(NodeId),
    CertifiedBy(Fleet),
}

pub async fn knock(
    identity: &Identity,
    expected: ExpectedPeer,
    addresses: Vec<SocketAddr>,
    request: Vec<u8>,
) -> io::Result<Vec<u8>> {
    let me = identity.id();
    let trust = Trust::new(move |key, chain| match &expected {
        ExpectedPeer::Key(pinned) => key == *pinned,
        ExpectedPeer::CertifiedBy(fleet) => key != me && fleet.verify(chain).is_ok(),
    });
    let connecting = tls::connect_any(tls::client(identity, tls::GRPC, trust)?, tls::DOOR, addresses);
    let stream = tokio::time::timeout(crate::calls::CONNECT_TIMEOUT, connecting).await??;
    let mut door =
        DoorClient::new(crate::calls::channel_over(stream).await?).max_decoding_message_size(LARGEST_MESSAGE);
    let reply = door.knock(Envelope { instance: 0, body: request }).await;
    Ok(reply.map_err(|status| io::Error::other(status.message().to_owned()))?.into_inner().body)
}
