//! Changing the user's files so that no reader sees half of one.

use std::fs::{self, Metadata, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;
use std::time::Duration;

use crate::{GitError, Result};

const MOST_BYTES_READ: u64 = 1 << 20;

/// The text of a file, or of its first megabyte.
pub(crate) fn read_start(path: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    fs::File::open(path)?.take(MOST_BYTES_READ).read_to_end(&mut bytes)?;
    Ok(crate::git::text(&bytes))
}

/// The same, but a file that does not exist is empty.
pub(crate) fn read_start_or_empty(path: &Path) -> Result<String> {
    match read_start(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(String::new()),
        read => read.map_err(GitError::reading(path)),
    }
}

/// Writes through a symbolic link. A file that exists keeps its permissions; a new one gets `mode`.
pub fn replace(path: &Path, content: &str, mode: u32) -> Result<()> {
    replace_bytes(path, content.as_bytes(), mode)
}

pub(crate) fn replace_bytes(path: &Path, content: &[u8], mode: u32) -> Result<()> {
    let real = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let write = || -> io::Result<()> {
        let folder = real.parent().unwrap_or(Path::new("."));
        fs::create_dir_all(folder)?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(content)?;
        file.as_file()
            .set_permissions(real.metadata().map_or(Permissions::from_mode(mode), |old| old.permissions()))?;
        file.as_file().sync_data()?;
        file.into_temp_path().persist(&real).map_err(|failed| failed.error)
    };
    write().map_err(GitError::writing(path))
}

/// Removes a file for a caller that can go on without that. A file that is already gone is no failure.
pub(crate) fn remove_or_log(path: &Path) {
    if let Err(error) = remove(path) {
        tracing::warn!(file = %path.display(), %error, "the file was not removed");
    }
}

/// Removes a file that may be gone already.
pub(crate) fn remove(path: &Path) -> Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(GitError::writing(path)(error)),
        _ => Ok(()),
    }
}

/// File times move in ticks, so a second change this soon after the first might leave them as they are.
pub(crate) const TICK: Duration = Duration::from_millis(20);

/// When a file or what is known of it last changed, since 1970. Unlike its modification time, no program can set this.
pub(crate) fn changed_at(file: &Metadata) -> Duration {
    Duration::new(file.ctime() as u64, file.ctime_nsec() as u32)
}
