//! What is outside the node: the clock, processes, its folder, the network, users' checkouts and notices of sleep.
//!
//! The parts reach them only through these traits, so the simulation runs the same code as the daemon. The real ones
//! are in the submodules, and decide nothing.

mod checkouts;
mod folder;
mod in_flight;
mod inhibitor;
#[cfg(target_os = "macos")]
mod iokit;
#[cfg(target_os = "linux")]
mod logind;
mod network;
mod system;
mod worktrees;

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use mesh_core::board::Contact;
use mesh_core::footprint::CloneSurvey;
use mesh_core::ids::{ClaimId, NodeId, Process};
use mesh_core::level::Level;
use mesh_core::lifetime::{Doubt, Liveness};
use mesh_core::session::Place;
use mesh_core::task::{LogEnd, TaskId};
use mesh_core::time::{Moment, WallTime};
use mesh_git::footprint::Written;
use mesh_git::numbers::LandedNumbers;
use mesh_ledger::Disk;
use mesh_net::{Config, Discovery, ExpectedPeer, Host, Identity};
use mesh_os::Home;
use mesh_os::installed::Installed;
use serde::{Deserialize, Serialize};
use tokio::time::{Sleep, sleep};

pub(crate) use self::checkouts::GitCheckouts;
pub(crate) use self::folder::Folder;
pub(crate) use self::inhibitor::Inhibitor;
#[cfg(target_os = "macos")]
pub(crate) use self::iokit::SystemPower;
#[cfg(target_os = "linux")]
pub(crate) use self::logind::SystemPower;
pub(crate) use self::network::SystemNetwork;
pub(crate) use self::system::{SystemClock, SystemProcesses};

/// All that a node is given to run on.
pub(crate) struct Edges {
    pub clock: Arc<dyn Clock>,
    pub processes: Arc<dyn Processes>,
    pub storage: Arc<dyn Storage>,
    pub network: Arc<dyn Network>,
    pub checkouts: Arc<dyn Checkouts>,
    pub power: Arc<dyn Power>,
    /// `None` for a machine that is not real, and so cannot be kept awake.
    pub inhibitor: Option<Inhibitor>,
    pub machine: Machine,
}

/// What does not change while the node runs.
#[derive(Clone, Copy)]
pub(crate) struct Machine {
    pub has_battery: bool,
    /// The highest rule level that the node understands.
    pub highest_level: Level,
    /// How much of a TTL its clock can be trusted for.
    pub trusted_share: f64,
    pub entries_per_snapshot: u64,
}

pub(crate) trait Clock: Send + Sync + 'static {
    /// For leases. It runs during suspend, never jumps, and starts anew at each boot.
    fn now(&self) -> Moment;

    /// For people to read. It may jump.
    fn wall_time(&self) -> WallTime;

    /// For what must outlast a reboot: `--for`, invites and inactivity.
    ///
    /// It reads as the wall clock did when the node started, and runs like [`Self::now`] from there.
    fn steady(&self) -> Moment;

    fn steady_date(&self) -> WallTime {
        WallTime(self.steady().0)
    }

    /// Sleeps until the next multiple of `period`, so that all timers wake the process together.
    fn next_tick(&self, period: Duration) -> Sleep {
        sleep(self.now().until_next(period))
    }
}

/// The process table. Each call may read files, so none is made under a lock.
pub(crate) trait Processes: Send + Sync + 'static {
    /// The running process with this id. `None` if there is certainly none.
    fn find(&self, pid: u32) -> Result<Option<Process>, Doubt>;

    fn liveness(&self, process: &Process) -> Liveness;

    /// Whether anything still runs in the group that `leader` founded.
    fn group_liveness(&self, leader: &Process) -> Liveness;

    fn kill_group(&self, leader: &Process);

    /// The running process with this id, if there is one and it can be looked at.
    fn identify(&self, pid: u32) -> Option<Process> {
        self.find(pid).ok().flatten()
    }
}

/// The node's folder.
pub(crate) trait Storage: Send + Sync + 'static {
    fn home(&self) -> &Home;

    fn disk(&self) -> Arc<dyn Disk>;

    fn file_identity(&self) -> io::Result<FileIdentity>;

    /// Syncs `contents` to a new file whose name begins with `prefix`.
    fn save_backup(&self, prefix: &str, contents: &[u8]) -> io::Result<PathBuf>;

    /// The end of the log that workers of a task with this id wrote here. It blocks.
    fn task_log(&self, id: TaskId) -> io::Result<LogEnd>;

    /// The claims that the last node marked and never unmarked. Marks outlast a killed node, but not a reboot or a copy.
    fn claims_left_in_flight(&self) -> io::Result<Vec<ClaimId>>;

    /// Erases the last node's marks, and begins to keep new ones.
    fn reset_in_flight(&self) -> io::Result<()>;

    fn mark_in_flight(&self, claim: &ClaimId) -> io::Result<()>;

    /// On success the mark can never be read again.
    fn unmark_in_flight(&self, claim: &ClaimId) -> io::Result<()>;
}

/// What a copy of the store's file does not share with the original.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct FileIdentity {
    pub inode: u64,
    pub created: Option<SystemTime>,
}

