//! The disk as one opened ledger uses it: commits land in order, and none lands once it is closed.
//!
//! A commit goes on when its caller is aborted, and openraft builds snapshots on tasks that outlive it. Such a write
//! must not overwrite a later one, least of all the ledger of a mesh that the node has joined since.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;

use crate::disk::{Disk, Table, Visitor, Write};

pub(crate) struct OrderedDisk {
    disk: Arc<dyn Disk>,
    /// Held for the whole of a commit. tokio's mutex serves its waiters in order.
    committing: Arc<tokio::sync::Mutex<()>>,
    is_closed: AtomicBool,
}

impl OrderedDisk {
    pub fn new(disk: Arc<dyn Disk>) -> Self {
        Self { disk, committing: Arc::default(), is_closed: AtomicBool::new(false) }
    }

    /// Returns once the last commit has landed.
    pub async fn close(&self) {
        let _committing = self.committing.lock().await;
        self.is_closed.store(true, Ordering::SeqCst);
    }

    fn check_open(&self) -> io::Result<()> {
        if self.is_closed.load(Ordering::SeqCst) { Err(io::Error::other("the ledger was replaced")) } else { Ok(()) }
    }
}

#[async_trait]
impl Disk for OrderedDisk {
    async fn commit(&self, writes: Vec<Write>) -> io::Result<()> {
        let committing = self.committing.clone().lock_owned().await;
        self.check_open()?;

        let disk = self.disk.clone();
        let commit = tokio::spawn(async move {
            let _committing = committing;
            disk.commit(writes).await
        });
        commit.await?
    }

    fn set_hint(&self, hint: &[u8]) -> io::Result<()> {
        self.check_open()?;
        self.disk.set_hint(hint)
    }

    fn hint(&self) -> io::Result<Vec<u8>> {
        self.disk.hint()
    }

    fn get(&self, table: Table, key: &[u8]) -> io::Result<Option<Vec<u8>>> {
        self.disk.get(table, key)
    }

    fn scan_back(&self, table: Table, visit: Visitor<'_>) -> io::Result<()> {
        self.disk.scan_back(table, visit)
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use tokio::sync::Semaphore;

    use super::*;

    /// Notes the size of each commit. One of a single write is held up until it is given a permit.
    struct SlowDisk {
        permits: Semaphore,
        landed: parking_lot::Mutex<Vec<usize>>,
    }

    #[async_trait]
    impl Disk for SlowDisk {
        async fn commit(&self, writes: Vec<Write>) -> io::Result<()> {
            if writes.len() == 1 {
                self.permits.acquire().await.unwrap().forget();
            }
            self.landed.lock().push(writes.len());
            Ok(())
        }

        fn get(&self, _: Table, _: &[u8]) -> io::Result<Option<Vec<u8>>> {
            Ok(None)
        }

        fn scan_back(&self, _: Table, _: Visitor<'_>) -> io::Result<()> {
            Ok(())
        }
    }

    #[tokio::test]
    async fn a_commit_whose_caller_gave_up_lands_before_later_ones_and_before_the_disk_is_closed() {
        let slow = Arc::new(SlowDisk { permits: Semaphore::new(0), landed: parking_lot::Mutex::default() });
        let disk = OrderedDisk::new(slow.clone());
        let commit = |size| disk.commit(vec![Write::meta("key", &0); size]);
        let unblock = async || {
            tokio::task::yield_now().await;
            slow.permits.add_permits(1);
        };

        assert!(commit(1).now_or_never().is_none());
        tokio::join!(commit(2), unblock()).0.unwrap();
        assert_eq!(*slow.landed.lock(), [1, 2]);

        assert!(commit(1).now_or_never().is_none());
        let closing = disk.close().map(|()| slow.landed.lock().clone());
        assert_eq!(tokio::join!(closing, unblock()).0, [1, 2, 1]);
        assert!(commit(2).await.is_err());
    }
}
