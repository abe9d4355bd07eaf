//! How short of processor time this node is, going by how late its own timers fire.
//!
//! A starved node must not conclude that the others are dead, nor answer with more work. So it stretches its timeouts
//! and its pauses, as Lifeguard does for SWIM. A small mesh does not: there a false alarm costs little, and a late one
//! is noticed.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

/// Each time that a timer is this much late counts as one more.
const LATE: Duration = Duration::from_millis(50);
const HALVES_IN: Duration = Duration::from_secs(8);
/// The stretch is at most one for this many links.
const LINKS_PER_STRETCH: usize = 16;

pub(crate) struct Strain {
    /// The worst lateness that still counts, and when it was seen.
    worst: Mutex<(Duration, Instant)>,
}

impl Strain {
    pub fn new() -> Self {
        Self { worst: Mutex::new((Duration::ZERO, Instant::now())) }
    }

    pub fn note_lateness(&self, late: Duration, links: usize) {
        let late = late.min(LATE * most_for(links));
        if late > self.lateness() {
            *self.worst.lock() = (late, Instant::now());
        }
    }

    /// The factor for timeouts and pauses. It is 1 on a node that keeps up.
    pub fn stretch(&self, links: usize) -> u32 {
        (1 + self.lateness().div_duration_f32(LATE) as u32).min(most_for(links))
    }

    fn lateness(&self) -> Duration {
        let (worst, seen) = *self.worst.lock();
        worst.mul_f32(0.5_f32.powf(seen.elapsed().div_duration_f32(HALVES_IN)))
    }
}

fn most_for(links: usize) -> u32 {
    links.div_ceil(LINKS_PER_STRETCH).max(1) as u32
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn lateness_stretches_only_a_large_mesh_and_passes() {
        let strain = Strain::new();
        assert_eq!(strain.stretch(199), 1);

        strain.note_lateness(Duration::from_secs(3_600), 199);
        assert_eq!((strain.stretch(199), strain.stretch(4)), (13, 1));

        tokio::time::advance(HALVES_IN * 4).await;
        assert_eq!(strain.stretch(199), 1);
    }
}
