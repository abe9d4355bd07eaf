//! This node's sessions: which one a request comes from, and each one's record.
//!
//! A session's name is stored before anything is granted to it, since what it holds is its own only for as long as that
//! name is remembered. Processes are looked at before the lock is taken.

mod ending;
mod entering;
mod requests;

use std::collections::BTreeMap;
use std::sync::Arc;

use mesh_core::bulletin::Record;
use mesh_core::claim::Owner;
use mesh_core::ids::Process;
use mesh_core::local_session::{LocalSession, Pane};
use mesh_core::session::{Name, Session};
use mesh_proto::Caller;
use parking_lot::Mutex;

use crate::Result;
use crate::edges::{Clock, Processes};
use crate::footprints::Footprints;
use crate::local_claims::LocalClaims;
use crate::membership::Mesh;
use crate::records::Records;
use crate::store::{Collection, Store};

const SESSIONS: Collection = Collection("session");

type Known = BTreeMap<Name, LocalSession>;

pub(crate) struct Sessions {
    /// Also held while a session's gossiped record is read and rewritten.
    known: Mutex<Known>,
    mesh: Arc<Mesh>,
    records: Arc<Records>,
    store: Arc<Store>,
    clock: Arc<dyn Clock>,
    processes: Arc<dyn Processes>,
    claims: Arc<LocalClaims>,
    footprints: Arc<Footprints>,
}

impl Sessions {
    pub fn load(
        mesh: &Arc<Mesh>,
        records: &Arc<Records>,
        store: &Arc<Store>,
        clock: &Arc<dyn Clock>,
        processes: &Arc<dyn Processes>,
        claims: &Arc<LocalClaims>,
        footprints: &Arc<Footprints>,
    ) -> Result<Self> {
        let stored = store.load::<(Name, LocalSession)>(SESSIONS)?;
        Ok(Self {
            known: Mutex::new(stored.into_values().collect()),
            mesh: mesh.clone(),
            records: records.clone(),
            store: store.clone(),
            clock: clock.clone(),
            processes: processes.clone(),
            claims: claims.clone(),
            footprints: footprints.clone(),
        })
    }

    /// The gossiped record of one of this node's sessions.
    pub fn record(&self, name: &Name) -> Option<Session> {
        match self.records.own(&Record::session_key(name)).as_deref() {
            Some(Record::Session(session)) => Some(session.clone()),
            _ => None,
        }
    }

    /// Changes a session's record, which begins if there is none.
    pub fn update(&self, name: &Name, change: impl FnOnce(&mut Session)) {
        self.update_record(&mut self.known.lock(), name, change);
    }

    /// Changes a listed session's record, provided that `condition` holds with nothing changing in between.
    pub fn update_if(
        &self,
        name: &Name,
        condition: impl FnOnce(&Session, &LocalSession) -> bool,
        change: impl FnOnce(&mut Session),
    ) {
        let mut known = self.known.lock();
        if self.record(name).zip(known.get(name)).is_some_and(|(session, local)| condition(&session, local)) {
            self.update_record(&mut known, name, change);
        }
    }

    /// Looks at what only this node knows about a session.
    pub fn local<T>(&self, name: &Name, look: impl FnOnce(&LocalSession) -> T) -> Option<T> {
        self.known.lock().get(name).map(look)
    }

    pub fn update_local<T>(&self, name: &Name, change: impl FnOnce(&mut LocalSession) -> T) -> T {
        self.update_known(&mut self.known.lock(), name, change)
    }

    /// Where the session was last seen in tmux.
    pub fn pane_of(&self, name: &Name) -> Option<Pane> {
        self.local(name, |local| local.pane.clone())?
    }

    /// The agent client's process, which its session's claims end with.
    pub fn agent_process(&self, caller: &Caller, owner: &Owner) -> Option<Process> {
        let agent = caller.agent.as_ref()?;
        let known = self.record(&owner.session.name).and_then(|session| session.process);
        known.or_else(|| self.processes.identify(agent.pid))
    }

    /// Counts one more time that the night in its repository has sent `session` back to work.
    pub fn count_push(&self, session: &Session) {
        let night = self.mesh.view(None, |view| {
            let (_, night) = view.board.night(&session.places.first()?.repo, view.wall_time)?;
            Some(night.clone())
        });
        if let Some(night) = night {
            self.update(&session.name, |session| {
                session.pushes = (night.added, session.pushes_in(&night) + 1);
                session.push_is_unanswered = true;
            });
        }
    }

    /// Takes a session off the board. It can still be resumed.
    pub fn unlist(&self, name: &Name) {
        self.records.delete(&Record::session_key(name));
    }

    /// Frees the names of the sessions that left the board long ago.
    pub fn forget_old(&self) {
        let now = self.clock.steady_date();
        let is_old = |name: &Name, local: &mut LocalSession| local.is_forgettable(now) && self.record(name).is_none();
        for (name, _) in self.known.lock().extract_if(.., is_old) {
            self.store.stage([SESSIONS.delete(name.key())]);
        }
    }

    /// `_locked` shows that the caller holds the lock.
    fn update_record(&self, _locked: &mut Known, name: &Name, change: impl FnOnce(&mut Session)) {
        let mut session = self.record(name).unwrap_or_else(|| Session {
            last_active: self.clock.steady_date(),
            ..Session::new(name.clone(), self.clock.wall_time())
        });
        change(&mut session);
        self.records.put(Record::Session(session));
    }

    fn update_known<T>(&self, known: &mut Known, name: &Name, change: impl FnOnce(&mut LocalSession) -> T) -> T {
        let before = known.get(name).cloned();
        let local = known.entry(name.clone()).or_default();
        let result = change(local);
        local.note_seen(self.clock.steady_date());
        if before.as_ref() != Some(local) {
            self.store.stage([SESSIONS.put(name.key(), &(name, local))]);
        }
        result
    }
}
