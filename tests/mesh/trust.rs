//! What the two ports give to whom. The nodes belong to fleets, so that the test can hold a member's key.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::{ClientConfig, ClientConnection, DigitallySignedStruct, Error, SignatureScheme, StreamOwned};

use crate::support::certificates::issue;
use crate::support::*;

#[derive(Debug)]
struct AnyServer;

impl ServerCertVerifier for AnyServer {
    fn verify_server_cert(
        &self,
        _: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(
        &self,
        _: &[u8],
        _: &CertificateDer,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        vec![SignatureScheme::ED25519]
    }
}

#[allow(deprecated, reason = "the provider that the product uses")]
fn tls(files: Option<&Path>, protocol: &str) -> Arc<ClientConfig> {
    let builder = ClientConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()));
    let builder = builder
        .with_safe_default_protocol_versions()
        .unwrap()
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(AnyServer));
    let mut config = match files {
        Some(folder) => {
            let certificate = CertificateDer::from_pem_file(folder.join("node.pem")).unwrap();
            builder
                .with_client_auth_cert(
                    vec![certificate],
                    PrivateKeyDer::from_pem_file(folder.join("node.key")).unwrap(),
                )
                .unwrap()
        }
        None => builder.with_no_client_auth(),
    };
    config.alpn_protocols = vec![protocol.into()];
    Arc::new(config)
}

fn tcp(address: SocketAddr, name: &str, files: Option<&Path>) -> StreamOwned<ClientConnection, TcpStream> {
    let socket = TcpStream::connect(address).unwrap();
    socket.set_read_timeout(Some(TIMEOUT)).unwrap();
    StreamOwned::new(ClientConnection::new(tls(files, "h2"), name.to_owned().try_into().unwrap()).unwrap(), socket)
}

fn tcp_answers(address: SocketAddr, name: &str, files: Option<&Path>) -> bool {
    let mut stream = tcp(address, name, files);
    stream.write_all(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n").and_then(|()| stream.read_exact(&mut [0])).is_ok()
}

/// Runs `talk` on a QUIC connection; `None` if that or the handshake fails.
fn quic<T>(
    address: SocketAddr,
    name: &str,
    files: Option<&Path>,
    talk: impl AsyncFnOnce(quinn::Connection) -> Option<T>,
) -> Option<T> {
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let endpoint = quinn::Endpoint::client("127.0.0.1:0".parse().unwrap()).unwrap();
        let crypto = quinn::crypto::rustls::QuicClientConfig::try_from(tls(files, "meshctl-gossip/1")).unwrap();
        talk(endpoint.connect_with(quinn::ClientConfig::new(Arc::new(crypto)), address, name).unwrap().await.ok()?)
            .await
    })
}

fn quic_answers(address: SocketAddr, name: &str, files: Option<&Path>) -> bool {
    quic(address, name, files, async |connection| connection.accept_uni().await.ok()?.read_exact(&mut [0]).await.ok())
        .is_some()
}

struct Fleet {
    host: Machine,
    member: Machine,
    member_files: PathBuf,
    address: SocketAddr,
    server_name: String,
}

fn fleet(world: &World, name: &str) -> Fleet {
    let host = world
        .machine(&format!("{name}-host"))
        .started(&format!("--found --fleet {}", issue(world, name, "host").display()));
    let (status, member_files) = (host.status(), issue(world, name, "member"));
    let address = text(&status["listen"]);
    let member = world
        .machine(&format!("{name}-member"))
        .started(&format!("--peer {address} --fleet {}", member_files.display()));
    eventually(|| member.complete_board(), |board| list(&board["nodes"]).len() == 2);
    Fleet {
        host,
        member,
        member_files,
        address: address.parse().unwrap(),
        server_name: format!("e0.m{}.meshctl", text(&status["mesh"])),
    }
}

