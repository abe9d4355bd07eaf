//! Following a claim's lease, as `run` does and as any holder may.

use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;

use mesh_core::claim::Claim;
use mesh_core::ids::{ClaimId, MeshId};
use mesh_core::ledger::Grant;
use mesh_core::time::Moment;
use mesh_proto::{ClaimRef, Lease};
use tokio::sync::mpsc;

use crate::node::Node;
use crate::reply_stream::ReplyStream;
use crate::simulation::checks::claims::EndedEarly;
use crate::simulation::checks::history::Tick;
use crate::simulation::checks::holders::{Evidence, Holder};
use crate::simulation::world::World;

const RECONNECT_AFTER_MS: u64 = 50;

/// A lease, with what the node would have said of its claim and its mesh at that moment.
pub struct Word {
    pub lease: Lease,
    pub mesh: MeshId,
    pub grant: Option<Arc<Grant>>,
}

impl Word {
    pub fn of(node: &Node, id: &ClaimId, lease: Lease) -> Self {
        let ledger = node.membership.inside().ledger();
        Self { lease, mesh: ledger.mesh(), grant: ledger.grants().get(id).cloned() }
    }
}

/// Passes each word to `hear`, across restarts of the node, until the claim has ended. `None` is a lost connection.
pub async fn follow(world: &World, machine: usize, id: &ClaimId, mut hear: impl FnMut(Option<Word>)) {
    loop {
        let (sender, mut words) = mpsc::channel(64);
        let _connection = world.machines[machine].ask(|node| stream_words(node, id.clone(), sender));
        while let Some(word) = words.recv().await {
            let has_ended = word.lease.state == "ended";
            hear(Some(word));
            if has_ended {
                return;
            }
        }
        hear(None);
        world.sleep(RECONNECT_AFTER_MS).await;
    }
}

async fn stream_words(node: Arc<Node>, id: ClaimId, words: mpsc::Sender<Word>) -> crate::Result<()> {
    let (replies, mut leases) = ReplyStream::new();
    let following = node.claims.follow(ClaimRef { id: id.to_string(), ..ClaimRef::default() }, replies);
    let forwarding = pin!(async {
        while let Some(Ok(lease)) = leases.recv().await
            && words.send(Word::of(&node, &id, lease)).await.is_ok()
        {}
    });
    tokio::join!(following, forwarding).0
}

/// Counts the client as a holder whenever its node says that it is one. `since` is before the claim was granted.
pub fn watch(world: &Rc<World>, machine: usize, id: ClaimId, since: Tick) {
    if !world.history.borrow_mut().claims.watched.insert((machine, id.clone())) {
        return;
    }
    world.spawn(async move |world| {
        let mut last_known: Option<Claim> = None;
        let hear = |word: Option<Word>| {
            world.holders.borrow_mut().remove(machine, &id);
            let Some(Word { lease, mesh, grant: Some(grant) }) = word else { return };
            world.trace(|| format!("n{machine} says that {id} is {}, fence {}", lease.state, grant.fence));
            last_known = Some(grant.claim.clone());
            if lease.state == "held" && grant.is_granted() {
                let evidence = Evidence::Lease(Moment(lease.until_ms));
                world.holders.borrow_mut().insert(Holder { machine, mesh, grant, evidence });
            }
        };
        follow(&world, machine, &id, hear).await;
        world.trace(|| format!("n{machine} says that {id} has ended"));

        let mut history = world.history.borrow_mut();
        history.claims.watched.remove(&(machine, id));
        let is_running =
            |claim: &Claim| claim.process.is_some_and(|it| world.machines[machine].processes.is_running(it.pid));
        if let Some(claim) = last_known.filter(is_running) {
            let at = history.tick();
            history.claims.ended_early.push(EndedEarly { machine, claim, since, at });
        }
    });
}
