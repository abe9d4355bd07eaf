//! Whether a claim still holds: by its own node's lease, or by the leader's word.

use std::time::Duration;

use mesh_core::board::ClaimState;
use mesh_core::ids::ClaimId;
use mesh_core::problem::{Code, Problem};
use mesh_core::time::Moment;
use mesh_proto::views::Viewer;
use mesh_proto::{ClaimList, ClaimRef, Lease};

use super::{Claims, parse_id};
use crate::Result;
use crate::changes::Topic;
use crate::reply_stream::ReplyStream;

/// The state of a lease whose claim is gone.
const ENDED: &str = "ended";
const SYNC_TIMEOUT: Duration = Duration::from_secs(1);

impl Claims {
    /// Sends the claim's lease each time that it changes, until the claim has ended.
    pub async fn follow(&self, request: ClaimRef, replies: ReplyStream<Lease>) -> Result<()> {
        let id = parse_id(&request.id)?;
        let mut changes = self.mesh.subscribe(&[Topic::Ledger, Topic::Claims, Topic::Sessions]);
        let mut told = Lease::default();
        // After a restart, even a ledger that counts as current may end a few seconds before the grant.
        let mut reaches_grant = false;
        loop {
            reaches_grant |= self.mesh.board(|board| board.claim(&id).is_some());
            let (lease, now) = self.mesh.view(None, |view| (self.lease_of(view, &id), view.board.now));
            if lease.state == ENDED && !reaches_grant {
                reaches_grant = self.mesh.sync(SYNC_TIMEOUT).await.is_ok() || self.mesh.is_excluded();
                if !reaches_grant {
                    self.mesh.wait_to_retry(SYNC_TIMEOUT).await;
                }
                continue;
            }
            if lease != told {
                replies.send(lease.clone()).await;
                told = lease;
            }
            if told.state == ENDED {
                return Ok(());
            }

            // With no renewal, time alone makes the claim uncertain.
            let until = Moment(told.until_ms);
            changes.changed_or_due((now < until).then(|| until.since(self.clock.now()))).await;
        }
    }

    pub async fn confirm(&self, request: ClaimRef) -> Result<ClaimList> {
        let id = parse_id(&request.id)?;
        let caller = request.caller.unwrap_or_default();
        self.mesh.check_may_grant(&caller).await?;
        self.mesh.sync(caller.timeout()).await?;

        match self.mesh.view(None, |view| still_held(view, &id, request.fence)) {
            Ok(claim) => Ok(ClaimList { claims: vec![claim] }),
            Err(cause) => {
                let hint = "stop the work that it guarded, and claim again with --exclusive";
                Err(Problem::of(Code::ClaimLost, format!("claim {id} {cause}"), hint))
            }
        }
    }

    /// The lease to tell the holder of `id`.
    pub(super) fn lease_of(&self, view: &Viewer<'_>, id: &ClaimId) -> Lease {
        let board = &view.board;
        let Some(listed) = board.claim(id).filter(|listed| listed.claim.owner.session.node == board.me) else {
            // Just after a restart the ledger may not yet reach as far as the grant.
            let state = if board.ledger_is_current { ENDED } else { ClaimState::Uncertain.as_str() };
            return Lease { state: state.into(), ..Lease::default() };
        };

        let until = listed.grant.and_then(|grant| board.holdings.held_until(grant)).unwrap_or_default();
        if listed.claim.run.is_some() {
            self.runs.note_deadline(id, until);
        }
        Lease { state: listed.state.as_str().into(), until_ms: until.0, note: view.claim(listed).note }
    }
}

/// The claim, or the end of a sentence that says why it keeps nobody out under `fence`.
fn still_held(view: &Viewer<'_>, id: &ClaimId, fence: Option<u64>) -> Result<mesh_proto::Claim, String> {
    let listed = view.board.claim(id).ok_or("has ended")?;
    let grant = listed.grant.ok_or("is advisory, and keeps nobody out")?;
    let claim = view.claim(listed);
    if !matches!(listed.state, ClaimState::Held | ClaimState::Uncertain) {
        let colon = if claim.note.is_empty() { "" } else { ": " };
        return Err(format!("is {}{colon}{}", claim.state, claim.note));
    }
    match fence {
        Some(fence) if fence != grant.fence => Err(format!("now has the fence {}, not {fence}", grant.fence)),
        _ => Ok(claim),
    }
}
