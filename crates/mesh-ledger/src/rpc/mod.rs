//! Calls between members' ledgers.
//!
//! Every call and every reply travels in an envelope, and its body counts for nothing until `envelope` has checked it.

mod client;
mod envelope;
mod messages;
mod pieces;
mod server;

pub(crate) use self::envelope::Peers;
pub(crate) use self::messages::{Call, LeaderRequest, Reply, Update};
pub(crate) use self::pieces::{Transfers, sweep_transfers};

const HALTED: &str = "this node has stopped taking part";

#[cfg(test)]
mod tests {
    use mesh_core::codec;
    use mesh_core::ledger::Ledger;
    use serde::Serialize;
    use serde::de::DeserializeOwned;

    use super::envelope::Envelope;
    use super::*;
    use crate::holder::Reason;

    fn encode_again<T: Serialize + DeserializeOwned>(bytes: &[u8]) -> Vec<u8> {
        codec::encode(&codec::decode::<T>(bytes).unwrap())
    }

    /// Names of fields and variants are encoded, so renaming one in the code would cut off released nodes and folders.
    ///
    /// Each line of the fixture is a kind and a value in hex. It has every variant of every message and log entry.
    #[test]
    fn what_released_nodes_send_and_store_is_encoded_as_before() {
        for line in include_str!("../../tests/encodings.txt").lines() {
            let (kind, hex) = line.split_once(' ').unwrap();
            let byte_at = |at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap();
            let bytes: Vec<_> = (0..hex.len()).step_by(2).map(byte_at).collect();

            let again = match kind {
                "call" => encode_again::<Call>(&bytes),
                "reply" => encode_again::<Reply>(&bytes),
                "envelope" => encode_again::<Envelope<Call>>(&bytes),
                "reasons" => encode_again::<Vec<Reason>>(&bytes),
                "ledger" => encode_again::<Ledger>(&bytes),
                _ => panic!("an unknown kind: {kind}"),
            };
            assert_eq!(again, bytes, "{line}");
        }
    }
}
