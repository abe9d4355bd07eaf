//! Exclusive claims that have been sent to the leader and not yet answered.
//!
//! The leader can grant one after this node is killed. Each has a file for as long as it is in flight, and the next
//! node releases those that it finds. The file is removed before the client hears "granted".
//!
//! Nothing here is synced, so a grant waits for no further disk write. The system keeps unsynced changes when a process
//! is killed, but after a crash of the machine a removed file can be back, as it can in a restored copy of the folder.
//! So each file names its boot and its own inode, and one that does not match is ignored: that claim stays held.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use mesh_core::ids::ClaimId;
use mesh_core::ledger::Outcome;
use mesh_os::Home;
use parking_lot::Mutex;

use crate::Result;
use crate::node::Node;

/// Longer than any stamp.
const STAMP_BYTES: u64 = 256;

pub struct InFlight {
    folder: PathBuf,
    /// The claims that have a file.
    marked: Mutex<BTreeSet<ClaimId>>,
}

impl InFlight {
    pub fn new(home: &Home) -> Self {
        Self { folder: home.in_flight(), marked: Mutex::default() }
    }

    fn mark(&self, id: &ClaimId) -> io::Result<()> {
        let mut marked = self.marked.lock();
        let mut file = File::create_new(self.folder.join(id.as_str()))?;
        marked.insert(id.clone());
        let stamp = stamp_of(&file)?;
        file.write_all(stamp.as_bytes())
    }

    fn unmark(&self, id: &ClaimId) -> io::Result<()> {
        let mut marked = self.marked.lock();
        if marked.contains(id) {
            remove(&self.folder.join(id.as_str()))?;
            marked.remove(id);
        }
        Ok(())
    }
}

/// One request's mark, which is removed when this is dropped.
pub struct Flight<'a> {
    node: &'a Node,
    id: ClaimId,
}

impl Flight<'_> {
    /// From now on a restart of the node does not release the claim.
    pub fn unmark(&self) {
        if let Err(error) = self.node.unanswered.in_flight.unmark(&self.id) {
            tracing::warn!("the mark of claim {} was not removed: {error}", self.id);
        }
    }

    /// Must succeed before the client is told `outcome`.
    pub fn land(self, outcome: &Outcome) -> Result<()> {
        let (Outcome::Granted(grant) | Outcome::Taken { grant, .. }) = outcome else { return Ok(()) };
        // A repeated claim keeps the id of an earlier request, which may itself still be in flight.
        let unmarked = self.node.unanswered.in_flight.unmark(grant.id());
        unmarked.map_err(|error| self.node.store.home().unusable(&error))
    }
}

impl Drop for Flight<'_> {
    fn drop(&mut self) {
        // A node that is stopping may not get to store the release of a request that it gave up.
        if !self.node.stopping.is_cancelled() {
            self.unmark();
        }
    }
}

impl Node {
    /// Call before asking the leader for the claim `id`, which must be new.
    pub fn begin_flight(&self, id: &ClaimId) -> Flight<'_> {
        if let Err(error) = self.unanswered.in_flight.mark(id) {
            tracing::warn!("claim {id} will stay held if this node is killed before it answers: {error}");
        }
        Flight { node: self, id: id.clone() }
    }

    /// Releases what the last node left in flight. No client may be served before: one that repeats its claim keeps it.
    pub async fn release_claims_left_in_flight(&self) -> Result<()> {
        let unusable = |error| self.store.home().unusable(&error);
        let files = files_in(&self.unanswered.in_flight.folder).map_err(unusable)?;

        let claims: Vec<_> = files.iter().filter_map(|file| claim_marked_by(file)).collect();
        if !claims.is_empty() {
            let abandoned = self.life().ledger.abandon(claims, Duration::ZERO).await;
            abandoned.map_err(|error| self.store.unwritable(error))?;
        }
        files.iter().try_for_each(|file| remove(file)).map_err(unusable)
    }
}

/// What tells a file of this boot from the same file after a reboot, and from a copy of it.
fn stamp_of(file: &File) -> io::Result<String> {
    let metadata = file.metadata()?;
    let created = metadata.created().ok().and_then(|time| time.duration_since(std::time::UNIX_EPOCH).ok());
    let boot = mesh_os::boot_id().unwrap_or_default();
    Ok(format!("{boot} {} {}\n", metadata.ino(), created.unwrap_or_default().as_nanos()))
}

fn claim_marked_by(path: &Path) -> Option<ClaimId> {
    let id = ClaimId::parse(path.file_name()?.to_str()?)?;
    match has_own_stamp(path) {
        Ok(true) => return Some(id),
        Ok(false) => tracing::info!("claim {id} is kept, since its mark may be older than its answer"),
        Err(error) => tracing::warn!("claim {id} is kept, since its mark cannot be read: {error}"),
    }
    None
}

fn has_own_stamp(path: &Path) -> io::Result<bool> {
    let file = File::open(path)?;
    let mut written = Vec::new();
    (&file).take(STAMP_BYTES).read_to_end(&mut written)?;
    Ok(mesh_os::boot_id().is_some() && written == stamp_of(&file)?.as_bytes())
}

/// Creates the folder if need be. Without it claims are still granted, so a full disk does not stop the node here.
fn files_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    match fs::read_dir(folder) {
        Ok(entries) => entries.map(|entry| Ok(entry?.path())).collect(),
        Err(error) if error.kind() == ErrorKind::NotFound => {
            if let Err(error) = fs::create_dir(folder) {
                tracing::warn!("{} was not created: {error}", folder.display());
            }
            Ok(Vec::new())
        }
        Err(error) => Err(error),
    }
}

fn remove(file: &Path) -> io::Result<()> {
    match fs::remove_file(file) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        result => result,
    }
}
