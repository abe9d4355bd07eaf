//! Bounds the number and the age of the connections that unauthenticated peers can hold open.
//!
//! When it is full it drops the oldest, so that a flood of idle connections cannot keep a member out.

use std::collections::VecDeque;
use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;
use tracing::debug;

const AT_ONCE: usize = 256;
const TIMEOUT: Duration = Duration::from_secs(20);

pub(crate) struct Handshakes {
    /// For the log.
    protocol: &'static str,
    /// The oldest first.
    open: VecDeque<Handshake>,
}

struct Handshake {
    address: SocketAddr,
    task: AbortOnDropHandle<()>,
}

impl Handshakes {
    pub fn new(protocol: &'static str) -> Self {
        Self { protocol, open: VecDeque::new() }
    }

    pub fn start(&mut self, address: SocketAddr, handshake: impl Future<Output = io::Result<()>> + Send + 'static) {
        self.abort_oldest_if_at(AT_ONCE);

        let protocol = self.protocol;
        let task = tokio::spawn(async move {
            if let Err(error) = timeout(TIMEOUT, handshake).await.unwrap_or_else(|late| Err(late.into())) {
                debug!(%address, protocol, error = error.to_string(), "an incoming handshake failed");
            }
        });
        self.open.push_back(Handshake { address, task: AbortOnDropHandle::new(task) });
    }

    /// Ends the oldest until fewer than `capacity` are left, and returns once their sockets are closed.
    pub async fn make_room(&mut self, capacity: usize) {
        while let Some(oldest) = self.abort_oldest_if_at(capacity) {
            // It was aborted, so its result says nothing.
            drop(oldest.task.await);
        }
    }

    pub fn is_busy(&self) -> bool {
        self.open.iter().filter(|handshake| !handshake.task.is_finished()).count() > AT_ONCE / 4
    }

    fn abort_oldest_if_at(&mut self, capacity: usize) -> Option<Handshake> {
        self.open.retain(|handshake| !handshake.task.is_finished());
        if self.open.len() < capacity {
            return None;
        }

        let oldest = self.open.pop_front()?;
        oldest.task.abort();
        debug!(address = %oldest.address, protocol = self.protocol, "too many handshakes are open; dropped the oldest");
        Some(oldest)
    }
}
