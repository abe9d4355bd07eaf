//! The requests whose history is checked for linearizability, beside numbers: taking one seat, and reading.
//!
//! They go straight to the replicated ledger and never give up, so only a node's death leaves one in doubt.

use std::time::Duration;

use mesh_core::claim::{Claim, Owner};
use mesh_core::ids::{ClaimId, NodeId};
use mesh_core::ledger::{Command, GrantRequest, Ledger, Outcome};
use mesh_core::session::{Place, SessionId};
use mesh_core::time::WallTime;
use mesh_ledger::Released;

use super::{SERIES, targets};
use crate::simulation::checks::history::NEVER;
use crate::simulation::checks::linearizable::{Observed, Op, State};
use crate::simulation::connection::Inside;
use crate::simulation::edges::checkouts::REPO;
use crate::simulation::machine::machine_named;
use crate::simulation::world::World;

const GATE: &str = "gate";
const FOR_EVER: Duration = Duration::from_secs(3_600);

/// A request for `seat` by a session that has no process.
pub fn seat_request(node: NodeId, seat: &str, ttl: Duration) -> GrantRequest {
    let owner = Owner {
        session: SessionId { node, name: "worker".into() },
        place: Place { repo: REPO.into(), ..Place::default() },
        whole_checkout: false,
    };
    let targets = targets(&[], &[seat]).read(REPO).unwrap();
    GrantRequest::at_once(Claim::new(ClaimId::from_random(fastrand::u64(..)), owner, targets, WallTime::default()), ttl)
}

pub async fn keep_using(world: &World, machine: usize) {
    let id = ClaimId::from_random(machine as u64);
    while world.rest(4_000).await {
        observe(world, machine, None, read).await;

        let entering = |inside| enter(inside, id.clone(), machine);
        let entered = observe(world, machine, Some(Op::Enter(machine, None)), entering).await;
        if entered == Some(Op::Enter(machine, Some(machine))) {
            world.rest(1_000).await;
            observe(world, machine, Some(Op::Leave(machine)), |inside| leave(inside, id.clone(), machine)).await;
        }
    }
}

/// Enters a request in the history, with its answer or else as `if_unanswered`.
async fn observe<F>(
    world: &World,
    machine: usize,
    if_unanswered: Option<Op>,
    ask: impl FnOnce(Inside) -> F,
) -> Option<Op>
where
    F: Future<Output = Option<Op>> + Send + 'static,
{
    world.machines[machine].look(|node| (!node.stopping.is_cancelled()).then_some(()))??;
    let began = world.history.borrow_mut().tick();
    let answered = world.machines[machine].ask_ledger(ask).await.ok().flatten();

    let mut history = world.history.borrow_mut();
    let ended = if answered.is_some() { history.tick() } else { NEVER };
    history.observed.extend(answered.clone().or(if_unanswered).map(|op| Observed { op, began, ended }));
    answered
}

async fn enter(inside: Inside, id: ClaimId, machine: usize) -> Option<Op> {
    let mut request = seat_request(inside.me(), GATE, FOR_EVER);
    request.claim.id = id;
    // A request for a claim would be abandoned if its node stopped, which the model knows nothing of.
    let command = Command::Claim(Box::new(request));
    let keeper = match inside.propose(command, FOR_EVER).await.ok()? {
        Outcome::Granted(_) => machine,
        Outcome::Refused { blockers, .. } => machine_of(&inside.ledger(), &blockers[0].node()),
        other => panic!("the gate was answered with {other:?}"),
    };
    Some(Op::Enter(machine, Some(keeper)))
}

async fn leave(inside: Inside, id: ClaimId, machine: usize) -> Option<Op> {
    let released = inside.release(vec![id], "", FOR_EVER).await.ok()?;
    (released == Released::Now).then_some(Op::Leave(machine))
}

async fn read(inside: Inside) -> Option<Op> {
    inside.sync(Duration::from_millis(1_500)).await.ok()?;
    let ledger = inside.ledger();
    let highest = ledger.numbers().counter(REPO, &SERIES.into()).and_then(|counter| counter.highest()).unwrap_or(0);
    let gate = ledger.grants().overlapping(&targets(&[], &[GATE]).read(REPO).unwrap()).next();
    Some(Op::Read(State { highest, keeper: gate.map(|gate| machine_of(&ledger, &gate.node())) }))
}

fn machine_of(ledger: &Ledger, node: &NodeId) -> usize {
    machine_named(&ledger.node_name(node))
}
