//! One target with its stored outbox, and the task that delivers to it. Each has its own, so none holds up another.

use std::collections::BTreeMap;
use std::sync::{Arc, Once};

use mesh_core::notification::{Message, Next, Notification, Outbox, Target};
use mesh_core::text::count;
use mesh_ledger::Write;
use mesh_proto::{NotifyTarget, StatusReply};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tracing::{debug, info, warn};

use super::{command, webhook};
use crate::Result;
use crate::edges::Clock;
use crate::store::{Collection, Store};

/// Each undelivered notification, under `TARGET/NUMBER`.
const OUTBOXES: Collection = Collection("notify-outbox");
/// `status` warns of a target after so many failures in a row.
const FAILURES_FLAGGED: u32 = 3;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct TargetSettings {
    /// Names its outbox.
    pub id: u64,
    pub target: Target,
    /// Where a command runs.
    pub folder: String,
    /// `PATH`, as a command's author had it.
    pub path: String,
}

pub(super) struct Destination {
    state: Mutex<State>,
    posted: Notify,
    started: Once,
    /// Cancelled once the target is removed, or the node stops.
    ended: CancellationToken,
    store: Arc<Store>,
    clock: Arc<dyn Clock>,
}

struct State {
    settings: TargetSettings,
    outbox: Outbox,
    /// Why the latest delivery failed. It never quotes the target.
    error: Option<String>,
}

impl Destination {
    pub fn new(
        settings: TargetSettings,
        store: &Arc<Store>,
        clock: &Arc<dyn Clock>,
        stopping: &CancellationToken,
    ) -> Arc<Self> {
        Arc::new(Self {
            state: Mutex::new(State { settings, outbox: Outbox::default(), error: None }),
            posted: Notify::new(),
            started: Once::new(),
            ended: stopping.child_token(),
            store: store.clone(),
            clock: clock.clone(),
        })
    }

    pub fn load_all(
        targets: Vec<TargetSettings>,
        store: &Arc<Store>,
        clock: &Arc<dyn Clock>,
        stopping: &CancellationToken,
    ) -> Result<Vec<Arc<Self>>> {
        let stored: BTreeMap<String, Notification> = store.load(OUTBOXES)?;
        let load = |settings: TargetSettings| {
            let prefix = format!("{}/", settings.id);
            let number_in = |name: &str| name.strip_prefix(&prefix)?.parse().ok();
            let waiting = stored.iter().filter_map(|(name, stored)| Some((number_in(name)?, stored.clone())));

            let destination = Self::new(settings, store, clock, stopping);
            destination.state.lock().outbox = Outbox::restore(waiting.collect());
            destination
        };
        Ok(targets.into_iter().map(load).collect())
    }

    pub fn settings(&self) -> TargetSettings {
        self.state.lock().settings.clone()
    }

    /// For a target that is given again. If it has been failing, it is tried at once.
    pub fn renewed(self: Arc<Self>, settings: TargetSettings) -> Arc<Self> {
        {
            let mut state = self.state.lock();
            state.settings = TargetSettings { id: state.settings.id, ..settings };
            state.outbox.retry_now();
        }
        self.posted.notify_one();
        self
    }

    /// Ends its deliveries, and returns the writes that erase its outbox.
    pub fn remove(&self) -> Vec<Write> {
        self.ended.cancel();
        let mut state = self.state.lock();
        let outbox = std::mem::take(&mut state.outbox);
        outbox.waiting().keys().map(|number| state.write_of(*number)).collect()
    }

    /// Adds `news` to every outbox, and stages that together with `told`.
    pub fn post_to_all(destinations: &[Arc<Self>], news: &[Notification], told: Write, store: &Store) {
        // The locks are kept until the writes are staged, or a quick delivery's deletion could come before its put.
        let mut states: Vec<_> = destinations.iter().map(|destination| destination.state.lock()).collect();
        let mut writes = vec![told];
        for state in &mut states {
            for notification in news {
                let changed = state.outbox.push(notification.clone());
                writes.extend(changed.into_iter().map(|number| state.write_of(number)));
            }
        }
        store.stage(writes);
        drop(states);

        destinations.iter().for_each(|destination| destination.posted.notify_one());
    }

    pub fn start_once(self: &Arc<Self>, tasks: &TaskTracker) {
        self.started.call_once(|| drop(tasks.spawn(self.clone().keep_delivering())));
    }

    pub fn describe(&self, status: &mut StatusReply) {
        let state = self.state.lock();
        let target = state.settings.target.to_string();
        let pending = state.outbox.waiting().len();
        if let Some(error) = state.error.as_ref().filter(|_| state.outbox.failures() >= FAILURES_FLAGGED) {
            status.warnings.push(format!(
                "notify target {}, {target}, keeps failing, and has yet to get {}: {error}; mend it, or run `meshctl up --notify` anew",
                status.notify.len() + 1,
                count(pending, "notification"),
            ));
        }
        status.notify.push(NotifyTarget { target, pending: pending as u32, error: state.error.clone() });
    }

    /// A delivery that is under way is never cancelled, since nobody would know whether it had arrived.
    async fn keep_delivering(self: Arc<Self>) {
        while !self.ended.is_cancelled() {
            let next = self.state.lock().outbox.next(self.clock.now(), self.clock.wall_time());
            let posted = self.ended.run_until_cancelled(self.posted.notified());
            match next {
                Next::Idle => drop(posted.await),
                Next::Wait(span) => drop(tokio::time::timeout(span, posted).await),
                Next::Send { message, numbers } => {
                    self.flush().await;
                    let result = self.send(message).await;
                    self.note_result(&numbers, result);
                    self.flush().await;
                }
            }
        }
    }

    async fn send(&self, message: Message) -> Result<(), String> {
        let TargetSettings { target, folder, path, .. } = self.settings();
        match target {
            Target::Webhook { url, format } => webhook::post(url, format, message).await,
            Target::Command(line) => command::run(&line, &folder, &path, self.store.storage().home(), &message).await,
        }
    }

    fn note_result(&self, numbers: &[u64], result: Result<(), String>) {
        let mut state = self.state.lock();
        let kind = state.settings.target.to_string();
        match &result {
            Ok(()) => {
                info!(to = kind, notifications = numbers.len(), "a message was delivered");
                state.outbox.note_delivery(numbers, self.clock.now());
                self.store.stage(numbers.iter().map(|number| state.write_of(*number)));
            }
            Err(error) => {
                // One line says it all for a target that fails in the same way all night.
                if state.error.as_ref() != Some(error) {
                    warn!(to = kind, error, "a message was not delivered, and is tried again");
                }
                state.outbox.note_failure(self.clock.now());
            }
        }
        state.error = result.err();
    }

    /// A full disk must not keep a person from being told.
    async fn flush(&self) {
        if let Err(problem) = self.store.flush().await {
            debug!(%problem, "the outbox is not stored yet");
        }
    }
}

impl State {
    /// The write that makes the store agree with the outbox about `number`.
    fn write_of(&self, number: u64) -> Write {
        OUTBOXES.set(&format!("{}/{number}", self.settings.id), self.outbox.waiting().get(&number))
    }
}
