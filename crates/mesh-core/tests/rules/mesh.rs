//! A ledger to play scenarios on. A worker is written `ada@1`, and a seat `#deploy`.

use std::sync::Arc;
use std::time::Duration;

use mesh_core::claim::{Claim, Owner, Targets};
use mesh_core::codec;
use mesh_core::ids::{ClaimId, MeshId, NodeId, Process, RequestId};
use mesh_core::ledger::{
    Admission, Change, Command, Grant, GrantRequest, GrantState, Ledger, Outcome, Profile, RaftMembership, Request,
    Step,
};
use mesh_core::session::{Place, SessionId};
use mesh_core::target::{NoCheckout, Target};
use mesh_core::time::WallTime;

pub const TTL: Duration = Duration::from_secs(10);

pub fn node(n: u8) -> NodeId {
    NodeId([n; 32])
}

pub fn profile(n: u8) -> Profile {
    let name = format!("n{n}").into();
    Profile { name, raft_id: n.into(), addresses: Vec::new(), anchor: false, ephemeral: false, battery: false }
}

pub fn owner(worker: &str) -> Owner {
    let (name, n) = worker.split_once('@').unwrap();
    let place = Place { repo: "repo".into(), ..Place::default() };
    Owner { session: SessionId { node: node(n.parse().unwrap()), name: name.into() }, place, whole_checkout: false }
}

/// `wanted` is separated by spaces.
pub fn ask(worker: &str, wanted: &str) -> GrantRequest {
    thread_local!(static ASKED: std::cell::Cell<u64> = const { std::cell::Cell::new(0) });
    let (seats, paths): (Vec<_>, Vec<_>) = wanted.split(' ').partition(|target| target.starts_with('#'));
    let targets = Targets {
        seats: seats.iter().map(|seat| seat[1..].into()).collect(),
        ..Targets::of_paths("repo".into(), Target::parse_all(&paths, &NoCheckout).unwrap())
    };
    let claim = Claim {
        id: ClaimId::from_random(ASKED.replace(ASKED.get() + 1)),
        owner: owner(worker),
        targets,
        intent: String::new(),
        since: WallTime::default(),
        scope: false,
        process: None,
        ends_at: None,
        run: None,
        inside: Vec::new(),
    };
    GrantRequest::at_once(claim, TTL)
}

pub fn run(worker: &str, wanted: &str, pid: u32) -> GrantRequest {
    let mut ask = ask(worker, wanted);
    ask.claim.run = Some(Process { pid, started: 0, boot: 0 });
    ask
}

pub fn ids(grants: &[Arc<Grant>]) -> Vec<&ClaimId> {
    grants.iter().map(|grant| grant.id()).collect()
}

#[derive(Clone)]
pub struct Mesh {
    pub ledger: Ledger,
    pub boot: u64,
    pub seq: u64,
}

impl Mesh {
    /// Nodes 1 to `nodes`, of which the first votes.
    pub fn of(nodes: u8) -> Self {
        Self::with((1..=nodes).map(profile))
    }

    pub fn with(profiles: impl IntoIterator<Item = Profile>) -> Self {
        let mut members = profiles.into_iter().map(|profile| (profile.raft_id as u8, profile));
        let (founder, profile) = members.next().unwrap();
        let mut mesh = Self::from(Ledger::found(MeshId { id: 1, epoch: 0 }, node(founder), profile));
        for (n, profile) in members {
            let admit = Command::Admit { node: node(n), profile, admission: Admission::Certificate };
            assert_eq!(mesh.send(founder, admit), Outcome::Done);
        }
        mesh
    }

    /// A request that has been made and is not yet committed.
    pub fn request(&mut self, from: u8, command: Command) -> Request {
        self.seq += 1;
        let (id, seen) = (RequestId { boot: self.boot, seq: self.seq }, self.ledger.applied());
        Request { node: node(from), id, settled: 0, seen, at: WallTime(self.seq), command }
    }

    pub fn commit(&mut self, request: &Request) -> Outcome {
        self.apply(Change::Request(Arc::new(request.clone())))
    }

