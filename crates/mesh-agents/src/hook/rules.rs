//! What every client's hook does with an event.

use std::path::PathBuf;
use std::time::Instant;

use mesh_client::{Client, Options, Result, git_problem};
use mesh_core::session::SessionState;
use mesh_core::target::Checkout;
use mesh_core::usage_limit::Limit;
use mesh_core::watchdog::limit;
use mesh_proto::{LimitMet, Message, Path, PushReply, ReportReply, ReportRequest};

use super::edits::{self, Edits};
use super::event::{Answer, Event, Kind};
use super::scan::{self, ScanPaths};
use super::wording;
use crate::briefing::briefing;
use crate::{AgentClient, page};

/// The most that one event adds to a context. Claude Code cuts at 10,000 characters, and Codex near 2,500 tokens.
const CONTEXT_BYTES: usize = 6_000;
const MESSAGE_BYTES: u32 = 2_800;

/// Reports `event` to the node and passes the answer to `respond`, which returns whether the client received it.
pub fn apply(event: &Event, options: Options, deadline: Instant, respond: impl FnOnce(&Answer) -> bool) -> Result<()> {
    let cwd = options.dir.join(&event.cwd);
    let mut checkouts = Vec::from_iter(edits::by_checkout(&cwd, event.edits()).map_err(git_problem)?);
    if checkouts.is_empty() {
        // A session's folder may have been deleted under it, as a worktree is.
        let existing = cwd.ancestors().find(|folder| folder.is_dir()).map(PathBuf::from);
        checkouts.push((existing.unwrap_or_default(), Edits::default()));
    }
    let mut replies = Replies::default();
    let mut last = None;
    for (position, (dir, edits)) in checkouts.into_iter().enumerate() {
        let client = Client::for_agent_hook(Options { dir, agent: Some(event.agent.clone()), ..options.clone() })?;
        // Hooks that were installed for the user also run where there is nothing to coordinate.
        if !client.is_in_repository() && !client.node_is_up() {
            break;
        }
        if matches!(event.kind, Kind::Start) && client.is_in_repository() {
            scan::read_ahead(&client);
        }
        // Other events come at every tool, and would repeat it too often.
        if event.opens_a_context() || event.is_before_an_edit() {
            replies.warnings.extend(client.config_warnings());
        }
        let hook = last.insert(Hook { client, event, deadline });
        match hook.report(&edits, position == 0, &mut replies) {
            // A failure here must not let through an edit that an earlier checkout refused.
            Err(_) if !replies.refusals.is_empty() => break,
            reported => reported?,
        }
    }
    let Some(mut hook) = last else {
        respond(&Answer::default());
        return Ok(());
    };
    let messages = std::mem::take(&mut replies.messages);
    let is_delivered = respond(&hook.answer(replies, &messages));
    if is_delivered && let Err(problem) = hook.client().mark_read(&messages) {
        tracing::warn!(%problem, "the messages were not marked as read, and will be shown again");
    }
    Ok(())
}

/// What the node said, over all the checkouts that an edit touches.
#[derive(Default)]
struct Replies {
    session: String,
    refusals: Vec<mesh_proto::Objection>,
    warnings: Vec<String>,
    messages: Vec<Message>,
    more_messages: u32,
    briefing_is_due: bool,
    push: Option<PushReply>,
}

struct Hook<'a> {
    client: Client,
    event: &'a Event,
    deadline: Instant,
}

