//! Pushes this node's changed records down each link at once, and merges what members push.
//!
//! Each push continues from the last on its link, so a slow peer gets fewer and larger ones and holds up nobody.

use std::convert::Infallible;
use std::io;

use mesh_core::gossip::{Digest, Version};
use mesh_core::ids::NodeId;
use mesh_proto::{Exchange, MalformedFrame};
use quinn::{RecvStream, SendStream};

use crate::frames::{self, Kind};
use crate::links::Link;
use crate::shared::Shared;

/// About this many peers are asked to pass a change on to a member that this node has no link to.
const RELAYS: usize = 4;

impl Shared {
    /// `sent` is how much of this node's records the peer already has.
    pub async fn send_pushes(&self, link: &Link, mut stream: SendStream, mut sent: Version) -> io::Result<Infallible> {
        let me = self.identity.id();
        let mut changed = self.own_records_changed.subscribe();
        self.host.gossip().hear(me, sent);
        loop {
            let delta = self.host.gossip().delta(&me, sent);
            if let Some(delta) = delta {
                sent = delta.version;
                let push = Exchange::new(&Digest::new(), vec![delta], &self.to_relay_through(link));
                frames::write(&mut stream, Kind::Exchange(push)).await?;
            }
            changed.changed().await.map_err(io::Error::other)?;
        }
    }

    /// The reachable members without a link, if `link` is drawn as one of the relays.
    fn to_relay_through(&self, link: &Link) -> Vec<NodeId> {
        let linked = self.links.count();
        if self.swim.reachable_count() <= linked || rand::random_range(0..linked.max(1)) >= RELAYS {
            return Vec::new();
        }
        self.swim.reachable().into_iter().filter(|node| *node != link.node && self.links.to(node).is_none()).collect()
    }

    pub async fn receive_pushes(&self, link: &Link, mut stream: RecvStream) -> io::Result<Infallible> {
        loop {
            let Kind::Exchange(push) = frames::read(&mut stream).await? else { return Err(MalformedFrame.into()) };
            let (_, deltas, relay_to) = push.read()?;
            if !self.merge_all(deltas) {
                link.request_repair();
            }

            // A repair gives them whatever they lack, which now includes this push.
            for node in &relay_to {
                self.links.request_repair(node);
            }
        }
    }
}
