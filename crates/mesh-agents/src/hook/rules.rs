//! What every client's hook does with an event.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use mesh_client::{Client, Options, Result, git_problem};
use mesh_core::session::SessionState;
use mesh_proto::{Message, Objection, PushReply};

use super::edits::{self, Edits};
use super::event::{Answer, Event, Kind};
use super::findings::{Findings, news};
use super::request::{MESSAGE_BYTES, request_for};
use super::scan::{self, ScanPaths};
use super::{tools, wording};
use crate::{briefing, page};

/// The most that one event adds to a context. Claude Code cuts at 10,000 characters, and Codex near 2,500 tokens.
const CONTEXT_BYTES: usize = 6_000;

/// Reports `event` to the node and passes the answer to `respond`, which returns whether the client received it.
pub fn apply(event: &Event, options: Options, deadline: Instant, respond: impl FnOnce(&Answer) -> bool) -> Result<()> {
    let cwd = options.dir.join(&event.cwd);
    let mut findings = tools::check_whole(event, &cwd, &options, deadline)?;

    let writes = event.call().filter(|_| findings.refusals.is_empty()).map_or(&[][..], |call| &call.writes);
    let mut checkouts = Vec::from_iter(edits::by_checkout(&cwd, writes).map_err(git_problem)?);
    if checkouts.is_empty() {
        // A session's folder may have been deleted under it, as a worktree is.
        let existing = cwd.ancestors().find(|folder| folder.is_dir()).map(PathBuf::from);
        checkouts.push((existing.unwrap_or_default(), Edits::default()));
    }
    let mut replies = Replies::default();
    let mut last = None;
    for (position, (dir, edits)) in checkouts.into_iter().enumerate() {
        let client = client_in(dir, event, &options)?;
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
        match hook.report(edits, std::mem::take(&mut findings), position == 0, &mut replies) {
            // A failure here must not let through an edit that an earlier checkout refused.
            Err(_) if replies.is_refused() => break,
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

pub(super) fn client_in(dir: PathBuf, event: &Event, options: &Options) -> Result<Client> {
    Client::for_agent_hook(Options { dir, agent: Some(event.agent.clone()), ..options.clone() })
}

/// What the node said, over all the checkouts that an edit touches.
#[derive(Default)]
struct Replies {
    session: String,
    refusals: Vec<Objection>,
    /// The hook's own reasons to refuse.
    forbidden: Vec<String>,
    /// Its reasons to stop the tool this once.
    stops: Vec<String>,
    warnings: Vec<String>,
    messages: Vec<Message>,
    more_messages: u32,
    briefing_is_due: bool,
    push: Option<PushReply>,
}

impl Replies {
    fn is_refused(&self) -> bool {
        !self.refusals.is_empty() || !self.forbidden.is_empty() || !self.stops.is_empty()
    }
}

pub(super) struct Hook<'a> {
    pub client: Client,
    pub event: &'a Event,
    pub deadline: Instant,
}

impl Hook<'_> {
    /// The client, with its timeouts cut to the time that is left.
    pub fn client(&mut self) -> &Client {
        let left = self.deadline.saturating_duration_since(Instant::now());
        (self.client.options.timeout, self.client.options.deadline) = (Some(left), Some(left));
        &self.client
    }

    /// Half of what is left, so that the node can still be told.
    pub fn time_for_git(&self) -> Duration {
        self.deadline.saturating_duration_since(Instant::now()) / 2
    }

    /// `findings` are those that were made before any checkout was looked at.
    fn report(&mut self, edits: Edits, mut findings: Findings, is_first: bool, replies: &mut Replies) -> Result<()> {
        let mut request = request_for(self.event, is_first);
        request.is_refused = replies.is_refused();
        replies.push = self.ask_to_go_on();
        if replies.push.is_some() {
            (request.state, request.message_bytes) = (SessionState::Working.as_str().into(), MESSAGE_BYTES);
        }
        replies.forbidden.extend(findings.refusals.iter().cloned());

        let mut paths_to_scan = ScanPaths::default();
        if self.client.is_in_repository() {
            paths_to_scan = self.check_tool(edits, &mut findings, &mut request)?;
        }
        findings.add_to(&mut request);
        let reply = self.client().report(request)?;

        let objections = reply.objections.into_iter().filter(|objection| !findings.covers(objection));
        let (refusals, warnings): (Vec<_>, Vec<_>) = objections.partition(|objection| objection.refuses);
        replies.refusals.extend(refusals);
        replies.stops.extend(news(&findings.stops, &reply.unwarned));
        replies.warnings.extend(wording::gaps(&reply.gaps));
        replies.warnings.extend(news(&findings.warnings, &reply.unwarned));
        replies.warnings.extend(wording::objections(&warnings, &findings.remarks));
        replies.warnings.extend(reply.subagents.iter().map(wording::subagent).chain(reply.kept));
        replies.messages.extend(reply.messages);
        replies.more_messages += reply.more_messages;
        replies.briefing_is_due |= reply.briefing_is_due;

        paths_to_scan.keep_only(&reply.unwarned);
        if !paths_to_scan.is_empty() {
            replies.warnings.extend(self.scan(&paths_to_scan, &reply.session));
        }
        replies.session = reply.session;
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
        answer.refusal = match &replies {
            Replies { forbidden, .. } if !forbidden.is_empty() => Some(wording::forbidden(forbidden, room * 2 / 3)),
            Replies { refusals, .. } if !refusals.is_empty() => {
                let root = self.client.repo().map(|repo| repo.root().to_owned()).unwrap_or_default();
                Some(wording::refusal(refusals, &root, room * 2 / 3))
            }
            Replies { stops, .. } if !stops.is_empty() => Some(wording::stop(stops, room * 2 / 3)),
            _ => None,
        };
        room -= answer.refusal.as_ref().map_or(0, String::len);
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
            let timeout = self.time_for_git();
            answer.context = match briefing::of(self.client(), timeout, room - warnings.len()) {
                Ok(briefing) => briefing,
                Err(problem) => wording::warnings(&[format!("the board was not read: {problem}")], room / 3),
            };
        }
        answer.context += &(warnings + &mail);
        answer
    }
}
