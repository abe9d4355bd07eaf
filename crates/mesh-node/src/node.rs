//! Builds the parts from the bottom up, starts their tasks, and stops them. It decides nothing.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use crate::Result;
use crate::admin::Admin;
use crate::awake::Awake;
use crate::changes::Changes;
use crate::claims::Claims;
use crate::diagnosis::Diagnosis;
use crate::edges::Edges;
use crate::footprints::Footprints;
use crate::hooks::Hooks;
use crate::inbox::Inbox;
use crate::journal::Journal;
use crate::landed_numbers::mark_landed_numbers;
use crate::landings::Landings;
use crate::local_claims::LocalClaims;
use crate::mail::Mail;
use crate::membership::{self, Foundation, Membership};
use crate::metrics::Metrics;
use crate::notifier::Notifier;
use crate::nudges::Nudges;
use crate::numbers::Numbers;
use crate::overlaps::OverlapNotices;
use crate::queries::Queries;
use crate::reaper::Reaper;
use crate::recorder::Recorder;
use crate::records::Records;
use crate::runs::Runs;
use crate::sessions::Sessions;
use crate::shared_paths::gossip_shared_paths;
use crate::sleep::Sleep;
use crate::store::Store;
use crate::tasks::{Sightings, Supervisors, Tasks};
use crate::watchdog::{Duties, InstalledHooks, Timesheet};

/// The parts that answer requests. [`crate::service`] shows which answers what.
pub(crate) struct Node {
    pub admin: Admin,
    pub claims: Arc<Claims>,
    pub diagnosis: Diagnosis,
    pub duties: Arc<Duties>,
    pub hooks: Hooks,
    pub landings: Arc<Landings>,
    pub mail: Arc<Mail>,
    pub membership: Arc<Membership>,
    pub nudges: Arc<Nudges>,
    pub numbers: Arc<Numbers>,
    pub queries: Arc<Queries>,
    pub sessions: Arc<Sessions>,
    pub supervisors: Arc<Supervisors>,
    pub tasks: Tasks,
    pub timesheet: Arc<Timesheet>,
    /// Cancelled to stop the node. It ends every part's task, after which [`Self::stop`] must be called.
    pub stopping: CancellationToken,
    notifier: Arc<Notifier>,
    records: Arc<Records>,
    store: Arc<Store>,
}

