//! Particular misfortunes, step by step. The checks for two holders and for forked ledgers run throughout.

mod claims;
mod disks;
mod elections;
mod levels;
mod sleep;

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use mesh_core::board::ClaimState;
use mesh_core::claim::Owner;
use mesh_core::ids::{ClaimId, NodeId};
use mesh_core::ledger::{Command, Ledger, NumberRequest, Outcome};
use mesh_ledger::Table;

use super::connection::Inside;
use super::load::gate::seat_request;
use super::load::{SERIES, following};
use super::operator::Operator;
use super::seeds::chosen_seeds;
use super::setup::Setup;
use super::world::World;

const fn secs(count: u64) -> Duration {
    Duration::from_secs(count)
}

/// Plays `story` on a calm mesh whose voters are seated.
#[track_caller]
fn play(setup: Setup, story: impl AsyncFnOnce(Rc<World>, Operator) + 'static) {
    fastrand::seed(chosen_seeds().map_or(0, |seeds| seeds.start));
    let voters = if setup.anchors == 1 || setup.rates.len() == 2 { 1 } else { 3 };
    let played = World::run(setup, async move |world| {
        let operator = Operator::form_mesh(&world).await;
        world.sleep(3_000).await;
        assert!(world.indexes().all(|machine| world.ledger(machine).voters().count() == voters));
        story(world, operator).await;
    });
    played.unwrap_or_else(|broken| panic!("{:?}: {}", broken.promise, broken.detail));
}

impl World {
    fn ledger(&self, machine: usize) -> Arc<Ledger> {
        self.machines[machine].ledger().expect("its node is up")
    }

    fn key(&self, machine: usize) -> NodeId {
        self.machines[machine].inside(Inside::me).expect("its node is up")
    }

    /// The leader, and then the other voters.
    fn voters(&self) -> [usize; 3] {
        let leader = self.leader().expect("there is a leader");
        let votes = |machine: &usize| *machine != leader && self.ledger(leader).is_voter(&self.key(*machine));
        let others: Vec<_> = self.indexes().filter(votes).collect();
        [leader, others[0], others[1]]
    }

    /// Waits for the node to be up, and for the request to end.
    async fn on_ledger<F>(&self, machine: usize, request: impl FnOnce(Inside) -> F) -> F::Output
    where
        F: Future<Output: Send + 'static> + Send + 'static,
    {
        self.until("the node has started", || self.machines[machine].ledger().is_some()).await;
        self.machines[machine].ask_ledger(request).await.expect("the node stays up")
    }

    async fn claim(self: &Rc<Self>, machine: usize, seat: &str, ttl: Duration) -> Option<ClaimId> {
        let request = seat_request(self.key(machine), seat, ttl);
        let outcome = self.on_ledger(machine, |ledger| async move { ledger.claim(request, secs(5)).await }).await;
        let Ok(Outcome::Granted(grant)) = outcome else { return None };
        following::watch(self, machine, grant.id().clone(), 0);
        Some(grant.id().clone())
    }

    async fn hold(self: &Rc<Self>, machine: usize, seat: &str, ttl: Duration) -> ClaimId {
        self.claim(machine, seat, ttl).await.expect("the seat is granted")
    }

    async fn number(&self, machine: usize) -> Option<u64> {
        let reserving = |ledger: Inside| async move {
            let owner = seat_request(ledger.me(), "any", secs(2)).claim.owner;
            ledger.propose(next_number(owner), secs(5)).await
        };
        let Ok(Outcome::Reserved(numbers)) = self.on_ledger(machine, reserving).await else { return None };
        Some(numbers[0])
    }

    fn state(&self, machine: usize, id: &ClaimId) -> Option<ClaimState> {
        let now = self.machines[machine].clock(self.now());
        let read = |inside: &Inside| inside.read(|ledger, own| Some(own.state(ledger.grants().get(id)?, now)));
        self.machines[machine].inside(read)?
    }

    fn events(&self, machine: usize, kind: &str) -> usize {
        self.ledger(machine).events_after(0).1.filter(|event| event.kind == kind).count()
    }

    /// Changes with every election.
    fn vote(&self, machine: usize) -> Vec<u8> {
        self.machines[machine].drive.lock().contents.get(Table::Meta, b"raft_vote").expect("the node has voted")
    }

    fn keep_down(&self, machine: usize) {
        self.machines[machine].lose_power();
        self.machines[machine].kept_down.set(1);
    }

    fn let_start(&self, machine: usize) {
        self.machines[machine].kept_down.set(0);
    }

    async fn converge(&self) {
        let applied = |machine: usize| self.machines[machine].ledger().map(|ledger| ledger.applied());
        let agrees = |machine| applied(machine).is_some() && applied(machine) == applied(0);
        self.until("the ledgers agree", || self.indexes().all(agrees)).await;
    }
}

fn next_number(owner: Owner) -> Command {
    let request = NumberRequest {
        series: SERIES.into(),
        owner,
        why: String::new(),
        width: 4,
        from: 1,
        to: u64::MAX,
        count: 1,
        exact: false,
    };
    Command::Reserve(Box::new(request))
}
