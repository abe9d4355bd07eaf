//! A round of this node's duties, and what is done when one fires.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use mesh_core::bulletin::Record;
use mesh_core::event::Event;
use mesh_core::session::{SessionId, SessionState};
use mesh_core::text::rough;
use mesh_core::watchdog::{self, Duty, Firing, MOST_PUSHES, REMOVAL_FLAGGED_FOR, Stall, Watch};
use mesh_proto::views::Viewer;

use super::command::Order;
use super::duties::{Kept, SHELF, event};
use crate::clock;
use crate::node::Node;
use crate::store::file;

/// A firing, with all that the board said at the time.
struct Alarm {
    duty: Duty,
    order: Option<Order>,
    firing: Firing,
    report: String,
    facts: Vec<(&'static str, String)>,
    /// Who is told, and whether each is idle.
    hearers: Vec<(SessionId, bool)>,
    may_push: bool,
}

impl Node {
    pub(super) async fn keep_duties(self: &Arc<Self>) {
        let alarms = self.due_alarms().await;
        // Every message is on its way before anyone is woken to read it.
        for alarm in &alarms {
            self.raise(alarm).await;
        }
        let mut woken = BTreeSet::new();
        for alarm in &alarms {
            self.act_on(alarm, &mut woken).await;
        }
    }

    async fn due_alarms(&self) -> Vec<Alarm> {
        let (me, now, wall_time) = (self.records.me(), clock::steady(), mesh_os::wall_time());
        let own = || {
            self.records
                .bulletin()
                .duties()
                .filter(|(node, _)| *node == me)
                .map(|(_, duty)| duty.clone())
                .collect::<Vec<_>>()
        };
        if own().is_empty() {
            return Vec::new();
        }
        let _alone = self.amending.lock().await;
        let (duties, over): (Vec<_>, Vec<_>) = own().into_iter().partition(|duty| duty.is_on(wall_time));
        for duty in over
            .iter()
            .filter(|duty| duty.removed.as_ref().is_none_or(|gone| wall_time.since(gone.at) > REMOVAL_FLAGGED_FOR))
        {
            if duty.removed.is_none() {
                self.broadcast(event(duty, &duty.added_by, "duty_ended", "ended, as its time was up"));
            }
            self.watchdog.duties.lock().remove(&duty.key());
            self.store.stage([file::<()>(SHELF, &duty.key(), None)]);
            self.records.set(&Record::Duty(duty.clone()).key(), None);
        }
        let mut all = self.watchdog.duties.lock();
        let mut kept: Vec<Kept> = duties.iter().map(|duty| all.get(&duty.key()).cloned().unwrap_or_default()).collect();
        let alarms = self.view(None, |view| {
            let unseen_for = |kept: &Kept| kept.looked.map_or(Duration::MAX, |looked| now.since(looked));
            let mut vigils: Vec<_> =
                duties.iter().zip(&mut kept).map(|(duty, kept)| (duty, unseen_for(kept), &mut kept.vigil)).collect();
            let firings = watchdog::round(&mut vigils, &view.board, now, wall_time).into_iter();
            firings.map(|firing| alarm(view, &duties[firing.duty], &kept[firing.duty], firing)).collect()
        });
        for (duty, kept) in duties.iter().zip(kept) {
            if all.get(&duty.key()).is_none_or(|before| before.vigil != kept.vigil) {
                self.store.stage([file(SHELF, &duty.key(), Some(&kept))]);
            }
            all.insert(duty.key(), Kept { looked: Some(now), ..kept });
        }
        alarms
    }

    async fn raise(&self, Alarm { duty, firing, report, hearers, may_push, .. }: &Alarm) {
        let about = firing.session.as_ref().unwrap_or(&duty.added_by);
        self.broadcast(Event {
            subject: duty.name.to_string(),
            ..event(duty, about, "duty_fired", &format!("fired: {report}"))
        });
        let to_hearers = hearers.iter().map(|(hearer, _)| (hearer, report.clone()));
        let rest = "If it has nothing left to do, `meshctl session --finished` lets it rest.";
        let urging = format!("This session has been idle for {}. {rest}\n{}", rough(firing.lasted), duty.message);
        for (to, text) in to_hearers.chain((*may_push && firing.count == 1).then_some((about, urging))) {
            if let Err(problem) = self.post(format!("duty {}", duty.name), to.clone(), text).await {
                tracing::warn!("a duty's message was not stored: {problem}");
            }
        }
    }

