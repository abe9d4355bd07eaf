//! Writing down how this node's sessions spend their time, and reporting on every node's.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use mesh_core::board::Contact;
use mesh_core::bulletin::Record;
use mesh_core::lifetime::SessionEnd;
use mesh_core::session::{Session, SessionId, SessionState};
use mesh_core::time::{WallTime, millis};
use mesh_core::watchdog::timeline::{Span, time_in};
use mesh_proto::views::Viewer;
use mesh_proto::{HistoryReply, HistoryRequest, Pause, Stretch, TimeSpent};

use super::{HISTORY_KEPT_FOR, SPANS_KEPT};
use crate::Result;
use crate::node::Node;

/// A pause that ends this soon after a push is put down to it.
const PUSH_WORKS_WITHIN: Duration = Duration::from_secs(60);
const STALLS_NAMED: usize = 10;

impl Node {
    /// Called for each change to the record of one of this node's sessions.
    pub fn note_span(&self, old: &Session, new: Option<&Session>) {
        let has_ended =
            new.is_none_or(|new| new.span_since != old.span_since || new.state.is_busy() != old.state.is_busy());
        if !has_ended || old.state == SessionState::Unknown {
            return;
        }
        let mut span = Span::of(old, new.map_or_else(mesh_os::wall_time, |new| new.span_since));
        if !old.state.is_busy() {
            let pushed = self.watchdog.pushed.lock().remove(&old.name);
            let pusher = pushed.filter(|(_, at)| mesh_os::now().since(*at) < PUSH_WORKS_WITHIN).map(|(by, _)| by);
            span.ended_by = match new.map(|new| new.state) {
                None | Some(SessionState::Dead) => Some("its end".into()),
                Some(_) => pusher.or_else(|| self.duty_that_just_fired(old)),
            };
        }
        if !span.length().is_zero() {
            self.records.put(Record::Span(span));
        }
    }

    /// A duty's own command may have woken or restarted the session.
    fn duty_that_just_fired(&self, session: &Session) -> Option<String> {
        let (bulletin, now) = (self.records.bulletin(), mesh_os::wall_time());
        let id = Some(SessionId { node: self.records.me(), name: session.name.clone() });
        let fired = bulletin.notices().map(|(_, notice)| &notice.event).filter(|event| {
            event.kind == "duty_fired"
                && event.session == id
                && event.at >= session.span_since
                && now.since(event.at) < PUSH_WORKS_WITHIN
        });
        let has_command = |name: &&String| {
            bulletin.duties().any(|(_, duty)| duty.name.as_str() == *name && duty.has_command && !duty.is_night())
        };
        fired
            .map(|event| &event.subject)
            .find(has_command)
            .filter(|_| session.state != SessionState::Waiting)
            .map(|name| format!("duty {name}"))
    }

    pub async fn history(&self, request: HistoryRequest) -> Result<HistoryReply> {
        let caller = request.caller.unwrap_or_default();
        self.settle().await;
        let mut gaps = self.gaps(&caller, caller.repo.is_empty());
        gaps.extend((request.since_ms > millis(HISTORY_KEPT_FOR)).then(|| "only the last 3 days are kept".to_owned()));
        Ok(self.view(None, |view| {
            let from = WallTime(view.wall_time.0.saturating_sub(request.since_ms));
            let mut by_node = BTreeMap::<_, Vec<_>>::new();
            view.board.bulletin.spans().for_each(|(node, span)| by_node.entry(node).or_default().push(span.end));
            let is_cut = |ends: &Vec<WallTime>| ends.len() >= SPANS_KEPT && ends.iter().all(|end| *end > from);
            let cut =
                by_node.iter().filter(|(_, ends)| is_cut(ends)).map(|(node, _)| view.board.ledger.node_name(node));
            gaps.extend(cut.map(|node| format!("{node} no longer has its earliest turns")));
            let timelines = timelines(view, &caller.repo, from);
            let mut stalls: Vec<_> = timelines.iter().flat_map(|(id, spans)| stalls(view, id, spans)).collect();
            stalls.sort_by_key(|stall| Reverse(stall.seconds));
            stalls.truncate(STALLS_NAMED);
            let mut ids: Vec<_> = timelines.keys().collect();
            // Each director, then those that it directs.
            ids.sort_by_cached_key(|id| {
                view.board.directors(id).iter().rev().chain([*id]).map(|id| id.name.clone()).collect::<Vec<_>>()
            });
            let sessions = ids.into_iter().map(|id| spent(view, id, &timelines[id], request.with_spans)).collect();
            HistoryReply { complete: gaps.is_empty(), gaps, sessions, stalls }
        }))
    }
}

