//! Mutual TLS 1.3 for both planes. Trust is in keys alone, so no name is matched and no clock is read.
//!
//! The server name carries the mesh and its epoch. A node asked for any other has no certificate to show.

use std::fmt;
use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use futures_util::stream::FuturesUnordered;
use futures_util::{StreamExt, TryFutureExt};
use mesh_core::ids::{MeshId, NodeId};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::server::{ClientHello, NoServerSessionStorage, ResolvesServerCert};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, DistinguishedName, Error, ServerConfig, SignatureScheme,
};
use tokio::net::TcpStream;
use tokio::time::{Instant, timeout_at};
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tracing::debug;

use crate::identity::{Identity, key_of};

pub(crate) const DOOR: &str = "door.meshctl";
pub(crate) const GRPC: &[u8] = b"h2";
pub(crate) const GOSSIP: &[u8] = b"meshctl-gossip/1";

/// The cryptography of every TLS connection that meshctl makes.
#[allow(deprecated, reason = "ring has no post-quantum exchange, but the other provider needs cmake")]
pub fn provider() -> Arc<CryptoProvider> {
    static RING: LazyLock<Arc<CryptoProvider>> = LazyLock::new(|| {
        let mut provider = rustls::crypto::ring::default_provider();
        // The default begins with P-384, which would be most of the cost of a handshake.
        provider.kx_groups.sort_by_key(|group| group.name() != rustls::NamedGroup::X25519);
        Arc::new(provider)
    });
    RING.clone()
}

pub(crate) fn server_name(mesh: MeshId) -> String {
    format!("e{}.m{}.meshctl", mesh.epoch, mesh.name())
}

/// Accepts a peer whose key, and the certificates around it, satisfy a test.
pub(crate) struct Trust(Box<Test>);

type Test = dyn Fn(NodeId, &[CertificateDer<'_>]) -> bool + Send + Sync;

impl Trust {
    pub fn new(test: impl Fn(NodeId, &[CertificateDer<'_>]) -> bool + Send + Sync + 'static) -> Self {
        Self(Box::new(test))
    }

    fn check(&self, own: &CertificateDer<'_>, issuers: &[CertificateDer<'_>]) -> Result<(), Error> {
        let chain: Vec<_> = std::iter::once(own).chain(issuers).cloned().collect();
        match key_of(own) {
            Some(key) if (self.0)(key, &chain) => return Ok(()),
            Some(peer) => debug!(%peer, "refused a peer that is not a member, or not the node that was expected"),
            None => debug!("refused a peer whose certificate holds no Ed25519 key"),
        }
        Err(CertificateError::ApplicationVerificationFailure.into())
    }
}

impl fmt::Debug for Trust {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Trust")
    }
}

/// The half of a verifier that proves possession of the key, which both directions share.
macro_rules! signature_checks {
    () => {
        fn verify_tls12_signature(
            &self,
            _: &[u8],
            _: &CertificateDer<'_>,
            _: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            Err(Error::General("only TLS 1.3 is spoken".into()))
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            certificate: &CertificateDer<'_>,
            signature: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            verify_tls13_signature(message, certificate, signature, &provider().signature_verification_algorithms)
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            vec![SignatureScheme::ED25519]
        }
    };
}

impl ServerCertVerifier for Trust {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        issuers: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        self.check(own, issuers).map(|()| ServerCertVerified::assertion())
    }

    signature_checks!();
}

impl ClientCertVerifier for Trust {
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        own: &CertificateDer<'_>,
        issuers: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        self.check(own, issuers).map(|()| ClientCertVerified::assertion())
    }

    signature_checks!();
}

/// Shows its certificate only to a client that asks for `name`.
#[derive(Debug)]
struct CertificateForName {
    name: String,
    certificate: Arc<CertifiedKey>,
}

impl ResolvesServerCert for CertificateForName {
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        if hello.server_name() != Some(&self.name) {
            debug!(asked_for = hello.server_name(), "refused a peer of another mesh or epoch");
            return None;
        }
        Some(self.certificate.clone())
    }
}

pub(crate) fn server(identity: &Identity, name: &str, protocol: &[u8], trust: Trust) -> io::Result<Arc<ServerConfig>> {
    let resolver = CertificateForName { name: name.to_owned(), certificate: identity.certified.clone() };
    let mut config = ServerConfig::builder_with_provider(provider())
        .with_protocol_versions(&[&rustls::version::TLS13])
        .map_err(io::Error::other)?
        .with_client_cert_verifier(Arc::new(trust))
        .with_cert_resolver(Arc::new(resolver));
    config.alpn_protocols = vec![protocol.to_vec()];
    // A resumed session would skip the membership check.
    config.session_storage = Arc::new(NoServerSessionStorage {});
    config.send_tls13_tickets = 0;
    Ok(Arc::new(config))
}

pub(crate) fn client(identity: &Identity, protocol: &[u8], trust: Trust) -> io::Result<Arc<ClientConfig>> {
    // A client starts an exchange in several of its groups, and every member has the first.
    let mut provider = CryptoProvider::clone(&provider());
    provider.kx_groups.truncate(1);

    let mut config = ClientConfig::builder_with_provider(provider.into())
        .with_protocol_versions(&[&rustls::version::TLS13])
        .map_err(io::Error::other)?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(trust))
        .with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity.certified.clone())));
    config.alpn_protocols = vec![protocol.to_vec()];
    config.resumption = rustls::client::Resumption::disabled();
    Ok(Arc::new(config))
}

/// Tries every address at once, and keeps the first at which the expected key answers.
pub(crate) async fn connect_any(
    config: Arc<ClientConfig>,
    name: &str,
    addresses: impl IntoIterator<Item = SocketAddr>,
    timeout: Duration,
) -> io::Result<TlsStream<TcpStream>> {
    let name = ServerName::try_from(name.to_owned()).map_err(io::Error::other)?;
    let attempt = |address| connect(config.clone(), name.clone(), address).map_err(move |error| (address, error));
    let mut attempts: FuturesUnordered<_> = addresses.into_iter().map(attempt).collect();
    if attempts.is_empty() {
        return Err(io::Error::other("no address is known"));
    }

    // Any one of the failures may be the one that explains it.
    let mut failures = Vec::new();
    let deadline = Instant::now() + timeout;
    loop {
        match timeout_at(deadline, attempts.next()).await {
            Ok(Some(Ok(stream))) => return Ok(stream),
            Ok(Some(Err((address, error)))) => failures.push(format!("{address}: {error}")),
            Ok(None) => return Err(io::Error::other(failures.join(", "))),
            Err(_) => {
                failures.push("no answer in time".into());
                return Err(io::Error::new(io::ErrorKind::TimedOut, failures.join(", ")));
            }
        }
    }
}

async fn connect(
    config: Arc<ClientConfig>,
    name: ServerName<'static>,
    address: SocketAddr,
) -> io::Result<TlsStream<TcpStream>> {
    let tcp = TcpStream::connect(address).await?;
    tcp.set_nodelay(true)?;
    TlsConnector::from(config).connect(name, tcp).await
}
