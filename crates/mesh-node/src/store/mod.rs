//! The node's folder: its format, its first contents, and the one queue through which the node writes.

mod copies;
mod settings;

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, ErrorKind, Write as _};
use std::sync::Arc;

use mesh_core::codec;
use mesh_core::ids::MeshId;
use mesh_core::ledger::Ledger;
use mesh_core::problem::Problem;
use mesh_ledger::{Disk, FORMAT, RedbDisk, Replicated, Table, Write};
use mesh_os::Home;
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use self::settings::Settings;
use crate::Result;

type Staged = BTreeMap<(Table, Vec<u8>), Write>;

pub struct Store {
    pub disk: Arc<dyn Disk>,
    home: Home,
    /// Writes that nobody waits for. They go out with the next commit.
    staged: Mutex<Staged>,
    committing: tokio::sync::Mutex<()>,
}

impl Store {
    /// Opens the folder, or fills an empty one. A damaged or newer folder is left untouched.
    pub fn open(home: &Home) -> Result<Self> {
        let format = match fs::read_to_string(home.format()) {
            Ok(text) => check_format(home, &text)?,
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(unreadable(home, error)),
            Err(_) => create(home).map(|()| FORMAT)?,
        };
        let disk = Arc::new(RedbDisk::open(&home.state()).map_err(|error| match error.kind() {
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded => unwritable(home, error),
            _ => unreadable(home, error),
        })?);
        // Before the first commit, which an older meshctl might misread.
        if format < FORMAT {
            write_format(home).map_err(|error| unwritable(home, error))?;
        }
        Ok(Self { disk, home: home.clone(), staged: Mutex::default(), committing: tokio::sync::Mutex::default() })
    }

    pub fn home(&self) -> &Home {
        &self.home
    }

    pub fn unreadable(&self, cause: impl std::fmt::Display) -> Problem {
        unreadable(&self.home, cause)
    }

    /// A commit that failed may have reached the disk all the same, and would then be there after a restart.
    pub fn unwritable(&self, error: io::Error) -> Problem {
        let cause = unwritable(&self.home, error);
        let message = format!("{}; whether the change was stored is unknown", cause.message);
        let hint = "make room on that disk; after `meshctl down`, `meshctl board` shows what was stored";
        Problem { message, hint: hint.into(), ..cause }
    }

    pub fn meta<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        self.disk.meta(name).map_err(|error| self.unreadable(error))
    }

    /// Every value filed by [`file`] under `shelf`, by its name there.
    pub fn shelf<T: DeserializeOwned>(&self, shelf: &str) -> Result<BTreeMap<String, T>> {
        let (prefix, mut found) = (format!("{shelf}/"), BTreeMap::new());
        let scanned = self.disk.scan_back(Table::Records, &mut |key, value| {
            if let Some(name) = key.strip_prefix(prefix.as_bytes()) {
                found.insert(String::from_utf8_lossy(name).into_owned(), codec::decode(value)?);
            }
            Ok(true)
        });
        scanned.map(|()| found).map_err(|error| self.unreadable(error))
    }

    pub fn stage(&self, writes: impl IntoIterator<Item = Write>) {
        self.staged.lock().extend(writes.into_iter().map(|write| (slot(&write), write)));
    }

    /// Syncs what is staged, and `writes` after it. If that fails, `writes` are dropped and the rest stays staged.
    pub async fn commit(self: &Arc<Self>, writes: Vec<Write>) -> Result<()> {
        let store = self.clone();
        // On a task of its own, so that a caller that gives up cannot let a later commit overtake this one.
        let committing = tokio::spawn(async move {
            let _alone = store.committing.lock().await;
            let earlier = std::mem::take(&mut *store.staged.lock());
            if earlier.is_empty() && writes.is_empty() {
                return Ok(());
            }
            store.disk.commit(earlier.values().cloned().chain(writes).collect()).await.inspect_err(|_| {
                let mut staged = store.staged.lock();
                let later = std::mem::replace(&mut *staged, earlier);
                staged.extend(later);
            })
        });
        committing.await.unwrap_or_else(|stopped| Err(stopped.into())).map_err(|error| self.unwritable(error))
    }
}

/// The write that files `value` under `shelf`, or removes what is there.
pub fn file<T: Serialize>(shelf: &str, name: &str, value: Option<&T>) -> Write {
    let key = format!("{shelf}/{name}").into_bytes();
    match value {
        Some(value) => Write::Put(Table::Records, key, codec::encode(value)),
        None => Write::Delete(Table::Records, key),
    }
}

fn slot(write: &Write) -> (Table, Vec<u8>) {
    match write {
        Write::Put(table, key, _) | Write::Delete(table, key) => (*table, key.clone()),
        // Longer than any numbered key, so it follows them.
        Write::DeleteRange(table, ..) => (*table, vec![u8::MAX; 9]),
    }
}

fn unreadable(home: &Home, cause: impl std::fmt::Display) -> Problem {
    let message = format!("the node's state in {} cannot be read: {cause}", home.path().display());
    let hint = "move that folder aside, then `meshctl join` the mesh again or `meshctl restore` a backup";
    Problem::new("unreadable_state", message, hint)
}

fn unwritable(home: &Home, error: io::Error) -> Problem {
    let message = format!("{} cannot be written: {error}", home.state().display());
    Problem::new("disk", message, "make room on that disk, then try again")
}

fn check_format(home: &Home, text: &str) -> Result<u32> {
    match text.trim().parse::<u32>() {
        Ok(known @ 1..=FORMAT) => Ok(known),
        Ok(newer) if newer > FORMAT => {
            let message = format!("{} has format {newer}, and this meshctl reads {FORMAT}", home.path().display());
            Err(Problem::new("newer_format", message, "install the newer meshctl that wrote it"))
        }
        _ => Err(unreadable(home, "its `format` file holds no known version")),
    }
}

/// The format file comes last, so a folder that has one once had a whole store.
fn create(home: &Home) -> Result<()> {
    let write = || {
        if !home.state().exists() {
            let settings = Settings::fresh()?;
            let profile = settings.profile(crate::membership::new_raft_id(), Vec::new());
            let mesh = MeshId { id: rand::random(), epoch: 0 };
            let me = settings.identity().map_err(io::Error::other)?.id();
            let ledger = Ledger::found(mesh, me, profile.clone()).at_highest_level(rand::random());
            let mut writes = Replicated::start_from(&ledger, profile.raft_id, None);
            writes.push(settings.write());
            let draft = home.state().with_extension("new");
            drop(fs::remove_file(&draft));
            RedbDisk::create(&draft, &writes)?;
            fs::set_permissions(&draft, std::os::unix::fs::PermissionsExt::from_mode(0o600))?;
            fs::rename(draft, home.state())?;
        }
        write_format(home)
    };
    write().map_err(|error| home.unusable(&error))
}

fn write_format(home: &Home) -> io::Result<()> {
    let draft = home.format().with_extension("new");
    let mut file = fs::File::create(&draft)?;
    writeln!(file, "{FORMAT}")?;
    file.sync_all()?;
    fs::rename(draft, home.format())?;
    fs::File::open(home.path())?.sync_all()
}
