//! Finding which of a node's own claims and sessions are over. Only a process that is certainly gone ends anything.

use std::collections::{BTreeMap, BTreeSet};

use crate::board::{Board, ClaimState, Listed};
use crate::claim::Claim;
use crate::ids::{ClaimId, Process};
use crate::ledger::GrantRequest;
use crate::lifetime::{ClaimEnd, Doubt, Liveness, LivenessCheck};
use crate::local_session::Suspended;
use crate::session::{Name, Session, Unchecked};
use crate::task;
use crate::time::Moment;

/// How many of a session's processes its record names as unchecked. The claims of any others are kept all the same.
const UNCHECKED_LISTED: usize = 64;

/// What a node can find out about its machine.
pub struct Probes<'a> {
    /// On the clock that `--for` and inactivity use.
    pub now: Moment,
    pub liveness: &'a dyn Fn(&Process) -> Liveness,
    pub group_liveness: &'a dyn Fn(&Process) -> Liveness,
    /// Whether the claim is a run that cannot be seen from here, and whose last lease has run out.
    pub has_expired_unseen: &'a dyn Fn(&Claim) -> bool,
}

#[derive(Debug, Default, PartialEq)]
pub struct Findings {
    pub ended_claims: BTreeMap<ClaimEnd, Vec<ClaimId>>,
    /// The sessions whose process is gone.
    pub died: Vec<Name>,
    /// The sessions that can leave the board.
    pub over: Vec<Name>,
    /// The sessions that were handed a claim before they had begun.
    pub unlisted: BTreeSet<Name>,
    /// The sessions whose record no longer says which of their processes cannot be checked.
    pub unchecked: BTreeMap<Name, Vec<Unchecked>>,
    /// When the next claim's time is up.
    pub next_end: Option<Moment>,
}

impl Findings {
    pub fn of(board: &Board<'_>, probes: &Probes<'_>) -> Self {
        let is_alive = |process: &Process| !(probes.liveness)(process).is_gone();
        let check = LivenessCheck { now: probes.now, is_alive: &is_alive };
        let mut findings = Self::default();

        let mut claims_by_session: BTreeMap<&Name, Vec<&Claim>> = BTreeMap::new();
        for listed in board.local_claims() {
            claims_by_session.entry(&listed.claim.owner.session.name).or_default().push(listed.claim);
            findings.judge_claim(board, listed, &check, probes);
        }
        let ends = claims_by_session.values().flatten().filter_map(|claim| claim.ends_at);
        findings.next_end = ends.filter(|end| *end > probes.now).min();

        for session in board.bulletin.sessions_of(board.me) {
            let claims = claims_by_session.get(&session.name).map_or(&[][..], Vec::as_slice);
            let unchecked = probes.unchecked(session, claims);
            if unchecked != session.unchecked {
                findings.unchecked.insert(session.name.clone(), unchecked);
            }

            if check.has_died(session) {
                findings.died.push(session.name.clone());
            } else if claims.is_empty() && can_leave_board(board, session, &check) {
                findings.over.push(session.name.clone());
            }
        }
        findings
    }

    /// Whether anything is to be ended.
    pub fn ends_anything(&self) -> bool {
        !self.ended_claims.is_empty() || !self.died.is_empty()
    }

    fn judge_claim(&mut self, board: &Board<'_>, listed: Listed<'_>, check: &LivenessCheck<'_>, probes: &Probes<'_>) {
        let claim = listed.claim;
        let Some(session) = board.bulletin.session(&claim.owner.session) else {
            self.unlisted.insert(claim.owner.session.name.clone());
            return;
        };
        if listed.grant.is_some_and(|grant| board.holdings.is_releasing(grant)) {
            return;
        }
        // Its session's end releases it, and remembers it for a resumption.
        if check.has_died(session) && claim.process == session.process {
            return;
        }

        let cause = if (probes.has_expired_unseen)(claim) {
            Some(ClaimEnd::CommandEnded)
        } else {
            check.cause_of_end(claim, listed.grant, session)
        };
        if let Some(cause) = cause {
            self.ended_claims.entry(cause).or_default().push(claim.id.clone());
        }
    }
}

impl Probes<'_> {
    /// Those that cannot be checked, among the processes of `session` and of its `claims`.
    fn unchecked(&self, session: &Session, claims: &[&Claim]) -> Vec<Unchecked> {
        let own = session.process.filter(|_| session.end().is_none());
        let tied = claims.iter().filter_map(|claim| claim.process);
        let wardens = claims.iter().filter_map(|claim| claim.run);

        let mut doubts = BTreeMap::new();
        doubts.extend(own.into_iter().chain(tied).filter_map(|one| Some((one, (self.liveness)(&one).doubt()?))));
        doubts.extend(wardens.filter_map(|warden| Some((warden, self.doubt_about_run(&warden)?))));
        doubts.into_iter().take(UNCHECKED_LISTED).map(|(process, doubt)| Unchecked { process, doubt }).collect()
    }

    /// A run's command can outlive its warden, so its whole group counts.
    fn doubt_about_run(&self, warden: &Process) -> Option<Doubt> {
        match (self.liveness)(warden) {
            Liveness::Gone => (self.group_liveness)(warden).doubt(),
            liveness => liveness.doubt(),
        }
    }
}

fn can_leave_board(board: &Board<'_>, session: &Session, check: &LivenessCheck<'_>) -> bool {
    let mut own_footprints = board.bulletin.footprints().filter(|(node, _)| *node == board.me);
    let has_unlanded_work = own_footprints.any(|(_, footprint)| footprint.editors.contains_key(&session.name));

    // A supervised worker's session is named after its task, and is there for that alone.
    let task = task::id_of_seat(&session.name).and_then(|id| board.ledger.tasks().get(id));
    let is_finished_worker = session.process.is_none() && task.is_some_and(|task| task.is_closed());

    is_finished_worker || check.is_over(session, has_unlanded_work)
}

/// The claims that end with `session`. A run, or a claim tied to another process, ends with that process instead.
pub fn claims_ending_with(board: &Board<'_>, session: &Session) -> Suspended {
    let ends_too = |claim: &Claim| {
        claim.owner.session.name == session.name
            && claim.run.is_none()
            && claim.process.is_none_or(|own| Some(own) == session.process)
    };

    let mut ending = Suspended::default();
    for Listed { claim, grant, state } in board.local_claims().filter(|listed| ends_too(listed.claim)) {
        match grant {
            None => ending.advisory.push(claim.clone()),
            Some(grant) if matches!(state, ClaimState::Held | ClaimState::Uncertain | ClaimState::Lapsed) => {
                ending.exclusive.push(GrantRequest::at_once(claim.clone(), grant.ttl));
            }
            Some(_) => {}
        }
    }
    ending
}
