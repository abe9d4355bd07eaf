//! Raft's log and vote: read from memory, written through to the disk in order, many appends to one sync.
//!
//! Raft hears that a write is done only after its sync. Each sync also raises the node's watermark.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::io;
use std::ops::RangeBounds;
use std::sync::Arc;

use mesh_core::codec;
use openraft::storage::{IOFlushed, RaftLogStorage};
use openraft::type_config::alias::{EntryOf, LogIdOf, VoteOf};
use openraft::{LogState, RaftLogReader};
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;

use super::Types;
use super::stored::{StoredEntry, StoredLogId, StoredVote};
use crate::disk::{Disk, Table, Write};
use crate::watermarks::{Watermark, Watermarks};

pub(super) const VOTE: &str = "raft_vote";
pub(super) const PURGED: &str = "raft_purged";
/// Raft waits for room beyond this many unsynced appends.
const QUEUED_WRITES: usize = 1_024;
/// An append ends with the entry that passes this size.
const APPEND_BYTES: usize = 1 << 20;

struct Logged {
    entry: EntryOf<Types>,
    /// When encoded.
    bytes: usize,
}

#[derive(Default)]
struct Log {
    entries: BTreeMap<u64, Logged>,
    vote: Option<VoteOf<Types>>,
    purged: Option<LogIdOf<Types>>,
}

/// Called with the result of a write, after its sync.
type OnSynced = Box<dyn FnOnce(io::Result<()>) + Send>;

struct QueuedWrite {
    writes: Vec<Write>,
    on_synced: OnSynced,
}

#[derive(Clone)]
pub(crate) struct LogReader(Arc<Mutex<Log>>);

pub(crate) struct LogStore {
    log: LogReader,
    writer: mpsc::Sender<QueuedWrite>,
}

impl LogStore {
    /// The task ends once the store is dropped and its last write is done.
    pub(super) fn load(disk: Arc<dyn Disk>, watermarks: Arc<Mutex<Watermarks>>) -> io::Result<(Self, JoinHandle<()>)> {
        let mut entries = BTreeMap::new();
        for (index, entry) in disk.numbered::<StoredEntry>(Table::Log, |_, _| true)? {
            entries.insert(index, Logged { bytes: codec::encode(&entry).len(), entry: entry.into_raft()? });
        }
        let log = Log {
            entries,
            vote: disk.meta::<StoredVote>(VOTE)?.map(Into::into),
            purged: disk.meta::<StoredLogId>(PURGED)?.map(Into::into),
        };

        let (writer, queue) = mpsc::channel(QUEUED_WRITES);
        let task = tokio::spawn(write_in_order(disk, watermarks, queue));
        Ok((Self { log: LogReader(Arc::new(log.into())), writer }, task))
    }

    pub(super) fn reader(&self) -> LogReader {
        self.log.clone()
    }

    async fn submit(&self, writes: Vec<Write>, on_synced: OnSynced) -> io::Result<()> {
        let queued = self.writer.send(QueuedWrite { writes, on_synced }).await;
        queued.map_err(|_| io::Error::other("an earlier write failed"))
    }

    async fn commit(&self, writes: Vec<Write>) -> io::Result<()> {
        let (sender, synced) = oneshot::channel();
        // The receiver is gone only if Raft has stopped, and then nobody needs the result.
        self.submit(writes, Box::new(|result| drop(sender.send(result)))).await?;
        synced.await.map_err(io::Error::other)?
    }
}

/// After one failure nothing more is written, since a later success would leave a hole in the log.
async fn write_in_order(
    disk: Arc<dyn Disk>,
    watermarks: Arc<Mutex<Watermarks>>,
    mut queue: mpsc::Receiver<QueuedWrite>,
) {
    let mut batch = Vec::new();
    let mut failure = None;
    while queue.recv_many(&mut batch, QUEUED_WRITES).await > 0 {
        if failure.is_none() {
            let writes = batch.iter_mut().flat_map(|queued| std::mem::take(&mut queued.writes)).collect();
            let synced = commit_with_watermark(&*disk, &watermarks, writes).await;
            failure = synced.err().map(|error| error.to_string());
        }

        for queued in batch.drain(..) {
            (queued.on_synced)(failure.clone().map_or(Ok(()), |cause| Err(io::Error::other(cause))));
        }
    }
}

