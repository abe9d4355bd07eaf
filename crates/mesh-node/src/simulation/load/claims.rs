//! Claiming, waiting, releasing, forcing and transferring.

use std::pin::pin;
use std::sync::Arc;

use mesh_core::ids::{ClaimId, MeshId};
use mesh_core::time::Moment;
use mesh_proto::{Caller, Claim, ClaimReply, ClaimRequest, ReleaseRequest, TransferRequest, WhoRequest};

use super::following::{self, Word};
use super::{Agent, mesh_of, targets};
use crate::node::Node;
use crate::reply_stream::ReplyStream;
use crate::simulation::checks::claims::{Asked, Told};
use crate::simulation::checks::history::NEVER;
use crate::simulation::checks::holders::{Evidence, Holder};
use crate::simulation::connection::{Failure, Reply};
use crate::simulation::edges::checkouts::REPO;

pub struct Granted {
    pub id: ClaimId,
    pub word: Word,
    /// The mesh whose holders it waited for.
    queued_in: Option<MeshId>,
}

pub fn id_of(claim: &Claim) -> ClaimId {
    ClaimId::parse(&claim.id).expect("a node shows valid ids")
}

/// `None` if it is refused.
pub async fn request_claim(node: Arc<Node>, request: ClaimRequest) -> crate::Result<Option<Granted>> {
    let (progress, mut reports) = ReplyStream::<ClaimReply>::new();
    let mut claiming = pin!(node.claims.claim(request, Some(&progress)));
    let mut queued_in = None;
    let reply = loop {
        tokio::select! {
            biased;
            Some(Ok(report)) = reports.recv() => queued_in = queued_in.or(report.claim.map(|_| mesh_of(&node))),
            reply = &mut claiming => break reply?,
        }
    };

    let Some(claim) = reply.claim.filter(|_| reply.outcome == "granted") else { return Ok(None) };
    let id = id_of(&claim);
    Ok(Some(Granted { word: Word::of(&node, &id, reply.lease.unwrap_or_default()), id, queued_in }))
}

