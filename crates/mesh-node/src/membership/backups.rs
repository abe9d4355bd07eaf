//! The file that holds a copy of the ledger.

use std::io::Write;
use std::path::PathBuf;

use mesh_core::ledger::Ledger;
use mesh_core::problem::Problem;
use mesh_core::{codec, level};
use mesh_ledger::FORMAT;
use ring::digest::{SHA256, SHA256_OUTPUT_LEN, digest};

use crate::Result;
use crate::store::Store;

/// Then the format as four bytes, the SHA-256 of the rest, and the ledger.
const MAGIC: &[u8] = b"meshctl backup\n";

pub fn pack(ledger: &Ledger) -> Vec<u8> {
    let body = codec::encode(ledger);
    [MAGIC, &FORMAT.to_be_bytes(), digest(&SHA256, &body).as_ref(), &body].concat()
}

pub fn unpack(file: &[u8]) -> Result<Ledger> {
    let bad =
        |cause: &str| Problem::new("bad_backup", cause, "name a file that `meshctl backup` wrote, copied unchanged");
    let damaged = || bad("the backup is cut short or damaged");
    let newer = || Problem::new("newer_format", "a newer meshctl wrote that backup", "install that version");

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
    if ledger.level() > level::HIGHEST { Err(newer()) } else { Ok(ledger) }
}

/// Saves a ledger that is about to be replaced, so that whatever of its tasks is dropped can still be restored.
pub fn keep_former(store: &Store, ledger: &Ledger) -> Result<Option<PathBuf>> {
    if ledger.tasks().iter().next().is_none() {
        return Ok(None);
    }
    let folder = store.home().path().join("former");
    let write = || {
        std::fs::create_dir_all(&folder)?;
        let prefix = format!("{}-{}-", ledger.mesh().name(), ledger.mesh().epoch);
        let mut file = tempfile::Builder::new().prefix(&prefix).suffix(".backup").tempfile_in(&folder)?;
        file.write_all(&pack(ledger))?;
        file.as_file().sync_all()?;
        Ok(file.keep()?.1)
    };
    write().map(Some).map_err(|error| store.home().unusable(&error))
}
