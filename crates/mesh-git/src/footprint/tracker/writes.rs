//! The order in which files were last written, which tells what a shell command touched without asking git.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, UNIX_EPOCH};

use notify::event::ModifyKind;
use notify::{Event, EventKind};
use walkdir::WalkDir;

use crate::file::{TICK, changed_at};

/// How long the tracker may take to watch a new folder.
const UNWATCHED_FOR: Duration = Duration::from_secs(5);
const PATHS_KEPT: usize = 10_000;
/// How many files one answer names.
const MOST_WRITTEN: usize = 1_000;
/// How many entries of a new folder are looked at. A larger one is most likely a build's output.
const MOST_IN_NEW_FOLDER: usize = 200;

/// What was written in one checkout.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Written {
    /// From its root. Folders that git ignores are not watched, but an ignored file in another folder is listed.
    pub files: BTreeSet<String>,
    /// False if there were more, if the system dropped events, or if the checkout was not watched.
    pub is_complete: bool,
}

pub(super) struct WriteLog {
    /// The system reports events in order. So once it has reported a file made here, it has reported all before it.
    cookie_folder: PathBuf,
    state: Mutex<State>,
    cookie_seen: Condvar,
}

#[derive(Default)]
struct State {
    /// The time of the latest event or mark, in nanoseconds since 1970. No two are the same.
    position: u64,
    writes: BTreeMap<u64, Write>,
    positions: HashMap<PathBuf, u64>,
    /// Writes up to here may be missing.
    lost_until: u64,
    /// The same for single checkouts, which are or were not watched.
    unwatched_until: HashMap<PathBuf, u64>,
    /// Whether the cookies' folder is watched. If not, none would arrive.
    has_cookies: bool,
    awaited_cookies: HashSet<PathBuf>,
}

#[derive(Clone)]
struct Write {
    path: PathBuf,
    /// If it is a folder, its files were made before it could be watched.
    is_new: bool,
}

impl WriteLog {
    pub fn new(cache: &Path) -> Self {
        let folder = cache.join("cookies");
        let made = fs::create_dir_all(&folder).and_then(|()| folder.canonicalize());
        let made =
            made.inspect_err(|error| tracing::warn!(%error, "the last files that a command writes may be missed"));
        Self { cookie_folder: made.unwrap_or(folder), state: Mutex::default(), cookie_seen: Condvar::new() }
    }

    pub fn cookie_folder(&self) -> &Path {
        &self.cookie_folder
    }

    pub fn use_cookies(&self) {
        self.lock().has_cookies = true;
    }

    pub fn note_coverage(&self, checkout: &Path, is_watched: bool) {
        let mut state = self.lock();
        let now = state.advance();
        if !is_watched {
            state.unwatched_until.insert(checkout.to_owned(), u64::MAX);
        } else if let Some(until) = state.unwatched_until.get_mut(checkout) {
            *until = now.min(*until);
        }
    }

    pub fn forget_coverage(&self, checkout: &Path) {
        self.lock().unwatched_until.remove(checkout);
    }

    /// Returns whether the event is about a cookie, and so about no checkout.
    pub fn take_cookie(&self, event: &notify::Result<Event>) -> bool {
        let first = event.iter().flat_map(|event| &event.paths).next();
        let Some(cookie) = first.filter(|path| path.starts_with(&self.cookie_folder)) else { return false };
        self.lock().awaited_cookies.remove(cookie);
        self.cookie_seen.notify_all();
        true
    }

    pub fn note(&self, event: &notify::Result<Event>) {
        let mut state = self.lock();
        let Some(event) = event.as_ref().ok().filter(|event| !event.need_rescan()) else {
            state.lost_until = state.advance();
            return;
        };

        // A file that was only touched has not been written.
        if matches!(event.kind, EventKind::Modify(ModifyKind::Metadata(_))) {
            return;
        }
        let is_new = matches!(event.kind, EventKind::Create(_) | EventKind::Modify(ModifyKind::Name(_)));
        let is_gits = |path: &&PathBuf| path.iter().any(|name| name == ".git");
        for path in event.paths.iter().filter(|path| !is_gits(path)) {
            state.push(Write { path: path.clone(), is_new });
        }
    }

