//! A session's intent and targets, whether gossiped or granted.

use std::collections::BTreeSet;
use std::sync::Arc;

use imbl::OrdMap;
use serde::{Deserialize, Serialize};

use crate::ids::{ClaimId, Process, RepoId};
use crate::limits;
use crate::problem::{Code, Problem};
use crate::session::{Name, Place, SessionId};
use crate::target::{Budget, Target, TargetError, TargetIndex};
use crate::text::clip;
use crate::time::{Moment, WallTime};

/// Who asks, and from where.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Owner {
    pub session: SessionId,
    pub place: Place,
    /// The request named no session and came from a linked worktree, so it belongs to every session that works there.
    #[serde(default)]
    pub whole_checkout: bool,
}

impl Owner {
    pub fn is_same_worker(&self, other: &Self) -> bool {
        self.session == other.session || ((self.whole_checkout || other.whole_checkout) && self.shares_checkout(other))
    }

    pub fn shares_checkout(&self, other: &Self) -> bool {
        self.session.node == other.session.node
            && !self.place.checkout.is_empty()
            && self.place.checkout == other.place.checkout
    }
}

/// Paths in one repository, and named seats.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Targets {
    pub repo: RepoId,
    pub paths: Vec<Target>,
    pub seats: Vec<Name>,
    /// The seats belong to the whole mesh, not to the repository.
    #[serde(default)]
    pub global: bool,
}

