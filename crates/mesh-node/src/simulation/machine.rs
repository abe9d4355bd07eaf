//! One machine: a drive, a process table, a clock that drifts, and a node that can be killed, frozen or put to sleep.

use std::cell::{Cell, RefCell};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_util::FutureExt;
use mesh_core::lease::TRUSTED_SHARE;
use mesh_core::level::{self, Level};
use mesh_core::problem::Problem;
use mesh_core::time::Moment;
use mesh_proto::Settings;
use parking_lot::Mutex;
use tokio::runtime::{Builder, RngSeed, Runtime, UnhandledPanic};
use tokio::task::JoinHandle;

use super::edges::checkouts::SimCheckouts;
use super::edges::clock::SimClock;
use super::edges::folder::{Drive, SimFolder};
use super::edges::network::SimNetwork;
use super::edges::packets::Packet;
use super::edges::power::SimPower;
use super::edges::processes::ProcessTable;
use super::setup::Setup;
use crate::edges::{self, Clock, Edges, SleepNotice};
use crate::node::Node;
use crate::planted::Bug;
use crate::{Result, membership};

/// A node that exits or fails to start is started again after this long, as a service manager would.
const RESTART_AFTER_MS: u64 = 200;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Halt {
    /// Like SIGSTOP: every clock runs on.
    Frozen,
    /// Like a closed lid: tokio's clock stands still.
    Suspended,
}

pub struct Machine {
    pub index: usize,
    /// Its clock's speed in thousandths of true time.
    rate: u64,
    pub drive: Arc<Mutex<Drive>>,
    pub processes: Arc<ProcessTable>,
    /// The highest rule level of the meshctl that is installed, which the next node to start has.
    pub installed_level: Cell<Level>,
    pub halt: Cell<Option<Halt>>,
    /// How many faults and operations keep its node from being started.
    pub kept_down: Cell<u32>,
    pub inbox: RefCell<Vec<Packet>>,
    /// Why its last node exited, if it failed.
    pub last_failure: RefCell<Option<Problem>>,
    running: RefCell<Option<Running>>,
    may_start_at: Cell<u64>,
}

/// A node's process.
struct Running {
    runtime: Runtime,
    main: JoinHandle<Result<()>>,
    /// Set once it takes requests.
    node: Arc<OnceLock<Arc<Node>>>,
    clock: Arc<SimClock>,
    network: SimNetwork,
    power: SimPower,
    started_at: u64,
    /// Why it did not run in the last step.
    overslept: Option<Halt>,
}

impl Machine {
    pub fn new(index: usize, setup: &Setup) -> Self {
        Self {
            index,
            rate: setup.rates[index],
            drive: Arc::default(),
            processes: Arc::default(),
            installed_level: Cell::new(if index < setup.outdated { level::FIRST } else { level::HIGHEST }),
            halt: Cell::default(),
            kept_down: Cell::default(),
            inbox: RefCell::default(),
            last_failure: RefCell::default(),
            running: RefCell::default(),
            may_start_at: Cell::default(),
        }
    }

    /// What its steady clock shows at the true time `now`.
    pub fn clock(&self, now: u64) -> Moment {
        Moment(1_000_000 * (self.index as u64 + 1) + now * self.rate / 1_000)
    }

    /// When its node's process began, which tells one process from the next.
    pub fn started_at(&self) -> Option<u64> {
        self.running.borrow().as_ref().map(|running| running.started_at)
    }

    /// A node that has left its mesh closes its port, and can then tell nobody anything.
    pub fn is_listening(&self) -> bool {
        self.running.borrow().as_ref().is_some_and(|running| running.network.is_listening())
    }

    pub fn tell(&self, notice: SleepNotice) {
        if let Some(running) = &*self.running.borrow() {
            running.power.tell(notice);
        }
    }

    /// Whether its node has the system wait before a sleep.
    pub fn delays_sleep(&self) -> bool {
        self.running.borrow().as_ref().is_some_and(|running| running.power.is_delayed())
    }

    /// Looks at the started node from inside its runtime, where its clock can be read and tasks can be spawned.
    pub fn look<T>(&self, at: impl FnOnce(&Arc<Node>) -> T) -> Option<T> {
        let running = self.running.borrow();
        let running = running.as_ref()?;
        let _inside = running.runtime.enter();
        running.node.get().map(at)
    }

    /// `kill -9`. The machine's other processes and its unsynced files are untouched.
    pub fn kill_node(&self) {
        self.drive.lock().close();
        self.halt.set(None);
        let Some(Running { runtime, node, network, .. }) = self.running.take() else { return };
        let handle = runtime.handle().clone();
        let _inside = handle.enter();
        network.close_port();
        drop(node);
        drop(runtime);
    }

