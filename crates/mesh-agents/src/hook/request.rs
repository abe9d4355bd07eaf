//! What an event tells the node about its session.

use mesh_core::session::SessionState;
use mesh_core::usage_limit::Limit;
use mesh_core::watchdog::limit;
use mesh_proto::{LimitMet, ReportRequest};

use super::event::{Event, Kind};
use crate::AgentClient;

pub const MESSAGE_BYTES: u32 = 2_800;

/// The report for `event`, without its edited paths.
pub fn request_for(event: &Event, is_first: bool) -> ReportRequest {
    let (state, reason) = match &event.kind {
        Kind::Start | Kind::StillIdle => (Some(SessionState::Idle), ""),
        Kind::Prompt | Kind::AfterTool { .. } => (Some(SessionState::Working), ""),
        Kind::BeforeTool { tool, .. } => (Some(SessionState::InTool), tool.as_str()),
        Kind::Waiting(reason) => (Some(SessionState::Waiting), reason.as_str()),
        Kind::TurnEnd(reason) | Kind::Limited { reason, .. } => (Some(SessionState::Idle), reason.as_str()),
        Kind::End => (None, "ended"),
        Kind::Compacting { .. } | Kind::Compacted | Kind::SubagentStart | Kind::Other => (None, ""),
    };
    let takes_warnings = event.carries_context && is_first;
    ReportRequest {
        event: event.name.clone(),
        takes_warnings,
        state: state.map(SessionState::as_str).unwrap_or_default().into(),
        reason: reason.into(),
        starts: matches!(event.kind, Kind::Start | Kind::Compacted),
        ends: matches!(event.kind, Kind::End),
        compacts: matches!(event.kind, Kind::Compacting { is_certain: true }),
        may_compact: matches!(event.kind, Kind::Compacting { is_certain: false }),
        message_bytes: if takes_warnings { MESSAGE_BYTES } else { 0 },
        // A tool that is about to run is not kept waiting for the whole board.
        takes_briefing: takes_warnings && !matches!(event.kind, Kind::BeforeTool { .. }),
        turn_succeeded: matches!(&event.kind, Kind::TurnEnd(error) if error.is_empty()),
        in_background: is_in_background(event),
        transcript: event.transcript.clone(),
        limit: if let Kind::Limited { limit, .. } = &event.kind { Some(limit_met(limit)) } else { None },
        ..ReportRequest::default()
    }
}

/// Codex starts a session at its first prompt, so a process that has the session's terminal is in the foreground then.
fn is_in_background(event: &Event) -> Option<bool> {
    let can_tell = event.agent.client == AgentClient::Codex.name() && matches!(event.kind, Kind::Start);
    can_tell.then(|| !mesh_os::process::is_in_foreground(event.agent.pid))
}

/// A time of day is resolved here, since the hook has the client's time zone and the node may not.
fn limit_met(met: &Limit) -> LimitMet {
    let reset = limit::end_of(met, |reset| mesh_os::reset_time(reset, mesh_os::wall_time()));
    LimitMet { reset_ms: reset.map(|time| time.0) }
}
