//! A mesh of real nodes, driven over their local gRPC sockets.

use std::path::PathBuf;
use std::process::Command;

use mesh_proto::node_client::NodeClient;
use mesh_proto::*;
use tonic::transport::{Channel, Endpoint};

use crate::Result;
use crate::locks::{Cluster, Locker};
use crate::server::{Sandbox, Server, eventually, free_port, output};

pub struct Mesh<'a> {
    sandbox: &'a Sandbox,
    pub homes: Vec<PathBuf>,
    pub servers: Vec<Server>,
}

#[derive(Clone)]
pub struct Session {
    pub node: NodeClient<Channel>,
    pub caller: Caller,
}

impl<'a> Mesh<'a> {
    pub async fn on_loopback(sandbox: &'a Sandbox, name: &str, size: usize) -> Result<Self> {
        Self::start(sandbox, name, size, |_| {
            Ok((sandbox.command(&sandbox.meshctl), format!("127.0.0.1:{}", free_port()?)))
        })
        .await
    }

    /// `host` gives the command that runs meshctl for a node, and the address where it listens.
    pub async fn start(
        sandbox: &'a Sandbox,
        name: &str,
        size: usize,
        host: impl Fn(usize) -> Result<(Command, String)>,
    ) -> Result<Self> {
        let mut mesh = Self { sandbox, homes: Vec::new(), servers: Vec::new() };
        for n in 0..size {
            let ((mut command, listen), home) = (host(n)?, sandbox.path(&format!("{name}-{n}")));
            command
                .args(["up", "--foreground", "--no-mdns", "--name", &format!("n{n}"), "--listen", &listen])
                .env("MESH_HOME", &home);
            mesh.servers.push(Server::start(command)?);
            mesh.homes.push(home);
            let mut joiner = eventually(async || mesh.session(n, "").await).await?;
            if n > 0 {
                let mut host = mesh.session(0, "").await?;
                let token = host
                    .node
                    .invite(InviteRequest { patience_ms: 60_000, ..Default::default() })
                    .await?
                    .into_inner()
                    .token;
                joiner.node.join(JoinRequest { token, ephemeral: false, patience_ms: 60_000 }).await?;
            }
        }
        mesh.leader().await.map(|_| mesh)
    }

    pub async fn session(&self, node: usize, name: &str) -> Result<Session> {
        let channel =
            Endpoint::from_shared(format!("unix://{}/node.sock", self.homes[node].display()))?.connect().await?;
        let caller = Caller { session: name.into(), repo: "bench".into(), patience_ms: 30_000, ..Caller::default() };
        Ok(Session { node: NodeClient::new(channel).max_decoding_message_size(LARGEST_MESSAGE), caller })
    }

    pub fn command(&self, node: usize, line: &str) -> Command {
        let mut command = self.sandbox.command(&self.sandbox.meshctl);
        command
            .args(line.split(' '))
            .env("MESH_HOME", &self.homes[node])
            .env("MESH_AUTOSTART", "0")
            .current_dir(self.sandbox.path("work"));
        command
    }
}

pub fn path(path: &str) -> Path {
    Path { path: path.into(), beneath: false, literal: false }
}

pub fn targets(paths: impl IntoIterator<Item = String>) -> Option<Targets> {
    Some(Targets { paths: paths.into_iter().map(|text| path(&text)).collect(), ..Targets::default() })
}

impl Session {
    /// Fails unless the board has just so many claims in `state`.
    pub async fn expect_claims(&mut self, state: &str, count: usize) -> Result {
        let found = self.board().await?.claims.iter().filter(|claim| claim.state == state).count();
        if found == count { Ok(()) } else { Err(format!("{found} claims are {state}, not {count}").into()) }
    }

    fn request(&self, path: &str, exclusive: bool) -> ClaimRequest {
        let targets = targets([path.to_owned()]);
        ClaimRequest {
            caller: Some(self.caller.clone()),
            targets,
            exclusive,
            wait: exclusive,
            ..ClaimRequest::default()
        }
    }

    pub async fn claim(&mut self, path: &str, exclusive: bool) -> Result<String> {
        let reply = self.node.claim(self.request(path, exclusive)).await?.into_inner();
        Ok(reply.claim.filter(|_| reply.outcome == "granted").ok_or("the claim was refused")?.id)
    }

    pub async fn board(&mut self) -> Result<BoardReply> {
        Ok(self
            .node
            .board(BoardRequest { caller: Some(self.caller.clone()), ..Default::default() })
            .await?
            .into_inner())
    }
}

impl Locker for Session {
    async fn lock(&mut self, name: &str) -> Result<Vec<u8>> {
        self.claim(name, true).await.map(String::into_bytes)
    }

    async fn unlock(&mut self, key: Vec<u8>) -> Result {
        let request = ReleaseRequest {
            caller: Some(self.caller.clone()),
            ids: vec![String::from_utf8(key)?],
            ..Default::default()
        };
        if self.node.release(request).await?.into_inner().pending {
            Err("the release is pending".into())
        } else {
            Ok(())
        }
    }
}

impl Cluster for Mesh<'_> {
    type Locker = Session;

    async fn locker(&self, member: usize, name: &str) -> Result<Session> {
        self.session(member, name).await
    }

    fn whole_command(&self, member: usize) -> Result {
        output(&mut self.command(member, "run --exclusive X -- true")).map(drop)
    }

    async fn leader(&self) -> Result<usize> {
        let settled = async || {
            let mut leaders = Vec::new();
            for node in 0..self.homes.len() {
                let status = self.session(node, "").await?.node.status(Empty {}).await?.into_inner();
                let is_whole = status.nodes.iter().filter(|member| member.state == "up").count() == self.homes.len();
                let is_seated = status.voters.len() == if self.homes.len() < 3 { 1 } else { 3 };
                leaders
                    .push(status.leader.filter(|_| is_whole && is_seated).ok_or(format!("n{node} has not settled"))?);
            }
            leaders.dedup();
            match &leaders[..] {
                [name] => Ok(name.trim_start_matches('n').parse()?),
                _ => Err("the nodes disagree about the leader".into()),
            }
        };
        eventually(settled).await
    }

    fn servers(&mut self) -> &mut [Server] {
        &mut self.servers
    }
}
