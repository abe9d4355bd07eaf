//! This node's copy of the ledger.
//!
//! Raft, the feed and the leader's answers all deliver the same committed steps, so whichever comes first is applied
//! and the copy only ever moves forward.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use mesh_core::codec;
use mesh_core::ledger::{Change, Command, Ledger, Outcome, Step};
use parking_lot::{Mutex, RwLock, RwLockReadGuard};
use tokio::sync::watch;

use crate::disk::{Disk, Write};
use crate::halt::Halt;
use crate::messages::News;
use crate::{hint, raft};

/// A follower further behind than this gets a snapshot.
const STEPS_KEPT: usize = 1_024;

pub(crate) struct Replica {
    ledger: RwLock<Ledger>,
    recent: Mutex<VecDeque<Step>>,
    /// How far the copy reached after the last step that was more than a renewal.
    notable: AtomicU64,
    pub changed: watch::Sender<()>,
    /// Once set, the copy moves no further.
    pub halted: watch::Sender<Option<Halt>>,
    disk: Arc<dyn Disk>,
    /// Held while writing the hint, so that it never goes back.
    hinting: Mutex<()>,
    /// How far the stored copy reaches. Held while saving, so that it never goes back.
    saved: tokio::sync::Mutex<u64>,
}

impl Replica {
    pub const STORED: &str = "ledger";

    pub fn load(disk: Arc<dyn Disk>) -> io::Result<Self> {
        let ledger: Ledger = disk.meta(Self::STORED)?.ok_or_else(|| io::Error::other("the store holds no ledger"))?;
        let saved = ledger.applied().into();
        let ledger = hint::catch_up(ledger, &*disk)?;
        Ok(Self {
            notable: ledger.applied().into(),
            ledger: RwLock::new(ledger),
            recent: Mutex::default(),
            hinting: Mutex::default(),
            changed: watch::Sender::new(()),
            halted: watch::Sender::new(None),
            disk,
            saved,
        })
    }

    pub fn read(&self) -> RwLockReadGuard<'_, Ledger> {
        self.ledger.read_recursive()
    }

    pub fn applied(&self) -> u64 {
        self.read().applied()
    }

    pub fn notable(&self) -> u64 {
        self.notable.load(Ordering::SeqCst)
    }

    pub fn is_halted(&self) -> bool {
        self.halted.borrow().is_some()
    }

    pub async fn until_halted(&self) {
        // The sender is `self`, so this cannot fail.
        let _ = self.halted.subscribe().wait_for(Option::is_some).await;
    }

    /// The first reason stands.
    pub fn halt(&self, reason: Halt) {
        self.halted.send_modify(|halted| _ = halted.get_or_insert(reason));
        self.changed.send_replace(());
    }

    /// `None` if `step` is not the next, or the copy has halted.
    pub fn apply(&self, step: Step) -> Option<Outcome> {
        if self.is_halted() {
            return None;
        }
        let mut ledger = self.ledger.write();
        let events = ledger.event_count();
        let outcome = match ledger.try_apply(&step) {
            Ok(outcome) => outcome?,
            Err(too_new) => {
                tracing::error!("{too_new}");
                self.halt(Halt::TooOld);
                return None;
            }
        };
        let is_renewal = matches!(&step.change, Change::Request(request) if matches!(request.command, Command::Renew));
        if !is_renewal || ledger.event_count() != events {
            self.notable.store(ledger.applied(), Ordering::SeqCst);
        }
        let mut recent = self.recent.lock();
        if recent.len() == STEPS_KEPT {
            recent.pop_front();
        }
        recent.push_back(step);
        drop((recent, ledger));
        self.changed.send_replace(());
        Some(outcome)
    }

    /// Notes where the copy ends, before a client is answered from it. See [`hint`].
    pub fn leave_hint(&self) {
        let _alone = self.hinting.lock();
        let tip = self.read().tip();
        if let Err(error) = self.disk.set_hint(&codec::encode(&tip)) {
            tracing::warn!("the end of the ledger was not noted: {error}");
        }
    }

    /// The copy with all that the log holds beyond it, which includes whatever was acknowledged just before a crash.
    pub fn with_whole_log(&self) -> io::Result<Ledger> {
        let mut ledger = self.read().clone();
        for step in raft::logged_steps(&*self.disk, ledger.applied())? {
            ledger.apply(&step);
        }
        Ok(ledger)
    }

    pub fn take_in(&self, news: News) -> io::Result<()> {
        match news {
            News::Steps(steps) => steps.into_iter().for_each(|step| drop(self.apply(step))),
            News::Snapshot(bytes) => {
                let newer: Ledger = codec::decode(&bytes)?;
                let mut ledger = self.ledger.write();
                if newer.applied() > ledger.applied() && !self.is_halted() {
                    self.notable.store(newer.applied(), Ordering::SeqCst);
                    *ledger = newer;
                    self.recent.lock().clear();
                    self.changed.send_replace(());
                }
            }
        }
        Ok(())
    }

    /// The steps from `applied` on, if they are all still kept and number no more than `most`.
    pub fn steps_from(&self, applied: u64, most: usize) -> Option<Vec<Step>> {
        let ledger = self.read();
        let recent = self.recent.lock();
        let wanted = usize::try_from(ledger.applied().saturating_sub(applied)).ok().filter(|wanted| *wanted <= most)?;
        Some(recent.range(recent.len().checked_sub(wanted)?..).cloned().collect())
    }

    pub fn news_from(&self, applied: u64) -> News {
        self.steps_from(applied, STEPS_KEPT).map_or_else(|| News::Snapshot(self.encode().into()), News::Steps)
    }

    pub fn encode(&self) -> Vec<u8> {
        codec::encode(&*self.read())
    }

    pub async fn reach(&self, applied: u64) {
        let mut changed = self.changed.subscribe();
        while self.applied() < applied && changed.changed().await.is_ok() {}
    }

    /// How far the stored copy reaches.
    pub async fn saved(&self) -> u64 {
        *self.saved.lock().await
    }

    /// Stores the copy, if it has moved, in one commit with `also`.
    pub async fn save(&self, mut also: Vec<Write>) -> io::Result<()> {
        let mut saved = self.saved.lock().await;
        let applied = {
            let ledger = self.read();
            also.extend((ledger.applied() > *saved).then(|| Write::meta(Self::STORED, &*ledger)));
            ledger.applied()
        };
        self.disk.commit(also).await?;
        *saved = applied;
        Ok(())
    }
}
