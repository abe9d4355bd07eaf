//! The token that `invite` prints: a key to pin, a secret, and where the inviter was at the time.
//!
//! It ends in a checksum, so a token that was cut or mistyped is refused before anything is sent.

use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::str::FromStr;

use data_encoding::BASE32_DNSSEC as BASE32;
use mesh_core::ids::NodeId;
use mesh_core::problem::{Code, Problem};
use ring::digest::{SHA256, digest};

const PREFIX: &str = "mesh1";
const ADDRESSES: usize = 8;
const CHECK_BYTES: usize = 4;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Token {
    pub key: NodeId,
    pub secret: [u8; 16],
    pub addresses: Vec<SocketAddr>,
}

impl Token {
    pub fn new(key: NodeId, mut addresses: Vec<SocketAddr>) -> Self {
        addresses.truncate(ADDRESSES);
        Self { key, secret: rand::random(), addresses }
    }

    /// What the ledger keeps instead of the secret.
    pub fn hash_of(secret: &[u8]) -> [u8; 32] {
        let mut hash = [0; 32];
        hash.copy_from_slice(digest(&SHA256, secret).as_ref());
        hash
    }

    fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let (body, check) = bytes.split_last_chunk::<CHECK_BYTES>()?;
        let (key, rest) = body.split_first_chunk().filter(|_| Self::hash_of(body).starts_with(check))?;
        let (secret, mut rest) = rest.split_first_chunk()?;

        let mut addresses = Vec::new();
        while let Some((family, after)) = rest.split_first() {
            let (ip, after) = match family {
                4 => after.split_first_chunk::<4>().map(|(ip, after)| (IpAddr::from(*ip), after))?,
                6 => after.split_first_chunk::<16>().map(|(ip, after)| (IpAddr::from(*ip), after))?,
                _ => return None,
            };
            let (port, after) = after.split_first_chunk()?;
            addresses.push(SocketAddr::new(ip, u16::from_be_bytes(*port)));
            rest = after;
        }
        (addresses.len() <= ADDRESSES).then_some(Self { key: NodeId(*key), secret: *secret, addresses })
    }
}

impl fmt::Display for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut bytes = [&self.key.0[..], &self.secret].concat();
        for address in &self.addresses {
            match address.ip() {
                IpAddr::V4(ip) => bytes.extend([4].into_iter().chain(ip.octets())),
                IpAddr::V6(ip) => bytes.extend([6].into_iter().chain(ip.octets())),
            }
            bytes.extend(address.port().to_be_bytes());
        }
        bytes.extend_from_slice(&Self::hash_of(&bytes)[..CHECK_BYTES]);
        write!(f, "{PREFIX}{}", BASE32.encode(&bytes))
    }
}

impl FromStr for Token {
    type Err = Problem;

    /// Tokens travel through chat and mail, so line breaks and quotes around or inside one are ignored.
    fn from_str(text: &str) -> Result<Self, Problem> {
        let text: String = text.chars().filter(|c| !c.is_whitespace() && !"'\"`".contains(*c)).collect();
        let bad = |cause: &str| {
            Problem::of(
                Code::BadToken,
                cause,
                "run `meshctl invite` on a machine in the mesh, and copy the whole line that it prints",
            )
        };
        let body = text.trim_start_matches("meshctljoin").strip_prefix(PREFIX);
        let body = body.ok_or_else(|| bad("that is not an invite: one starts with `mesh1`"))?;
        let bytes = BASE32.decode(body.as_bytes()).ok();
        bytes.and_then(|bytes| Self::from_bytes(&bytes)).ok_or_else(|| bad("the invite is cut short or mistyped"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn token() -> Token {
        Token::new(NodeId([7; 32]), vec!["192.0.2.1:7468".parse().unwrap(), "[2001:db8::1]:9".parse().unwrap()])
    }

    #[test]
    fn a_token_survives_being_wrapped_and_quoted() {
        let token = token();
        let text = token.to_string();
        assert_eq!(format!("`meshctl join {}\r\n  {}`", &text[..40], &text[40..]).parse(), Ok(token));
    }

    #[test]
    fn every_truncation_and_every_wrong_letter_is_noticed() {
        let text = token().to_string();
        for end in 0..text.len() {
            assert!(text[..end].parse::<Token>().is_err(), "cut at {end}");
            let wrong = if &text[end..=end] == "0" { "1" } else { "0" };
            assert!(
                format!("{}{wrong}{}", &text[..end], &text[end + 1..]).parse::<Token>().is_err(),
                "changed at {end}"
            );
        }
    }
}
