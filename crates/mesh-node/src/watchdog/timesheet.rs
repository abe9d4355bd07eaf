//! Writing down how this node's sessions spend their time, and reporting on every node's.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::Duration;

use mesh_core::board::Board;
use mesh_core::bulletin::Record;
use mesh_core::session::{Session, SessionId, SessionState};
use mesh_core::time::{WallTime, millis};
use mesh_core::watchdog::timeline::{Span, time_in};
use mesh_core::watchdog::timesheet::{self, KEPT_FOR, PUSH_WORKS_WITHIN, Timeline};
use mesh_proto::{HistoryReply, HistoryRequest, Pause, Stretch, TimeLost, TimeSpent};

use crate::edges::Clock;
use crate::membership::Mesh;
use crate::nudges::Nudges;
use crate::records::{RecordChange, RecordFeed, Records};

const STALLS_NAMED: usize = 10;
const TIDIED_EVERY: Duration = Duration::from_secs(60);

pub(crate) struct Timesheet {
    /// Each change to the record of one of this node's sessions.
    changes: tokio::sync::Mutex<RecordFeed>,
    mesh: Arc<Mesh>,
    records: Arc<Records>,
    nudges: Arc<Nudges>,
    clock: Arc<dyn Clock>,
}

impl Timesheet {
    pub fn new(mesh: &Arc<Mesh>, records: &Arc<Records>, nudges: &Arc<Nudges>, clock: &Arc<dyn Clock>) -> Self {
        let is_own_session = |change: &RecordChange| change.is_own && as_session(change.old.as_deref()).is_some();
        Self {
            changes: tokio::sync::Mutex::new(records.feed(is_own_session)),
            mesh: mesh.clone(),
            records: records.clone(),
            nudges: nudges.clone(),
            clock: clock.clone(),
        }
    }

    pub async fn run(self: Arc<Self>) {
        tokio::join!(self.record_spans(), self.forget_old_records());
    }

    pub async fn report(&self, request: HistoryRequest) -> crate::Result<HistoryReply> {
        self.mesh.settle().await;
        self.mesh.views.answer(|| self.history(request)).await
    }

    fn history(&self, request: HistoryRequest) -> HistoryReply {
        let caller = request.caller.unwrap_or_default();
        let snapshot = self.mesh.snapshot();
        let mut gaps = self.mesh.gaps_in(&snapshot, &caller, caller.repo.is_empty());
        if request.since_ms > millis(KEPT_FOR) {
            gaps.push("only the last 3 days are kept".to_owned());
        }

        snapshot.view(None, |view| {
            let board = &view.board;
            let from = WallTime(view.wall_time.0.saturating_sub(request.since_ms));
            for node in timesheet::cut_short(board.bulletin, from) {
                gaps.push(format!("{} no longer has its earliest turns", board.ledger.node_name(&node)));
            }

            for node in timesheet::clocks_ahead(board.bulletin, &caller.repo, view.wall_time) {
                let name = board.ledger.node_name(&node);
                gaps.push(format!("the clock of {name} is ahead of this machine's, so its latest turns are missing"));
            }

            let mut timelines = Vec::from_iter(timesheet::timelines(board, &caller.repo, from, view.wall_time));
            let mut stalls: Vec<_> = timelines.iter().flat_map(|(id, timeline)| stalls(board, id, timeline)).collect();
            stalls.sort_by_key(|stall| Reverse(stall.seconds));
            stalls.truncate(STALLS_NAMED);

            let repo = Some(caller.repo.as_str()).filter(|repo| !repo.is_empty());
            let outcomes = request.with_tasks.then(|| board.ledger.outcomes(repo, from, view.wall_time));
            if request.with_tasks && board.ledger.tasks().may_have_forgotten_since(from) {
                gaps.push("older closed tasks have been forgotten, and are missing here with their cost".to_owned());
            }
            let tasks = outcomes.as_ref().map(|outcomes| view.outcomes(outcomes, repo, from));
            let time_lost = outcomes.map(|outcomes| {
                let lost = timesheet::time_lost(timelines.iter().map(|(_, timeline)| timeline)).plus(&outcomes.usage);
                TimeLost { limited_seconds: lost.limited.as_secs(), stalled_seconds: lost.stalled.as_secs() }
            });

            // Each director, then those that it directs.
            timelines.sort_by_cached_key(|(id, _)| {
                board.directors(id).iter().rev().chain([id]).map(|id| id.name.clone()).collect::<Vec<_>>()
            });
            let sessions = timelines.into_iter().map(|(id, timeline)| spent(board, &id, timeline, request.with_spans));
            HistoryReply { complete: gaps.is_empty(), gaps, sessions: sessions.collect(), stalls, tasks, time_lost }
        })
    }

