//! The ledger, replicated: openraft among the voters, a feed for everyone else, and the leases on both ends.
//!
//! The disk, the network and the clock come in as traits, so the simulation runs this very code.

mod deprecated;
mod disk;
mod disputes;
mod expiry;
mod feed;
mod halt;
mod hint;
mod holder;
mod letters;
mod marks;
mod messages;
mod proposer;
mod raft;
mod raising;
mod redb_disk;
mod releases;
mod replica;
mod replicated;
mod reseating;
mod responder;
mod seat;
mod status;
mod wal;
mod world;

#[allow(deprecated)]
pub use self::deprecated::{Lane, Mark};
pub use self::disk::{Disk, Table, Write};
pub use self::halt::Halt;
pub use self::holder::Released;
pub use self::marks::Watermark;
pub use self::proposer::NoLeader;
pub use self::raising::NotRaised;
pub use self::redb_disk::{FORMAT, RedbDisk};
pub use self::replicated::{Options, Replicated, Snapshot};
pub use self::world::{CallError, CallStream, Surroundings, Transport};