    pub fn mark(&self, timeout: Duration) -> u64 {
        self.catch_up(timeout).advance()
    }

    pub fn since(&self, mark: u64, checkout: &Path, timeout: Duration) -> Written {
        let state = self.catch_up(timeout);
        let recent = state.writes.range(mark.saturating_sub(nanoseconds(UNWATCHED_FOR))..);
        let recent = recent.filter(|(_, write)| write.path.starts_with(checkout));
        let writes: Vec<(u64, Write)> = recent.map(|(position, write)| (*position, write.clone())).collect();
        let unwatched_until = state.unwatched_until.get(checkout).copied().unwrap_or_default();
        let is_nothing_lost = state.lost_until.max(unwatched_until) <= mark;
        drop(state);

        let is_checkout = |folder: &Path| folder.join(".git").exists();
        let is_nested = |path: &Path| path.ancestors().take_while(|above| *above != checkout).any(is_checkout);
        let is_later =
            |file: &PathBuf| file.symlink_metadata().is_ok_and(|file| nanoseconds(changed_at(&file) + TICK) > mark);
        let files_of = |(position, write): &(u64, Write)| match *position > mark {
            true => write.files(),
            // A folder that was made just before may not have been watched yet.
            false => write.files().into_iter().filter(|file| *file != write.path && is_later(file)).collect(),
        };
        let own = writes.iter().flat_map(files_of).filter(|file| !is_nested(file));
        let mut names = own.filter_map(|file| Some(file.strip_prefix(checkout).ok()?.to_str()?.to_owned()));

        let files = names.by_ref().take(MOST_WRITTEN).collect();
        Written { files, is_complete: is_nothing_lost && names.next().is_none() }
    }

    /// Waits until the events of every earlier write have arrived.
    fn catch_up(&self, timeout: Duration) -> MutexGuard<'_, State> {
        let mut state = self.lock();
        if !state.has_cookies {
            return state;
        }
        let cookie = self.cookie_folder.join(state.advance().to_string());
        state.awaited_cookies.insert(cookie.clone());
        drop(state);

        let made = fs::write(&cookie, "").and_then(|()| fs::remove_file(&cookie));
        let made = made.inspect_err(|error| tracing::debug!(%error, "the latest writes are not waited for"));
        let is_awaited = |state: &mut State| made.is_ok() && state.awaited_cookies.contains(&cookie);
        let waited = self.cookie_seen.wait_timeout_while(self.lock(), timeout, is_awaited);

        let (mut state, _) = waited.unwrap_or_else(PoisonError::into_inner);
        state.awaited_cookies.remove(&cookie);
        state
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn advance(&mut self) -> u64 {
        self.position = nanoseconds(UNIX_EPOCH.elapsed().unwrap_or_default()).max(self.position + 1);
        self.position
    }

    fn push(&mut self, write: Write) {
        self.advance();
        let earlier = self.positions.insert(write.path.clone(), self.position);
        let was_new = earlier.and_then(|position| self.writes.remove(&position)).is_some_and(|write| write.is_new);
        self.writes.insert(self.position, Write { is_new: write.is_new || was_new, ..write });

        if self.writes.len() > PATHS_KEPT
            && let Some((position, oldest)) = self.writes.pop_first()
        {
            self.positions.remove(&oldest.path);
            self.lost_until = self.lost_until.max(position);
        }
    }
}

impl Write {
    fn files(&self) -> Vec<PathBuf> {
        match self.path.symlink_metadata() {
            Ok(folder) if folder.is_dir() && self.is_new => {
                let entries = WalkDir::new(&self.path).into_iter().take(MOST_IN_NEW_FOLDER).flatten();
                entries.filter(|entry| !entry.file_type().is_dir()).map(walkdir::DirEntry::into_path).collect()
            }
            Ok(folder) if folder.is_dir() => Vec::new(),
            _ => vec![self.path.clone()],
        }
    }
}

fn nanoseconds(span: Duration) -> u64 {
    u64::try_from(span.as_nanos()).unwrap_or(u64::MAX)
}
