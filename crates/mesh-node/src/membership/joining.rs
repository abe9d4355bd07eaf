//! Inviting a node, and being the one that joins. A join that succeeds has joined; one that is refused changed nothing here.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use mesh_core::board::{Board, Contact};
use mesh_core::ids::{ClaimId, NodeId, RaftId};
use mesh_core::ledger::{Command, DuplicateNumber, Invite, Ledger};
use mesh_core::limits;
use mesh_core::problem::{Code, Problem};
use mesh_core::voters::{self, Presence};
use mesh_ledger::Replicated;
use mesh_net::Token;
use mesh_proto::{Caller, InviteReply, InviteRequest, JoinProgress, JoinRequest};
use tracing::{debug, warn};

use super::exclusion::Exclusion;
use super::importing::dropped_warning;
use super::incarnation::Incarnation;
use super::mesh::has_heard_all;
use super::settings::Settings;
use super::staleness::QUERY_TIMEOUT;
use super::{Membership, backups};
use crate::changes::Topic;
use crate::{Result, random};

const INVITE_VALID_FOR: Duration = Duration::from_secs(15 * 60);
/// How long a join waits to be in step with its mesh, so that the status that it prints is the lasting one.
const ARRIVES_WITHIN: Duration = Duration::from_secs(3);
/// Members other than the inviter may be asleep, so they are waited for no longer than this.
const OTHERS_HEARD_WITHIN: Duration = Duration::from_secs(1);

/// What a join has to tell its user.
pub(crate) struct Joined {
    pub lost: Vec<mesh_proto::Claim>,
    pub repeated_numbers: Vec<String>,
    pub dropped: Vec<String>,
    pub warnings: Vec<String>,
}

/// What did not come along to a new mesh.
#[derive(Default)]
pub(super) struct LeftBehind {
    tasks: Vec<String>,
    /// This node's exclusive claims in the former ledger.
    claims: BTreeSet<ClaimId>,
    /// Numbers with two holders, of which only one came along.
    duplicates: Vec<DuplicateNumber>,
    /// A backup of the former ledger.
    backup: Option<PathBuf>,
}

impl Membership {
    pub async fn invite(&self, request: InviteRequest) -> Result<InviteReply> {
        let uses = request.uses.max(1);
        if uses as usize > limits::NODES {
            let message = format!("{uses} uses is past the limit of {} nodes", limits::NODES);
            return Err(Problem::of(Code::Limit, message, "ask for fewer"));
        }
        let valid = if request.valid_ms == 0 { INVITE_VALID_FOR } else { Duration::from_millis(request.valid_ms) };

        let reconfiguring = self.reconfiguration.lock().await;
        let incarnation = self.mesh.incarnation();
        incarnation.check_not_excluded()?;
        let mut settings = Settings { open: true, ..self.mesh.settings() };
        let addresses = self.port.bind(&mut settings)?.public_addresses();
        self.save_settings(settings).await?;
        self.open_port(&incarnation)?;
        drop(reconfiguring);

        // The joiner finds this node again by what the ledger says of it.
        self.update_listing(&incarnation).await?;

        let token = Token::new(incarnation.me, addresses);
        let now = self.base.clock.steady();
        let secret_hash = Token::hash_of(&token.secret);
        let invite = Invite { secret_hash, uses, issuer: incarnation.me, expires: now + valid };
        self.mesh.propose(Command::Invite { invite, now }, Caller::timeout_from_ms(request.patience_ms)).await?;

        let level = incarnation.ledger.ledger().level();
        Ok(InviteReply { token: token.to_string(), uses, valid_seconds: valid.as_secs(), level })
    }

