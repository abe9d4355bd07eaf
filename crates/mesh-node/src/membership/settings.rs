//! What a node remembers about itself.

use std::net::{Ipv6Addr, SocketAddr};

use mesh_core::ids::RaftId;
use mesh_core::ledger::Profile;
use mesh_core::problem::{Code, Problem};
use mesh_core::session::Name;
use mesh_ledger::Write;
use mesh_net::{Fleet, Identity};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::exclusion::Exclusion;
use crate::Result;
use crate::edges::Machine;
use crate::store::Store;

const STORED: &str = "settings";
const DEFAULT_PORT: u16 = 7468;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Settings {
    pub name: Name,
    pub key: ByteBuf,
    pub listen: Option<SocketAddr>,
    /// The port last bound, which peers have saved.
    pub port: Option<u16>,
    /// It has invited or joined, and so opens its port.
    pub open: bool,
    pub anchor: bool,
    pub ephemeral: bool,
    pub mdns: bool,
    /// It may type into the panes of its idle sessions.
    pub nudge: bool,
    /// Its workers' logs and last words stay on this machine.
    #[serde(default)]
    pub hides_logs: bool,
    /// It keeps the only vote when its machine sleeps.
    #[serde(default)]
    pub keep_vote: bool,
    pub metrics: Option<SocketAddr>,
    pub peers: Vec<String>,
    pub fleet: Option<FleetFiles>,
    #[serde(rename = "shutout")]
    pub exclusion: Option<Exclusion>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct FleetFiles {
    ca: ByteBuf,
    certificate: ByteBuf,
    key: ByteBuf,
}

impl Settings {
    pub fn fresh(host_name: &str, key: Vec<u8>) -> Self {
        Self {
            name: if Problem::check_name("", host_name).is_ok() { host_name.into() } else { "node".into() },
            key: key.into(),
            listen: None,
            port: None,
            open: false,
            anchor: false,
            ephemeral: false,
            mdns: true,
            nudge: false,
            hides_logs: false,
            keep_vote: false,
            metrics: None,
            peers: Vec::new(),
            fleet: None,
            exclusion: None,
        }
    }

    pub fn load(store: &Store) -> Result<Self> {
        store.meta(STORED)?.ok_or_else(|| store.unreadable("it holds no settings"))
    }

    pub fn write(&self) -> Write {
        Write::meta(STORED, self)
    }

    pub fn fleet(&self) -> Result<Option<Fleet>> {
        self.fleet.as_ref().map(|files| Fleet::read(&files.ca, &files.certificate, &files.key)).transpose()
    }

    pub fn identity(&self) -> Result<Identity> {
        if let Some(fleet) = self.fleet()? {
            return Ok(fleet.identity);
        }
        Identity::self_signed(&self.key).map_err(|error| {
            Problem::of(Code::BadKey, format!("the node's key is damaged: {error}"), "move its folder aside")
        })
    }

    pub fn profile(&self, raft_id: RaftId, addresses: Vec<SocketAddr>, machine: Machine) -> Profile {
        Profile {
            name: self.name.clone(),
            raft_id,
            addresses,
            anchor: self.anchor,
            ephemeral: self.ephemeral,
            battery: machine.has_battery,
        }
    }

    pub fn uses_mdns(&self) -> bool {
        self.mdns && !self.listen.is_some_and(|listen| listen.ip().is_loopback())
    }

    /// The addresses to try binding, in order; never none. Port 0 leaves the choice to the system.
    pub fn bindable(&self) -> Vec<SocketAddr> {
        if let Some(listen) = self.listen.filter(|listen| listen.port() != 0) {
            return vec![listen];
        }
        let ip = self.listen.map_or(Ipv6Addr::UNSPECIFIED.into(), |listen| listen.ip());
        let usual = self.listen.is_none().then_some(DEFAULT_PORT);
        self.port.into_iter().chain(usual).chain([0]).map(|port| SocketAddr::new(ip, port)).collect()
    }

    /// Whether going from these settings to `next` takes a new incarnation.
    pub fn need_restart_for(&self, next: &Self) -> bool {
        let Self { name, anchor, nudge, hides_logs, keep_vote, metrics, .. } = next.clone();
        let changes_only_profile =
            *next == Self { name, anchor, nudge, hides_logs, keep_vote, metrics, ..self.clone() };
        !changes_only_profile && (next.open || next.exclusion != self.exclusion)
    }

    /// These settings with `changes` applied.
    pub fn changed(&self, changes: &mesh_proto::Settings) -> Result<Self> {
        let mut next = self.clone();
        if let Some(name) = &changes.name {
            Problem::check_name("the node's name", name)?;
            next.name = name.as_str().into();
        }
        if let Some(listen) = &changes.listen {
            next.listen = Some(read_address(listen)?);
        }
        if let Some(metrics) = &changes.metrics {
            next.metrics = (!metrics.is_empty()).then(|| read_address(metrics)).transpose()?;
        }
        next.anchor = changes.anchor.unwrap_or(self.anchor);
        next.nudge = changes.nudge.unwrap_or(self.nudge);
        next.hides_logs = changes.share_logs.map_or(self.hides_logs, |shares| !shares);
        next.keep_vote = changes.keep_vote.unwrap_or(self.keep_vote);
        next.mdns = changes.mdns.unwrap_or(self.mdns);
        if changes.forget_peers || !changes.peers.is_empty() {
            changes.peers.iter().try_for_each(|peer| check_peer(peer))?;
            next.peers.clone_from(&changes.peers);
        }

        if let Some(mesh_proto::Fleet { ca, certificate, key, found }) = changes.fleet.clone() {
            Fleet::read(&ca, &certificate, &key)?.check_own()?;
            next.fleet = Some(FleetFiles { ca: ca.into(), certificate: certificate.into(), key: key.into() });
            next.open = true;
            if found {
                next.exclusion.take_if(|exclusion| *exclusion == Exclusion::AwaitingFleet);
            } else if self.fleet.is_none() {
                next.exclusion = Some(Exclusion::AwaitingFleet);
            }
        }
        Ok(next)
    }
}

fn read_address(text: &str) -> Result<SocketAddr> {
    text.parse().map_err(|_| Problem::usage(format!("`{text}` is not IP:PORT"), "write it like 0.0.0.0:7468"))
}

fn check_peer(peer: &str) -> Result<()> {
    match peer.rsplit_once(':').map(|(host, port)| (host, port.parse::<u16>())) {
        Some((host, Ok(1..))) if !host.is_empty() && !host.contains(['/', ' ']) => Ok(()),
        _ => Err(Problem::usage(format!("the peer `{peer}` is not HOST:PORT"), "write it like studio.example:7468")),
    }
}
