//! The file that holds a copy of the ledger.

use std::path::PathBuf;

use mesh_core::codec;
use mesh_core::ledger::Ledger;
use mesh_core::level::Level;
use mesh_core::problem::{Code, Problem};
use mesh_ledger::FORMAT;
use ring::digest::{SHA256, SHA256_OUTPUT_LEN, digest};

use crate::Result;
use crate::edges::Storage;

/// Then the format as four bytes, the SHA-256 of the rest, and the ledger.
const MAGIC: &[u8] = b"meshctl backup\n";

pub(super) fn encode(ledger: &Ledger) -> Vec<u8> {
    let body = codec::encode(ledger);
    [MAGIC, &FORMAT.to_be_bytes(), digest(&SHA256, &body).as_ref(), &body].concat()
}

pub(super) fn decode(file: &[u8], highest_level: Level) -> Result<Ledger> {
    let bad = |cause| Problem::of(Code::BadBackup, cause, "name a file that `meshctl backup` wrote, copied unchanged");
    let damaged = || bad("the backup is cut short or damaged");
    let newer = || Problem::of(Code::NewerFormat, "a newer meshctl wrote that backup", "install that version");

    let rest = file.strip_prefix(MAGIC).ok_or_else(|| bad("that is not a meshctl backup"))?;
    let (format, rest) = rest.split_first_chunk().ok_or_else(damaged)?;
    if u32::from_be_bytes(*format) > FORMAT {
        return Err(newer());
    }
    let (checksum, body) = rest.split_first_chunk::<SHA256_OUTPUT_LEN>().ok_or_else(damaged)?;
    if digest(&SHA256, body).as_ref() != checksum {
        return Err(damaged());
    }
    let ledger: Ledger = codec::decode(body).map_err(|_| damaged())?;
    if ledger.level() > highest_level { Err(newer()) } else { Ok(ledger) }
}

/// Saves a ledger that is about to be replaced, so that whatever of its tasks is dropped can still be restored.
pub(super) fn save_former(storage: &dyn Storage, ledger: &Ledger) -> Result<Option<PathBuf>> {
    if ledger.tasks().iter().next().is_none() {
        return Ok(None);
    }
    let prefix = format!("{}-{}-", ledger.mesh().name(), ledger.mesh().epoch);
    let path = storage.save_backup(&prefix, &encode(ledger)).map_err(|error| storage.home().unusable(&error))?;
    Ok(Some(path))
}
