//! Gossips what this machine's checkouts have changed.
//!
//! The gossiped footprints always follow the state here: both change under one lock.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use mesh_core::bulletin::{Footprint, Record};
use mesh_core::claim::Owner;
use mesh_core::footprint::{CloneState, CloneSurvey, Site};
use mesh_core::ids::RepoId;
use mesh_core::session::{Name, Place};
use mesh_core::target::Target;
use mesh_core::text::count;
use mesh_core::time::Moment;
use mesh_git::footprint::Written;
use parking_lot::Mutex;

use crate::Result;
use crate::changes::Topic;
use crate::edges::{Checkouts, Clock};
use crate::membership::Mesh;
use crate::records::Records;
use crate::store::{Collection, Store};

const CLONES: Collection = Collection("clone");
const ROUND: Duration = Duration::from_millis(500);

pub(crate) const MORE_WATCHES: &str =
    "raise fs.inotify.max_user_watches with sysctl, or add large generated folders to .gitignore";

pub(crate) struct Footprints {
    state: Mutex<State>,
    mesh: Arc<Mesh>,
    records: Arc<Records>,
    store: Arc<Store>,
    clock: Arc<dyn Clock>,
    checkouts: Arc<dyn Checkouts>,
}

struct State {
    /// By common git folder.
    clones: BTreeMap<String, CloneState>,
    /// The clone of each checkout that a caller has worked in.
    clone_of: BTreeMap<String, String>,
}

/// What the search for overlaps needs of one worktree, so that it can run without the lock.
pub(crate) struct WatchedSite {
    clone: String,
    key: String,
    pub shared: Vec<Target>,
    pub announced: BTreeSet<String>,
}

pub(crate) struct SurveyedClone {
    pub repo: RepoId,
    /// Any of its checkouts.
    pub checkout: String,
    pub shared: Vec<Target>,
}

impl Footprints {
    pub fn load(
        mesh: &Arc<Mesh>,
        records: &Arc<Records>,
        store: &Arc<Store>,
        clock: &Arc<dyn Clock>,
        checkouts: &Arc<dyn Checkouts>,
    ) -> Result<Self> {
        let clones: BTreeMap<String, CloneState> = store.load(CLONES)?;
        clones.values().for_each(|clone| checkouts.watch(&clone.checkout));
        Ok(Self {
            state: Mutex::new(State { clones, clone_of: BTreeMap::new() }),
            mesh: mesh.clone(),
            records: records.clone(),
            store: store.clone(),
            clock: clock.clone(),
            checkouts: checkouts.clone(),
        })
    }

    pub async fn run(self: Arc<Self>) {
        tokio::join!(self.apply_surveys(), self.expire_edits());
    }

    /// Begins to watch the clone that `checkout` belongs to.
    pub fn track(&self, checkout: &str) {
        if checkout.is_empty() || self.state.lock().clone_of.contains_key(checkout) {
            return;
        }
        let Some(id) = self.checkouts.clone_of(checkout) else { return };

        let mut state = self.state.lock();
        state.clone_of.insert(checkout.to_owned(), id.clone());
        state.clones.entry(id.clone()).or_insert_with(|| {
            let clone = CloneState { checkout: checkout.to_owned(), ..CloneState::default() };
            self.store.stage([CLONES.put(&id, &clone)]);
            clone
        });
        drop(state);
        self.checkouts.watch(checkout);
    }

    /// The common git folder of every clone that a caller has worked in.
    pub fn known_clones(&self) -> Vec<PathBuf> {
        self.state.lock().clones.keys().map(Into::into).collect()
    }

    /// The clones that have been surveyed since the node started.
    pub fn surveyed_clones(&self) -> Vec<SurveyedClone> {
        let describe = |clone: &CloneState| SurveyedClone {
            repo: clone.repo.clone(),
            checkout: clone.checkout.clone(),
            shared: clone.shared.clone(),
        };
        self.state.lock().clones.values().filter(|clone| !clone.repo.is_empty()).map(describe).collect()
    }

    /// Whether `checkout` is watched, and has yet to be surveyed for the first time.
    pub fn is_unread(&self, checkout: &str) -> bool {
        self.with_clone(checkout, |_, clone| !clone.is_surveyed).unwrap_or(false)
    }

    /// Says which checkouts of `repo`, or of any, are not watched for want of watches.
    pub fn polling_notice(&self, repo: Option<&str>) -> Option<String> {
        let state = self.state.lock();
        let polled = state.clones.values().flat_map(|clone| clone.sites.values()).filter(|site| site.is_polled);
        let shown = |place: &&Place| !place.checkout.is_empty() && repo.is_none_or(|repo| *place.repo == *repo);
        let mut places = polled.map(|site| &site.place).filter(shown);

        let first = &places.next()?.checkout;
        let which = match places.count() {
            0 => first.to_string(),
            more => format!("{first} and {}", count(more, "other checkout")),
        };
        Some(format!("the system has too few file watches for {which}, so changes there are polled and show late"))
    }

    /// The record keys of every footprint in the clone that `checkout` belongs to.
    pub fn keys_in_clone_of(&self, checkout: &str) -> BTreeSet<String> {
        self.with_clone(checkout, |_, clone| clone.sites.keys().cloned().collect()).unwrap_or_default()
    }

    /// For each of `paths`, the fence that a grant would have had when it entered the checkout's footprint.
    pub fn first_changed(&self, checkout: &str, paths: &[Target]) -> Vec<Option<u64>> {
        let found = self.with_clone(checkout, |_, clone| {
            let site = clone.sites.values().find(|site| *site.place.checkout == *checkout)?;
            Some(paths.iter().map(|path| site.first_changed(path)).collect())
        });
        found.flatten().unwrap_or_else(|| vec![None; paths.len()])
    }

