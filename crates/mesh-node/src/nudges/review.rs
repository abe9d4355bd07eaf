//! What a node adds to the records of its agents' sessions: that one has gone silent, that its limit is over, and why
//! it could not be woken.

use std::time::Duration;

use mesh_core::event::Event;
use mesh_core::lifetime;
use mesh_core::session::{Session, SessionId};
use mesh_core::text::rough;

use super::Nudges;
use crate::changes::Topic;

const ROUND: Duration = Duration::from_millis(500);
/// A timer stands still while the machine sleeps, and a reset does not.
const LONGEST_WAIT_FOR_RESET: Duration = Duration::from_secs(30);

impl Nudges {
    /// Brings the records up to date, and returns how long it is until one may change by time alone.
    pub fn review_sessions(&self) -> Option<Duration> {
        let bulletin = self.records.bulletin();
        let agents = || bulletin.sessions_of(self.records.me()).filter(|session| !session.client.is_empty());
        agents().for_each(|session| self.review(session));

        let now = self.clock.steady();
        let silences =
            agents().filter_map(lifetime::silent_from).filter(|from| *from > now).map(|from| from.since(now));
        let limits = agents().filter_map(Session::holding_limit);
        let resets = limits.map(|limit| limit.until.since(self.clock.wall_time()).min(LONGEST_WAIT_FOR_RESET));
        silences.chain(resets).min()
    }

    pub(super) async fn keep_reviewing_sessions(&self) {
        let mut changes = self.mesh.subscribe(&[Topic::Sessions, Topic::Settings]);
        loop {
            let due = self.review_sessions();
            changes.next_round(due, ROUND).await;
        }
    }

    fn review(&self, before: &Session) {
        let now = self.clock.wall_time();
        if before.holding_limit().is_some_and(|limit| limit.until <= now) {
            self.sessions.update(&before.name, |session| session.lift_limit_if_due(now));
        }

        let cannot_wake = if self.sessions.local(&before.name, |local| local.is_in_background) == Some(true) {
            "it has no terminal, as under Codex's background server; start it in tmux with `codex --no-daemon`"
        } else if self.sessions.pane_of(&before.name).is_none() || before.process.is_none() {
            "it does not run in tmux"
        } else if !self.mesh.may_nudge() {
            "nudges are off on its machine; `meshctl up --nudge` there turns them on"
        } else {
            ""
        };
        if before.cannot_wake == cannot_wake && before.silent == lifetime::is_silent(before, self.clock.steady()) {
            return;
        }

        let mut has_gone_silent = false;
        self.sessions.update(&before.name, |session| {
            let is_silent = lifetime::is_silent(session, self.clock.steady());
            has_gone_silent = is_silent && !session.silent;
            session.silent = is_silent;
            session.cannot_wake = cannot_wake.into();
        });
        if has_gone_silent {
            self.announce_silence(before);
        }
    }

    fn announce_silence(&self, session: &Session) {
        let silence = rough(self.clock.steady_date().since(session.last_active));
        let text = format!("has sent no event for {silence} while {}", session.state.as_str());
        let id = SessionId { node: self.records.me(), name: session.name.clone() };
        let repo = session.places.first().map(|place| place.repo.clone()).unwrap_or_default();
        let event = Event::new(self.clock.wall_time(), "session_silent", text);
        self.records.broadcast(event.of(&id, &repo, id.name.as_str()));
    }
}
