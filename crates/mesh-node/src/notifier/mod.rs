//! Tells a person what happens to unattended work anywhere in the mesh. The targets are stored on this node alone.
//!
//! What has been told and the notifications themselves are staged in one step, so a crash loses none. One that was
//! delivered just before a crash is delivered again.

mod command;
mod destination;
mod webhook;

use std::sync::Arc;
use std::time::Duration;

use mesh_core::notification::{Lookout, Target};
use mesh_proto::{NotifySettings, StatusReply};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tracing::debug;

use self::destination::{Destination, TargetSettings};
use crate::changes::Topic;
use crate::edges::Clock;
use crate::membership::Mesh;
use crate::store::{Collection, Store};
use crate::{Result, random};

/// The list of targets, under the name `ALL`.
const TARGETS: Collection = Collection("notify-targets");
/// What has been told, under the same name.
const TOLD: Collection = Collection("notify-told");
const ALL: &str = "all";

const ROUND: Duration = Duration::from_millis(250);
/// How long a node that stops waits for deliveries that are under way. It would repeat them at its next start.
const LAST_DELIVERIES_WITHIN: Duration = Duration::from_secs(2);

pub(crate) struct Notifier {
    /// `None` while there is no target. Held during each look at the board, and each change of targets.
    lookout: tokio::sync::Mutex<Option<Lookout>>,
    destinations: Mutex<Vec<Arc<Destination>>>,
    turned_on: Notify,
    deliveries: TaskTracker,
    mesh: Arc<Mesh>,
    store: Arc<Store>,
    clock: Arc<dyn Clock>,
    stopping: CancellationToken,
}

/// Targets that have been checked, and are yet to be applied.
pub(crate) struct NewTargets(Vec<TargetSettings>);

impl NewTargets {
    pub fn read(settings: &NotifySettings) -> Result<Self> {
        let NotifySettings { targets, folder, path } = settings;
        let with_settings =
            |target| TargetSettings { id: random::number(), target, folder: folder.clone(), path: path.clone() };
        Ok(Self(Target::parse_all(targets)?.into_iter().map(with_settings).collect()))
    }
}

impl Notifier {
    pub fn load(
        mesh: &Arc<Mesh>,
        store: &Arc<Store>,
        clock: &Arc<dyn Clock>,
        stopping: &CancellationToken,
    ) -> Result<Self> {
        let targets: Vec<TargetSettings> = store.load(TARGETS)?.remove(ALL).unwrap_or_default();
        let mut lookout = None;
        let mut destinations = Vec::new();
        if !targets.is_empty() {
            lookout = Some(Lookout::new(store.load(TOLD)?.remove(ALL).unwrap_or_default()));
            destinations = Destination::load_all(targets, store, clock, stopping)?;
        }

        Ok(Self {
            lookout: tokio::sync::Mutex::new(lookout),
            destinations: Mutex::new(destinations),
            turned_on: Notify::new(),
            deliveries: TaskTracker::new(),
            mesh: mesh.clone(),
            store: store.clone(),
            clock: clock.clone(),
            stopping: stopping.clone(),
        })
    }

    /// Replaces the targets. One that stays keeps what waits for it.
    pub async fn configure(&self, NewTargets(wanted): NewTargets) -> Result<()> {
        let mut lookout = self.lookout.lock().await;
        let mut earlier = self.destinations.lock().clone();
        let mut destinations = Vec::new();
        for settings in wanted {
            destinations.push(match earlier.iter().position(|kept| kept.settings().target == settings.target) {
                Some(position) => earlier.remove(position).renewed(settings),
                None => Destination::new(settings, &self.store, &self.clock, &self.stopping),
            });
        }

        let list: Vec<_> = destinations.iter().map(|destination| destination.settings()).collect();
        let mut writes = vec![TARGETS.put(ALL, &list)];
        writes.extend(earlier.iter().flat_map(|removed| removed.remove()));
        if destinations.is_empty() {
            *lookout = None;
            writes.push(TOLD.delete(ALL));
        } else {
            lookout.get_or_insert_with(|| Lookout::new(Default::default()));
        }
        self.store.stage(writes);
        *self.destinations.lock() = destinations;
        drop(lookout);

        // The first look comes before the answer, so that all that the caller does next is news.
        self.review().await;
        self.turned_on.notify_one();
        self.store.flush().await
    }

    pub async fn run(self: Arc<Self>) {
        let mut changes = self.mesh.subscribe(&[Topic::Ledger, Topic::Peers, Topic::Supervisors, Topic::Notices]);
        loop {
            let destinations = self.destinations.lock().clone();
            if destinations.is_empty() {
                self.turned_on.notified().await;
                continue;
            }
            for destination in destinations {
                destination.start_once(&self.deliveries);
            }

            let due = self.review().await;
            tokio::select! {
                () = changes.next_round(due, ROUND) => {}
                () = self.turned_on.notified() => {}
            }
        }
    }

    /// To be called once the node is stopping.
    pub async fn finish_deliveries(&self) {
        self.deliveries.close();
        if !self.deliveries.is_empty()
            && tokio::time::timeout(LAST_DELIVERIES_WITHIN, self.deliveries.wait()).await.is_err()
        {
            debug!("a notification was still on its way; the next start repeats it");
        }
    }

    pub fn describe(&self, status: &mut StatusReply) {
        for destination in self.destinations.lock().iter() {
            destination.describe(status);
        }
    }

    /// Puts the news into every outbox, and returns how soon to look again.
    async fn review(&self) -> Option<Duration> {
        let mut slot = self.lookout.lock().await;
        let mut lookout = slot.clone()?;

        // With thousands of tasks, a look would hold up one of the runtime's two threads.
        let snapshot = self.mesh.snapshot();
        let looking = tokio::task::spawn_blocking(move || {
            snapshot.view(None, |view| {
                let news = lookout.look(&view.board, view.wall_time);
                let due = lookout.due_in(view.board.now);
                (lookout, news, due)
            })
        });
        let (lookout, news, due) = looking.await.inspect_err(|error| debug!(%error, "a look was cut short")).ok()?;

        if slot.as_ref().map(Lookout::memory) != Some(lookout.memory()) {
            let destinations = self.destinations.lock().clone();
            Destination::post_to_all(&destinations, &news, TOLD.put(ALL, lookout.memory()), &self.store);
        }
        *slot = Some(lookout);
        due
    }
}
