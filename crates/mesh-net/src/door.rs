//! The client of the `Door` service, which is all that a node outside the mesh can call.
//!
//! A request may hold an invite's secret, so nothing is sent before the other end has proved who it is.

use std::io;
use std::net::SocketAddr;

use mesh_core::ids::NodeId;
use mesh_proto::door_client::DoorClient;
use mesh_proto::{Envelope, LARGEST_MESSAGE};

use crate::client::{CONNECT_TIMEOUT, channel_over};
use crate::fleet::Fleet;
use crate::identity::Identity;
use crate::tls::{self, Trust};

/// Who must answer.
#[derive(Clone)]
pub enum ExpectedPeer {
    Key(NodeId),
    CertifiedBy(Fleet),
}

/// Sends `request` to the first of `addresses` at which the `expected` node answers, and gives its reply.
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
    let stream =
        tls::connect_any(tls::client(identity, tls::GRPC, trust)?, tls::DOOR, addresses, CONNECT_TIMEOUT).await?;

    let mut door =
        DoorClient::new(channel_over(stream, CONNECT_TIMEOUT).await?).max_decoding_message_size(LARGEST_MESSAGE);
    let reply = door.knock(Envelope { instance: 0, body: request }).await;
    let reply = reply.map_err(|status| io::Error::other(status.message().to_owned()))?;
    Ok(reply.into_inner().body)
}
