//! Adding and removing this node's duties. A night is one. A duty's record and its local part are stored together.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use mesh_core::board::Board;
use mesh_core::bulletin::Record;
use mesh_core::event::Event;
use mesh_core::limits;
use mesh_core::problem::{Code, Problem};
use mesh_core::session::{Name, Session, SessionId, SessionState};
use mesh_core::text::{clip, shell_word};
use mesh_core::time::{Moment, WallTime};
use mesh_core::watchdog::{Duty, IDLE_AFTER, NIGHT, Removal, StallTracker, Watch};
use mesh_proto::{DutyReply, DutyRequest, RemoveDutyRequest};
use serde::{Deserialize, Serialize};

use super::command::{Commands, DutyCommand};
use crate::Result;
use crate::edges::Clock;
use crate::mail::Mail;
use crate::membership::Mesh;
use crate::nudges::Nudges;
use crate::records::{Batch, Records};
use crate::sessions::Sessions;
use crate::store::{Collection, Store};

pub(super) const DUTIES: Collection = Collection("duty");
const REASON_BYTES: usize = 1_000;

pub(crate) struct Duties {
    /// By the key of each duty's record. Held while a duty is added or removed, so that no round sees half of that.
    pub(super) local: tokio::sync::Mutex<BTreeMap<String, LocalDuty>>,
    pub(super) commands: Arc<Commands>,
    pub(super) mesh: Arc<Mesh>,
    pub(super) records: Arc<Records>,
    pub(super) store: Arc<Store>,
    pub(super) mail: Arc<Mail>,
    pub(super) nudges: Arc<Nudges>,
    pub(super) clock: Arc<dyn Clock>,
    sessions: Arc<Sessions>,
}

/// What only its own node knows about a duty.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct LocalDuty {
    #[serde(rename = "order")]
    pub command: Option<DutyCommand>,
    #[serde(rename = "vigil")]
    pub stalls: StallTracker,
    #[serde(skip)]
    pub last_round: Option<Moment>,
}

impl Duties {
    pub fn load(
        mesh: &Arc<Mesh>,
        records: &Arc<Records>,
        store: &Arc<Store>,
        sessions: &Arc<Sessions>,
        mail: &Arc<Mail>,
        nudges: &Arc<Nudges>,
        clock: &Arc<dyn Clock>,
    ) -> Result<Self> {
        Ok(Self {
            local: tokio::sync::Mutex::new(store.load(DUTIES)?),
            commands: Arc::new(Commands::new(store.storage().home().clone())),
            mesh: mesh.clone(),
            records: records.clone(),
            store: store.clone(),
            sessions: sessions.clone(),
            mail: mail.clone(),
            nudges: nudges.clone(),
            clock: clock.clone(),
        })
    }

    pub async fn add(&self, mut request: DutyRequest) -> Result<DutyReply> {
        let caller = request.caller.take().unwrap_or_default();
        let name = check_request(&request)?;
        let owner = self.sessions.enter(&caller).await?;
        self.mesh.settle().await;

        let added = self.clock.wall_time();
        let duty = Duty {
            name,
            repo: owner.place.repo.clone(),
            watch: self.mesh.board(|board| read_watch(board, &request, added))?,
            idle_after: idle_after(&request),
            message: request.message,
            nudges: !request.no_nudge,
            has_command: !request.command.is_empty(),
            added_by: owner.session.clone(),
            added,
            until: request.for_ms.map(|span| added + Duration::from_millis(span)),
            removed: None,
        };
        let command = DutyCommand { command: request.command, folder: caller.checkout, path: request.path };
        let stalls = self.mesh.board(|board| StallTracker::begin(&duty, board));
        let local = LocalDuty { command: duty.has_command.then_some(command), stalls, last_round: None };

        let key = duty.key();
        let mut all = self.local.lock().await;
        // A night replaces the one before it.
        if let Some(earlier) = self.own_duty(&key).filter(|earlier| earlier.is_on(added) && !duty.is_night()) {
            let has_same_terms = earlier == Duty { added: earlier.added, added_by: earlier.added_by.clone(), ..duty };
            let has_same_command = all.get(&key).is_some_and(|known| known.command == local.command);
            return if has_same_terms && has_same_command { Ok(self.reply(&earlier)) } else { Err(exists(&earlier)) };
        }
        self.records.commit(Batch::put(Record::Duty(duty.clone())).with(DUTIES.put(&key, &local))).await?;
        all.insert(key, local);
        drop(all);

        let reply = self.reply(&duty);
        let watches = reply.duty.as_ref().map_or("", |shown| &shown.watches);
        self.broadcast(&duty, &owner.session, "duty_added", &format!("was added, to watch {watches}"));
        Ok(reply)
    }

