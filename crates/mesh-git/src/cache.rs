//! Answers kept on disk. Any failure here is a miss, never an error.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Repo;

/// Part of every key, so that raising it retires all files in an older layout.
const LAYOUT: u32 = 2;
const PREFIX: &str = "git-";
const MOST_FILES: usize = 512;
const MOST_BYTES: u64 = 256 << 20;

/// One cache file: a checksum, then the value.
pub(crate) struct CacheFile(Option<PathBuf>);

impl CacheFile {
    /// The cache file for `key`, shared by all worktrees of `repo`. With no folder, nothing is cached.
    pub fn new(folder: Option<&Path>, repo: &Repo, kind: &str, key: impl Hash) -> Self {
        let name = format!("{PREFIX}{kind}-{:016x}", digest((LAYOUT, repo.common_dir(), key)));
        Self(folder.map(|folder| folder.join(name)))
    }

    pub fn load<T: DeserializeOwned>(&self) -> Option<T> {
        let mut file = fs::File::open(self.0.as_ref()?).ok()?;
        let mut bytes = Vec::new();
        io::Read::read_to_end(&mut file, &mut bytes).ok()?;
        let (checksum, body) = bytes.split_first_chunk()?;
        if u64::from_le_bytes(*checksum) != digest(body) {
            return None;
        }
        // Eviction goes by this time, so what is in use stays.
        let _ = file.set_modified(SystemTime::now());
        rmp_serde::from_slice(body).ok()
    }

    pub fn store<T: Serialize>(&self, value: &T) {
        let Some(path) = &self.0 else { return };
        if let Err(error) = write(path, value) {
            tracing::warn!(file = %path.display(), %error, "git's answer was not cached, so the next scan repeats the work");
        }
    }
}

fn write<T: Serialize>(path: &Path, value: &T) -> io::Result<()> {
    let folder = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
    let body = rmp_serde::to_vec(value).map_err(io::Error::other)?;

    fs::create_dir_all(folder)?;
    let mut file = tempfile::Builder::new().prefix(PREFIX).tempfile_in(folder)?;
    file.write_all(&digest(body.as_slice()).to_le_bytes())?;
    file.write_all(&body)?;
    file.persist(path)?;

    evict(folder)
}

pub(crate) fn digest(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// Removes the files that were used longest ago, until the rest fit.
fn evict(folder: &Path) -> io::Result<()> {
    let ours = fs::read_dir(folder)?.flatten().filter(|file| file.file_name().to_string_lossy().starts_with(PREFIX));
    let described = ours.filter_map(|file| {
        let metadata = file.metadata().ok()?;
        Some((metadata.modified().ok()?, metadata.len(), file.path()))
    });
    let mut files: Vec<_> = described.collect();
    files.sort_unstable();
    let mut bytes = 0;
    for (newer, (_, length, path)) in files.iter().rev().enumerate() {
        bytes += length;
        if newer >= MOST_FILES || (newer > 0 && bytes > MOST_BYTES) {
            crate::file::remove_or_log(path);
        }
    }
    Ok(())
}