    pub async fn join(self: &Arc<Self>, request: JoinRequest) -> Result<Joined> {
        let token: Token = request.token.parse()?;
        let timeout = Caller::timeout_from_ms(request.patience_ms);
        let left_behind = self.enter_mesh(&token, &request).await?;

        // It has joined either way; what it brought is entered as soon as a leader answers.
        let not_imported = self.mesh.import_pending(timeout).await.err();
        self.wait_to_arrive(&token.key).await;

        let imported = self.mesh.incarnation().import.take_result();
        let dropped = [left_behind.tasks, imported.dropped].concat();
        let mut warnings = Vec::from_iter(dropped_warning(&dropped, left_behind.backup.as_deref()));
        warnings.extend(not_imported.map(|problem| {
            format!("what this node brought is not yet entered, and clashes will show in `meshctl events`: {problem}")
        }));
        let lost = self.mesh.view(None, |view| view.grants(&imported.lost));
        let duplicates = left_behind.duplicates.into_iter().map(|duplicate| duplicate.text);
        let repeated_numbers = duplicates.chain(imported.repeated).collect();
        Ok(Joined { lost, repeated_numbers, dropped, warnings })
    }

    pub fn join_progress(&self) -> JoinProgress {
        let receiving = self.receiving.lock().map(|progress| ("receiving", progress));
        let bringing = || self.mesh.incarnation().import.progress().map(|progress| ("bringing", progress));
        let (step, (done, total)) = receiving.or_else(bringing).unwrap_or_default();
        let bytes_moved = self.mesh.incarnation().ledger.bytes_moved();
        JoinProgress { step: step.into(), done: done as u64, total: total as u64, bytes_moved }
    }

    async fn enter_mesh(self: &Arc<Self>, token: &Token, request: &JoinRequest) -> Result<LeftBehind> {
        let _reconfiguring = self.reconfiguration.lock().await;
        let incarnation = self.mesh.incarnation();
        check_free_to_join(&incarnation, token).await?;
        self.check_no_run("join")?;

        let mut settings =
            Settings { open: true, ephemeral: request.ephemeral, exclusion: None, ..self.mesh.settings() };
        self.port.bind(&mut settings)?;
        let raft_id = random::id();
        let profile = self.profile(&settings, raft_id);
        let seeking = self.seek_inviter(&incarnation, &settings, token, profile, request.patience_ms);
        let ledger = seeking.await.inspect_err(|_| {
            if !self.mesh.settings().open {
                self.port.close();
            }
        })?;

        if is_already_in(&incarnation, &ledger) {
            return Ok(LeftBehind::default());
        }
        self.move_into(&ledger, settings, raft_id).await.map_err(admitted_but_not_moved)
    }

    /// Begins an incarnation in the mesh whose `ledger` has admitted this node.
    pub(super) async fn move_into(
        self: &Arc<Self>,
        ledger: &Ledger,
        mut settings: Settings,
        raft_id: RaftId,
    ) -> Result<LeftBehind> {
        let old = self.mesh.incarnation();
        if let Some(member) = ledger.members().get(&old.me) {
            settings.name = member.profile.name.clone();
        }
        let unentered = old.import.remainder().await;

        let mut left_behind = LeftBehind::default();
        let new_ledger = |old: &Incarnation| {
            let former = old.whole_ledger()?;
            let carryover = old.carryover(&former, unentered, Some(ledger));
            let carried: BTreeSet<_> = carryover.import.claims.iter().map(|request| &request.claim.id).collect();
            let own = former.grants().of_node(&old.me).map(|grant| grant.id());
            left_behind = LeftBehind {
                claims: own.filter(|id| !carried.contains(id)).cloned().collect(),
                backup: backups::save_former(self.base.store.storage(), &former)?,
                tasks: carryover.dropped,
                duplicates: carryover.duplicates,
            };
            Ok(Replicated::start_from(ledger, raft_id, Some(&carryover.import)))
        };
        self.restart(settings, new_ledger).await?;

        self.mesh.record_dropped(&left_behind.tasks);
        self.mesh.record_duplicates(&left_behind.duplicates);
        self.end_claims_left_behind(&old, &left_behind.claims).await;
        Ok(left_behind)
    }

