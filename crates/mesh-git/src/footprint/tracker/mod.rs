//! Keeping the footprints of whole clones current, from file events.

mod checkout;
mod clone;
mod inbox;
mod watches;
mod writes;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{io, thread};

use mesh_core::conflict::Changes;
use mesh_core::target::Target;

use self::clone::TrackedClone;
use self::inbox::{Inbox, Pending};
use self::watches::{Held, Watches};
use self::writes::WriteLog;
pub use self::writes::Written;
use crate::Repo;

/// How long events gather before they are read. After a slow reading, the next waits for as long as it took.
const SHORTEST_PAUSE: Duration = Duration::from_millis(150);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// Watches clones on a thread of its own, until it is dropped.
pub struct Tracker {
    inbox: Arc<Inbox>,
    writes: Arc<WriteLog>,
}

/// All that one clone has not landed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Survey {
    /// The common git folder; for a path that lies in no checkout, that path.
    pub clone: PathBuf,
    /// Empty if the clone could never be named.
    pub repo_id: String,
    /// When this reading began.
    pub began: Instant,
    /// Every worktree, clean ones too, then every recent local branch with unlanded work.
    /// Empty if the clone is gone or has opted out.
    pub entries: Vec<Entry>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Entry {
    /// `None` for a branch that is not checked out.
    pub checkout: Option<PathBuf>,
    pub branch: Option<String>,
    pub paths: Vec<Target>,
    /// Those of `paths` that differ from the checkout's last commit.
    pub uncommitted: Vec<Target>,
    pub lines: Changes,
    /// Why it cannot be read or watched. `paths` are then the last known.
    pub unreadable: Option<String>,
    /// The system has too few watches, so it is read every few seconds instead.
    pub is_polled: bool,
}

impl Tracker {
    /// `report` is called on the tracker's thread, after each reading that differs from the one before, or that
    /// follows a change to the refs.
    pub fn start(cache: PathBuf, report: impl Fn(Survey) + Send + 'static) -> io::Result<Self> {
        let inbox = Arc::new(Inbox::default());
        let writes = Arc::new(WriteLog::new(&cache));
        let mut watches = Watches::new(inbox.clone(), writes.clone());
        match watches.watch(&mut Held::default(), writes.cookie_folder(), false) {
            Ok(()) => writes.use_cookies(),
            Err(error) => tracing::warn!(%error, "the last files that a command writes may be missed"),
        }

        let worker = Worker { inbox: inbox.clone(), watches, cache, clones: BTreeMap::new(), report: Box::new(report) };
        thread::Builder::new().name("footprints".to_owned()).spawn(move || worker.run())?;
        Ok(Self { inbox, writes })
    }

    /// A position after every write that has been made so far. Waits up to `timeout` for the system to report them.
    pub fn mark(&self, timeout: Duration) -> u64 {
        self.writes.mark(timeout)
    }

    /// The files in `checkout` that were written, made or removed since `mark`. Waits as [`Self::mark`] does.
    pub fn written_since(&self, mark: u64, checkout: &Path, timeout: Duration) -> Written {
        self.writes.since(mark, checkout, timeout)
    }

    /// Begins to watch every worktree of the clone that holds `checkout`. Idempotent and instant.
    /// A survey always follows the first call for a path.
    pub fn track(&self, checkout: &Path) {
        self.inbox.request(checkout.to_owned(), None);
    }

    /// The same, running git with `repo`'s environment.
    pub fn track_repo(&self, repo: Repo) {
        self.inbox.request(repo.root().to_owned(), Some(repo));
    }
}

impl Drop for Tracker {
    fn drop(&mut self) {
        self.inbox.close();
    }
}

struct Worker {
    inbox: Arc<Inbox>,
    watches: Watches,
    cache: PathBuf,
    /// By common git folder.
    clones: BTreeMap<PathBuf, TrackedClone>,
    report: Box<dyn Fn(Survey) + Send>,
}

impl Worker {
    fn run(mut self) {
        let mut rest_until = Instant::now();
        loop {
            let due = self.clones.values().filter_map(TrackedClone::due).min();
            let pause = || rest_until.saturating_duration_since(Instant::now()).max(SHORTEST_PAUSE);
            let Some(pending) = self.inbox.collect(due, pause) else { return };

            let began = Instant::now();
            self.deliver(pending, began);
            for (folder, mut clone) in std::mem::take(&mut self.clones) {
                if let Some((repo_id, entries)) = clone.update(&mut self.watches, began) {
                    self.report(Survey { clone: folder.clone(), repo_id, began, entries });
                }
                if !clone.is_gone() {
                    self.clones.insert(folder, clone);
                }
            }
            self.clones.values_mut().for_each(TrackedClone::read_ahead);
            rest_until = Instant::now() + began.elapsed().min(LONGEST_PAUSE);
        }
    }

    fn deliver(&mut self, pending: Pending, now: Instant) {
        for clone in self.clones.values_mut() {
            if pending.overflowed {
                clone.invalidate_all(now);
            }
            pending
                .changed
                .iter()
                .filter(|path| !path.starts_with(&self.cache))
                .for_each(|path| clone.notice(path, now));
        }
        for (path, repo) in pending.requests {
            if self.clones.values().any(|clone| clone.was_asked_for(&path)) {
                continue;
            }
            match repo.map_or_else(|| Repo::discover(&path), Ok) {
                Ok(repo) => {
                    let clone = self.clones.entry(repo.common_dir().to_owned());
                    clone.or_insert_with(|| TrackedClone::new(repo, self.cache.clone(), now)).ask_for(path, now);
                }
                Err(_) => self.report(Survey { clone: path, repo_id: String::new(), began: now, entries: Vec::new() }),
            }
        }
    }

    fn report(&self, survey: Survey) {
        if !self.inbox.is_closed() {
            (self.report)(survey);
        }
    }
}