/// The network, as far as it needs no membership.
#[async_trait]
pub(crate) trait Network: Send + Sync + 'static {
    /// A new private key for this node, as PKCS#8.
    fn generate_key(&self) -> io::Result<Vec<u8>>;

    fn bind(&self, address: SocketAddr) -> io::Result<Arc<dyn Port>>;

    /// Sends `request` to the [`Host::answer_door`] of the `expected` node, at whichever of `addresses` it is.
    async fn knock(
        &self,
        identity: &Identity,
        expected: ExpectedPeer,
        addresses: Vec<SocketAddr>,
        request: Vec<u8>,
    ) -> io::Result<Vec<u8>>;

    /// Starts listening to mDNS.
    fn browse(&self) -> io::Result<Discovery>;

    /// The addresses behind each `HOST:PORT` that resolves just now.
    async fn resolve(&self, peers: &[String]) -> Vec<SocketAddr>;
}

/// A bound port. It can serve one set of links after another.
pub(crate) trait Port: Send + Sync + 'static {
    fn address(&self) -> SocketAddr;

    /// Where other machines might reach it.
    fn public_addresses(&self) -> Vec<SocketAddr>;

    /// Starts answering the door and the members, dialling them, and gossiping.
    fn serve(&self, config: Config, host: Arc<dyn Host>) -> io::Result<Arc<dyn Links>>;
}

/// The connections to the members of one epoch of one mesh. [`mesh_net::Network`] documents each method.
#[async_trait]
pub(crate) trait Links: Send + Sync + 'static {
    async fn call(&self, to: NodeId, request: Vec<u8>, is_large: bool) -> io::Result<Vec<u8>>;
    async fn fetch_log(&self, to: NodeId, request: Vec<u8>) -> io::Result<Vec<u8>>;
    async fn ping(&self, node: &NodeId, timeout: Duration) -> bool;
    fn contact(&self, node: &NodeId) -> Contact;
    fn is_linked(&self, node: &NodeId) -> bool;
    fn is_advertised(&self, node: &NodeId) -> bool;
    fn addresses_of(&self, node: &NodeId) -> Vec<SocketAddr>;
    fn uses_mdns(&self) -> bool;
    fn push(&self);
    fn members_changed(&self);
    fn reconnect(&self);
    async fn stop(&self, farewell: bool);
}

/// The system's power management.
#[async_trait]
pub(crate) trait Power: Send + Sync + 'static {
    /// From now on the system gives notice of a sleep, and waits a few seconds for [`SleepNotices::allow_sleep`].
    async fn subscribe(&self) -> io::Result<Box<dyn SleepNotices>>;
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum SleepNotice {
    Sleep,
    /// It also follows a sleep that was called off.
    Wake,
}

/// A notice may come late, twice or not at all.
#[async_trait]
pub(crate) trait SleepNotices: Send + Sync {
    /// `None` once no more will come. Cancelling it loses no notice.
    async fn next(&self) -> Option<SleepNotice>;

    fn allow_sleep(&self);

    /// Has the system wait again before its next sleep. Call it only after waking.
    async fn delay_next_sleep(&self) -> io::Result<()>;
}

/// Users' repositories and the hooks installed for them. They may lie on a disk that hangs.
#[async_trait]
pub(crate) trait Checkouts: Send + Sync + 'static {
    /// The common git folder of the clone that holds `checkout`.
    fn clone_of(&self, checkout: &str) -> Option<String>;

    /// Begins to watch every worktree of the clone that holds `checkout`. A survey always follows.
    fn watch(&self, checkout: &str);

    /// `None` once no more will come.
    async fn next_survey(&self) -> Option<CloneSurvey>;

    /// A position after every write that has been made so far. Waits up to `timeout` for the system to report them.
    async fn mark(&self, timeout: Duration) -> u64;

    /// The files in `checkout` that were written since `mark`. Waits in the same way.
    async fn written_since(&self, mark: u64, checkout: &str, timeout: Duration) -> Written;

    /// The numbers on the base of the clone that holds `checkout`. `known` is the last answer, and is kept if it holds.
    async fn landed_numbers(&self, checkout: &str, known: LandedNumbers) -> Result<LandedNumbers, String>;

    /// Where a task's worktree is now. `None` if it is missing; an error says why that cannot be told.
    async fn find_worktree(&self, search: WorktreeSearch) -> Result<Option<Worktree>, String>;

    /// The worktree of a task that had none: `moved_to` if that is one, else one beside `checkout` on the task's branch.
    async fn find_new_worktree(&self, task: TaskId, checkout: Arc<str>, moved_to: Option<Arc<str>>)
    -> Option<Worktree>;

    /// The hooks that `setup` installed and that are no longer there.
    async fn missing_hooks(&self) -> io::Result<Vec<Installed>>;
}

pub(crate) struct WorktreeSearch {
    /// Where the ledger has it.
    pub known: Place,
    /// Its git folder when it was last seen.
    pub git_dir: Option<PathBuf>,
    /// The common git folder of every clone that it could belong to.
    pub clones: Vec<PathBuf>,
}

pub(crate) struct Worktree {
    pub root: PathBuf,
    pub branch: Option<String>,
    /// It stays the same through `git worktree move`.
    pub git_dir: PathBuf,
}