impl Node {
    /// Starts the node that `edges.storage` holds, with `new_settings` applied to its stored ones.
    pub async fn start(edges: Edges, new_settings: &mesh_proto::Settings) -> Result<Arc<Self>> {
        let Edges { clock, processes, storage, network, checkouts, power, inhibitor, machine } = edges;
        let stopping = CancellationToken::new();

        let changes = Arc::new(Changes::new(clock.clone()));
        let store = Arc::new(Store::start(storage, clock.clone()));
        let runs = Arc::new(Runs::new(clock.clone(), processes.clone()));
        let (me, incarnation) = membership::identify_node(&store, &*clock).await?;
        let records = Arc::new(Records::load(me, incarnation, &store, &changes)?);
        let inbox = Arc::new(Inbox::load(&store, &clock, &changes)?);
        let journal = Arc::new(Journal::load(&store, &clock, &changes, &records, &inbox)?);

        let foundation = Foundation {
            changes,
            clock: clock.clone(),
            journal: journal.clone(),
            machine,
            network,
            records: records.clone(),
            runs: runs.clone(),
            stopping: stopping.clone(),
            store: store.clone(),
        };
        let membership = Arc::new(Membership::open(foundation).await?);
        let mesh = membership.mesh();

        let recorder = Recorder::new(mesh, &records, &clock);
        let footprints = Arc::new(Footprints::load(mesh, &records, &store, &clock, &checkouts)?);
        let local_claims = Arc::new(LocalClaims::load(mesh, &records, &store, &stopping)?);
        let sessions = Sessions::load(mesh, &records, &store, &clock, &processes, &local_claims, &footprints)?;
        let sessions = Arc::new(sessions);

        let claims = Arc::new(Claims::new(mesh, &sessions, &local_claims, &runs, &clock, &processes, &stopping));
        let landings = Arc::new(Landings::new(mesh, &records, &sessions, &clock));
        let mail = Arc::new(Mail::new(mesh, &records, &inbox, &sessions, &clock));
        let numbers = Arc::new(Numbers::new(mesh, &records, &store, &sessions, &footprints, &clock));
        let overlap_notices = OverlapNotices::new(mesh, &footprints, &sessions, &clock);
        let queries = Arc::new(Queries::new(mesh, &journal, &sessions, &footprints));
        let reaper = Reaper::new(mesh, &sessions, &local_claims, &runs, &clock, &processes);

        let hooks = Hooks::load(mesh, &store, &inbox, &sessions, &footprints, &queries, &clock)?;
        let nudges = Arc::new(Nudges::new(mesh, &records, &sessions, &mail, &clock));

        let tasks = Tasks::new(mesh, &sessions, &local_claims, &mail, &nudges, &clock, &processes);
        let sightings = Sightings::load(mesh, &store, &footprints, &clock, &processes, &checkouts);
        let supervisors = Arc::new(Supervisors::new(mesh, &records, &clock, &processes));
        let duties = Arc::new(Duties::load(mesh, &records, &store, &sessions, &mail, &nudges, &clock)?);
        let timesheet = Arc::new(Timesheet::new(mesh, &records, &nudges, &clock));
        let installed_hooks = Arc::new(InstalledHooks::new(&records, &checkouts, &clock));
        let notifier = Arc::new(Notifier::load(mesh, &store, &clock, &stopping)?);
        let awake = Arc::new(Awake::new(mesh));
        let sleep = Arc::new(Sleep::new(mesh, &clock));

        let admin = Admin::new(&membership, &mail, hooks.activity(), &notifier, &awake, &sleep, Metrics::new(mesh));
        let diagnosis = Diagnosis::new(mesh, &footprints, &installed_hooks);

        // Every part has subscribed by now, so none misses what the first peer sends.
        admin.start(new_settings).await?;
        local_claims.release_left_in_flight().await?;

        spawn(&stopping, records.clone().keep_copies_saved());
        spawn(&stopping, membership.clone().watch_for_pauses());
        spawn(&stopping, recorder.run());
        spawn(&stopping, gossip_shared_paths(mesh.clone(), records.clone(), footprints.clone()));
        spawn(&stopping, mark_landed_numbers(mesh.clone(), footprints.clone(), checkouts.clone()));
        spawn(&stopping, footprints.run());
        spawn(&stopping, overlap_notices.run());
        spawn(&stopping, reaper.run());
        spawn(&stopping, claims.clone().run());
        spawn(&stopping, landings.clone().run());
        spawn(&stopping, mail.clone().run());
        spawn(&stopping, numbers.clone().run());
        spawn(&stopping, nudges.clone().run());
        spawn(&stopping, sightings.run());
        spawn(&stopping, supervisors.clone().run());
        spawn(&stopping, duties.clone().run());
        spawn(&stopping, timesheet.clone().run());
        spawn(&stopping, installed_hooks.run());
        spawn(&stopping, notifier.clone().run());
        spawn(&stopping, sleep.run(power));
        if let Some(inhibitor) = inhibitor {
            spawn(&stopping, awake.run(inhibitor));
        }

        Ok(Arc::new(Self {
            admin,
            claims,
            diagnosis,
            duties,
            hooks,
            landings,
            mail,
            membership,
            nudges,
            numbers,
            queries,
            sessions,
            supervisors,
            tasks,
            timesheet,
            stopping,
            notifier,
            records,
            store,
        }))
    }

    /// Hands over the lead, takes leave of the peers, and stores what was staged.
    pub async fn stop(&self) {
        self.stopping.cancel();
        self.membership.stop().await;
        self.notifier.finish_deliveries().await;

        self.records.clone().save_copies().await;
        if let Err(problem) = self.store.flush().await {
            tracing::warn!(%problem, "the last changes were not stored");
        }
    }
}

fn spawn(stopping: &CancellationToken, task: impl Future<Output = ()> + Send + 'static) {
    tokio::spawn(stopping.clone().run_until_cancelled_owned(task));
}
