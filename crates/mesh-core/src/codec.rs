//! The encoding of every stored and peer-to-peer value: MessagePack with field names, so fields can be added.

use serde::Serialize;
use serde::de::DeserializeOwned;

/// Room for a claim or an event, which would otherwise grow in five steps.
const USUAL_BYTES: usize = 512;

#[derive(Debug, thiserror::Error)]
#[error("undecodable data: {0}")]
pub struct DecodeError(#[from] rmp_serde::decode::Error);

impl From<DecodeError> for std::io::Error {
    fn from(error: DecodeError) -> Self {
        Self::new(std::io::ErrorKind::InvalidData, error)
    }
}

pub fn encode<T: Serialize + ?Sized>(value: &T) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(USUAL_BYTES);
    rmp_serde::encode::write_named(&mut bytes, value).expect("derived types always encode into memory");
    bytes
}

/// Whether [`encode`] would give more than `limit` bytes. It encodes no further than that.
pub fn is_larger<T: Serialize + ?Sized>(value: &T, limit: usize) -> bool {
    rmp_serde::encode::write_named(&mut vec![0; limit].as_mut_slice(), value).is_err()
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, DecodeError> {
    Ok(rmp_serde::from_slice(bytes)?)
}
