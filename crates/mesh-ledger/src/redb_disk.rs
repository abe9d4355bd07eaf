//! The real disk: one redb file.
//!
//! Damage must never pass for an older state. So every commit has two phases, without which redb would take a harmed
//! last commit for a torn one and drop it, and every checksum is verified when the file is opened.

use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use mesh_core::codec;
use parking_lot::Mutex;
use redb::{Database, ReadOnlyTable, ReadableDatabase, ReadableTable, TableDefinition};

use crate::disk::{Disk, Table, Visitor, Write};
use crate::wal;
use crate::watermarks::Watermarks;

/// The version of everything in a node's folder. Format 2 had a write-ahead log, and formats 1 and 2 no rule levels.
pub const FORMAT: u32 = 3;

const CACHE_BYTES: usize = 1 << 20;
const HINT_BYTES: usize = 512;
/// Present for as long as a store of format 2 has commits in its log.
const WAL_LAP: &str = "wal_lap";

type Bytes = &'static [u8];

#[derive(Clone)]
pub struct RedbDisk(Arc<StateFile>);

struct StateFile {
    path: PathBuf,
    hint: File,
    /// `None` after an error, when only opening it again can tell what it holds.
    database: Mutex<Option<Arc<Database>>>,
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
        let database = load(path)?;
        take_in_wal(&database, &path.with_extension("wal"))?;

        let mut options = File::options();
        let hint = options.read(true).write(true).create(true).mode(0o600).open(path.with_extension("hint"))?;
        Ok(Self(Arc::new(StateFile { path: path.to_owned(), hint, database: Some(database).into() })))
    }

    /// The table with every commit so far. Reading it holds up no later one.
    fn table(&self, table: Table) -> io::Result<(ReadOnlyTable<Bytes, Bytes>, Arc<Database>)> {
        self.0.with(|database| Ok((read(database, table)?, database.clone())))
    }
}

impl StateFile {
    fn with<T>(&self, work: impl FnOnce(&Arc<Database>) -> io::Result<T>) -> io::Result<T> {
        let mut slot = self.database.lock();
        let database = slot.take().map_or_else(|| load(&self.path), Ok)?;
        let result = work(&database)?;
        *slot = Some(database);
        Ok(result)
    }
}

fn load(path: &Path) -> io::Result<Arc<Database>> {
    let mut builder = Database::builder();
    builder.set_cache_size(CACHE_BYTES).set_check_integrity_on_open(true);
    builder.open(path).map(Arc::new).map_err(to_io)
}

/// Converts a store of format 2. One commit takes in the log's records and ends its use, so a crash loses none.
fn take_in_wal(database: &Database, wal: &Path) -> io::Result<()> {
    let meta = read(database, Table::Meta)?;
    let get = |name: &str| meta.get(name.as_bytes()).map_err(to_io);
    if let Some(lap) = get(WAL_LAP)? {
        let was_used = get(Watermarks::OWN)?.is_some();
        let mut writes = wal::read(wal, codec::decode(lap.value())?, was_used)?;
        writes.push(Write::Delete(Table::Meta, WAL_LAP.into()));
        apply(database, writes).map_err(to_io)?;
    }
    match std::fs::remove_file(wal) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
        _ => Ok(()),
    }
}

fn read(database: &Database, table: Table) -> io::Result<ReadOnlyTable<Bytes, Bytes>> {
    database.begin_read().map_err(to_io)?.open_table(definition(table)).map_err(to_io)
}

fn apply(database: &Database, mut writes: Vec<Write>) -> Result<(), redb::Error> {
    // The sort is stable, so the writes to each table keep their order.
    writes.sort_by_key(Write::table);
    let mut transaction = database.begin_write()?;
    transaction.set_two_phase_commit(true);

    for run in writes.chunk_by(|a, b| a.table() == b.table()) {
        let mut table = transaction.open_table(definition(run[0].table()))?;
        for (position, write) in run.iter().enumerate() {
            match (write, run.get(position + 1)) {
                // The next write replaces this one.
                (Write::Put(_, key, _), Some(Write::Put(_, next, _))) if key == next => {}
                (Write::Put(_, key, value), _) => drop(table.insert(key.as_slice(), value.as_slice())?),
                (Write::Delete(_, key), _) => drop(table.remove(key.as_slice())?),
                (Write::DeleteRange(_, first, last), _) => {
                    let first = first.to_be_bytes();
                    let last = last.to_be_bytes();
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
        let file = self.0.clone();
        tokio::task::spawn_blocking(move || file.with(|database| apply(database, writes).map_err(to_io))).await?
    }

    fn set_hint(&self, hint: &[u8]) -> io::Result<()> {
        self.0.hint.write_all_at(hint, 0)
    }

    fn hint(&self) -> io::Result<Vec<u8>> {
        let mut hint = vec![0; HINT_BYTES];
        let length = self.0.hint.read_at(&mut hint, 0)?;
        hint.truncate(length);
        Ok(hint)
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
