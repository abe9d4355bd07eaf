//! Random faults under random load, then healing, and the verdict.

use std::collections::BTreeMap;
use std::panic::catch_unwind;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use mesh_core::board::ClaimState;
use mesh_core::codec;
use mesh_core::ledger::{Grant, Ledger};
use tokio::task::JoinHandle;

use crate::cluster::{Cluster, Setup};
use crate::faults::{Fault, Ongoing};
use crate::history::History;
use crate::holders::Broken;
use crate::load::{Clients, Load};
use crate::network::{node_id, node_number};
use crate::process::Services;

const FAULTS_FOR_MS: u64 = 20_000;
const QUICK_BATCH: std::ops::Range<u64> = 0..16;

/// Everything that a run showed.
#[derive(PartialEq)]
struct Trace {
    history: History,
    ledger: Vec<u8>,
    counts: BTreeMap<String, u64>,
}

struct Run {
    cluster: Cluster,
    load: Arc<Load>,
    /// For each node, the life that has clients, and their task.
    clients: BTreeMap<usize, (Arc<Services>, JoinHandle<()>)>,
    faults: u64,
    is_traced: bool,
}

fn draw_setup() -> Setup {
    let nodes = fastrand::usize(3..=5);
    Setup {
        // The slowest clock runs at 90.5% of the fastest, just inside the trusted share.
        rates: (0..nodes).map(|_| [950, 1_050, fastrand::u64(950..=1_050)][fastrand::usize(..3)]).collect(),
        anchors: [0, 0, 0, 1, nodes][fastrand::usize(..5)],
        entries_per_snapshot: fastrand::u64(8..64),
        haste: [1, 8][fastrand::usize(..2)],
        // So that the raise falls among the faults.
        raises_after: Duration::from_millis(fastrand::u64(..FAULTS_FOR_MS)),
        ..Setup::of(nodes)
    }
}

fn simulate(seed: u64, plant: fn(&mut Setup)) -> Result<Trace, Broken> {
    fastrand::seed(seed);
    let mut setup = draw_setup();
    plant(&mut setup);
    let (cluster, is_traced) = (Cluster::form(setup)?, std::env::var_os("SIM_TRACE").is_some());
    let mut run = Run { cluster, load: Arc::new(Load::draw()), clients: BTreeMap::new(), faults: 0, is_traced };
    run.trace(|| format!("{:?}", run.cluster.setup));
    let healed = run.suffer().and_then(|()| run.heal());
    run.load.history.lock().check_no_number_twice()?;
    healed?;
    run.judge()
}

impl Run {
    fn trace(&self, what: impl FnOnce() -> String) {
        if self.is_traced {
            println!("{} ms: {}\n{}", self.cluster.now, what(), self.cluster.describe());
        }
    }

    fn step(&mut self) -> Result<(), Broken> {
        for machine in &self.cluster.machines {
            if let Some(at) = machine.services()
                && self.clients.get(&at.node).is_none_or(|(life, _)| !Arc::ptr_eq(life, at))
            {
                let clients = Clients { load: self.load.clone(), at: at.clone(), nodes: self.cluster.machines.len() };
                self.clients.insert(at.node, (at.clone(), machine.spawn(clients.run())));
            }
        }
        self.cluster.step()
    }

    fn suffer(&mut self) -> Result<(), Broken> {
        let (mut ongoing, mut next) = (Vec::<Ongoing>::new(), fastrand::u64(..2_000));
        while self.cluster.now < FAULTS_FOR_MS || !ongoing.is_empty() {
            let now = self.cluster.now;
            if now >= next && now < FAULTS_FOR_MS {
                let (fault, ends) = (Fault::draw(&self.cluster), (now + fastrand::u64(50..6_000)).min(FAULTS_FOR_MS));
                self.trace(|| format!("{fault:?} until {ends} ms"));
                ongoing.push(fault.begin(&mut self.cluster, ends));
                (next, self.faults) = (now + fastrand::u64(..4_000), self.faults + 1);
            }
            ongoing.retain_mut(|fault| fault.advance(&mut self.cluster));
            self.step()?;
        }
        Ok(())
    }

    fn heal(&mut self) -> Result<(), Broken> {
        self.load.ending.store(true, Relaxed);
        self.cluster.nodes().for_each(|node| self.cluster.start(node));
        let deadline = self.cluster.now + 30_000;
        loop {
            self.step()?;
            match self.unsettled() {
                None => return Ok(()),
                Some(Broken::Stuck(what)) if self.cluster.now >= deadline => {
                    return Err(Broken::Stuck(format!("{what}\n{}", self.cluster.describe())));
                }
                Some(broken) if self.cluster.now >= deadline => return Err(broken),
                Some(_) => {}
            }
        }
    }

