//! Gossips what this machine's checkouts have changed, from git's word and from what hooks saw being edited.

mod meetings;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use mesh_core::bulletin::{Footprint, Record};
use mesh_core::claim::Owner;
use mesh_core::session::{Name, Place};
use mesh_core::target::Target;
use mesh_core::time::Moment;
use mesh_git::Repo;
use mesh_git::footprint::{Survey, Tracker};
use mesh_os::Home;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;

use crate::node::Node;
use crate::store::{Store, file};
use crate::{Result, clock};

const SHELF: &str = "clone";

/// What is known about one clone: each worktree, and each branch with unlanded work, by its record's key.
#[derive(Default, Clone, PartialEq, Serialize, Deserialize)]
struct CloneState {
    /// A checkout through which it can be found again.
    entrance: String,
    shared: Vec<Target>,
    is_surveyed: bool,
    sites: BTreeMap<String, Site>,
}

#[derive(Default, Clone, PartialEq, Serialize, Deserialize)]
struct Site {
    place: Place,
    /// Each changed path, with the fence that a grant would have had when it was first seen.
    changed: BTreeMap<Target, u64>,
    /// Each edit, with until when git has to confirm it; `None` once it has.
    edits: BTreeMap<Name, BTreeMap<Target, Option<Moment>>>,
    unreadable: Option<String>,
    /// The meetings that have been announced.
    met: BTreeSet<String>,
}

pub struct Footprints {
    tracker: Tracker,
    /// By common git folder.
    clones: Mutex<BTreeMap<String, CloneState>>,
    /// The clone of each checkout that a caller has worked in.
    clone_of: Mutex<BTreeMap<String, String>>,
    may_have_met: AtomicBool,
}

/// A survey, with the repository's name and `shared` files.
pub struct Surveyed(Survey, Arc<str>, Vec<Target>);

impl Footprints {
    pub fn load(store: &Store, home: &Home) -> Result<(Self, mpsc::UnboundedReceiver<Surveyed>)> {
        let (sender, surveys) = mpsc::unbounded_channel();
        let report = move |survey: Survey| {
            let repo = survey.entries.iter().find_map(|entry| Repo::discover(entry.checkout.as_ref()?).ok());
            let shared = repo.as_ref().and_then(|repo| repo.config().ok()).map(|config| config.shared);
            let name = repo.map(|repo| repo.name()).unwrap_or_default();
            drop(sender.send(Surveyed(survey, name.into(), shared.unwrap_or_default())));
        };
        let tracker = Tracker::start(home.cache(), report).map_err(|error| home.unusable(&error))?;
        let clones: BTreeMap<String, CloneState> = store.shelf(SHELF)?;
        clones.values().for_each(|clone| tracker.track(Path::new(&clone.entrance)));
        Ok((Self { tracker, clones: clones.into(), clone_of: Mutex::default(), may_have_met: true.into() }, surveys))
    }

    pub fn track(&self, store: &Store, checkout: &str) {
        if checkout.is_empty() || self.clone_of.lock().contains_key(checkout) {
            return;
        }
        let Ok(repo) = Repo::discover(Path::new(checkout)) else { return };
        let id = repo.common_dir().to_string_lossy().into_owned();
        self.clone_of.lock().insert(checkout.to_owned(), id.clone());
        self.clones.lock().entry(id.clone()).or_insert_with(|| {
            let clone = CloneState { entrance: checkout.to_owned(), ..CloneState::default() };
            store.stage([file(SHELF, &id, Some(&clone))]);
            clone
        });
        self.tracker.track(repo.root());
    }

    fn with_clone<T>(&self, checkout: &str, look: impl FnOnce(&str, &mut CloneState) -> T) -> Option<T> {
        let id = self.clone_of.lock().get(checkout).cloned()?;
        self.clones.lock().get_mut(&id).map(|clone| look(&id, clone))
    }

    /// The common git folder of every clone that a caller has worked in.
    pub fn known_clones(&self) -> Vec<std::path::PathBuf> {
        self.clones.lock().keys().map(Into::into).collect()
    }

    pub fn is_unread(&self, checkout: &str) -> bool {
        self.with_clone(checkout, |_, clone| !clone.is_surveyed).unwrap_or(false)
    }

    /// The record keys of every footprint in the clone that `checkout` belongs to.
    pub fn keys_in_clone_of(&self, checkout: &str) -> BTreeSet<String> {
        self.with_clone(checkout, |_, clone| clone.sites.keys().cloned().collect()).unwrap_or_default()
    }

    /// For each of `paths`, the fence that a grant would have had when it entered the checkout's footprint.
    pub fn first_changed(&self, checkout: &str, paths: &[Target]) -> Vec<Option<u64>> {
        let found = self.with_clone(checkout, |_, clone| {
            let site = clone.sites.values().find(|site| *site.place.checkout == *checkout)?;
            Some(paths.iter().map(|path| site.changed.get(path).copied()).collect())
        });
        found.flatten().unwrap_or_else(|| vec![None; paths.len()])
    }

    pub fn note_change(&self) {
        self.may_have_met.store(true, Ordering::SeqCst);
    }
}

