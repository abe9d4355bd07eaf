//! This node's gossip: its own records, its copies of everyone else's, and the bulletin decoded from both.
//!
//! Only this node writes its own records. The bulletin always holds at least what the gossip state says has arrived,
//! since both change under the gossip lock. Readers take a snapshot, and hold no lock.
//!
//! The bulletin lists a message without its text, so that a backlog is in memory once. See [`Records::whole_message`].

mod copies;
mod feed;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use mesh_core::bulletin::{Bulletin, Message, Notice, Record};
use mesh_core::codec;
use mesh_core::event::Event;
use mesh_core::gossip::{Delta, Entry, Gossip};
use mesh_core::ids::NodeId;
use mesh_ledger::Write;
use parking_lot::{Mutex, MutexGuard, RwLock};
use tokio::sync::Notify;

use self::copies::Copies;
use self::feed::Feeds;
pub(crate) use self::feed::{RecordChange, RecordFeed};
use crate::changes::{Changes, Topic};
use crate::store::{Collection, Store};
use crate::{Result, random};

const OWN: Collection = Collection("own");
/// The changes to peers' records are gathered for this long.
const COPIES_STORED_AFTER: Duration = Duration::from_secs(2);

pub(crate) struct Records {
    me: RwLock<NodeId>,
    /// Locked before `bulletin`, never after.
    gossip: Mutex<Gossip>,
    bulletin: Mutex<Arc<Bulletin>>,
    /// The peers whose stored copy is out of date.
    unsaved: Mutex<BTreeSet<NodeId>>,
    has_unsaved: Notify,
    copies: tokio::sync::Mutex<Copies>,
    feeds: Feeds,
    store: Arc<Store>,
    changes: Arc<Changes>,
}

/// Changes to this node's own records that are synced together.
#[derive(Default)]
pub(crate) struct Batch {
    pub put: Vec<Record>,
    /// Their keys.
    pub delete: Vec<String>,
    /// Other writes that must be stored with them or not at all.
    pub also: Vec<Write>,
}

impl Batch {
    pub fn put(record: Record) -> Self {
        Self { put: vec![record], ..Self::default() }
    }

    pub fn delete(keys: Vec<String>) -> Self {
        Self { delete: keys, ..Self::default() }
    }

    pub fn with(mut self, write: Write) -> Self {
        self.also.push(write);
        self
    }
}

impl Records {
    pub fn load(me: NodeId, incarnation: u64, store: &Arc<Store>, changes: &Arc<Changes>) -> Result<Self> {
        let (copies, stored_copies) = Copies::load(store)?;
        let records = Self {
            me: RwLock::new(me),
            gossip: Mutex::new(Gossip::new(me, incarnation)),
            bulletin: Mutex::default(),
            unsaved: Mutex::default(),
            has_unsaved: Notify::new(),
            copies: copies.into(),
            feeds: Feeds::default(),
            store: store.clone(),
            changes: changes.clone(),
        };
        for (key, record) in store.load::<Record>(OWN)? {
            records.publish(&key, Some(owned_by(me, record)));
        }
        for copy in stored_copies {
            records.merge(copy);
        }
        records.unsaved.lock().clear();
        Ok(records)
    }

    pub fn me(&self) -> NodeId {
        *self.me.read()
    }

