//! This node's place in a mesh: its settings, its port, and each turn from one life to the next.

mod backups;
mod carrying;
pub mod door;
mod fleet;
mod joining;
mod keeping;
mod leaving;
mod raising;
mod recovery;
mod shutout;
mod standing;
mod status;

use std::sync::Arc;

use mesh_core::ids::RaftId;
use mesh_core::ledger::{Denial, Profile};
use mesh_core::problem::Problem;
use mesh_ledger::Write;
use mesh_net::Sockets;
use mesh_proto::StatusReply;

pub use self::carrying::Entered;
pub use self::shutout::Shutout;
pub use self::standing::ask_after_a_pause;
use crate::journal::Journal;
use crate::life::Life;
use crate::node::Node;
use crate::store::Settings;
use crate::{Result, observer, refusals};

pub fn new_raft_id() -> RaftId {
    rand::random_range(1..u64::MAX)
}

impl Node {
    /// Starts the first life of this process.
    pub async fn begin(self: &Arc<Self>, changes: &mesh_proto::Settings) -> Result<()> {
        let _turn = self.turning.lock().await;
        if !self.apply(changes, true).await? {
            self.activate(&self.life(), true);
        }
        // A port that has been taken since must not keep the node down. `status` tells of it.
        if let Err(problem) = self.export_metrics(self.settings().metrics).await {
            tracing::warn!("{problem}");
        }
        Ok(())
    }

    pub async fn configure(self: Arc<Self>, changes: mesh_proto::Settings) -> Result<StatusReply> {
        let turn = self.turning.lock().await;
        self.apply(&changes, false).await?;
        let exported = self.export_metrics(self.settings().metrics).await;
        if changes.metrics.is_some() {
            exported?;
        }
        drop(turn);
        self.settled_status().await
    }

    /// Stores `changes`, and returns whether they began a new life.
    async fn apply(self: &Arc<Self>, changes: &mesh_proto::Settings, is_first: bool) -> Result<bool> {
        let (old, life) = (self.settings(), self.life());
        let mut next = old.changed(changes)?;
        if next == old {
            return Ok(false);
        }
        if life.ledger.ledger().node_named(&next.name).is_some_and(|named| named != life.me) {
            return Err(refusals::denied(Denial::NameTaken));
        }
        let is_rekeyed = next.identity()?.id() != life.me;
        if !life.is_alone() && is_rekeyed {
            let message = "that certificate is for another key than the one by which the mesh knows this node";
            return Err(Problem::new("in_a_mesh", message, "run `meshctl leave` first"));
        }
        if !life.is_alone() {
            next.shutout = old.shutout;
        }
        if next.open {
            self.bind(&mut next)?;
        }
        let Settings { name, anchor, nudge, metrics, .. } = next.clone();
        let only_profile = next == Settings { name, anchor, nudge, metrics, ..old.clone() };
        if is_rekeyed {
            self.refound(next, true).await?;
        } else if is_first || only_profile || (!next.open && next.shutout == old.shutout) {
            self.remember(next).await?;
            // The first life was opened under the old settings, and has not begun.
            life.shutout.send_if_modified(|shutout| {
                is_first && std::mem::replace(shutout, self.settings().shutout) != *shutout
            });
            return Ok(false);
        } else {
            self.turn(next, |_| Ok(Vec::new())).await?;
        }
        Ok(true)
    }

    async fn remember(&self, settings: Settings) -> Result<()> {
        self.store.commit(vec![settings.write()]).await?;
        *self.settings.lock() = settings;
        self.journal.changed.send_replace(());
        Ok(())
    }

    /// The port that `settings` ask for, which they then remember.
    fn bind(&self, settings: &mut Settings) -> Result<Arc<Sockets>> {
        let (mut current, wanted) = (self.sockets.lock(), settings.bindable());
        if current.as_ref().is_none_or(|sockets| sockets.address != wanted[0]) {
            // The old address may stand in the way of the new one; the life that uses it has a handle of its own.
            *current = None;
            let bind = |address: &_| Sockets::bind(*address).map_err(|error| refusals::cannot_listen(*address, &error));
            let bound = wanted[1..].iter().fold(bind(&wanted[0]), |bound, address| bound.or_else(|_| bind(address)));
            *current = Some(Arc::new(bound?));
        }
        let sockets =
            current.clone().ok_or_else(|| refusals::cannot_listen(wanted[0], &std::io::ErrorKind::NotFound.into()))?;
        settings.port = Some(sockets.address.port());
        Ok(sockets)
    }

