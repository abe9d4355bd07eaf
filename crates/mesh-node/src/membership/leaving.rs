//! Removing another node, and leaving to work alone.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use mesh_core::event::Event;
use mesh_core::ids::{MeshId, NodeId};
use mesh_core::ledger::{Command, Denial, Outcome};
use mesh_core::problem::{Exit, Problem};
use mesh_core::session::SessionId;
use mesh_core::text::count;
use mesh_core::voters::{self, Presence};
use mesh_ledger::{Replicated, Surroundings};
use mesh_net::Identity;
use mesh_proto::{Caller, LeaveRequest, RemoveNodeRequest, StatusReply};

use super::carrying::{self, Packed, dropped_warning};
use super::{Shutout, backups, new_raft_id};
use crate::life::Life;
use crate::node::Node;
use crate::store::Settings;
use crate::{Result, refusals};

const CALL_PATIENCE: Duration = Duration::from_secs(2);

impl Node {
    pub async fn remove_node(&self, request: RemoveNodeRequest) -> Result<StatusReply> {
        let (life, patience) = (self.life(), Caller::patience_of(request.patience_ms));
        self.sync(patience).await?;
        let missing =
            || Problem::new("no_such_node", format!("there is no node `{}`", request.name), "see `meshctl nodes`");
        let node = life.ledger.ledger().node_named(&request.name.as_str().into()).ok_or_else(missing)?;
        if node == life.me {
            return Err(Problem::new("own_node", "that is this node", "use `meshctl leave`"));
        }
        let why = format!("was removed by {}", self.settings().name);
        self.propose(Command::Remove { node, why }, patience).await?;
        if self.within(patience, || !life.ledger.ledger().members().contains_key(&node)).await {
            return Ok(self.status());
        }
        let message = format!("{} is marked for removal, but no other node has yet taken over its vote", request.name);
        Err(Problem::new(
            "removal_pending",
            message,
            "it goes by itself once the other nodes are up; see `meshctl nodes`",
        ))
    }

    pub async fn leave(self: Arc<Self>, request: LeaveRequest) -> Result<StatusReply> {
        let (life, patience) = (self.life(), Caller::patience_of(request.patience_ms));
        self.check_no_run("leave")?;
        let was_alone = life.is_alone();
        let tells_mesh = !request.force && !was_alone && life.shutout().is_none();
        if tells_mesh {
            self.check_can_leave(&life, patience).await?;
            self.ask_to_be_removed(&life, patience).await?;
        }

        let turn = self.turning.lock().await;
        let mut settings = Settings { open: false, ephemeral: false, fleet: None, shutout: None, ..self.settings() };
        if request.force || life.shutout() == Some(Shutout::Clone) {
            settings.key = Identity::generate_key().map_err(|error| self.store.unwritable(error))?.into();
        }
        let undelivered = self.undelivered().len();
        let refounded = self.refound(settings, was_alone).await;
        let dropped = refounded.map_err(|cause| if tells_mesh { removed_but_not_alone(cause) } else { cause })?;
        drop(turn);
        if let Err(problem) = self.clear_outbox().await {
            tracing::warn!("undelivered messages have yet to be returned: {problem}");
        }

        let mut status = self.settled_status().await?;
        status.warnings.extend(dropped);
        if undelivered > 0 {
            let messages = count(undelivered, "message");
            status.warnings.push(format!("{messages} could not be delivered, and went back to the sender's inbox"));
        }
        Ok(status)
    }

    /// Changes nothing. It finds what would stop a leave half-way: no leader, or nobody awake to take this node's vote.
    async fn check_can_leave(&self, life: &Life, patience: Duration) -> Result<()> {
        let stay = |problem: Problem| Problem { hint: "to leave without telling them, add --force".into(), ..problem };
        self.sync(patience).await.map_err(stay)?;
        let ledger = life.ledger.ledger().clone();
        let lasting = ledger.members().iter().filter(|(node, member)| **node != life.me && !member.profile.ephemeral);
        let others: BTreeSet<_> = lasting.map(|(node, _)| *node).collect();
        if others.is_empty() {
            return Err(refusals::denied(Denial::LastVoter));
        }
        if !ledger.is_voter(&life.me) {
            return Ok(());
        }

        // Each is called, since it takes gossip a few seconds to miss a machine.
        let calls = others
            .iter()
            .map(async |node| life.ledger.answers(*node, patience.min(CALL_PATIENCE)).await.then_some(*node));
        let awake: BTreeSet<_> = join_all(calls).await.into_iter().flatten().collect();
        let presence = |node: &NodeId| match life.wire.presence(node) {
            _ if awake.contains(node) => Presence::Here,
            Presence::Here => Presence::Away(Duration::ZERO),
            absent => absent,
        };
        if !voters::wanted_among(&ledger, |node| *node != life.me, presence).contains(&life.ledger.raft_id()) {
            return Ok(());
        }
        let asleep = ledger.node_names(others.difference(&awake)).join(", ");
        let message = format!("nothing was changed: this node votes, and {asleep} must be awake to take that over");
        let hint = "wake the others and try again; to leave without telling them, add --force";
        Err(Problem::new("no_leader", message, hint).exiting(Exit::NoLeader))
    }

