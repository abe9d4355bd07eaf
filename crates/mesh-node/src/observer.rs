//! What follows from each change to the ledger or to a record: history, pushes and wake-ups.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures_util::FutureExt;
use mesh_core::bulletin::Record;
use mesh_core::event::Event;
use mesh_core::session::{Session, SessionId, SessionState};
use mesh_core::text::clip;
use tokio::sync::mpsc;

use crate::life::Life;
use crate::membership::Shutout;
use crate::node::Node;
use crate::records::Change;

pub async fn watch_ledger(node: Arc<Node>, life: Arc<Life>) {
    let (mut changes, mut known) = (life.ledger.changes(), BTreeSet::new());
    loop {
        node.copy_events(&life);
        if !life.ledger.ledger().members().keys().eq(&known) {
            known = life.ledger.ledger().members().keys().copied().collect();
            node.records.keep_only(&known);
            life.wire.network().inspect(|network| network.members_changed());
            node.inbox.post_came.notify_one();
            if !known.contains(&life.me) {
                life.shut_out(Shutout::Removed);
            }
        }
        node.journal.changed.send_replace(());
        if changes.changed().await.is_err() {
            return;
        }
    }
}

pub async fn watch_records(node: Arc<Node>, mut changes: mpsc::UnboundedReceiver<Change>) {
    let mut batch = Vec::new();
    while changes.recv_many(&mut batch, 1_024).await > 0 {
        let life = node.life();
        if batch.iter().any(|change| change.owner == life.me) {
            life.wire.network().inspect(|network| network.push());
        }
        for change in batch.drain(..) {
            match (change.old.as_deref(), change.new.as_deref()) {
                (Some(Record::Session(old)), new) if change.owner == life.me => {
                    node.note_span(old, if let Some(Record::Session(new)) = new { Some(new) } else { None });
                }
                (None, Some(Record::Nudge(nudge))) if nudge.to.node == life.me => {
                    node.spawn(node.clone().answer_nudge(nudge.clone()).map(drop));
                }
                _ => {}
            }
            match change.new.as_deref().or(change.old.as_deref()) {
                Some(Record::Footprint(_)) => node.footprints.note_change(),
                Some(Record::Message(_) | Record::Receipt(_)) => node.inbox.post_came.notify_one(),
                _ => event_of(&change).into_iter().for_each(|event| node.record(event)),
            }
        }
        node.journal.changed.send_replace(());
    }
}

fn event_of(change: &Change) -> Option<Event> {
    let at = mesh_os::wall_time();
    let about = |session: &Session, kind, what: &str| {
        let id = SessionId { node: change.owner, name: session.name.clone() };
        let repo = session.places.first().map(|place| place.repo.clone()).unwrap_or_default();
        Event::new(at, kind, what.to_owned()).of(&id, &repo, session.name.as_str())
    };
    let is_dead = |session: &Session| session.state == SessionState::Dead;
    Some(match (change.old.as_deref(), change.new.as_deref()) {
        (None, Some(Record::Claim(claim))) => {
            let colon = if claim.intent.is_empty() { "" } else { ": " };
            Event::about_claim(at, "claim_announced", claim, &format!("claimed{colon}{}", clip(&claim.intent, 120)))
        }
        (None, Some(Record::Notice(notice))) => Event { tell: false, ..notice.event.clone() },
        (Some(Record::Claim(claim)), None) => Event::about_claim(at, "claim_released", claim, "released"),
        (None, Some(Record::Session(new))) if !is_dead(new) => about(new, "session_started", "began"),
        (Some(Record::Session(old)), Some(Record::Session(new))) if is_dead(old) != is_dead(new) => {
            match is_dead(new) {
                true => about(new, "session_ended", &new.reason),
                false => about(new, "session_started", "resumed"),
            }
        }
        _ => return None,
    })
}
