//! What only its own node knows about a session, and how a request is matched to one.

mod naming;
mod told;

use std::collections::VecDeque;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use self::naming::{name_of, rival_processes};
pub use self::told::Told;
use crate::claim::Claim;
use crate::ids::{ClaimId, Process};
use crate::ledger::GrantRequest;
use crate::lifetime::ACTIVITY_RESOLUTION;
use crate::session::{Place, Session, SessionState};
use crate::text::clip;
use crate::time::WallTime;

/// How long after leaving the board a session can still be resumed under its name.
const REMEMBERED_FOR: Duration = Duration::from_secs(30 * 86_400);
const IDS_KEPT: usize = 32;
const PLACES_KEPT: usize = 8;
const DIRECTOR_BYTES: usize = 300;

/// Who sent a request, with its processes already looked up.
#[derive(Clone, Copy)]
pub struct Requester<'a> {
    /// The session that it names. Empty if it names none.
    pub session: &'a str,
    pub place: &'a Place,
    pub director: &'a str,
    pub agent: Option<AgentClient<'a>>,
    /// The processes that were found to be gone. Any other counts as running.
    pub gone: &'a [Process],
}

/// The agent client on whose behalf a request is made.
#[derive(Clone, Copy)]
pub struct AgentClient<'a> {
    /// Such as `claude`.
    pub client: &'a str,
    /// The client's id for the conversation. Empty if it gave none.
    pub id: &'a str,
    pub subagent: &'a str,
    /// `id` may be a new one for the conversation that last ran in this process.
    pub id_is_successor: bool,
    pub process: Option<Process>,
    /// `process` is a guess, or runs other conversations too.
    pub shared_process: bool,
    /// The processes above `process`, the nearest first.
    pub ancestors: &'a [Process],
}

/// The stored part of a session that is never gossiped.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LocalSession {
    /// The checkout after which it is named, if no name was given.
    checkout: Option<String>,
    /// The ids by which its agent client has known it.
    agent_ids: VecDeque<String>,
    /// With some clients, these are all that a subagent's later calls carry.
    subagent_ids: VecDeque<String>,
    process: Option<Process>,
    /// Its client said which process it is, and runs no other session there.
    has_own_process: bool,
    seen: WallTime,
    client: String,
    /// The checkout from which its agent client last called.
    worked_in: String,
    /// When its hook last called.
    pub reported: WallTime,
    /// When its hook last said that it is at work. What its transcript holds from before then is of an earlier turn.
    pub working_at: WallTime,
    /// The file in which its client records the conversation, or nothing.
    pub transcript: String,
    /// Its hooks run under a process that has no terminal, so `pane` may be another window's.
    pub is_in_background: bool,
    pub told: Told,
    pub pane: Option<Pane>,
    /// The exclusive claims that it held when it ended.
    suspended: Vec<GrantRequest>,
    suspended_advisory: Vec<Claim>,
}

/// Where a session runs in tmux.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Pane {
    pub socket: String,
    pub id: String,
    /// Where the session found its programs; a service manager gives the node few.
    pub path: String,
}

/// The claims that a session held when it ended, which it gets back if it resumes.
#[derive(Default)]
pub struct Suspended {
    pub exclusive: Vec<GrantRequest>,
    pub advisory: Vec<Claim>,
}

impl Pane {
    /// From the `TMUX`, `TMUX_PANE` and `PATH` of a session on this machine.
    pub fn from_variables(tmux: &str, pane: &str, path: &str) -> Option<Self> {
        let socket = tmux.rsplitn(3, ',').nth(2)?;
        pane.strip_prefix('%')?.parse::<u32>().ok()?;
        Some(Self { socket: socket.to_owned(), id: pane.to_owned(), path: path.to_owned() })
    }
}

impl Suspended {
    pub fn claims(&self) -> impl Iterator<Item = &Claim> {
        self.exclusive.iter().map(|ask| &ask.claim).chain(&self.advisory)
    }
}

impl LocalSession {
    pub fn process(&self) -> Option<Process> {
        self.process
    }

