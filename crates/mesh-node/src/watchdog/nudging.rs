//! Waking an idle session. Whoever asks, only its own node types, and only words of its own.

use std::sync::Arc;
use std::time::Duration;

use mesh_core::bulletin::{Notice, Record};
use mesh_core::event::Event;
use mesh_core::limits;
use mesh_core::problem::Problem;
use mesh_core::session::{Session, SessionId, SessionState};
use mesh_core::task::Stage;
use mesh_core::watchdog::{Asker, MOST_PUSHES, Nudge};
use mesh_proto::views::Viewer;
use mesh_proto::{NudgeReply, NudgeRequest};

use crate::node::Node;
use crate::{Result, sessions};

const WORDS: &str = "meshctl: read your messages (meshctl inbox) and carry on";
const ANSWERED_WITHIN: Duration = Duration::from_secs(12);
/// A session that was just woken takes a moment to say that it is working, and must not be typed at again.
const TAKES_EFFECT_IN: Duration = Duration::from_secs(15);
const CLEARING_TAKES: Duration = Duration::from_secs(1);

impl Node {
    pub async fn nudge(self: Arc<Self>, request: NudgeRequest) -> Result<NudgeReply> {
        let caller = request.caller.unwrap_or_default();
        Problem::check_length("the message", &request.text, limits::MESSAGE_BYTES)?;
        let owner = self.enter(&caller).await?;
        self.settle().await;
        let (by, to, recipient) = self.view(Some(&owner), |view| {
            let (to, session) = sessions::addressed(view, &request.session)?;
            let recipient = view.session(&to.node, &session, Some(&caller.repo));
            Result::<_>::Ok((view.board.ledger.address(&owner.session), to, recipient))
        })?;
        if !request.text.trim().is_empty() {
            self.post(by.clone(), to.clone(), request.text).await?;
        }
        let refusal = self.wake(&to, &by, Asker::Session, request.clear).await.err();
        let outcome = if refusal.is_some() { "refused" } else { "done" }.into();
        Ok(NudgeReply { outcome, recipient: Some(recipient), refusal })
    }

    /// An error says why nothing was typed.
    pub async fn wake(self: &Arc<Self>, to: &SessionId, by: &str, asker: Asker, clear: bool) -> Result<(), String> {
        let nudge = Nudge { id: rand::random(), to: to.clone(), by: by.into(), clear, asker: Some(asker) };
        if to.node == self.records.me() {
            return self.clone().answer_nudge(nudge).await;
        }
        if !self.view(None, |view| view.board.is_reachable(&to.node)) {
            return Err("its node is unreachable".into());
        }
        let mut answer = None;
        self.records.put(Record::Nudge(nudge.clone()));
        let is_answered = || {
            if let Some(Record::Notice(notice)) =
                self.records.bulletin().get(&to.node, &Notice::key(nudge.id)).map(|record| &**record)
            {
                answer = Some(notice.refusal.clone());
            }
            answer.is_some()
        };
        self.within(ANSWERED_WITHIN, is_answered).await;
        self.records.set(&nudge.key(), None);
        answer.unwrap_or_else(|| Some("its node did not answer".into())).map_or(Ok(()), Err)
    }

    pub async fn answer_nudge(self: Arc<Self>, nudge: Nudge) -> Result<(), String> {
        let typed = self.type_nudge(&nudge).await;
        let (kind, what) = match &typed {
            Ok(()) => ("session_nudged", format!("was nudged by {}", nudge.by)),
            Err(why) => ("nudge_refused", format!("was not nudged for {}: {why}", nudge.by)),
        };
        let repo = self.own_session(&nudge.to.name).and_then(|session| Some(session.places.first()?.repo.clone()));
        let event = Event::new(mesh_os::wall_time(), kind, what).of(
            &nudge.to,
            &repo.unwrap_or_default(),
            &nudge.id.to_string(),
        );
        let refusal = typed.clone().err();
        self.records.put(Record::Notice(Notice { id: nudge.id, event, refusal }));
        typed
    }

