//! Starting a new epoch when a majority is gone for good.

use std::sync::Arc;
use std::time::Duration;

use mesh_core::event::Event;
use mesh_core::ledger::{Remains, Survivor};
use mesh_core::level;
use mesh_core::problem::Problem;
use mesh_ledger::Replicated;
use mesh_proto::{BackupReply, RecoverRequest, StatusReply};

use super::carrying::dropped_warning;
use super::{backups, new_raft_id};
use crate::Result;
use crate::life::Life;
use crate::node::Node;
use crate::store::Settings;

const PATIENCE: Duration = Duration::from_secs(3);

impl Node {
    pub async fn backup(&self) -> Result<BackupReply> {
        let is_whole = self.enter_carry(PATIENCE).await.is_ok();
        let confirmed = is_whole && self.sync(PATIENCE).await.is_ok();
        Ok(BackupReply { backup: backups::pack(&self.life().ledger.ledger()), confirmed })
    }

    pub async fn recover(self: Arc<Self>, request: RecoverRequest) -> Result<StatusReply> {
        let backup = request.backup.as_deref().map(backups::unpack).transpose()?;
        if let Some(shutout) = self.life().shutout().filter(|shutout| shutout.is_still_listed() && !request.force) {
            let cause = shutout.problem();
            let message = format!("nothing was changed, as a recovery here would shut out the others: {cause}");
            return Err(Problem::new("has_leader", message, format!("{}; to recover anyway, add --force", cause.hint)));
        }
        let is_needless = backup.is_none() || !self.life().is_alone();
        if !request.force && is_needless && self.sync(PATIENCE).await.is_ok() {
            let hint = "drop lost machines with `meshctl nodes remove NAME`; to go on anyway, add --force";
            return Err(Problem::new("has_leader", "the mesh still has a leader, and needs no recovery", hint));
        }

        let too_old = self.members_below(level::HIGHEST);
        let turn = self.turning.lock().await;
        let settings = Settings { ephemeral: false, shutout: None, ..self.settings() };
        let survivor = Survivor {
            node: self.life().me,
            profile: self.profile(&settings, new_raft_id()),
            origin: rand::random(),
            at: mesh_os::wall_time(),
        };
        let unentered = self.life().unentered().await.unwrap_or_default();
        let (mut untold, mut dropped, mut former) = (Vec::new(), Vec::new(), None);
        let writes = |old: &Life| {
            let local = self.whole_ledger(old)?;
            let recovery = Remains { local: &local, backup: backup.as_ref(), unentered: &unentered }.recover(&survivor);
            if !recovery.dropped.is_empty() {
                former = backups::keep_former(&self.store, &local)?;
            }
            (untold, dropped) = (recovery.untold, recovery.dropped);
            Ok(Replicated::start_from(&recovery.ledger, survivor.profile.raft_id, None))
        };
        self.turn(settings, writes).await?;
        drop(turn);

        for claim in &untold {
            self.record(Event::about_claim(survivor.at, "claim_lost", claim, "was voided by a recovery").told());
        }
        self.record_dropped(&dropped);
        let mut status = self.settled_status().await?;
        status.warnings.extend(dropped_warning(&dropped, former.as_deref()));
        if !too_old.is_empty() {
            status.warnings.push(format!("upgrade meshctl on {} before they join again", too_old.join(", ")));
        }
        Ok(status)
    }
}