    async fn act_on(self: &Arc<Self>, alarm: &Alarm, woken: &mut BTreeSet<SessionId>) {
        let Alarm { duty, order, firing, report, facts, hearers, may_push } = alarm;
        let (by, mut outcome) = (format!("duty {}", duty.name), Err(String::new()));
        if let Some(session) = firing.session.as_ref().filter(|_| *may_push) {
            outcome = if woken.insert(session.clone()) {
                self.wake(session, &by, duty.as_asker(), false).await
            } else {
                Ok(())
            };
        }
        for (hearer, _) in hearers.iter().filter(|(_, is_idle)| *is_idle && duty.nudges) {
            if woken.insert(hearer.clone()) {
                drop(self.wake(hearer, &by, duty.as_asker(), false).await);
            }
        }
        // A stall that outlasted its first nudge is not one that nudging mends.
        let is_mended = outcome.is_ok() && firing.count == 1;
        if let Some(order) = order.as_ref().filter(|_| !(duty.is_night() && is_mended)) {
            let nudge = outcome.map_or_else(|why| why, |()| "typed".into());
            let facts = [facts.clone(), vec![("MESH_NUDGE", nudge), ("MESH_REPORT", report.clone())]].concat();
            self.run_order(duty, firing.session.as_ref(), order, facts).await;
        }
    }
}

fn alarm(view: &Viewer<'_>, duty: &Duty, kept: &Kept, firing: Firing) -> Alarm {
    let (board, lasted) = (&view.board, rough(firing.lasted));
    let session = firing.session.as_ref().and_then(|id| board.bulletin.session(id));
    let who = match (&firing.session, &duty.watch) {
        (Some(id), _) => board.ledger.address(id),
        (None, Watch::Seat(seat)) => format!("seat {seat}"),
        (None, _) => String::new(),
    };
    let reason = session.filter(|_| firing.stall != Stall::Unreachable).map_or("", |session| &session.reason);
    let is_spent = duty.is_night() && session.is_some_and(|session| session.pushes_in(duty) >= MOST_PUSHES);
    let mut report = match firing.stall {
        Stall::Idle if is_spent => {
            format!("{who} has been idle for {lasted}, and was already pushed {MOST_PUSHES} times")
        }
        Stall::Idle => format!("{who} has been idle for {lasted}"),
        Stall::Waiting => format!("{who} has been waiting for a person for {lasted}"),
        Stall::Silent => format!("{who} says that it is at work, but has long sent no event"),
        Stall::Dead => format!("{who} is dead"),
        Stall::Unreachable => format!("{who} has been unreachable for {lasted}"),
        Stall::Vacant if firing.session.is_some() => format!("{who} has not been on the board for {lasted}"),
        Stall::Vacant => format!("{who} has had no holder for {lasted}"),
    };
    report.extend((!reason.is_empty()).then(|| format!(" ({reason})")));
    let directors = firing.session.as_ref().map(|id| board.directors(id)).unwrap_or_default();
    let state = |id: &SessionId| {
        board.bulletin.session(id).map(|session| (board.session_state(&id.node, session), session.finished))
    };
    let is_there = |id: &&SessionId| !matches!(state(id), Some((SessionState::Dead | SessionState::Unreachable, _)));
    let hearers: BTreeSet<_> = directors.iter().find(is_there).into_iter().chain([&duty.added_by]).collect();
    let hearers = hearers.into_iter().filter(|id| firing.session.as_ref() != Some(id));
    let named = |id: &SessionId| (id.name.to_string(), board.ledger.node_name(&id.node));
    let (name, node) = firing.session.as_ref().map(named).unwrap_or_default();
    let facts = vec![
        ("MESH_DUTY", duty.name.to_string()),
        ("MESH_STALL", firing.stall.as_str().to_owned()),
        ("MESH_STALL_SECONDS", firing.lasted.as_secs().to_string()),
        ("MESH_FIRING", firing.count.to_string()),
        ("MESH_WATCHED", who),
        ("MESH_WATCHED_SESSION", name),
        ("MESH_WATCHED_NODE", node),
        ("MESH_WATCHED_DIRECTOR", directors.first().map(|id| board.ledger.address(id)).unwrap_or_default()),
        ("MESH_REASON", reason.to_owned()),
    ];
    Alarm {
        hearers: hearers.map(|id| (id.clone(), state(id) == Some((SessionState::Idle, false)))).collect(),
        may_push: firing.stall == Stall::Idle && duty.nudges && !is_spent,
        duty: duty.clone(),
        order: kept.order.clone(),
        firing,
        report,
        facts,
    }
}
