//! Acts on the system's notices of sleep: tells the others, passes on the lead and the vote, and reconnects on waking.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use mesh_core::sleep::KeptVote;
use mesh_proto::StatusReply;
use tokio::time::{sleep, timeout};
use tracing::{debug, info, warn};

use crate::changes::Topic;
use crate::edges::{Clock, Power, SleepNotice, SleepNotices};
use crate::membership::Mesh;

/// logind waits 5 s by default.
const READY_WITHIN: Duration = Duration::from_secs(3);
/// Longer than any system waits for other programs. A machine that still runs by then did not sleep.
const SECONDS_UNTIL_CALLED_OFF: u32 = 40;
/// A second's sleep that takes this long was a suspend.
const SUSPEND: Duration = Duration::from_secs(3);
const SUBSCRIBES_AGAIN_AFTER: Duration = Duration::from_secs(60);

pub(crate) struct Sleep {
    lacks_notices: AtomicBool,
    mesh: Arc<Mesh>,
    clock: Arc<dyn Clock>,
}

impl Sleep {
    pub fn new(mesh: &Arc<Mesh>, clock: &Arc<dyn Clock>) -> Self {
        Self { lacks_notices: AtomicBool::new(false), mesh: mesh.clone(), clock: clock.clone() }
    }

    pub async fn run(self: Arc<Self>, power: Arc<dyn Power>) {
        // A node that works alone has nothing to pass on, and need not delay any sleep.
        let has_others = || (self.mesh.ledger().members().len() > 1).then_some(());
        loop {
            self.mesh.subscribe(&[Topic::Members]).until(has_others).await;
            let fault = match power.subscribe().await {
                Ok(notices) => {
                    self.lacks_notices.store(false, Ordering::Relaxed);
                    self.follow(&*notices).await;
                    "the connection to it ended".to_owned()
                }
                Err(error) => error.to_string(),
            };

            self.mesh.keep_successor_ready(false);
            if !self.lacks_notices.swap(true, Ordering::Relaxed) {
                info!(cause = fault, "the system gives no notice of sleep");
            }
            sleep(SUBSCRIBES_AGAIN_AFTER).await;
        }
    }

    pub fn describe(&self, status: &mut StatusReply) {
        if status.nodes.len() == 1 || status.leader.is_none() || status.voters != [status.node.as_str()] {
            return;
        }
        let plan = match (self.mesh.reason_to_keep_vote(), self.lacks_notices.load(Ordering::Relaxed)) {
            (Some(KeptVote::Anchor), _) => "keeps its vote, as an anchor",
            (Some(KeptVote::Setting), _) => "keeps its vote, by --keep-vote",
            (_, true) => "keeps its vote, as the system gives no notice of sleep; `meshctl down` passes it on",
            (Some(KeptVote::NobodyNeedsIt), false) => {
                "keeps its vote, until another machine has work under way and one can take it"
            }
            (None, false) => "passes on its vote first",
        };
        status.on_sleep = Some(plan.into());
    }

    /// Returns once no more notices will come.
    async fn follow(&self, notices: &dyn SleepNotices) {
        let mut changes = self.mesh.subscribe(&[Topic::Settings, Topic::Members]);
        loop {
            self.mesh.keep_successor_ready(true);
            let notice = tokio::select! {
                notice = notices.next() => notice,
                () = changes.changed() => continue,
            };
            match notice {
                Some(SleepNotice::Sleep) => self.go_to_sleep(notices).await,
                Some(SleepNotice::Wake) => {}
                None => return,
            }

            self.mesh.wake();
            if let Err(error) = notices.delay_next_sleep().await {
                warn!(%error, "the system will not wait for this node before its next sleep");
            }
        }
    }

    /// Returns once the machine is awake again, whether or not the system says so.
    async fn go_to_sleep(&self, notices: &dyn SleepNotices) {
        let prepare = async {
            if timeout(READY_WITHIN, self.mesh.prepare_for_sleep()).await.is_err() {
                info!("the machine sleeps before the hand-over has ended");
            }
            notices.allow_sleep();
        };
        let until_woken = async {
            while notices.next().await == Some(SleepNotice::Sleep) {
                debug!("a notice of sleep was repeated");
            }
        };

        // In this order, a notice that comes only after the sleep is passed over.
        tokio::select! {
            biased;
            () = until_woken => {}
            () = self.until_resumed() => {}
            () = async { prepare.await; std::future::pending().await } => {}
        }
        notices.allow_sleep();
    }

    /// Timers stand still during a suspend, and the clock does not.
    async fn until_resumed(&self) {
        for _ in 0..SECONDS_UNTIL_CALLED_OFF {
            let before = self.clock.now();
            sleep(Duration::from_secs(1)).await;
            if self.clock.now().since(before) >= SUSPEND {
                return;
            }
        }
    }
}
