//! Changing settings, and replacing one incarnation with the next. All of it runs under the reconfiguration lock.

use std::collections::BTreeMap;
use std::sync::Arc;

use mesh_core::ids::NodeId;
use mesh_core::ledger::Denial;
use mesh_core::problem::{Code, Problem};
use mesh_core::session::Name;
use mesh_ledger::Write;

use super::Membership;
use super::exclusion::Exclusion;
use super::incarnation::Incarnation;
use super::leaving::ExclusiveClaims;
use super::settings::Settings;
use crate::changes::Topic;
use crate::journal::Journal;
use crate::{Result, refusals};

/// What a request for new settings amounts to.
enum SettingsChange {
    None,
    SameKey(Settings),
    /// A fleet's certificate brings a key of its own, and so a new mesh of one.
    NewKey(Settings),
}

/// Why an incarnation begins.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Occasion {
    /// The folder may have been replaced while no node ran.
    ProcessStart,
    Restart,
}

impl Membership {
    /// Begins the incarnation that [`Self::open`] loaded.
    pub(super) async fn start_with(self: &Arc<Self>, changes: &mesh_proto::Settings) -> Result<()> {
        let _reconfiguring = self.reconfiguration.lock().await;
        match self.check_settings(changes)? {
            SettingsChange::None => {}
            SettingsChange::SameKey(settings) => self.save_settings(settings).await?,
            SettingsChange::NewKey(settings) => {
                if let Some(exclusion) = self.mesh.settings().exclusion {
                    self.mesh.incarnation().start_excluded(exclusion);
                }
                return self.found_new_mesh(settings, ExclusiveClaims::Kept).await.map(drop);
            }
        }
        self.begin(self.mesh.incarnation(), Occasion::ProcessStart);
        Ok(())
    }

    pub async fn configure(self: &Arc<Self>, changes: &mesh_proto::Settings) -> Result<()> {
        let _reconfiguring = self.reconfiguration.lock().await;
        match self.check_settings(changes)? {
            SettingsChange::None => Ok(()),
            SettingsChange::NewKey(settings) => self.found_new_mesh(settings, ExclusiveClaims::Kept).await.map(drop),
            SettingsChange::SameKey(settings) if self.mesh.settings().need_restart_for(&settings) => {
                self.restart(settings, |_| Ok(Vec::new())).await
            }
            SettingsChange::SameKey(settings) => self.save_settings(settings).await,
        }
    }

    /// Refuses `changes` if they cannot work, and binds the port that they ask for.
    fn check_settings(&self, changes: &mesh_proto::Settings) -> Result<SettingsChange> {
        let incarnation = self.mesh.incarnation();
        let present = self.mesh.settings();
        let mut next = present.changed(changes)?;
        if next == present {
            return Ok(SettingsChange::None);
        }

        if incarnation.ledger.ledger().node_named(&next.name).is_some_and(|named| named != incarnation.me) {
            return Err(refusals::denied(Denial::NameTaken));
        }
        let has_new_key = next.identity()?.id() != incarnation.me;
        if !incarnation.is_alone() {
            if has_new_key {
                let message = "that certificate is for another key than the one by which the mesh knows this node";
                return Err(Problem::of(Code::InAMesh, message, "run `meshctl leave` first"));
            }
            // A member has no fleet to wait for.
            next.exclusion = present.exclusion;
        }
        if next.open {
            self.port.bind(&mut next)?;
        }
        Ok(if has_new_key { SettingsChange::NewKey(next) } else { SettingsChange::SameKey(next) })
    }

    pub(super) async fn save_settings(&self, settings: Settings) -> Result<()> {
        self.base.store.commit(vec![settings.write()]).await?;
        self.mesh.set_settings(settings);
        Ok(())
    }

    /// Ends the present incarnation, stores `settings` in one commit with the writes that `new_ledger` draws from it, and
    /// begins the next. With no writes the ledger stays. After an error the node goes on with whatever is stored.
    pub(super) async fn restart(
        self: &Arc<Self>,
        settings: Settings,
        new_ledger: impl FnOnce(&Incarnation) -> Result<Vec<Write>>,
    ) -> Result<()> {
        let old = self.mesh.incarnation();
        old.end(false).await;
        old.ledger.close().await;
        self.base.journal.copy_from(&old.ledger.ledger());

        let stored = match new_ledger(&old) {
            Ok(writes) => self.store_with_ledger(&settings, writes).await,
            Err(problem) => Err(problem),
        };
        // A commit that failed may be there all the same, and the settings must go with the ledger that is.
        let stored_settings = if stored.is_ok() { Ok(settings) } else { Settings::load(&self.base.store) };

        if let Err(problem) = self.reopen(stored_settings).await {
            // With no incarnation the node could answer nothing, and the next command starts it afresh.
            tracing::error!(%problem, "the ledger could not be opened again, so the node stops");
            self.base.stopping.cancel();
            return Err(problem);
        }
        stored
    }

