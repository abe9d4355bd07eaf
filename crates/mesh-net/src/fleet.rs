//! Admission by a fleet's own CA. A certificate opens the door once; after that the member list decides.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use data_encoding::HEXLOWER;
use mesh_core::problem::{Code, Problem};
use ring::digest::{SHA256, digest};
use rustls::RootCertStore;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer, UnixTime};
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::ClientCertVerifier;

use crate::identity::Identity;

/// A certificate made a minute ago must work on a machine whose clock is a day out.
const CLOCK_TOLERANCE: Duration = Duration::from_secs(48 * 3_600);

#[derive(Clone)]
pub struct Fleet {
    pub identity: Identity,
    /// Names the CA in mDNS, so that a node knocks only at its own fleet's doors.
    pub fingerprint: String,
    verifier: Arc<dyn ClientCertVerifier>,
}

fn unusable(file: &str, cause: impl std::fmt::Display) -> Problem {
    Problem::of(
        Code::BadCertificate,
        format!("{file} cannot be used: {cause}"),
        "make the three files as certs/README.md shows",
    )
}

fn certificates(file: &str, pem: &[u8]) -> Result<Vec<CertificateDer<'static>>, Problem> {
    let found =
        CertificateDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>().map_err(|error| unusable(file, error))?;
    if found.is_empty() { Err(unusable(file, "it holds no PEM certificate")) } else { Ok(found) }
}

impl Fleet {
    /// Reads the contents of the three PEM files.
    pub fn read(ca: &[u8], certificate: &[u8], key: &[u8]) -> Result<Self, Problem> {
        let authorities = certificates("ca.pem", ca)?;
        let fingerprint = HEXLOWER.encode(&digest(&SHA256, &authorities[0]).as_ref()[..8]);

        let mut roots = RootCertStore::empty();
        for authority in authorities {
            roots.add(authority).map_err(|error| unusable("ca.pem", error))?;
        }
        let verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), crate::tls::provider()).build();

        let key = PrivatePkcs8KeyDer::from_pem_slice(key).map_err(|error| unusable("node.key", error))?;
        let identity = Identity::certified(key.secret_pkcs8_der(), certificates("node.pem", certificate)?);
        Ok(Self {
            identity: identity.map_err(|error| unusable("node.pem with node.key", error))?,
            fingerprint,
            verifier: verifier.map_err(|error| unusable("ca.pem", error))?,
        })
    }

    /// Whether the fleet would admit this node's own certificate today.
    pub fn check_own(&self) -> Result<(), Problem> {
        self.verify(&self.identity.certified.cert)
            .map_err(|error| unusable("node.pem", format!("ca.pem does not vouch for it ({error})")))
    }

    pub(crate) fn verify(&self, chain: &[CertificateDer<'_>]) -> io::Result<()> {
        let (own, issuers) = chain.split_first().ok_or_else(|| io::Error::other("no certificate"))?;
        let at = |time| self.verifier.verify_client_cert(own, issuers, time);
        let soon = UnixTime::since_unix_epoch(Duration::from_secs(UnixTime::now().as_secs()) + CLOCK_TOLERANCE);

        match at(UnixTime::now()) {
            Err(error) if at(soon).is_err() => Err(io::Error::other(error)),
            _ => Ok(()),
        }
    }
}
