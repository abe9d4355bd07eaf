//! Which session a request comes from.

mod ending;
mod naming;
mod report;
mod told;

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use mesh_core::bulletin::Record;
use mesh_core::claim::{Claim, Owner};
use mesh_core::ids::Process;
use mesh_core::ledger::Ask;
use mesh_core::lifetime::ACTIVITY_GRAIN;
use mesh_core::problem::Problem;
use mesh_core::session::{Name, Place, Session, SessionId, SessionState};
use mesh_core::time::WallTime;
use mesh_os::process;
use mesh_proto::Caller;
use mesh_proto::views::Viewer;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use self::told::Told;
use crate::node::Node;
use crate::store::{Store, file};
use crate::watchdog::Pane;
use crate::{Result, clock};

const SHELF: &str = "session";
/// How long after leaving the board a session can still be resumed under its name.
const REMEMBERED_FOR: Duration = Duration::from_secs(30 * 86_400);
const PLACES_KEPT: usize = 8;

/// What only its own node knows about a session.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Private {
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
    /// Its agent client, the checkout that this last called from, and when its hook last did.
    client: String,
    worked_in: String,
    reported: WallTime,
    told: Told,
    pane: Option<Pane>,
    /// What it held when it ended.
    suspended: Vec<Ask>,
    suspended_advisory: Vec<Claim>,
}

pub struct Sessions {
    /// Held while a session's record is read and rewritten.
    private: Mutex<BTreeMap<Name, Private>>,
    /// Each client's latest hook event.
    pub hooks: Mutex<BTreeMap<String, (String, WallTime)>>,
}