    async fn store_with_ledger(&self, settings: &Settings, mut writes: Vec<Write>) -> Result<()> {
        let has_new_ledger = !writes.is_empty();
        writes.extend(has_new_ledger.then(Journal::erase_cursor));
        writes.push(settings.write());
        self.base.store.commit(writes).await?;
        if has_new_ledger {
            self.base.journal.forget_cursor();
        }
        Ok(())
    }

    async fn reopen(self: &Arc<Self>, settings: Result<Settings>) -> Result<()> {
        let settings = settings?;
        self.mesh.set_settings(settings.clone());
        if !settings.open {
            self.port.close();
        }
        let incarnation = Incarnation::open(&self.base, &settings).await?;
        self.begin(incarnation, Occasion::Restart);
        Ok(())
    }

    /// Makes `incarnation` the present one, and starts its tasks.
    fn begin(self: &Arc<Self>, incarnation: Arc<Incarnation>, occasion: Occasion) {
        if let Some(exclusion) = self.mesh.settings().exclusion {
            incarnation.start_excluded(exclusion);
        }
        self.mesh.set_incarnation(incarnation.clone());
        incarnation.spawn(follow_ledger(incarnation.clone()));

        match incarnation.exclusion() {
            None => self.take_part(&incarnation, occasion),
            Some(Exclusion::AwaitingFleet) => incarnation.spawn(self.clone().seek_fleet(incarnation.clone())),
            Some(exclusion) => {
                tracing::info!(?exclusion, "this node takes no part in its mesh");
                self.stop_all_commands(&incarnation);
            }
        }
    }

    fn take_part(self: &Arc<Self>, incarnation: &Arc<Incarnation>, occasion: Occasion) {
        if let Err(problem) = self.open_port(incarnation) {
            tracing::warn!(%problem, "the port is not open; the node keeps trying");
        }
        incarnation.ledger.start_after(self.clone().check_before_granting(incarnation.clone(), occasion));
        incarnation.spawn(push_own_records(incarnation.clone()));
        incarnation.spawn(incarnation.clone().ask_silent_members());
        incarnation.spawn(self.clone().keep_listing_true(incarnation.clone()));
        incarnation.spawn(self.clone().raise_when_due(incarnation.clone()));
        incarnation.spawn(self.clone().halt_when_excluded(incarnation.clone()));
    }

    /// Does nothing on a node that has never invited or joined.
    pub(super) fn open_port(&self, incarnation: &Arc<Incarnation>) -> Result<()> {
        let mut settings = self.mesh.settings();
        if settings.open && incarnation.peers.links().is_none() {
            let port = self.port.bind(&mut settings)?;
            incarnation.connect(&settings, &*port)?;
            self.base.store.stage([settings.write()]);
            self.mesh.set_settings(settings);
        }
        Ok(())
    }

    /// A run's lease belongs to the mesh that granted it.
    pub(super) fn check_no_run(&self, doing: &str) -> Result<()> {
        let run = self.mesh.board(|board| {
            let mut claims = board.local_claims().map(|listed| listed.claim);
            claims.find(|claim| self.base.runs.is_active(claim)).cloned()
        });
        let Some(run) = run else { return Ok(()) };
        let message = format!("a run holds {} (claim {}), so this node cannot {doing}", run.targets.summary(), run.id);
        Err(Problem::of(Code::RunActive, message, "try again once its command has ended"))
    }
}

/// Copies the ledger's events to the history, acts on its list of members, and then wakes whoever waits for it.
async fn follow_ledger(incarnation: Arc<Incarnation>) {
    let base = &incarnation.base;
    let mut changes = incarnation.ledger.changes();
    let mut members = BTreeMap::new();
    loop {
        let ledger = incarnation.ledger.snapshot().ledger;
        base.journal.copy_from(&ledger);
        if !ledger.members().keys().eq(members.keys()) {
            let listed = ledger.members().iter().map(|(node, member)| (*node, member.profile.name.clone())).collect();
            log_member_changes(&members, &listed);
            members = listed;
            base.records.keep_only(&members.keys().copied().collect());
            if let Some(links) = incarnation.peers.links() {
                links.members_changed();
            }
            if !members.contains_key(&incarnation.me) {
                incarnation.exclude(Exclusion::Removed);
            }
            base.changes.publish(Topic::Members);
        }
        // A snapshot that is kept makes the next entry copy the ledger.
        drop(ledger);

        base.changes.publish(Topic::Ledger);
        if changes.changed().await.is_err() {
            return;
        }
    }
}

/// Also gives the name that goes with each peer's key, which is all that the network's lines have.
fn log_member_changes(before: &BTreeMap<NodeId, Name>, after: &BTreeMap<NodeId, Name>) {
    for (node, name) in after.iter().filter(|(node, _)| !before.contains_key(node)) {
        tracing::info!(peer = %node, ?name, "a node is a member");
    }
    for (node, name) in before.iter().filter(|(node, _)| !after.contains_key(node)) {
        tracing::info!(peer = %node, ?name, "a node is no longer a member");
    }
}

async fn push_own_records(incarnation: Arc<Incarnation>) {
    let mut changes = incarnation.base.changes.subscribe(&[Topic::OwnRecords]);
    loop {
        if let Some(links) = incarnation.peers.links() {
            links.push();
        }
        changes.changed().await;
    }
}
