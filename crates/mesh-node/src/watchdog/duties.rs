//! Adding and removing duties. A night is one.

use std::sync::Arc;
use std::time::Duration;

use mesh_core::bulletin::Record;
use mesh_core::event::Event;
use mesh_core::limits;
use mesh_core::problem::Problem;
use mesh_core::session::{Name, SessionId, SessionState};
use mesh_core::text::{clip, shell_word};
use mesh_core::time::Moment;
use mesh_core::watchdog::{Duty, IDLE_AFTER, NIGHT, Removal, Vigil, Watch};
use mesh_proto::views::Viewer;
use mesh_proto::{DutyReply, DutyRequest, RemoveDutyRequest};
use serde::{Deserialize, Serialize};

use super::command::Order;
use crate::node::Node;
use crate::store::file;
use crate::{Result, sessions};

pub const SHELF: &str = "duty";

/// What only its own node knows about a duty.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Kept {
    pub order: Option<Order>,
    pub vigil: Vigil,
    #[serde(skip)]
    pub looked: Option<Moment>,
}

impl Node {
    pub async fn add_duty(self: Arc<Self>, request: DutyRequest) -> Result<DutyReply> {
        let caller = request.caller.unwrap_or_default();
        let is_night = request.session.is_empty() && request.seat.is_empty();
        let name = Name::from(if is_night { NIGHT } else { &request.name });
        Problem::check_name("the duty's name", name.as_str())?;
        Problem::check_length("the message", &request.message, limits::INTENT_BYTES)?;
        Problem::check_length("the command", &request.command, limits::MESSAGE_BYTES)?;
        let idle_after =
            if request.idle_after_ms == 0 { IDLE_AFTER } else { Duration::from_millis(request.idle_after_ms) };
        if idle_after < Duration::from_secs(1) {
            return Err(Problem::usage(
                "a threshold under 1 s would fire between any two turns",
                "leave it out for 5m",
            ));
        }
        if !is_night && name == NIGHT.into() {
            return Err(Problem::new(
                "bad_name",
                "`night` is the duty that `meshctl night` keeps",
                "choose another name",
            ));
        }
        let owner = self.enter(&caller).await?;
        self.settle().await;
        let watch = match (request.session.as_str(), request.seat.as_str()) {
            ("", "") => Watch::Repository,
            ("", seat) => Problem::check_name("the seat", seat).map(|()| Watch::Seat(seat.into()))?,
            (address, _) => Watch::Session(self.view(None, |view| sessions::addressed(view, address))?.0),
        };
        let added = mesh_os::wall_time();
        let duty = Duty {
            name,
            repo: owner.place.repo.clone(),
            watch,
            idle_after,
            message: request.message,
            nudges: !request.no_nudge,
            has_command: !request.command.is_empty(),
            added_by: owner.session.clone(),
            added,
            until: request.for_ms.map(|span| mesh_core::time::WallTime(added.0.saturating_add(span))),
            removed: None,
        };
        let (command, folder, path) = (request.command, caller.checkout.clone(), request.path);
        let vigil = self.view(None, |view| Vigil::begin(&duty, &view.board));
        let kept = Kept { order: duty.has_command.then_some(Order { command, folder, path }), vigil, looked: None };
        let (_alone, key) = (self.amending.lock().await, duty.key());
        if let Some(earlier) = self.own_duty(&key).filter(|earlier| earlier.is_on(added) && !is_night) {
            let is_same = earlier == Duty { added: earlier.added, added_by: earlier.added_by.clone(), ..duty.clone() }
                && self.watchdog.duties.lock().get(&key).is_some_and(|known| known.order == kept.order);
            let hint = format!("remove it first: meshctl duty remove {} -m WHY", shell_word(earlier.name.as_str()));
            let taken =
                Problem::new("duty_exists", format!("this node already keeps another duty {}", earlier.name), hint);
            return if is_same { Ok(self.duty_reply(&earlier)) } else { Err(taken) };
        }
        self.records.commit(vec![Record::Duty(duty.clone())], Vec::new(), vec![file(SHELF, &key, Some(&kept))]).await?;
        self.watchdog.duties.lock().insert(key, kept);
        let reply = self.duty_reply(&duty);
        let watches = reply.duty.as_ref().map_or("", |shown| &shown.watches);
        self.broadcast(event(&duty, &owner.session, "duty_added", &format!("was added, to watch {watches}")));
        Ok(reply)
    }

    pub(super) fn own_duty(&self, key: &str) -> Option<Duty> {
        if let Record::Duty(duty) = &*self.records.own(key)? { Some(duty.clone()) } else { None }
    }