    pub async fn remove(&self, request: RemoveDutyRequest) -> Result<DutyReply> {
        let caller = request.caller.unwrap_or_default();
        if request.why.trim().is_empty() {
            return Err(Problem::usage("removing a duty needs a reason", "add -m WHY; it stays in the history"));
        }
        let owner = self.sessions.enter(&caller).await?;
        self.mesh.settle().await;

        let mut all = self.local.lock().await;
        let at = self.clock.wall_time();
        let mut duty = self.mesh.board(|board| find_own(board, &request.name.into(), &caller.repo, at))?;
        let why = clip(&request.why, REASON_BYTES).into_owned();
        duty.removed = Some(Removal { by: self.mesh.address(&owner.session), why: why.clone(), at });
        self.records.commit(Batch::put(Record::Duty(duty.clone())).with(DUTIES.delete(&duty.key()))).await?;
        all.remove(&duty.key());
        drop(all);

        self.broadcast(&duty, &owner.session, "duty_removed", &format!("was removed: {why}"));
        self.store.flush().await?;
        let shown = self.mesh.view(None, |view| view.duty(&view.board.me, &duty));
        Ok(DutyReply { duty: Some(shown), ..DutyReply::default() })
    }

    /// Enters in every node's history that `duty` did `what`, with regard to `session`.
    pub(super) fn broadcast(&self, duty: &Duty, session: &SessionId, kind: &str, what: &str) {
        let event = Event::new(self.clock.wall_time(), kind, format!("duty {} {what}", duty.name));
        self.records.broadcast(event.of(session, &duty.repo, duty.name.as_str()));
    }

    fn own_duty(&self, key: &str) -> Option<Duty> {
        match &*self.records.own(key)? {
            Record::Duty(duty) => Some(duty.clone()),
            _ => None,
        }
    }

    /// The duty, with the sessions that it watches now and what it will not be able to do for them.
    fn reply(&self, duty: &Duty) -> DutyReply {
        self.nudges.review_sessions();
        self.mesh.view(None, |view| {
            let board = &view.board;
            let watched = watched(board, duty);
            let mut warnings: Vec<_> =
                watched.iter().filter_map(|(id, session)| shortcoming(board, duty, id, session)).collect();
            if watched.is_empty() && duty.nudges && !self.mesh.may_nudge() {
                warnings
                    .push("nudges are off, so no session here can be woken; `meshctl up --nudge` turns them on".into());
            }
            if board.ledger.members().get(&board.me).is_some_and(|me| me.profile.battery) {
                warnings.push("this machine has a battery; the duty rests while it sleeps".into());
            }

            DutyReply {
                duty: Some(view.duty(&board.me, duty)),
                watched: watched
                    .iter()
                    .map(|(id, session)| view.session(&id.node, session, Some(&duty.repo)))
                    .collect(),
                warnings,
                gaps: board.gaps(Some(&duty.repo)),
            }
        })
    }
}

