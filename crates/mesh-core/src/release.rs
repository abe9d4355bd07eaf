//! Giving claims up: which ones a `release` means and what is left of each, and to whom a `transfer` hands one.

use crate::address::Addressee;
use crate::board::{Board, ClaimState, Listed};
use crate::claim::{Claim, Owner, Targets};
use crate::ids::{ClaimId, Process};
use crate::problem::{Code, Problem};
use crate::session::{Place, SessionState};
use crate::text::shell_word;
use crate::time::WallTime;

pub struct Release<'a> {
    pub by: &'a Owner,
    pub ids: &'a [ClaimId],
    pub targets: &'a Targets,
    /// Every claim of the caller's in this repository.
    pub all: bool,
    pub force: bool,
}

pub struct Chosen<'a> {
    pub listed: Listed<'a>,
    /// The targets that were not named, and so stay claimed.
    pub rest: Option<Targets>,
    /// It must be revoked through the ledger, so that its holder stops first.
    pub needs_revoking: bool,
}

impl Release<'_> {
    /// The claims to end, by id. Finding none is an error, except with `all`.
    pub fn choose<'a>(&self, board: &Board<'a>) -> Result<Vec<Chosen<'a>>, Problem> {
        let mut chosen = Vec::new();
        for id in self.ids {
            let listed = board.claim(id).ok_or_else(|| no_such_claim(id))?;
            if !self.owns(listed.claim) && !self.can_force(board, &listed) {
                return Err(not_yours(board, listed));
            }
            chosen.push(self.whole(listed));
        }

        if self.all {
            let is_here = |claim: &Claim| self.targets.repo.is_empty() || claim.targets.concerns(&self.targets.repo);
            // A run's claim is its command's, and ends with it.
            let is_meant = |claim: &Claim| self.owns(claim) && is_here(claim) && claim.run.is_none();
            let meant = board.local_claims().filter(|listed| is_meant(listed.claim));
            chosen.extend(meant.map(|listed| self.whole(listed)));
        }

        let overlapping = board.claims_over(self.targets);
        chosen.extend(overlapping.iter().filter_map(|listed| self.choose_by_target(board, *listed)));

        chosen.sort_by(|a, b| a.listed.claim.id.cmp(&b.listed.claim.id));
        chosen.dedup_by(|a, b| a.listed.claim.id == b.listed.claim.id);
        if chosen.is_empty() && !self.all {
            return Err(self.why_nothing(board, &overlapping));
        }
        Ok(chosen)
    }

    fn choose_by_target<'a>(&self, board: &Board<'a>, listed: Listed<'a>) -> Option<Chosen<'a>> {
        let claim = listed.claim;
        if self.owns(claim) && claim.run.is_none() {
            let rest = claim.targets.without(self.targets);
            if rest == claim.targets {
                return None;
            }
            let is_live = matches!(listed.state, ClaimState::Held | ClaimState::Uncertain | ClaimState::Lapsed);
            let keeps_rest = is_live && !rest.is_empty();
            return Some(Chosen { rest: keeps_rest.then_some(rest), ..self.whole(listed) });
        }
        let is_forced = self.can_force(board, &listed) && listed.state != ClaimState::Waiting;
        is_forced.then(|| self.whole(listed))
    }

    fn whole<'a>(&self, listed: Listed<'a>) -> Chosen<'a> {
        let stops_own_run = self.force && listed.claim.run.is_some();
        let needs_revoking = listed.grant.is_some() && (!self.owns(listed.claim) || stops_own_run);
        Chosen { listed, rest: None, needs_revoking }
    }

    fn owns(&self, claim: &Claim) -> bool {
        self.by.is_same_worker(&claim.owner)
    }

    /// Only its own node can end an advisory claim.
    fn can_force(&self, board: &Board<'_>, listed: &Listed<'_>) -> bool {
        self.force && (listed.grant.is_some() || listed.claim.owner.session.node == board.me)
    }

    fn why_nothing(&self, board: &Board<'_>, overlapping: &[Listed<'_>]) -> Problem {
        let named = self.targets.summary();
        let own = overlapping.iter().map(|listed| listed.claim).find(|claim| self.owns(claim));
        let (message, hint) = match own {
            Some(Claim { id, run: Some(_), .. }) => (
                format!("claim {id} belongs to a run"),
                format!("it ends with its command; to stop that: meshctl release {id}"),
            ),
            Some(Claim { id, targets, .. }) => (
                format!("{named} is only a part of your claim on {}", targets.summary()),
                format!("release all of it with: meshctl release {id}"),
            ),
            None if let Some(theirs) = overlapping.first() => return not_yours(board, *theirs),
            None => (format!("nobody has a claim on {named}"), "see `meshctl board`".to_owned()),
        };
        Problem::of(Code::NothingReleased, message, hint)
    }
}

/// A hand-over that may go ahead.
pub struct Transfer {
    pub to: Owner,
    /// The process that the claim will end with.
    pub process: Option<Process>,
    /// The claim's fence before it moves.
    pub fence: u64,
}

impl Transfer {
    /// The hand-over of the claim `id` by `by` to the session at `address`.
    pub fn plan(board: &Board<'_>, id: &ClaimId, by: &Owner, address: &str, now: WallTime) -> Result<Self, Problem> {
        let listed = board.claim(id).ok_or_else(|| no_such_claim(id))?;
        if !by.is_same_worker(&listed.claim.owner) {
            return Err(not_yours(board, listed));
        }
        let Some(grant) = listed.grant else {
            let hint = "release it, and let the other session claim the same";
            return Err(Problem::of(Code::Advisory, format!("claim {id} is advisory"), hint));
        };

        let Addressee { id: recipient, session } = board.find_session(address, now)?;
        let state = board.session_state(&recipient.node, &session);
        if matches!(state, SessionState::Dead | SessionState::Unreachable) {
            let message = format!("{} is {}", board.ledger.address(&recipient), state.as_str());
            return Err(Problem::of(Code::RecipientGone, message, "choose a live session from `meshctl board`"));
        }

        let former = &listed.claim.owner.place;
        let no_checkout = || Place { checkout: "".into(), branch: "".into(), ..former.clone() };
        let place = session.place_in(&former.repo).cloned().unwrap_or_else(no_checkout);
        let to = Owner { session: recipient, place, whole_checkout: false };
        Ok(Self { to, process: session.process, fence: grant.fence })
    }
}

fn no_such_claim(id: &ClaimId) -> Problem {
    Problem::of(Code::NoSuchClaim, format!("there is no claim {id}; it may have ended"), "see `meshctl board`")
}

/// The refusal to act on someone else's claim.
fn not_yours(board: &Board<'_>, Listed { claim, grant, .. }: Listed<'_>) -> Problem {
    let session = &claim.owner.session;
    let holder = board.ledger.address(session);
    let message = format!("{} is claimed by {holder} (claim {})", claim.targets.summary(), claim.id);
    let hint = if session.node == board.me {
        format!("act as that session with --session {}, or use --force -m WHY", shell_word(session.name.as_str()))
    } else if grant.is_some() {
        format!("ask its holder, or end it with: meshctl release {} --force -m WHY", claim.id)
    } else {
        "an advisory claim keeps nobody out, and only its own node can release it".to_owned()
    };
    Problem::of(Code::NotYours, message, hint)
}