impl Targets {
    pub fn of_paths(repo: RepoId, paths: Vec<Target>) -> Self {
        Self { repo, paths, ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.paths.is_empty() && self.seats.is_empty()
    }

    pub fn validate(&self) -> Result<(), Problem> {
        if self.paths.len() + self.seats.len() > limits::TARGETS_PER_CLAIM {
            return Err(TargetError::TooMany.into());
        }
        if self.repo.is_empty() && (!self.paths.is_empty() || (!self.seats.is_empty() && !self.global)) {
            let hint = "run this inside a git repository, or use --global for a seat of the whole mesh";
            return Err(Problem::of(Code::NoRepository, "these targets need a repository", hint));
        }
        self.paths.iter().try_for_each(Target::validate)?;
        self.seats.iter().try_for_each(|seat| Problem::check_name("the seat", seat.as_str()))
    }

    /// The same targets, in any order or spelling.
    pub fn is_same(&self, other: &Self) -> bool {
        self.seat_keys().collect::<BTreeSet<_>>() == other.seat_keys().collect()
            && (self.paths.is_empty() || self.repo == other.repo)
            && self.paths.iter().map(Target::key).collect::<BTreeSet<_>>()
                == other.paths.iter().map(Target::key).collect()
    }

    /// Enough of them to find any claim that has the same.
    pub fn first(&self) -> Self {
        let (paths, seats) = (self.paths.iter().take(1), self.seats.iter().take(1));
        Self {
            repo: self.repo.clone(),
            paths: paths.cloned().collect(),
            seats: seats.cloned().collect(),
            global: self.global,
        }
    }

    /// Charges `budget` for finding these targets among themselves, as a lookup does once they are claimed.
    pub(crate) fn charge_for_own(&self, budget: &Budget) {
        // The first path finds itself at the latest, and the lookup then passes over the rest of its owner's.
        let Some((first, others)) = self.paths.split_first() else { return };
        for other in others {
            first.overlaps_within(other, budget);
        }
    }

    /// What is left once everything that `named` spells or contains is taken out.
    pub fn without(&self, named: &Self) -> Self {
        let covers = |path: &Target| named.paths.iter().any(|outer| outer.is_spelt_like(path) || outer.contains(path));
        let paths = self.paths.iter().filter(|path| self.repo != named.repo || !covers(path)).cloned().collect();
        let named_seats: BTreeSet<_> = named.seat_keys().collect();
        let seats = self.seat_keys().filter(|seat| !named_seats.contains(seat)).map(|(_, seat)| seat).collect();
        Self { paths, seats, ..self.clone() }
    }

    /// Whether it belongs on the board of `repo`.
    pub fn concerns(&self, repo: &str) -> bool {
        *self.repo == *repo || (self.global && !self.seats.is_empty())
    }

    /// The first few targets, for a one-line message.
    pub fn summary(&self) -> String {
        let seats = self.seats.iter().map(|seat| format!("seat {seat}"));
        let mut shown: Vec<_> =
            self.paths.iter().map(|path| clip(path.path(), 120).into_owned()).chain(seats).take(3).collect();
        let more = self.paths.len() + self.seats.len() - shown.len();
        if more > 0 {
            shown.push(format!("and {more} more"));
        }
        shown.join(", ")
    }

    pub(crate) fn seat_keys(&self) -> impl Iterator<Item = (RepoId, Name)> {
        self.seats.iter().map(|seat| (if self.global { RepoId::default() } else { self.repo.clone() }, seat.clone()))
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Claim {
    pub id: ClaimId,
    pub owner: Owner,
    pub targets: Targets,
    pub intent: String,
    pub since: WallTime,
    /// Its session means to change nothing outside its scoped claims.
    #[serde(default)]
    pub scope: bool,
    /// It ends with this process.
    #[serde(default)]
    pub process: Option<Process>,
    /// It ends at this moment on its own node.
    #[serde(default)]
    pub ends_at: Option<Moment>,
    /// Set for a `run`: the leader of the command's process group.
    #[serde(default)]
    pub run: Option<Process>,
    /// The runs inside which it was asked for.
    #[serde(default)]
    pub inside: Vec<ClaimId>,
}

impl Claim {
    /// A claim with no intent and no end of its own.
    pub fn new(id: ClaimId, owner: Owner, targets: Targets, since: WallTime) -> Self {
        let intent = String::new();
        let inside = Vec::new();
        Self { id, owner, targets, intent, since, scope: false, process: None, ends_at: None, run: None, inside }
    }

    /// Whether the two may overlap, because they are one holder's.
    pub fn shares_holder(&self, other: &Self) -> bool {
        let rival_runs = self.run.is_some()
            && other.run.is_some()
            && !self.inside.contains(&other.id)
            && !other.inside.contains(&self.id);
        self.owner.is_same_worker(&other.owner) && !rival_runs
    }

    /// Whether `again` asks for this very claim. Every run is a claim of its own.
    pub fn is_repeated_by(&self, again: &Self) -> bool {
        self.run == again.run && self.owner.is_same_worker(&again.owner) && self.targets.is_same(&again.targets)
    }

    /// This claim updated from the repeated request `again`. Whatever `again` does not set is kept.
    pub fn refreshed(&self, again: &Self) -> Self {
        Self {
            id: self.id.clone(),
            // Conflicts were checked for this owner and these targets, so neither may change now.
            owner: self.owner.clone(),
            targets: self.targets.clone(),
            intent: if again.intent.is_empty() { self.intent.clone() } else { again.intent.clone() },
            since: self.since,
            scope: self.scope || again.scope,
            process: again.process.or(self.process),
            ..again.clone()
        }
    }
}

/// Finds the claims that overlap some targets.
#[derive(Debug, Clone)]
pub struct ClaimIndex<K> {
    paths: OrdMap<RepoId, TargetIndex<K>>,
    seats: OrdMap<(RepoId, Name), Arc<BTreeSet<K>>>,
}

impl<K> Default for ClaimIndex<K> {
    fn default() -> Self {
        Self { paths: OrdMap::new(), seats: OrdMap::new() }
    }
}

impl<K: Ord + Clone> ClaimIndex<K> {
    pub fn insert(&mut self, key: &K, targets: &Targets) {
        for path in &targets.paths {
            self.paths.entry(targets.repo.clone()).or_default().insert(key.clone(), path);
        }
        for seat in targets.seat_keys() {
            Arc::make_mut(self.seats.entry(seat).or_default()).insert(key.clone());
        }
    }

    pub fn remove(&mut self, key: &K, targets: &Targets) {
        if let Some(index) = self.paths.get_mut(&targets.repo) {
            targets.paths.iter().for_each(|path| index.remove(key, path));
            if index.is_empty() {
                self.paths.remove(&targets.repo);
            }
        }
        for seat in targets.seat_keys() {
            if self.seats.get_mut(&seat).is_some_and(|keys| Arc::make_mut(keys).remove(key) && keys.is_empty()) {
                self.seats.remove(&seat);
            }
        }
    }

    /// Charges `budget` what [`Self::overlapping`] would cost.
    pub fn charge(&self, targets: &Targets, budget: &Budget) {
        if let Some(index) = self.paths.get(&targets.repo) {
            index.charge(&targets.paths, budget);
        }
    }

    pub fn overlapping(&self, targets: &Targets) -> BTreeSet<K> {
        self.overlapping_within(targets, &Budget::unlimited())
    }

    /// Once `budget` is spent, the answer means nothing.
    pub(crate) fn overlapping_within(&self, targets: &Targets, budget: &Budget) -> BTreeSet<K> {
        let index = self.paths.get(&targets.repo);
        let mut keys = index.map(|index| index.overlapping_within(&targets.paths, budget)).unwrap_or_default();
        keys.extend(targets.seat_keys().filter_map(|seat| self.seats.get(&seat)).flat_map(|keys| keys.iter().cloned()));
        keys
    }
}