    /// The duty, with the sessions that it watches now and what it will not be able to do for them.
    fn duty_reply(&self, duty: &Duty) -> DutyReply {
        self.review_sessions();
        let may_nudge = self.settings.lock().nudge;
        self.view(None, |view| {
            let watched = watched(view, duty);
            let trouble = |session: &mesh_proto::Session| {
                let why = match session.state.as_str() {
                    "unknown" => {
                        "has sent no hook event, so it cannot be seen to go idle; run `meshctl setup CLIENT`".to_owned()
                    }
                    state @ ("dead" | "unreachable") => format!("cannot be woken: it is {state}"),
                    "waiting" => "is waiting for a person, and will only be reported".to_owned(),
                    _ if session.cannot_wake.is_empty() || !duty.nudges => return None,
                    _ => format!("cannot be woken: {}", session.cannot_wake),
                };
                Some(format!("{}@{} {why}", session.name, session.node))
            };
            let mut warnings: Vec<_> = watched.iter().filter_map(trouble).collect();
            let no_nudges = "nudges are off, so no session here can be woken; `meshctl up --nudge` turns them on";
            warnings.extend((watched.is_empty() && duty.nudges && !may_nudge).then(|| no_nudges.to_owned()));
            let on_battery = view.board.ledger.members().get(&view.board.me).is_some_and(|me| me.profile.battery);
            warnings
                .extend(on_battery.then(|| "this machine has a battery; the duty rests while it sleeps".to_owned()));
            DutyReply {
                duty: Some(view.duty(&view.board.me, duty)),
                watched,
                warnings,
                gaps: view.board.gaps(Some(&duty.repo)),
            }
        })
    }

    pub async fn remove_duty(self: Arc<Self>, request: RemoveDutyRequest) -> Result<DutyReply> {
        let (caller, name) = (request.caller.unwrap_or_default(), Name::from(request.name));
        if request.why.trim().is_empty() {
            return Err(Problem::usage("removing a duty needs a reason", "add -m WHY; it stays in the history"));
        }
        let owner = self.enter(&caller).await?;
        self.settle().await;
        let (_alone, at) = (self.amending.lock().await, mesh_os::wall_time());
        let duty = self.view(None, |view| {
            let is_it = |duty: &Duty| duty.name == name && *duty.repo == *caller.repo && duty.is_on(at);
            match view
                .board
                .bulletin
                .duties()
                .filter(|(_, duty)| is_it(duty))
                .min_by_key(|(node, _)| *node != view.board.me)
            {
                Some((node, duty)) if node == view.board.me => Ok(duty.clone()),
                Some((node, _)) => {
                    let keeper = view.board.ledger.node_name(&node);
                    Err(Problem::new(
                        "not_yours",
                        format!("duty {name} is kept by {keeper}"),
                        format!("remove it on {keeper}"),
                    ))
                }
                None => {
                    Err(Problem::new("no_such_duty", format!("there is no duty {name}"), "see `meshctl duty list`"))
                }
            }
        })?;
        let (by, why) = (self.life().ledger.ledger().address(&owner.session), clip(&request.why, 1_000).into_owned());
        let removed = event(&duty, &owner.session, "duty_removed", &format!("was removed: {why}"));
        let duty = Duty { removed: Some(Removal { by, why, at }), ..duty };
        self.records
            .commit(vec![Record::Duty(duty.clone())], Vec::new(), vec![file::<()>(SHELF, &duty.key(), None)])
            .await?;
        self.watchdog.duties.lock().remove(&duty.key());
        self.broadcast(removed);
        self.store.commit(Vec::new()).await?;
        Ok(DutyReply { duty: Some(self.view(None, |view| view.duty(&view.board.me, &duty))), ..DutyReply::default() })
    }
}

pub(super) fn event(duty: &Duty, session: &SessionId, kind: &str, what: &str) -> Event {
    Event::new(mesh_os::wall_time(), kind, format!("duty {} {what}", duty.name)).of(
        session,
        &duty.repo,
        duty.name.as_str(),
    )
}

fn watched(view: &Viewer<'_>, duty: &Duty) -> Vec<mesh_proto::Session> {
    let holder = if let Watch::Seat(seat) = &duty.watch { view.board.seat_holder(&duty.repo, seat) } else { None };
    let all = view.board.bulletin.sessions().filter(|(node, session)| {
        let id = SessionId { node: *node, name: session.name.clone() };
        match &duty.watch {
            Watch::Session(watched) => *watched == id,
            Watch::Seat(_) => holder == Some(id),
            Watch::Repository => session.state != SessionState::Dead && view.board.is_resident(&id, &duty.repo),
        }
    });
    all.map(|(node, session)| view.session(&node, session, Some(&duty.repo))).collect()
}
