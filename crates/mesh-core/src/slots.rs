//! The slot and the ports of a prepared worktree. No two live worktrees of one node's folder share either.

use std::collections::BTreeSet;

pub const PORTS_PER_SLOT: u16 = 10;
/// Above the usual ports of servers and below those that Linux, macOS and Kubernetes hand out themselves.
const FIRST_PORT: u16 = 20_000;
pub const MOST_SLOTS: u16 = 1_000;

/// The lowest slot that is not `taken`, from 1. Zero is left to a checkout that was never prepared.
pub fn free_slot(taken: &BTreeSet<u16>) -> Option<u16> {
    (1..=MOST_SLOTS).find(|slot| !taken.contains(slot))
}

/// The first port of each range that is not `taken`, in the order in which to try them.
///
/// Two users of one machine cannot see each other's slots, so `seed` makes them begin far apart.
pub fn free_ranges(taken: &BTreeSet<u16>, seed: u64) -> impl Iterator<Item = u16> {
    let start = (seed % u64::from(MOST_SLOTS)) as u16;
    let ranges = (0..MOST_SLOTS).map(move |step| FIRST_PORT + (start + step) % MOST_SLOTS * PORTS_PER_SLOT);
    ranges.filter(|port| !taken.contains(port))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_freed_slot_is_given_again_and_a_taken_one_never() {
        assert_eq!(free_slot(&[1, 3].into()), Some(2));
        assert_eq!(free_slot(&(1..=MOST_SLOTS).collect()), None);
    }

    #[test]
    fn every_free_range_is_offered_once() {
        let ranges: Vec<u16> = free_ranges(&[20_000].into(), 999).collect();
        assert_eq!(ranges[..2], [29_990, 20_010]);
        assert_eq!(ranges.iter().collect::<BTreeSet<_>>().len(), 999);
    }
}
