//! Removing another node, and leaving to work alone.

use std::sync::Arc;

use mesh_core::event::Event;
use mesh_core::ids::MeshId;
use mesh_core::ledger::{Command, Denial};
use mesh_core::problem::Problem;
use mesh_ledger::Replicated;
use mesh_net::Identity;
use mesh_proto::{Caller, LeaveRequest, RemoveNodeRequest, StatusReply};

use super::joining::luggage;
use super::{Shutout, new_raft_id};
use crate::node::Node;
use crate::store::Settings;
use crate::{Result, refusals};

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
        if !request.force && !was_alone && life.shutout().is_none() {
            // Released claims are free at once; those of a removed node block until their leases run out.
            let held: Vec<_> =
                life.ledger.ledger().grants().of_node(&life.me).map(|grant| grant.id().clone()).collect();
            let stay =
                |problem: Problem| Problem { hint: "to leave without telling them, add --force".into(), ..problem };
            self.sync(patience).await.map_err(stay)?;
            if !life
                .ledger
                .ledger()
                .members()
                .iter()
                .any(|(node, member)| *node != life.me && !member.profile.ephemeral)
            {
                return Err(refusals::denied(Denial::LastVoter));
            }
            self.let_go(held, "its node left the mesh", patience).await?;
            let asking = self.propose(Command::Remove { node: life.me, why: "left".into() }, patience);
            // The others hang up as soon as it commits, so the answer may never come.
            let has_left = || life.shutout().is_some();
            tokio::select! {
                true = self.within(patience * 2, has_left) => {}
                Err(problem) = asking => if !self.within(patience / 2, has_left).await { return Err(stay(problem)) },
                else => return Err(stay(self.no_leader())),
            }
        }
        let _turn = self.turning.lock().await;
        let mut settings = Settings { open: false, ephemeral: false, fleet: None, shutout: None, ..self.settings() };
        if request.force || life.shutout() == Some(Shutout::Clone) {
            settings.key = Identity::generate_key().map_err(|error| self.store.unwritable(error))?.into();
        }
        self.refound(settings, was_alone).await?;
        drop(_turn);
        self.settled_status().await
    }

    /// Begins a new mesh of one that knows every number, and with `keeps_claims` holds what this node held.
    pub(super) async fn refound(self: &Arc<Self>, settings: Settings, keeps_claims: bool) -> Result<()> {
        let (life, me, profile) = (self.life(), settings.identity()?.id(), self.profile(&settings, new_raft_id()));
        let unentered = life.unentered().await;
        let mut voided = Vec::new();
        let writes = |old: &crate::life::Life| {
            let mut carry = luggage(old, unentered);
            let mut ledger =
                old.ledger.ledger().refounded(MeshId { id: rand::random(), epoch: 0 }, me, profile.clone());
            ledger.absorb_numbers(&std::mem::take(&mut carry.numbers));
            if !keeps_claims {
                carry.claims.clear();
                voided = old.ledger.ledger().carry(&old.me).claims;
            }
            carry.claims.iter_mut().for_each(|ask| ask.claim.owner.session.node = me);
            let carry = Some(&carry).filter(|carry| !carry.claims.is_empty() || !carry.tasks.is_empty());
            Ok(Replicated::start_from(&ledger, profile.raft_id, carry))
        };
        self.turn(settings, writes).await?;
        for mut ask in voided {
            ask.claim.owner.session.node = me;
            self.record(
                Event::about_claim(mesh_os::wall_time(), "claim_lost", &ask.claim, "ended as its node left the mesh")
                    .told(),
            );
        }
        Ok(())
    }
}
