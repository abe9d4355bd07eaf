//! The one queue through which the parts write to the disk. The ledger has its own.
//!
//! A write is either committed, and its caller waits for the sync, or staged, and goes out within a second. Commits reach
//! the disk in order, and all that wait together share one sync. A staged write goes ahead of the commits that are waiting,
//! so no key may be written both ways at once.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use mesh_core::codec;
use mesh_core::problem::Problem;
use mesh_ledger::{Disk, Table, Write};
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::{Notify, mpsc, oneshot};

use crate::edges::{Clock, Storage};
use crate::{Result, refusals};

/// Callers wait for room beyond this many commits.
const QUEUED_COMMITS: usize = 256;
const STAGED_WRITTEN_EVERY: Duration = Duration::from_secs(1);

pub(crate) struct Store {
    storage: Arc<dyn Storage>,
    disk: Arc<dyn Disk>,
    staged: Arc<Staged>,
    commits: mpsc::Sender<Commit>,
}

/// A group of values in the store, each under a name.
#[derive(Clone, Copy)]
pub(crate) struct Collection(pub &'static str);

struct Commit {
    writes: Vec<Write>,
    synced: oneshot::Sender<Result<(), Arc<io::Error>>>,
}

/// The writes that nobody waits for. Only the latest to each key is kept.
#[derive(Default)]
struct Staged {
    writes: Mutex<BTreeMap<(Table, Vec<u8>), Write>>,
    added: Notify,
}

impl Store {
    /// Its writer runs until the store is dropped, and so outlasts the parts' tasks.
    pub fn start(storage: Arc<dyn Storage>, clock: Arc<dyn Clock>) -> Self {
        let disk = storage.disk();
        let staged = Arc::new(Staged::default());
        let (commits, queue) = mpsc::channel(QUEUED_COMMITS);
        tokio::spawn(write_in_order(disk.clone(), staged.clone(), queue, clock));
        Self { storage, disk, staged, commits }
    }

    pub fn storage(&self) -> &dyn Storage {
        &*self.storage
    }

    pub fn meta<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        self.disk.meta(name).map_err(|error| self.unreadable(error))
    }

    /// The values of a numbered table in order, reaching back for as long as `wanted` holds.
    pub fn numbered<T: DeserializeOwned>(
        &self,
        table: Table,
        wanted: impl FnMut(u64, &T) -> bool,
    ) -> Result<Vec<(u64, T)>> {
        self.disk.numbered(table, wanted).map_err(|error| self.unreadable(error))
    }

    /// Every value in `collection`, by its name.
    pub fn load<T: DeserializeOwned>(&self, collection: Collection) -> Result<BTreeMap<String, T>> {
        let prefix = collection.key("");
        let mut found = BTreeMap::new();
        let scanned = self.disk.scan_back(Table::Records, &mut |key, value| {
            if let Some(name) = key.strip_prefix(prefix.as_slice()) {
                found.insert(String::from_utf8_lossy(name).into_owned(), codec::decode(value)?);
            }
            Ok(true)
        });
        scanned.map_err(|error| self.unreadable(error))?;
        Ok(found)
    }

    pub fn stage(&self, writes: impl IntoIterator<Item = Write>) {
        self.staged.writes.lock().extend(writes.into_iter().map(|write| (slot(&write), write)));
        self.staged.added.notify_one();
    }

    /// Syncs what is staged, and `writes` after it. If that fails, `writes` are dropped and the rest stays staged.
    pub async fn commit(&self, writes: Vec<Write>) -> Result<()> {
        let (synced, result) = oneshot::channel();
        self.commits.send(Commit { writes, synced }).await.map_err(|_| refusals::node_stopping())?;
        let result = result.await.map_err(|_| refusals::node_stopping())?;
        result.map_err(|error| self.unwritable(error))
    }

    /// Syncs what is staged.
    pub async fn flush(&self) -> Result<()> {
        self.commit(Vec::new()).await
    }

    pub fn unreadable(&self, cause: impl Display) -> Problem {
        refusals::unreadable_state(self.storage.home(), cause)
    }

    /// A commit that failed may have reached the disk all the same, and would then be there after a restart.
    pub fn unwritable(&self, cause: impl Display) -> Problem {
        let cause = refusals::unwritable_state(self.storage.home(), cause);
        let message = format!("{}; whether the change was stored is unknown", cause.message);
        let hint = "make room on that disk; after `meshctl down`, `meshctl board` shows what was stored";
        Problem { message, hint: hint.into(), ..cause }
    }
}

impl Collection {
    pub fn put<T: Serialize>(self, name: &str, value: &T) -> Write {
        Write::Put(Table::Records, self.key(name), codec::encode(value))
    }

    pub fn delete(self, name: &str) -> Write {
        Write::Delete(Table::Records, self.key(name))
    }

    /// A put, or with `None` a delete.
    pub fn set<T: Serialize>(self, name: &str, value: Option<&T>) -> Write {
        value.map_or_else(|| self.delete(name), |value| self.put(name, value))
    }

