//! The node's real folder: its format, its first contents, and the few files beside the store.
//!
//! A damaged or newer folder is refused and left untouched.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write as _};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use mesh_core::ids::ClaimId;
use mesh_core::limits;
use mesh_core::problem::{Code, Problem};
use mesh_core::task::{LogEnd, TaskId};
use mesh_ledger::{Disk, FORMAT, RedbDisk, Write};
use mesh_os::Home;
use parking_lot::Mutex;

use super::in_flight::{self, InFlightFile};
use super::{FileIdentity, Storage};
use crate::Result;
use crate::refusals::{unreadable_state, unwritable_state};

pub(crate) struct Folder {
    home: Home,
    disk: Arc<RedbDisk>,
    /// Without this file a node still grants, and a claim in flight then stays held if the node is killed.
    in_flight: Mutex<Option<InFlightFile>>,
}

impl Folder {
    /// Opens the folder, or fills an empty one with `first_contents`.
    pub fn open(home: &Home, first_contents: impl FnOnce() -> io::Result<Vec<Write>>) -> Result<Self> {
        let format = match fs::read_to_string(home.format()) {
            Ok(text) => check_format(home, &text)?,
            Err(error) if error.kind() == ErrorKind::NotFound => {
                create(home, first_contents).map_err(|error| home.unusable(&error))?;
                FORMAT
            }
            Err(error) => return Err(unreadable_state(home, error)),
        };

        let disk = RedbDisk::open(&home.state()).map_err(|error| match error.kind() {
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded => unwritable_state(home, error),
            _ => unreadable_state(home, error),
        })?;
        // Before the first commit, which an older meshctl might misread.
        if format < FORMAT {
            write_format(home).map_err(|error| unwritable_state(home, error))?;
        }
        Ok(Self { home: home.clone(), disk: Arc::new(disk), in_flight: Mutex::default() })
    }
}

impl Storage for Folder {
    fn home(&self) -> &Home {
        &self.home
    }

    fn disk(&self) -> Arc<dyn Disk> {
        self.disk.clone()
    }

    fn file_identity(&self) -> io::Result<FileIdentity> {
        let metadata = self.home.state().metadata()?;
        Ok(FileIdentity { inode: metadata.ino(), created: metadata.created().ok() })
    }

    fn save_backup(&self, prefix: &str, contents: &[u8]) -> io::Result<PathBuf> {
        let folder = self.home.path().join("former");
        fs::create_dir_all(&folder)?;
        let mut file = tempfile::Builder::new().prefix(prefix).suffix(".backup").tempfile_in(&folder)?;
        file.write_all(contents)?;
        file.as_file().sync_all()?;
        let (_, path) = file.keep()?;
        Ok(path)
    }

    fn task_log(&self, id: TaskId) -> io::Result<LogEnd> {
        // Opening a pipe would block, and a link could lead to the node's key.
        let path = self.home.task_log(id);
        let listed = path.symlink_metadata()?;
        let not_regular = || io::Error::other("it is not a regular file");
        if !listed.is_file() {
            return Err(not_regular());
        }
        let mut file = File::open(path)?;
        let opened = file.metadata()?;
        if (opened.dev(), opened.ino()) != (listed.dev(), listed.ino()) {
            return Err(not_regular());
        }

        let most = limits::TASK_LOG_BYTES as u64;
        let start = file.seek(SeekFrom::Start(opened.len().saturating_sub(most)))?;
        let mut bytes = Vec::new();
        file.take(most).read_to_end(&mut bytes)?;
        Ok(LogEnd::of(&bytes, start > 0))
    }

    fn claims_left_in_flight(&self) -> io::Result<Vec<ClaimId>> {
        in_flight::read(&self.home.in_flight())
    }

    fn reset_in_flight(&self) -> io::Result<()> {
        let path = self.home.in_flight();
        remove_if_present(&path)?;
        match InFlightFile::create(&path) {
            Ok(file) => *self.in_flight.lock() = Some(file),
            Err(error) => tracing::warn!(%error, "claims in flight are not recorded"),
        }
        Ok(())
    }

    fn mark_in_flight(&self, claim: &ClaimId) -> io::Result<()> {
        self.in_flight.lock().as_mut().map_or(Ok(()), |file| file.insert(claim))
    }

    fn unmark_in_flight(&self, claim: &ClaimId) -> io::Result<()> {
        self.in_flight.lock().as_mut().map_or(Ok(()), |file| file.erase(claim))
    }
}

pub(super) fn remove_if_present(path: &Path) -> io::Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        result => result,
    }
}

fn check_format(home: &Home, text: &str) -> Result<u32> {
    match text.trim().parse::<u32>() {
        Ok(known @ 1..=FORMAT) => Ok(known),
        Ok(newer) if newer > FORMAT => {
            let message = format!("{} has format {newer}, and this meshctl reads {FORMAT}", home.path().display());
            Err(Problem::of(Code::NewerFormat, message, "install the newer meshctl that wrote it"))
        }
        _ => Err(unreadable_state(home, "its `format` file holds no known version")),
    }
}

/// The format file comes last, so a folder that has one once had a whole store.
fn create(home: &Home, first_contents: impl FnOnce() -> io::Result<Vec<Write>>) -> io::Result<()> {
    if !home.state().exists() {
        let draft = home.state().with_extension("new");
        remove_if_present(&draft)?;
        RedbDisk::create(&draft, &first_contents()?)?;
        fs::set_permissions(&draft, Permissions::from_mode(0o600))?;
        fs::rename(draft, home.state())?;
    }
    write_format(home)
}

fn write_format(home: &Home) -> io::Result<()> {
    let draft = home.format().with_extension("new");
    let mut file = fs::File::create(&draft)?;
    writeln!(file, "{FORMAT}")?;
    file.sync_all()?;
    fs::rename(draft, home.format())?;
    fs::File::open(home.path())?.sync_all()
}