/// Peers hear of the raised watermark only once it is on the disk.
async fn commit_with_watermark(
    disk: &dyn Disk,
    watermarks: &Mutex<Watermarks>,
    mut writes: Vec<Write>,
) -> io::Result<()> {
    let own = watermarks.lock().own;
    let raised = Watermark { writes: own.writes + 1, ..own };
    writes.push(Write::meta(Watermarks::OWN, &raised));

    disk.commit(writes).await?;
    watermarks.lock().own = raised;
    Ok(())
}

impl LogReader {
    /// The size of the entries that follow `index`.
    pub(super) fn bytes_after(&self, index: u64) -> usize {
        self.0.lock().entries.range(index + 1..).map(|(_, logged)| logged.bytes).sum()
    }
}

impl RaftLogReader<Types> for LogReader {
    async fn try_get_log_entries<R>(&mut self, range: R) -> io::Result<Vec<EntryOf<Types>>>
    where
        R: RangeBounds<u64> + Clone + Debug + openraft::OptionalSend,
    {
        let log = self.0.lock();
        let from_start = log.entries.range((range.start_bound(), std::ops::Bound::Unbounded));
        Ok(from_start.take_while(|(index, _)| range.contains(index)).map(|(_, it)| it.entry.clone()).collect())
    }

    async fn limited_get_log_entries(&mut self, start: u64, end: u64) -> io::Result<Vec<EntryOf<Types>>> {
        let mut entries = Vec::new();
        let mut bytes = 0;
        for (index, logged) in self.0.lock().entries.range(start..) {
            if *index >= end || bytes >= APPEND_BYTES {
                break;
            }
            bytes += logged.bytes;
            entries.push(logged.entry.clone());
        }
        Ok(entries)
    }

    async fn read_vote(&mut self) -> io::Result<Option<VoteOf<Types>>> {
        Ok(self.0.lock().vote)
    }
}

impl RaftLogStorage<Types> for LogStore {
    type LogReader = LogReader;

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        let log = self.log.0.lock();
        let last_log_id = log.entries.last_key_value().map(|(_, last)| last.entry.log_id).or(log.purged);
        Ok(LogState { last_purged_log_id: log.purged, last_log_id })
    }

    async fn get_log_reader(&mut self) -> LogReader {
        self.log.clone()
    }

    async fn save_vote(&mut self, vote: &VoteOf<Types>) -> io::Result<()> {
        self.log.0.lock().vote = Some(*vote);
        self.commit(vec![Write::meta(VOTE, &StoredVote::from(*vote))]).await
    }

    async fn append<I>(&mut self, entries: I, flushed: IOFlushed<Types>) -> io::Result<()>
    where
        I: IntoIterator<Item = EntryOf<Types>> + openraft::OptionalSend,
        I::IntoIter: openraft::OptionalSend,
    {
        let mut writes = Vec::new();
        for entry in entries {
            let index = entry.log_id.index;
            let encoded = codec::encode(&StoredEntry::from(&entry));
            self.log.0.lock().entries.insert(index, Logged { entry, bytes: encoded.len() });
            writes.push(Write::Put(Table::Log, index.to_be_bytes().into(), encoded));
        }
        self.submit(writes, Box::new(|result| flushed.io_completed(result))).await
    }

    async fn truncate_after(&mut self, last: Option<LogIdOf<Types>>) -> io::Result<()> {
        let first_gone = last.map_or(0, |last| last.index + 1);
        self.log.0.lock().entries.split_off(&first_gone);
        self.commit(vec![Write::DeleteRange(Table::Log, first_gone, u64::MAX)]).await
    }

    async fn purge(&mut self, through: LogIdOf<Types>) -> io::Result<()> {
        {
            let mut log = self.log.0.lock();
            log.entries = log.entries.split_off(&(through.index + 1));
            log.purged = Some(through);
        }
        self.commit(vec![
            Write::DeleteRange(Table::Log, 0, through.index),
            Write::meta(PURGED, &StoredLogId::from(through)),
        ])
        .await
    }
}
