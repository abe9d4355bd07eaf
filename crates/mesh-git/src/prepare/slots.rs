//! The list of this machine's slots. An entry counts while its worktree exists, so nothing has to give a slot back.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::Path;

use mesh_core::codec;
use mesh_core::slots::{PORTS_PER_SLOT, free_ranges, free_slot};
use serde::{Deserialize, Serialize};

use super::record::Record;
use crate::cache::digest;
use crate::worktree::linked_root;
use crate::{GitError, Repo, Result, file};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Slot {
    pub slot: u16,
    /// The first of its ports.
    pub port: u16,
}

#[derive(Serialize, Deserialize)]
struct Entry {
    git_dir: OsString,
    slot: Slot,
}

impl Entry {
    fn is_live(&self) -> bool {
        let git_dir = Path::new(&self.git_dir);
        let is_linked = git_dir.join("gitdir").exists();
        Record::exists_in(git_dir) && (!is_linked || linked_root(git_dir).is_some())
    }
}

/// The worktree's slot, which is new if it has none. With `must_be_free`, it gets other ports if its own are in use.
pub(super) fn assign(folder: &Path, worktree: &Repo, must_be_free: bool) -> Result<Slot> {
    let _lock = lock(folder).map_err(GitError::writing(folder))?;
    let list = folder.join("list");
    let mut entries = read(&list).map_err(GitError::reading(&list))?;
    entries.retain(Entry::is_live);

    let own = entries.extract_if(.., |entry| worktree.git_dir() == entry.git_dir).last().map(|entry| entry.slot);
    if let Some(slot) = own.filter(|slot| !must_be_free || is_range_free(slot.port)) {
        return Ok(slot);
    }

    let numbers: BTreeSet<u16> = entries.iter().map(|entry| entry.slot.slot).collect();
    let ports: BTreeSet<u16> = entries.iter().map(|entry| entry.slot.port).collect();
    let slot = Slot {
        slot: own.map(|own| own.slot).or_else(|| free_slot(&numbers)).ok_or(GitError::NoFreeSlot)?,
        port: free_ranges(&ports, digest(folder)).find(|port| is_range_free(*port)).ok_or(GitError::NoFreeSlot)?,
    };
    entries.push(Entry { git_dir: worktree.git_dir().into(), slot });
    file::replace_bytes(&list, &codec::encode(&entries), 0o600)?;
    Ok(slot)
}

fn is_range_free(first: u16) -> bool {
    (first..first + PORTS_PER_SLOT).all(mesh_os::ports::is_free)
}

fn lock(folder: &Path) -> io::Result<File> {
    fs::create_dir_all(folder)?;
    let handle = File::open(folder)?;
    handle.lock()?;
    Ok(handle)
}

fn read(list: &Path) -> io::Result<Vec<Entry>> {
    match fs::read(list) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        bytes => Ok(codec::decode(&bytes?)?),
    }
}