    async fn type_nudge(&self, nudge: &Nudge) -> Result<(), String> {
        let (_alone, name) = (self.watchdog.typing.lock().await, &nudge.to.name);
        self.review_sessions();
        let (session, others) = self.view(None, |view| {
            let session = view.board.bulletin.session(&nudge.to).ok_or("there is no such session")?;
            objection(view, nudge, session).map_or(Ok(()), Err)?;
            let neighbours =
                view.board.bulletin.sessions().filter(|(node, other)| *node == view.board.me && other.name != *name);
            let live = neighbours.filter(|(_, other)| other.state != SessionState::Dead);
            Ok::<_, String>((session.clone(), live.filter_map(|(_, other)| other.process).collect::<Vec<_>>()))
        })?;
        let (pane, process) = self.pane_of(name).zip(session.process).ok_or("it does not run in tmux")?;
        // Its messages must be here before it looks for them.
        self.take_deliveries().await.map_err(|problem| problem.message)?;
        let before = self.watchdog.pushed.lock().get(name).cloned();
        if before.is_some_and(|(_, at)| mesh_os::now().since(at) < TAKES_EFFECT_IN) && !nudge.clear {
            return Ok(());
        }
        if nudge.clear {
            pane.enter(if session.client == "codex" { "/new" } else { "/clear" }, &process, &others, Duration::ZERO)
                .await?;
            tokio::time::sleep(CLEARING_TAKES).await;
        }
        // Noted first, since the session may answer before tmux does.
        let earlier = self.watchdog.pushed.lock().insert(name.clone(), (nudge.by.clone(), mesh_os::now()));
        let typed = pane.enter(WORDS, &process, &others, Duration::from_secs(if nudge.clear { 5 } else { 0 })).await;
        match (&typed, earlier) {
            (Ok(()), _) if nudge.is_by_night() => self.count_push(name, &session),
            (Ok(()), _) => {}
            (Err(_), Some(earlier)) => drop(self.watchdog.pushed.lock().insert(name.clone(), earlier)),
            (Err(_), None) => drop(self.watchdog.pushed.lock().remove(name)),
        }
        typed
    }
}

fn objection(view: &Viewer<'_>, nudge: &Nudge, session: &Session) -> Option<String> {
    let night = session.places.first().and_then(|place| view.board.night(&place.repo, view.wall_time));
    let is_spent = night.is_some_and(|(_, night)| session.pushes_in(night) >= MOST_PUSHES);
    Some(match session.state {
        SessionState::Waiting => "it is waiting for a person".into(),
        SessionState::Unknown => "it has no hooks that could say that it is idle".into(),
        SessionState::Idle if !session.cannot_wake.is_empty() => session.cannot_wake.clone(),
        SessionState::Idle if is_spent && nudge.is_by_night() => {
            format!("it was already pushed {MOST_PUSHES} times")
        }
        SessionState::Idle if nudge.clear => return objection_to_clearing(view, &nudge.to),
        SessionState::Idle => return None,
        state => format!("it is {}", state.as_str()),
    })
}

/// A context may go only when all that it knew is in git and in a note.
fn objection_to_clearing(view: &Viewer<'_>, id: &SessionId) -> Option<String> {
    let ledger = view.board.ledger;
    let theirs =
        ledger.tasks().iter().filter(|task| task.holder.as_ref().is_some_and(|holder| holder.owner.session == *id));
    let Some(last) = theirs.max_by_key(|task| (task.held_by().is_some(), task.since)) else {
        return Some("it has finished no task, so its context is all that there is of its work".into());
    };
    match last.stage {
        Stage::Closed { commit: Some(_) } if last.notes.iter().any(|note| note.by == ledger.address(id)) => None,
        Stage::Closed { commit: Some(_) } => Some(format!("it has written no hand-off note on task {}", last.id)),
        _ => Some(format!("its task {} has not been verified by `task done`", last.id)),
    }
}
