//! The machines, the wires between them, and the loop that steps them through true time.
//!
//! Each step runs every node for one slice, and then every client. So clients hear all that was said in a slice
//! together, and the checks that follow them never see half of it.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::fmt::Display;
use std::ops::Range;
use std::rc::Rc;

use mesh_core::ids::MeshId;

use super::checks::history::History;
use super::checks::holders::Holders;
use super::checks::replicas::Replicas;
use super::checks::{Broken, Promise};
use super::edges::packets::Wires;
use super::executor::Executor;
use super::load::landing::Remote;
use super::machine::Machine;
use super::node_logs;
use super::setup::Setup;
use crate::planted::Bug;

/// Packets pass between slices, so this is also the shortest delay.
const SLICE_MS: u64 = 10;
/// What has not happened this long after it could have, never will.
pub const LONGEST_WAIT_MS: u64 = 60_000;

/// How often each thing happened.
pub type Counts = BTreeMap<String, u64>;

pub struct World {
    pub setup: Setup,
    pub machines: Vec<Machine>,
    pub wires: RefCell<Wires>,
    pub history: RefCell<History>,
    pub holders: RefCell<Holders>,
    pub remote: RefCell<Remote>,
    pub counts: RefCell<Counts>,
    /// Once set, no fault, operation or request of the load begins.
    pub is_ending: Cell<bool>,
    /// When the last fault that has begun is over.
    pub calm_from: Cell<u64>,
    replicas: RefCell<Replicas>,
    broken: RefCell<Option<Broken>>,
    executor: Executor,
    is_traced: bool,
    events_traced: RefCell<BTreeMap<usize, u64>>,
}

