//! What an agent's hook reports, and what it is handed in return.

use std::sync::Arc;
use std::time::Duration;

use mesh_core::claim::Owner;
use mesh_core::lifetime::SessionEnd;
use mesh_core::session::{Name, SessionState};
use mesh_core::target::Target;
use mesh_core::text::clip;
use mesh_proto::{Caller, Objection, Path, ReportReply, ReportRequest, WarningList, WarningsRequest};
use tokio::time::{Instant, timeout_at};

use super::Entry;
use super::told::Told;
use crate::mail::Room;
use crate::node::Node;
use crate::store::file;
use crate::{Result, clock};

pub const HOOKS: &str = "hook";
const NEIGHBOURS_NAMED: usize = 8;
const GAPS: &str = "gaps/";
/// How long git has to see an edit: one that may still wait for its user's consent, and one that has been made.
const ANNOUNCED_EDIT_SHOWS_WITHIN: Duration = Duration::from_secs(120);
const MADE_EDIT_SHOWS_WITHIN: Duration = Duration::from_secs(8);

impl Node {
    pub async fn report(self: Arc<Self>, mut request: ReportRequest) -> Result<ReportReply> {
        let caller = request.caller.take().unwrap_or_default();
        // The hook has more to do within its patience, so what takes longer than half of it goes on without it.
        let due = Instant::now() + caller.patience() / 2;
        let owner = self.admit(&caller, Entry::Reports).await?;
        let name = &owner.session.name;
        self.note_hook(&caller, &request.event);
        if self.is_subagent(&caller, name) {
            request = self.subagents_part(request, name);
        }
        let state = SessionState::parse(&request.state);
        let (node, whose) = (self.clone(), owner.clone());
        if request.ends {
            let why = SessionEnd::Closed(clip(&request.reason, 200).into_owned());
            drop(timeout_at(due, tokio::spawn(async move { node.end_session(&whose.session.name, why).await })).await);
        } else if (request.starts || matches!(state, Some(SessionState::Working | SessionState::InTool)))
            && self.has_suspended_claims(name)
        {
            drop(timeout_at(due, tokio::spawn(node.resume(caller.clone(), whose))).await);
        }

        let mut reply =
            ReportReply { session: self.life().ledger.ledger().address(&owner.session), ..ReportReply::default() };
        let edits = Path::read_all(std::mem::take(&mut request.edits));
        let has_edits = !edits.is_empty();
        if has_edits {
            drop(timeout_at(due, self.settle()).await);
            reply.objections = self.objections_to_edits(&caller, &owner, &edits, &request);
            reply.gaps = self.gaps(&caller, false);
        }
        let refused = reply.objections.iter().any(|objection| objection.refuses);
        if refused {
            reply.objections.retain(|objection| objection.refuses);
            request.warn_once.clear();
        } else {
            self.note_edits(&owner, edits, ANNOUNCED_EDIT_SHOWS_WITHIN);
            self.note_edits(&owner, Path::read_all(std::mem::take(&mut request.edited)), MADE_EDIT_SHOWS_WITHIN);
        }
        if let Some(state) = state {
            let (state, reason) = if refused { (SessionState::Working, "") } else { (state, &*request.reason) };
            let words = clip(reason, 200).into_owned();
            let reason = if state == SessionState::Dead { SessionEnd::Closed(words).into_reason() } else { words };
            self.amend_session(name, |session| session.enter_state(state, &reason, mesh_os::wall_time()));
        }

        let mut unread = Vec::new();
        if request.message_bytes > 0 {
            (reply.messages, unread) = self.inbox.hand_over(name, Room::Strictly(request.message_bytes as usize));
        }
        let subagent = caller.agent.as_ref().map_or("", |agent| &agent.subagent);
        self.with_private(name, |private| {
            private.reported = clock::steady_date();
            if has_edits && reply.gaps.is_empty() {
                private.told.forget(GAPS);
            }
            keep_only_news(&mut private.told, subagent, request, &unread, &mut reply);
        });
        Ok(reply)
    }

    pub fn warnings(&self, request: WarningsRequest) -> WarningList {
        let name = Name::from(request.session.split('@').next().unwrap_or_default());
        if self.own_session(&name).is_none() {
            return WarningList::default();
        }
        self.with_private(&name, |private| {
            private.told.keep(&request.subagent, request.keep);
            WarningList { warnings: if request.take { private.told.take_kept(&request.subagent) } else { Vec::new() } }
        })
    }

    fn is_subagent(&self, caller: &Caller, name: &Name) -> bool {
        let Some(agent) = &caller.agent else { return false };
        let all = self.sessions.private.lock();
        !agent.subagent.is_empty() || all.get(name).is_some_and(|private| private.subagent_ids.contains(&agent.id))
    }