    /// Counts `paths` as changed by `owner` from now on, and for longer than `confirmed_within` if git sees it too.
    pub fn note_edits(&self, owner: &Owner, paths: Vec<Target>, confirmed_within: Duration) {
        if !paths.is_empty() {
            self.note(owner, |clone, now| clone.note_edits(owner, paths, now + confirmed_within, now));
        }
    }

    /// The same, but others see `paths` only once git has.
    pub fn note_writes(&self, owner: &Owner, paths: Vec<Target>, confirmed_within: Duration) {
        if !paths.is_empty() {
            self.note(owner, |clone, now| clone.note_writes(owner, paths, now + confirmed_within, now));
        }
    }

    fn note(&self, owner: &Owner, change: impl FnOnce(&mut CloneState, Moment)) {
        let now = self.clock.steady();
        self.with_clone(&owner.place.checkout, |id, clone| {
            if clone.has_opted_out() {
                return;
            }
            change(clone, now);
            if clone.is_surveyed {
                self.publish(id, clone);
            }
        });
        self.mesh.publish(Topic::Checkouts);
    }

    /// The files in `checkout` that each session has written since they were last committed.
    pub fn uncommitted_by_session(&self, checkout: &str) -> BTreeMap<Name, Vec<Target>> {
        let found = self.with_clone(checkout, |_, clone| {
            clone.sites.values().find(|site| *site.place.checkout == *checkout).map(Site::uncommitted_by_session)
        });
        found.flatten().unwrap_or_default()
    }

    /// A position after every write that has been made so far, for [`Self::written_since`].
    pub async fn mark(&self, timeout: Duration) -> u64 {
        self.checkouts.mark(timeout).await
    }

    pub async fn written_since(&self, mark: u64, checkout: &str, timeout: Duration) -> Written {
        self.checkouts.written_since(mark, checkout, timeout).await
    }

    fn with_clone<T>(&self, checkout: &str, work: impl FnOnce(&str, &mut CloneState) -> T) -> Option<T> {
        let State { clones, clone_of } = &mut *self.state.lock();
        let id = clone_of.get(checkout)?;
        clones.get_mut(id).map(|clone| work(id, clone))
    }

    async fn apply_surveys(&self) {
        while let Some(survey) = self.checkouts.next_survey().await {
            self.apply_survey(survey);
            self.mesh.publish(Topic::Checkouts);
        }
    }

    fn apply_survey(&self, survey: CloneSurvey) {
        let ledger = self.mesh.ledger();
        let next_fence = ledger.mesh().fence(ledger.applied());
        let id = survey.clone.clone();
        let exists = survey.exists;

        let mut state = self.state.lock();
        let clone = state.clones.entry(id.clone()).or_default();
        for gone in clone.apply(survey, next_fence, self.clock.steady()) {
            self.records.delete(&gone);
        }
        self.publish(&id, clone);

        if !exists {
            state.clones.remove(&id);
            state.clone_of.retain(|_, clone| *clone != id);
            self.store.stage([CLONES.delete(&id)]);
        }
    }

    async fn expire_edits(&self) {
        let mut changes = self.mesh.subscribe(&[Topic::Checkouts]);
        loop {
            let due = self.expire_due_edits();
            changes.next_round(due, ROUND).await;
        }
    }

    /// Returns how long it is until the next is due.
    fn expire_due_edits(&self) -> Option<Duration> {
        let now = self.clock.steady();
        let mut state = self.state.lock();
        for (id, clone) in &mut state.clones {
            if clone.next_expiry().is_some_and(|due| due <= now) {
                clone.expire_edits(now);
                self.publish(id, clone);
            }
        }
        state.clones.values().filter_map(CloneState::next_expiry).min().map(|due| due.since(now))
    }

    /// Every worktree of this machine's clones.
    pub fn watched_sites(&self) -> Vec<WatchedSite> {
        let state = self.state.lock();
        let mut watched = Vec::new();
        for (id, clone) in &state.clones {
            for (key, site) in clone.sites.iter().filter(|(_, site)| !site.place.checkout.is_empty()) {
                let announced = site.announced.clone();
                watched.push(WatchedSite {
                    clone: id.clone(),
                    key: key.clone(),
                    shared: [&clone.shared[..], &clone.union[..]].concat(),
                    announced,
                });
            }
        }
        watched
    }

    /// The footprint that is gossiped for `site`, if it has one.
    pub fn footprint_of(&self, site: &WatchedSite) -> Option<Footprint> {
        as_footprint(self.records.own(&site.key).as_deref()).cloned()
    }

    /// Remembers the overlaps that the sessions of `site` have been told of.
    pub fn note_announced(&self, site: &WatchedSite, announced: BTreeSet<String>) {
        if let Some(clone) = self.state.lock().clones.get_mut(&site.clone)
            && let Some(stored) = clone.sites.get_mut(&site.key)
        {
            stored.announced = announced;
            self.store.stage([CLONES.put(&site.clone, clone)]);
        }
    }

    fn publish(&self, id: &str, clone: &CloneState) {
        self.store.stage([CLONES.put(id, clone)]);
        for (key, site) in &clone.sites {
            let earlier = self.records.own(key);
            let footprint = site.footprint(as_footprint(earlier.as_deref()), self.clock.wall_time());
            self.records.set(key, footprint.map(Record::Footprint));
        }
    }
}

fn as_footprint(record: Option<&Record>) -> Option<&Footprint> {
    match record? {
        Record::Footprint(footprint) => Some(footprint),
        _ => None,
    }
}