    async fn ask_to_be_removed(&self, life: &Life, patience: Duration) -> Result<()> {
        let is_reachable = |to: &SessionId| life.wire.presence(&to.node) == Presence::Here;
        self.within(patience.min(CALL_PATIENCE), || !self.undelivered().iter().any(is_reachable)).await;

        // Released claims are free at once; those of a removed node block until their leases run out.
        let held: Vec<_> = life.ledger.ledger().grants().of_node(&life.me).map(|grant| grant.id().clone()).collect();
        let unknown = |released: usize| {
            let what = format!("this node has left, and it has given up {}", count(released, "exclusive claim"));
            self.outcome_unknown(&what, "`meshctl status` shows it, and `meshctl leave` finishes it")
        };
        let released = held.len();
        self.departures.send_replace(());
        self.let_go(held, "its node left the mesh", patience).await?;

        let remove = Command::Remove { node: life.me, why: "left".into() };
        let patience = match life.ledger.propose(remove, patience).await {
            Ok(Outcome::Denied(Denial::NotAMember)) => return Ok(()),
            Ok(Outcome::Denied(denial)) => return Err(refusals::denied(denial)),
            Ok(_) => patience * 2,
            // The others hang up as soon as it commits, so the answer may never come.
            Err(_) => patience / 2,
        };
        if self.within(patience, || life.shutout().is_some()).await { Ok(()) } else { Err(unknown(released)) }
    }

    /// Begins a new mesh of one that knows every number, and with `keeps_claims` holds what this node held.
    /// Returns a warning if tasks stay behind.
    pub(super) async fn refound(self: &Arc<Self>, settings: Settings, keeps_claims: bool) -> Result<Option<String>> {
        let (life, me, profile) = (self.life(), settings.identity()?.id(), self.profile(&settings, new_raft_id()));
        let unentered = life.unentered().await;
        let (mut voided, mut warning) = (Vec::new(), None);
        let writes = |old: &Life| {
            let former = self.whole_ledger(old)?;
            let Packed { mut carry, dropped } = carrying::pack(old, unentered, None, former.clone());
            if !dropped.is_empty() {
                warning = dropped_warning(&dropped, backups::keep_former(&self.store, &former)?.as_deref());
            }
            let mesh = MeshId { id: rand::random(), epoch: 0 };
            let mut ledger = former.refounded(mesh, me, profile.clone()).at_highest_level(rand::random());
            ledger.absorb_numbers(&std::mem::take(&mut carry.numbers));

            if !keeps_claims {
                carry.claims.clear();
                // A node that was shut out has told its holders already.
                voided = if old.has_void_claims() { Vec::new() } else { old.held_claims() };
                self.departures.send_replace(());
            }
            carry.claims.iter_mut().for_each(|ask| ask.claim.owner.session.node = me);
            let carry = Some(&carry).filter(|carry| !carry.claims.is_empty() || !carry.tasks.is_empty());
            Ok(Replicated::start_from(&ledger, profile.raft_id, carry))
        };
        self.turn(settings, writes).await?;

        for mut claim in voided {
            claim.owner.session.node = me;
            let ended =
                Event::about_claim(mesh_os::wall_time(), "claim_lost", &claim, "ended as its node left the mesh");
            self.record(ended.told());
        }
        Ok(warning)
    }
}

fn removed_but_not_alone(cause: Problem) -> Problem {
    let message =
        format!("this node has left its mesh and its claims have ended, but it cannot yet work alone: {cause}");
    Problem { message, hint: format!("{}; `meshctl leave` then finishes it", cause.hint), ..cause }
}
