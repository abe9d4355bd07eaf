//! A node's folder on a disk that is slow, stalls, fills up, and without power keeps only what was synced.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use mesh_core::ids::ClaimId;
use mesh_core::task::{LogEnd, TaskId};
use mesh_ledger::{Disk, Table, Write};
use mesh_os::Home;
use parking_lot::Mutex;
use tokio::time::sleep;

use crate::edges::{FileIdentity, Storage};
use crate::planted::Bug;

#[derive(Clone, Default)]
pub struct Contents(BTreeMap<Table, BTreeMap<Vec<u8>, Vec<u8>>>);

impl Contents {
    pub fn apply(&mut self, writes: Vec<Write>) {
        for write in writes {
            match write {
                Write::Put(table, key, value) => drop(self.0.entry(table).or_default().insert(key, value)),
                Write::Delete(table, key) => drop(self.0.entry(table).or_default().remove(&key)),
                Write::DeleteRange(table, first, last) => {
                    let gone = first.to_be_bytes().to_vec()..=last.to_be_bytes().to_vec();
                    self.0.entry(table).or_default().retain(|key, _| !gone.contains(key));
                }
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn get(&self, table: Table, key: &[u8]) -> Option<Vec<u8>> {
        self.0.get(&table)?.get(key).cloned()
    }

    pub fn rows(&self, table: Table) -> usize {
        self.0.get(&table).map_or(0, BTreeMap::len)
    }

    pub fn bytes(&self, table: Table) -> usize {
        self.0.get(&table).into_iter().flatten().map(|(key, value)| key.len() + value.len()).sum()
    }
}

/// What outlasts a node's process.
#[derive(Default)]
pub struct Drive {
    pub contents: Contents,
    pub is_stalled: bool,
    pub is_full: bool,
    /// These two are never synced.
    hint: Vec<u8>,
    in_flight: BTreeSet<ClaimId>,
    inode: u64,
    /// The process that may write. What an earlier one does as its tasks are dropped must not count.
    writer: u64,
    /// What a power cut goes back to, where writes are acknowledged before their sync.
    synced: Option<Contents>,
}

impl Drive {
    pub fn sync(&mut self) {
        self.synced = None;
    }

    pub fn close(&mut self) {
        self.writer += 1;
    }

    pub fn lose_power(&mut self) {
        self.hint.clear();
        self.in_flight.clear();
        if let Some(synced) = self.synced.take() {
            self.contents = synced;
        }
    }

    /// Files that are overwritten in place keep their identity, so the node cannot tell that they are a copy.
    pub fn put_back(&mut self, copy: Contents, in_place: bool) {
        self.lose_power();
        self.contents = copy;
        self.inode += u64::from(!in_place);
    }
}

/// One process's handle on a drive.
#[derive(Clone)]
pub struct SimFolder {
    home: Home,
    drive: Arc<Mutex<Drive>>,
    writer: u64,
}

impl SimFolder {
    pub fn open(drive: &Arc<Mutex<Drive>>) -> Self {
        Self { home: Home::at("/simulated/home".into()), drive: drive.clone(), writer: drive.lock().writer }
    }

    fn change(&self, change: impl FnOnce(&mut Drive)) -> io::Result<()> {
        let mut drive = self.drive.lock();
        if drive.writer == self.writer {
            change(&mut drive);
        }
        Ok(())
    }

    fn check_room(&self) -> io::Result<()> {
        if self.drive.lock().is_full { Err(io::ErrorKind::StorageFull.into()) } else { Ok(()) }
    }

    /// A crash may come before the writes land, or between that and the answer.
    async fn write(self, writes: Vec<Write>) -> io::Result<()> {
        sleep(Duration::from_millis(fastrand::u64(0..6))).await;
        while self.drive.lock().is_stalled {
            sleep(Duration::from_millis(fastrand::u64(10..30))).await;
        }
        self.check_room()?;

        self.change(|drive| {
            if Bug::AcknowledgesBeforeSync.is_planted() && drive.synced.is_none() {
                drive.synced = Some(drive.contents.clone());
            }
            drive.contents.apply(writes);
        })?;
        sleep(Duration::from_millis(fastrand::u64(0..3))).await;
        Ok(())
    }
}

#[async_trait]
impl Disk for SimFolder {
    async fn commit(&self, writes: Vec<Write>) -> io::Result<()> {
        // Like a real write, it goes on when its caller stops waiting.
        tokio::spawn(self.clone().write(writes)).await?
    }

    fn get(&self, table: Table, key: &[u8]) -> io::Result<Option<Vec<u8>>> {
        Ok(self.drive.lock().contents.get(table, key))
    }

    fn scan_back(&self, table: Table, visit: &mut dyn FnMut(&[u8], &[u8]) -> io::Result<bool>) -> io::Result<()> {
        for (key, value) in self.drive.lock().contents.0.get(&table).into_iter().flatten().rev() {
            if !visit(key, value)? {
                break;
            }
        }
        Ok(())
    }

    fn set_hint(&self, hint: &[u8]) -> io::Result<()> {
        self.change(|drive| hint.clone_into(&mut drive.hint))
    }

    fn hint(&self) -> io::Result<Vec<u8>> {
        Ok(self.drive.lock().hint.clone())
    }
}

impl Storage for SimFolder {
    fn home(&self) -> &Home {
        &self.home
    }

    fn disk(&self) -> Arc<dyn Disk> {
        Arc::new(self.clone())
    }

    fn file_identity(&self) -> io::Result<FileIdentity> {
        Ok(FileIdentity { inode: self.drive.lock().inode, created: None })
    }

    fn save_backup(&self, prefix: &str, _: &[u8]) -> io::Result<PathBuf> {
        self.check_room()?;
        Ok(self.home.path().join(prefix))
    }

    fn task_log(&self, _: TaskId) -> io::Result<LogEnd> {
        Err(io::ErrorKind::NotFound.into())
    }

    fn claims_left_in_flight(&self) -> io::Result<Vec<ClaimId>> {
        if Bug::ClaimsInFlightForgotten.is_planted() {
            return Ok(Vec::new());
        }
        Ok(self.drive.lock().in_flight.iter().cloned().collect())
    }

    fn reset_in_flight(&self) -> io::Result<()> {
        self.change(|drive| drive.in_flight.clear())
    }

    fn mark_in_flight(&self, claim: &ClaimId) -> io::Result<()> {
        self.change(|drive| drive.in_flight.extend([claim.clone()]))
    }

    fn unmark_in_flight(&self, claim: &ClaimId) -> io::Result<()> {
        self.change(|drive| drive.in_flight.retain(|marked| marked != claim))
    }
}
