//! One async lock for each key, so that a write waits for the disk only behind another write to the same thing.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;

/// It holds an entry only for as long as someone has or awaits that key's lock.
pub(crate) struct KeyedLock<K>(Mutex<BTreeMap<K, Entry>>);

#[derive(Default)]
struct Entry {
    lock: Arc<tokio::sync::Mutex<()>>,
    users: usize,
}

pub(crate) struct KeyGuard<'a, K: Ord> {
    locks: &'a KeyedLock<K>,
    key: K,
    /// `None` while it is awaited.
    held: Option<OwnedMutexGuard<()>>,
}

impl<K: Ord + Clone> KeyedLock<K> {
    pub fn new() -> Self {
        Self(Mutex::default())
    }

    /// Whoever takes several keys must take them in ascending order.
    pub async fn lock(&self, key: K) -> KeyGuard<'_, K> {
        let lock = {
            let mut entries = self.0.lock();
            let entry = entries.entry(key.clone()).or_default();
            entry.users += 1;
            entry.lock.clone()
        };
        let mut guard = KeyGuard { locks: self, key, held: None };
        guard.held = Some(lock.lock_owned().await);
        guard
    }
}

impl<K: Ord> Drop for KeyGuard<'_, K> {
    fn drop(&mut self) {
        self.held = None;
        let mut entries = self.locks.0.lock();
        let Some(entry) = entries.get_mut(&self.key) else { return };
        entry.users -= 1;
        if entry.users == 0 {
            entries.remove(&self.key);
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn only_the_same_key_waits_and_nothing_is_left_behind() {
        let locks = KeyedLock::new();
        let first = locks.lock("a").now_or_never().unwrap();
        assert!(locks.lock("b").now_or_never().is_some());
        assert!(locks.lock("a").now_or_never().is_none());

        drop(first);
        assert!(locks.lock("a").now_or_never().is_some());
        assert!(locks.0.lock().is_empty());
    }
}