    /// What is still missing for every node to be at rest and of one mind.
    fn unsettled(&self) -> Option<Broken> {
        let stuck = |node: usize, what: &str| Some(Broken::Stuck(format!("n{node} {what}")));
        let mut all = Vec::new();
        for (node, machine) in self.cluster.machines.iter().enumerate() {
            match machine.services() {
                Some(services)
                    if self.clients[&node].1.is_finished() && Arc::ptr_eq(&self.clients[&node].0, services) =>
                {
                    all.push(services);
                }
                _ => return stuck(node, "has clients without an answer"),
            }
        }
        let first = all[0].ledger.ledger();
        let incarnation_of = |grant: &Grant| all[node_number(&grant.node())].incarnation;
        if let Some(leftover) = self.load.history.lock().leftover(&first, incarnation_of) {
            return Some(Broken::Lost(leftover));
        }
        for services in &all {
            let (node, now) = (services.node, self.cluster.machines[services.node].clock(self.cluster.now));
            let is_in_doubt = services.ledger.read(|ledger, holdings| {
                let mut states = ledger.grants().of_node(&node_id(node)).map(|grant| holdings.state(grant, now));
                states.any(|state| matches!(state, ClaimState::Uncertain | ClaimState::Revoking))
            });
            let lacks = |owner: &&Arc<Services>| {
                let records =
                    |at: &Services| at.gossip.lock().records(&node_id(owner.node)).cloned().collect::<Vec<_>>();
                records(services) != records(owner)
            };
            if let Some(halt) = &*services.ledger.halted().borrow() {
                return Some(Broken::Forked(format!("n{node} has halted: {halt:?}")));
            } else if services.ledger.ledger().applied() != first.applied() {
                return stuck(node, "has another ledger");
            } else if is_in_doubt {
                return stuck(node, "has a claim in doubt");
            } else if all.iter().any(lacks) {
                return stuck(node, "has other gossip");
            }
        }
        None
    }

    fn judge(self) -> Result<Trace, Broken> {
        let (history, ledger) = (self.load.history.lock().clone(), self.cluster.ledger(0, Ledger::clone));
        let encoded = codec::encode(&ledger);
        if let Some(node) = self.cluster.nodes().find(|node| self.cluster.ledger(*node, codec::encode) != encoded) {
            return Err(Broken::Forked(format!("n0 and n{node}, after healing")));
        }
        history.check_nothing_lost(&ledger)?;
        history.check_linearizable(&ledger)?;
        let mut counts = BTreeMap::from([
            ("answers".into(), history.answers() as u64),
            ("entries".into(), ledger.applied()),
            ("faults".into(), self.faults),
            ("packets".into(), self.cluster.packets),
            ("simulated_ms".into(), self.cluster.now),
            ("times_held".into(), self.cluster.holders.ever_held.len() as u64),
        ]);
        ledger.events_after(0).1.for_each(|event| *counts.entry(event.kind.clone()).or_default() += 1);
        Ok(Trace { history, ledger: encoded, counts })
    }
}

fn chosen_seeds() -> std::ops::Range<u64> {
    let Ok(text) = std::env::var("SIM_SEEDS") else { return QUICK_BATCH };
    let number = |text: &str| text.parse::<u64>().expect("SIM_SEEDS is one seed, or a range such as 0..100");
    text.split_once("..").map_or_else(|| number(&text)..number(&text) + 1, |(from, to)| number(from)..number(to))
}

#[test]
fn the_promises_hold() {
    let (seeds, mut totals, mut failed) = (chosen_seeds(), BTreeMap::<String, u64>::new(), Vec::new());
    for seed in seeds.clone() {
        let result = catch_unwind(|| simulate(seed, |_| {}).map_err(|broken| broken.to_string()));
        match result.unwrap_or_else(|_| Err("a panic".into())) {
            Ok(trace) => trace.counts.into_iter().for_each(|(what, count)| *totals.entry(what).or_default() += count),
            Err(cause) => {
                println!("seed {seed}: {cause}");
                failed.push(seed);
            }
        }
    }
    println!("seeds {seeds:?}: {} failed; {totals:?}", failed.len());
    let replay = "SIM_TRACE=1 cargo test --workspace --test sim the_promises_hold";
    assert!(failed.is_empty(), "seeds {failed:?} failed; replay with SIM_SEEDS={} {replay}", failed[0]);
    if seeds == QUICK_BATCH {
        for kind in [
            "claim_queued",
            "claim_lapsed",
            "claim_regained",
            "claim_lost",
            "claim_forced",
            "claim_transferred",
            "level_raised",
        ] {
            assert!(totals.contains_key(kind), "the load never led to {kind}");
        }
    }
}

#[test]
fn a_seed_replays_exactly() {
    let trace = |seed| simulate(seed, |_| {}).unwrap();
    let (first, other, again) = (trace(1), trace(2), trace(1));
    assert!(first == again && first != other);
}

/// The first broken promise that the planted bug leads to. A node that notices its own loss stops, which breaks none.
fn first_catch(plant: fn(&mut Setup)) -> Broken {
    let catch = (0..200).find_map(|seed| {
        Some((seed, simulate(seed, plant).err().filter(|broken| !matches!(broken, Broken::Stuck(_)))?))
    });
    let (seed, broken) = catch.expect("the planted bug went unnoticed");
    println!("seed {seed}: {broken}");
    broken
}

#[test]
fn a_missing_lease_margin_is_caught() {
    let broken =
        first_catch(|setup| (setup.trusted_share, setup.rates, setup.anchors) = (1.0, vec![1_050, 950, 950], 1));
    assert!(matches!(broken, Broken::TwoHolders(_)), "{broken}");
}

#[test]
fn acknowledging_before_the_sync_is_caught() {
    let broken = first_catch(|setup| setup.disks_lie = true);
    assert!(matches!(broken, Broken::Forked(_) | Broken::NumberTwice(_) | Broken::Lost(_)), "{broken}");
}
