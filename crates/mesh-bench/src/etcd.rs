//! Three etcd members with default settings, and the few calls of their gRPC API that a lock needs.

use prost::Message;
use tonic::client::Grpc;
use tonic::codegen::http::uri::PathAndQuery;
use tonic::transport::{Channel, Endpoint};

use crate::Result;
use crate::locks::{Cluster, Locker};
use crate::server::{Sandbox, Server, eventually, free_port, output};

#[derive(Message)]
struct LeaseRequest {
    #[prost(int64, tag = "1")]
    ttl: i64,
}

#[derive(Message)]
struct LeaseReply {
    #[prost(int64, tag = "2")]
    id: i64,
}

/// A name and a lease to lock, or only a key to unlock.
#[derive(Message)]
struct LockRequest {
    #[prost(bytes = "vec", tag = "1")]
    name: Vec<u8>,
    #[prost(int64, tag = "2")]
    lease: i64,
}

#[derive(Message)]
struct LockReply {
    #[prost(bytes = "vec", tag = "2")]
    key: Vec<u8>,
}

pub struct Etcd<'a> {
    sandbox: &'a Sandbox,
    urls: Vec<String>,
    servers: Vec<Server>,
}

#[derive(Clone)]
pub struct Client {
    grpc: Grpc<Channel>,
    lease: i64,
}

impl<'a> Etcd<'a> {
    pub async fn start(sandbox: &'a Sandbox) -> Result<Self> {
        let urls = || (0..3).map(|_| Ok(format!("http://127.0.0.1:{}", free_port()?))).collect::<Result<Vec<_>>>();
        let (urls, peers) = (urls()?, urls()?);
        let members: Vec<_> = peers.iter().enumerate().map(|(n, peer)| format!("e{n}={peer}")).collect();
        let start = |n: usize| {
            let mut command = sandbox.command("etcd");
            command.args(["--name", &format!("e{n}"), "--initial-cluster", &members.join(",")]);
            command.args(["--listen-client-urls", &urls[n], "--advertise-client-urls", &urls[n]]);
            command.args(["--listen-peer-urls", &peers[n], "--initial-advertise-peer-urls", &peers[n]]);
            Server::start(command)
        };
        let etcd = Self { servers: (0..3).map(start).collect::<Result<_>>()?, sandbox, urls };
        etcd.leader().await.map(|_| etcd)
    }
}

impl Client {
    async fn call<T: Message + Default + 'static>(
        &mut self,
        path: &'static str,
        request: impl Message + 'static,
    ) -> Result<T> {
        self.grpc.ready().await?;
        let request = tonic::Request::new(request);
        let codec = tonic_prost::ProstCodec::default();
        Ok(self.grpc.unary(request, PathAndQuery::from_static(path), codec).await?.into_inner())
    }
}

impl Locker for Client {
    async fn lock(&mut self, name: &str) -> Result<Vec<u8>> {
        let request = LockRequest { name: name.into(), lease: self.lease };
        self.call("/v3lockpb.Lock/Lock", request).await.map(|reply: LockReply| reply.key)
    }

    async fn unlock(&mut self, key: Vec<u8>) -> Result {
        self.call("/v3lockpb.Lock/Unlock", LockRequest { name: key, lease: 0 }).await
    }
}

impl Cluster for Etcd<'_> {
    type Locker = Client;

    async fn locker(&self, member: usize, _: &str) -> Result<Client> {
        let mut client =
            Client { grpc: Grpc::new(Endpoint::from_shared(self.urls[member].clone())?.connect().await?), lease: 0 };
        client.lease =
            client.call::<LeaseReply>("/etcdserverpb.Lease/LeaseGrant", LeaseRequest { ttl: 3_600 }).await?.id;
        Ok(client)
    }

    fn whole_command(&self, member: usize) -> Result {
        output(self.sandbox.command("etcdctl").args(["--endpoints", &self.urls[member], "lock", "X", "true"])).map(drop)
    }

    async fn leader(&self) -> Result<usize> {
        let settled = async || {
            let ask = ["--endpoints", &self.urls.join(","), "endpoint", "status", "-w", "json"];
            let members: Vec<serde_json::Value> =
                serde_json::from_str(&output(self.sandbox.command("etcdctl").args(ask))?)?;
            let leads = |member: &serde_json::Value| {
                members.iter().all(|other| other["Status"]["leader"] == member["Status"]["header"]["member_id"])
            };
            Ok(members.iter().position(leads).filter(|_| members.len() == 3).ok_or("etcd has no leader")?)
        };
        eventually(settled).await
    }

    fn servers(&mut self) -> &mut [Server] {
        &mut self.servers
    }
}
