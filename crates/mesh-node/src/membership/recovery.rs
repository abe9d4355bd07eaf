//! Backups, and starting a new epoch when a majority is gone for good.

use std::sync::Arc;
use std::time::Duration;

use mesh_core::codec;
use mesh_core::event::Event;
use mesh_core::ledger::{Carry, Ledger};
use mesh_core::problem::Problem;
use mesh_ledger::{FORMAT, Replicated};
use mesh_proto::{BackupReply, RecoverRequest, StatusReply};
use ring::digest::{SHA256, SHA256_OUTPUT_LEN, digest};

use super::new_raft_id;
use crate::Result;
use crate::node::Node;
use crate::store::Settings;

/// Then the format as four bytes, the SHA-256 of the rest, and the ledger.
const MAGIC: &[u8] = b"meshctl backup\n";
const PATIENCE: Duration = Duration::from_secs(3);

fn pack(ledger: &Ledger) -> Vec<u8> {
    let body = codec::encode(ledger);
    [MAGIC, &FORMAT.to_be_bytes(), digest(&SHA256, &body).as_ref(), &body].concat()
}

fn unpack(file: &[u8]) -> Result<Ledger> {
    let bad =
        |cause: &str| Problem::new("bad_backup", cause, "name a file that `meshctl backup` wrote, copied unchanged");
    let rest = file.strip_prefix(MAGIC).ok_or_else(|| bad("that is not a meshctl backup"))?;
    let damaged = || bad("the backup is cut short or damaged");
    let (format, rest) = rest.split_first_chunk().ok_or_else(damaged)?;
    if u32::from_be_bytes(*format) > FORMAT {
        return Err(Problem::new("newer_format", "a newer meshctl wrote that backup", "install that version"));
    }
    let (checksum, body) = rest.split_first_chunk::<SHA256_OUTPUT_LEN>().ok_or_else(damaged)?;
    (digest(&SHA256, body).as_ref() == checksum).then(|| codec::decode(body).ok()).flatten().ok_or_else(damaged)
}

impl Node {
    pub async fn backup(&self) -> Result<BackupReply> {
        drop(self.enter_carry(PATIENCE).await);
        let confirmed = self.sync(PATIENCE).await.is_ok();
        Ok(BackupReply { backup: pack(&self.life().ledger.ledger()), confirmed })
    }

    pub async fn recover(self: Arc<Self>, request: RecoverRequest) -> Result<StatusReply> {
        let backup = request.backup.as_deref().map(unpack).transpose()?;
        let is_needless = backup.is_none() || !self.life().is_alone();
        if !request.force && is_needless && self.sync(PATIENCE).await.is_ok() {
            let hint = "drop lost machines with `meshctl nodes remove NAME`; to go on anyway, add --force";
            return Err(Problem::new("has_leader", "the mesh still has a leader, and needs no recovery", hint));
        }
        let turn = self.turning.lock().await;
        let settings = Settings { ephemeral: false, shutout: None, ..self.settings() };
        let (profile, now) = (self.profile(&settings, new_raft_id()), mesh_os::wall_time());
        let unentered = self.life().unentered().await.unwrap_or_default();
        let mut voided = Vec::new();
        let writes = |old: &crate::life::Life| {
            let local = old.ledger.ledger();
            let is_outrun = |backup: &&Ledger| backup.mesh() == local.mesh() && backup.applied() <= local.applied();
            let backup = backup.as_ref().filter(|backup| !is_outrun(backup));
            let base = backup.unwrap_or(&local);
            let epoch = base.mesh().epoch.max(local.mesh().epoch).saturating_add(1);
            let recovered = |from: &Ledger| from.recovered(epoch, old.me, profile.clone(), local.longest_ttl(), now);
            let mut ledger = recovered(base);
            ledger.absorb_numbers(local.numbers());
            ledger.absorb_numbers(&unentered.numbers);
            voided = local.carry(&old.me).claims;
            voided.retain(|ask| base.grants().get(&ask.claim.id).is_none());
            let own_tasks = backup.map(|_| recovered(&local).carry(&old.me).tasks).unwrap_or_default();
            let carry = Carry { tasks: [own_tasks, unentered.tasks.clone()].concat(), ..Carry::default() };
            Ok(Replicated::start_from(&ledger, profile.raft_id, Some(&carry).filter(|carry| !carry.tasks.is_empty())))
        };
        self.turn(settings, writes).await?;
        drop(turn);
        for ask in voided.iter().chain(&unentered.claims) {
            self.record(Event::about_claim(now, "claim_lost", &ask.claim, "was voided by a recovery").told());
        }
        self.settled_status().await
    }
}
