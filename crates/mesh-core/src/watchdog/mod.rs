//! Noticing that a session has stalled, and deciding when to act on it.

pub mod alarm;
pub mod dialog;
pub mod limit;
mod nudging;
pub mod prompt;
mod stalls;
pub mod timeline;
pub mod timesheet;
pub mod transcript;

use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use self::stalls::{Firing, Stall, StallTracker, due_firings};
use crate::board::Board;
use crate::claim::Targets;
pub use crate::deprecated::watchdog::*;
use crate::ids::{NodeId, RepoId};
use crate::session::{Name, Session, SessionId};
use crate::text::{clip, rough};
use crate::time::WallTime;

pub const IDLE_AFTER: Duration = Duration::from_secs(5 * 60);
/// The name of the duty that `night` keeps.
pub const NIGHT: &str = "night";
/// How often one night sends one session back to work.
pub const MOST_PUSHES: u32 = 40;
/// The kind of the event for a stall that needs a person. Its text is the duty's report.
pub const STALL_UNMENDED: &str = "stall_unmended";
pub const REMOVAL_FLAGGED_FOR: Duration = Duration::from_secs(24 * 3_600);

/// What every node knows of a duty. Its command stays on its own node.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Duty {
    pub name: Name,
    pub repo: RepoId,
    pub watch: Watch,
    pub idle_after: Duration,
    /// What an idle session is told; for a night, the order.
    pub message: String,
    pub nudges: bool,
    pub has_command: bool,
    pub added_by: SessionId,
    pub added: WallTime,
    pub until: Option<WallTime>,
    pub removed: Option<Removal>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Watch {
    Session(SessionId),
    Seat(Name),
    /// Every agent session there, present and future.
    Repository,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Removal {
    /// `NAME@NODE`.
    pub by: String,
    pub why: String,
    pub at: WallTime,
}

/// A request to the node of `to`. It holds no text, since nothing that a peer sends is typed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Nudge {
    pub id: u64,
    pub to: SessionId,
    /// A session's address, or `duty NAME`.
    pub by: String,
    pub clear: bool,
    /// `None` from a level 1 node.
    #[serde(default)]
    pub asker: Option<Asker>,
}

/// What kind of thing asked for a nudge.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Asker {
    Session,
    Duty,
    /// Its pushes are counted, and limited.
    Night,
}

/// A file in which `setup` installed hooks that are no longer there.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct MissingHooks {
    /// Empty where they served every repository.
    pub repo: RepoId,
    /// What `setup` was given, such as `claude`.
    pub what: String,
    pub file: String,
}

/// A safeguard that has gone or cannot work.
pub struct SafeguardFault {
    pub what: String,
    pub hint: String,
    /// A night that was ended early, as many are.
    pub is_routine: bool,
}

impl Nudge {
    pub fn is_by_night(&self) -> bool {
        match self.asker {
            Some(asker) => asker == Asker::Night,
            // A level 1 node has only the printed form. No session's address can match it, as each holds `@`.
            None => self.by.strip_prefix("duty ") == Some(NIGHT),
        }
    }

    pub fn key(&self) -> String {
        format!("nudge/{}", self.id)
    }
}

impl MissingHooks {
    pub fn key(&self) -> String {
        format!("hooks/{}/{}", self.what, self.file)
    }
}

impl Duty {
    pub fn key(&self) -> String {
        format!("duty/{}/{}", self.repo, self.name.key())
    }

    pub fn is_night(&self) -> bool {
        self.watch == Watch::Repository
    }

    pub fn as_asker(&self) -> Asker {
        if self.is_night() { Asker::Night } else { Asker::Duty }
    }

    pub fn is_on(&self, now: WallTime) -> bool {
        self.removed.is_none() && self.until.is_none_or(|end| now < end)
    }
}

impl<'a> Board<'a> {
    /// The latest night that is on in `repo`.
    pub fn night(&self, repo: &str, now: WallTime) -> Option<(NodeId, &'a Duty)> {
        let nights =
            self.bulletin.duties().filter(|(_, duty)| duty.is_night() && *duty.repo == *repo && duty.is_on(now));
        nights.max_by_key(|(_, night)| night.added)
    }

