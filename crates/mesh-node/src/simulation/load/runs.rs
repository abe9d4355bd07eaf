//! `meshctl run`: a warden and a command under an exclusive claim, with the deadlines that `mesh-client` gives them.

use std::rc::Rc;
use std::time::Duration;

use mesh_core::ids::ClaimId;
use mesh_core::time::Moment;
use mesh_proto::{Caller, ClaimRequest, Lease};

use super::Agent;
use super::claims::{Granted, request_claim};
use super::following::{Word, follow};
use crate::simulation::checks::holders::{Evidence, Holder};
use crate::simulation::connection::{Failure, Reply};
use crate::simulation::edges::processes::{Deadline, ProcessTable};
use crate::simulation::setup::{one_in, pick};
use crate::simulation::world::World;

const KILLED_BEFORE_LEASE_ENDS: Duration = Duration::from_millis(50);
/// Most of this is left when a node has waited its 6 s for the warden.
const FROZEN_TTL_MS: u64 = 15_000;

#[derive(Clone)]
struct Run {
    world: Rc<World>,
    machine: usize,
    /// The process of `meshctl run` itself.
    client: u32,
    warden: u32,
    ttl: Duration,
}

impl Agent {
    pub(super) async fn run(&self, is_frozen: bool) -> Reply<&'static str> {
        let processes = &self.machine().processes;
        let ttl_ms = if is_frozen { FROZEN_TTL_MS } else { pick(&[2_000, 3_000]) };
        let run = Run {
            world: self.world.clone(),
            machine: self.machine,
            client: processes.spawn(),
            warden: processes.spawn(),
            ttl: Duration::from_millis(ttl_ms),
        };
        let request = ClaimRequest {
            caller: self.caller().map(|caller| Caller { pid: run.client, ..caller }),
            targets: Some(self.any_targets()),
            exclusive: true,
            ttl_ms,
            pid: run.client,
            group: run.warden,
            wait: fastrand::bool(),
            wait_ms: fastrand::u64(200..3_000),
            take_over: true,
            ..ClaimRequest::default()
        };

        let reply = self.impatiently(self.machine().ask(|node| request_claim(node, request))).await;
        let Some(Ok(Some(granted))) = reply else {
            run.exit();
            return reply.ok_or(Failure::NoAnswer)?.map(|_| "refused");
        };
        if !run.start_command(&granted) {
            run.exit();
            return Ok("not started");
        }

        // The agent goes on beside a command that its `run` no longer looks after.
        if is_frozen || one_in(5) {
            let outcome = if is_frozen { "frozen" } else { run.kill_client() };
            self.world.spawn(async move |_| {
                run.until_command_ends(FROZEN_TTL_MS).await;
                run.end(&granted.id);
            });
            return Ok(outcome);
        }
        let outcome = run.oversee(&granted.id).await;
        run.end(&granted.id);
        // If no node hears of it, the next finds the warden gone.
        let _released = self.send_release(granted.id.as_str(), false).await;
        Ok(outcome)
    }
}

impl Run {
    fn processes(&self) -> &ProcessTable {
        &self.world.machines[self.machine].processes
    }

    fn now(&self) -> Moment {
        self.world.machines[self.machine].clock(self.world.now())
    }

    fn deadline_of(&self, lease: &Lease) -> Option<Deadline> {
        let kill_at = Moment(lease.until_ms) - KILLED_BEFORE_LEASE_ENDS;
        (lease.state == "held").then(|| Deadline { stop_at: kill_at - self.ttl / 10, kill_at })
    }

    fn start_command(&self, granted: &Granted) -> bool {
        let Word { lease, mesh, grant } = &granted.word;
        let deadline = self.deadline_of(lease).filter(|deadline| self.now() < deadline.stop_at);
        let Some((deadline, grant)) = deadline.zip(grant.clone()).filter(|_| self.processes().is_running(self.warden))
        else {
            return false;
        };

        self.world.trace(|| format!("n{} starts a command under {}", self.machine, granted.id));
        self.processes().start_command(self.warden, deadline, one_in(3));
        let evidence = Evidence::Command(self.warden);
        self.world.holders.borrow_mut().insert(Holder { machine: self.machine, mesh: *mesh, grant, evidence });
        true
    }

    async fn oversee(&self, claim: &ClaimId) -> &'static str {
        let obeying = async {
            follow(&self.world, self.machine, claim, |word| word.iter().for_each(|word| self.obey(&word.lease))).await;
            std::future::pending().await
        };
        tokio::select! {
            biased;
            was_stopped = self.until_command_ends(fastrand::u64(..4_000)) => if was_stopped { "stopped" } else { "done" },
            never = obeying => never,
        }
    }

    /// A deadline that has passed stays passed.
    fn obey(&self, lease: &Lease) {
        let is_due = self.processes().deadline(self.warden).is_none_or(|deadline| self.now() >= deadline.stop_at);
        match self.deadline_of(lease) {
            Some(deadline) if !is_due => self.processes().set_deadline(self.warden, deadline),
            None if lease.state != "uncertain" => self.stop_now(),
            _ => {}
        }
    }

    fn stop_now(&self) {
        if let Some(Deadline { stop_at, kill_at }) = self.processes().deadline(self.warden) {
            let now = self.now();
            let hastened = Deadline { stop_at: stop_at.min(now), kill_at: kill_at.min(now + self.ttl / 10) };
            self.processes().set_deadline(self.warden, hastened);
        }
    }

    /// A warden that finds its `run` gone stops the command. If it is killed too, that is left to the node.
    fn kill_client(&self) -> &'static str {
        self.processes().kill(self.client);
        if fastrand::bool() {
            self.stop_now();
            return "killed";
        }
        self.processes().kill(self.warden);
        "orphaned"
    }

    /// Returns whether it was stopped before its work was done.
    async fn until_command_ends(&self, works_for_ms: u64) -> bool {
        let done_at = self.world.now() + works_for_ms;
        while self.world.now() < done_at && self.processes().deadline(self.warden).is_some() {
            self.world.sleep(40).await;
        }
        self.processes().deadline(self.warden).is_none()
    }

    fn end(&self, claim: &ClaimId) {
        self.exit();
        self.world.holders.borrow_mut().remove(self.machine, claim);
    }

    fn exit(&self) {
        self.processes().end_group(self.warden);
        self.processes().kill(self.client);
    }
}
