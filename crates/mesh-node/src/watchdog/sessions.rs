//! What a session says of itself, what its node adds, and waiting for it.

use std::time::Duration;

use mesh_core::event::Event;
use mesh_core::lifetime;
use mesh_core::problem::{Exit, Problem};
use mesh_core::session::{SessionId, SessionState};
use mesh_core::text::rough;
use mesh_proto::{AwaitRequest, SessionChange};

use crate::node::Node;
use crate::{Result, clock, sessions};

impl Node {
    /// Notes which of this node's agents have gone silent, and which could not be woken.
    pub(super) fn review_sessions(&self) {
        let (me, may_nudge) = (self.records.me(), self.settings.lock().nudge);
        let agents: Vec<_> = {
            let bulletin = self.records.bulletin();
            bulletin.sessions_of(me).filter(|session| !session.client.is_empty()).cloned().collect()
        };
        for before in agents {
            let cannot_wake = match (may_nudge, self.pane_of(&before.name).zip(before.process)) {
                (_, None) => "it does not run in tmux",
                (false, _) => "nudges are off on its machine; `meshctl up --nudge` there turns them on",
                _ => "",
            };
            if before.cannot_wake != cannot_wake || before.silent != lifetime::is_silent(&before, clock::steady()) {
                self.amend_session(&before.name, |session| {
                    (session.cannot_wake, session.silent) =
                        (cannot_wake.into(), lifetime::is_silent(session, clock::steady()));
                });
            }
            if !before.silent && self.own_session(&before.name).is_some_and(|session| session.silent) {
                let silence = rough(clock::steady_date().since(before.last_active));
                let what = format!("has sent no event for {silence} while {}", before.state.as_str());
                let (id, place) = (
                    SessionId { node: me, name: before.name.clone() },
                    before.places.first().cloned().unwrap_or_default(),
                );
                self.broadcast(Event::new(mesh_os::wall_time(), "session_silent", what).of(
                    &id,
                    &place.repo,
                    id.name.as_str(),
                ));
            }
        }
    }

    pub async fn change_session(&self, request: SessionChange) -> Result<mesh_proto::Session> {
        let caller = request.caller.unwrap_or_default();
        let owner = self.enter(&caller).await?;
        self.settle().await;
        let director = match request.director {
            Some(address) if !address.is_empty() => self.view(None, |view| {
                let (id, _) = sessions::addressed(view, &address)?;
                if id == owner.session || view.board.directors(&id).contains(&owner.session) {
                    let message = format!("{address} is this session, or is directed by it");
                    return Err(Problem::new("director_cycle", message, "name a session above this one"));
                }
                Ok(Some(view.board.ledger.address(&id)))
            })?,
            unchanged_or_none => unchanged_or_none,
        };
        self.amend_session(&owner.session.name, |session| {
            session.director = director.unwrap_or(std::mem::take(&mut session.director));
            session.finished = request.finished.unwrap_or(session.finished);
        });
        self.store.commit(Vec::new()).await?;
        let session = self.own_session(&owner.session.name);
        let shown = session
            .map(|session| self.view(Some(&owner), |view| view.session(&view.board.me, &session, Some(&caller.repo))));
        Ok(shown.unwrap_or_default())
    }

    /// Answers once the session is in one of the states, is dead, or the time is up.
    pub async fn await_session(&self, request: AwaitRequest) -> Result<mesh_proto::Session> {
        let caller = request.caller.unwrap_or_default();
        let unknown =
            |word: &String| Problem::usage(format!("`{word}` is not a session's state"), "see `meshctl wait --help`");
        let wanted = request.states.iter().map(|word| SessionState::parse(word).ok_or_else(|| unknown(word)));
        let wanted = wanted.collect::<Result<Vec<_>>>()?;
        self.settle().await;
        let (id, mut seen) = (self.view(None, |view| sessions::addressed(view, &request.session))?.0, None);
        let has_come = || {
            self.view(None, |view| {
                let Some(session) = view.board.bulletin.session(&id) else { return false };
                let state = view.board.session_state(&id.node, session);
                seen = Some(view.session(&id.node, session, Some(&caller.repo)));
                wanted.contains(&state) || state == SessionState::Dead
            })
        };
        self.within(
            if request.wait_ms == 0 { Duration::MAX } else { Duration::from_millis(request.wait_ms) },
            has_come,
        )
        .await;
        let absent =
            || Problem::new("no_such_session", format!("{} has not begun", request.session), "see `meshctl board`");
        seen.ok_or_else(|| absent().exiting(Exit::Refused))
    }
}
