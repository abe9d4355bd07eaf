//! What a reader of the ledger can rely on: snapshots that stay as they were, and a wake-up for each change alone.
//!
//! The nodes share one paused runtime, and call each other directly.

#![allow(clippy::unwrap_used, reason = "helpers of tests")]

use std::collections::BTreeMap;
use std::io;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Weak};
use std::time::Duration;

use async_trait::async_trait;
use mesh_core::claim::Claim;
use mesh_core::codec;
use mesh_core::ids::{MeshId, NodeId};
use mesh_core::lease::TRUSTED_SHARE;
use mesh_core::ledger::{Admission, Command, Ledger, Profile};
use mesh_core::level::{self, Level};
use mesh_core::target::Target;
use mesh_core::time::{Moment, WallTime};
use mesh_core::voters::Presence;
use mesh_ledger::{CallError, CallStream, Disk, Halt, Options, Replicated, Surroundings, Table, Transport, Write};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

const TIMEOUT: Duration = Duration::from_secs(5);
const MESH: MeshId = MeshId { id: 1, epoch: 0 };

type Network = Mutex<BTreeMap<NodeId, Arc<Replicated>>>;
type Rows = BTreeMap<(Table, Vec<u8>), Vec<u8>>;

/// One node's disk, clock and end of the network.
struct Machine {
    id: NodeId,
    booted: Instant,
    highest_level: Level,
    network: Weak<Network>,
    rows: Mutex<Rows>,
    is_full: AtomicBool,
}

#[async_trait]
impl Disk for Machine {
    async fn commit(&self, writes: Vec<Write>) -> io::Result<()> {
        if self.is_full.load(SeqCst) {
            return Err(io::ErrorKind::StorageFull.into());
        }
        let mut rows = self.rows.lock();
        for write in writes {
            match write {
                Write::Put(table, key, value) => drop(rows.insert((table, key), value)),
                Write::Delete(table, key) => drop(rows.remove(&(table, key))),
                Write::DeleteRange(table, first, last) => {
                    let range = (table, first.to_be_bytes().to_vec())..=(table, last.to_be_bytes().to_vec());
                    rows.retain(|key, _| !range.contains(key));
                }
            }
        }
        Ok(())
    }

    fn get(&self, table: Table, key: &[u8]) -> io::Result<Option<Vec<u8>>> {
        Ok(self.rows.lock().get(&(table, key.to_vec())).cloned())
    }

    fn scan_back(&self, table: Table, visit: &mut dyn FnMut(&[u8], &[u8]) -> io::Result<bool>) -> io::Result<()> {
        for ((_, key), value) in self.rows.lock().iter().rev().filter(|((of, _), _)| *of == table) {
            if !visit(key, value)? {
                break;
            }
        }
        Ok(())
    }
}

#[async_trait]
impl Transport for Machine {
    async fn call(&self, to: NodeId, request: Vec<u8>, _: CallStream) -> Result<Vec<u8>, CallError> {
        let find = |node| self.network.upgrade()?.lock().get(&node).cloned();
        let peer = find(self.id).and(find(to)).ok_or_else(|| CallError("unplugged".into()))?;
        sleep(Duration::from_millis(1)).await;
        peer.answer(self.id, &request).await.map_err(|error| CallError(error.to_string()))
    }
}

impl Surroundings for Machine {
    fn now(&self) -> Moment {
        Moment(1_000_000) + self.booted.elapsed()
    }

    fn wall_time(&self) -> WallTime {
        WallTime::default()
    }

    fn presence(&self, _: &NodeId) -> Presence {
        Presence::Here
    }

    fn highest_level(&self) -> Level {
        self.highest_level
    }

    fn unlanded(&self, _: &Claim) -> Vec<Target> {
        Vec::new()
    }

    fn ensure_stopped(&self, _: &Claim) -> bool {
        true
    }
}

fn id(number: u8) -> NodeId {
    NodeId([number; 32])
}

