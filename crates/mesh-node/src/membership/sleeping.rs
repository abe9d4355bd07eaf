//! What a sleep of the machine does to this node's place in its mesh.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use mesh_core::bulletin::Record;
use mesh_core::level;
use mesh_core::sleep::KeptVote;
use tracing::info;

use super::Mesh;
use super::incarnation::Incarnation;

const TOLD_WITHIN: Duration = Duration::from_millis(300);

impl Mesh {
    /// See [`Board::reason_to_keep_vote`](mesh_core::board::Board::reason_to_keep_vote).
    pub fn reason_to_keep_vote(&self) -> Option<KeptVote> {
        let keep_vote = self.settings().keep_vote;
        self.board(|board| board.reason_to_keep_vote(keep_vote))
    }

    /// Without `has_notices` no hand-over will be asked for, and so no successor is needed.
    pub fn keep_successor_ready(&self, has_notices: bool) {
        let settings = self.settings();
        self.incarnation().ledger.keep_successor_ready(has_notices && !settings.anchor && !settings.keep_vote);
    }

    /// Returns once the others have been told, and have what they can take of the lead and the vote.
    pub async fn prepare_for_sleep(&self) {
        let began = Instant::now();
        let incarnation = self.incarnation();
        let kept = self.reason_to_keep_vote();
        let had_only_vote = incarnation.ledger.is_sole_voter();
        *incarnation.gave_up_vote.lock() = had_only_vote && kept.is_none();

        let handing_over = async {
            incarnation.ledger.prepare_for_sleep(kept.is_some()).await;
            info!(had_only_vote, ?kept, took = ?began.elapsed(), "the machine goes to sleep");
        };
        tokio::join!(handing_over, incarnation.announce_sleep());
    }

    pub fn wake(&self) {
        info!("the machine is awake");
        let incarnation = self.incarnation();
        incarnation.ledger.wake();
        self.base.records.set_unstored(Record::ASLEEP_KEY, None);
        if let Some(links) = incarnation.peers.links() {
            links.reconnect();
        }
    }
}

impl Incarnation {
    async fn announce_sleep(&self) {
        // A level 1 node would take the record for a sign that its board is incomplete.
        let Some(links) = self.peers.links().filter(|_| self.ledger.ledger().level() > level::FIRST) else { return };
        self.base.records.set_unstored(Record::ASLEEP_KEY, Some(Record::Asleep));
        links.push();

        // A push has no answer. The second ping is sure to leave after it.
        let confirm = async |member| links.ping(&member, TOLD_WITHIN).await && links.ping(&member, TOLD_WITHIN).await;
        join_all(self.other_members().into_iter().map(confirm)).await;
    }
}
