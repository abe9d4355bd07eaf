//! A set of claim ids that outlives a killed node, at the cost of one small write that is never synced.
//!
//! The system keeps unsynced writes when a process is killed. But after a crash of the machine an erased mark can be
//! back, as it can in a restored copy of the folder. So each write names its boot, its file and its time, and a file
//! that does not match them is ignored. A mark may thus be lost, but one that was erased never returns.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use mesh_core::codec;
use mesh_core::ids::ClaimId;
use serde::{Deserialize, Serialize};

use super::folder::remove_if_present;

/// Holds any encoded [`Slot`], and divides a page, so that a kill cannot tear a write.
const SLOT_BYTES: usize = 128;
/// More than the connections that a node accepts.
const MOST_SLOTS: usize = 65_536;
/// A file that changed later than this after its last slot was written has been overwritten with a copy.
const WRITE_TAKES_MS: u64 = 500;

#[derive(Serialize, Deserialize)]
struct Slot {
    file: Origin,
    written_ms: u64,
    /// `None` once it is erased.
    claim: Option<ClaimId>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Origin {
    boot: u64,
    inode: u64,
    /// Inode numbers are reused. Zero where the file system keeps no such time.
    created_ns: u64,
}

impl Origin {
    fn of(file: &File) -> io::Result<Self> {
        let boot = mesh_os::boot_id().ok_or_else(|| io::Error::other("the system does not identify its boot"))?;
        let metadata = file.metadata()?;
        let created = metadata.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        Ok(Self { boot, inode: metadata.ino(), created_ns: created.unwrap_or_default().as_nanos() as u64 })
    }
}

pub(super) struct InFlightFile {
    path: PathBuf,
    file: File,
    identity: Origin,
    /// The slot of each marked claim.
    used: BTreeMap<ClaimId, usize>,
    free: Vec<usize>,
}

impl InFlightFile {
    /// Starts an empty set, in a file that must not exist.
    pub fn create(path: &Path) -> io::Result<Self> {
        let file = File::create_new(path)?;
        let identity = Origin::of(&file)?;
        Ok(Self { path: path.to_owned(), file, identity, used: BTreeMap::new(), free: Vec::new() })
    }

    pub fn insert(&mut self, claim: &ClaimId) -> io::Result<()> {
        // With no free slot, every slot of the file is in use.
        let slot = self.free.pop().unwrap_or(self.used.len());
        if slot >= MOST_SLOTS {
            return Err(io::Error::other("too many claims are marked"));
        }
        self.used.insert(claim.clone(), slot);
        self.write(slot, Some(claim.clone()))
    }

    /// On success the mark can never be read again.
    pub fn erase(&mut self, claim: &ClaimId) -> io::Result<()> {
        let Some(slot) = self.used.get(claim).copied() else { return Ok(()) };
        if let Err(error) = self.write(slot, None) {
            // A full disk may refuse even to overwrite.
            tracing::warn!(%error, "claims in flight are not recorded until the node restarts");
            remove_if_present(&self.path)?;
        }
        self.used.remove(claim);
        self.free.push(slot);
        Ok(())
    }

    fn write(&self, slot: usize, claim: Option<ClaimId>) -> io::Result<()> {
        let mut bytes = codec::encode(&Slot { file: self.identity, written_ms: mesh_os::wall_time().0, claim });
        bytes.resize(SLOT_BYTES, 0);
        self.file.write_all_at(&bytes, (slot * SLOT_BYTES) as u64)
    }
}

/// The marks that the last node left at `path`. None, unless the file is certainly as that node left it.
pub(super) fn read(path: &Path) -> io::Result<Vec<ClaimId>> {
    let file = match File::open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        opened => opened?,
    };
    let mut bytes = Vec::new();
    (&file).take((MOST_SLOTS * SLOT_BYTES) as u64).read_to_end(&mut bytes)?;
    let slots = bytes.chunks(SLOT_BYTES).map(codec::decode).collect::<Result<Vec<Slot>, _>>()?;

    let identity = Origin::of(&file)?;
    let metadata = file.metadata()?;
    let changed_ms = metadata.ctime().unsigned_abs() * 1_000 + metadata.ctime_nsec().unsigned_abs() / 1_000_000;
    let last_written_ms = slots.iter().map(|slot| slot.written_ms).max().unwrap_or_default();
    if slots.iter().any(|slot| slot.file != identity) || changed_ms.abs_diff(last_written_ms) > WRITE_TAKES_MS {
        return Ok(Vec::new());
    }
    Ok(slots.into_iter().filter_map(|slot| slot.claim).collect())
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    /// Marks in a folder that lasts as long as the first value.
    fn scratch() -> (tempfile::TempDir, InFlightFile) {
        let folder = tempfile::tempdir().unwrap();
        let marks = InFlightFile::create(&folder.path().join("marks")).unwrap();
        (folder, marks)
    }

    fn overwrite_first_slot(marks: &InFlightFile, change: impl FnOnce(&mut Slot)) {
        let mut slot: Slot = codec::decode(&fs::read(&marks.path).unwrap()).unwrap();
        change(&mut slot);
        let mut bytes = codec::encode(&slot);
        bytes.resize(SLOT_BYTES, 0);
        marks.file.write_all_at(&bytes, 0).unwrap();
    }

    #[test]
    fn what_is_marked_and_not_erased_is_read_back_and_slots_are_reused() {
        let (_folder, mut marks) = scratch();
        let [first, second, third] = [1, 2, 3].map(ClaimId::from_random);
        marks.insert(&first).unwrap();
        marks.insert(&second).unwrap();
        marks.erase(&first).unwrap();
        assert_eq!(read(&marks.path).unwrap(), std::slice::from_ref(&second));

        marks.insert(&third).unwrap();
        assert_eq!(read(&marks.path).unwrap(), [third, second]);
    }

    #[test]
    fn marks_of_an_earlier_boot_are_ignored() {
        let (_folder, mut marks) = scratch();
        marks.insert(&ClaimId::from_random(1)).unwrap();
        overwrite_first_slot(&marks, |slot| slot.file.boot += 1);
        assert_eq!(read(&marks.path).unwrap(), []);
    }

    #[test]
    fn older_marks_that_were_copied_over_the_same_file_are_ignored() {
        let (_folder, mut marks) = scratch();
        marks.insert(&ClaimId::from_random(1)).unwrap();
        overwrite_first_slot(&marks, |slot| slot.written_ms -= 60_000);
        assert_eq!(read(&marks.path).unwrap(), []);
    }

    #[test]
    fn the_largest_slot_fits() {
        let file = Origin { boot: u64::MAX, inode: u64::MAX, created_ns: u64::MAX };
        let slot = Slot { file, written_ms: u64::MAX, claim: Some(ClaimId::from_random(1)) };
        assert!(codec::encode(&slot).len() <= SLOT_BYTES);
    }
}