    pub fn apply(&mut self, change: Change) -> Outcome {
        self.ledger.apply(&Step { index: self.ledger.applied(), change }).unwrap()
    }

    /// Each step starts from a snapshot, so every scenario also shows that a snapshot drops nothing that matters.
    pub fn send(&mut self, from: u8, command: Command) -> Outcome {
        if self.ledger.applied() < 100 {
            self.ledger = codec::decode(&codec::encode(&self.ledger)).unwrap();
        }
        let command = if self.ledger.level() == 1 { command } else { command.for_level(self.ledger.level()).unwrap() };
        let request = self.request(from, command);
        self.commit(&Request { settled: if self.seq > 100 { self.seq } else { 0 }, ..request })
    }

    pub fn raise(&mut self) {
        self.send(1, Command::Raise { level: 2, origin: 7 });
    }

    pub fn seat(&mut self, voters: &[u64]) {
        self.apply(Change::Seating(RaftMembership {
            voters: voters.iter().copied().collect(),
            ..RaftMembership::default()
        }));
    }

    pub fn claim(&mut self, ask: GrantRequest) -> Outcome {
        self.send(ask.claim.owner.session.node.0[0], Command::Claim(Box::new(ask)))
    }

    #[track_caller]
    pub fn granted(&mut self, ask: GrantRequest) -> ClaimId {
        let outcome = self.claim(ask);
        let Outcome::Granted(grant) = outcome else { panic!("not granted: {outcome:?}") };
        grant.id().clone()
    }

    #[track_caller]
    pub fn queued(&mut self, ask: GrantRequest) -> ClaimId {
        let outcome = self.claim(GrantRequest { wait: true, ..ask });
        let Outcome::Queued { place, .. } = outcome else { panic!("not queued: {outcome:?}") };
        place.id().clone()
    }

    /// The claims in the way.
    #[track_caller]
    pub fn refused(&mut self, ask: GrantRequest) -> Vec<ClaimId> {
        let outcome = self.claim(ask);
        let Outcome::Refused { blockers, .. } = outcome else { panic!("not refused: {outcome:?}") };
        ids(&blockers).into_iter().cloned().collect()
    }

    /// A release of `id` that is wanted now.
    pub fn release_of(&self, id: &ClaimId) -> Command {
        Command::Release { claims: vec![(id.clone(), RequestId { boot: 1, seq: self.seq + 1 })], why: String::new() }
    }

    pub fn release(&mut self, id: &ClaimId) {
        self.send(self.grant(id).node().0[0], self.release_of(id));
    }

    /// What a leader would send once `elapsed` has passed since the latest renewal of node `n`.
    pub fn expiry(&self, n: u8, elapsed: Duration, unlanded: Vec<(ClaimId, Vec<Target>)>) -> Command {
        let (node, renewal, _) = self.ledger.leases().find(|lease| lease.0 == node(n)).unwrap();
        Command::Expire { node, renewal, elapsed, unlanded }
    }

    pub fn lapse(&mut self, n: u8) {
        self.send(1, self.expiry(n, TTL, Vec::new()));
    }

    pub fn grant(&self, id: &ClaimId) -> &Grant {
        self.ledger.grants().get(id).unwrap()
    }

    pub fn standing(&self, id: &ClaimId) -> &'static str {
        match self.ledger.grants().get(id).map(|grant| &grant.standing) {
            None => "gone",
            Some(GrantState::Waiting { .. }) => "waiting",
            Some(GrantState::Granted) => "granted",
            Some(GrantState::Revoking(_)) => "revoking",
            Some(GrantState::Lapsed { .. }) => "lapsed",
            Some(GrantState::Lost { .. }) => "lost",
        }
    }

    /// What `worker` must be told.
    pub fn told(&self, worker: &str) -> Vec<&str> {
        let events = self.ledger.events_after(0).1;
        let told = events.filter(|event| event.tell && event.session == Some(owner(worker).session));
        told.map(|event| event.text.as_str()).collect()
    }
}

impl From<Ledger> for Mesh {
    fn from(ledger: Ledger) -> Self {
        Self { ledger, boot: 1, seq: 0 }
    }
}
