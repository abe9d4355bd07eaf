//! One hook event: the session's new state, the edits that it announces, and what is news to it.

use mesh_core::claim::Owner;
use mesh_core::lifetime::SessionEnd;
use mesh_core::local_session::{LocalSession, Told};
use mesh_core::mail::{HandedOver, Room};
use mesh_core::session::{Name, SessionState};
use mesh_core::target::Target;
use mesh_core::text::clip;
use mesh_core::time::WallTime;
use mesh_proto::{Caller, Path, ReportReply, ReportRequest, SubagentOverlap, WarningList, WarningsRequest};
use tokio::time::{Instant, timeout_at};
use tracing::debug;

use super::neighbours::writer;
use super::{ANNOUNCED_EDIT_SHOWS_WITHIN, Hooks, MADE_EDIT_SHOWS_WITHIN};
use crate::{Result, inbox};

/// The prefix of the keys under which a session is told that the board is incomplete.
const GAPS: &str = "gaps/";
const REASON_BYTES: usize = 200;
const PATH_BYTES: usize = 4_096;

impl Hooks {
    pub async fn report(&self, mut request: ReportRequest) -> Result<ReportReply> {
        let caller = request.caller.take().unwrap_or_default();
        let deadline = Instant::now() + caller.timeout() / 2;
        let owner = self.sessions.enter_from_hook(&caller).await?;
        let name = &owner.session.name;
        if let Some(agent) = caller.agent.as_ref().filter(|_| !request.event.is_empty()) {
            self.activity.note(&agent.client, &request.event);
        }
        if self.is_subagent(&caller, name) {
            request = self.subagents_part(request, name);
        }
        self.end_or_resume(&caller, &owner, &request, deadline).await;

        let mut reply = ReportReply { session: self.mesh.address(&owner.session), ..ReportReply::default() };
        let edits = Path::read_all(std::mem::take(&mut request.edits));
        let has_edits = !edits.is_empty();
        if has_edits {
            // What has not arrived by then is named in the gaps.
            let _settled = timeout_at(deadline, self.mesh.settle()).await;
            let snapshot = self.mesh.snapshot();
            reply.objections = self.objections_to_edits(&snapshot, &caller, &owner, &edits, &request);
            reply.gaps = self.mesh.gaps_in(&snapshot, &caller, false);
        }

        let subagent = caller.agent.as_ref().map_or("", |agent| &agent.subagent);
        let mut is_refused = request.is_refused || reply.objections.iter().any(|objection| objection.refuses);
        if !is_refused && !request.stop_once.is_empty() {
            let keys = std::mem::take(&mut request.stop_once).into_iter();
            reply.unwarned = self
                .sessions
                .update_local(name, |local| keys.filter(|key| local.told.is_news(subagent, key)).collect());
            is_refused = !reply.unwarned.is_empty();
        }
        if is_refused {
            request.warn_once.clear();
        } else {
            reply.subagents = self.note_tool(&caller, &owner, edits, &mut request).await;
        }
        self.note_state(name, &request, is_refused);

        let handed = match request.message_bytes {
            0 => HandedOver::default(),
            bytes => self.inbox.hand_over(name, Room::Strictly(bytes as usize)),
        };
        reply.messages = inbox::shown(&handed);

        let now = self.clock.steady_date();
        self.sessions.update_local(name, |local| {
            local.reported = now;
            local.is_in_background = request.in_background.unwrap_or(local.is_in_background);
            if !request.transcript.is_empty() && request.transcript.len() <= PATH_BYTES {
                local.transcript.clone_from(&request.transcript);
            }
            if has_edits && reply.gaps.is_empty() {
                local.told.forget(GAPS);
            }
            note_compaction(&mut local.told, &request, now);
            keep_only_news(&mut local.told, subagent, request, &handed.left, &mut reply);
        });
        Ok(reply)
    }

    /// Remembers what a tool that goes ahead writes and claims. Returns where other subagents are at work too.
    async fn note_tool(
        &self,
        caller: &Caller,
        owner: &Owner,
        edits: Vec<Target>,
        request: &mut ReportRequest,
    ) -> Vec<SubagentOverlap> {
        let writer = writer(caller, owner);
        let edited = Path::read_all(std::mem::take(&mut request.edited));
        let claims = Path::read_all(std::mem::take(&mut request.claims));
        let overlaps = [(&edits, false), (&edited, false), (&claims, true)];
        let overlaps = overlaps.map(|(paths, is_claim)| self.note_writings(&writer, paths, is_claim)).concat();
        self.writings.lock().note_lines(&owner.session.name, std::mem::take(&mut request.written_lines));

        if request.begins_command.is_empty() {
            self.footprints.note_edits(owner, edits, ANNOUNCED_EDIT_SHOWS_WITHIN);
        } else {
            self.footprints.note_writes(owner, edits, ANNOUNCED_EDIT_SHOWS_WITHIN);
            self.begin_command(caller, owner, &request.begins_command).await;
        }
        self.footprints.note_edits(owner, edited, MADE_EDIT_SHOWS_WITHIN);
        overlaps
    }