    /// Whoever holds `seat` exclusively, or failing that has announced it.
    pub fn seat_holder(&self, repo: &RepoId, seat: &Name) -> Option<SessionId> {
        self.holder(&Targets { seats: vec![seat.clone()], repo: repo.clone(), ..Targets::default() })
    }

    /// The same for any targets, such as a seat of the whole mesh.
    pub fn holder(&self, targets: &Targets) -> Option<SessionId> {
        let claims = self.claims_over(targets);
        let holder =
            claims.iter().find(|listed| listed.blocks()).or(claims.iter().find(|listed| listed.grant.is_none()));
        holder.map(|listed| listed.claim.owner.session.clone())
    }

    /// Whether it is an agent at work in `repo`, other than a supervisor's worker, which is replaced when it ends.
    pub fn is_standalone_agent(&self, id: &SessionId, repo: &str) -> bool {
        let is_agent = |session: &Session| !session.client.is_empty() && session.place_in(repo).is_some();
        self.bulletin.session(id).is_some_and(is_agent) && !self.is_supervised(id)
    }

    pub fn is_supervised(&self, id: &SessionId) -> bool {
        crate::task::id_of_seat(&id.name).is_some_and(|task| self.ledger.tasks().get(task).is_some())
    }

    /// The session that directs `session`. One on its own node is the likelier meaning of a bare name.
    pub fn director(&self, node: &NodeId, session: &Session) -> Option<(SessionId, &'a Session)> {
        let called = if session.director.is_empty() { Vec::new() } else { self.sessions_called(&session.director) };
        let others = called.into_iter().filter(|(id, _)| id.node != *node || id.name != session.name);
        others.min_by_key(|(id, _)| id.node != *node)
    }

    /// The sessions above `id`, the nearest first.
    pub fn directors(&self, id: &SessionId) -> Vec<SessionId> {
        let mut chain = vec![id.clone()];
        let above = |id: &SessionId| self.director(&id.node, self.bulletin.session(id)?).map(|(id, _)| id);
        while let Some(next) = chain.last().and_then(above).filter(|next| !chain.contains(next)) {
            chain.push(next);
        }
        chain.split_off(1)
    }

    pub fn safeguard_faults(&self, repo: Option<&str>, now: WallTime) -> Vec<SafeguardFault> {
        let is_shown = |of: &RepoId| of.is_empty() || repo.is_none_or(|repo| **of == *repo);
        let mut found = Vec::new();
        for (node, duty) in self.bulletin.duties().filter(|(_, duty)| is_shown(&duty.repo)) {
            let (name, at) = (&duty.name, self.ledger.node_name(&node));
            match &duty.removed {
                Some(Removal { by, why, at: when }) if now.since(*when) < REMOVAL_FLAGGED_FOR => {
                    found.push(SafeguardFault {
                        what: format!(
                            "duty {name} on {at} was removed {} ago by {by}: {}",
                            rough(now.since(*when)),
                            clip(why, 200)
                        ),
                        hint: "add it again if it is still needed; otherwise this goes after a day".into(),
                        is_routine: duty.is_night(),
                    })
                }
                _ if duty.is_on(now) && !self.is_reachable(&node) => found.push(SafeguardFault {
                    what: format!("duty {name} is not being kept, as {at} is away"),
                    hint: format!("wake {at}, or add the duty on a machine that stays on"),
                    is_routine: false,
                }),
                _ => {}
            }
        }
        for (node, MissingHooks { what, file, .. }) in
            self.bulletin.missing_hooks().filter(|(_, hooks)| is_shown(&hooks.repo))
        {
            found.push(SafeguardFault {
                what: format!(
                    "the {what} hooks that were installed on {} are gone from {file}",
                    self.ledger.node_name(&node)
                ),
                hint: format!("run `meshctl setup {what}` there again, or with --remove if that was meant"),
                is_routine: false,
            });
        }
        found
    }
}
