//! Serf agents with default settings, and the little of their MessagePack RPC that an event needs.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use mesh_core::codec;
use serde_json::json;

use crate::Result;
use crate::server::{Sandbox, Server, eventually, free_port, output};

pub struct Serf {
    sender: TcpStream,
    listeners: Vec<TcpStream>,
    _servers: Vec<Server>,
}

fn ask(stream: &mut TcpStream, command: &str, body: serde_json::Value) -> Result {
    stream.write_all(&[codec::encode(&json!({ "Command": command, "Seq": 1 })), codec::encode(&body)].concat())?;
    read_until(stream, "Seq")
}

fn read_until(stream: &mut TcpStream, words: &str) -> Result {
    let mut seen = Vec::new();
    let mut chunk = [0; 4_096];
    while !String::from_utf8_lossy(&seen).contains(words) {
        let length = Some(stream.read(&mut chunk)?).filter(|length| *length > 0).ok_or("serf hung up")?;
        seen.extend(&chunk[..length]);
    }
    Ok(())
}

fn connect(address: &str) -> Result<TcpStream> {
    let mut stream = TcpStream::connect(address)?;
    stream.set_nodelay(true).and_then(|()| stream.set_read_timeout(Some(Duration::from_secs(60))))?;
    ask(&mut stream, "handshake", json!({ "Version": 1 })).map(|()| stream)
}

impl Serf {
    pub async fn start(sandbox: &Sandbox, size: usize) -> Result<Self> {
        let addresses = || (0..size).map(|_| Ok(format!("127.0.0.1:{}", free_port()?))).collect::<Result<Vec<_>>>();
        let binds = addresses()?;
        let rpcs = addresses()?;
        let mut servers = Vec::new();
        let mut listeners = Vec::new();
        for (n, (bind, rpc)) in binds.iter().zip(&rpcs).enumerate() {
            let mut command = sandbox.command("serf");
            command.args(["agent", "-node", &format!("s{n}"), "-bind", bind, "-rpc-addr", rpc]);
            command.args(["-join", &binds[0]].into_iter().filter(|_| n > 0));
            servers.push(Server::start(command)?);
            let mut listener = eventually(async || connect(rpc)).await?;
            ask(&mut listener, "stream", json!({ "Type": "user" }))?;
            listeners.push(listener);
        }
        for rpc in &rpcs {
            let alive = || output(sandbox.command("serf").args(["members", "-status", "alive", "-rpc-addr", rpc]));
            eventually(
                async || if alive()?.lines().count() == size { Ok(()) } else { Err("serf has not settled".into()) },
            )
            .await?;
        }
        Ok(Self { sender: connect(&rpcs[0])?, listeners, _servers: servers })
    }

    /// Milliseconds until every agent has an event.
    pub fn spread(&mut self, name: &str) -> Result<f64> {
        let began = Instant::now();
        ask(&mut self.sender, "event", json!({ "Name": name, "Coalesce": false }))?;
        self.listeners.iter_mut().try_for_each(|listener| read_until(listener, name))?;
        Ok(began.elapsed().as_secs_f64() * 1_000.0)
    }
}