    /// Keeps warnings for an event that can carry them, or hands over those that were kept.
    pub fn warnings(&self, request: WarningsRequest) -> WarningList {
        let name = Name::from(request.session.split('@').next().unwrap_or_default());
        if self.sessions.record(&name).is_none() {
            return WarningList::default();
        }
        self.sessions.update_local(&name, |local| {
            local.told.keep(&request.subagent, request.keep);
            WarningList { warnings: if request.take { local.told.take_kept(&request.subagent) } else { Vec::new() } }
        })
    }

    /// Either may need the leader, so it goes on by itself after `deadline`.
    async fn end_or_resume(&self, caller: &Caller, owner: &Owner, request: &ReportRequest, deadline: Instant) {
        let name = owner.session.name.clone();
        let sessions = self.sessions.clone();
        let is_active = request.starts || SessionState::parse(&request.state).is_some_and(SessionState::is_busy);

        let work = if request.ends {
            let why = SessionEnd::Closed(clip(&request.reason, REASON_BYTES).into_owned());
            tokio::spawn(async move { sessions.end(&name, why).await })
        } else if is_active && sessions.local(&name, LocalSession::has_suspended_claims) == Some(true) {
            tokio::spawn(sessions.resume(caller.clone(), owner.clone()))
        } else {
            return;
        };
        if timeout_at(deadline, work).await.is_err() {
            debug!(session = %owner.session.name, "a hook is answered before its session's claims are settled");
        }
    }

    fn note_state(&self, name: &Name, request: &ReportRequest, is_refused: bool) {
        let Some(reported) = SessionState::parse(&request.state) else { return };
        let words = clip(&request.reason, REASON_BYTES).into_owned();
        let (state, reason) = match reported {
            // The tool that it names will not run.
            _ if is_refused => (SessionState::Working, String::new()),
            SessionState::Dead => (reported, SessionEnd::Closed(words).into_reason()),
            _ => (reported, words),
        };

        let now = self.clock.wall_time();
        if state.is_busy() {
            self.sessions.update_local(name, |local| local.working_at = now);
        }
        self.sessions.update(name, |session| match &request.limit {
            Some(limit) => session.meet_limit(limit.reset_ms.map(WallTime), &reason, now),
            // A person had it try again, which Gemini CLI does without an event.
            None if request.turn_succeeded && session.was_stopped_by_limit() => {
                session.enter_state(SessionState::Working, "", now);
                session.enter_state(state, &reason, now);
            }
            None => session.enter_state(state, &reason, now),
        });
    }

    fn is_subagent(&self, caller: &Caller, name: &Name) -> bool {
        let Some(agent) = &caller.agent else { return false };
        !agent.subagent.is_empty() || self.sessions.local(name, |local| local.is_subagent_id(&agent.id)) == Some(true)
    }

    /// A subagent may work on after its session's turn has ended, and a message would die with its context.
    fn subagents_part(&self, request: ReportRequest, name: &Name) -> ReportRequest {
        let was_waiting = self.sessions.record(name).is_some_and(|session| session.state == SessionState::Waiting);
        let ends_the_wait = was_waiting && SessionState::parse(&request.state) == Some(SessionState::Working);
        ReportRequest {
            state: if ends_the_wait { request.state } else { String::new() },
            edits: request.edits,
            edited: request.edited,
            new_folders: request.new_folders,
            shared: request.shared,
            warn_once: request.warn_once,
            stop_once: request.stop_once,
            is_refused: request.is_refused,
            begins_command: request.begins_command,
            written_lines: request.written_lines,
            claims: request.claims,
            takes_warnings: request.takes_warnings,
            ..ReportRequest::default()
        }
    }
}

fn note_compaction(told: &mut Told, request: &ReportRequest, now: WallTime) {
    if request.starts {
        told.begin(now);
    } else if request.compacts {
        told.begin_afresh();
    } else if request.may_compact {
        told.may_have_compacted(now);
    }
}

/// Drops from `reply` what this context has heard before, and adds what waited for it.
fn keep_only_news(told: &mut Told, subagent: &str, request: ReportRequest, unread: &[u64], reply: &mut ReportReply) {
    reply.briefing_is_due = request.takes_briefing && std::mem::take(&mut told.is_owed_briefing);
    reply.objections.retain(|objection| objection.refuses || told.is_news(subagent, &objection.told_key()));
    reply.unwarned.extend(request.warn_once.into_iter().filter(|key| told.is_news(subagent, key)));
    reply.subagents.retain(|other| told.is_news(subagent, &other.told_key()));

    if !reply.gaps.is_empty() && !told.is_news(subagent, &format!("{GAPS}{}", reply.gaps.len())) {
        reply.gaps.clear();
    }
    if let Some(last) = unread.last()
        && (told.is_news(subagent, &format!("unread/{last}")) || !reply.messages.is_empty())
    {
        reply.more_messages = unread.len() as u32;
    }
    if request.takes_warnings {
        reply.kept = told.take_kept(subagent);
    }
}