impl Hook<'_> {
    /// The client, with its timeouts cut to the time that is left.
    fn client(&mut self) -> &Client {
        let left = self.deadline.saturating_duration_since(Instant::now());
        (self.client.options.timeout, self.client.options.deadline) = (Some(left), Some(left));
        &self.client
    }

    fn report(&mut self, edits: &Edits, is_first: bool, replies: &mut Replies) -> Result<()> {
        let mut request = request_for(self.event, is_first);
        replies.push = self.ask_to_go_on();
        if replies.push.is_some() {
            (request.state, request.message_bytes) = (SessionState::Working.as_str().into(), MESSAGE_BYTES);
        }
        let mut paths_to_scan = ScanPaths::default();
        if matches!(self.event.kind, Kind::AfterTool { .. }) {
            request.edited = Path::all(&edits.files);
        } else if !edits.files.is_empty() {
            paths_to_scan = ScanPaths::about(&self.client, edits)?;
            request.warn_once = paths_to_scan.keys();
            request.shared = Path::all(&self.client.config()?.shared);
            (request.edits, request.new_folders) = (Path::all(&edits.files), Path::all(&edits.new_folders));
        }
        let ReportReply { session, objections, messages, more_messages, kept, unwarned, gaps, briefing_is_due } =
            self.client().report(request)?;
        let (refusals, warnings): (Vec<_>, Vec<_>) = objections.into_iter().partition(|objection| objection.refuses);
        replies.refusals.extend(refusals);
        replies.warnings.extend(wording::gaps(&gaps).into_iter().chain(wording::objections(&warnings)).chain(kept));
        replies.messages.extend(messages);
        replies.more_messages += more_messages;
        replies.briefing_is_due |= briefing_is_due;

        paths_to_scan.keep_only(&unwarned);
        if !paths_to_scan.is_empty() {
            replies.warnings.extend(self.scan(&paths_to_scan, &session));
        }
        replies.session = session;
        Ok(())
    }

    /// Whether a night sends the session back to work. A failure counts as no, so that it is still reported as idle.
    fn ask_to_go_on(&mut self) -> Option<PushReply> {
        if !self.event.may_go_on {
            return None;
        }
        let push = self.client().push();
        let push =
            push.inspect_err(|problem| tracing::warn!(%problem, "the node did not say whether the turn goes on"));
        push.ok().filter(|push| push.goes_on)
    }

    /// What the scan finds in time. The rest is kept for a later event.
    fn scan(&mut self, paths_to_scan: &ScanPaths, session: &str) -> Vec<String> {
        let event = self.event;
        let subagent = &self.event.agent.subagent;
        let running = match scan::start(&self.client, paths_to_scan, session) {
            Ok(running) => running,
            Err(error) => return vec![format!("the branches were not read: {error}")],
        };
        running.wait(self.deadline.saturating_duration_since(Instant::now()) * 3 / 4);
        if !event.carries_context {
            return Vec::new();
        }
        self.client().take_warnings(session, subagent).unwrap_or_else(|problem| {
            tracing::debug!(%problem, "the scan's warnings were not fetched, and stay with the node for a later event");
            Vec::new()
        })
    }

    fn answer(&mut self, replies: Replies, messages: &[Message]) -> Answer {
        let event = self.event;
        let mut answer = Answer::default();
        let mail = page::messages(messages, replies.more_messages);
        if let Some(push) = &replies.push {
            return Answer { go_on: Some(wording::push(push) + &mail), ..answer };
        }
        let mut room = CONTEXT_BYTES.saturating_sub(mail.len());
        if !replies.refusals.is_empty() {
            let root = self.client.repo().map(|repo| repo.root().to_owned()).unwrap_or_default();
            let refusal = answer.refusal.insert(wording::refusal(&replies.refusals, &root, room * 2 / 3));
            room -= refusal.len();
        }
        let briefs =
            (replies.briefing_is_due || matches!(event.kind, Kind::SubagentStart)) && self.client.is_in_repository();
        let warnings = wording::warnings(&replies.warnings, if briefs { room / 3 } else { room });
        if !event.carries_context {
            // The person sees them now, and the model at the first event that can carry them.
            if let Err(problem) = self.client().keep_warnings(&replies.session, &event.agent.subagent, replies.warnings)
            {
                tracing::warn!(%problem, "the warnings were not kept for the model");
            }
            return Answer { notice: warnings, ..answer };
        }
        if briefs {
            let folder = self.client.repo().map(|repo| repo.current_folder().to_owned()).unwrap_or_default();
            answer.context = match self.client().board(false) {
                Ok(board) => briefing(&board, &folder, room - warnings.len()),
                Err(problem) => wording::warnings(&[format!("the board was not read: {problem}")], room / 3),
            };
        }
        answer.context += &(warnings + &mail);
        answer
    }
}

/// The report for `event`, without its edited paths.
fn request_for(event: &Event, is_first: bool) -> ReportRequest {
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
