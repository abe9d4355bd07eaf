//! The node's regular round: ending what has outlived its process or its time, and saving what is staged.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use mesh_core::bulletin::Record;
use mesh_core::ids::{ClaimId, Process};
use mesh_core::lifetime::{PROCESS_GONE, Present};
use mesh_core::session::{Name, Session};
use mesh_core::task;
use mesh_os::process;
use mesh_proto::views::Viewer;

use crate::clock;
use crate::node::Node;

const EVERY: Duration = Duration::from_millis(500);
const ROUNDS_PER_SAVE: u64 = 2;
const ROUNDS_PER_CHECKPOINT: u64 = 6;

#[derive(Default)]
struct Findings {
    ended: BTreeMap<&'static str, Vec<ClaimId>>,
    died: Vec<Name>,
    over: Vec<Name>,
    /// Were handed a claim before they had begun.
    unlisted: BTreeSet<Name>,
}

pub async fn keep(node: Arc<Node>) {
    let mut was_saved = true;
    for round in 1_u64.. {
        clock::next_round(EVERY).await;
        act(&node, node.view(None, inspect)).await;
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

fn inspect(view: &Viewer<'_>) -> Findings {
    let (board, mut findings) = (&view.board, Findings::default());
    let alive = RefCell::new(HashMap::new());
    let is_alive = |asked: &Process| *alive.borrow_mut().entry(*asked).or_insert_with(|| process::is_alive(asked));
    let present = Present { now: clock::steady(), is_alive: &is_alive };
    let mut holders = BTreeSet::new();
    for listed in board.local_claims() {
        let id = &listed.claim.owner.session;
        holders.insert(&id.name);
        match board.bulletin.session(id) {
            None => drop(findings.unlisted.insert(id.name.clone())),
            Some(_) if listed.grant.is_some_and(|grant| board.holdings.is_releasing(grant)) => {}
            // Its session's end releases it, and remembers it for a resumption.
            Some(session) if present.has_died(session) && listed.claim.process == session.process => {}
            Some(session) if let Some(why) = present.end_of(listed.claim, listed.grant, session) => {
                findings.ended.entry(why).or_default().push(listed.claim.id.clone());
            }
            Some(_) => {}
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
        if present.has_died(session) {
            findings.died.push(session.name.clone());
        } else if !holders.contains(&session.name)
            && (present.is_over(session, has_unlanded_work(session)) || is_spent_worker(session))
        {
            findings.over.push(session.name.clone());
        }
    }
    findings
}

async fn act(node: &Node, findings: Findings) {
    for name in findings.died {
        node.end_session(&name, PROCESS_GONE).await;
    }
    for id in node.unanswered.abandoned() {
        if node.let_go(vec![id.clone()], "its waiter left", Duration::ZERO).await.is_ok() {
            drop(node.forget_unanswered(&id).await);
        }
    }
    for (why, claims) in findings.ended {
        if let Err(problem) = node.let_go(claims, why, Duration::ZERO).await {
            tracing::warn!("claims that are over were not released: {problem}");
        }
    }
    findings.unlisted.iter().for_each(|name| node.amend_session(name, |_| {}));
    findings.over.iter().for_each(|name| node.records.set(&Record::session_key(name), None));
}