#[test]
fn only_a_members_key_gets_anything_on_either_port() {
    let world = World::new();
    let Some(()) = needs(&world, &["openssl"]) else { return };
    let (ours, theirs) = (fleet(&world, "ours"), fleet(&world, "theirs"));
    ours.member.kill();
    let answers = |name: &str, files: Option<&Path>| {
        [tcp_answers, quic_answers].map(|answers| answers(ours.address, name, files))
    };
    assert_eq!(answers(&ours.server_name, Some(&ours.member_files)), [true; 2], "a member");
    assert_eq!(answers(&ours.server_name, None), [false; 2], "no certificate");
    assert_eq!(answers(&ours.server_name, Some(&issue(&world, "nobody", "stranger"))), [false; 2], "a stranger's key");
    assert_eq!(answers(&ours.server_name, Some(&theirs.member_files)), [false; 2], "another mesh's key");
    assert_eq!(
        answers(&theirs.server_name, Some(&ours.member_files)),
        [false; 2],
        "a member that asks for another mesh"
    );
    assert!(!tcp_answers(ours.address, "door.meshctl", None), "the door, with no certificate");

    let mut open = tcp(ours.address, &ours.server_name, Some(&ours.member_files));
    open.write_all(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n").and_then(|()| open.read_exact(&mut [0])).unwrap();
    ours.host.ctl("nodes remove ours-member").ok();
    open.sock.set_read_timeout(Some(TIMEOUT / 6)).unwrap();
    let ending = open.read_to_end(&mut Vec::new());
    assert!(!ending.is_err_and(|error| error.kind() == std::io::ErrorKind::WouldBlock), "its connection stayed open");
    assert_eq!(answers(&ours.server_name, Some(&ours.member_files)), [false; 2], "a removed key");
}

#[test]
fn a_certificate_of_another_ca_is_not_admitted_and_its_node_grants_nothing() {
    let world = World::new();
    let Some(()) = needs(&world, &["openssl"]) else { return };
    let (ours, foreign) = (fleet(&world, "ours"), issue(&world, "other", "outsider"));
    // It trusts both authorities, so the decision is the host's.
    world.sh("cat ours.ca/ca.pem >> other.ca/outsider/ca.pem").ok();
    let outsider = world.machine("outsider").started(&format!("--peer {} --fleet {}", ours.address, foreign.display()));
    until(|| std::fs::read_to_string(outsider.home.join("logs/node.log")).unwrap().contains("did not admit"));
    outsider.ctl("claim -x src").exits(5).says("--found");
    assert_eq!(list(&ours.host.status()["nodes"]).len(), 2);
    world.sh("cp ours.ca/ca.pem other.ca/outsider/ca.pem").ok();
    outsider.ctl("up --fleet").arg(foreign).exits(1).says("does not vouch");
}

#[test]
#[cfg(target_os = "linux")]
fn floods_and_oversized_frames_leave_memory_bounded_and_members_served() {
    let world = World::new();
    let Some(()) = needs(&world, &["openssl"]) else { return };
    let Fleet { host, member, member_files, address, server_name } = fleet(&world, "ours");
    let pid = host.pid().unwrap();
    let peak_mib = || {
        let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
        status.split("VmHWM:").nth(1).unwrap().split_whitespace().next().unwrap().parse::<u64>().unwrap() / 1_024
    };
    let (before, stranger) = (peak_mib(), issue(&world, "nobody", "stranger"));
    member.kill();
    let sent = quic(address, &server_name, Some(&member_files), async |connection| {
        let (mut stream, mut mib) = (connection.open_uni().await.ok()?, 0);
        while mib < 200 && stream.write_all(&vec![0xff; 1 << 20]).await.is_ok() {
            mib += 1;
        }
        Some(mib)
    });
    assert!(sent.unwrap() < 10, "a frame of 4 GiB was being read");
    let (mut idle, udp) = (std::collections::VecDeque::new(), std::net::UdpSocket::bind("127.0.0.1:0").unwrap());
    for n in 0..4_000 {
        // The start of a TLS record of 16 KiB that never ends.
        let mut socket = TcpStream::connect(address).unwrap();
        drop(socket.write_all(&[[0x16, 3, 1, 0x40, 0].as_slice(), &[1; 16_000]].concat()));
        idle.push_back(socket);
        idle.drain(..idle.len().saturating_sub(600));
        let noise: Vec<_> =
            [0xc0, 0, 0, 0, 1, 8].into_iter().chain(std::iter::repeat_with(|| fastrand::u8(..)).take(1_200)).collect();
        udp.send_to(&noise, address).unwrap();
        if n % 100 == 0 {
            drop(tcp(address, "door.meshctl", Some(&stranger)).write_all(&[0; 100_000]));
        }
    }
    member.claim("a", "-x src --timeout 30s");
    host.sees(&member.claim("a", "docs"), "held");
    assert_eq!(host.pid(), Some(pid));
    assert!(peak_mib() < before + 32, "from {before} MiB to {} MiB", peak_mib());
}