    pub fn lose_power(&self) {
        self.kill_node();
        self.drive.lock().lose_power();
        self.processes.lose_power();
    }

    /// Runs from one true time to another, and gives what it sent.
    pub fn run(&self, setup: &Setup, from: u64, to: u64) -> Vec<Packet> {
        if self.started_at().is_none() && self.kept_down.get() == 0 && from >= self.may_start_at.get() {
            self.start_node(setup, from);
        }
        let sent = self.run_node(self.clock(from), self.clock(to));
        self.processes.run_wardens(self.clock(to));

        let exited = self.running.borrow_mut().as_mut().filter(|it| it.main.is_finished()).map(Running::exit);
        if let Some(exit) = exited {
            self.last_failure.replace(exit.err());
            self.may_start_at.set(to + RESTART_AFTER_MS);
            self.kill_node();
        }
        sent
    }

    fn run_node(&self, from: Moment, to: Moment) -> Vec<Packet> {
        let mut running = self.running.borrow_mut();
        let Some(Running { runtime, clock, network, overslept, .. }) = running.as_mut() else {
            return self.inbox.take().into_iter().filter_map(Packet::refusal).collect();
        };
        let woke_from = std::mem::replace(overslept, self.halt.get());
        if self.halt.get().is_some() {
            return Vec::new();
        }

        runtime.block_on(async {
            let missed = from.since(clock.now());
            match woke_from {
                Some(Halt::Frozen) => tokio::time::advance(missed).await,
                Some(Halt::Suspended) => clock.add_suspend(missed),
                None => assert_eq!(missed, Duration::ZERO),
            }
            self.inbox.borrow_mut().drain(..).for_each(|packet| network.receive(packet));
            tokio::time::sleep(to.since(clock.now())).await;
            assert_eq!(clock.now(), to, "the node's clock left the simulation's");
        });
        network.take_sent()
    }

    fn start_node(&self, setup: &Setup, now: u64) {
        let mut builder = Builder::new_current_thread();
        builder.enable_time().start_paused(true).unhandled_panic(UnhandledPanic::ShutdownRuntime);
        let runtime = builder.rng_seed(RngSeed::from_bytes(&fastrand::u64(..).to_le_bytes())).build().unwrap();
        let clock = Arc::new(runtime.block_on(async { SimClock::start(self.clock(now)) }));
        let network = SimNetwork::new(self.index, setup.haste);
        let power = SimPower::new(setup.gives_sleep_notices);

        let edges = Edges {
            clock: clock.clone(),
            processes: self.processes.clone(),
            storage: Arc::new(SimFolder::open(&self.drive)),
            network: Arc::new(network.clone()),
            checkouts: Arc::new(SimCheckouts),
            power: Arc::new(power.clone()),
            inhibitor: None,
            machine: edges::Machine {
                has_battery: false,
                highest_level: self.installed_level.get(),
                trusted_share: if Bug::NoLeaseMargin.is_planted() { 1.0 } else { TRUSTED_SHARE },
                entries_per_snapshot: setup.entries_per_snapshot,
            },
        };
        let settings = self.fill_empty_folder(&edges, setup);

        let node = Arc::new(OnceLock::new());
        let main = runtime.spawn(serve(edges, settings, node.clone()));
        self.running.replace(Some(Running {
            runtime,
            main,
            node,
            clock,
            network,
            power,
            started_at: now,
            overslept: None,
        }));
    }

    /// Returns the settings to start with, which only the first start names.
    fn fill_empty_folder(&self, edges: &Edges, setup: &Setup) -> Settings {
        let contents = &mut self.drive.lock().contents;
        if !contents.is_empty() {
            return Settings::default();
        }
        contents
            .apply(membership::first_contents(&format!("n{}", self.index), edges.machine, &*edges.network).unwrap());
        Settings { anchor: Some(self.index < setup.anchors), mdns: Some(false), ..Settings::default() }
    }
}

impl Running {
    fn exit(&mut self) -> Result<()> {
        (&mut self.main).now_or_never().expect("it has finished").expect("it did not panic")
    }
}

/// What the daemon does, without its socket.
async fn serve(edges: Edges, settings: Settings, started: Arc<OnceLock<Arc<Node>>>) -> Result<()> {
    let node = Node::start(edges, &settings).await?;
    started.get_or_init(|| node.clone());
    node.stopping.cancelled().await;
    node.stop().await;
    Ok(())
}

/// The machine that a node's name belongs to. A node that joins under a taken name gets a suffix.
pub fn machine_named(name: &str) -> usize {
    name[1..2].parse().expect("every node is named after its machine")
}
