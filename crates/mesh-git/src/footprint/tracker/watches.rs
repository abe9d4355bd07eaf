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
    /// `None` if the system would give none, so that nothing can be watched.
    watcher: Option<RecommendedWatcher>,
    writes: Arc<WriteLog>,
    holders: HashMap<PathBuf, usize>,
}

/// The folders that one holder has watched.
#[derive(Default)]
pub(super) struct Held(BTreeSet<PathBuf>);

impl Watches {
    pub fn new(inbox: Arc<Inbox>, writes: Arc<WriteLog>) -> Self {
        // Reads are left out, or the tracker's own git would wake it.
        let config = notify::Config::default().with_event_kinds(EventKindMask::CORE).with_follow_symlinks(false);
        let log = writes.clone();
        let deliver = move |event| {
            if !log.take_cookie(&event) {
                log.note(&event);
                inbox.event(event);
            }
        };
        let watcher = RecommendedWatcher::new(deliver, config);
        let watcher = watcher.inspect_err(|error| tracing::warn!(%error, "no file can be watched")).ok();
        Self { watcher, writes, holders: HashMap::new() }
    }

    /// Notes whether every write in `checkout` is seen from now on.
    pub fn note_coverage(&self, checkout: &Path, is_watched: bool) {
        self.writes.note_coverage(checkout, is_watched);
    }

    pub fn forget_coverage(&self, checkout: &Path) {
        self.writes.forget_coverage(checkout);
    }

    /// Asks the system even for a folder that is held already, since a new folder may have taken its name.
    pub fn watch(&mut self, held: &mut Held, folder: &Path, recursive: bool) -> Result<()> {
        let mode = if recursive { RecursiveMode::Recursive } else { RecursiveMode::NonRecursive };
        let watcher = self.watcher.as_mut().ok_or(GitError::TooManyWatches)?;
        match watcher.watch(folder, mode).map_err(|error| error.kind) {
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
                    let _ = self.watcher.as_mut().map(|watcher| watcher.unwatch(&folder));
                }
            }
        }
    }
}