impl Site {
    fn footprint(&self) -> Footprint {
        let edited = self.edits.values().flat_map(BTreeMap::keys);
        let unseen = edited.filter(|path| !self.holds(path));
        Footprint {
            place: self.place.clone(),
            paths: self.changed.keys().chain(unseen).cloned().collect::<BTreeSet<_>>().into_iter().collect(),
            editors: self
                .edits
                .iter()
                .map(|(editor, edits)| (editor.clone(), edits.keys().cloned().collect()))
                .collect(),
            unreadable: self.unreadable.clone(),
            changed: mesh_os::wall_time(),
        }
    }

    fn holds(&self, path: &Target) -> bool {
        holds(&self.changed, path)
    }

    fn review_edits(&mut self) {
        for edits in self.edits.values_mut() {
            edits.retain(|path, due| {
                let is_confirmed = holds(&self.changed, path);
                due.take_if(|_| is_confirmed);
                is_confirmed || due.is_some_and(|due| clock::steady() < due)
            });
        }
        self.edits.retain(|_, edits| !edits.is_empty());
    }
}

fn holds(changed: &BTreeMap<Target, u64>, path: &Target) -> bool {
    changed.contains_key(path) || changed.keys().any(|folder| folder.covers_beneath() && folder.contains(path))
}

impl Node {
    pub async fn take_surveys(self: Arc<Self>, mut surveys: mpsc::UnboundedReceiver<Surveyed>) {
        while let Some(surveyed) = surveys.recv().await {
            self.take_survey(surveyed);
            self.journal.changed.send_replace(());
        }
    }

    fn take_survey(&self, Surveyed(survey, repo_name, shared): Surveyed) {
        let life = self.life();
        let next_fence = life.ledger.read(|ledger, _| ledger.mesh().fence(ledger.applied()));
        let (id, mut clones) = (survey.clone.to_string_lossy().into_owned(), self.footprints.clones.lock());
        let clone = clones.entry(id.clone()).or_default();
        let mut former = std::mem::take(&mut clone.sites);
        for entry in survey.entries {
            let checkout = entry.checkout.map(|root| root.to_string_lossy().into()).unwrap_or_default();
            let (repo, branch) = (survey.repo_id.as_str().into(), entry.branch.unwrap_or_default().into());
            let place = Place { repo, repo_name: repo_name.clone(), checkout, branch };
            let mut site = former.remove(&Record::footprint_key(&place)).unwrap_or_default();
            let since = |path: &Target| site.changed.get(path).map_or(next_fence, |first| next_fence.min(*first));
            site.changed = entry.paths.into_iter().map(|path| (path.clone(), since(&path))).collect();
            (site.place, site.unreadable) = (place, entry.unreadable);
            site.review_edits();
            clone.sites.insert(Record::footprint_key(&site.place), site);
        }
        former.keys().for_each(|key| self.records.set(key, None));
        (clone.is_surveyed, clone.shared) = (true, shared);
        if let Some(site) = clone
            .sites
            .values()
            .filter(|site| !site.place.checkout.is_empty())
            .min_by_key(|site| site.place.checkout.len())
        {
            clone.entrance = site.place.checkout.to_string();
        }
        self.publish_clone(&id, clone);
        if !survey.clone.exists() {
            clones.remove(&id);
            self.store.stage([file::<()>(SHELF, &id, None)]);
            drop(clones);
            self.footprints.clone_of.lock().retain(|_, clone| *clone != id);
        }
    }

    /// Announces an edit before it is made, so that a rival who starts a moment later already sees it.
    /// One that git has not seen within `expected_for` was refused by its user, undone, or made to an ignored file.
    pub fn note_edits(&self, owner: &Owner, paths: Vec<Target>, expected_for: Duration) {
        if paths.is_empty() {
            return;
        }
        self.footprints.with_clone(&owner.place.checkout, |id, clone| {
            // A surveyed clone with no sites has opted out.
            if clone.is_surveyed && clone.sites.is_empty() {
                return;
            }
            let site = clone
                .sites
                .entry(Record::footprint_key(&owner.place))
                .or_insert_with(|| Site { place: owner.place.clone(), ..Site::default() });
            let due = Some(clock::steady() + expected_for);
            site.edits.entry(owner.session.name.clone()).or_default().extend(paths.into_iter().map(|path| (path, due)));
            site.review_edits();
            if clone.is_surveyed {
                self.publish_clone(id, clone);
            }
        });
    }

    pub fn expire_edits(&self) {
        let is_overdue =
            |site: &Site| site.edits.values().flat_map(BTreeMap::values).flatten().any(|due| *due <= clock::steady());
        for (id, clone) in
            self.footprints.clones.lock().iter_mut().filter(|(_, clone)| clone.sites.values().any(is_overdue))
        {
            clone.sites.values_mut().for_each(Site::review_edits);
            self.publish_clone(id, clone);
        }
    }

    fn publish_clone(&self, id: &str, clone: &CloneState) {
        self.store.stage([file(SHELF, id, Some(clone))]);
        for (key, site) in &clone.sites {
            let mut footprint = site.footprint();
            if let Some(Record::Footprint(earlier)) = self.records.own(key).as_deref()
                && earlier.paths == footprint.paths
            {
                footprint.changed = earlier.changed;
            }
            let is_worth_telling = !footprint.paths.is_empty() || footprint.unreadable.is_some();
            self.records.set(key, is_worth_telling.then_some(Record::Footprint(footprint)));
        }
    }
}
