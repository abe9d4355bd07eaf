//! Raising the mesh's rule level: by itself once every member has it, or sooner on request.

use std::sync::Arc;
use std::time::Duration;

use mesh_core::level::{self, Level};
use mesh_core::problem::{Code, Problem};
use mesh_ledger::NotRaised;
use mesh_proto::{Caller, RaiseReply, RaiseRequest};

use super::Membership;
use super::incarnation::Incarnation;
use crate::Result;
use crate::changes::Topic;

const TIMEOUT: Duration = Duration::from_secs(5);
const RETRY_AFTER: Duration = Duration::from_secs(2);
/// How long `status` waits for a raise that is under way.
const STATUS_WAITS: Duration = Duration::from_secs(1);
/// The level depends on who leads, and on what each member has announced.
const TOPICS: &[Topic] = &[Topic::Ledger, Topic::Peers];

impl Membership {
    pub async fn raise_level(&self, request: RaiseRequest) -> Result<RaiseReply> {
        let timeout = Caller::timeout_from_ms(request.patience_ms);
        self.mesh.settle().await;
        self.mesh.sync(timeout).await?;

        let incarnation = self.mesh.incarnation();
        let level = self.base.machine.highest_level;
        let left_behind = self.members_below(level);
        if incarnation.ledger.ledger().level() >= level {
            return Ok(RaiseReply { level, left_behind });
        }
        if let Some(unnamed) = left_behind.iter().find(|name| !request.leave_behind.contains(name)) {
            let message = format!("nothing was changed, as {unnamed} would be left behind too");
            return Err(Problem::of(Code::NotConfirmed, message, "run the command again"));
        }

        incarnation.ledger.raise(level, timeout).await.map_err(|refusal| self.not_raised(refusal))?;
        Ok(RaiseReply { level, left_behind })
    }

    /// The names of the members that have not announced `level`.
    pub(super) fn members_below(&self, level: Level) -> Vec<String> {
        self.mesh.board(|board| {
            board.ledger.node_names(&level::behind(board.ledger, level, |node| board.bulletin.level_of(node)))
        })
    }

    /// Waits a moment for a raise that is under way, so that a node that was just upgraded reports its outcome.
    pub(super) async fn wait_for_due_raise(&self) {
        self.mesh.subscribe(TOPICS).within(STATUS_WAITS, || self.due_level().is_none()).await;
    }

    /// Ends once the mesh is at this node's highest level.
    pub(super) async fn raise_when_due(self: Arc<Self>, incarnation: Arc<Incarnation>) {
        let mut changes = self.mesh.subscribe(TOPICS);
        while incarnation.ledger.ledger().level() < self.base.machine.highest_level {
            let Some(level) = self.due_level() else {
                changes.changed().await;
                continue;
            };
            if let Err(refusal) = incarnation.ledger.raise(level, TIMEOUT).await {
                tracing::warn!(%refusal, "the rule level was not raised");
                tokio::time::sleep(RETRY_AFTER).await;
            }
        }
    }

    /// The level that this node should raise the mesh to unasked. Only the leader does, so that one entry is enough.
    fn due_level(&self) -> Option<Level> {
        self.mesh.view(None, |view| {
            let board = &view.board;
            level::due(board.ledger, |node| board.bulletin.level_of(node)).filter(|_| view.leader == Some(board.me))
        })
    }

    fn not_raised(&self, refusal: NotRaised) -> Problem {
        match refusal {
            NotRaised::TooFewVoters(lacking) => {
                let names = self.mesh.ledger().node_names(&lacking).join(", ");
                let message = "nothing was changed, as a majority of the voters must be awake and upgraded";
                Problem::of(Code::VotersBehind, message, format!("upgrade or wake {names}"))
            }
            NotRaised::NoLeader => self.mesh.no_leader(),
            NotRaised::Unanswered => {
                self.mesh.outcome_unknown("the level was raised", "`meshctl status` shows the level")
            }
        }
    }
}
