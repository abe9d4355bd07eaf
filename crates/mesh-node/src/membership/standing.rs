//! Asking other members' doors whether this node still belongs.
//!
//! Members hang up on a node that is no longer one, and two epochs never connect, so only the door can say why.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use mesh_core::board::Contact;
use mesh_core::ids::NodeId;
use mesh_net::{Expected, Network};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::door::{self, Answer, Knock, Standing};
use crate::clock::next_round;
use crate::life::Life;

const ROUND: Duration = Duration::from_millis(1_500);
const ROUND_WITHOUT_LEADER: Duration = Duration::from_millis(500);
/// Longer than a round, so that a member whom this node does not know has its turn to knock.
const LISTENS_FOR: Duration = Duration::from_millis(2_500);
const PATIENCE_AT_START: Duration = Duration::from_secs(1);
const PATIENCE: Duration = Duration::from_secs(3);
/// Up to this size, every silent member is asked in each round.
const SMALL_MESH: usize = 10;

/// A sole voter needs nobody's consent to grant. So before it does, others get a moment to say that it is out of date.
pub async fn ask_before_granting(life: Arc<Life>, has_just_started: bool) {
    let Some(network) = life.wire.network().filter(|_| life.ledger.is_sole_voter()) else { return };
    let others = other_members(&life);
    if !others.is_empty() {
        join_all(others.into_iter().map(|member| ask(life.clone(), network.clone(), member, PATIENCE_AT_START))).await;
    } else if has_just_started && life.ledger.ledger().applied() > 0 {
        // Its port is open, so it has invited someone, and this folder may be from before they came.
        sleep(LISTENS_FOR).await;
    }
}

pub async fn keep_asking_after_the_silent(life: Arc<Life>) {
    let mut asking = JoinSet::new();
    for turn in 0_usize.. {
        // A member that is merely slow must not get a handshake from each of the others at once.
        let crowd = life.ledger.ledger().members().len().div_ceil(SMALL_MESH);
        let round = if life.ledger.is_current() { ROUND } else { ROUND_WITHOUT_LEADER };
        next_round(round * crowd as u32).await;
        while asking.try_join_next().is_some() {}

        let Some(network) = life.wire.network() else { continue };
        let mut silent = other_members(&life);
        silent.retain(|node| {
            network.contact(node) != Contact::Current || !network.is_linked(node) || life.ledger.call_failed(node)
        });
        if crowd > 1 && !silent.is_empty() {
            silent = vec![silent[turn % silent.len()]];
        }
        for member in silent {
            asking.spawn(ask(life.clone(), network.clone(), member, PATIENCE));
        }
    }
}

fn other_members(life: &Life) -> Vec<NodeId> {
    life.ledger.ledger().members().keys().copied().filter(|node| *node != life.me).collect()
}

async fn ask(life: Arc<Life>, network: Arc<Network>, member: NodeId, patience: Duration) {
    let mesh = life.ledger.ledger().mesh();
    let question = Knock::Standing(Standing::new(mesh, life.ledger.marks_of(&member)));
    let knocking = door::knock(&life.identity, Expected::Key(member), network.addresses_of(&member), &question);
    // No answer is the usual case, as most silent members are asleep.
    if let Ok(Ok(Answer::Standing(Some(shutout)))) = timeout(patience, knocking).await {
        life.shut_out(shutout);
    }
}
