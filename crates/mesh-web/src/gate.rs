//! Who may read the page: a browser on this machine that was given the URL.

use hyper::Request;
use hyper::header::{HOST, ORIGIN};
use mesh_core::problem::{Code, Problem};
use subtle::ConstantTimeEq;

/// Any other host name could be a DNS rebinding attack. Any port is accepted, so that `ssh -L` works.
const LOOPBACK: [&str; 3] = ["127.0.0.1", "localhost", "[::1]"];

pub struct Gate {
    pub token: String,
}

impl Gate {
    pub fn new() -> Self {
        Self { token: format!("{:032x}", rand::random::<u128>()) }
    }

    /// What follows the token in the request's path.
    pub fn admit<'a, B>(&self, request: &'a Request<B>) -> Result<&'a str, Problem> {
        let refusal = |code, message| Problem::of(code, message, "open the whole URL that `meshctl ui` printed");
        let host = request.headers().get(HOST).and_then(|host| host.to_str().ok()).unwrap_or_default();
        let name = host.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok()).map_or(host, |(name, _)| name);
        if !LOOPBACK.contains(&name) {
            return Err(refusal(Code::WrongHost, "this page is served only as 127.0.0.1 or localhost"));
        }
        if request.headers().get_all(ORIGIN).iter().any(|origin| *origin != format!("http://{host}")) {
            return Err(refusal(Code::WrongOrigin, "another site may not read this page"));
        }
        let path = request.uri().path().trim_start_matches('/');
        let (token, rest) = path.split_at(path.find('/').unwrap_or(path.len()));
        if !bool::from(token.as_bytes().ct_eq(self.token.as_bytes())) {
            return Err(refusal(Code::WrongToken, "the token in the URL is missing, or not this server's"));
        }
        Ok(rest)
    }
}
