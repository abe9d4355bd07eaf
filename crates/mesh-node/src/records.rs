//! This node's gossip: its own records, its copies of everyone else's, and the bulletin decoded from both.

use std::collections::BTreeSet;
use std::sync::Arc;

use mesh_core::bulletin::{Bulletin, Record};
use mesh_core::codec;
use mesh_core::gossip::{Delta, Entry, Gossip, Merged, Version};
use mesh_core::ids::NodeId;
use mesh_ledger::Write;
use parking_lot::{Mutex, MutexGuard, RwLock, RwLockReadGuard};
use tokio::sync::mpsc;

use crate::Result;
use crate::store::{Store, file};

const OWN: &str = "own";
const PEERS: &str = "peer";

/// A record that appeared, changed or went.
pub struct Change {
    pub owner: NodeId,
    pub old: Option<Arc<Record>>,
    pub new: Option<Arc<Record>>,
}

/// Lock `gossip` before `bulletin`, never after.
pub struct Records {
    me: RwLock<NodeId>,
    gossip: Mutex<Gossip>,
    bulletin: RwLock<Bulletin>,
    /// Owners whose stored copy is out of date.
    unsaved: Mutex<BTreeSet<NodeId>>,
    changes: mpsc::UnboundedSender<Change>,
    store: Arc<Store>,
}

impl Records {
    pub fn load(store: Arc<Store>, me: NodeId, incarnation: u64) -> Result<(Self, mpsc::UnboundedReceiver<Change>)> {
        let (changes, mut observed) = mpsc::unbounded_channel();
        let gossip = Gossip::new(me, incarnation).into();
        let records =
            Self { me: me.into(), gossip, bulletin: RwLock::default(), unsaved: Mutex::default(), changes, store };
        for (key, record) in records.store.shelf::<Record>(OWN)? {
            records.publish(&key, Some(owned_by(me, record)));
        }
        for copy in records.store.shelf::<Delta>(PEERS)?.into_values() {
            records.merge(copy);
        }
        records.unsaved.lock().clear();
        // What was stored is no news.
        while observed.try_recv().is_ok() {}
        Ok((records, observed))
    }

    pub fn me(&self) -> NodeId {
        *self.me.read()
    }

    pub fn gossip(&self) -> MutexGuard<'_, Gossip> {
        self.gossip.lock()
    }

    pub fn bulletin(&self) -> RwLockReadGuard<'_, Bulletin> {
        self.bulletin.read_recursive()
    }

    pub fn own(&self, key: &str) -> Option<Arc<Record>> {
        self.bulletin().get(&self.me(), key).cloned()
    }

    /// Writes or deletes a record at once, and stores it shortly after. For what no answer promises.
    pub fn set(&self, key: &str, record: Option<Record>) {
        if self.own(key).as_deref() != record.as_ref() {
            self.store.stage([file(OWN, key, record.as_ref())]);
            self.publish(key, record);
        }
    }

    pub fn put(&self, record: Record) {
        self.set(&record.key(), Some(record));
    }

    /// Writes and deletes records in one sync with `also`. Nobody sees them before, and a failure changes nothing.
    pub async fn commit(&self, put: Vec<Record>, delete: Vec<String>, mut also: Vec<Write>) -> Result<()> {
        let put = put.into_iter().map(|record| (record.key(), Some(record)));
        let changes: Vec<_> = delete.into_iter().map(|key| (key, None)).chain(put).collect();
        also.extend(changes.iter().map(|(key, record)| file(OWN, key, record.as_ref())));
        self.store.commit(also).await?;
        changes.into_iter().for_each(|(key, record)| self.publish(&key, record));
        Ok(())
    }

    fn publish(&self, key: &str, record: Option<Record>) {
        let mut gossip = self.gossip.lock();
        gossip.write(key, record.as_ref().map(codec::encode));
        self.post(self.me(), key, record);
    }

    fn post(&self, owner: NodeId, key: &str, record: Option<Record>) {
        let new = record.map(Arc::new);
        let old = self.bulletin.write().set(owner, key, new.clone());
        if old != new {
            drop(self.changes.send(Change { owner, old, new }));
        }
    }

    /// Returns `false` if something before `delta` was missed.
    pub fn merge(&self, delta: Delta) -> bool {
        let (owner, mut gossip) = (delta.owner, self.gossip.lock());
        let Merged::Changed(entries) = gossip.merge(delta) else { return false };
        if !entries.is_empty() {
            self.unsaved.lock().insert(owner);
        }
        for Entry { key, value, .. } in entries {
            self.post(owner, &key, value.and_then(|bytes| Record::decode(&key, &bytes)));
        }
        true
    }

    /// Drops the records of every other node but `members`.
    pub fn keep_only(&self, members: &BTreeSet<NodeId>) {
        let mut gossip = self.gossip.lock();
        for owner in gossip.digest().into_keys().filter(|owner| *owner != self.me() && !members.contains(owner)) {
            gossip.records(&owner).for_each(|entry| self.post(owner, &entry.key, None));
            gossip.forget(&owner);
            self.unsaved.lock().insert(owner);
        }
    }

    /// Moves this node's records to its new key.
    pub fn rekey(&self, me: NodeId, incarnation: u64) {
        self.keep_only(&BTreeSet::new());
        let (mut gossip, mut bulletin) = (self.gossip.lock(), self.bulletin.write());
        let old_key = std::mem::replace(&mut *self.me.write(), me);
        let old = std::mem::replace(&mut *gossip, Gossip::new(me, incarnation));
        for Entry { key, .. } in old.records(&old_key) {
            let record = bulletin.set(old_key, key, None).map(|record| owned_by(me, (*record).clone()));
            gossip.write(key, record.as_ref().map(codec::encode));
            bulletin.set(me, key, record.map(Arc::new));
        }
    }

    /// Stages the copies that have changed, so that an absent node's claims are still listed after a restart.
    pub fn checkpoint(&self) {
        let unsaved = std::mem::take(&mut *self.unsaved.lock());
        for owner in unsaved {
            let copy = self.gossip.lock().delta(&owner, Version::default());
            self.store.stage([file(PEERS, &owner.hex(), copy.as_ref())]);
        }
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