    async fn record_spans(&self) {
        let mut changes = self.changes.lock().await;
        while let Some(batch) = changes.next().await {
            for change in batch.changes {
                if let Some(old) = as_session(change.old.as_deref()) {
                    self.record_span(old, as_session(change.new.as_deref()));
                }
            }
        }
    }

    fn record_span(&self, old: &Session, new: Option<&Session>) {
        let Some(mut span) = timesheet::ended_span(old, new, self.clock.wall_time()) else { return };
        if !old.state.is_busy() {
            span.ended_by = self.who_ended_pause(old, new);
        }
        if !span.length().is_zero() {
            self.records.put(Record::Span(span));
        }
    }

    /// `None` if it was a person.
    fn who_ended_pause(&self, old: &Session, new: Option<&Session>) -> Option<String> {
        let push = self.nudges.take_latest(&old.name);
        if new.is_none_or(|new| new.state == SessionState::Dead) {
            return Some("its end".into());
        }
        match push.filter(|push| self.clock.now().since(push.at) < PUSH_WORKS_WITHIN) {
            Some(push) => Some(push.by),
            None => timesheet::woken_by_duty(&self.records.bulletin(), self.records.me(), old, self.clock.wall_time()),
        }
    }

    async fn forget_old_records(&self) {
        loop {
            let outdated = timesheet::outdated(&self.records.bulletin(), self.records.me(), self.clock.wall_time());
            outdated.iter().for_each(|key| self.records.delete(key));
            self.clock.next_tick(TIDIED_EVERY).await;
        }
    }
}

fn as_session(record: Option<&Record>) -> Option<&Session> {
    match record? {
        Record::Session(session) => Some(session),
        _ => None,
    }
}

fn spent(board: &Board<'_>, id: &SessionId, timeline: Timeline, with_spans: bool) -> TimeSpent {
    let stretches = if with_spans { with_enders(&timeline).map(stretch).collect() } else { Vec::new() };
    let spans = [timeline.ended, timeline.ongoing].concat();
    let seconds = |state| time_in(&spans, state).as_secs();
    TimeSpent {
        session: id.name.to_string(),
        node: board.ledger.node_name(&id.node),
        director: board.directors(id).first().map(|above| board.ledger.address(above)),
        working_seconds: seconds(SessionState::Working),
        in_tool_seconds: seconds(SessionState::InTool),
        idle_seconds: seconds(SessionState::Idle),
        waiting_seconds: seconds(SessionState::Waiting),
        dead_seconds: seconds(SessionState::Dead),
        unreachable_seconds: seconds(SessionState::Unreachable),
        spans: stretches,
    }
}

/// Each span, with who ended it unless it still lasts.
fn with_enders(timeline: &Timeline) -> impl Iterator<Item = (&Span, Option<String>)> {
    let ended_by = |span: &Span| span.ended_by.clone().unwrap_or_else(|| "a person".into());
    let ended = timeline.ended.iter().map(move |span| (span, Some(ended_by(span))));
    ended.chain(timeline.ongoing.iter().map(|span| (span, None)))
}

fn stretch((span, ended_by): (&Span, Option<String>)) -> Stretch {
    let is_pause = !span.state.is_busy();
    Stretch {
        state: span.state.as_str().into(),
        start_ms: span.start.0,
        end_ms: span.end.0,
        reason: span.reason.clone(),
        is_stall: timesheet::is_stall(span),
        finished: span.finished && is_pause,
        ended_by: ended_by.filter(|_| is_pause),
    }
}

fn stalls(board: &Board<'_>, id: &SessionId, timeline: &Timeline) -> Vec<Pause> {
    let pause = |(span, ended_by): (&Span, Option<String>)| Pause {
        session: id.name.to_string(),
        node: board.ledger.node_name(&id.node),
        state: span.state.as_str().into(),
        began: span.start.rfc3339(),
        seconds: span.length().as_secs(),
        reason: span.reason.clone(),
        ended_by,
    };
    let is_stall = |span: &Span| timesheet::is_stall(span) && span.length().as_secs() > 0;
    with_enders(timeline).filter(|(span, _)| is_stall(span)).map(pause).collect()
}
