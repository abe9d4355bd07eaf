//! What a node knows of the changes in one clone, from git's surveys and from the edits that hooks announce.
//!
//! An announced edit counts at once, so that a rival who starts a moment later already sees it. It stops counting if git
//! has not confirmed it in time: it was then refused by its user, undone, or made to an ignored file.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::bulletin::{Footprint, Record};
use crate::claim::Owner;
use crate::session::{Name, Place};
use crate::target::Target;
use crate::time::{Moment, WallTime};

/// What git says of one clone.
pub struct CloneSurvey {
    /// Its common git folder.
    pub clone: String,
    pub exists: bool,
    /// The files that `.mesh.toml` lets everyone change.
    pub shared: Vec<Target>,
    pub sites: Vec<SurveyedSite>,
}

pub struct SurveyedSite {
    pub place: Place,
    pub paths: Vec<Target>,
    pub unreadable: Option<String>,
}

#[derive(Default, Clone, PartialEq, Serialize, Deserialize)]
pub struct CloneState {
    /// A checkout through which it can be found again.
    #[serde(rename = "entrance")]
    pub checkout: String,
    pub shared: Vec<Target>,
    pub is_surveyed: bool,
    /// By the key of each one's record.
    pub sites: BTreeMap<String, Site>,
}

/// A worktree, or a branch with unlanded work.
#[derive(Default, Clone, PartialEq, Serialize, Deserialize)]
pub struct Site {
    pub place: Place,
    /// Each changed path, with the fence that a grant would have had when it was first seen.
    changed: BTreeMap<Target, u64>,
    /// Each session's edits, with until when git has to confirm each; `None` once it has.
    edits: BTreeMap<Name, BTreeMap<Target, Option<Moment>>>,
    unreadable: Option<String>,
    /// The overlaps with other footprints that its sessions have been told of.
    #[serde(rename = "met")]
    pub announced: BTreeSet<String>,
}

impl CloneState {
    /// Takes in `survey`, and returns the record keys of the sites that have gone.
    pub fn apply(&mut self, survey: CloneSurvey, next_fence: u64, now: Moment) -> Vec<String> {
        let mut former = std::mem::take(&mut self.sites);
        for surveyed in survey.sites {
            let key = Record::footprint_key(&surveyed.place);
            let mut site = former.remove(&key).unwrap_or_default();
            site.apply(surveyed, next_fence, now);
            self.sites.insert(key, site);
        }
        self.is_surveyed = true;
        self.shared = survey.shared;

        let checkouts = self.sites.values().map(|site| &site.place.checkout).filter(|checkout| !checkout.is_empty());
        if let Some(shortest) = checkouts.min_by_key(|checkout| checkout.len()) {
            self.checkout = shortest.to_string();
        }
        former.into_keys().collect()
    }

    /// Whether its repository has turned footprints off.
    pub fn has_opted_out(&self) -> bool {
        self.is_surveyed && self.sites.is_empty()
    }

    pub fn note_edits(&mut self, owner: &Owner, paths: Vec<Target>, due: Moment, now: Moment) {
        let new_site = || Site { place: owner.place.clone(), ..Site::default() };
        let site = self.sites.entry(Record::footprint_key(&owner.place)).or_insert_with(new_site);
        let edits = site.edits.entry(owner.session.name.clone()).or_default();
        edits.extend(paths.into_iter().map(|path| (path, Some(due))));
        site.review_edits(now);
    }

    /// When the next unconfirmed edit stops counting.
    pub fn next_expiry(&self) -> Option<Moment> {
        let edits = self.sites.values().flat_map(|site| site.edits.values());
        edits.flat_map(BTreeMap::values).flatten().min().copied()
    }

    pub fn expire_edits(&mut self, now: Moment) {
        self.sites.values_mut().for_each(|site| site.review_edits(now));
    }
}

impl Site {
    /// The record to gossip, unless there is nothing to tell. It keeps the time of `earlier` if the paths are the same.
    pub fn footprint(&self, earlier: Option<&Footprint>, now: WallTime) -> Option<Footprint> {
        let edited = self.edits.values().flat_map(BTreeMap::keys);
        let unconfirmed = edited.filter(|path| !covers(&self.changed, path));
        let paths: BTreeSet<_> = self.changed.keys().chain(unconfirmed).cloned().collect();
        let paths = Vec::from_iter(paths);
        if paths.is_empty() && self.unreadable.is_none() {
            return None;
        }

        let editors = self.edits.iter().map(|(editor, edits)| (editor.clone(), edits.keys().cloned().collect()));
        Some(Footprint {
            place: self.place.clone(),
            editors: editors.collect(),
            unreadable: self.unreadable.clone(),
            changed: earlier.filter(|earlier| earlier.paths == paths).map_or(now, |earlier| earlier.changed),
            paths,
        })
    }

    /// The fence that a grant would have had when `path` was first seen to be changed.
    pub fn first_changed(&self, path: &Target) -> Option<u64> {
        self.changed.get(path).copied()
    }

    fn apply(&mut self, surveyed: SurveyedSite, next_fence: u64, now: Moment) {
        let with_fence = |path: Target| {
            let fence = self.first_changed(&path).map_or(next_fence, |first| first.min(next_fence));
            (path, fence)
        };
        self.changed = surveyed.paths.into_iter().map(with_fence).collect();
        self.place = surveyed.place;
        self.unreadable = surveyed.unreadable;
        self.review_edits(now);
    }

    fn review_edits(&mut self, now: Moment) {
        for edits in self.edits.values_mut() {
            edits.retain(|path, due| {
                if covers(&self.changed, path) {
                    *due = None;
                    return true;
                }
                due.is_some_and(|due| now < due)
            });
        }
        self.edits.retain(|_, edits| !edits.is_empty());
    }
}

fn covers(changed: &BTreeMap<Target, u64>, path: &Target) -> bool {
    changed.contains_key(path) || changed.keys().any(|folder| folder.covers_beneath() && folder.contains(path))
}
