//! Finds the targets that overlap a given one without looking at the rest.
//!
//! Two targets can overlap only if one's fixed beginning starts the other's. Globs that share a beginning, such as
//! `**/a.rs` and `**/b.rs`, are told apart in the same way by their fixed endings.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::prefix_map::PrefixMap;
use super::{Budget, Target};

/// The targets that share a key. It is shared, so that a write to a clone does not copy the neighbouring buckets.
type Bucket<K> = Arc<Vec<(K, Target)>>;

/// Targets, each filed under an owner's key. A clone shares its memory with the original.
#[derive(Debug, Clone)]
pub struct TargetIndex<K> {
    plain: PrefixMap<Bucket<K>>,
    globs: PrefixMap<PrefixMap<Bucket<K>>>,
}

impl<K> Default for TargetIndex<K> {
    fn default() -> Self {
        Self { plain: PrefixMap::default(), globs: PrefixMap::default() }
    }
}

impl<K: Ord + Clone> TargetIndex<K> {
    pub fn insert(&mut self, owner: K, target: &Target) {
        let bucket = match target.is_glob() {
            true => self.globs.entry(beginning(target)).entry(&reversed_ending(target)),
            false => self.plain.entry(beginning(target)),
        };
        Arc::make_mut(bucket).push((owner, target.clone()));
    }

    pub fn remove(&mut self, owner: &K, target: &Target) {
        let emptied = |bucket: &mut Bucket<K>| {
            Arc::make_mut(bucket).retain(|(key, filed)| key != owner || filed != target);
            bucket.is_empty()
        };
        if target.is_glob() {
            self.globs.prune(beginning(target), |endings| {
                endings.prune(&reversed_ending(target), emptied);
                endings.is_empty()
            });
        } else {
            self.plain.prune(beginning(target), emptied);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.plain.is_empty() && self.globs.is_empty()
    }

    /// The owners of everything that overlaps any of `targets`.
    pub fn overlapping(&self, targets: &[Target]) -> BTreeSet<K> {
        self.overlapping_within(targets, &Budget::unlimited())
    }

    /// Charges `budget` what [`Self::overlapping`] would cost. The sum does not depend on the order of the owners.
    pub fn charge(&self, targets: &[Target], budget: &Budget) {
        if !self.globs.is_empty() || targets.iter().any(Target::is_glob) {
            self.overlapping_within(targets, budget);
        }
    }

    /// Once `budget` is spent, the answer means nothing.
    pub(crate) fn overlapping_within(&self, targets: &[Target], budget: &Budget) -> BTreeSet<K> {
        let mut owners = BTreeSet::new();
        for target in targets.iter().take_while(|_| !budget.is_spent()) {
            self.candidates(target, |(owner, filed)| {
                if owners.contains(owner) {
                    budget.spend(usize::from(filed.is_glob() || target.is_glob()));
                } else if filed.overlaps_within(target, budget) {
                    owners.insert(owner.clone());
                }
            });
        }
        owners
    }

    fn candidates(&self, target: &Target, mut visit: impl FnMut(&(K, Target))) {
        let mut visit_bucket = |bucket: &Bucket<K>| bucket.iter().for_each(&mut visit);
        self.plain.visit_related(beginning(target), &mut visit_bucket);

        let ending = std::cell::LazyCell::new(|| reversed_ending(target));
        self.globs.visit_related(beginning(target), &mut |endings| endings.visit_related(&ending, &mut visit_bucket));
    }
}

fn beginning(target: &Target) -> &str {
    let key = &target.0.key;
    let end = if target.is_glob() { key.find(['*', '?']) } else { None };
    &key[..end.unwrap_or(key.len())]
}

fn reversed_ending(target: &Target) -> String {
    target.ending().chars().rev().collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::target::NoCheckout;

    #[test]
    fn a_lookup_among_thousands_examines_only_its_neighbours() {
        let parse = |text: String| Target::parse(&text, &NoCheckout).unwrap();
        let mut index = TargetIndex::default();
        for n in 0..3_000 {
            index.insert(n, &parse(format!("src/m{n}/lib.rs")));
            index.insert(n, &parse(format!("src/m{n}/*.md")));
            index.insert(n, &parse(format!("**/only-{n}.txt")));
        }
        let mut examined = 0;
        index.candidates(&parse("src/m77/lib.rs".into()), |_| examined += 1);
        assert_eq!(examined, 1);
    }
}
