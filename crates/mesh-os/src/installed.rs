//! Records where `setup` has installed hooks, so that the node notices when they are removed. It needs no running node.

use std::fs;
use std::io;
use std::path::PathBuf;

use mesh_core::codec;
use serde::{Deserialize, Serialize};

use crate::Home;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Installed {
    /// What `setup` was given, such as `claude`.
    pub what: String,
    /// Empty where the hooks serve every repository.
    pub repo: String,
    /// The checkout or clone that they belong to. Once that is gone, so is the need for them.
    pub within: PathBuf,
    pub file: PathBuf,
    /// Text that the file holds for as long as they are there.
    pub mark: String,
}

fn all(home: &Home) -> impl Iterator<Item = (PathBuf, Installed)> {
    let notes = fs::read_dir(home.path().join("installed")).into_iter().flatten().flatten().map(|entry| entry.path());
    notes.filter_map(|note| match read(&note) {
        Ok(installed) => Some((note, installed)),
        Err(error) => {
            tracing::debug!(file = %note.display(), %error, "a record of installed hooks was skipped");
            None
        }
    })
}

fn read(note: &std::path::Path) -> io::Result<Installed> {
    Ok(codec::decode(&fs::read(note)?)?)
}

/// Replaces what is known of the hooks for `what` in `within`.
pub fn remember(home: &Home, what: &str, within: &std::path::Path, now: Vec<Installed>) -> io::Result<()> {
    let earlier: Vec<_> = all(home).filter(|(_, known)| known.what == what && known.within == within).collect();
    for installed in now {
        let folder = home.path().join("installed");
        let note = fs::create_dir_all(&folder).and_then(|()| tempfile::NamedTempFile::with_prefix_in(what, folder))?;
        fs::write(note.path(), codec::encode(&installed))?;
        note.keep()?;
    }
    earlier.into_iter().try_for_each(|(note, _)| fs::remove_file(note))
}

pub fn list(home: &Home) -> Vec<Installed> {
    all(home).map(|(_, known)| known).collect()
}

pub fn has_agents(home: &Home) -> bool {
    all(home).any(|(_, known)| known.what != "git")
}

pub fn missing(home: &Home) -> Vec<Installed> {
    let is_there = |known: &Installed| {
        fs::read(&known.file).is_ok_and(|bytes| String::from_utf8_lossy(&bytes).contains(&known.mark))
    };
    all(home).map(|(_, known)| known).filter(|known| known.within.exists() && !is_there(known)).collect()
}