fn profile(number: u8) -> Profile {
    Profile {
        name: format!("n{number}").into(),
        raft_id: number.into(),
        addresses: Vec::new(),
        anchor: false,
        ephemeral: false,
        battery: false,
    }
}

fn founded() -> Ledger {
    Ledger::found(MESH, id(1), profile(1))
}

struct Node {
    machine: Arc<Machine>,
    ledger: Arc<Replicated>,
}

impl Node {
    async fn install(network: &Arc<Network>, number: u8, from: &Ledger, highest_level: Level) -> Self {
        let machine = Arc::new(Machine {
            id: id(number),
            booted: Instant::now(),
            highest_level,
            network: Arc::downgrade(network),
            rows: Mutex::default(),
            is_full: AtomicBool::new(false),
        });
        machine.commit(Replicated::start_from(from, number.into(), None)).await.unwrap();
        Self::start(network, machine, 1).await
    }

    async fn start(network: &Network, machine: Arc<Machine>, incarnation: u64) -> Self {
        let options = Options {
            me: machine.id,
            incarnation,
            disk: machine.clone(),
            transport: machine.clone(),
            surroundings: machine.clone(),
            trusted_share: TRUSTED_SHARE,
            entries_per_snapshot: 4_096,
        };
        let ledger = Arc::new(Replicated::open(options).await.unwrap());
        ledger.start();
        network.lock().insert(machine.id, ledger.clone());
        Self { machine, ledger }
    }

    async fn admit(&self, number: u8) {
        let admit = Command::Admit { node: id(number), profile: profile(number), admission: Admission::Certificate };
        self.ledger.propose(admit, TIMEOUT).await.unwrap();
    }
}

/// A mesh that has chosen its voters and gone quiet. With four nodes, one of them follows the feed.
async fn idle_mesh(network: &Arc<Network>, size: u8) -> Vec<Node> {
    let mut nodes = vec![Node::install(network, 1, &founded().at_highest_level(1), level::HIGHEST).await];
    for number in 2..=size {
        nodes[0].admit(number).await;
        let ledger = nodes[0].ledger.snapshot().ledger;
        nodes.push(Node::install(network, number, &ledger, level::HIGHEST).await);
    }
    sleep(Duration::from_secs(20)).await;
    nodes
}

#[derive(Debug, Clone, PartialEq)]
struct Status {
    is_current: bool,
    leader: Option<NodeId>,
    rivals: Vec<NodeId>,
    disk_failure: Option<String>,
}

impl Status {
    fn of(ledger: &Replicated) -> Self {
        Self {
            is_current: ledger.is_current(),
            leader: ledger.leader(),
            rivals: ledger.rivals(),
            disk_failure: ledger.disk_failure(),
        }
    }
}

/// Polls `node` for ten seconds, and fails at a change of status that woke nobody. Returns each status in turn.
async fn statuses_of(node: &Node) -> Vec<Status> {
    let mut changes = node.ledger.changes();
    let mut seen = vec![Status::of(&node.ledger)];
    for _ in 0..2_000 {
        sleep(Duration::from_millis(5)).await;
        if seen.last() == Some(&Status::of(&node.ledger)) {
            changes.mark_unchanged();
            continue;
        }

        seen.push(Status::of(&node.ledger));
        // The ledger's own timer may be due at this very instant.
        sleep(Duration::from_millis(2)).await;
        assert!(changes.has_changed().unwrap(), "nothing woke for the last of {seen:#?}");
    }
    seen
}

#[tokio::test(start_paused = true)]
async fn the_heartbeats_of_an_idle_mesh_wake_nobody() {
    for size in [1, 4] {
        let network = Arc::default();
        let nodes = idle_mesh(&network, size).await;
        let watchers: Vec<_> = nodes.iter().map(|node| node.ledger.changes()).collect();

        sleep(Duration::from_secs(60)).await;

        assert!(nodes.iter().all(|node| node.ledger.is_current()));
        assert!(watchers.iter().all(|watcher| !watcher.has_changed().unwrap()));
    }
}

