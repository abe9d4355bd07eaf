//! The node's regular round: ending what has outlived its process or its time, and saving what is staged.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use mesh_core::bulletin::Record;
use mesh_core::claim::Claim;
use mesh_core::ids::{ClaimId, Process};
use mesh_core::lifetime::{ClaimEnd, Doubt, Liveness, Present, SessionEnd};
use mesh_core::session::{Name, Session, Unchecked};
use mesh_core::task;
use mesh_os::process;
use mesh_proto::views::Viewer;

use crate::clock;
use crate::node::Node;
use crate::runs::Runs;

const EVERY: Duration = Duration::from_millis(500);
const ROUNDS_PER_SAVE: u64 = 2;
const ROUNDS_PER_CHECKPOINT: u64 = 6;
/// How many of a session's processes its record names as unchecked. The claims of any others are kept all the same.
const UNCHECKED_LISTED: usize = 64;

#[derive(Default)]
struct Findings {
    ended: BTreeMap<ClaimEnd, Vec<ClaimId>>,
    died: Vec<Name>,
    over: Vec<Name>,
    /// Were handed a claim before they had begun.
    unlisted: BTreeSet<Name>,
    /// The sessions whose record no longer says which of their processes cannot be checked.
    unchecked: BTreeMap<Name, Vec<Unchecked>>,
}

/// One round's answers, so that each process is looked at once.
#[derive(Default)]
struct Checks(RefCell<HashMap<Process, Liveness>>);

impl Checks {
    fn liveness(&self, asked: &Process) -> Liveness {
        *self.0.borrow_mut().entry(*asked).or_insert_with(|| process::liveness(asked))
    }

    /// A run's command can outlive its warden, so its whole group counts.
    fn doubt_about_run(&self, warden: &Process) -> Option<Doubt> {
        match self.liveness(warden) {
            Liveness::Gone => process::group_liveness(warden).doubt(),
            liveness => liveness.doubt(),
        }
    }

    /// Those that cannot be checked, among the processes of `session` and of its `claims`.
    fn unchecked(&self, session: &Session, claims: &[&Claim]) -> Vec<Unchecked> {
        let own = session.process.filter(|_| session.end().is_none());
        let tied = claims.iter().filter_map(|claim| claim.process);
        let wardens = claims.iter().filter_map(|claim| claim.run);

        let mut doubts = BTreeMap::new();
        doubts.extend(own.into_iter().chain(tied).filter_map(|one| Some((one, self.liveness(&one).doubt()?))));
        doubts.extend(wardens.filter_map(|warden| Some((warden, self.doubt_about_run(&warden)?))));
        doubts.into_iter().take(UNCHECKED_LISTED).map(|(process, doubt)| Unchecked { process, doubt }).collect()
    }
}

pub async fn keep(node: Arc<Node>) {
    let mut was_saved = true;
    for round in 1_u64.. {
        clock::next_round(EVERY).await;
        let wire = node.life().wire.clone();
        let findings = node.view(None, |view| inspect(view, &wire.runs));
        act(&node, findings).await;
        node.expire_edits();
        node.note_meetings();
        if round.is_multiple_of(ROUNDS_PER_CHECKPOINT) {
            node.records.checkpoint();
            node.forget_old_sessions();
        }
        if round.is_multiple_of(ROUNDS_PER_SAVE) {
            let saved = node.store.commit(Vec::new()).await;
            if let Some(problem) = saved.as_ref().err().filter(|_| was_saved) {
                tracing::warn!("{problem}");
            }
            was_saved = saved.is_ok();
        }
    }
}

fn inspect(view: &Viewer<'_>, runs: &Runs) -> Findings {
    let board = &view.board;
    runs.review(board.local_claims().filter_map(|listed| listed.grant));

    let checks = Checks::default();
    let is_alive = |asked: &Process| !checks.liveness(asked).is_gone();
    let present = Present { now: clock::steady(), is_alive: &is_alive };
    let mut findings = Findings::default();
    let mut holders: BTreeMap<&Name, Vec<&Claim>> = BTreeMap::new();
    for listed in board.local_claims() {
        let id = &listed.claim.owner.session;
        holders.entry(&id.name).or_default().push(listed.claim);
        let cause = match board.bulletin.session(id) {
            None => {
                findings.unlisted.insert(id.name.clone());
                None
            }
            Some(_) if listed.grant.is_some_and(|grant| board.holdings.is_releasing(grant)) => None,
            // Its session's end releases it, and remembers it for a resumption.
            Some(session) if present.has_died(session) && listed.claim.process == session.process => None,
            Some(_) if runs.has_expired_unseen(listed.claim) => Some(ClaimEnd::CommandEnded),
            Some(session) => present.cause_of_end(listed.claim, listed.grant, session),
        };
        if let Some(cause) = cause {
            findings.ended.entry(cause).or_default().push(listed.claim.id.clone());
        }
    }

    let has_unlanded_work = |session: &Session| {
        let mut own = board.bulletin.footprints().filter(|(node, _)| *node == board.me);
        own.any(|(_, footprint)| footprint.editors.contains_key(&session.name))
    };
    let is_spent_worker = |session: &Session| {
        let task = task::id_of_seat(&session.name).and_then(|id| board.ledger.tasks().get(id));
        session.process.is_none() && task.is_some_and(|task| task.is_closed())
    };
    for session in board.bulletin.sessions_of(board.me) {
        let unchecked = checks.unchecked(session, holders.get(&session.name).map_or(&[], Vec::as_slice));
        if unchecked != session.unchecked {
            findings.unchecked.insert(session.name.clone(), unchecked);
        }

        if present.has_died(session) {
            findings.died.push(session.name.clone());
        } else if !holders.contains_key(&session.name)
            && (present.is_over(session, has_unlanded_work(session)) || is_spent_worker(session))
        {
            findings.over.push(session.name.clone());
        }
    }
    findings
}

async fn act(node: &Node, findings: Findings) {
    for (name, unchecked) in findings.unchecked {
        if let Some(Unchecked { process, doubt }) = unchecked.first() {
            tracing::warn!("process {} of {name} cannot be checked, so its claims are kept: {doubt}", process.pid);
        }
        node.amend_session(&name, |session| session.unchecked = unchecked);
    }
    for name in findings.died {
        node.end_session(&name, SessionEnd::ProcessGone).await;
    }
    for id in node.unanswered.abandoned() {
        if let Err(problem) = release_abandoned(node, &id).await {
            tracing::warn!("claim {id} was not released, though its waiter left: {problem}");
        }
    }
    for (why, claims) in findings.ended {
        if let Err(problem) = node.let_go(claims, why.as_str(), Duration::ZERO).await {
            tracing::warn!("claims that are over were not released: {problem}");
        }
    }
    findings.unlisted.iter().for_each(|name| node.amend_session(name, |_| {}));
    findings.over.iter().for_each(|name| node.records.set(&Record::session_key(name), None));
}

async fn release_abandoned(node: &Node, id: &ClaimId) -> crate::Result<()> {
    node.let_go(vec![id.clone()], ClaimEnd::WaiterLeft.as_str(), Duration::ZERO).await?;
    node.forget_unanswered(id).await
}
