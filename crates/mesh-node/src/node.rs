//! Everything that a node keeps for as long as its process runs, and the view of it all.

use std::sync::Arc;
use std::time::Duration;

use mesh_core::board::{Board, Contact};
use mesh_core::bulletin::Record;
use mesh_core::claim::Owner;
use mesh_core::event::Event;
use mesh_core::ids::NodeId;
use mesh_core::level::{self, Announcement};
use mesh_net::Sockets;
use mesh_os::Home;
use mesh_proto::views::Viewer;
use parking_lot::{Mutex, RwLock};
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::claims::Unanswered;
use crate::footprints::Footprints;
use crate::journal::Journal;
use crate::life::{Life, next_incarnation};
use crate::mail::Inbox;
use crate::metrics::Exporter;
use crate::records::Records;
use crate::sessions::Sessions;
use crate::store::{Settings, Store};
use crate::{Result, mail, numbers, observer, sweep, tasks, watchdog};

/// Time alone changes what the board says, so nobody waits for a change longer than this before looking again.
const LOOK_AGAIN: Duration = Duration::from_millis(250);

pub type Lens = fn(Contact) -> Contact;

pub struct Node {
    pub store: Arc<Store>,
    pub settings: Mutex<Settings>,
    pub records: Arc<Records>,
    pub journal: Arc<Journal>,
    pub sessions: Sessions,
    pub inbox: Inbox,
    pub unanswered: Unanswered,
    pub footprints: Footprints,
    pub watchdog: watchdog::Watchdog,
    pub life: RwLock<Arc<Life>>,
    pub sockets: Mutex<Option<Arc<Sockets>>>,
    pub exporter: Mutex<Option<Exporter>>,
    /// Held while the settings, the port or the life change.
    pub turning: tokio::sync::Mutex<()>,
    /// Held from reading this node's own claims or numbers until a change to them is stored.
    pub amending: tokio::sync::Mutex<()>,
    /// Changes each time that this node leaves a mesh.
    pub departures: watch::Sender<()>,
    pub stopping: CancellationToken,
}

impl Node {
    pub async fn start(home: &Home, changes: &mesh_proto::Settings) -> Result<Arc<Self>> {
        let store = Arc::new(Store::open(home)?);
        let settings: Settings =
            store.meta(Settings::STORED)?.ok_or_else(|| store.unreadable("it holds no settings"))?;
        let (me, incarnation) = (settings.identity()?.id(), next_incarnation(&store).await?);
        let (records, record_changes) = Records::load(store.clone(), me, incarnation)?;
        let (records, journal) = (Arc::new(records), Arc::new(Journal::load(store.clone())?));
        let life = Life::open(&store, &settings, records.clone(), journal.clone()).await?;
        let (footprints, surveys) = Footprints::load(&store, home)?;
        let node = Arc::new(Self {
            sessions: Sessions::load(&store)?,
            inbox: Inbox::load(store.clone())?,
            footprints,
            unanswered: Unanswered::load(&store)?,
            watchdog: watchdog::Watchdog::load(&store)?,
            store,
            settings: settings.into(),
            records,
            journal,
            life: Arc::new(life).into(),
            sockets: Mutex::default(),
            exporter: Mutex::default(),
            turning: tokio::sync::Mutex::default(),
            amending: tokio::sync::Mutex::default(),
            departures: watch::Sender::new(()),
            stopping: CancellationToken::new(),
        });
        let announcement = Announcement { version: env!("CARGO_PKG_VERSION"), level: level::HIGHEST };
        node.records.put(Record::Version(announcement.encode()));
        node.begin(changes).await?;
        node.spawn(observer::watch_records(node.clone(), record_changes));
        node.spawn(node.clone().take_surveys(surveys));
        node.spawn(sweep::keep(node.clone()));
        node.spawn(mail::keep_delivering(node.clone()));
        node.spawn(tasks::keep_sighting(node.clone()));
        node.spawn(watchdog::keep(node.clone()));
        node.spawn(numbers::keep_confirming(node.clone()));
        Ok(node)
    }

    pub async fn stop(&self) {
        let _turn = self.turning.lock().await;
        let life = self.life();
        life.ledger.hand_over().await;
        life.end(true).await;
        self.copy_events(&life);
        self.records.checkpoint();
        if let Err(problem) = self.store.commit(Vec::new()).await {
            tracing::warn!("{problem}");
        }
    }

    /// Runs `task` until the node stops.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.stopping.clone().run_until_cancelled_owned(task));
    }

    pub fn life(&self) -> Arc<Life> {
        self.life.read().clone()
    }

    pub fn settings(&self) -> Settings {
        self.settings.lock().clone()
    }

    /// Looks at the board as `caller` sees it. `look` must not write any record.
    pub fn view<T>(&self, caller: Option<&Owner>, look: impl FnOnce(&Viewer<'_>) -> T) -> T {
        self.view_through(|contact| contact, caller, look)
    }

    /// The same, with what is known of each member's reachability passed through `lens`.
    pub fn view_through<T>(&self, lens: Lens, caller: Option<&Owner>, look: impl FnOnce(&Viewer<'_>) -> T) -> T {
        let life = self.life();
        let takes_part = life.shutout().is_none();
        let (leader, is_current) =
            (life.ledger.leader().filter(|_| takes_part), takes_part && life.ledger.is_current());
        let members: Vec<_> = life.ledger.ledger().members().keys().copied().collect();
        let lagging = self.records.gossip().lagging(&members);
        let contact = |node: &NodeId| match life.wire.contact(node) {
            Contact::Current if lagging.contains(node) => Contact::Behind,
            contact => lens(contact),
        };
        life.ledger.read(|ledger, holdings| {
            let (bulletin, now) = (&*self.records.bulletin(), mesh_os::now());
            let board = Board {
                me: life.me,
                ledger,
                bulletin,
                holdings,
                contact: &contact,
                ledger_is_current: is_current,
                now,
            };
            look(&Viewer { board, caller, leader, wall_time: mesh_os::wall_time() })
        })
    }

    /// Waits until `found` gives something.
    pub async fn until<T>(&self, mut found: impl FnMut() -> Option<T>) -> T {
        let mut changed = self.journal.changed.subscribe();
        loop {
            if let Some(found) = found() {
                return found;
            }
            drop(timeout(LOOK_AGAIN, changed.changed()).await);
        }
    }

    /// Waits at most `patience` for `condition`, and returns whether it came true.
    pub async fn within(&self, patience: Duration, mut condition: impl FnMut() -> bool) -> bool {
        timeout(patience, self.until(|| condition().then_some(()))).await.is_ok()
    }

    /// Records an event of this node's own, and tells its session if it must be told.
    pub fn record(&self, event: Event) {
        let node = event.session.as_ref().map(|session| self.life().ledger.ledger().node_name(&session.node));
        self.tell(&event);
        self.journal.record(event, node);
    }

    pub fn copy_events(&self, life: &Life) {
        let told = self.journal.copy_from(&life.ledger.ledger());
        told.iter().for_each(|event| self.tell(event));
    }

    fn tell(&self, event: &Event) {
        if let Some(session) = event.session.as_ref().filter(|session| event.tell && session.node == self.records.me())
        {
            self.inbox.notify(session, &event.text);
        }
    }
}
