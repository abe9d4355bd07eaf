//! The ledger, replicated: openraft among the voters, a feed for everyone else, and the leases on both ends.
//!
//! The disk, the network and the clock come in as traits, so the simulation runs this very code.
//!
//! A command goes from [`Replicated`] to `proposer`, which finds the leader through `rpc`. The leader's `raft` commits
//! it, and every node applies it to its `replica`: a voter from Raft, any other member from the `feed`.

mod changes;
mod deprecated;
mod disk;
mod expiry;
mod feed;
mod forks;
mod halt;
mod hint;
mod holder;
mod leader_transfer;
mod ordered_disk;
mod proposer;
mod raft;
mod raising;
mod redb_disk;
mod replica;
mod replicated;
mod requests;
mod rpc;
mod runner;
mod saving;
mod shared;
mod sleep;
mod status;
mod surroundings;
mod transport;
mod voter_changes;
mod wal;
mod watermarks;

#[allow(deprecated)]
pub use self::deprecated::{Lane, Mark};
pub use self::disk::{Disk, Table, Write};
pub use self::halt::Halt;
pub use self::holder::Released;
pub use self::proposer::NoLeader;
pub use self::raising::NotRaised;
pub use self::redb_disk::{FORMAT, RedbDisk};
pub use self::replicated::{Options, Replicated};
pub use self::shared::Snapshot;
pub use self::surroundings::Surroundings;
pub use self::transport::{CallError, CallStream, Transport};
pub use self::watermarks::Watermark;
