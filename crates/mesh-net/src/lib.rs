//! How nodes find, trust and reach each other: keys, TLS, invites, mDNS, gRPC over TCP, and gossip over QUIC.
//!
//! Anything that a stranger can cause is logged at debug level only, so that none can fill the log. Text that came
//! from a peer is logged as a string field, which is escaped.

mod client;
mod deprecated;
mod dialer;
mod discovery;
mod door;
mod exchange;
mod fleet;
pub mod frames;
mod greeting;
mod handshakes;
mod host;
mod identity;
mod invite;
mod links;
mod listener;
mod multiplex;
mod network;
mod push;
mod repair;
mod services;
mod shared;
mod sockets;
mod strain;
mod swim;
mod tls;

#[allow(deprecated)]
pub use self::deprecated::{Expected, Sighting};
pub use self::discovery::{DiscoveredNode, Discovery};
pub use self::door::{ExpectedPeer, knock};
pub use self::fleet::Fleet;
pub use self::host::{Host, Stranger};
pub use self::identity::Identity;
pub use self::invite::Token;
pub use self::network::{Config, Network};
pub use self::sockets::{Sockets, resolve};
pub use self::tls::provider as crypto_provider;
