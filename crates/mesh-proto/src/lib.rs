//! The wire API, generated from `proto/`, and its conversions to the rules' own types.
//!
//! The local messages are also the documents that `--json` prints.

mod conflicts;
mod deprecated;
mod frames;
mod landing;
mod outcomes;
mod requests;
mod tasks;
pub mod views;

#[allow(clippy::large_enum_variant)]
mod generated {
    tonic::include_proto!("meshctl.v1");
}

pub use self::frames::MalformedFrame;
pub use self::generated::*;
pub use self::requests::{problem_of, status_of};

/// Describes the local API, for gRPC reflection.
pub const LOCAL_DESCRIPTOR: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/local.bin"));

/// The largest gRPC message between trusted ends: a ledger or a board at the limit of live claims.
pub const LARGEST_MESSAGE: usize = 512 << 20;
