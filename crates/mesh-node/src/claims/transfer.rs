//! Handing an exclusive claim to another session.

use mesh_core::ledger::Command;
use mesh_core::limits;
use mesh_core::problem::{Code, Problem};
use mesh_core::release::Transfer;
use mesh_proto::{ClaimList, TransferRequest};

use super::{Claims, parse_id};
use crate::Result;
use crate::changes::Topic;

impl Claims {
    pub async fn transfer(&self, request: TransferRequest) -> Result<ClaimList> {
        let id = parse_id(&request.id)?;
        let caller = request.caller.unwrap_or_default();
        Problem::check_length("the note", &request.note, limits::INTENT_BYTES)?;
        self.mesh.check_may_grant(&caller).await?;
        let owner = self.sessions.enter(&caller).await?;
        // With no leader it fails here, having changed nothing.
        self.mesh.sync(caller.timeout()).await?;

        let Transfer { to, process, fence } =
            self.mesh.view(None, |view| Transfer::plan(&view.board, &id, &owner, &request.session, view.wall_time))?;
        let recipient_node = to.session.node;
        let by = owner.session.clone();
        let command = Command::Transfer { claim: id.clone(), by, to: Box::new((to, process)), note: request.note };
        let unknown = || self.mesh.outcome_unknown("the claim is handed over", "`meshctl board` shows who holds it");
        self.mesh.propose_or(command, caller.timeout(), unknown).await?;

        // It moves, under a new fence, once this node has confirmed that it stopped.
        let has_moved = || self.mesh.ledger().grants().get(&id).is_none_or(|grant| grant.fence != fence);
        self.mesh.subscribe(&[Topic::Ledger]).within(caller.timeout(), has_moved).await;

        self.mesh.view(Some(&owner), |view| {
            let ledger = view.board.ledger;
            let grant = ledger.grants().get(&id);
            if grant.is_none() && !ledger.members().contains_key(&recipient_node) {
                let message = format!("claim {id} was released instead, as its recipient's node left the mesh");
                return Err(Problem::of(Code::RecipientGone, message, "claim it again"));
            }
            Ok(ClaimList { claims: view.grants(grant) })
        })
    }
}
