//! The driver: steps every machine through one slice of true time, carries their packets, and watches the holders.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use mesh_core::ids::MeshId;
use mesh_core::lease::TRUSTED_SHARE;
use mesh_core::ledger::{Admission, Command, Ledger, Outcome, Profile};
use mesh_core::time::millis;
use mesh_ledger::Replicated;

use crate::holders::{Broken, Holders};
use crate::machine::Machine;
use crate::network::{Network, node_id, node_number};
use crate::process::Services;

/// Packets pass between slices, so this is also the shortest delay.
const SLICE_MS: u64 = 10;

#[derive(Debug, Clone)]
pub struct Setup {
    /// Each machine's clock speed, in thousandths of true time.
    pub rates: Vec<u64>,
    /// How many of the machines are anchors.
    pub anchors: usize,
    pub entries_per_snapshot: u64,
    pub haste: u32,
    pub trusted_share: f64,
    pub disks_lie: bool,
    /// How long after its start a node first tries to raise the rule level.
    pub raises_after: Duration,
}

impl Setup {
    pub fn of(nodes: usize) -> Self {
        let rates = vec![1_000; nodes];
        Self {
            rates,
            anchors: 0,
            entries_per_snapshot: 32,
            haste: 1,
            trusted_share: TRUSTED_SHARE,
            disks_lie: false,
            raises_after: secs(1),
        }
    }

    pub fn profile(&self, node: usize) -> Profile {
        let (name, raft_id, anchor) = (format!("n{node}").into(), node as u64 + 1, node < self.anchors);
        Profile { name, raft_id, addresses: Vec::new(), anchor, ephemeral: false, battery: false }
    }
}

pub struct Cluster {
    pub setup: Setup,
    /// True time, in milliseconds.
    pub now: u64,
    pub machines: Vec<Machine>,
    pub network: Network,
    pub holders: Holders,
    pub packets: u64,
}

impl Cluster {
    /// The first machine founds a mesh and admits the others.
    pub fn form(setup: Setup) -> Result<Self, Broken> {
        let machines = setup.rates.iter().enumerate().map(|(node, rate)| Machine::new(node, *rate)).collect();
        let mut cluster =
            Self { setup, now: 0, machines, network: Network::new(), holders: Holders::default(), packets: 0 };
        cluster.install(0, &Ledger::found(MeshId { id: 1, epoch: 0 }, node_id(0), cluster.setup.profile(0)));
        for node in cluster.nodes().skip(1) {
            let (profile, admission) = (cluster.setup.profile(node), Admission::Certificate);
            let admit = Command::Admit { node: node_id(node), profile, admission };
            let admitted = cluster.ask(0, |host| async move { host.ledger.propose(admit, secs(5)).await })?;
            assert_eq!(admitted.ok(), Some(Outcome::Done));
            cluster.install(node, &cluster.ledger(0, Ledger::clone));
        }
        cluster.machines.iter().for_each(|machine| machine.disk.drive().lies = cluster.setup.disks_lie);
        Ok(cluster)
    }

    fn install(&mut self, node: usize, ledger: &Ledger) {
        let writes = Replicated::start_from(ledger, self.setup.profile(node).raft_id, None);
        self.machines[node].disk.drive().contents.apply(writes);
        self.start(node);
    }

    pub fn nodes(&self) -> std::ops::Range<usize> {
        0..self.machines.len()
    }

    /// Starts `node` unless it is running.
    pub fn start(&mut self, node: usize) {
        if !self.machines[node].is_running() {
            self.machines[node].start(&self.setup, self.now);
        }
    }

    pub fn isolate(&mut self, node: usize) {
        let others = self.nodes();
        self.network.cuts.extend(others.flat_map(|other| [(node, other), (other, node)]));
    }

    pub fn step(&mut self) -> Result<(), Broken> {
        let end = self.now + SLICE_MS;
        while let Some(packet) = self.network.next_arrival(end - 1) {
            self.machines[packet.to].inbox.push(packet);
        }
        for machine in &mut self.machines {
            for packet in machine.run(self.now, end) {
                self.network.send(packet, end);
                self.packets += 1;
            }
            if end.is_multiple_of(2_000) {
                machine.disk.sync();
            }
        }
        self.now = end;
        self.holders.observe(&self.machines, end)
    }

    pub fn pass(&mut self, span: Duration) -> Result<(), Broken> {
        (0..millis(span) / SLICE_MS).try_for_each(|_| self.step())
    }

    /// Steps until `done`, which must come within a simulated minute.
    pub fn until(&mut self, what: &str, mut done: impl FnMut(&Self) -> bool) -> Result<(), Broken> {
        let deadline = self.now + 60_000;
        while !done(self) {
            if self.now >= deadline {
                return Err(Broken::Stuck(format!("waited in vain until {what}\n{}", self.describe())));
            }
            self.step()?;
        }
        Ok(())
    }

    /// Runs a client's request on `node` to its end.
    pub fn ask<F>(&mut self, node: usize, request: impl FnOnce(Arc<Services>) -> F) -> Result<F::Output, Broken>
    where
        F: Future<Output: Send + 'static> + Send + 'static,
    {
        self.until("the node has started", |cluster| cluster.machines[node].services().is_some())?;
        let machine = &self.machines[node];
        let task = machine.spawn(request(machine.services().expect("it has started").clone()));
        self.until("the request ends", |_| task.is_finished())?;
        Ok(task.now_or_never().expect("it has finished").expect("it did not panic"))
    }

    pub fn ledger<T>(&self, node: usize, read: impl FnOnce(&Ledger) -> T) -> T {
        self.machines[node].look(|services| read(&services.ledger.ledger())).expect("the node has started")
    }

    /// Who leads, as far as `node` knows.
    pub fn leader_seen_by(&self, node: usize) -> Option<usize> {
        self.machines[node].look(|services| services.ledger.leader())?.as_ref().map(node_number)
    }

    /// A node that is awake and believes that it leads.
    pub fn leader(&self) -> Option<usize> {
        self.nodes().find(|node| self.machines[*node].halt.is_none() && self.leader_seen_by(*node) == Some(*node))
    }

    pub fn describe(&self) -> String {
        let line = |node: usize| {
            let state = self.machines[node].look(|services| {
                let (id, failure) = (services.ledger.raft_id(), services.ledger.disk_failure());
                let (leader, ledger) = (self.leader_seen_by(node), services.ledger.ledger());
                format!(
                    "id {id}, leader {leader:?}, applied {}, {:?}, {failure:?}",
                    ledger.applied(),
                    ledger.raft_membership()
                )
            });
            format!("  n{node}: {}\n", state.unwrap_or_else(|| "down".into()))
        };
        self.nodes().map(line).collect()
    }
}

pub const fn secs(count: u64) -> Duration {
    Duration::from_secs(count)
}
