//! Finds the targets that overlap a given one without looking at the rest.
//!
//! Two targets can overlap only if one's fixed beginning starts the other's. Globs that share a beginning, such as
//! `**/a.rs` and `**/b.rs`, are told apart in the same way by their fixed endings.

use std::collections::BTreeSet;
use std::ops::Bound;
use std::sync::Arc;

use imbl::OrdMap;

use super::Target;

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
                endings.0.is_empty()
            });
        } else {
            self.plain.prune(beginning(target), emptied);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.plain.0.is_empty() && self.globs.0.is_empty()
    }

    /// The owners of everything that overlaps any of `targets`.
    pub fn overlapping(&self, targets: &[Target]) -> BTreeSet<K> {
        let mut owners = BTreeSet::new();
        for target in targets {
            self.candidates(target, |(owner, filed)| {
                if !owners.contains(owner) && filed.overlaps(target) {
                    owners.insert(owner.clone());
                }
            });
        }
        owners
    }

    fn candidates(&self, target: &Target, mut visit: impl FnMut(&(K, Target))) {
        self.plain.related(beginning(target)).flat_map(|bucket| bucket.iter()).for_each(&mut visit);
        let ending = std::cell::LazyCell::new(|| reversed_ending(target));
        for endings in self.globs.related(beginning(target)) {
            endings.related(&ending).flat_map(|bucket| bucket.iter()).for_each(&mut visit);
        }
    }
}

fn beginning(target: &Target) -> &str {
    let key = &target.0.key;
    let end = if target.is_glob() { key.find(['*', '?']) } else { None };
    &key[..end.unwrap_or(key.len())]
}

/// The fixed end of the last component. Anything may lie beneath a folder, so it has none.
fn reversed_ending(target: &Target) -> String {
    if target.covers_beneath() {
        return String::new();
    }
    let fixed = |c: &char| *c != '/' && !(target.is_glob() && matches!(c, '*' | '?'));
    target.0.key.chars().rev().skip(1).take_while(fixed).collect()
}

#[derive(Debug, Clone)]
struct PrefixMap<V>(OrdMap<Arc<str>, V>);

impl<V> Default for PrefixMap<V> {
    fn default() -> Self {
        Self(OrdMap::new())
    }
}

impl<V: Default + Clone> PrefixMap<V> {
    fn entry(&mut self, key: &str) -> &mut V {
        self.0.entry(key.into()).or_default()
    }

    fn prune(&mut self, key: &str, emptied: impl FnOnce(&mut V) -> bool) {
        if self.0.get_mut(key).is_some_and(emptied) {
            self.0.remove(key);
        }
    }

    /// The values whose key starts `key`, or starts with it.
    fn related<'a>(&'a self, key: &'a str) -> impl Iterator<Item = &'a V> {
        let longer = self.0.range::<_, str>((Bound::Included(key), Bound::Unbounded));
        let longer = longer.take_while(move |(found, _)| found.starts_with(key)).map(|(_, value)| value);
        key.char_indices().filter_map(|(end, _)| self.0.get(&key[..end])).chain(longer)
    }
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
