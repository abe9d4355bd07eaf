//! Bounds what unauthenticated peers can hold open.

use std::collections::VecDeque;
use std::time::Duration;

use tokio_util::task::AbortOnDropHandle;

const AT_ONCE: usize = 256;
const LONGEST: Duration = Duration::from_secs(20);

/// When full it drops the oldest, so that a flood of idle connections cannot keep a member out.
#[derive(Default)]
pub(crate) struct Handshakes(VecDeque<AbortOnDropHandle<()>>);

impl Handshakes {
    pub fn start(&mut self, handshake: impl Future<Output = std::io::Result<()>> + Send + 'static) {
        self.0.retain(|task| !task.is_finished());
        if self.0.len() == AT_ONCE {
            self.0.pop_front();
        }
        let bounded = async move { drop(tokio::time::timeout(LONGEST, handshake).await) };
        self.0.push_back(AbortOnDropHandle::new(tokio::spawn(bounded)));
    }

    /// Ends the oldest until fewer than `capacity` are left, and returns once their sockets are closed.
    pub async fn make_room(&mut self, capacity: usize) {
        self.0.retain(|task| !task.is_finished());
        while self.0.len() >= capacity
            && let Some(oldest) = self.0.pop_front()
        {
            oldest.abort();
            drop(oldest.await);
        }
    }

    pub fn is_busy(&self) -> bool {
        self.0.iter().filter(|task| !task.is_finished()).count() > AT_ONCE / 4
    }
}