#[tokio::test(start_paused = true)]
async fn each_kind_of_node_wakes_when_its_confirmation_ages_out_and_when_it_is_back() {
    for unplugged in 0..4 {
        let network = Arc::default();
        let nodes = idle_mesh(&network, 4).await;
        let node = &nodes[unplugged];

        network.lock().remove(&node.machine.id);
        let last = statuses_of(node).await.pop().unwrap();
        assert_eq!((last.is_current, last.leader), (false, None));

        network.lock().insert(node.machine.id, node.ledger.clone());
        let last = statuses_of(node).await.pop().unwrap();
        assert!(last.is_current && last.leader.is_some());
    }
}

#[tokio::test(start_paused = true)]
async fn forgetting_a_rival_wakes_the_watchers() {
    let network = Arc::default();
    let node = idle_mesh(&network, 1).await.remove(0);
    let changes = node.ledger.changes();

    let other_history = codec::encode(&founded().at_highest_level(2).tip());
    assert!(node.ledger.is_forked_from(id(2), &other_history));
    assert!(changes.has_changed().unwrap());

    let rivals: Vec<_> = statuses_of(&node).await.into_iter().map(|status| status.rivals).collect();
    assert_eq!(rivals, [vec![id(2)], vec![]]);
}

#[tokio::test(start_paused = true)]
async fn a_disk_that_fills_and_recovers_wakes_the_watchers() {
    let network = Arc::default();
    let node = idle_mesh(&network, 1).await.remove(0);

    node.machine.is_full.store(true, SeqCst);
    let (mut statuses, proposed) = tokio::join!(statuses_of(&node), node.ledger.propose(Command::Renew, TIMEOUT));
    assert!(proposed.is_err());
    assert!(statuses.pop().unwrap().disk_failure.is_some());

    node.machine.is_full.store(false, SeqCst);
    let last = statuses_of(&node).await.pop().unwrap();
    assert_eq!((last.disk_failure, last.is_current), (None, true));
}

#[tokio::test(start_paused = true)]
async fn a_snapshot_holds_up_no_commit_and_does_not_show_it() {
    let network = Arc::default();
    let node = idle_mesh(&network, 1).await.remove(0);

    let before = node.ledger.snapshot();
    node.admit(2).await;

    assert_eq!(before.ledger.members().len(), 1);
    assert_eq!(node.ledger.snapshot().ledger.members().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_ledger_too_large_for_an_async_worker_is_stored_and_sent_whole() {
    const ADDRESSES: usize = 100_000;
    let network = Arc::default();
    let first = idle_mesh(&network, 1).await.remove(0);
    first.admit(2).await;
    let small = first.ledger.snapshot().ledger;

    let addresses = vec!["[2001:db8::1]:7468".parse().unwrap(); ADDRESSES];
    first.ledger.propose(Command::Update(Profile { addresses, ..profile(1) }), TIMEOUT).await.unwrap();
    assert!(codec::encode(&*first.ledger.ledger()).len() > 2 << 20);

    // A restarted node has no recent steps to send, so the second node gets a snapshot.
    first.ledger.stop().await;
    let _first = Node::start(&network, first.machine, 2).await;
    let second = Node::install(&network, 2, &small, level::HIGHEST).await;
    sleep(TIMEOUT).await;

    second.ledger.stop().await;
    let stored = Replicated::stored(&*second.machine).unwrap().unwrap();
    assert_eq!(stored.members()[&id(1)].profile.addresses.len(), ADDRESSES);
}

#[tokio::test(start_paused = true)]
async fn a_node_halts_at_an_entry_above_the_level_of_its_surroundings() {
    let network = Arc::default();
    let node = Node::install(&network, 1, &founded(), level::FIRST).await;
    node.admit(2).await;

    let raise = Command::Raise { level: level::HASHED, origin: 1 };
    assert!(node.ledger.propose(raise, TIMEOUT).await.is_err());

    assert!(matches!(*node.ledger.halted().borrow(), Some(Halt::TooOld)));
    assert_eq!(node.ledger.ledger().level(), level::FIRST);
}
