//! The list of this machine's slots. An entry counts while its worktree exists, so nothing has to give a slot back.
//!
//! The list goes by paths. Each worktree also notes its own slot, and so keeps it when its clone is moved.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::Path;

use mesh_core::codec;
use mesh_core::slots::{PORTS_PER_SLOT, free_ranges, free_slot};
use serde::{Deserialize, Serialize};

use super::Stage;
use crate::cache::digest;
use crate::worktree::{linked_git_dirs, linked_root};
use crate::{GitError, Repo, Result, file};

/// In a worktree's git folder.
const OWN_FILE: &str = "meshctl-slot";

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
        is_noted_in(git_dir) && (!is_linked || linked_root(git_dir).is_some())
    }
}

pub(super) fn is_noted_in(git_dir: &Path) -> bool {
    git_dir.join(OWN_FILE).exists()
}

/// The worktree's slot, which is new if it has none. With `must_be_free`, it gets other ports if its own are in use.
pub(super) fn assign(folder: &Path, worktree: &Repo, must_be_free: bool) -> Result<Slot> {
    let _lock = lock(folder).map_err(GitError::writing(folder))?;
    let list = folder.join("list");
    let mut entries = read(&list).map_err(GitError::reading(&list))?;
    entries.retain(Entry::is_live);
    for git_dir in linked_git_dirs(worktree)?.iter().map(AsRef::as_ref).chain([worktree.common_dir()]) {
        entries.extend(unlisted(git_dir, &entries)?);
    }

    let own = entries.extract_if(.., |entry| worktree.git_dir() == entry.git_dir).last().map(|entry| entry.slot);
    let slot = match own {
        Some(slot) if !must_be_free || is_range_free(slot.port) => slot,
        _ => {
            let numbers: BTreeSet<u16> = entries.iter().map(|entry| entry.slot.slot).collect();
            let ports: BTreeSet<u16> = entries.iter().map(|entry| entry.slot.port).collect();
            let number = own.map(|own| own.slot).or_else(|| free_slot(&numbers));
            let port = free_ranges(&ports, digest(folder)).find(|port| is_range_free(*port));
            let (slot, port) = number.zip(port).ok_or(GitError::NoFreeSlot)?;
            Slot { slot, port }
        }
    };
    // Its old slot has gone to another worktree, whose database a teardown here would drop.
    if own.is_none() && is_noted_in(worktree.git_dir()) {
        worktree.set_stage(Stage::Idle)?;
    }

    if own != Some(slot) {
        file::replace_bytes(&worktree.git_dir().join(OWN_FILE), &codec::encode(&slot), 0o644)?;
    }
    entries.push(Entry { git_dir: worktree.git_dir().into(), slot });
    file::replace_bytes(&list, &codec::encode(&entries), 0o600)?;
    Ok(slot)
}

/// The entry of a worktree that has been moved, if its slot and ports are still free.
fn unlisted(git_dir: &Path, entries: &[Entry]) -> Result<Option<Entry>> {
    if !is_noted_in(git_dir) || entries.iter().any(|entry| git_dir == entry.git_dir) {
        return Ok(None);
    }
    let path = git_dir.join(OWN_FILE);
    let slot: Slot = fs::read(&path).and_then(|bytes| Ok(codec::decode(&bytes)?)).map_err(GitError::reading(&path))?;
    let is_free = entries.iter().all(|entry| entry.slot.slot != slot.slot && entry.slot.port != slot.port);
    Ok(Some(Entry { git_dir: git_dir.into(), slot }).filter(|entry| is_free && entry.is_live()))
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
