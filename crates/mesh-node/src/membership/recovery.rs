//! Backups, and starting a new epoch when a majority is gone for good.

use std::sync::Arc;
use std::time::Duration;

use mesh_core::ledger::{Ledger, RecoverySources, Survivor};
use mesh_core::problem::{Code, Problem};
use mesh_ledger::Replicated;
use mesh_proto::{BackupReply, RecoverRequest};

use super::importing::dropped_warning;
use super::incarnation::Incarnation;
use super::settings::Settings;
use super::{Membership, backups};
use crate::{Result, random};

const TIMEOUT: Duration = Duration::from_secs(3);

impl Membership {
    pub async fn backup(&self) -> BackupReply {
        let confirming = async {
            self.mesh.import_pending(TIMEOUT).await?;
            self.mesh.sync(TIMEOUT).await
        };
        let confirmed = confirming.await.inspect_err(|problem| tracing::debug!(%problem, "a backup is unconfirmed"));
        BackupReply { backup: backups::encode(&self.mesh.ledger()), confirmed: confirmed.is_ok() }
    }

    /// Returns the warnings for its user.
    pub async fn recover(self: &Arc<Self>, request: RecoverRequest) -> Result<Vec<String>> {
        let highest_level = self.base.machine.highest_level;
        let backup = request.backup.as_deref().map(|file| backups::decode(file, highest_level)).transpose()?;
        if !request.force {
            self.check_recovery_is_needed(backup.is_some()).await?;
        }

        let too_old = self.members_below(highest_level);
        let mut warnings = Vec::from_iter(self.begin_epoch(backup.as_ref()).await?);
        if !too_old.is_empty() {
            warnings.push(format!("upgrade meshctl on {} before they join again", too_old.join(", ")));
        }
        Ok(warnings)
    }

    async fn check_recovery_is_needed(&self, has_backup: bool) -> Result<()> {
        let incarnation = self.mesh.incarnation();
        if let Some(exclusion) = incarnation.exclusion().filter(|exclusion| exclusion.is_still_listed()) {
            let cause = exclusion.problem();
            let message = format!("nothing was changed, as a recovery here would shut out the others: {cause}");
            let hint = format!("{}; to recover anyway, add --force", cause.hint);
            return Err(Problem::of(Code::HasLeader, message, hint));
        }

        // A node that is alone always has a leader, and may still want its backup.
        let restores_alone = has_backup && incarnation.is_alone();
        if !restores_alone && self.mesh.sync(TIMEOUT).await.is_ok() {
            let hint = "drop lost machines with `meshctl nodes remove NAME`; to go on anyway, add --force";
            return Err(Problem::of(Code::HasLeader, "the mesh still has a leader, and needs no recovery", hint));
        }
        Ok(())
    }

    /// Returns a warning if anything is dropped.
    async fn begin_epoch(self: &Arc<Self>, backup: Option<&Ledger>) -> Result<Option<String>> {
        let _reconfiguring = self.reconfiguration.lock().await;
        let settings = Settings { ephemeral: false, exclusion: None, ..self.mesh.settings() };
        let survivor = Survivor {
            node: self.mesh.me(),
            profile: self.profile(&settings, random::id()),
            origin: random::number(),
            at: self.base.clock.wall_time(),
        };
        let unentered = self.mesh.incarnation().import.remainder().await;

        let mut voided = Vec::new();
        let mut dropped = Vec::new();
        let mut former = None;
        let new_ledger = |old: &Incarnation| {
            let local = old.whole_ledger()?;
            #[cfg(test)]
            let local =
                backup.filter(|_| crate::planted::Bug::RestoreGoesBackInTime.is_planted()).cloned().unwrap_or(local);
            let recovery = RecoverySources { local: &local, backup, unentered: &unentered }.recover(&survivor);
            if !recovery.dropped.is_empty() {
                former = backups::save_former(self.base.store.storage(), &local)?;
            }
            voided = recovery.untold;
            dropped = recovery.dropped;
            Ok(Replicated::start_from(&recovery.ledger, survivor.profile.raft_id, None))
        };
        self.restart(settings, new_ledger).await?;

        for claim in &voided {
            self.record_claim_lost(claim, "was voided by a recovery");
        }
        self.mesh.record_dropped(&dropped);
        Ok(dropped_warning(&dropped, former.as_deref()))
    }
}
