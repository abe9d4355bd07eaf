//! Inviting a node, and being the one that joins.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use mesh_core::board::Contact;
use mesh_core::event::Event;
use mesh_core::ids::{ClaimId, RaftId};
use mesh_core::ledger::{Command, Denial, Invite, Ledger, Profile};
use mesh_core::problem::{Exit, Problem};
use mesh_core::{limits, voters};
use mesh_ledger::{Replicated, Surroundings};
use mesh_net::{Discovery, Expected, Token};
use mesh_proto::{Caller, InviteReply, InviteRequest, JoinReply, JoinRequest};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use super::carrying::{self, dropped_warning};
use super::door::{self, Answer, Knock};
use super::{backups, new_raft_id, standing};
use crate::life::Life;
use crate::node::Node;
use crate::store::Settings;
use crate::{Result, clock, refusals};

const INVITE_VALID_FOR: Duration = Duration::from_secs(15 * 60);
const KNOCK_EVERY: Duration = Duration::from_millis(400);

impl Node {
    pub async fn invite(self: Arc<Self>, request: InviteRequest) -> Result<InviteReply> {
        let uses = request.uses.max(1);
        if uses as usize > limits::NODES {
            let message = format!("{uses} uses is past the limit of {} nodes", limits::NODES);
            return Err(Problem::new("limit", message, "ask for fewer"));
        }
        let valid = if request.valid_ms == 0 { INVITE_VALID_FOR } else { Duration::from_millis(request.valid_ms) };
        let (turn, life) = (self.turning.lock().await, self.life());
        life.shutout().map_or(Ok(()), |shutout| Err(shutout.problem()))?;
        let mut settings = Settings { open: true, ..self.settings() };
        let addresses = self.bind(&mut settings)?.public_addresses();
        self.remember(settings).await?;
        self.open_port(&life)?;
        drop(turn);
        // The joiner finds this node again by what the ledger says of it.
        self.update_listing(&life).await?;
        let (token, now) = (Token::new(life.me, addresses), clock::steady());
        let invite = Invite { secret_hash: Token::hash_of(&token.secret), uses, issuer: life.me, expires: now + valid };
        self.propose(Command::Invite { invite, now }, Caller::patience_of(request.patience_ms)).await?;
        Ok(InviteReply {
            token: token.to_string(),
            uses,
            valid_seconds: valid.as_secs(),
            level: life.ledger.ledger().level(),
        })
    }

    pub async fn join(self: Arc<Self>, request: JoinRequest) -> Result<JoinReply> {
        let (token, patience): (Token, _) = (request.token.parse()?, Caller::patience_of(request.patience_ms));
        let (turn, life) = (self.turning.lock().await, self.life());
        check_free_to_join(&life, &token).await?;
        self.check_no_run("join")?;

        let mut settings = Settings { open: true, ephemeral: request.ephemeral, shutout: None, ..self.settings() };
        self.bind(&mut settings)?;
        let profile = self.profile(&settings, new_raft_id());
        let admitted = seek_inviter(&life, &settings, &token, profile.clone(), patience).await;
        let ledger = admitted.inspect_err(|_| drop(self.sockets.lock().take_if(|_| !self.settings().open)))?;
        let mut moved = Moved::default();
        if !is_already_in(&life, &ledger) {
            moved = self.move_into(&ledger, settings, profile.raft_id).await.map_err(admitted_but_not_moved)?;
        }
        drop(turn);

        // It has joined either way; what it brought is entered as soon as a leader answers.
        let unentered = self.enter_carry(patience).await.err();
        self.within(Duration::from_secs(3), || self.has_arrived(&token)).await;
        let entered = std::mem::take(&mut *self.life().entered.lock());
        let dropped = [moved.dropped, entered.dropped].concat();

        let mut status = self.status();
        status.warnings.extend(dropped_warning(&dropped, moved.former.as_deref()));
        status.warnings.extend(unentered.map(|problem| {
            format!("what this node brought is not yet entered, and clashes will show in `meshctl events`: {problem}")
        }));
        let lost = self.view(None, |view| view.grants(&entered.lost));
        Ok(JoinReply { status: Some(status), lost, repeated_numbers: entered.repeated, dropped })
    }

    /// Whether the inviter's records are here, and the voters are what they will be with this node.
    fn has_arrived(&self, token: &Token) -> bool {
        let life = self.life();
        let presence = |node: &_| if *node == life.me { voters::Presence::Here } else { life.wire.presence(node) };
        self.view(None, |view| {
            let board = &view.board;
            let is_up = |node| board.contact(node) == Contact::Current;
            let all_heard =
                board.ledger.members().keys().all(is_up) || board.now.since(life.wire.began) > Duration::from_secs(1);
            board.ledger_is_current
                && is_up(&token.key)
                && all_heard
                && voters::wanted(board.ledger, presence) == board.ledger.seating().voters
        })
    }

    /// Begins a life in the mesh whose `ledger` has admitted this node.
    pub(super) async fn move_into(
        self: &Arc<Self>,
        ledger: &Ledger,
        mut settings: Settings,
        raft_id: RaftId,
    ) -> Result<Moved> {
        let life = self.life();
        if let Some(member) = ledger.members().get(&life.me) {
            settings.name = member.profile.name.clone();
        }
        let unentered = life.unentered().await;
        let mut moved = Moved::default();
        let mut uncarried = BTreeSet::new();
        let writes = |old: &Life| {
            let former = self.whole_ledger(old)?;
            let packed = carrying::pack(old, unentered, Some(ledger), former.clone());
            moved = Moved { dropped: packed.dropped, former: backups::keep_former(&self.store, &former)? };
            let carried: BTreeSet<_> = packed.carry.claims.iter().map(|ask| &ask.claim.id).collect();
            uncarried.extend(former.grants().of_node(&old.me).map(|grant| grant.id().clone()));
            uncarried.retain(|id| !carried.contains(id));
            Ok(Replicated::start_from(ledger, raft_id, Some(&packed.carry)))
        };
        self.turn(settings, writes).await?;

        self.record_dropped(&moved.dropped);
        self.end_uncarried(&life, uncarried).await;
        Ok(moved)
    }

