//! Whether each claim ended when it should have, and not before.

use std::collections::{BTreeMap, BTreeSet};

use mesh_core::claim::{Claim, Targets};
use mesh_core::ids::ClaimId;
use mesh_core::session::Name;

use super::history::{History, Tick};
use super::{Broken, Promise};

#[derive(Default)]
pub struct ClaimHistory {
    /// Every request for a claim that is not a run's.
    pub asked: Vec<Asked>,
    /// When the last acknowledged release of each claim began.
    pub released: BTreeMap<ClaimId, Tick>,
    /// Those that somebody tried to release, force or transfer.
    pub meddled_with: BTreeSet<ClaimId>,
    pub transferred: BTreeSet<ClaimId>,
    /// Those whose lease a client on that machine follows.
    pub watched: BTreeSet<(usize, ClaimId)>,
    pub ended_early: Vec<EndedEarly>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Asked {
    pub machine: usize,
    pub session: Name,
    pub targets: Targets,
    pub is_exclusive: bool,
    pub pid: u32,
    pub began: Tick,
    pub ended: Tick,
    pub told: Told,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Told {
    Granted(ClaimId),
    Refused,
    /// An error, or the client hung up. The node lived on.
    Failed,
    /// The node was killed or stopped first.
    Nothing,
}

/// A claim whose node said that it had ended while its process was running.
pub struct EndedEarly {
    pub machine: usize,
    pub claim: Claim,
    /// The earliest that it can have been granted.
    pub since: Tick,
    pub at: Tick,
}

impl Asked {
    fn is_for(&self, claim: &Claim) -> bool {
        self.session == claim.owner.session.name && self.targets.is_same(&claim.targets)
    }

    fn got(&self, id: &ClaimId) -> bool {
        matches!(&self.told, Told::Granted(granted) if granted == id)
    }
}

impl History {
    pub fn check_none_ended_early(&self) -> Result<(), Broken> {
        for EndedEarly { machine, claim, since, at } in &self.claims.ended_early {
            // Asking again replaces a claim that has lapsed, and a waiter that leaves gives up a place that it shares.
            let may_have_replaced = |asked: &Asked| {
                let was_open = asked.began < *at && (asked.ended > *since || asked.told != Told::Refused);
                asked.is_exclusive && asked.is_for(claim) && !asked.got(&claim.id) && was_open
            };
            // A request that went unanswered can show as held for a moment, before its node releases it.
            let was_told = |asked: &Asked| asked.got(&claim.id) && claim.process.is_some_and(|it| it.pid == asked.pid);
            let has_cause = !self.claims.asked.iter().any(was_told)
                || self.claims.meddled_with.contains(&claim.id)
                || self.first_disaster.is_some_and(|disaster| disaster < *at)
                || self.has_moved(*machine, *since, *at)
                || self.claims.asked.iter().filter(|asked| asked.ended > *since).any(may_have_replaced);
            Promise::LiveProcessKeepsClaim.require(has_cause, || format!("{claim:?} ended for no reason"))?;
        }
        Ok(())
    }

    /// Every claim that was granted to a process that still runs is among `listed`, unless something ended it.
    pub fn check_no_claim_lost(&self, listed: &[ClaimId], is_running: impl Fn(&Asked) -> bool) -> Result<(), Broken> {
        for asked in self.claims.asked.iter().filter(|asked| is_running(asked)) {
            let Told::Granted(id) = &asked.told else { continue };
            let asked_again = |other: &Asked| {
                let is_same = other.session == asked.session && other.targets == asked.targets && other.is_exclusive;
                is_same && other.ended > asked.began && !other.got(id)
            };
            let ledger_may_drop_it = || {
                self.first_disaster.is_some()
                    || self.has_moved(asked.machine, asked.began, Tick::MAX)
                    || self.claims.asked.iter().any(asked_again)
            };
            let may_be_gone = self.claims.meddled_with.contains(id)
                || self.put_back.contains(&asked.machine)
                || (asked.is_exclusive && ledger_may_drop_it());
            Promise::NothingLost.require(listed.contains(id) || may_be_gone, || format!("{asked:?}"))?;
        }
        Ok(())
    }

    /// For an exclusive claim that is still there at the end: some client must have reason to think that it is.
    pub fn check_is_wanted(&self, claim: &Claim) -> Result<(), Broken> {
        if self.first_disaster.is_some() || self.claims.transferred.contains(&claim.id) {
            return Ok(());
        }
        let requests: Vec<_> =
            self.claims.asked.iter().filter(|asked| asked.is_exclusive && asked.is_for(claim)).collect();
        let was_granted = requests.iter().any(|asked| asked.got(&claim.id));
        let released = self.claims.released.get(&claim.id);

        let explains_it = |asked: &&Asked| match &asked.told {
            Told::Granted(id) if *id == claim.id => released.is_none_or(|released| asked.ended > *released),
            // A session that resumes in a new process gets its claims back under new ids.
            _ if claim.process.is_some_and(|process| process.pid != asked.pid) || claim.process.is_none() => {
                released.is_none() && !was_granted
            }
            // Asking again takes a release back, if the node died before it could tell whether it had answered.
            Told::Nothing | Told::Failed if was_granted => self.was_interrupted_since(asked.machine, asked.began),
            Told::Nothing | Told::Failed => self.lost_power_since(asked.machine, asked.began),
            Told::Granted(_) | Told::Refused => false,
        };
        let promise = if released.is_some() { Promise::NothingLost } else { Promise::FailureChangesNothing };
        promise.require(requests.is_empty() || requests.iter().any(explains_it), || {
            format!("{claim:?} is still there, with a release at {released:?}, after {requests:#?}")
        })
    }
}
