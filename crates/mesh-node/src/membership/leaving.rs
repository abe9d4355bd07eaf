//! Removing another node, and leaving to work alone. A leave that is refused has changed nothing, or says what it has.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use mesh_core::address::no_such_node;
use mesh_core::carryover::Carryover;
use mesh_core::ids::NodeId;
use mesh_core::ledger::{Command, Denial, Outcome};
use mesh_core::mail::Outbox;
use mesh_core::problem::{Code, Problem};
use mesh_core::session::SessionId;
use mesh_core::text::count;
use mesh_core::voters::{self, Presence};
use mesh_ledger::{NoLeader, Replicated};
use mesh_proto::{Caller, LeaveRequest, RemoveNodeRequest};

use super::exclusion::Exclusion;
use super::importing::dropped_warning;
use super::incarnation::Incarnation;
use super::settings::Settings;
use super::{Membership, at_level_of, backups, new_mesh_id};
use crate::changes::Topic;
use crate::{Result, random, refusals};

const CALL_TIMEOUT: Duration = Duration::from_secs(2);

/// What becomes of this node's exclusive claims in a new mesh of one.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum ExclusiveClaims {
    Kept,
    /// Other machines could hold the same by now.
    Voided,
}

impl Membership {
    pub async fn remove_node(&self, request: RemoveNodeRequest) -> Result<()> {
        let timeout = Caller::timeout_from_ms(request.patience_ms);
        self.mesh.sync(timeout).await?;
        let node = self.mesh.ledger().node_named(&request.name.as_str().into());
        let node = node.ok_or_else(|| no_such_node(&request.name))?;
        if node == self.mesh.me() {
            return Err(Problem::of(Code::OwnNode, "that is this node", "use `meshctl leave`"));
        }

        let incarnation = self.mesh.incarnation();
        let why = format!("was removed by {}", self.mesh.settings().name);
        self.mesh.propose(Command::Remove { node, why }, timeout).await?;

        let is_gone = || !incarnation.ledger.ledger().members().contains_key(&node);
        if self.mesh.subscribe(&[Topic::Members]).within(timeout, is_gone).await {
            return Ok(());
        }
        let message = format!("{} is marked for removal, but no other node has yet taken over its vote", request.name);
        let hint = "it goes by itself once the other nodes are up; see `meshctl nodes`";
        Err(Problem::of(Code::RemovalPending, message, hint))
    }

    /// Returns the warnings for its user.
    pub async fn leave(self: &Arc<Self>, request: LeaveRequest) -> Result<Vec<String>> {
        let timeout = Caller::timeout_from_ms(request.patience_ms);
        let incarnation = self.mesh.incarnation();
        self.check_no_run("leave")?;
        let was_alone = incarnation.is_alone();
        let tells_mesh = !request.force && !was_alone && incarnation.exclusion().is_none();
        if tells_mesh {
            #[cfg(test)]
            if crate::planted::Bug::LeaveReleasesFirst.is_planted() {
                self.mesh
                    .release(incarnation.held_claims().into_iter().map(|claim| claim.id).collect(), "", timeout)
                    .await?;
            }
            self.check_can_leave(&incarnation, timeout).await?;
            self.ask_to_be_removed(&incarnation, timeout).await?;
        }

        let _reconfiguring = self.reconfiguration.lock().await;
        let mut settings =
            Settings { open: false, ephemeral: false, fleet: None, exclusion: None, ..self.mesh.settings() };
        if request.force || incarnation.exclusion() == Some(Exclusion::Clone) {
            let key = self.base.network.generate_key();
            settings.key = key.map_err(|error| self.base.store.unwritable(error))?.into();
        }
        let undelivered = self.mesh.board(Outbox::of).undelivered.len();
        let founded = self
            .found_new_mesh(settings, if was_alone { ExclusiveClaims::Kept } else { ExclusiveClaims::Voided })
            .await;
        let dropped = founded.map_err(|cause| if tells_mesh { removed_but_not_alone(cause) } else { cause })?;

        let mut warnings = Vec::from_iter(dropped);
        if undelivered > 0 {
            let messages = count(undelivered, "message");
            warnings.push(format!("{messages} could not be delivered, and went back to the sender's inbox"));
        }
        Ok(warnings)
    }

