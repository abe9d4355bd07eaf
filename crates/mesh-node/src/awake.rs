//! Keeps the machine from sleeping while it has unattended work.

use std::sync::Arc;
use std::time::Duration;

use mesh_proto::StatusReply;
use parking_lot::Mutex;
use tracing::{info, warn};

use crate::changes::{Subscription, Topic};
use crate::edges::Inhibitor;
use crate::membership::Mesh;

const ROUND: Duration = Duration::from_secs(1);
/// A person may have logged in, or mended the system's policy.
const TRIED_AGAIN_AFTER: Duration = Duration::from_secs(60);

pub(crate) struct Awake {
    lock: Mutex<Lock>,
    mesh: Arc<Mesh>,
}

#[derive(Clone, PartialEq)]
enum Lock {
    Unneeded,
    Held,
    /// With the cause.
    Lacking(String),
}

impl Awake {
    pub fn new(mesh: &Arc<Mesh>) -> Self {
        Self { lock: Mutex::new(Lock::Unneeded), mesh: mesh.clone() }
    }

    pub async fn run(self: Arc<Self>, inhibitor: Inhibitor) {
        let mut changes = self.mesh.subscribe(&[Topic::Ledger, Topic::Supervisors, Topic::Duties]);
        loop {
            self.until_need_is(true, &mut changes).await;
            tokio::select! {
                () = self.keep_lock(&inhibitor) => {}
                () = self.until_need_is(false, &mut changes) => {}
            }
            self.set(Lock::Unneeded);
        }
    }

    pub fn describe(&self, status: &mut StatusReply) {
        let lock = self.lock.lock().clone();
        if lock == Lock::Unneeded {
            return;
        }
        match (lock, self.reason()) {
            (Lock::Lacking(cause), Some(reason)) => status.warnings.push(format!(
                "{reason}, and nothing keeps this machine awake: {cause}; if it ever sleeps, turn that off in its settings"
            )),
            (_, reason) => status.awake = reason.map(str::to_owned),
        }
    }

    fn reason(&self) -> Option<&'static str> {
        self.mesh.view(None, |view| view.board.reason_to_stay_awake(view.wall_time))
    }

    async fn until_need_is(&self, is_needed: bool, changes: &mut Subscription) {
        while self.reason().is_some() != is_needed {
            changes.next_round(None, ROUND).await;
        }
    }

    /// Holds the lock, or keeps trying for it, until it is cancelled.
    async fn keep_lock(&self, inhibitor: &Inhibitor) {
        loop {
            let cause = match inhibitor.inhibit().await {
                Ok(mut inhibition) => {
                    self.set(Lock::Held);
                    inhibition.ended().await
                }
                Err(cause) => cause,
            };
            self.set(Lock::Lacking(cause));
            tokio::time::sleep(TRIED_AGAIN_AFTER).await;
        }
    }

    fn set(&self, next: Lock) {
        let before = std::mem::replace(&mut *self.lock.lock(), next.clone());
        match next {
            _ if next == before => {}
            Lock::Held => info!("the machine is kept awake"),
            Lock::Unneeded => info!("the machine need no longer stay awake"),
            Lock::Lacking(cause) => warn!(cause, "the machine cannot be kept awake"),
        }
    }
}
