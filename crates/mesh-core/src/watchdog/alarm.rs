//! What is said when a duty fires, and to whom.

use std::collections::BTreeSet;

use super::limit::Limited;
use super::stalls::holding_limit;
use super::{Duty, Firing, MOST_PUSHES, Stall, Watch};
use crate::board::Board;
use crate::session::{SessionId, SessionState};
use crate::text::rough;

/// A firing, with all that the board said at the time.
pub struct Alarm {
    pub firing: Firing,
    pub report: String,
    /// The environment of the duty's command.
    pub variables: Vec<(&'static str, String)>,
    pub recipients: Vec<Recipient>,
    /// Whether the stalled session itself is to be sent back to work.
    pub may_push: bool,
    /// The limit that stopped the session, whether or not it is over.
    pub limit: Option<Limited>,
}

/// A session that is told of another's stall.
pub struct Recipient {
    pub session: SessionId,
    /// It would not see the report unless it is woken.
    pub is_idle: bool,
}

impl Alarm {
    pub fn new(board: &Board<'_>, duty: &Duty, firing: Firing) -> Self {
        let session = firing.session.as_ref().and_then(|id| board.bulletin.session(id));
        let is_spent = duty.is_night() && session.is_some_and(|session| session.has_no_push_left(duty));
        let limit = session.and_then(|session| session.limit).filter(|_| firing.stall == Stall::Idle);
        let holding = limit.filter(|limit| !limit.is_over);
        let reason = session.filter(|_| firing.stall != Stall::Unreachable).map_or("", |session| &session.reason);
        let directors = firing.session.as_ref().map(|id| board.directors(id)).unwrap_or_default();
        let watched = match (&firing.session, &duty.watch) {
            (Some(id), _) => board.ledger.address(id),
            (None, Watch::Seat(seat)) => format!("seat {seat}"),
            (None, _) => String::new(),
        };

        let mut report = match limit {
            Some(limit) => describe_limit(&firing, &watched, &limit),
            None => describe(&firing, &watched, is_spent),
        };
        if !reason.is_empty() {
            report += &format!(" ({reason})");
        }

        let stalled = firing.session.as_ref();
        let variables = vec![
            ("MESH_DUTY", duty.name.to_string()),
            ("MESH_STALL", firing.stall.as_str().to_owned()),
            ("MESH_STALL_SECONDS", firing.lasted.as_secs().to_string()),
            ("MESH_FIRING", firing.count.to_string()),
            ("MESH_WATCHED", watched),
            ("MESH_WATCHED_SESSION", stalled.map(|id| id.name.to_string()).unwrap_or_default()),
            ("MESH_WATCHED_NODE", stalled.map(|id| board.ledger.node_name(&id.node)).unwrap_or_default()),
            ("MESH_WATCHED_DIRECTOR", directors.first().map(|id| board.ledger.address(id)).unwrap_or_default()),
            ("MESH_REASON", reason.to_owned()),
            ("MESH_LIMITED_UNTIL", holding.map(|limit| limit.until.rfc3339()).unwrap_or_default()),
            ("MESH_REPORT", report.clone()),
        ];

        // Trying again after a limit is routine, and concerns nobody else unless the session stays idle.
        let is_retry = limit.is_some_and(|limit| limit.is_over) && firing.count == 1 && duty.nudges;
        Self {
            recipients: if is_retry { Vec::new() } else { recipients(board, duty, stalled, &directors) },
            may_push: firing.stall == Stall::Idle && duty.nudges && !is_spent && holding.is_none(),
            limit,
            firing,
            report,
            variables,
        }
    }
}

fn describe_limit(firing: &Firing, who: &str, limit: &Limited) -> String {
    match (limit.is_over, firing.count) {
        (false, _) => format!("{who} is {}", limit.describe()),
        (true, 1) => format!("{who} is idle, and the limit that stopped it should be over"),
        (true, _) => format!("{who} has been idle for {} since its limit should have ended", rough(firing.lasted)),
    }
}

fn describe(firing: &Firing, who: &str, is_spent: bool) -> String {
    let lasted = rough(firing.lasted);
    match firing.stall {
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
    }
}

/// The nearest director that is there, and whoever added the duty.
fn recipients(board: &Board<'_>, duty: &Duty, stalled: Option<&SessionId>, directors: &[SessionId]) -> Vec<Recipient> {
    let state = |id: &SessionId| board.bulletin.session(id).map(|session| board.session_state(&id.node, session));
    let is_there = |id: &&SessionId| !matches!(state(id), Some(SessionState::Dead | SessionState::Unreachable));
    let has_finished = |id: &SessionId| board.bulletin.session(id).is_some_and(|session| session.finished);

    let told: BTreeSet<_> = directors.iter().find(is_there).into_iter().chain([&duty.added_by]).collect();
    told.into_iter()
        .filter(|id| stalled != Some(id))
        .map(|id| Recipient {
            session: id.clone(),
            is_idle: state(id) == Some(SessionState::Idle) && !has_finished(id) && holding_limit(board, id).is_none(),
        })
        .collect()
}