    fn profile(&self, settings: &Settings, raft_id: RaftId) -> Profile {
        let sockets = self.sockets.lock().clone();
        settings.profile(raft_id, sockets.map(|sockets| sockets.public_addresses()).unwrap_or_default())
    }

    /// Ends this life, stores `settings` and the `writes` drawn from it in one commit, and begins the next.
    async fn turn(
        self: &Arc<Self>,
        settings: Settings,
        writes: impl FnOnce(&Life) -> Result<Vec<Write>>,
    ) -> Result<()> {
        let old = self.life();
        old.end(false).await;
        self.copy_events(&old);
        let storing = async {
            let mut writes = writes(&old)?;
            let has_new_ledger = !writes.is_empty();
            writes.extend(has_new_ledger.then(Journal::erase_cursor));
            writes.push(settings.write());
            self.store.commit(writes).await?;
            if has_new_ledger {
                self.journal.forget_cursor();
            }
            Ok(())
        };
        let stored = storing.await;
        // A commit that failed may be there all the same, and the settings must go with the ledger that is.
        let stored_settings = match stored {
            Ok(()) => Some(settings),
            Err(_) => self.store.meta(Settings::STORED).inspect_err(|_| self.stopping.cancel())?,
        };
        if let Some(settings) = stored_settings {
            *self.settings.lock() = settings;
        }
        let settings = self.settings();
        if !settings.open {
            *self.sockets.lock() = None;
        }
        // With no life the node could answer nothing, and the next command starts it afresh.
        let life = Life::open(&self.store, &settings, self.records.clone(), self.journal.clone()).await;
        let life = Arc::new(life.inspect_err(|_| self.stopping.cancel())?);
        *self.life.write() = life.clone();
        self.activate(&life, false);
        stored
    }

    fn activate(self: &Arc<Self>, life: &Arc<Life>, has_just_started: bool) {
        life.spawn(observer::watch_ledger(self.clone(), life.clone()));
        match life.shutout() {
            Some(Shutout::AwaitingFleet) => life.spawn(fleet::seek(self.clone(), life.clone())),
            Some(_) => life.ledger.renounce(),
            None => {
                if let Err(problem) = self.open_port(life) {
                    tracing::warn!("{problem}");
                }
                life.ledger.start_after(standing::ask_before_granting(self.clone(), life.clone(), has_just_started));
                life.spawn(keeping::keep_listed(self.clone(), life.clone()));
                life.spawn(standing::keep_asking_after_the_silent(life.clone()));
                life.spawn(standing::keep_noticing_pauses(life.clone()));
                life.spawn(raising::raise_when_due(self.clone(), life.clone()));
                life.spawn(shutout::halt_when_shut_out(self.clone(), life.clone()));
            }
        }
    }

    /// Does nothing on a node that has never invited or joined.
    fn open_port(&self, life: &Arc<Life>) -> Result<()> {
        let mut settings = self.settings();
        if settings.open && life.wire.network().is_none() {
            let sockets = self.bind(&mut settings)?;
            life.connect(&settings, &sockets)?;
            self.store.stage([settings.write()]);
            *self.settings.lock() = settings;
        }
        Ok(())
    }

    /// A run's lease belongs to the mesh that granted it.
    fn check_no_run(&self, doing: &str) -> Result<()> {
        let run = self.view(None, |view| {
            let mut claims = view.board.local_claims().map(|listed| listed.claim);
            claims.find(|claim| claim.run.is_some_and(|warden| !mesh_os::process::group_is_gone(&warden))).cloned()
        });
        run.map_or(Ok(()), |run| {
            let message =
                format!("a run holds {} (claim {}), so this node cannot {doing}", run.targets.summary(), run.id);
            Err(Problem::new("run_active", message, "try again once its command has ended"))
        })
    }
}
