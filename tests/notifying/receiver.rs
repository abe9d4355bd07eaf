//! A webhook on loopback, which keeps what it is sent.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener};
use std::sync::atomic::{AtomicU16, Ordering};
use std::sync::{Arc, Mutex};

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::Value;

use crate::support::*;

pub struct Receiver {
    pub address: SocketAddr,
    shared: Arc<Shared>,
}

struct Shared {
    status: AtomicU16,
    /// Those that were answered with 200.
    accepted: Mutex<Vec<Request>>,
}

#[derive(Debug, Clone)]
pub struct Request {
    /// The request line and the headers, in lower case.
    pub head: Vec<String>,
    pub body: String,
}

impl Receiver {
    pub fn start() -> Self {
        Self::with(None)
    }

    /// Its certificate is for 127.0.0.1, from the CA in the world's `ca.pem`.
    #[allow(deprecated, reason = "the provider that the product uses")]
    pub fn start_tls(world: &World) -> Self {
        let request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1";
        let leaf = "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE -CA ca.pem -CAkey ca.key";
        world.sh(&format!("{request} -subj /CN=ca -keyout ca.key -out ca.pem")).ok();
        world.sh(&format!("{request} -subj /CN=hook -keyout hook.key -out hook.pem {leaf}")).ok();

        let certificate = CertificateDer::from_pem_file(world.path("hook.pem")).unwrap();
        let key = PrivateKeyDer::from_pem_file(world.path("hook.key")).unwrap();
        let builder = ServerConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()));
        let builder = builder.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        Self::with(Some(Arc::new(builder.with_single_cert(vec![certificate], key).unwrap())))
    }

    fn with(tls: Option<Arc<ServerConfig>>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let shared = Arc::new(Shared { status: AtomicU16::new(200), accepted: Mutex::default() });
        let receiver = Self { address: listener.local_addr().unwrap(), shared: shared.clone() };
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                // A client may hang up, as on a certificate that it does not trust.
                let _served = match &tls {
                    Some(tls) => shared.serve(StreamOwned::new(ServerConnection::new(tls.clone()).unwrap(), stream)),
                    None => shared.serve(stream),
                };
            }
        });
        receiver
    }

    pub fn url(&self) -> String {
        format!("http://{}/hooks/SECRET", self.address)
    }

    pub fn answer_with(&self, status: u16) {
        self.shared.status.store(status, Ordering::SeqCst);
    }

    pub fn accepted(&self) -> Vec<Request> {
        self.shared.accepted.lock().unwrap().clone()
    }

    #[track_caller]
    pub fn first(&self) -> Request {
        eventually(|| self.accepted(), |accepted| !accepted.is_empty()).remove(0)
    }

    /// Waits for at least `count` JSON bodies, and returns all.
    #[track_caller]
    pub fn bodies(&self, count: usize) -> Vec<Value> {
        eventually(|| self.accepted(), |accepted| accepted.len() >= count).iter().map(Request::json).collect()
    }
}

impl Request {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap()
    }
}

impl Shared {
    fn serve(&self, stream: impl Read + Write) -> io::Result<()> {
        let mut stream = BufReader::new(stream);
        let lines = (&mut stream).lines().map_while(Result::ok);
        let head: Vec<_> = lines.take_while(|line| !line.is_empty()).map(|line| line.to_lowercase()).collect();
        let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        let mut body = vec![0; length.ok_or(io::ErrorKind::InvalidData)?];
        stream.read_exact(&mut body)?;

        let status = self.status.load(Ordering::SeqCst);
        if status == 200 {
            self.accepted.lock().unwrap().push(Request { head, body: String::from_utf8(body).unwrap() });
        }
        write!(stream.get_mut(), "HTTP/1.1 {status} Whatever\r\nlocation: /\r\ncontent-length: 0\r\n\r\n")?;
        stream.get_mut().flush()
    }
}