/// The spans of each session after `from`. One that is not over ends now, and is marked by `ONGOING`.
fn timelines(view: &Viewer<'_>, repo: &str, from: WallTime) -> BTreeMap<SessionId, Vec<Span>> {
    let (board, now) = (&view.board, view.wall_time);
    let mut all: Vec<_> = board.bulletin.spans().map(|(node, span)| (node, span.clone())).collect();
    for (node, session) in board.bulletin.sessions().filter(|(_, session)| session.state != SessionState::Unknown) {
        let ongoing = |span: Span| Span { ended_by: Some(ONGOING.into()), ..span };
        let heard = match board.contact(&node) {
            Contact::Silent(span) if session.state != SessionState::Dead => {
                WallTime(now.0.saturating_sub(millis(span)))
            }
            _ => now,
        };
        let span = ongoing(Span::of(session, heard));
        let unseen =
            Span { state: SessionState::Unreachable, start: heard, end: now, in_tools: Duration::ZERO, ..span.clone() };
        all.extend([(node, span), (node, unseen)]);
    }
    let mut timelines = BTreeMap::<_, Vec<_>>::new();
    // The time after a session was closed on purpose is nobody's loss.
    let counts = |span: &Span| {
        (repo.is_empty() || *span.repo == *repo)
            && (span.state != SessionState::Dead || SessionEnd::from_reason(&span.reason) == SessionEnd::ProcessGone)
    };
    for (node, span) in all.into_iter().filter_map(|(node, span)| Some((node, span.after(from).filter(counts)?))) {
        timelines.entry(SessionId { node, name: span.session.clone() }).or_default().push(span);
    }
    timelines
}

const ONGOING: &str = "";

fn spent(view: &Viewer<'_>, id: &SessionId, spans: &[Span], with_spans: bool) -> TimeSpent {
    let stretch = |span: &Span| Stretch {
        state: span.state.as_str().into(),
        start_ms: span.start.0,
        end_ms: span.end.0,
        reason: span.reason.clone(),
    };
    let seconds = |state| time_in(spans, state).as_secs();
    TimeSpent {
        session: id.name.to_string(),
        node: view.board.ledger.node_name(&id.node),
        director: view.board.directors(id).first().map(|above| view.board.ledger.address(above)),
        working_seconds: seconds(SessionState::Working),
        in_tool_seconds: seconds(SessionState::InTool),
        idle_seconds: seconds(SessionState::Idle),
        waiting_seconds: seconds(SessionState::Waiting),
        dead_seconds: seconds(SessionState::Dead),
        unreachable_seconds: seconds(SessionState::Unreachable),
        spans: spans.iter().filter(|_| with_spans).map(stretch).collect(),
    }
}

fn stalls<'a>(view: &'a Viewer<'_>, id: &'a SessionId, spans: &'a [Span]) -> impl Iterator<Item = Pause> {
    spans.iter().filter(|span| !span.state.is_busy() && span.length().as_secs() > 0).map(|span| Pause {
        session: id.name.to_string(),
        node: view.board.ledger.node_name(&id.node),
        state: span.state.as_str().into(),
        began: span.start.rfc3339(),
        seconds: span.length().as_secs(),
        reason: span.reason.clone(),
        ended_by: Some(span.ended_by.clone().unwrap_or_else(|| "a person".into())).filter(|by| by != ONGOING),
    })
}