/// Returns the duty's name.
fn check_request(request: &DutyRequest) -> Result<Name> {
    let is_night = request.session.is_empty() && request.seat.is_empty();
    let name = Name::from(if is_night { NIGHT } else { &request.name });
    Problem::check_name("the duty's name", name.as_str())?;
    Problem::check_length("the message", &request.message, limits::INTENT_BYTES)?;
    Problem::check_length("the command", &request.command, limits::MESSAGE_BYTES)?;

    if idle_after(request) < Duration::from_secs(1) {
        return Err(Problem::usage("a threshold under 1 s would fire between any two turns", "leave it out for 5m"));
    }
    if !is_night && name == NIGHT.into() {
        return Err(Problem::of(
            Code::BadName,
            "`night` is the duty that `meshctl night` keeps",
            "choose another name",
        ));
    }
    Ok(name)
}

fn idle_after(request: &DutyRequest) -> Duration {
    if request.idle_after_ms == 0 { IDLE_AFTER } else { Duration::from_millis(request.idle_after_ms) }
}

fn read_watch(board: &Board<'_>, request: &DutyRequest, now: WallTime) -> Result<Watch> {
    Ok(match (request.session.as_str(), request.seat.as_str()) {
        ("", "") => Watch::Repository,
        ("", seat) => {
            Problem::check_name("the seat", seat)?;
            Watch::Seat(seat.into())
        }
        (address, _) => Watch::Session(board.find_session(address, now)?.id),
    })
}

fn exists(duty: &Duty) -> Problem {
    let hint = format!("remove it first: meshctl duty remove {} -m WHY", shell_word(duty.name.as_str()));
    Problem::of(Code::DutyExists, format!("this node already keeps another duty {}", duty.name), hint)
}

fn find_own(board: &Board<'_>, name: &Name, repo: &str, now: WallTime) -> Result<Duty> {
    let named =
        board.bulletin.duties().filter(|(_, duty)| duty.name == *name && *duty.repo == *repo && duty.is_on(now));
    match named.min_by_key(|(node, _)| *node != board.me) {
        Some((node, duty)) if node == board.me => Ok(duty.clone()),
        Some((node, _)) => {
            let keeper = board.ledger.node_name(&node);
            Err(Problem::of(
                Code::NotYours,
                format!("duty {name} is kept by {keeper}"),
                format!("remove it on {keeper}"),
            ))
        }
        None => Err(Problem::of(Code::NoSuchDuty, format!("there is no duty {name}"), "see `meshctl duty list`")),
    }
}

fn watched<'a>(board: &Board<'a>, duty: &Duty) -> Vec<(SessionId, &'a Session)> {
    let is_watched = |id: &SessionId, session: &Session| match &duty.watch {
        Watch::Session(watched) => watched == id,
        Watch::Seat(seat) => board.seat_holder(&duty.repo, seat).as_ref() == Some(id),
        Watch::Repository => session.state != SessionState::Dead && board.is_standalone_agent(id, &duty.repo),
    };
    let all =
        board.bulletin.sessions().map(|(node, session)| (SessionId { node, name: session.name.clone() }, session));
    all.filter(|(id, session)| is_watched(id, session)).collect()
}

/// What `duty` will not be able to do for a session.
fn shortcoming(board: &Board<'_>, duty: &Duty, id: &SessionId, session: &Session) -> Option<String> {
    let why = match board.session_state(&id.node, session) {
        SessionState::Unknown => {
            "has sent no hook event, so it cannot be seen to go idle; run `meshctl setup CLIENT`".to_owned()
        }
        state @ (SessionState::Dead | SessionState::Unreachable) => {
            format!("cannot be woken: it is {}", state.as_str())
        }
        SessionState::Waiting => "is waiting for a person, and will only be reported".to_owned(),
        _ if session.cannot_wake.is_empty() || !duty.nudges => return None,
        _ => format!("cannot be woken: {}", session.cannot_wake),
    };
    Some(format!("{} {why}", board.ledger.address(id)))
}