    /// Tells their holders, and keeps the new ledger from giving them back.
    async fn end_claims_left_behind(&self, old: &Incarnation, ids: &BTreeSet<ClaimId>) {
        const WHY: &str = "ended as its node joined anew";
        for claim in old.claims_to_void().iter().filter(|claim| ids.contains(&claim.id)) {
            self.record_claim_lost(claim, WHY);
        }

        let ledger = self.mesh.ledger();
        let still_listed = ids.iter().filter(|id| ledger.grants().get(id).is_some()).cloned().collect();
        if let Err(problem) = self.mesh.release(still_listed, WHY, Duration::ZERO).await {
            warn!(%problem, "claims from before the join were not released");
        }
    }

    async fn wait_to_arrive(&self, inviter: &NodeId) {
        let incarnation = self.mesh.incarnation();
        let changes = || self.mesh.subscribe(&[Topic::Ledger, Topic::Peers]);
        let has_arrived = |board: &Board<'_>| is_in_step(&incarnation, board, inviter);

        let for_all = OTHERS_HEARD_WITHIN.saturating_sub(incarnation.peers.age());
        if !changes().within(for_all, || self.mesh.board(|board| has_arrived(board) && has_heard_all(board))).await {
            changes().within(ARRIVES_WITHIN - for_all, || self.mesh.board(has_arrived)).await;
        }
    }
}

/// Whether the inviter's records are here, and the voters are what they will be with this node.
fn is_in_step(incarnation: &Incarnation, board: &Board<'_>, inviter: &NodeId) -> bool {
    let presence = |node: &NodeId| if *node == board.me { Presence::Here } else { incarnation.peers.presence(node) };
    board.ledger_is_current
        && board.contact(inviter) == Contact::Current
        && voters::wanted(board.ledger, presence) == board.ledger.raft_membership().voters
}

/// A mesh's name and epoch prove nothing: two recoveries, or an old copy of a folder, have those in common.
fn is_already_in(incarnation: &Incarnation, theirs: &Ledger) -> bool {
    #[cfg(test)]
    if crate::planted::Bug::JoinChangesNothing.is_planted() {
        return incarnation.ledger.ledger().mesh() == theirs.mesh();
    }
    let listed_id = theirs.members().get(&incarnation.me).map(|me| me.profile.raft_id);
    listed_id == Some(incarnation.ledger.raft_id())
        && incarnation.exclusion().is_none()
        && !incarnation.is_alone()
        && incarnation.ledger.ledger().shares_history_with(theirs)
}

async fn check_free_to_join(incarnation: &Incarnation, token: &Token) -> Result<()> {
    if token.key == incarnation.me {
        let hint = "run the join command on the other machine";
        return Err(Problem::of(Code::OwnInvite, "this node made that invite", hint));
    }
    match incarnation.exclusion() {
        Some(Exclusion::Clone) => return Err(Exclusion::Clone.problem()),
        Some(_) => return Ok(()),
        None => {}
    }
    if incarnation.is_alone() || incarnation.ledger.is_member(&token.key) || is_successor(incarnation, token).await {
        return Ok(());
    }
    Err(Problem::of(Code::InAMesh, "this node is already in a mesh with other machines", "run `meshctl leave` first"))
}

/// Whether the inviter has a later epoch of this node's mesh, as a new machine does after `restore`.
async fn is_successor(incarnation: &Incarnation, token: &Token) -> bool {
    let mut addresses = token.addresses.clone();
    addresses.extend(incarnation.peers.links().iter().flat_map(|links| links.addresses_of(&token.key)));
    match incarnation.ask_if_excluded(token.key, addresses, QUERY_TIMEOUT).await {
        Ok(exclusion) => exclusion == Some(Exclusion::Superseded),
        Err(error) => {
            debug!(peer = %token.key, %error, "the inviter did not say which mesh it is in");
            false
        }
    }
}

fn admitted_but_not_moved(cause: Problem) -> Problem {
    let message = format!("the mesh has admitted this node, which could not move into it: {}", cause.message);
    Problem { message, hint: format!("{}; the same `meshctl join` then finishes it", cause.hint), ..cause }
}