    /// Changes nothing. It finds what would stop a leave half-way: no leader, or nobody awake to take this node's vote.
    async fn check_can_leave(&self, incarnation: &Incarnation, timeout: Duration) -> Result<()> {
        let stay = |problem: Problem| Problem { hint: "to leave without telling them, add --force".into(), ..problem };
        self.mesh.sync(timeout).await.map_err(stay)?;

        let me = incarnation.me;
        let ledger = incarnation.ledger.snapshot().ledger;
        let others: BTreeSet<_> = ledger.lasting_members().filter(|node| *node != me).collect();
        if others.is_empty() {
            return Err(refusals::denied(Denial::LastVoter));
        }
        if !ledger.is_voter(&me) {
            return Ok(());
        }

        // Each is called, since it takes gossip a few seconds to miss a machine.
        let call = async |node: &NodeId| self.mesh.answers(*node, timeout.min(CALL_TIMEOUT)).await.then_some(*node);
        let awake: BTreeSet<_> = join_all(others.iter().map(call)).await.into_iter().flatten().collect();
        let presence = |node: &NodeId| match incarnation.peers.presence(node) {
            _ if awake.contains(node) => Presence::Here,
            Presence::Here => Presence::Away(Duration::ZERO),
            absent => absent,
        };
        let voters_after = voters::wanted_among(&ledger, |node| *node != me, presence);
        if !voters_after.contains(&incarnation.ledger.raft_id()) {
            return Ok(());
        }

        let asleep = ledger.node_names(others.difference(&awake)).join(", ");
        let message = format!("nothing was changed: this node votes, and {asleep} must be awake to take that over");
        let hint = "wake the others and try again; to leave without telling them, add --force";
        Err(Problem::of(Code::NoLeader, message, hint))
    }

    async fn ask_to_be_removed(&self, incarnation: &Incarnation, timeout: Duration) -> Result<()> {
        let is_reachable = |to: &SessionId| incarnation.peers.presence(&to.node) == Presence::Here;
        let has_delivered = || !self.mesh.board(Outbox::of).undelivered.iter().any(is_reachable);
        self.mesh.subscribe(&[Topic::Mail, Topic::Peers]).within(timeout.min(CALL_TIMEOUT), has_delivered).await;

        // Released claims are free at once; those of a removed node block until their leases run out.
        let me = incarnation.me;
        let held: Vec<_> = incarnation.ledger.ledger().grants().of_node(&me).map(|grant| grant.id().clone()).collect();
        let given_up = count(held.len(), "exclusive claim");
        self.mesh.note_departure();
        self.mesh.release(held, "its node left the mesh", timeout).await?;

        let wait = match incarnation.ledger.propose(Command::Remove { node: me, why: "left".into() }, timeout).await {
            Ok(Outcome::Denied(Denial::NotAMember)) => return Ok(()),
            Ok(Outcome::Denied(denial)) => {
                let cause = refusals::denied(denial);
                return Err(Problem { message: format!("{}; it has given up {given_up}", cause.message), ..cause });
            }
            Ok(_) => timeout * 2,
            // The others hang up as soon as it commits, so the answer may never come.
            Err(NoLeader) => timeout / 2,
        };
        if tokio::time::timeout(wait, incarnation.until_excluded()).await.is_ok() {
            return Ok(());
        }
        let what = format!("this node has left, and it has given up {given_up}");
        Err(self.mesh.outcome_unknown(&what, "`meshctl status` shows it, and `meshctl leave` finishes it"))
    }

    /// Begins a new mesh of one that knows every number. Returns a warning if tasks stay behind.
    pub(super) async fn found_new_mesh(
        self: &Arc<Self>,
        settings: Settings,
        claims: ExclusiveClaims,
    ) -> Result<Option<String>> {
        let me = settings.identity()?.id();
        let raft_id = random::id();
        let profile = self.profile(&settings, raft_id);
        let unentered = self.mesh.incarnation().import.remainder().await;

        let mut voided = Vec::new();
        let mut given_twice = Vec::new();
        let mut warning = None;
        let new_ledger = |old: &Incarnation| {
            let former = old.whole_ledger()?;
            let Carryover { mut import, dropped, duplicates } = old.carryover(&former, unentered, None);
            given_twice = duplicates;
            if !dropped.is_empty() {
                let backup = backups::save_former(self.base.store.storage(), &former)?;
                warning = dropped_warning(&dropped, backup.as_deref());
            }
            let mut ledger = at_level_of(self.base.machine, former.refounded(new_mesh_id(), me, profile));
            ledger.absorb_numbers(&std::mem::take(&mut import.numbers));

            if claims == ExclusiveClaims::Voided {
                import.claims.clear();
                voided = old.claims_to_void();
                self.mesh.note_departure();
            }
            import.claims.iter_mut().for_each(|request| request.claim.owner.session.node = me);
            let is_empty = import.claims.is_empty() && import.tasks.is_empty();
            Ok(Replicated::start_from(&ledger, raft_id, (!is_empty).then_some(&import)))
        };
        self.restart(settings, new_ledger).await?;

        self.mesh.record_duplicates(&given_twice);
        for mut claim in voided {
            claim.owner.session.node = me;
            self.record_claim_lost(&claim, "ended as its node left the mesh");
        }
        Ok(warning)
    }
}

fn removed_but_not_alone(cause: Problem) -> Problem {
    let message =
        format!("this node has left its mesh and its claims have ended, but it cannot yet work alone: {cause}");
    Problem { message, hint: format!("{}; `meshctl leave` then finishes it", cause.hint), ..cause }
}