impl Sessions {
    pub fn load(store: &Store) -> Result<Self> {
        let private = store.shelf::<(Name, Private)>(SHELF)?.into_values().collect();
        Ok(Self { private: Mutex::new(private), hooks: store.shelf(report::HOOKS)?.into() })
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Entry {
    Looks,
    /// It goes on the board, but asks for nothing.
    Asks,
    Enters,
    /// An agent's hook, which shows whose session it is.
    Reports,
}

fn place_of(caller: &Caller) -> Place {
    let Caller { repo, repo_name, checkout, branch, .. } = caller;
    let [repo, repo_name, checkout, branch] = [repo, repo_name, checkout, branch].map(|text| text.as_str().into());
    Place { repo, repo_name, checkout, branch }
}

impl Node {
    /// The caller's session, which goes on the board if it is not there.
    pub async fn enter(&self, caller: &Caller) -> Result<Owner> {
        self.admit(caller, Entry::Enters).await
    }

    /// The same, except that merely looking from a checkout puts nobody on the board.
    pub async fn recognise(&self, caller: &Caller) -> Result<Owner> {
        let is_someone = !caller.session.is_empty() || caller.agent.is_some();
        self.admit(caller, if is_someone { Entry::Asks } else { Entry::Looks }).await
    }

    /// The agent client's process, which its session's claims end with.
    pub fn agent_process(&self, caller: &Caller, owner: &Owner) -> Option<Process> {
        let agent = caller.agent.as_ref()?;
        self.own_session(&owner.session.name)
            .and_then(|session| session.process)
            .or_else(|| process::identify(agent.pid))
    }

    /// Whether an agent names a session that is already someone's, which must not then end with that agent.
    fn is_visiting(&self, caller: &Caller, process: Option<Process>) -> bool {
        let named = self.own_session(&caller.session.as_str().into()).filter(|_| !caller.session.is_empty());
        named.is_some_and(|session| session.state != SessionState::Dead && session.process != process)
    }

    async fn admit(&self, caller: &Caller, entry: Entry) -> Result<Owner> {
        if !caller.session.is_empty() {
            Problem::check_name("the session", &caller.session)?;
        }
        self.footprints.track(&self.store, &caller.checkout);
        let process = caller.agent.as_ref().and_then(|agent| process::identify(agent.pid));
        if caller.agent.is_some() {
            let name = naming::name_of(&self.sessions.private.lock(), caller, process);
            self.notice_death(&name, process).await;
        }
        let (place, enters) = (place_of(caller), entry != Entry::Looks);
        let is_visitor = caller.agent.is_some() && entry != Entry::Reports && self.is_visiting(caller, process);
        let caller = if is_visitor { &Caller { agent: None, ..caller.clone() } } else { caller };
        let (name, is_new) = {
            let mut all = self.sessions.private.lock();
            let name = naming::name_of(&all, caller, process);
            let is_new = !all.contains_key(&name);
            if enters || self.own_session(&name).is_some() {
                self.amend_private(&mut all, &name, |private| {
                    naming::bind(private, caller, process);
                    // An MCP server is given few of its client's variables.
                    private.pane = caller
                        .terminal
                        .as_ref()
                        .filter(|_| caller.agent.is_some())
                        .and_then(Pane::read)
                        .or(private.pane.take());
                });
                self.amend_record(&name, |session| touch(session, caller, &place, process));
            }
            (name, enters && is_new)
        };
        // Whatever it is granted next is its own only for as long as its name is remembered.
        if is_new && let Err(problem) = self.store.commit(Vec::new()).await {
            if entry == Entry::Enters {
                return Err(problem);
            }
            // A hook that fails lets the edit through, so a full disk must not keep it from its answer.
            tracing::warn!("the session {name} is not yet stored: {problem}");
        }
        let whole_checkout = caller.linked_worktree && caller.session.is_empty() && caller.agent.is_none();
        Ok(Owner { session: SessionId { node: self.records.me(), name }, place, whole_checkout })
    }

    pub fn own_session(&self, name: &Name) -> Option<Session> {
        self.records.bulletin().session(&SessionId { node: self.records.me(), name: name.clone() }).cloned()
    }

    /// Where the session was last seen in tmux.
    pub fn pane_of(&self, name: &Name) -> Option<Pane> {
        self.sessions.private.lock().get(name)?.pane.clone()
    }

    /// Changes a session's record, which begins if there is none.
    pub fn amend_session(&self, name: &Name, change: impl FnOnce(&mut Session)) {
        let _alone = self.sessions.private.lock();
        self.amend_record(name, change);
    }

    fn amend_record(&self, name: &Name, change: impl FnOnce(&mut Session)) {
        let begun =
            || Session { last_active: clock::steady_date(), ..Session::new(name.clone(), mesh_os::wall_time()) };
        let mut session = self.own_session(name).unwrap_or_else(begun);
        change(&mut session);
        self.records.put(Record::Session(session));
    }

    fn with_private<T>(&self, name: &Name, change: impl FnOnce(&mut Private) -> T) -> T {
        self.amend_private(&mut self.sessions.private.lock(), name, change)
    }

    fn amend_private<T>(
        &self,
        all: &mut BTreeMap<Name, Private>,
        name: &Name,
        change: impl FnOnce(&mut Private) -> T,
    ) -> T {
        let before = all.get(name).cloned();
        let private = all.entry(name.clone()).or_default();
        let result = change(private);
        note_activity(&mut private.seen);
        if before.as_ref() != Some(private) {
            self.store.stage([file(SHELF, name.key(), Some(&(name, private)))]);
        }
        result
    }

    pub fn forget_old_sessions(&self) {
        let mut all = self.sessions.private.lock();
        let is_old = |name: &Name, private: &mut Private| {
            clock::steady_date().since(private.seen) > REMEMBERED_FOR && self.own_session(name).is_none()
        };
        self.store
            .stage(all.extract_if(.., is_old).map(|(name, _)| file::<()>(SHELF, name.key(), None)).collect::<Vec<_>>());
    }
}

pub fn note_activity(last: &mut WallTime) {
    if clock::steady_date().since(*last) >= ACTIVITY_GRAIN {
        *last = clock::steady_date();
    }
}

fn touch(session: &mut Session, caller: &Caller, place: &Place, process: Option<Process>) {
    note_activity(&mut session.last_active);
    if !place.repo.is_empty() {
        session.places.retain(|known| known.repo != place.repo);
        session.places.insert(0, place.clone());
        session.places.truncate(PLACES_KEPT);
    }
    if session.state == SessionState::Dead {
        session.enter_state(SessionState::Unknown, "", mesh_os::wall_time());
        session.process = None;
    }
    if session.director.is_empty() {
        session.director = mesh_core::text::clip(&caller.director, 300).into_owned();
    }
    if let Some(agent) = &caller.agent {
        session.client.clone_from(&agent.client);
        session.process = naming::process_of(agent, process, session.process);
    }
}

/// The one session that `address` means. `NAME@NODE` may name one that has yet to begin.
pub fn addressed(view: &Viewer<'_>, address: &str) -> Result<(SessionId, Session)> {
    let ledger = view.board.ledger;
    let mut found = view.board.sessions_called(address);
    if found.iter().any(|(_, session)| session.state != SessionState::Dead) {
        found.retain(|(_, session)| session.state != SessionState::Dead);
    }
    match &found[..] {
        [(id, session)] => Ok((id.clone(), (*session).clone())),
        [] if let Some((name, node)) = address.split_once('@') => {
            Problem::check_name("the session", name)?;
            let missing = || Problem::new("no_such_node", format!("there is no node `{node}`"), "see `meshctl nodes`");
            let id = SessionId { node: ledger.node_named(&node.into()).ok_or_else(missing)?, name: name.into() };
            Ok((id, Session::new(name.into(), view.wall_time)))
        }
        [] => {
            let hint = "see `meshctl board`; for a session that has yet to begin, write NAME@NODE";
            Err(Problem::new("no_such_session", format!("there is no session `{address}`"), hint))
        }
        several => {
            let addresses: Vec<_> = several.iter().map(|(id, _)| ledger.address(id)).collect();
            let hint = format!("name one of {}", addresses.join(", "));
            Err(Problem::new("ambiguous_session", format!("`{address}` is a session on several nodes"), hint))
        }
    }
}