    /// Remembers how `requester` was recognised, so that it is recognised again.
    pub fn bind(&mut self, requester: &Requester<'_>) {
        // One command's `--session` does not rename the agent that ran it.
        if !requester.session.is_empty() {
            return;
        }
        let Some(agent) = &requester.agent else {
            self.checkout = Some(requester.place.checkout.to_string());
            return;
        };

        self.client = agent.client.to_owned();
        self.worked_in = requester.place.checkout.to_string();

        let former = self.process;
        self.process = agent.session_process(former, requester.gone);
        let keeps_own_process = self.has_own_process && self.process == former;
        self.has_own_process = keeps_own_process || (agent.process.is_some() && !agent.shared_process);

        if !self.is_subagent_id(agent.id) {
            remember(&mut self.agent_ids, agent.id);
        }
        remember(&mut self.subagent_ids, agent.subagent);
    }

    pub fn is_subagent_id(&self, id: &str) -> bool {
        self.subagent_ids.iter().any(|known| known == id)
    }

    pub fn note_seen(&mut self, now: WallTime) {
        note_activity(&mut self.seen, now);
    }

    /// Whether it has been unused for so long that its name can be given to another.
    pub fn is_forgettable(&self, now: WallTime) -> bool {
        now.since(self.seen) > REMEMBERED_FOR
    }

    /// Notes its end. Ending with no claims keeps those of an earlier end.
    pub fn end(&mut self, held: Suspended) {
        // Its process may go on to another conversation.
        self.process = None;
        self.has_own_process = false;

        if held.claims().next().is_some() {
            self.suspended = held.exclusive;
            self.suspended_advisory = held.advisory;
        }
    }

    pub fn has_suspended_claims(&self) -> bool {
        !self.suspended.is_empty() || !self.suspended_advisory.is_empty()
    }

    /// What it gets back if it resumes.
    pub fn suspended(&self) -> Suspended {
        Suspended { exclusive: self.suspended.clone(), advisory: self.suspended_advisory.clone() }
    }

    /// It will not get the claim `id` back. Returns whether it would have.
    pub fn forget_suspended(&mut self, id: &ClaimId) -> bool {
        let exclusive = self.suspended.extract_if(.., |request| request.claim.id == *id).count();
        let advisory = self.suspended_advisory.extract_if(.., |claim| claim.id == *id).count();
        exclusive + advisory > 0
    }
}

impl AgentClient<'_> {
    /// The process that a session ends with. A guess, which may be a wrapper, never replaces one that may still run.
    fn session_process(&self, known: Option<Process>, gone: &[Process]) -> Option<Process> {
        let is_guess = self.shared_process && self.process != known;
        let known_may_run = known.is_some_and(|known| !gone.contains(&known));
        if is_guess && known_may_run { known } else { self.process.or(known) }
    }
}

impl Requester<'_> {
    /// Brings the gossiped record of its session up to date. `steady_date` is the date by the steady clock.
    pub fn touch(&self, session: &mut Session, steady_date: WallTime, wall_time: WallTime) {
        note_activity(&mut session.last_active, steady_date);
        if !self.place.repo.is_empty() {
            session.places.retain(|known| known.repo != self.place.repo);
            session.places.insert(0, self.place.clone());
            session.places.truncate(PLACES_KEPT);
        }
        if session.state == SessionState::Dead {
            session.enter_state(SessionState::Unknown, "", wall_time);
            session.process = None;
        }
        if session.director.is_empty() {
            session.director = clip(self.director, DIRECTOR_BYTES).into_owned();
        }
        if let Some(agent) = &self.agent {
            session.client = agent.client.to_owned();
            session.process = agent.session_process(session.process, self.gone);
        }
    }
}

/// Moves `last` in coarse steps, so that a busy session is not stored and gossiped at each request.
fn note_activity(last: &mut WallTime, now: WallTime) {
    if now.since(*last) >= ACTIVITY_RESOLUTION {
        *last = now;
    }
}

fn remember(ids: &mut VecDeque<String>, id: &str) {
    if !id.is_empty() && !ids.iter().any(|known| known == id) {
        ids.push_front(id.to_owned());
        ids.truncate(IDS_KEPT);
    }
}
