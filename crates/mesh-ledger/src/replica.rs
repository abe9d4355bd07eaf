//! This node's copy of the ledger, in memory and on disk.
//!
//! Raft, the feed and the leader's replies all deliver the same committed steps. Whichever comes first is applied, so
//! the copy only moves forward. It is copy-on-write: a reader keeps the version that it took, and holds up nobody.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

use mesh_core::codec;
use mesh_core::ledger::{Change, Command, Ledger, Outcome, Step, Tip, TooNew};
use mesh_core::level::Level;
use parking_lot::{Mutex, RwLock};
use tokio::sync::watch;
use tracing::{error, warn};

use crate::changes::Changes;
use crate::disk::{Disk, Table, Write};
use crate::halt::Halt;
use crate::rpc::Update;
use crate::{hint, raft};

/// A follower further behind than this gets a snapshot.
const STEPS_KEPT: usize = 1_024;
/// A ledger up to this size takes a few milliseconds to encode or decode, which an async worker can spare.
const LARGEST_CODED_INLINE: usize = 1 << 20;

pub(crate) struct Replica {
    state: RwLock<State>,
    /// The highest rule level that this node understands.
    highest_level: Level,
    /// The applied count after the last step that was more than a renewal.
    significant: AtomicU64,
    /// The ledger's size when it was last encoded or decoded.
    encoded_bytes: AtomicUsize,
    changed: watch::Sender<()>,
    /// Once set, the copy moves no further.
    halted: watch::Sender<Option<Halt>>,
    disk: Arc<dyn Disk>,
    /// Orders the writes of the hint, so that it never goes back.
    hint_lock: Mutex<()>,
    /// The applied count of the stored copy. It orders saves, so that the stored copy never goes back.
    saved: tokio::sync::Mutex<u64>,
}

struct State {
    ledger: Arc<Ledger>,
    /// The latest steps that `ledger` applied, with no gap.
    recent: VecDeque<Step>,
}

impl Replica {
    pub const STORED: &str = "ledger";

    pub fn load(disk: Arc<dyn Disk>, highest_level: Level) -> io::Result<Self> {
        let bytes = disk.get(Table::Meta, Self::STORED.as_bytes())?;
        let bytes = bytes.ok_or_else(|| io::Error::other("the store holds no ledger"))?;
        let stored: Ledger = codec::decode(&bytes)?;
        let saved = stored.applied();
        let ledger = hint::catch_up(stored, &*disk, highest_level)?;

        Ok(Self {
            significant: ledger.applied().into(),
            state: RwLock::new(State { ledger: Arc::new(ledger), recent: VecDeque::new() }),
            highest_level,
            encoded_bytes: bytes.len().into(),
            changed: watch::Sender::new(()),
            halted: watch::Sender::new(None),
            disk,
            hint_lock: Mutex::default(),
            saved: saved.into(),
        })
    }

    /// The present version. Keeping it makes the next step copy the ledger.
    pub fn ledger(&self) -> Arc<Ledger> {
        self.state.read().ledger.clone()
    }

    /// Runs `look` while no step can be applied. It must be brief, and must not call back into the replica.
    pub fn peek<T>(&self, look: impl FnOnce(&Arc<Ledger>) -> T) -> T {
        look(&self.state.read().ledger)
    }

    pub fn applied(&self) -> u64 {
        self.peek(|ledger| ledger.applied())
    }

    pub fn level(&self) -> Level {
        self.peek(|ledger| ledger.level())
    }

    pub fn tip(&self) -> Tip {
        self.peek(|ledger| ledger.tip())
    }

    pub fn highest_level(&self) -> Level {
        self.highest_level
    }

    /// The applied count after the last step that was more than a renewal.
    pub fn last_significant(&self) -> u64 {
        self.significant.load(Ordering::SeqCst)
    }

    /// See [`Replicated::changes`](crate::Replicated::changes).
    pub fn changes(&self) -> Changes {
        Changes::of(&self.changed)
    }

    /// Wakes everyone who waits for [`Self::changes`].
    pub fn notify(&self) {
        self.changed.send_replace(());
    }

    /// Returns once the copy has applied `count` entries.
    pub async fn until_applied(&self, count: u64) {
        let mut changes = self.changes();
        while self.applied() < count {
            changes.next().await;
        }
    }

    pub fn halted(&self) -> watch::Receiver<Option<Halt>> {
        self.halted.subscribe()
    }

    pub fn is_halted(&self) -> bool {
        self.halted.borrow().is_some()
    }

    pub async fn until_halted(&self) {
        // The sender is in `self`, so this cannot fail.
        let _ = self.halted().wait_for(Option::is_some).await;
    }

    /// Stops the copy for good. A later reason does not replace the first.
    pub fn halt(&self, reason: Halt) {
        self.halted.send_modify(|halted| {
            halted.get_or_insert(reason);
        });
        self.notify();
    }

    /// Gives `None` if `step` is not the next one, or the copy has halted.
    pub fn apply(&self, step: Step) -> Option<Outcome> {
        if self.is_halted() {
            return None;
        }
        match self.apply_if_next(step) {
            Ok(outcome) => outcome.inspect(|_| self.notify()),
            Err(too_new) => {
                error!("{too_new}");
                self.halt(Halt::TooOld);
                None
            }
        }
    }