    /// Tells the holders of claims that did not come along, and keeps the new ledger from giving those back.
    async fn end_uncarried(&self, old: &Life, mut ids: BTreeSet<ClaimId>) {
        const WHY: &str = "ended as its node joined anew";
        // A node that was shut out has told them already.
        for claim in old.held_claims().iter().filter(|claim| ids.contains(&claim.id) && !old.has_void_claims()) {
            self.record(Event::about_claim(mesh_os::wall_time(), "claim_lost", claim, WHY).told());
        }
        ids.retain(|id| self.life().ledger.ledger().grants().get(id).is_some());
        if let Err(problem) = self.let_go(Vec::from_iter(ids), WHY, Duration::ZERO).await {
            tracing::warn!("claims from before the join were not released: {problem}");
        }
    }
}

#[derive(Default)]
pub(super) struct Moved {
    dropped: Vec<String>,
    /// A backup of the ledger that was replaced.
    former: Option<PathBuf>,
}

/// A mesh's name and epoch prove nothing: two recoveries, or an old copy of a folder, have those in common.
fn is_already_in(life: &Life, theirs: &Ledger) -> bool {
    let is_listed = theirs.members().get(&life.me).is_some_and(|me| me.profile.raft_id == life.ledger.raft_id());
    is_listed && life.shutout().is_none() && !life.is_alone() && life.ledger.ledger().shares_history_with(theirs)
}

fn admitted_but_not_moved(cause: Problem) -> Problem {
    let message = format!("the mesh has admitted this node, which could not move into it: {}", cause.message);
    Problem { message, hint: format!("{}; the same `meshctl join` then finishes it", cause.hint), ..cause }
}

async fn check_free_to_join(life: &Life, token: &Token) -> Result<()> {
    if token.key == life.me {
        return Err(Problem::new(
            "own_invite",
            "this node made that invite",
            "run the join command on the other machine",
        ));
    }
    match life.shutout() {
        Some(clone @ super::Shutout::Clone) => Err(clone.problem()),
        None if !life.is_alone() && !life.ledger.is_member(&token.key) && !is_successor(life, token).await => {
            Err(Problem::new(
                "in_a_mesh",
                "this node is already in a mesh with other machines",
                "run `meshctl leave` first",
            ))
        }
        _ => Ok(()),
    }
}

/// Whether the inviter has a later epoch of this node's mesh, as a new machine does after `restore`.
async fn is_successor(life: &Life, token: &Token) -> bool {
    let mut addresses = token.addresses.clone();
    addresses.extend(life.wire.network().iter().flat_map(|network| network.addresses_of(&token.key)));
    standing::ask(life, token.key, addresses, standing::PATIENCE).await == Some(super::Shutout::Superseded)
}

/// Knocks wherever the invite, static peers and mDNS say that the inviter is. Old addresses may hang, so knocks overlap.
async fn seek_inviter(
    life: &Life,
    settings: &Settings,
    token: &Token,
    profile: Profile,
    patience: Duration,
) -> Result<Ledger> {
    let discovery = settings.uses_mdns().then(Discovery::browse).and_then(Result::ok);
    let known = [token.addresses.clone(), mesh_net::resolve(&settings.peers).await].concat();
    let knock = Arc::new(Knock::join(Some(token.secret.to_vec().into()), profile));
    let (deadline, mut knocks, mut next) = (Instant::now() + patience, JoinSet::new(), Duration::ZERO);
    let hint = "check that it is up and that its port is open, or name it with `meshctl up --peer HOST:PORT`";
    let tried: Vec<_> = known.iter().map(ToString::to_string).collect();
    let by_mdns = if discovery.is_some() { " or by mDNS" } else { "" };
    let message = format!("the inviting machine was not found at {}{by_mdns}", tried.join(", "));
    let mut failure = Problem::new("inviter_not_found", message, hint);
    while Instant::now() < deadline {
        tokio::select! {
            () = sleep(next) => {
                let seen = discovery.iter().flat_map(|discovery| discovery.addresses(&token.key));
                let addresses = known.iter().copied().chain(seen).collect();
                let (identity, knock, key) = (life.identity.clone(), knock.clone(), token.key);
                knocks.spawn(async move { door::knock(&identity, Expected::Key(key), addresses, &knock).await });
                next = KNOCK_EVERY;
            }
            Some(Ok(Ok(answer))) = knocks.join_next() => match answer {
                Answer::Admitted(ledger) => return Ok(*ledger),
                Answer::Denied(Denial::NeedsLevel(_)) => return Err(super::Shutout::TooOld.problem()),
                Answer::Denied(denial) => return Err(refusals::denied(denial)),
                Answer::NoLeader | Answer::Standing(_) => {
                    let message = "the inviting mesh has no leader; this node is unchanged, but may yet be listed there";
                    let hint = "wake its voters, which `meshctl status` there names, and run the same `meshctl join` again";
                    failure = Problem::new("no_leader", message, hint).exiting(Exit::NoLeader);
                }
            },
        }
    }
    Err(failure)
}
