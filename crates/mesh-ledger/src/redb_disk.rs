//! The real disk: a redb file, and in front of it a write-ahead log that is folded in when it is full or at a read.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use mesh_core::codec;
use parking_lot::Mutex;
use redb::{Database, ReadOnlyTable, ReadableDatabase, ReadableTable, TableDefinition};

use crate::disk::{Disk, Table, Visitor, Write};
use crate::wal::Wal;

/// The version of everything in a node's folder. Format 1 had no write-ahead log.
pub const FORMAT: u32 = 2;

const CACHE_BYTES: usize = 1 << 20;
const LAP: &str = "wal_lap";

type Bytes = &'static [u8];

#[derive(Clone)]
pub struct RedbDisk(Arc<Files>);

struct Files {
    path: PathBuf,
    /// `None` after an error, when only opening them again can tell what they hold.
    open: Mutex<Option<Open>>,
}

struct Open {
    database: Arc<Database>,
    wal: Wal,
}

fn definition(table: Table) -> TableDefinition<'static, Bytes, Bytes> {
    TableDefinition::new(table.name())
}

fn to_io(error: impl Into<redb::Error>) -> io::Error {
    match error.into() {
        redb::Error::Io(error) => error,
        other => io::Error::other(other),
    }
}

impl RedbDisk {
    /// Makes a new, empty store holding `writes`.
    pub fn create(path: &Path, writes: &[Write]) -> io::Result<()> {
        let create = || -> Result<(), redb::Error> {
            let database = Database::create(path)?;
            let transaction = database.begin_write()?;
            for table in Table::ALL {
                transaction.open_table(definition(table))?;
            }
            transaction.commit()?;
            apply(&database, writes.to_vec())
        };
        create().map_err(to_io)
    }

    /// Opens a store that exists. A damaged, empty or missing file is an error, never an empty store.
    pub fn open(path: &Path) -> io::Result<Self> {
        Ok(Self(Arc::new(Files { path: path.to_owned(), open: Some(Open::load(path)?).into() })))
    }

    /// The table with every commit so far. Reading it holds up no later one.
    fn table(&self, table: Table) -> io::Result<(ReadOnlyTable<Bytes, Bytes>, Arc<Database>)> {
        self.0.with(|open| {
            if !open.wal.is_empty() {
                open.fold(Vec::new())?;
            }
            Ok((read(&open.database, table)?, open.database.clone()))
        })
    }
}

impl Files {
    fn with<T>(&self, work: impl FnOnce(&mut Open) -> io::Result<T>) -> io::Result<T> {
        let mut slot = self.open.lock();
        let mut open = slot.take().map_or_else(|| Open::load(&self.path), Ok)?;
        let result = work(&mut open)?;
        *slot = Some(open);
        Ok(result)
    }
}

impl Open {
    fn load(path: &Path) -> io::Result<Self> {
        let database = Arc::new(Database::builder().set_cache_size(CACHE_BYTES).open(path).map_err(to_io)?);
        let (meta, wal) = (read(&database, Table::Meta)?, path.with_extension("wal"));
        let lap = meta.get(LAP.as_bytes()).map_err(to_io)?.map(|lap| codec::decode(lap.value())).transpose()?;
        drop(meta);
        if lap.is_none() {
            Wal::create(&wal)?;
        }
        let mut open = Self { database, wal: Wal::open(&wal, lap.unwrap_or(u64::MAX))? };
        // The last record may be in the page cache only, so nothing is ever appended after it.
        open.fold(Vec::new())?;
        Ok(open)
    }

    fn commit(&mut self, writes: Vec<Write>) -> io::Result<()> {
        let size: usize = writes.iter().map(Write::size).sum();
        let is_logged = size < CACHE_BYTES / 4 && self.wal.append(&codec::encode(&writes))?;
        if is_logged { Ok(()) } else { self.fold(writes) }
    }

    /// Moves the log's records into the database, with `later` after them, and begins a new lap.
    fn fold(&mut self, later: Vec<Write>) -> io::Result<()> {
        let (mut writes, lap) = (Vec::new(), rand::random());
        self.wal.replay(|record| Ok(codec::decode(record).map(|logged: Vec<Write>| writes.extend(logged))?))?;
        writes.extend(later.into_iter().chain([Write::meta(LAP, &lap)]));
        apply(&self.database, writes).map_err(to_io)?;
        self.wal.begin(lap);
        Ok(())
    }
}

fn read(database: &Database, table: Table) -> io::Result<ReadOnlyTable<Bytes, Bytes>> {
    database.begin_read().map_err(to_io)?.open_table(definition(table)).map_err(to_io)
}

fn apply(database: &Database, mut writes: Vec<Write>) -> Result<(), redb::Error> {
    writes.sort_by_key(Write::table);
    let transaction = database.begin_write()?;
    for run in writes.chunk_by(|a, b| a.table() == b.table()) {
        let mut table = transaction.open_table(definition(run[0].table()))?;
        for (position, write) in run.iter().enumerate() {
            match (write, run.get(position + 1)) {
                (Write::Put(_, key, _), Some(Write::Put(_, next, _))) if key == next => {}
                (Write::Put(_, key, value), _) => drop(table.insert(key.as_slice(), value.as_slice())?),
                (Write::Delete(_, key), _) => drop(table.remove(key.as_slice())?),
                (Write::DeleteRange(_, first, last), _) => {
                    let (first, last) = (first.to_be_bytes(), last.to_be_bytes());
                    table.retain_in(first.as_slice()..=last.as_slice(), |_, _| false)?;
                }
            }
        }
    }
    Ok(transaction.commit()?)
}

#[async_trait]
impl Disk for RedbDisk {
    async fn commit(&self, writes: Vec<Write>) -> io::Result<()> {
        let files = self.0.clone();
        tokio::task::spawn_blocking(move || files.with(|open| open.commit(writes))).await?
    }

    fn get(&self, table: Table, key: &[u8]) -> io::Result<Option<Vec<u8>>> {
        let (table, _kept_open) = self.table(table)?;
        Ok(table.get(key).map_err(to_io)?.map(|value| value.value().to_vec()))
    }

    fn scan_back(&self, table: Table, visit: Visitor<'_>) -> io::Result<()> {
        let (table, _kept_open) = self.table(table)?;
        for row in table.iter().map_err(to_io)?.rev() {
            let (key, value) = row.map_err(to_io)?;
            if !visit(key.value(), value.value())? {
                break;
            }
        }
        Ok(())
    }
}
