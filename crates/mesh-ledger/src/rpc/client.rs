//! Makes a call to another member. Every failure is logged here, so a caller that only retries need not log it again.

use std::time::Duration;

use mesh_core::codec;
use mesh_core::ids::NodeId;
use mesh_core::transfer::LARGEST_WHOLE;
use tracing::debug;

use super::HALTED;
use super::envelope::{HistoryCheck, Readers};
use super::messages::{Call, Reply};
use crate::shared::Shared;
use crate::transport::{CallError, CallStream};

/// A larger call gets a stream of its own.
const LARGEST_SHARED: usize = 64 << 10;
/// A receiver that is catching up may have moved on again by the time that a call is repeated.
const TRIES: usize = 3;
const FAILURE_COUNTS_FOR: Duration = Duration::from_secs(2);
/// A large call gets time by its size, since its receiver must store it, and perhaps pass it on over a slow link.
const SLOWEST_BYTES_A_SECOND: usize = 50_000;

impl Shared {
    /// `timeout` is for a small call. A large one goes in pieces first, for as long as those keep arriving.
    pub async fn call(&self, to: NodeId, call: Call, timeout: Duration) -> Result<Reply, CallError> {
        let request = self.wrap(&to, &call, Readers::AtLedgerLevel);
        if request.len() <= LARGEST_WHOLE || matches!(call, Call::CompareHistory(_)) {
            return self.send_within(to, &call, request, timeout).await;
        }

        let timeout = timeout + Duration::from_secs((request.len() / SLOWEST_BYTES_A_SECOND) as u64);
        if !self.takes_pieces(&to) {
            return self.send_within(to, &call, request, timeout).await;
        }
        drop(request);
        // Boxed, since it would make the future of every call larger.
        let id = Box::pin(self.upload(to, &codec::encode(&call))).await?;
        self.call_whole(to, &Call::Uploaded(id), timeout).await
    }

    pub(super) async fn call_whole(&self, to: NodeId, call: &Call, timeout: Duration) -> Result<Reply, CallError> {
        self.send_within(to, call, self.wrap(&to, call, Readers::AtLedgerLevel), timeout).await
    }

    /// `request` is `call` in its envelope.
    async fn send_within(
        &self,
        to: NodeId,
        call: &Call,
        request: Vec<u8>,
        timeout: Duration,
    ) -> Result<Reply, CallError> {
        let reply = tokio::time::timeout(timeout, self.call_until_checked(to, call, request)).await;
        let reply = reply.unwrap_or_else(|_| Err(CallError("no answer in time".into())));
        // The cause may come from the peer. As a string, it is escaped in the log.
        reply.inspect_err(|error| debug!(peer = %to, call = call.kind(), error = error.0, "a call failed"))
    }

    /// Whether the transport has just failed to carry a call to `node`.
    pub fn call_failed(&self, node: &NodeId) -> bool {
        let failed_at = self.peers.lock().get(node).and_then(|peer| peer.failed_at);
        failed_at.is_some_and(|at| self.now().since(at) < FAILURE_COUNTS_FOR)
    }

    async fn call_until_checked(&self, to: NodeId, call: &Call, mut request: Vec<u8>) -> Result<Reply, CallError> {
        for _ in 0..TRIES {
            match self.call_once(to, call, request).await? {
                Reply::Retry => request = self.wrap(&to, call, Readers::AtLedgerLevel),
                Reply::Failed(cause) => return Err(CallError(cause)),
                reply => return Ok(reply),
            }
        }
        Err(CallError("the histories could not be compared".into()))
    }

    async fn call_once(&self, to: NodeId, call: &Call, request: Vec<u8>) -> Result<Reply, CallError> {
        if self.replica.is_halted() {
            return Err(CallError(HALTED.into()));
        }

        let may_be_large = matches!(call, Call::Watch { .. } | Call::CompareHistory(_) | Call::Download(_));
        let stream =
            if may_be_large || request.len() > LARGEST_SHARED { CallStream::Apart } else { CallStream::Shared };
        let reply = self.transport.call(to, request, stream).await;
        let reply = reply.inspect_err(|_| self.peers.lock().entry(to).or_default().failed_at = Some(self.now()))?;

        match self.check_envelope(to, &reply).map_err(|error| CallError(error.to_string()))? {
            (report @ Reply::History(_), _) => Ok(report),
            (Reply::Forked, _) | (_, HistoryCheck::Forked) => {
                self.note_fork(to);
                Err(CallError("its ledger has another history".into()))
            }
            // Whoever replies has checked the tip that came with the call.
            (reply, HistoryCheck::Passed | HistoryCheck::Pending) => Ok(reply),
        }
    }
}
