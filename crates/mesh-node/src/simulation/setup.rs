//! What distinguishes one run from another, beside its random draws.

use super::faults::Fault;
use super::load::Request;
use super::operator::Operation;
use crate::planted::Bug;

#[derive(Debug, Clone)]
pub struct Setup {
    /// Each machine's clock speed, in thousandths of true time.
    pub rates: Vec<u64>,
    /// How many of the machines begin as anchors.
    pub anchors: usize,
    /// How many of the machines begin with a meshctl that has only the first rule level.
    pub outdated: usize,
    pub entries_per_snapshot: u64,
    /// Absences are reported this many times too long, so that a short run sees voters replaced.
    pub haste: u32,
    /// What is drawn from. A kind that is listed twice is twice as likely.
    pub requests: Vec<Request>,
    pub faults: Vec<Fault>,
    pub operations: Vec<Operation>,
    /// With few targets, and two workers to a session, requests race each other.
    pub targets: usize,
    pub workers_per_session: usize,
    pub longest_rest_ms: u64,
    /// Whether each machine also keeps a branch in the merge queue.
    pub has_landers: bool,
    pub gives_sleep_notices: bool,
    pub bug: Option<Bug>,
}

impl Setup {
    /// Up-to-date machines with true clocks, to which nothing is done.
    pub fn of(machines: usize) -> Self {
        Self {
            rates: vec![1_000; machines],
            anchors: 0,
            outdated: 0,
            entries_per_snapshot: 32,
            haste: 1,
            requests: Vec::new(),
            faults: Vec::new(),
            operations: Vec::new(),
            targets: 1,
            workers_per_session: 1,
            longest_rest_ms: 1_000,
            has_landers: false,
            gives_sleep_notices: false,
            bug: None,
        }
    }

    /// The kinds of run take turns, so that any four seeds in a row cover them all.
    pub fn draw(seed: u64) -> Self {
        let machines = fastrand::usize(3..=5);
        let (operations, outdated) = match seed % 4 {
            0 => (Operation::WITH_FIXED_MEMBERS, fastrand::usize(1..=machines)),
            1 => (Operation::WITH_CHANGING_MEMBERS, pick(&[0, 0, 1, machines])),
            2 => (Operation::WITH_OLD_COPIES, 0),
            _ => (Operation::WITH_RECOVERIES, 0),
        };
        Self {
            // The slowest clock runs at 90.5% of the fastest, just inside the trusted share.
            rates: (0..machines).map(|_| pick(&[950, 1_050, fastrand::u64(950..=1_050)])).collect(),
            anchors: pick(&[0, 0, 0, 1, 1, machines]),
            outdated,
            entries_per_snapshot: fastrand::u64(8..64),
            haste: pick(&[1, 8]),
            requests: Request::USUAL.to_vec(),
            faults: Fault::USUAL.to_vec(),
            operations: operations.to_vec(),
            targets: pick(&[1, 6, 6]),
            workers_per_session: pick(&[1, 1, 2]),
            longest_rest_ms: pick(&[500, 1_500, 1_500, 3_000]),
            has_landers: seed.is_multiple_of(3),
            gives_sleep_notices: !one_in(4),
            bug: None,
        }
    }

    /// Whether every machine stays in one mesh with one history, which is what linearizability presumes.
    pub fn has_fixed_members(&self) -> bool {
        self.operations.iter().all(|operation| Operation::WITH_FIXED_MEMBERS.contains(operation))
    }
}

pub fn pick<T: Clone>(choices: &[T]) -> T {
    choices[fastrand::usize(..choices.len())].clone()
}

pub fn one_in(times: u32) -> bool {
    fastrand::u32(..times) == 0
}