    fn apply_if_next(&self, step: Step) -> Result<Option<Outcome>, TooNew> {
        let mut state = self.state.write();
        // Most steps arrive twice, and the second must not cost a copy.
        if step.index != state.ledger.applied() {
            return Ok(None);
        }

        let ledger = Arc::make_mut(&mut state.ledger);
        let events_before = ledger.event_count();
        let outcome = ledger.try_apply_within(&step, self.highest_level)?;

        let is_renewal = matches!(&step.change, Change::Request(request) if matches!(request.command, Command::Renew));
        if !is_renewal || ledger.event_count() != events_before {
            self.significant.store(ledger.applied(), Ordering::SeqCst);
        }
        if state.recent.len() == STEPS_KEPT {
            state.recent.pop_front();
        }
        state.recent.push_back(step);
        Ok(outcome)
    }

    /// Applies those of `steps` that continue the copy.
    pub fn apply_all(&self, steps: Vec<Step>) {
        for step in steps {
            self.apply(step);
        }
    }

    /// Replaces the copy with an encoded ledger, if that is further along.
    pub async fn install(&self, bytes: Vec<u8>) -> io::Result<()> {
        let size = bytes.len();
        let ledger: Ledger = run_codec(size, move || codec::decode(&bytes)).await??;
        if ledger.level() > self.highest_level {
            error!(level = ledger.level(), "a snapshot of the ledger needs a newer meshctl");
            self.halt(Halt::TooOld);
            return Ok(());
        }

        let mut state = self.state.write();
        if ledger.applied() <= state.ledger.applied() || self.is_halted() {
            return Ok(());
        }
        self.significant.store(ledger.applied(), Ordering::SeqCst);
        self.encoded_bytes.store(size, Ordering::Relaxed);
        let replaced = std::mem::replace(&mut *state, State { ledger: Arc::new(ledger), recent: VecDeque::new() });
        drop(state);

        self.notify();
        // Freeing a large ledger takes a while, so it comes after the unlock.
        drop(replaced);
        Ok(())
    }

    pub async fn take_in(&self, update: Update) -> io::Result<()> {
        match update {
            Update::Steps(steps) => self.apply_all(steps),
            Update::Snapshot(bytes) => self.install(bytes.into_vec()).await?,
        }
        Ok(())
    }

    /// The steps after the first `applied`, if they are all still kept and there are at most `limit`.
    pub fn steps_after(&self, applied: u64, limit: usize) -> Option<Vec<Step>> {
        let state = self.state.read();
        let missing = state.ledger.applied().saturating_sub(applied);
        let missing = usize::try_from(missing).ok().filter(|missing| *missing <= limit)?;
        let first = state.recent.len().checked_sub(missing)?;
        Some(state.recent.range(first..).cloned().collect())
    }

    /// What brings a copy that has `applied` entries up to this one.
    pub async fn update_after(&self, applied: u64) -> io::Result<Update> {
        match self.steps_after(applied, STEPS_KEPT) {
            Some(steps) => Ok(Update::Steps(steps)),
            None => Ok(Update::Snapshot(self.encode(self.ledger()).await?.into())),
        }
    }

    pub async fn encode(&self, ledger: Arc<Ledger>) -> io::Result<Vec<u8>> {
        let expected = self.encoded_bytes.load(Ordering::Relaxed);
        let bytes = run_codec(expected, move || codec::encode(&*ledger)).await?;
        self.encoded_bytes.store(bytes.len(), Ordering::Relaxed);
        Ok(bytes)
    }

    /// Notes where the copy ends, before a client is answered from it. See [`hint`].
    pub fn write_hint(&self) {
        let _in_order = self.hint_lock.lock();
        let tip = self.tip();
        if let Err(error) = self.disk.set_hint(&codec::encode(&tip)) {
            warn!(%error, "the end of the ledger was not noted");
        }
    }

    /// The copy with all that the log holds beyond it, which includes whatever was acknowledged just before a crash.
    pub fn with_whole_log(&self) -> io::Result<Ledger> {
        let mut ledger = Arc::unwrap_or_clone(self.ledger());
        for step in raft::logged_steps(&*self.disk, ledger.applied())? {
            if ledger.try_apply_within(&step, self.highest_level).is_err() {
                break;
            }
        }
        Ok(ledger)
    }

    /// The applied count of the stored copy.
    pub async fn saved(&self) -> u64 {
        *self.saved.lock().await
    }

    /// Commits `writes`, and with them the copy if it has moved since it was stored.
    pub async fn save(&self, mut writes: Vec<Write>) -> io::Result<()> {
        let mut saved = self.saved.lock().await;
        let ledger = self.ledger();
        let applied = ledger.applied();
        if applied > *saved {
            writes.push(Write::Put(Table::Meta, Self::STORED.into(), self.encode(ledger).await?));
        }

        self.disk.commit(writes).await?;
        *saved = applied;
        Ok(())
    }
}

/// Runs `work` on about `bytes` of data, on a blocking thread if that is much.
///
/// Small work stays inline: it is faster so, and the simulation's paused clock cannot wait for another thread.
async fn run_codec<T: Send + 'static>(bytes: usize, work: impl FnOnce() -> T + Send + 'static) -> io::Result<T> {
    if bytes <= LARGEST_CODED_INLINE {
        return Ok(work());
    }
    Ok(tokio::task::spawn_blocking(work).await?)
}
