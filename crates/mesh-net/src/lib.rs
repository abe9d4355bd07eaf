//! How nodes find, trust and reach each other: keys, TLS, invites, mDNS, gRPC over TCP, and gossip over QUIC.

mod calls;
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

pub use self::discovery::{Discovery, Sighting};
pub use self::door::{Expected, knock};
pub use self::fleet::Fleet;
pub use self::host::{Host, Stranger};
pub use self::identity::Identity;
pub use self::invite::Token;
pub use self::network::{Config, Network, Sockets, resolve};
