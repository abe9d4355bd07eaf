//! Waking an idle session. Whoever asks, only its own node types, and only words of its own.

mod review;
mod tmux;
mod unreported;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use mesh_core::address::Addressee;
use mesh_core::bulletin::{Notice, Record};
use mesh_core::event::Event;
use mesh_core::ids::Process;
use mesh_core::limits;
use mesh_core::problem::Problem;
use mesh_core::session::{Name, Session, SessionId, SessionState};
use mesh_core::time::Moment;
use mesh_core::watchdog::dialog::Exit;
use mesh_core::watchdog::{Asker, Nudge};
use mesh_proto::{NudgeReply, NudgeRequest};
use parking_lot::Mutex;

use self::tmux::Keyboard;
use crate::changes::Topic;
use crate::edges::Clock;
use crate::mail::Mail;
use crate::membership::Mesh;
use crate::records::{RecordChange, RecordFeed, Records};
use crate::sessions::Sessions;
use crate::{Result, random};

/// It names no command, as running one may raise a permission prompt. The hook for the prompt hands the messages over.
const WORDS: &str = "meshctl: read your messages, which come with this prompt, and carry on";
/// Cursor's hook for a prompt cannot add to the context.
const WORDS_FOR_CURSOR: &str = "meshctl: read your messages (meshctl inbox) and carry on";
const ANSWERED_WITHIN: Duration = Duration::from_secs(12);
/// A session that was just woken takes a moment to say that it is working, and must not be typed at again.
const TAKES_EFFECT_IN: Duration = Duration::from_secs(15);
const CLEARING_TAKES: Duration = Duration::from_secs(1);
/// After clearing, or after a dialog.
const PROMPT_COMES_BACK_WITHIN: Duration = Duration::from_secs(5);

/// An error says why nothing was typed.
pub(crate) type Typed = Result<(), String>;

pub(crate) struct Nudges {
    /// The latest nudge of each of this node's sessions.
    latest: Mutex<BTreeMap<Name, Push>>,
    /// Held while anything is typed, so that two nudges never mix.
    typing: tokio::sync::Mutex<()>,
    /// The nudges that other nodes ask for.
    requests: tokio::sync::Mutex<RecordFeed>,
    mesh: Arc<Mesh>,
    records: Arc<Records>,
    sessions: Arc<Sessions>,
    mail: Arc<Mail>,
    clock: Arc<dyn Clock>,
}

#[derive(Clone)]
pub(crate) struct Push {
    pub by: String,
    pub at: Moment,
}

impl Nudges {
    pub fn new(
        mesh: &Arc<Mesh>,
        records: &Arc<Records>,
        sessions: &Arc<Sessions>,
        mail: &Arc<Mail>,
        clock: &Arc<dyn Clock>,
    ) -> Self {
        // Whoever waited for these went with the last process.
        records.bulletin().nudges().for_each(|(_, nudge)| records.delete(&nudge.key()));

        let is_new_nudge =
            |change: &RecordChange| change.old.is_none() && matches!(change.new.as_deref(), Some(Record::Nudge(_)));
        Self {
            latest: Mutex::default(),
            typing: tokio::sync::Mutex::default(),
            requests: tokio::sync::Mutex::new(records.feed(is_new_nudge)),
            mesh: mesh.clone(),
            records: records.clone(),
            sessions: sessions.clone(),
            mail: mail.clone(),
            clock: clock.clone(),
        }
    }

    pub async fn run(self: Arc<Self>) {
        tokio::join!(self.answer_other_nodes(), self.keep_reviewing_sessions(), self.notice_unreported_endings());
    }

    pub async fn nudge(&self, request: NudgeRequest) -> Result<NudgeReply> {
        let caller = request.caller.unwrap_or_default();
        Problem::check_length("the message", &request.text, limits::MESSAGE_BYTES)?;
        let owner = self.sessions.enter(&caller).await?;
        self.mesh.settle().await;

        let (to, recipient) = self.mesh.view(Some(&owner), |view| -> Result<_> {
            let Addressee { id, session } = view.board.find_session(&request.session, view.wall_time)?;
            let recipient = view.session(&id.node, &session, Some(&caller.repo));
            Ok((id, recipient))
        })?;
        let by = self.mesh.address(&owner.session);
        if !request.text.trim().is_empty() {
            self.mail.post(by.clone(), to.clone(), request.text).await?;
        }

        let refusal = self.wake(&to, &by, Asker::Session, request.clear).await.err();
        let outcome = if refusal.is_some() { "refused" } else { "done" };
        Ok(NudgeReply { outcome: outcome.into(), recipient: Some(recipient), refusal })
    }

    /// With `clear`, the session's context is cleared first.
    pub async fn wake(&self, to: &SessionId, by: &str, asker: Asker, clear: bool) -> Typed {
        let nudge = Nudge { id: random::number(), to: to.clone(), by: by.into(), clear, asker: Some(asker) };
        if to.node == self.records.me() {
            return self.answer(&nudge).await;
        }
        if !self.mesh.board(|board| board.is_reachable(&to.node)) {
            return Err("its node is unreachable".into());
        }

        let key = nudge.key();
        let answer_key = Notice::key(nudge.id);
        self.records.put(Record::Nudge(nudge));
        let answered = self.mesh.subscribe(&[Topic::Notices]).until(|| {
            match &**self.records.bulletin().get(&to.node, &answer_key)? {
                Record::Notice(answer) => Some(answer.refusal.clone().map_or(Ok(()), Err)),
                _ => None,
            }
        });
        let answer = tokio::time::timeout(ANSWERED_WITHIN, answered).await;
        self.records.delete(&key);
        answer.unwrap_or_else(|_| Err("its node did not answer".into()))
    }

