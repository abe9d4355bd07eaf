//! Large calls and updates, sent in pieces. [`mesh_core::transfer`] has the rules.
//!
//! Each piece is a call of its own, and the value counts only through a last call with a fresh envelope. A level 1
//! node knows none of these calls, and gets everything whole.

use std::collections::BTreeMap;
use std::sync::Arc;

use mesh_core::ids::NodeId;
use mesh_core::level;
use mesh_core::time::Moment;
use mesh_core::transfer::{self, Buffers, Download, Offer, Pacer, Piece, PieceRequest, TransferId};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::sleep;

use super::messages::{Call, Reply};
use crate::shared::Shared;
use crate::transport::CallError;

#[derive(Default)]
pub(crate) struct Transfers {
    incoming: Mutex<Buffers>,
    offered: Mutex<Buffers>,
    /// One upload to a member at a time, since several would fill its link between them.
    uploading: Mutex<BTreeMap<NodeId, Arc<tokio::sync::Mutex<()>>>>,
    has_buffers: Notify,
    progress: Mutex<Progress>,
}

#[derive(Default)]
struct Progress {
    bytes: u64,
    last_piece: Option<Moment>,
}

impl Transfers {
    /// The size of all the pieces that this node has sent or received.
    pub fn bytes_moved(&self) -> u64 {
        self.progress.lock().bytes
    }

    pub fn is_moving(&self, now: Moment) -> bool {
        self.progress.lock().last_piece.is_some_and(|at| now.since(at) < transfer::PIECE_TIMEOUT)
    }

    fn note_progress(&self, bytes: usize, now: Moment) {
        let mut progress = self.progress.lock();
        progress.bytes += bytes as u64;
        progress.last_piece = Some(now);
    }
}

impl Shared {
    pub(super) fn takes_pieces(&self, node: &NodeId) -> bool {
        let theirs = self.level_heard_from(node).unwrap_or_else(|| self.replica.level());
        theirs.min(self.replica.highest_level()) > level::FIRST
    }

    /// Returns once `to` holds all of `value`.
    pub(super) async fn upload(&self, to: NodeId, value: &[u8]) -> Result<TransferId, CallError> {
        let turn = self.transfers.uploading.lock().entry(to).or_default().clone();
        let _turn = turn.lock().await;

        let id = fastrand::u64(..);
        let mut pacer = Pacer::new(self.now());
        let mut offset = 0;
        while let Some(piece) = pacer.request(id, offset).cut_from(value).filter(|piece| !piece.bytes.is_empty()) {
            let sent = self.now();
            match self.call_whole(to, &Call::Upload(piece), self.patience(transfer::PIECE_TIMEOUT)).await {
                Ok(Reply::Received(count)) if count > offset => {
                    pacer.note_arrival(sent, self.now());
                    self.transfers.note_progress(count - offset, self.now());
                    offset = count;
                }
                Ok(_) => return Err(CallError("the member dropped what it had received".into())),
                // There is nothing to resume yet, and the caller may have another member to try.
                Err(error) if offset == 0 => return Err(error),
                Err(error) => sleep(pacer.pause_after_loss(self.now()).ok_or(error)?).await,
            }
        }
        Ok(id)
    }

    pub async fn download(&self, from: NodeId, offer: Offer) -> Result<Vec<u8>, CallError> {
        let mut download = Download::new(offer, self.now());
        while let Some(request) = download.next_request() {
            let sent = self.now();
            match self.call_whole(from, &Call::Download(request), self.patience(transfer::PIECE_TIMEOUT)).await {
                Ok(Reply::Piece(Some(piece))) => download.receive(&piece, sent, self.now()),
                Ok(_) => return Err(CallError("the member no longer has what it offered".into())),
                Err(error) => sleep(download.pacer.pause_after_loss(self.now()).ok_or(error)?).await,
            }

            if download.received() > request.offset {
                self.transfers.note_progress(download.received() - request.offset, self.now());
            } else if download.pacer.has_stalled(self.now()) {
                return Err(CallError("the member's pieces do not fit".into()));
            }
        }
        Ok(download.into_bytes())
    }

    pub(super) fn receive_piece(&self, from: NodeId, piece: &Piece) -> usize {
        self.transfers.has_buffers.notify_one();
        self.transfers.note_progress(piece.bytes.len(), self.now());
        self.transfers.incoming.lock().receive(from, piece, self.now())
    }

    pub(super) fn take_upload(&self, from: &NodeId, id: TransferId) -> Option<Vec<u8>> {
        self.transfers.incoming.lock().take(from, id)
    }

    pub fn offer(&self, to: NodeId, value: Vec<u8>) -> Offer {
        let offer = Offer { id: fastrand::u64(..), total: value.len() };
        self.transfers.offered.lock().offer(to, offer.id, value, self.now());
        self.transfers.has_buffers.notify_one();
        offer
    }

    pub fn serve_piece(&self, to: &NodeId, request: PieceRequest) -> Option<Piece> {
        self.transfers.offered.lock().serve(to, request, self.now())
    }
}

/// Frees the values that members have stopped sending or fetching.
pub(crate) async fn sweep_transfers(shared: Arc<Shared>) {
    let transfers = &shared.transfers;
    loop {
        let has_incoming = transfers.incoming.lock().sweep(shared.now());
        let has_offers = transfers.offered.lock().sweep(shared.now());
        transfers.uploading.lock().retain(|_, turn| Arc::strong_count(turn) > 1);
        if !has_incoming && !has_offers {
            transfers.has_buffers.notified().await;
        }
        sleep(transfer::KEPT_FOR / 2).await;
    }
}
