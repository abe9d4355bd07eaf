//! Whether a claim still holds: by its own node's lease, or by the leader's word.

use std::sync::Arc;

use mesh_core::board::ClaimState;
use mesh_core::ids::ClaimId;
use mesh_core::problem::{Exit, Problem};
use mesh_core::time::Moment;
use mesh_proto::views::Viewer;
use mesh_proto::{ClaimList, ClaimRef, Lease};

use super::parse_id;
use crate::Result;
use crate::node::Node;
use crate::service::Outlet;

fn read_lease(view: &Viewer<'_>, id: &ClaimId) -> Lease {
    let Some(listed) = view.board.claim(id).filter(|listed| listed.claim.owner.session.node == view.board.me) else {
        // Just after a restart the ledger may not yet reach as far as the grant.
        let state = if view.board.ledger_is_current { "ended" } else { ClaimState::Uncertain.as_str() };
        return Lease { state: state.into(), ..Lease::default() };
    };
    let until = listed.grant.and_then(|grant| view.board.holdings.held_until(grant));
    Lease {
        state: listed.state.as_str().into(),
        until_ms: until.map_or(0, |until| until.0),
        note: view.claim(listed).note,
    }
}

impl Node {
    /// The lease to tell the holder of `id`.
    pub(super) fn lease_of(&self, view: &Viewer<'_>, id: &ClaimId) -> Lease {
        let lease = read_lease(view, id);
        self.life().wire.runs.note_deadline(id, Moment(lease.until_ms));
        lease
    }

    pub async fn follow(self: Arc<Self>, request: ClaimRef, outlet: Outlet<Lease>) -> Result<()> {
        let (id, mut told) = (parse_id(&request.id)?, Lease::default());
        while told.state != "ended" {
            told = self
                .until(|| Some(self.view(None, |view| self.lease_of(view, &id))).filter(|lease| *lease != told))
                .await;
            outlet.send(told.clone()).await;
        }
        Ok(())
    }

    pub async fn confirm(&self, request: ClaimRef) -> Result<ClaimList> {
        let (id, caller) = (parse_id(&request.id)?, request.caller.unwrap_or_default());
        self.check_may_grant(&caller).await?;
        self.sync(caller.patience()).await?;
        self.view(None, |view| {
            let cause = match view.board.claim(&id).map(|listed| (listed.grant, listed.state, view.claim(listed))) {
                None => "has ended".to_owned(),
                Some((None, ..)) => "is advisory, and keeps nobody out".to_owned(),
                Some((Some(grant), ClaimState::Held | ClaimState::Uncertain, claim)) => match request.fence {
                    Some(fence) if fence != grant.fence => format!("now has the fence {}, not {fence}", grant.fence),
                    _ => return Ok(ClaimList { claims: vec![claim] }),
                },
                Some((_, _, claim)) if claim.note.is_empty() => format!("is {}", claim.state),
                Some((_, _, claim)) => format!("is {}: {}", claim.state, claim.note),
            };
            let hint = "stop the work that it guarded, and claim again with --exclusive";
            Err(Problem::new("claim_lost", format!("claim {id} {cause}"), hint).exiting(Exit::Lost))
        })
    }
}