    /// For the network, which compares versions and makes deltas.
    pub fn gossip(&self) -> MutexGuard<'_, Gossip> {
        self.gossip.lock()
    }

    pub fn bulletin(&self) -> Arc<Bulletin> {
        self.bulletin.lock().clone()
    }

    pub fn own(&self, key: &str) -> Option<Arc<Record>> {
        let me = self.me();
        self.bulletin.lock().get(&me, key).cloned()
    }

    /// The message of `sender` with this id, if it is still on its way.
    pub fn whole_message(&self, sender: NodeId, id: u64) -> Option<Message> {
        let key = Record::message_key(id);
        match Record::decode(&key, self.gossip.lock().value(&sender, &key)?)? {
            Record::Message(message) => Some(message),
            _ => None,
        }
    }

    /// Every later change that is `wanted`, for a part that must see each one and not just the latest state.
    pub fn feed(&self, wanted: fn(&RecordChange) -> bool) -> RecordFeed {
        self.feeds.add(wanted)
    }

    /// Writes a record at once, and stores it shortly after. For what no answer promises.
    pub fn put(&self, record: Record) {
        self.set(&record.key(), Some(record));
    }

    /// Deletes a record in the same way.
    pub fn delete(&self, key: &str) {
        self.set(key, None);
    }

    /// A put, or with `None` a delete.
    pub fn set(&self, key: &str, record: Option<Record>) {
        if self.own(key).as_deref() != record.as_ref() {
            self.store.stage([OWN.set(key, record.as_ref())]);
            self.publish(key, record);
        }
    }

    /// The same for a record that a restart is meant to drop.
    pub fn set_unstored(&self, key: &str, record: Option<Record>) {
        if self.own(key).as_deref() != record.as_ref() {
            self.publish(key, record);
        }
    }

    /// Enters an event in every node's history.
    pub fn broadcast(&self, event: Event) {
        self.put(Record::Notice(Notice { id: random::number(), event, refusal: None }));
    }

    /// Nobody sees `batch` before it is synced, and a failure changes nothing. It must not be cancelled.
    pub async fn commit(&self, batch: Batch) -> Result<()> {
        let deletes = batch.delete.into_iter().map(|key| (key, None));
        let puts = batch.put.into_iter().map(|record| (record.key(), Some(record)));
        let changes: Vec<_> = deletes.chain(puts).collect();

        let mut writes = batch.also;
        writes.extend(changes.iter().map(|(key, record)| OWN.set(key, record.as_ref())));
        self.store.commit(writes).await?;

        for (key, record) in changes {
            self.publish(&key, record);
        }
        Ok(())
    }

    /// Takes in a peer's changes. Returns `false` if something before `delta` was missed.
    pub fn merge(&self, delta: Delta) -> bool {
        let owner = delta.owner;
        let mut gossip = self.gossip.lock();
        let lagged = gossip.lags(&owner);
        let changes = gossip.take_in(delta);
        if gossip.lags(&owner) != lagged {
            self.changes.publish(Topic::Peers);
        }

        let Some(entries) = changes else { return false };
        if !entries.is_empty() {
            self.note_unsaved(owner);
        }
        for Entry { key, value, .. } in entries.iter().map(Arc::as_ref) {
            self.apply(owner, key, value.as_ref().and_then(|bytes| Record::decode(key, bytes)));
        }
        true
    }

    /// Drops the records of every other node but `members`.
    pub fn keep_only(&self, members: &BTreeSet<NodeId>) {
        let mut gossip = self.gossip.lock();
        for owner in gossip.digest().into_keys().filter(|owner| *owner != self.me() && !members.contains(owner)) {
            for entry in gossip.records(&owner) {
                self.apply(owner, &entry.key, None);
            }
            gossip.forget(&owner);
            self.note_unsaved(owner);
        }
    }

    /// Moves this node's records to its new key.
    pub fn rekey(&self, me: NodeId, incarnation: u64) {
        self.keep_only(&BTreeSet::new());
        let mut gossip = self.gossip.lock();
        let mut snapshot = self.bulletin.lock();
        let bulletin = Arc::make_mut(&mut snapshot);

        let old_key = std::mem::replace(&mut *self.me.write(), me);
        let old = std::mem::replace(&mut *gossip, Gossip::new(me, incarnation));
        for Entry { key, value, .. } in old.records(&old_key) {
            let record = value.as_ref().and_then(|bytes| Record::decode(key, bytes)).map(|record| owned_by(me, record));
            gossip.write(key, record.as_ref().map(codec::encode));
            bulletin.set(old_key, key, None);
            bulletin.set(me, key, record.map(listed));
        }
    }

    pub async fn keep_copies_saved(self: Arc<Self>) {
        loop {
            self.has_unsaved.notified().await;
            tokio::time::sleep(COPIES_STORED_AFTER).await;
            // On a task of its own, so that a stop does not cut it short.
            if let Err(error) = tokio::spawn(self.clone().save_copies()).await {
                tracing::debug!(%error, "a save of peers' records did not finish");
            }
        }
    }

    pub async fn save_copies(self: Arc<Self>) {
        let mut copies = self.copies.lock().await;
        let unsaved = std::mem::take(&mut *self.unsaved.lock());
        if let Err(problem) = copies.save(unsaved.clone(), &self.gossip).await {
            tracing::debug!(%problem, "peers' records were not stored; trying again");
            unsaved.into_iter().for_each(|owner| self.note_unsaved(owner));
        }
    }

    fn note_unsaved(&self, owner: NodeId) {
        self.unsaved.lock().insert(owner);
        self.has_unsaved.notify_one();
    }

    fn publish(&self, key: &str, record: Option<Record>) {
        let encoded = record.as_ref().map(codec::encode);
        let mut gossip = self.gossip.lock();
        gossip.write(key, encoded);
        self.apply(self.me(), key, record);
        self.changes.publish(Topic::OwnRecords);
    }

    /// Changes the bulletin, and tells whoever listens. The caller holds the gossip lock.
    fn apply(&self, owner: NodeId, key: &str, record: Option<Record>) {
        let new = record.map(listed);
        let old = Arc::make_mut(&mut self.bulletin.lock()).set(owner, key, new.clone());
        if old == new {
            return;
        }
        if let Some(record) = new.as_deref().or(old.as_deref()) {
            self.changes.publish(topic_of(record));
        }
        self.feeds.send(&RecordChange { owner, is_own: owner == self.me(), old, new });
    }
}

/// The record as the bulletin has it.
fn listed(mut record: Record) -> Arc<Record> {
    if let Record::Message(message) = &mut record {
        message.text = String::new();
    }
    Arc::new(record)
}

fn topic_of(record: &Record) -> Topic {
    match record {
        Record::Claim(_) => Topic::Claims,
        Record::Session(_) => Topic::Sessions,
        Record::Footprint(_) | Record::SharedPaths(_) => Topic::Footprints,
        Record::Landing(_) => Topic::Landings,
        Record::Supervisor(_) => Topic::Supervisors,
        Record::Provisional(_) => Topic::Numbers,
        Record::Message(_) | Record::Receipt(_) | Record::FullInbox(_) => Topic::Mail,
        Record::Duty(_) | Record::MissingHooks(_) => Topic::Duties,
        Record::Nudge(_) | Record::Notice(_) | Record::Span(_) => Topic::Notices,
        Record::Version(_) | Record::Asleep | Record::Undecodable => Topic::Peers,
    }
}

/// A stored record may date from before the node's key was reset.
fn owned_by(me: NodeId, mut record: Record) -> Record {
    match &mut record {
        Record::Claim(claim) => claim.owner.session.node = me,
        Record::Provisional(number) => number.reservation.owner.session.node = me,
        _ => {}
    }
    record
}
