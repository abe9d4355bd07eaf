//! How nodes find, trust and reach each other: keys, TLS, invites, mDNS, gRPC over TCP, and gossip over QUIC.

mod calls;
mod deprecated;
mod dialer;
mod discovery;
mod door;
mod fleet;
pub mod frames;
mod handshakes;
mod host;
mod identity;
mod invite;
mod links;
mod listener;
mod network;
mod repair;
mod swim;
mod talk;
mod tls;

#[allow(deprecated)]
pub use self::deprecated::{Expected, Sighting};
pub use self::discovery::{DiscoveredNode, Discovery};
pub use self::door::{ExpectedPeer, knock};
pub use self::fleet::Fleet;
pub use self::host::{Host, Stranger};
pub use self::identity::Identity;
pub use self::invite::Token;
pub use self::network::{Config, Network, Sockets, resolve};
