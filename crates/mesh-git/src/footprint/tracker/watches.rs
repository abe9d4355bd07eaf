//! The system's watches, which checkouts nested in one another may share.

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use notify::{ErrorKind, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};

use super::inbox::Inbox;
use super::writes::WriteLog;
use crate::{GitError, Result};

pub(super) struct Watches {
    watcher: RecommendedWatcher,
    holders: HashMap<PathBuf, usize>,
}

/// The folders that one holder has watched.
#[derive(Default)]
pub(super) struct Held(BTreeSet<PathBuf>);

impl Watches {
    pub fn new(inbox: Arc<Inbox>, writes: Arc<WriteLog>) -> notify::Result<Self> {
        // Reads are left out, or the tracker's own git would wake it.
        let config = notify::Config::default().with_event_kinds(EventKindMask::CORE).with_follow_symlinks(false);
        let deliver = move |event| {
            if !writes.take_cookie(&event) {
                writes.note(&event);
                inbox.event(event);
            }
        };
        Ok(Self { watcher: RecommendedWatcher::new(deliver, config)?, holders: HashMap::new() })
    }

    /// Asks the system even for a folder that is held already, since a new folder may have taken its name.
    pub fn watch(&mut self, held: &mut Held, folder: &Path, recursive: bool) -> Result<()> {
        let mode = if recursive { RecursiveMode::Recursive } else { RecursiveMode::NonRecursive };
        match self.watcher.watch(folder, mode).map_err(|error| error.kind) {
            Ok(()) => {
                if held.0.insert(folder.to_owned()) {
                    *self.holders.entry(folder.to_owned()).or_default() += 1;
                }
                Ok(())
            }
            // Its removal is an event of its own.
            Err(ErrorKind::PathNotFound) => Ok(()),
            Err(ErrorKind::Io(error)) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            Err(ErrorKind::MaxFilesWatch) => Err(GitError::TooManyWatches),
            Err(kind) => Err(GitError::reading(folder)(io::Error::other(notify::Error::new(kind)))),
        }
    }

    pub fn release(&mut self, held: &mut Held, mut is_unwanted: impl FnMut(&Path) -> bool) {
        for folder in held.0.extract_if(.., |folder| is_unwanted(folder)) {
            match self.holders.get_mut(&folder) {
                Some(holders) if *holders > 1 => *holders -= 1,
                _ => {
                    self.holders.remove(&folder);
                    // The system has dropped the watch itself if the folder is gone.
                    let _ = self.watcher.unwatch(&folder);
                }
            }
        }
    }
}
