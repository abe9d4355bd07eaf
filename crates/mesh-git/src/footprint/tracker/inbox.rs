//! What has happened since the tracker last looked, in bounded memory.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::Repo;

/// Past this many changed paths, they count as an overflow.
const MOST_PATHS: usize = 50_000;

#[derive(Default)]
pub(super) struct Inbox {
    pending: Mutex<Pending>,
    arrived: Condvar,
}

#[derive(Default)]
pub(super) struct Pending {
    pub changed: HashSet<PathBuf>,
    /// Events were lost, so anything may have changed.
    pub overflowed: bool,
    /// Checkouts to track.
    pub requests: BTreeMap<PathBuf, Option<Repo>>,
    closed: bool,
}

impl Inbox {
    pub fn event(&self, event: notify::Result<notify::Event>) {
        self.post(|pending| match event {
            Ok(event) if !event.need_rescan() && pending.changed.len() < MOST_PATHS => {
                pending.changed.extend(event.paths)
            }
            _ => pending.overflowed = true,
        });
    }

    pub fn request(&self, checkout: PathBuf, repo: Option<Repo>) {
        self.post(|pending| drop(pending.requests.insert(checkout, repo)));
    }

    pub fn close(&self) {
        self.post(|pending| pending.closed = true);
    }

    pub fn is_closed(&self) -> bool {
        self.lock().closed
    }

    /// Waits for something to do, or until `deadline`. File events come in bursts, so it gathers more for as long as `pause` then says.
    /// `None` once closed.
    pub fn collect(&self, deadline: Option<Instant>, pause: impl FnOnce() -> Duration) -> Option<Pending> {
        let timeout = deadline.map_or(Duration::MAX, |deadline| deadline.saturating_duration_since(Instant::now()));
        let is_empty = |pending: &mut Pending| !pending.has_events() && pending.requests.is_empty() && !pending.closed;
        let waited = self.arrived.wait_timeout_while(self.lock(), timeout, is_empty);
        if waited.unwrap_or_else(PoisonError::into_inner).0.has_events() {
            std::thread::sleep(pause());
        }
        let mut pending = self.lock();
        (!pending.closed).then(|| std::mem::take(&mut *pending))
    }

    fn post(&self, write: impl FnOnce(&mut Pending)) {
        write(&mut self.lock());
        self.arrived.notify_one();
    }

    fn lock(&self) -> MutexGuard<'_, Pending> {
        self.pending.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Pending {
    fn has_events(&self) -> bool {
        self.overflowed || !self.changed.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use notify::event::Flag;
    use notify::{Event, EventKind};

    use super::*;

    fn overflows(events: impl IntoIterator<Item = notify::Result<Event>>) -> bool {
        let inbox = Inbox::default();
        events.into_iter().for_each(|event| inbox.event(event));
        let pending = inbox.collect(None, || Duration::ZERO).unwrap();
        assert!(pending.changed.len() <= MOST_PATHS);
        pending.overflowed
    }

    #[test]
    fn lost_events_watcher_errors_and_floods_are_overflows() {
        let edits = |count| (0..count).map(|n: usize| Ok(Event::new(EventKind::Any).add_path(n.to_string().into())));
        assert!(!overflows(edits(MOST_PATHS)));
        assert!(overflows(edits(MOST_PATHS + 1)));
        assert!(overflows([Ok(Event::new(EventKind::Other).set_flag(Flag::Rescan))]));
        assert!(overflows([Err(notify::Error::generic("failed"))]));
    }
}
