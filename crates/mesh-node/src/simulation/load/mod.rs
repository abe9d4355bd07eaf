//! The agents on each machine, and what they ask of their node.

mod claims;
pub mod following;
pub mod gate;
pub mod landing;
mod mail;
mod numbers;
mod runs;
mod tasks;

use std::cell::Cell;
use std::rc::Rc;

use mesh_core::ids::MeshId;
use mesh_proto::{Caller, Path, ReportRequest, Targets};

use super::checks::history::Tick;
use super::connection::Reply;
use super::edges::checkouts::{BRANCH, CHECKOUT, REPO};
use super::machine::{Halt, Machine};
use super::setup::{one_in, pick};
use super::world::World;
use crate::node::Node;

pub const SESSIONS: [&str; 2] = ["ada", "bo"];
pub const SERIES: &str = "adr";

/// Paths and seats. A run with few targets uses only the first.
const TARGETS: [(&[&str], &[&str]); 6] = [
    (&[], &["deploy"]),
    (&[], &["deploy"]),
    (&["src/a.rs"], &[]),
    (&["src/b.md"], &[]),
    (&["**/*.rs"], &[]),
    (&["src/"], &["deploy"]),
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Request {
    Claim,
    /// With a TTL that outlasts any fault.
    LongClaim,
    /// Of a seat that nobody has asked for before.
    FreshClaim,
    Wait,
    Announce,
    Release,
    Force,
    Transfer,
    Run,
    /// With a long TTL, and a `run` that is frozen once its command has started.
    FrozenRun,
    Number,
    AddTask,
    TakeTask,
    DropTask,
    CloseTask,
    Send,
    ReadInbox,
    Die,
}

impl Request {
    pub const USUAL: &[Self] = &[
        Self::Claim,
        Self::Claim,
        Self::Claim,
        Self::Claim,
        Self::LongClaim,
        Self::FreshClaim,
        Self::Wait,
        Self::Wait,
        Self::Announce,
        Self::Release,
        Self::Release,
        Self::Release,
        Self::Release,
        Self::Release,
        Self::Force,
        Self::Transfer,
        Self::Transfer,
        Self::Run,
        Self::Run,
        Self::Run,
        Self::FrozenRun,
        Self::Number,
        Self::Number,
        Self::Number,
        Self::AddTask,
        Self::TakeTask,
        Self::TakeTask,
        Self::DropTask,
        Self::CloseTask,
        Self::Send,
        Self::ReadInbox,
        Self::Die,
    ];
}

/// One session, which resumes in a new process whenever its last has died.
pub struct Agent {
    world: Rc<World>,
    machine: usize,
    /// It is unique in the whole run.
    session: String,
    pid: Cell<u32>,
}

impl Agent {
    pub fn new(world: &Rc<World>, machine: usize, name: &str) -> Self {
        let pid = world.machines[machine].processes.spawn();
        Self { world: world.clone(), machine, session: format!("{name}{machine}"), pid: pid.into() }
    }

    pub fn all(world: &Rc<World>) -> Vec<Self> {
        world.indexes().flat_map(|machine| SESSIONS.map(|name| Self::new(world, machine, name))).collect()
    }

    /// Makes one request after another, until the run is ending.
    pub async fn work(&self) {
        let world = &self.world;
        while !world.setup.requests.is_empty() && world.rest(world.setup.longest_rest_ms).await {
            if self.machine().halt.get() == Some(Halt::Suspended) {
                continue;
            }
            self.resume_if_dead().await;
            self.make(pick(&world.setup.requests)).await;
        }
    }

    pub async fn make(&self, request: Request) {
        let outcome = match request {
            Request::Claim => self.claim(pick(&[2_000, 2_000, 3_000, 5_000]), false).await,
            Request::LongClaim => self.claim(12_000, false).await,
            Request::FreshClaim => self.claim_fresh_seat().await,
            Request::Wait => self.claim(pick(&[2_000, 3_000]), true).await,
            Request::Announce => self.announce().await,
            Request::Release => self.release().await,
            Request::Force => self.force().await,
            Request::Transfer => self.transfer().await,
            Request::Run => self.run(false).await,
            Request::FrozenRun => self.run(true).await,
            Request::Number => self.take_number().await.map(|_| "done"),
            Request::AddTask => self.add_task().await,
            Request::TakeTask => self.take_task().await,
            Request::DropTask => self.end_task("drop").await,
            Request::CloseTask => self.end_task("close").await,
            Request::Send => self.send().await,
            Request::ReadInbox => self.read_inbox().await,
            Request::Die => {
                self.machine().processes.kill(self.pid.get());
                Ok("done")
            }
        };
        let name = match &outcome {
            Ok(name) => *name,
            Err(failure) => failure.name(),
        };
        self.world.count(format_args!("request {request:?}: {name}"));
        self.world.trace(|| format!("{} {request:?}: {outcome:?}", self.session));
    }

    pub async fn resume_if_dead(&self) {
        if self.machine().processes.is_running(self.pid.get()) {
            return;
        }
        self.pid.set(self.machine().processes.spawn());
        let request = ReportRequest { caller: self.caller(), starts: true, ..ReportRequest::default() };
        if self.machine().ask_to_finish(|node| async move { node.hooks.report(request).await }).await.is_ok() {
            self.world.count("session resumed");
        }
    }

    fn machine(&self) -> &Machine {
        &self.world.machines[self.machine]
    }

    fn tick(&self) -> Tick {
        self.world.history.borrow_mut().tick()
    }

    fn caller(&self) -> Option<Caller> {
        let agent = mesh_proto::Agent {
            client: "claude".into(),
            id: self.session.clone(),
            pid: self.pid.get(),
            ..mesh_proto::Agent::default()
        };
        // A request that gives up within milliseconds is still on its way when it does.
        let patience_ms = if one_in(4) && !self.world.is_ending.get() { fastrand::u64(5..120) } else { 1_500 };
        Some(Caller { session: self.session.clone(), agent: Some(agent), patience_ms, ..onlooker() })
    }

    fn any_targets(&self) -> Targets {
        let (paths, seats) = pick(&TARGETS[..self.world.setup.targets]);
        targets(paths, seats)
    }

    /// Now and then the client hangs up early.
    async fn impatiently<T>(&self, request: impl Future<Output = Reply<T>>) -> Option<Reply<T>> {
        if one_in(12) { self.world.within(fastrand::u64(..300), request).await } else { Some(request.await) }
    }
}

/// Someone in the checkout who is no session.
pub fn onlooker() -> Caller {
    Caller {
        repo: REPO.into(),
        repo_name: REPO.into(),
        checkout: CHECKOUT.into(),
        branch: BRANCH.into(),
        ..Caller::default()
    }
}

pub fn targets(paths: &[&str], seats: &[&str]) -> Targets {
    let path = |path: &&str| Path {
        path: path.trim_end_matches('/').to_owned(),
        beneath: path.ends_with('/'),
        literal: false,
    };
    Targets {
        paths: paths.iter().map(path).collect(),
        seats: seats.iter().map(ToString::to_string).collect(),
        global: false,
    }
}

/// The mesh that `status` would name at this moment.
fn mesh_of(node: &Node) -> MeshId {
    node.membership.inside().ledger().mesh()
}
