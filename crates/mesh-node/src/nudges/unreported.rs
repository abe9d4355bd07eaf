//! Noticing the ends of turns for which a client sends no hook event: a limit, an error or an interruption.
//!
//! The client's transcript or screen is read on this machine. Only a state, a fixed reason and a time leave it.

use std::collections::BTreeMap;
use std::time::Duration;
use std::{fs, io};

use mesh_core::session::{Name, Session, SessionState};
use mesh_core::time::WallTime;
use mesh_core::watchdog::limit;
use mesh_core::watchdog::transcript::{self, Ending};
use tracing::debug;

use super::Nudges;
use crate::changes::{Topic, next_round_if};

const ROUND: Duration = Duration::from_secs(2);
/// How long after a hook has reported a limit the transcript may still give its exact reset.
const RESET_IS_WRITTEN_WITHIN: Duration = Duration::from_secs(30);

/// A transcript is read again only when one of these has changed.
#[derive(Clone, Copy, PartialEq)]
struct LastRead {
    length: u64,
    state_since: WallTime,
}

/// A session whose turn may have ended unreported.
struct Watched {
    session: Session,
    transcript: String,
    working_at: WallTime,
}

impl Nudges {
    pub(super) async fn notice_unreported_endings(&self) {
        let mut changes = self.mesh.subscribe(&[Topic::Sessions]);
        let mut reads = BTreeMap::new();
        loop {
            let all = self.watched();
            reads.retain(|name, _| all.iter().any(|watched| watched.session.name == *name));
            for watched in &all {
                let ending = match self.ending_on_screen(watched).await {
                    None => ending_in_transcript(watched, &mut reads).await,
                    shown => shown,
                };
                if let Some(ending) = ending {
                    self.note_ending(watched, ending);
                }
            }
            changes.next_round(next_round_if(!all.is_empty()), ROUND).await;
        }
    }

    fn watched(&self) -> Vec<Watched> {
        let now = self.clock.wall_time();
        let has_just_met_limit = |session: &Session| {
            session.holding_limit().is_some() && now.since(session.span_since) < RESET_IS_WRITTEN_WITHIN
        };
        let with_local = |session: &Session| {
            self.sessions.local(&session.name, |local| Watched {
                session: session.clone(),
                transcript: local.transcript.clone(),
                working_at: local.working_at,
            })
        };

        let bulletin = self.records.bulletin();
        let sessions = bulletin.sessions_of(self.records.me());
        let unsettled = sessions.filter(|session| is_in_turn(session) || has_just_met_limit(session));
        let has_source = |watched: &Watched| !watched.transcript.is_empty() || watched.session.client == "gemini";
        unsettled.filter_map(with_local).filter(has_source).collect()
    }

    async fn ending_on_screen(&self, Watched { session, working_at, .. }: &Watched) -> Option<Ending> {
        // A dialog that was just answered takes a moment to go.
        let is_quiet = self.clock.wall_time().since(*working_at) >= ROUND;
        if session.client != "gemini" || session.state != SessionState::Working || !is_quiet {
            return None;
        }
        let dialog = self.keyboard(session)?.limit_dialog().await;
        let dialog = dialog.inspect_err(|cause| debug!(session = %session.name, cause, "its screen was not read"));
        Some(Ending::Limited(dialog.ok()??.limit))
    }

    fn note_ending(&self, watched: &Watched, ending: Ending) {
        let now = self.clock.wall_time();
        self.sessions.update_if(
            &watched.session.name,
            // A hook event that came meanwhile knows better.
            |session, local| local.working_at == watched.working_at && session.state == watched.session.state,
            |session| match &ending {
                Ending::ResetsAt(reset) => session.learn_reset(*reset, now),
                _ if !is_in_turn(session) => {}
                Ending::Interrupted | Ending::Failed => session.enter_state(SessionState::Idle, ending.reason(), now),
                Ending::Limited(met) => {
                    let reset = limit::end_of(met, |reset| mesh_os::reset_time(reset, now));
                    session.meet_limit(reset, ending.reason(), now);
                }
            },
        );
    }
}

fn is_in_turn(session: &Session) -> bool {
    session.state.is_busy() || session.state == SessionState::Waiting
}

async fn ending_in_transcript(watched: &Watched, reads: &mut BTreeMap<Name, LastRead>) -> Option<Ending> {
    let Watched { session, transcript, working_at } = watched;
    let earlier = reads.get(&session.name).filter(|read| read.state_since == session.state_since);
    let known_length = earlier.map(|read| read.length);

    let path = transcript.clone();
    let read = tokio::task::spawn_blocking(move || read_tail(&path, known_length))
        .await
        .unwrap_or_else(|error| Err(error.into()));
    let read = read.inspect_err(|error| debug!(session = %session.name, %error, "its transcript was not read"));
    let (length, tail) = read.ok()??;

    reads.insert(session.name.clone(), LastRead { length, state_since: session.state_since });
    transcript::ending(&session.client, &tail, *working_at)
}

/// The file's length and its end. `None` if it still has `known_length`.
fn read_tail(path: &str, known_length: Option<u64>) -> io::Result<Option<(u64, String)>> {
    let length = fs::metadata(path)?.len();
    if Some(length) == known_length {
        return Ok(None);
    }
    Ok(Some((length, mesh_os::transcript::tail(path)?)))
}