    /// A subagent may work on after its session's turn has ended, and a message would die with its context.
    fn subagents_part(&self, request: ReportRequest, name: &Name) -> ReportRequest {
        let was_waiting = self.own_session(name).is_some_and(|session| session.state == SessionState::Waiting);
        let ends_the_wait = was_waiting && request.state == SessionState::Working.as_str();
        let ReportRequest { state, edits, edited, new_folders, shared, warn_once, takes_warnings, .. } = request;
        let state = if ends_the_wait { state } else { String::new() };
        ReportRequest { state, edits, edited, new_folders, shared, warn_once, takes_warnings, ..Default::default() }
    }

    fn has_suspended_claims(&self, name: &Name) -> bool {
        let all = self.sessions.private.lock();
        all.get(name).is_some_and(|private| !private.suspended.is_empty() || !private.suspended_advisory.is_empty())
    }

    fn note_hook(&self, caller: &Caller, event: &str) {
        if let Some(agent) = caller.agent.as_ref().filter(|_| !event.is_empty()) {
            let latest = (clip(event, 60).into_owned(), mesh_os::wall_time());
            self.store.stage([file(HOOKS, &agent.client, Some(&latest))]);
            self.sessions.hooks.lock().insert(agent.client.clone(), latest);
        }
    }

    /// The guard's objections, and whoever else has begun on a folder that the edits would create.
    fn objections_to_edits(
        &self,
        caller: &Caller,
        owner: &Owner,
        edits: &[Target],
        request: &ReportRequest,
    ) -> Vec<Objection> {
        let shared = Path::read_all(request.shared.clone());
        let mut found = self.objections(caller, owner, edits, &shared);
        // A change that came before the grant may still be committed, but this edit comes after it.
        for held in found.iter_mut().filter(|objection| objection.kind == "held_since") {
            (held.kind, held.refuses) = ("held".into(), true);
        }
        if found.iter().any(|objection| objection.refuses) {
            return found;
        }
        let is_named = |nearby: &Objection| {
            found.iter().any(|named| is_within(named, nearby) && rival_of(named) == rival_of(nearby))
        };
        let is_ours = |nearby: &Objection| nearby.claim.as_ref().is_some_and(|claim| claim.ours);
        let nearby = self.objections(caller, owner, &Path::read_all(request.new_folders.clone()), &shared);
        let mut nearby: Vec<_> = nearby.into_iter().filter(|nearby| !is_ours(nearby) && !is_named(nearby)).collect();
        // Work that has really begun comes before claims.
        nearby.sort_by_key(|nearby| nearby.footprint.is_none());
        let as_warning = |nearby| Objection { kind: "new_folder".into(), refuses: false, ..nearby };
        found.extend(nearby.into_iter().take(NEIGHBOURS_NAMED).map(as_warning));
        found
    }
}

fn is_within(file: &Objection, folder: &Objection) -> bool {
    Target::folder(&folder.path).contains(&Target::file(&file.path))
}

/// Drops from `reply` what this context has heard before, and adds what waited for it.
fn keep_only_news(told: &mut Told, subagent: &str, request: ReportRequest, unread: &[u64], reply: &mut ReportReply) {
    if request.starts || request.compacts {
        told.begin_afresh();
    } else if request.may_compact {
        told.may_have_compacted(clock::steady_date());
    }
    reply.briefing_is_due = request.takes_briefing && std::mem::take(&mut told.is_owed_briefing);
    reply.objections.retain(|objection| objection.refuses || told.is_news(subagent, &key_of(objection)));
    reply.unwarned = request.warn_once.into_iter().filter(|key| told.is_news(subagent, key)).collect();
    if !reply.gaps.is_empty() && !told.is_news(subagent, &format!("{GAPS}{}", reply.gaps.len())) {
        reply.gaps.clear();
    }
    if unread.last().is_some_and(|last| told.is_news(subagent, &format!("unread/{last}")) || !reply.messages.is_empty())
    {
        reply.more_messages = unread.len() as u32;
    }
    if request.takes_warnings {
        reply.kept = told.take_kept(subagent);
    }
}

/// The claim or the checkout that an objection comes from.
fn rival_of(objection: &Objection) -> String {
    let checkout = |theirs: &mesh_proto::Footprint| format!("{}/{}/{}", theirs.node, theirs.checkout, theirs.branch);
    let claim = objection.claim.as_ref().map(|claim| claim.id.clone());
    claim.or_else(|| objection.footprint.as_ref().map(checkout)).unwrap_or_default()
}

/// One warning covers a whole claim, but only one path of a footprint.
fn key_of(objection: &Objection) -> String {
    let path = if objection.claim.is_some() { "" } else { &objection.path };
    format!("{}/{}/{path}", objection.kind, rival_of(objection))
}