    fn key(self, name: &str) -> Vec<u8> {
        format!("{}/{name}", self.0).into_bytes()
    }
}

impl Staged {
    async fn until_due(&self, clock: &dyn Clock) {
        while self.writes.lock().is_empty() {
            self.added.notified().await;
        }
        clock.next_tick(STAGED_WRITTEN_EVERY).await;
    }

    /// Syncs what is staged and then `writes`, all or none.
    async fn sync_with(&self, disk: &dyn Disk, writes: Vec<Write>) -> io::Result<()> {
        let taken = std::mem::take(&mut *self.writes.lock());
        if taken.is_empty() && writes.is_empty() {
            return Ok(());
        }

        let result = disk.commit(taken.values().cloned().chain(writes).collect()).await;
        if result.is_err() {
            let mut staged = self.writes.lock();
            let newer = std::mem::replace(&mut *staged, taken);
            staged.extend(newer);
        }
        result
    }
}

async fn write_in_order(
    disk: Arc<dyn Disk>,
    staged: Arc<Staged>,
    mut queue: mpsc::Receiver<Commit>,
    clock: Arc<dyn Clock>,
) {
    let mut batch = Vec::new();
    let mut is_failing = false;
    loop {
        tokio::select! {
            biased;
            received = queue.recv_many(&mut batch, QUEUED_COMMITS) => {
                if received == 0 {
                    return;
                }
            }
            () = staged.until_due(&*clock) => {}
        }

        let writes = batch.iter_mut().flat_map(|commit| std::mem::take(&mut commit.writes)).collect();
        let result = staged.sync_with(&*disk, writes).await.map_err(Arc::new);
        // A full disk fails every second, and one line says it all.
        if let Err(error) = &result
            && !is_failing
        {
            tracing::warn!(%error, "the store cannot be written");
        }
        is_failing = result.is_err();

        for commit in batch.drain(..) {
            // A caller that has given up needs no answer.
            let _ = commit.synced.send(result.clone());
        }
    }
}

fn slot(write: &Write) -> (Table, Vec<u8>) {
    match write {
        Write::Put(table, key, _) | Write::Delete(table, key) => (*table, key.clone()),
        // Longer than any numbered key, so it follows them.
        Write::DeleteRange(table, ..) => (*table, vec![u8::MAX; 9]),
    }
}

#[cfg(test)]
mod tests {
    use async_trait::async_trait;
    use futures_util::future::join_all;

    use super::*;
    use crate::edges::SystemClock;

    const VALUES: Collection = Collection("value");

    /// Notes the keys of each commit that succeeds, and fails the first `failures`.
    #[derive(Default)]
    struct NotingDisk {
        commits: Mutex<Vec<Vec<String>>>,
        failures: Mutex<usize>,
    }

    #[async_trait]
    impl Disk for NotingDisk {
        async fn commit(&self, writes: Vec<Write>) -> io::Result<()> {
            let mut failures = self.failures.lock();
            if let Some(left) = failures.checked_sub(1) {
                *failures = left;
                return Err(io::ErrorKind::StorageFull.into());
            }
            let keys = writes.iter().map(|write| String::from_utf8_lossy(&slot(write).1).replace("value/", ""));
            self.commits.lock().push(keys.collect());
            Ok(())
        }

        fn get(&self, _: Table, _: &[u8]) -> io::Result<Option<Vec<u8>>> {
            Err(io::ErrorKind::Unsupported.into())
        }

        fn scan_back(&self, _: Table, _: &mut dyn FnMut(&[u8], &[u8]) -> io::Result<bool>) -> io::Result<()> {
            Err(io::ErrorKind::Unsupported.into())
        }
    }

    /// Queues one commit for each of `names`, and returns which of those succeeded.
    async fn write(disk: &Arc<NotingDisk>, staged: &Arc<Staged>, names: &[&str]) -> Vec<bool> {
        let (commits, queue) = mpsc::channel(QUEUED_COMMITS);
        let mut results = Vec::new();
        for name in names {
            let (synced, result) = oneshot::channel();
            assert!(commits.try_send(Commit { writes: vec![VALUES.delete(name)], synced }).is_ok());
            results.push(result);
        }
        drop(commits);
        write_in_order(disk.clone(), staged.clone(), queue, Arc::new(SystemClock::start())).await;
        join_all(results).await.into_iter().map(|result| matches!(result, Ok(Ok(())))).collect()
    }

    #[tokio::test]
    async fn waiting_commits_share_a_sync_and_a_failure_drops_them_but_keeps_what_is_staged() {
        let disk = Arc::new(NotingDisk { failures: Mutex::new(1), ..NotingDisk::default() });
        let staged = Arc::new(Staged::default());
        let write_later = VALUES.delete("staged");
        staged.writes.lock().insert(slot(&write_later), write_later);

        assert_eq!(write(&disk, &staged, &["x", "y"]).await, [false, false]);
        assert_eq!(write(&disk, &staged, &["b", "a"]).await, [true, true]);
        assert_eq!(*disk.commits.lock(), [["staged", "b", "a"]]);
    }
}
