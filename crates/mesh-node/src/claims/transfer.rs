//! Handing an exclusive claim to another session.

use mesh_core::claim::Owner;
use mesh_core::ledger::Command;
use mesh_core::limits;
use mesh_core::problem::Problem;
use mesh_core::session::SessionState;
use mesh_proto::{ClaimList, TransferRequest};

use super::parse_id;
use super::release::{no_such_claim, not_ours};
use crate::node::Node;
use crate::{Result, sessions};

impl Node {
    pub async fn transfer(&self, request: TransferRequest) -> Result<ClaimList> {
        let (id, caller) = (parse_id(&request.id)?, request.caller.unwrap_or_default());
        Problem::check_length("the note", &request.note, limits::INTENT_BYTES)?;
        self.check_may_grant(&caller).await?;
        let owner = self.enter(&caller).await?;
        // With no leader it fails here, having changed nothing.
        self.sync(caller.patience()).await?;
        let (to, fence) = self.view(Some(&owner), |view| {
            let listed = view.board.claim(&id).ok_or_else(|| no_such_claim(&id))?;
            if !view.is_ours(&listed.claim.owner) {
                return Err(not_ours(view, listed));
            }
            let hint = "release it, and let the other session claim the same";
            let grant =
                listed.grant.ok_or_else(|| Problem::new("advisory", format!("claim {id} is advisory"), hint))?;
            let (recipient, session) = sessions::addressed(view, &request.session)?;
            let state = view.board.session_state(&recipient.node, &session);
            if matches!(state, SessionState::Dead | SessionState::Unreachable) {
                let message = format!("{} is {}", view.board.ledger.address(&recipient), state.as_str());
                return Err(Problem::new("recipient_gone", message, "choose a live session from `meshctl board`"));
            }
            let ours = &listed.claim.owner.place;
            let unplaced = || mesh_core::session::Place { checkout: "".into(), branch: "".into(), ..ours.clone() };
            let place = session.place_in(&ours.repo).cloned().unwrap_or_else(unplaced);
            Ok(((Owner { session: recipient, place, whole_checkout: false }, session.process), grant.fence))
        })?;
        let recipient = to.0.session.node;
        let transfer =
            Command::Transfer { claim: id.clone(), by: owner.session.clone(), to: Box::new(to), note: request.note };
        let unknown = || self.outcome_unknown("the claim is handed over", "`meshctl board` shows who holds it");
        self.propose_or(transfer, caller.patience(), unknown).await?;
        let has_moved = || self.life().ledger.ledger().grants().get(&id).is_none_or(|grant| grant.fence != fence);
        self.within(caller.patience(), has_moved).await;
        self.view(Some(&owner), |view| {
            let ledger = view.board.ledger;
            let grant = ledger.grants().get(&id);
            if grant.is_none() && !ledger.members().contains_key(&recipient) {
                let message = format!("claim {id} was released instead, as its recipient's node left the mesh");
                return Err(Problem::new("recipient_gone", message, "claim it again"));
            }
            Ok(ClaimList { claims: view.grants(grant) })
        })
    }
}