impl World {
    /// Steps the machines until `story` ends, or a promise is broken.
    pub fn run<T: 'static>(setup: Setup, story: impl AsyncFnOnce(Rc<Self>) -> T + 'static) -> Result<T, Broken> {
        Bug::plant(setup.bug);
        let world = Rc::new(Self::new(setup));
        let _printing = world.is_traced.then(node_logs::print);
        world.trace(|| format!("{:?}", world.setup));

        let ending = Rc::new(Cell::new(None));
        world.spawn({
            let ending = ending.clone();
            async move |world| ending.set(Some(story(world).await))
        });
        let result = loop {
            world.step();
            if let Some(broken) = world.broken.take() {
                break Err(broken);
            }
            if let Some(ending) = ending.take() {
                break Ok(ending);
            }
        };

        world.executor.clear();
        world.machines.iter().for_each(Machine::kill_node);
        result
    }

    fn new(setup: Setup) -> Self {
        Self {
            machines: (0..setup.rates.len()).map(|index| Machine::new(index, &setup)).collect(),
            setup,
            wires: RefCell::default(),
            history: RefCell::default(),
            holders: RefCell::default(),
            remote: RefCell::default(),
            counts: RefCell::default(),
            is_ending: Cell::default(),
            calm_from: Cell::default(),
            replicas: RefCell::default(),
            broken: RefCell::default(),
            executor: Executor::default(),
            is_traced: std::env::var_os("SIM_TRACE").is_some(),
            events_traced: RefCell::default(),
        }
    }

    fn step(&self) {
        let end = self.now() + SLICE_MS;
        self.run_machines(end);
        self.executor.run_at(end);

        let checked = self.holders.borrow_mut().check(self).and_then(|()| self.replicas.borrow_mut().check(self));
        self.require(checked);
        if self.is_traced {
            self.machines.iter().for_each(|machine| self.trace_events(machine));
        }
    }

    /// Prints what its ledger has recorded since the last step, if it leads.
    fn trace_events(&self, machine: &Machine) {
        let Some(ledger) = machine.ledger() else { return };
        let known = self.events_traced.borrow_mut().insert(machine.index, ledger.event_count()).unwrap_or(0);
        if machine.inside(|inside| inside.leader() == Some(inside.me())) == Some(true) {
            for event in ledger.events_after(known).1 {
                self.trace(|| format!("n{} records {} {}: {}", machine.index, event.kind, event.subject, event.text));
            }
        }
    }

    fn run_machines(&self, end: u64) {
        let mut wires = self.wires.borrow_mut();
        while let Some(packet) = wires.next_arrival(end) {
            self.machines[packet.to].inbox.borrow_mut().push(packet);
        }
        for machine in &self.machines {
            node_logs::note_running(machine.index, self.now());
            for packet in machine.run(&self.setup, self.now(), end) {
                wires.send(packet, end);
            }
            if end.is_multiple_of(2_000) {
                machine.drive.lock().sync();
            }
        }
    }

    /// True time, in milliseconds.
    pub fn now(&self) -> u64 {
        self.executor.now()
    }

    pub fn indexes(&self) -> Range<usize> {
        0..self.machines.len()
    }

    pub fn spawn(self: &Rc<Self>, task: impl AsyncFnOnce(Rc<Self>) + 'static) {
        let world = self.clone();
        self.executor.spawn(async move { task(world).await });
    }

    pub async fn sleep(&self, milliseconds: u64) {
        self.executor.sleep(milliseconds).await;
    }

    /// Sleeps for a random time, and returns whether the run goes on.
    pub async fn rest(&self, longest_ms: u64) -> bool {
        self.sleep(fastrand::u64(..longest_ms)).await;
        !self.is_ending.get()
    }

    /// `None` if `work` took longer, and was dropped.
    pub async fn within<T>(&self, milliseconds: u64, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            done = work => Some(done),
            () = self.sleep(milliseconds) => None,
        }
    }

    /// Waits for `done`, which must come within a simulated minute.
    pub async fn until(&self, what: &str, mut done: impl FnMut() -> bool) {
        let deadline = self.now() + LONGEST_WAIT_MS;
        while !done() {
            if self.now() >= deadline {
                self.fail(Promise::Progress.broken(format!("waited in vain until {what}")));
            }
            self.sleep(0).await;
        }
    }

    /// Ends the run after this step. The first broken promise stands.
    pub fn fail(&self, broken: Broken) {
        let detail = format!("{}, at {} ms\n{}", broken.detail, self.now(), self.describe());
        self.broken.borrow_mut().get_or_insert(Broken { detail, ..broken });
    }

    pub fn require(&self, checked: Result<(), Broken>) {
        checked.unwrap_or_else(|broken| self.fail(broken));
    }

    /// For when `machine` has just given out a claim or a number in `mesh`.
    pub fn check_may_grant(&self, machine: usize, mesh: MeshId) {
        self.require(self.replicas.borrow().check_may_grant(&self.machines[machine], mesh, self));
    }

    pub fn count(&self, what: impl Display) {
        *self.counts.borrow_mut().entry(what.to_string()).or_default() += 1;
    }

    pub fn trace(&self, what: impl FnOnce() -> String) {
        if self.is_traced {
            println!("{:>6} ms: {}", self.now(), what());
        }
    }

    pub fn expect_trouble_for(&self, milliseconds: u64) {
        self.calm_from.update(|calm_from| calm_from.max(self.now() + milliseconds));
    }

    pub fn isolate(&self, machine: usize) {
        let links = self.indexes().flat_map(|other| [(machine, other), (other, machine)]);
        self.wires.borrow_mut().cuts.extend(links);
    }

    /// A machine whose node is awake and believes that it leads.
    pub fn leader(&self) -> Option<usize> {
        let leads = |machine: &&Machine| machine.inside(|inside| inside.leader() == Some(inside.me())) == Some(true);
        self.machines.iter().filter(|machine| machine.halt.get().is_none()).find(leads).map(|machine| machine.index)
    }

    pub fn describe(&self) -> String {
        let line = |machine: &Machine| {
            let state = machine.inside(|inside| {
                let ledger = inside.ledger();
                let names = |nodes: Vec<_>| ledger.node_names(&nodes).join(" ");
                format!(
                    "mesh {:.4}/{}, level {}, applied {}, members [{}], voters [{}], leader [{}]{}",
                    ledger.mesh().name(),
                    ledger.mesh().epoch,
                    ledger.level(),
                    ledger.applied(),
                    names(ledger.members().keys().copied().collect()),
                    names(ledger.voters().collect()),
                    names(inside.leader().into_iter().collect()),
                    if inside.is_shut_out() { ", shut out" } else { "" },
                )
            });
            let down = || format!("down, last failure {:?}", machine.last_failure.borrow());
            format!("  n{}: {}\n", machine.index, state.unwrap_or_else(down))
        };
        self.machines.iter().map(line).collect()
    }
}