impl Agent {
    pub(super) async fn claim(&self, ttl_ms: u64, wait: bool) -> Reply<&'static str> {
        let request = ClaimRequest {
            targets: Some(self.any_targets()),
            exclusive: true,
            ttl_ms,
            wait,
            wait_ms: fastrand::u64(200..5_000),
            take_over: fastrand::bool(),
            ..ClaimRequest::default()
        };
        self.ask_for(request).await
    }

    pub(super) async fn announce(&self) -> Reply<&'static str> {
        self.ask_for(ClaimRequest { targets: Some(self.any_targets()), ..ClaimRequest::default() }).await
    }

    /// A seat that nobody else wants, so only a mesh that cannot grant refuses it.
    pub async fn claim_fresh_seat(&self) -> Reply<&'static str> {
        let targets = Some(targets(&[], &[&format!("seat{}", self.tick())]));
        self.ask_for(ClaimRequest { targets, exclusive: true, ttl_ms: 8_000, ..ClaimRequest::default() }).await
    }

    async fn ask_for(&self, request: ClaimRequest) -> Reply<&'static str> {
        let machine = self.machine();
        let asked = Asked {
            machine: self.machine,
            session: self.session.as_str().into(),
            targets: request.targets.clone().unwrap_or_default().read(REPO).unwrap(),
            is_exclusive: request.exclusive,
            pid: self.pid.get(),
            began: self.tick(),
            ended: NEVER,
            told: Told::Nothing,
        };
        let index = self.world.history.borrow().claims.asked.len();
        self.world.history.borrow_mut().claims.asked.push(asked.clone());

        // The command that asks is a process of its own, and exits with its answer.
        let command = machine.processes.spawn();
        let caller = self.caller().map(|caller| Caller { pid: command, ..caller });
        let request = ClaimRequest { caller, pid: asked.pid, ..request };
        let node_started_at = machine.started_at();
        let reply = self.impatiently(machine.ask(|node| request_claim(node, request))).await;
        machine.processes.kill(command);

        let told = match &reply {
            Some(Ok(Some(granted))) => Told::Granted(granted.id.clone()),
            Some(Ok(None) | Err(Failure::NodeDown)) => Told::Refused,
            Some(Err(Failure::Problem(_))) => Told::Failed,
            None if machine.started_at() == node_started_at => Told::Failed,
            None | Some(Err(Failure::NoAnswer)) => Told::Nothing,
        };
        let answered = Asked { ended: self.tick(), told, ..asked };
        self.world.trace(|| format!("{} asked for {}: {:?}", self.session, answered.targets.summary(), answered.told));
        self.world.history.borrow_mut().claims.asked[index] = answered.clone();

        let Some(granted) = reply.ok_or(Failure::NoAnswer)?? else { return Ok("refused") };
        if answered.is_exclusive {
            self.check_grant(&granted, &answered);
            following::watch(&self.world, self.machine, granted.id, answered.began);
        }
        Ok(if granted.queued_in.is_some() { "granted from the queue" } else { "granted" })
    }

    fn check_grant(&self, granted: &Granted, asked: &Asked) {
        let world = &self.world;
        world.check_may_grant(self.machine, granted.word.mesh);

        // A waiter may follow its node into a mesh that it joins. It must not be granted by leaving its rivals behind.
        let has_left = world.history.borrow().last_leave.get(&self.machine).is_some_and(|left| *left > asked.began);
        let left_mesh = granted.queued_in.filter(|mesh| has_left && mesh.id != granted.word.mesh.id);
        if let Some((mesh, grant)) = left_mesh.zip(granted.word.grant.clone()) {
            let evidence = Evidence::Lease(Moment(granted.word.lease.until_ms));
            let holder = Holder { machine: self.machine, mesh, grant, evidence };
            world.require(world.holders.borrow().check_alone(&holder, world));
        }
    }

    /// One of the claims on the board, other than those of tasks. The agent begins to follow those that are its own.
    async fn find_claim(&self, fits: impl Fn(&Claim) -> bool) -> Reply<Option<Claim>> {
        let request = WhoRequest { caller: self.caller(), targets: Some(targets(&["**"], &["deploy"])) };
        let mut claims = self.machine().ask(|node| async move { node.queries.who(request).await }).await?.claims;
        claims.retain(|claim| !claim.seats.iter().any(|seat| seat.starts_with("task-")));

        for claim in claims.iter().filter(|claim| claim.ours && !claim.run && claim.fence > 0) {
            following::watch(&self.world, self.machine, id_of(claim), 0);
        }
        claims.retain(fits);
        let chosen = fastrand::choice(claims);
        self.world.history.borrow_mut().claims.meddled_with.extend(chosen.as_ref().map(id_of));
        self.world.trace(|| format!("{} chose {:?}", self.session, chosen.as_ref().map(id_of)));
        Ok(chosen)
    }

    pub(super) async fn release(&self) -> Reply<&'static str> {
        let Some(claim) = self.find_claim(|claim| claim.ours && !claim.run).await? else { return Ok("nothing to do") };
        let began = self.tick();
        let is_pending = self.send_release(&claim.id, false).await?;
        self.world.history.borrow_mut().claims.released.insert(id_of(&claim), began);
        Ok(if is_pending { "pending" } else { "done" })
    }

    pub(super) async fn force(&self) -> Reply<&'static str> {
        let found = self.find_claim(|claim| claim.mode == "exclusive" && !claim.ours).await?;
        let Some(claim) = found else { return Ok("nothing to do") };
        Ok(if self.send_release(&claim.id, true).await? { "pending" } else { "done" })
    }

    /// Returns whether it is pending.
    pub async fn send_release(&self, id: &str, force: bool) -> Reply<bool> {
        let request = ReleaseRequest {
            caller: self.caller(),
            ids: vec![id.to_owned()],
            force,
            why: "done".into(),
            ..ReleaseRequest::default()
        };
        Ok(self.machine().ask_to_finish(|node| async move { node.claims.release(request).await }).await?.pending)
    }

    pub(super) async fn transfer(&self) -> Reply<&'static str> {
        let found = self.find_claim(|claim| claim.ours && !claim.run && claim.fence > 0).await?;
        let Some(claim) = found else { return Ok("nothing to do") };
        self.world.history.borrow_mut().claims.transferred.insert(id_of(&claim));

        let (_, session) = self.any_address()?;
        let request = TransferRequest { caller: self.caller(), id: claim.id, session, note: String::new() };
        self.machine().ask(|node| async move { node.claims.transfer(request).await }).await?;
        Ok("done")
    }
}