    /// The latest nudge of `session`, which is then forgotten.
    pub fn take_latest(&self, session: &Name) -> Option<Push> {
        self.latest.lock().remove(session)
    }

    async fn answer_other_nodes(&self) {
        let mut requests = self.requests.lock().await;
        while let Some(batch) = requests.next().await {
            for change in batch.changes {
                if let Some(Record::Nudge(nudge)) = change.new.as_deref()
                    && nudge.to.node == self.records.me()
                    && let Err(refusal) = self.answer(nudge).await
                {
                    tracing::debug!(peer = %change.owner, refusal, "a nudge was refused");
                }
            }
        }
    }

    /// Types `nudge` if it may be, and tells every node what came of it.
    async fn answer(&self, nudge: &Nudge) -> Typed {
        let typed = self.type_nudge(nudge).await;
        let (kind, what) = match &typed {
            Ok(()) => ("session_nudged", format!("was nudged by {}", nudge.by)),
            Err(why) => ("nudge_refused", format!("was not nudged for {}: {why}", nudge.by)),
        };
        let session = self.sessions.record(&nudge.to.name);
        let repo = session.and_then(|session| Some(session.places.first()?.repo.clone())).unwrap_or_default();
        let event = Event::new(self.clock.wall_time(), kind, what).of(&nudge.to, &repo, &nudge.id.to_string());
        self.records.put(Record::Notice(Notice { id: nudge.id, event, refusal: typed.clone().err() }));
        typed
    }

    async fn type_nudge(&self, nudge: &Nudge) -> Typed {
        let _typing = self.typing.lock().await;
        let name = &nudge.to.name;
        self.review_sessions();
        let session = self.sessions.record(name).ok_or("there is no such session")?;
        if let Some(objection) = self.mesh.view(None, |view| nudge.objection(&view.board, &session, view.wall_time)) {
            return Err(objection);
        }
        let keyboard = self.keyboard(&session).ok_or("it does not run in tmux")?;

        // Its messages must be here before it looks for them.
        self.mail.store_arrivals().await.map_err(|problem| problem.message)?;
        let earlier = self.latest.lock().get(name).cloned();
        if !nudge.clear && earlier.as_ref().is_some_and(|push| self.clock.now().since(push.at) < TAKES_EFFECT_IN) {
            return Ok(());
        }
        let mut prompt_timeout = Duration::ZERO;
        if session.client == "gemini"
            && session.was_stopped_by_limit()
            && let Some(dialog) = keyboard.limit_dialog().await?
        {
            match dialog.exit {
                Exit::Retry(digit) if !nudge.clear => return self.retry_turn(nudge, &keyboard, digit).await,
                Exit::Retry(_) => return Err("its turn is not over, but held at a dialog".into()),
                Exit::Stop(digit) => keyboard.choose(digit).await?,
            }
            prompt_timeout = PROMPT_COMES_BACK_WITHIN;
        }
        if nudge.clear {
            keyboard.enter(if session.client == "codex" { "/new" } else { "/clear" }, Duration::ZERO).await?;
            tokio::time::sleep(CLEARING_TAKES).await;
            prompt_timeout = PROMPT_COMES_BACK_WITHIN;
        }

        // Noted first, since the session may answer before tmux does.
        let earlier = self.latest.lock().insert(name.clone(), Push { by: nudge.by.clone(), at: self.clock.now() });
        let words = if session.client == "cursor" { WORDS_FOR_CURSOR } else { WORDS };
        if let Err(refusal) = keyboard.enter(words, prompt_timeout).await {
            let mut latest = self.latest.lock();
            latest.remove(name);
            latest.extend(earlier.map(|push| (name.clone(), push)));
            return Err(refusal);
        }
        if nudge.is_by_night() && !session.was_stopped_by_limit() {
            self.sessions.count_push(&session);
        }
        Ok(())
    }

    /// Has a session that waits at its client's dialog about a limit try again. No hook will say that it does.
    async fn retry_turn(&self, nudge: &Nudge, keyboard: &Keyboard, digit: char) -> Typed {
        let name = &nudge.to.name;
        keyboard.choose(digit).await?;

        let now = self.clock.wall_time();
        self.latest.lock().insert(name.clone(), Push { by: nudge.by.clone(), at: self.clock.now() });
        self.sessions.update_local(name, |local| local.working_at = now);
        self.sessions.update_if(
            name,
            |session, _| session.was_stopped_by_limit(),
            |session| session.enter_state(SessionState::Working, "", now),
        );
        Ok(())
    }

    fn keyboard(&self, session: &Session) -> Option<Keyboard> {
        let (pane, owner) = self.sessions.pane_of(&session.name).zip(session.process)?;
        Some(Keyboard { pane, owner, others: self.other_processes(session) })
    }

    /// The processes of this node's other live sessions.
    fn other_processes(&self, session: &Session) -> Vec<Process> {
        let bulletin = self.records.bulletin();
        let others = bulletin.sessions_of(self.records.me()).filter(|other| other.name != session.name);
        others.filter(|other| other.state != SessionState::Dead).filter_map(|other| other.process).collect()
    }
}
