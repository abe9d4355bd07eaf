//! What a session says of itself, and waiting for one to reach a state.

use mesh_core::board::Board;
use mesh_core::problem::{Code, Exit, Problem};
use mesh_core::session::{SessionId, SessionState};
use mesh_core::time::WallTime;
use mesh_proto::{AwaitRequest, SessionChange};

use super::Sessions;
use crate::Result;
use crate::changes::{Topic, longest_wait};

impl Sessions {
    pub async fn change(&self, request: SessionChange) -> Result<mesh_proto::Session> {
        let caller = request.caller.unwrap_or_default();
        let owner = self.enter(&caller).await?;
        self.mesh.settle().await;

        let director = match request.director {
            Some(address) if !address.is_empty() => {
                Some(self.mesh.view(None, |view| director_for(&view.board, &owner.session, &address, view.wall_time))?)
            }
            unchanged_or_none => unchanged_or_none,
        };
        self.update(&owner.session.name, |session| {
            if let Some(director) = director {
                session.director = director;
            }
            session.finished = request.finished.unwrap_or(session.finished);
        });
        self.store.flush().await?;

        Ok(self.mesh.view(Some(&owner), |view| {
            let session = view.board.bulletin.session(&owner.session);
            session.map(|session| view.session(&view.board.me, session, Some(&caller.repo))).unwrap_or_default()
        }))
    }

    /// Answers once the session is in one of the states, is dead, or the time is up.
    pub async fn await_state(&self, request: AwaitRequest) -> Result<mesh_proto::Session> {
        let caller = request.caller.unwrap_or_default();
        let wanted = request.states.iter().map(|word| parse_state(word)).collect::<Result<Vec<_>>>()?;
        self.mesh.settle().await;
        let id = self.mesh.view(None, |view| view.board.find_session(&request.session, view.wall_time))?.id;

        let mut last_seen = None;
        let mut has_come = || {
            self.mesh.view(None, |view| {
                let Some(session) = view.board.bulletin.session(&id) else { return false };
                let state = view.board.session_state(&id.node, session);
                last_seen = Some(view.session(&id.node, session, Some(&caller.repo)));
                wanted.contains(&state) || state == SessionState::Dead
            })
        };
        let changes = self.mesh.subscribe(&[Topic::Sessions, Topic::Peers]);
        if !changes.within(longest_wait(request.wait_ms), &mut has_come).await {
            // The answer says how long the session has been in its state.
            has_come();
        }

        last_seen.ok_or_else(|| {
            let message = format!("{} has not begun", request.session);
            Problem::of(Code::NoSuchSession, message, "see `meshctl board`").exiting(Exit::Refused)
        })
    }
}

/// The full address of the session that is to direct `directed`.
fn director_for(board: &Board<'_>, directed: &SessionId, address: &str, now: WallTime) -> Result<String> {
    let director = board.find_session(address, now)?.id;
    if director == *directed || board.directors(&director).contains(directed) {
        let message = format!("{address} is this session, or is directed by it");
        return Err(Problem::of(Code::DirectorCycle, message, "name a session above this one"));
    }
    Ok(board.ledger.address(&director))
}

fn parse_state(word: &str) -> Result<SessionState> {
    let unknown = || Problem::usage(format!("`{word}` is not a session's state"), "see `meshctl wait --help`");
    SessionState::parse(word).ok_or_else(unknown)
}
