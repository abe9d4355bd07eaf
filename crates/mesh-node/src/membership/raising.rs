//! Raising the mesh's rule level: by itself once every member has it, or sooner on request.

use std::sync::Arc;
use std::time::Duration;

use mesh_core::level::{self, Level};
use mesh_core::problem::{Exit, Problem};
use mesh_ledger::NotRaised;
use mesh_proto::{Caller, RaiseReply, RaiseRequest};

use crate::Result;
use crate::life::Life;
use crate::node::Node;

const PATIENCE: Duration = Duration::from_secs(5);
const RETRY_AFTER: Duration = Duration::from_secs(2);

impl Node {
    pub async fn raise_level(&self, request: RaiseRequest) -> Result<RaiseReply> {
        let patience = Caller::patience_of(request.patience_ms);
        self.settle().await;
        self.sync(patience).await?;
        let (life, left_behind) = (self.life(), self.members_below(level::HIGHEST));
        if life.ledger.ledger().level() >= level::HIGHEST {
            return Ok(RaiseReply { level: level::HIGHEST, left_behind });
        }

        if let Some(unnamed) = left_behind.iter().find(|name| !request.leave_behind.contains(name)) {
            let message = format!("nothing was changed, as {unnamed} would be left behind too");
            return Err(Problem::new("not_confirmed", message, "run the command again"));
        }
        life.ledger.raise(level::HIGHEST, patience).await.map_err(|refusal| self.not_raised(refusal))?;
        Ok(RaiseReply { level: level::HIGHEST, left_behind })
    }

    /// The names of the members that have not announced `level`.
    pub(super) fn members_below(&self, level: Level) -> Vec<String> {
        self.view(None, |view| {
            let board = &view.board;
            board.ledger.node_names(&level::behind(board.ledger, level, |node| board.bulletin.level_of(node)))
        })
    }

    /// The refusal of a command that needs `level`.
    pub fn level_too_low(&self, level: Level) -> Problem {
        self.view(None, |view| level::too_low(view.board.ledger, level, |node| view.board.bulletin.level_of(node)))
    }

    /// The level that this node should raise the mesh to unasked. Only the leader does, so that one entry is enough.
    fn due_level(&self) -> Option<Level> {
        self.view(None, |view| {
            let board = &view.board;
            level::due(board.ledger, |node| board.bulletin.level_of(node)).filter(|_| view.leader == Some(board.me))
        })
    }

    /// Waits a moment for a raise that is under way, so that a node that was just upgraded reports its outcome.
    pub(super) async fn await_due_raise(&self) {
        self.within(Duration::from_secs(1), || self.due_level().is_none()).await;
    }

    fn not_raised(&self, refusal: NotRaised) -> Problem {
        match refusal {
            NotRaised::TooFewVoters(lacking) => {
                let names = self.life().ledger.ledger().node_names(&lacking).join(", ");
                let message = "nothing was changed, as a majority of the voters must be awake and upgraded";
                Problem::new("voters_behind", message, format!("upgrade or wake {names}")).exiting(Exit::Refused)
            }
            NotRaised::NoLeader => self.no_leader(),
            NotRaised::Unanswered => self.outcome_unknown("the level was raised", "`meshctl status` shows the level"),
        }
    }
}

/// Ends once the mesh is at the highest level.
pub async fn raise_when_due(node: Arc<Node>, life: Arc<Life>) {
    let is_highest = || life.ledger.ledger().level() >= level::HIGHEST;
    while let Some(level) = node.until(|| if is_highest() { Some(None) } else { node.due_level().map(Some) }).await {
        if let Err(refusal) = life.ledger.raise(level, PATIENCE).await {
            tracing::warn!("the rule level was not raised: {refusal}");
            tokio::time::sleep(RETRY_AFTER).await;
        }
    }
}
