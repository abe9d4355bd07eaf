//! What a node knows of the changes in one clone, from git's surveys and from the edits that hooks announce.
//!
//! An announced edit counts at once, so that a rival who starts a moment later already sees it. It stops counting if git
//! has not confirmed it in time: it was then refused by its user, undone, or made to an ignored file.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::bulletin::{Footprint, Record};
use crate::claim::Owner;
use crate::conflict::Changes;
use crate::ids::RepoId;
use crate::session::{Name, Place};
use crate::target::Target;
use crate::time::{Moment, WallTime};

/// What git says of one clone.
#[derive(Default)]
pub struct CloneSurvey {
    /// Its common git folder.
    pub clone: String,
    pub exists: bool,
    /// How long ago the reading began. What was written since may be missing from it.
    pub age: Duration,
    /// Empty if the clone could never be named.
    pub repo: RepoId,
    /// The files that `.mesh.toml` lets everyone change.
    pub shared: Vec<Target>,
    /// The files that it has merged by keeping both sides' lines.
    pub union: Vec<Target>,
    pub sites: Vec<SurveyedSite>,
}

#[derive(Default)]
pub struct SurveyedSite {
    pub place: Place,
    pub paths: Vec<Target>,
    /// Those of `paths` that differ from the checkout's last commit.
    pub uncommitted: Vec<Target>,
    pub lines: Changes,
    pub unreadable: Option<String>,
    pub is_polled: bool,
}

#[derive(Default, Clone, PartialEq, Serialize, Deserialize)]
pub struct CloneState {
    /// A checkout through which it can be found again.
    #[serde(rename = "entrance")]
    pub checkout: String,
    /// The first survey after a start brings this and `union` again, so they are not stored.
    #[serde(skip)]
    pub repo: RepoId,
    pub shared: Vec<Target>,
    #[serde(skip)]
    pub union: Vec<Target>,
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
    /// Who has edited what has not landed. Others see these.
    edits: Edits,
    #[serde(default)]
    uncommitted: BTreeSet<Target>,
    /// Who has written what is not committed. These stay on this machine.
    #[serde(default)]
    uncommitted_edits: Edits,
    /// It is large and the first survey after a start brings it again, so it is not stored.
    #[serde(skip)]
    lines: Changes,
    unreadable: Option<String>,
    /// It is read every few seconds, since the system has too few watches.
    #[serde(skip)]
    pub is_polled: bool,
    #[serde(skip)]
    latest_note: Option<Note>,
    /// The overlaps with other footprints that its sessions have been told of.
    #[serde(rename = "met")]
    pub announced: BTreeSet<String>,
}

/// When a hook announced edits, and until when git has to confirm them.
#[derive(Clone, Copy, PartialEq)]
struct Note {
    at: Moment,
    due: Moment,
}

/// Each session's edits, with until when git has to confirm each; `None` once it has.
type Edits = BTreeMap<Name, BTreeMap<Target, Option<Moment>>>;

impl CloneState {
    /// Takes in `survey`, and returns the record keys of the sites that have gone.
    pub fn apply(&mut self, survey: CloneSurvey, next_fence: u64, now: Moment) -> Vec<String> {
        let mut former = std::mem::take(&mut self.sites);
        for surveyed in survey.sites {
            let key = Record::footprint_key(&surveyed.place);
            let mut site = former.remove(&key).unwrap_or_default();
            site.doubt_edits_noted_since(now - survey.age);
            site.apply(surveyed, next_fence, now);
            self.sites.insert(key, site);
        }
        self.is_surveyed = true;
        self.repo = survey.repo;
        self.shared = survey.shared;
        self.union = survey.union;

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
        let edits = self.site_of(owner).edits.entry(owner.session.name.clone()).or_default();
        edits.extend(paths.iter().map(|path| (path.clone(), Some(due))));
        self.note_writes(owner, paths, due, now);
    }

    /// The same for what a command wrote. Much of that is ignored by git, so it counts only once git confirms it.
    pub fn note_writes(&mut self, owner: &Owner, paths: Vec<Target>, due: Moment, now: Moment) {
        let site = self.site_of(owner);
        let edits = site.uncommitted_edits.entry(owner.session.name.clone()).or_default();
        edits.extend(paths.into_iter().map(|path| (path, Some(due))));
        site.latest_note = Some(Note { at: now, due });
        site.review_edits(now);
    }

    fn site_of(&mut self, owner: &Owner) -> &mut Site {
        let new_site = || Site { place: owner.place.clone(), ..Site::default() };
        self.sites.entry(Record::footprint_key(&owner.place)).or_insert_with(new_site)
    }

    /// When the next unconfirmed edit stops counting.
    pub fn next_expiry(&self) -> Option<Moment> {
        let edits = self.sites.values().flat_map(|site| site.edits.values().chain(site.uncommitted_edits.values()));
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
        let unconfirmed = edited.filter(|path| !self.has_changed(path));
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
            lines: self.lines.clone(),
        })
    }

    /// The files that each session has written since they were last committed.
    pub fn uncommitted_by_session(&self) -> BTreeMap<Name, Vec<Target>> {
        let by_session = self.uncommitted_edits.iter();
        by_session.map(|(session, edits)| (session.clone(), edits.keys().cloned().collect())).collect()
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
        self.uncommitted = surveyed.uncommitted.into_iter().collect();
        self.lines = surveyed.lines;
        self.place = surveyed.place;
        self.unreadable = surveyed.unreadable;
        self.is_polled = surveyed.is_polled;
        self.review_edits(now);
    }

    /// A file that is restored and written again can look unchanged to a survey that began in between. So such a survey
    /// drops no edit, and leaves it to a later one.
    fn doubt_edits_noted_since(&mut self, survey_began: Moment) {
        let Some(note) = self.latest_note.filter(|note| note.at >= survey_began) else { return };
        let by_session = self.edits.values_mut().chain(self.uncommitted_edits.values_mut());
        for due in by_session.flat_map(BTreeMap::values_mut) {
            due.get_or_insert(note.due);
        }
    }

    fn has_changed(&self, path: &Target) -> bool {
        self.changed.contains_key(path) || is_in_folder(self.changed.keys(), path)
    }

    fn review_edits(&mut self, now: Moment) {
        let mut edits = std::mem::take(&mut self.edits);
        for (session, written) in &self.uncommitted_edits {
            let confirmed = written.keys().filter(|path| self.has_changed(path)).map(|path| (path.clone(), None));
            edits.entry(session.clone()).or_default().extend(confirmed);
        }
        review(&mut edits, now, |path| self.has_changed(path));
        self.edits = edits;

        let uncommitted = &self.uncommitted;
        review(&mut self.uncommitted_edits, now, |path| uncommitted.contains(path) || is_in_folder(uncommitted, path));
    }
}

/// Confirms the edits that git has seen, and drops those that it no longer sees or never did.
fn review(edits: &mut Edits, now: Moment, is_seen: impl Fn(&Target) -> bool) {
    for of_session in edits.values_mut() {
        of_session.retain(|path, due| {
            if is_seen(path) {
                *due = None;
                return true;
            }
            due.is_some_and(|due| now < due)
        });
    }
    edits.retain(|_, of_session| !of_session.is_empty());
}

/// A folder stands for its files where they are too many to list.
fn is_in_folder<'a>(listed: impl IntoIterator<Item = &'a Target>, path: &Target) -> bool {
    listed.into_iter().any(|folder| folder.covers_beneath() && folder.contains(path))
}
