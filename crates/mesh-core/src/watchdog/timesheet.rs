//! How each session has spent its time: the gossiped spans, completed with those that are still going on.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::timeline::Span;
use crate::board::{Board, Contact};
use crate::bulletin::{Bulletin, Notice};
use crate::ids::NodeId;
use crate::lifetime::SessionEnd;
use crate::session::{Session, SessionId, SessionState};
use crate::task::{self, Usage};
use crate::time::{WallTime, millis};

/// Long enough for a machine that slept through a weekend to learn what happened.
pub const KEPT_FOR: Duration = Duration::from_secs(3 * 86_400);
/// A pause that ends this soon after a push is put down to it.
pub const PUSH_WORKS_WITHIN: Duration = Duration::from_secs(60);
/// Clocks that differ by less than this hide nothing that matters.
const TOLERATED_SKEW: Duration = Duration::from_secs(60);
const NOTICES_KEPT: usize = 1_000;
const SPANS_KEPT: usize = 10_000;

pub struct Timeline {
    pub ended: Vec<Span>,
    /// They end now, for want of a real end.
    pub ongoing: Vec<Span>,
}

/// The spans of each session in `repo` between `from` and `now`. An empty `repo` means all.
pub fn timelines(board: &Board<'_>, repo: &str, from: WallTime, now: WallTime) -> BTreeMap<SessionId, Timeline> {
    // The time after a session was closed on purpose is nobody's loss.
    let counts = |span: &Span| {
        (repo.is_empty() || *span.repo == *repo)
            && (span.state != SessionState::Dead || SessionEnd::from_reason(&span.reason) == SessionEnd::ProcessGone)
    };
    let mut timelines = BTreeMap::new();
    let mut add = |node: NodeId, span: Span, is_ongoing: bool| {
        let Some(span) = span.after(from).filter(counts) else { return };
        let id = SessionId { node, name: span.session.clone() };
        let timeline = timelines.entry(id).or_insert(Timeline { ended: Vec::new(), ongoing: Vec::new() });
        if is_ongoing { timeline.ongoing.push(span) } else { timeline.ended.push(span) }
    };

    for (node, span) in board.bulletin.spans() {
        add(node, span.clone(), false);
    }
    for (node, session) in board.bulletin.sessions().filter(|(_, session)| session.state != SessionState::Unknown) {
        let last_heard = match board.contact(&node) {
            Contact::Silent(span) if session.state != SessionState::Dead => {
                WallTime(now.0.saturating_sub(millis(span)))
            }
            _ => now,
        };
        let seen = Span::of(session, last_heard);
        let state = SessionState::Unreachable;
        let unseen =
            Span { state, start: last_heard, end: now, in_tools: Duration::ZERO, limited: false, ..seen.clone() };
        add(node, seen, true);
        add(node, unseen, true);
    }
    timelines
}

/// Whether `span` is a pause in which there was work to do.
///
/// A supervised worker that is idle or dead has ended its turn, and what follows is up to its supervisor.
pub fn is_stall(span: &Span) -> bool {
    let has_ended = span.finished || (is_supervised(span) && span.state != SessionState::Waiting);
    !span.state.is_busy() && !has_ended
}

/// What sessions lost to limits and stalls. Supervised workers are left out, as their tasks record what they lost.
pub fn time_lost<'a>(timelines: impl Iterator<Item = &'a Timeline>) -> Usage {
    let mut lost = Usage::default();
    let spans = timelines.flat_map(|timeline| timeline.ended.iter().chain(&timeline.ongoing));
    for span in spans.filter(|span| is_stall(span) && !is_supervised(span)) {
        let sum = if span.limited { &mut lost.limited } else { &mut lost.stalled };
        *sum += span.length();
    }
    lost
}

fn is_supervised(span: &Span) -> bool {
    task::id_of_seat(&span.session).is_some()
}

/// The nodes that have had to drop spans which ended after `from`.
pub fn cut_short(bulletin: &Bulletin, from: WallTime) -> Vec<NodeId> {
    let mut ends_by_node = BTreeMap::<_, Vec<_>>::new();
    for (node, span) in bulletin.spans() {
        ends_by_node.entry(node).or_default().push(span.end);
    }
    ends_by_node.retain(|_, ends| ends.len() >= SPANS_KEPT && ends.iter().all(|end| *end > from));
    ends_by_node.into_keys().collect()
}

/// The nodes with a session in `repo` whose present span begins after `now`, and so is missing from the timelines.
pub fn clocks_ahead(bulletin: &Bulletin, repo: &str, now: WallTime) -> BTreeSet<NodeId> {
    let is_ahead = |session: &Session| {
        session.state != SessionState::Unknown
            && (repo.is_empty() || session.place_in(repo).is_some())
            && session.span_since.since(now) > TOLERATED_SKEW
    };
    bulletin.sessions().filter(|(_, session)| is_ahead(session)).map(|(node, _)| node).collect()
}

/// The span that ends as a session's record changes from `old` to `new`, if one does.
pub fn ended_span(old: &Session, new: Option<&Session>, now: WallTime) -> Option<Span> {
    let has_ended =
        new.is_none_or(|new| new.span_since != old.span_since || new.state.is_busy() != old.state.is_busy());
    (has_ended && old.state != SessionState::Unknown).then(|| Span::of(old, new.map_or(now, |new| new.span_since)))
}

/// The duty whose own command may just have woken or restarted `session`, which is on `node`.
pub fn woken_by_duty(bulletin: &Bulletin, node: NodeId, session: &Session, now: WallTime) -> Option<String> {
    if session.state == SessionState::Waiting {
        return None;
    }
    let id = Some(SessionId { node, name: session.name.clone() });
    let fired = bulletin.notices().map(|(_, notice)| &notice.event).filter(|event| {
        event.kind == "duty_fired"
            && event.session == id
            && event.at >= session.span_since
            && now.since(event.at) < PUSH_WORKS_WITHIN
    });
    let has_command = |name: &str| {
        bulletin.duties().any(|(_, duty)| duty.name.as_str() == name && duty.has_command && !duty.is_night())
    };
    fired.map(|event| &event.subject).find(|name| has_command(name)).map(|name| format!("duty {name}"))
}

/// The record keys of the notices and spans of `me` that are too old or too many.
pub fn outdated(bulletin: &Bulletin, me: NodeId, now: WallTime) -> Vec<String> {
    let notices = bulletin.notices().filter(|(node, _)| *node == me);
    let notices = notices.map(|(_, notice)| (notice.event.at, Notice::key(notice.id))).collect();
    let spans = bulletin.spans().filter(|(node, _)| *node == me);
    let spans = spans.map(|(_, span)| (span.end, span.key())).collect();
    beyond(notices, NOTICES_KEPT, now).chain(beyond(spans, SPANS_KEPT, now)).collect()
}

/// The keys other than the latest `kept` that are within [`KEPT_FOR`].
fn beyond(mut dated: Vec<(WallTime, String)>, kept: usize, now: WallTime) -> impl Iterator<Item = String> {
    dated.sort_by(|a, b| b.cmp(a));
    let recent = dated.iter().take(kept).take_while(|(at, _)| now.since(*at) <= KEPT_FOR).count();
    dated.into_iter().skip(recent).map(|(_, key)| key)
}
