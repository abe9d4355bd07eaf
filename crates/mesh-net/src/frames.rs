//! Length-prefixed gossip frames on a stream.
//!
//! A frame is bounded in size, and one of an unknown kind is skipped, so that later versions can add kinds.

use std::io;

use mesh_proto::Frame;
pub use mesh_proto::frame::Kind;
use prost::Message;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

/// Room for one node's whole state at the limit of live claims.
pub const LARGEST_FRAME: u32 = 96 << 20;

pub async fn write(stream: &mut (impl AsyncWrite + Unpin), kind: Kind) -> io::Result<()> {
    let frame = Frame { kind: Some(kind) };
    let length = u32::try_from(frame.encoded_len()).map_err(io::Error::other)?;
    let mut bytes = length.to_be_bytes().to_vec();
    frame.encode(&mut bytes)?;
    stream.write_all(&bytes).await
}

/// The next frame of a kind that this build knows. Those of a later version are passed over.
pub async fn read(stream: &mut (impl AsyncRead + Unpin)) -> io::Result<Kind> {
    loop {
        if let Some(kind) = read_any(stream).await?.kind {
            return Ok(kind);
        }
    }
}

/// Memory grows with the bytes that arrive, never with the length that is announced.
async fn read_any(stream: &mut (impl AsyncRead + Unpin)) -> io::Result<Frame> {
    let length = stream.read_u32().await?;
    if length > LARGEST_FRAME {
        return Err(io::Error::new(io::ErrorKind::InvalidData, "an oversized gossip frame"));
    }
    let mut bytes = Vec::new();
    if stream.take(length.into()).read_to_end(&mut bytes).await? < length as usize {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    Ok(Frame::decode(bytes.as_slice())?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn an_oversized_frame_is_refused_before_any_of_it_is_read() {
        let header = (LARGEST_FRAME + 1).to_be_bytes();
        let mut endless = header.as_slice().chain(tokio::io::repeat(0).take(1 << 40));
        assert_eq!(read(&mut endless).await.unwrap_err().to_string(), "an oversized gossip frame");
        assert_eq!(endless.into_inner().1.limit(), 1 << 40);
    }

    #[tokio::test]
    async fn a_frame_of_an_unknown_kind_is_passed_over() {
        let field_15_of_two_bytes = [15 << 3 | 2, 2, 7, 7];
        let mut bytes = [4_u32.to_be_bytes(), field_15_of_two_bytes].concat();
        write(&mut bytes, Kind::Ping(mesh_proto::Ping {})).await.unwrap();
        assert_eq!(read(&mut bytes.as_slice()).await.unwrap(), Kind::Ping(mesh_proto::Ping {}));
    }

    #[tokio::test]
    async fn a_frame_that_ends_early_is_an_error_and_not_a_shorter_frame() {
        let mut bytes = Vec::new();
        write(&mut bytes, Kind::Compare(mesh_proto::Compare { digest_hash: vec![1; 32], tip: Vec::new() }))
            .await
            .unwrap();
        assert!(read(&mut bytes.as_slice()).await.is_ok());
        assert_eq!(read(&mut &bytes[..bytes.len() - 1]).await.unwrap_err().kind(), io::ErrorKind::UnexpectedEof);
    }
}
