//! Asking other members' doors whether this node still belongs.
//!
//! Members hang up on a node that is no longer one, and two epochs never connect, so only the door can say why.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use mesh_core::board::Contact;
use mesh_core::ids::NodeId;
use mesh_net::Expected;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::Shutout;
use super::door::{self, Answer, Knock, Standing};
use crate::Result;
use crate::clock::next_round;
use crate::life::Life;
use crate::node::Node;
use crate::store::Settings;

const ROUND: Duration = Duration::from_millis(1_500);
const ROUND_WITHOUT_LEADER: Duration = Duration::from_millis(500);
/// Longer than a round, so that a member whom this node does not know has its turn to knock.
const LISTENS_FOR: Duration = Duration::from_millis(2_500);
/// A longer gap between two looks at the clock means that this node was not running.
const PAUSE: Duration = Duration::from_secs(2);
const BRIEFLY: Duration = Duration::from_secs(1);
pub const PATIENCE: Duration = Duration::from_secs(3);
/// Up to this size, every silent member is asked in each round.
const SMALL_MESH: usize = 10;

/// A sole voter needs nobody's consent to grant. So before it does, others get a moment to say that it is out of date.
pub async fn ask_before_granting(node: Arc<Node>, life: Arc<Life>, has_just_started: bool) {
    if life.ledger.is_sole_voter() {
        let listening = async {
            if has_just_started && let Err(problem) = listen_for_unknown_members(&node, &life).await {
                tracing::warn!("members that this folder does not know were not listened for: {problem}");
            }
        };
        tokio::join!(ask_all(&life), listening);
    }
    if let Err(problem) = node.store.accept_as_original().await {
        tracing::warn!("a copy of this folder will not be noticed: {problem}");
    }
}

/// This folder may be from before some members joined. They knock on a member that is silent, so it need only wait.
async fn listen_for_unknown_members(node: &Node, life: &Arc<Life>) -> Result<()> {
    let is_copy = node.store.is_copy()?;
    if life.wire.network().is_some() {
        let has_invited_in_vain = life.is_alone() && life.ledger.ledger().applied() > 0;
        if is_copy || has_invited_in_vain {
            sleep(LISTENS_FOR).await;
        }
        return Ok(());
    }
    if !is_copy {
        return Ok(());
    }

    // The copy is from before the first invite, which would have opened this port.
    let _turn = node.turning.lock().await;
    let mut settings = Settings { mdns: false, ..node.settings() };
    if !settings.open && settings.bindable()[0].port() != 0 {
        life.connect(&settings.clone(), &*node.bind(&mut settings)?)?;
        sleep(LISTENS_FOR).await;
        life.disconnect(false).await;
        *node.sockets.lock() = None;
    }
    Ok(())
}

/// A sole voter that was asleep or frozen may have been superseded meanwhile, so it asks as it does when it starts.
pub async fn ask_after_a_pause(life: &Life) {
    let mut awake_at = life.awake_at.lock().await;
    if mesh_os::now().since(*awake_at) > PAUSE && life.ledger.is_sole_voter() {
        ask_all(life).await;
    }
    *awake_at = mesh_os::now();
}

pub async fn keep_noticing_pauses(life: Arc<Life>) {
    loop {
        next_round(PAUSE / 2).await;
        ask_after_a_pause(&life).await;
    }
}

async fn ask_all(life: &Life) {
    join_all(other_members(life).into_iter().map(|member| heed(life, member, BRIEFLY))).await;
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
            let life = life.clone();
            asking.spawn(async move { heed(&life, member, PATIENCE).await });
        }
    }
}

fn other_members(life: &Life) -> Vec<NodeId> {
    life.ledger.ledger().members().keys().copied().filter(|node| *node != life.me).collect()
}

async fn heed(life: &Life, member: NodeId, patience: Duration) {
    let Some(network) = life.wire.network() else { return };
    if let Some(shutout) = ask(life, member, network.addresses_of(&member), patience).await {
        life.shut_out(shutout);
    }
}

/// Why `node` says that this one no longer belongs, if it does.
pub async fn ask(life: &Life, node: NodeId, addresses: Vec<SocketAddr>, patience: Duration) -> Option<Shutout> {
    let mesh = life.ledger.ledger().mesh();
    let question = Knock::Standing(Standing::new(mesh, life.ledger.marks_of(&node)));
    match timeout(patience, door::knock(&life.identity, Expected::Key(node), addresses, &question)).await {
        Ok(Ok(Answer::Standing(shutout))) => shutout,
        // No answer is the usual case, as most silent members are asleep.
        _ => None,
    }
}
