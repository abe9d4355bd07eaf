//! How a part hears that something has changed, without the part that changed it knowing who listens.
//!
//! A wake-up carries no data: whoever wakes reads the present state. So wake-ups can be merged, and none is queued.
//! Subscribe before reading, and no change is missed.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::select_all;
use tokio::sync::watch;
use tokio::time::timeout;

use crate::edges::Clock;

/// A part looks again after this long at the latest. That serves the deadlines that are hours away, such as inactivity.
const LONGEST_WAIT: Duration = Duration::from_secs(60);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Topic {
    /// The ledger, this node's leases, the leader, or whether this node takes part at all.
    Ledger,
    /// The ledger's list of members.
    Members,
    /// Whether a member is in reach and up to date, or the version that it runs.
    Peers,
    Settings,
    /// Advisory claims, or who waits for an exclusive one.
    Claims,
    Sessions,
    Footprints,
    /// A survey of a local checkout, or an edit in one.
    Checkouts,
    /// The reports of landers.
    Landings,
    Supervisors,
    /// Provisional numbers.
    Numbers,
    /// Messages on their way, receipts, or the room in an inbox.
    Mail,
    /// A message has been stored here.
    Inbox,
    /// Duties, or hooks that have gone.
    Duties,
    /// Notices, nudges and spans.
    Notices,
    /// Any record of this node's own.
    OwnRecords,
    Journal,
    /// The machine has slept or the node was frozen, while timers stood still. Every subscription includes it.
    Resumed,
}

impl Topic {
    const COUNT: usize = Self::Resumed as usize + 1;

    /// All that the board shows.
    pub const BOARD: &[Self] = &[
        Self::Ledger,
        Self::Peers,
        Self::Claims,
        Self::Sessions,
        Self::Footprints,
        Self::Checkouts,
        Self::Landings,
        Self::Supervisors,
        Self::Numbers,
        Self::Duties,
    ];
}

pub(crate) struct Changes {
    topics: [watch::Sender<()>; Topic::COUNT],
    clock: Arc<dyn Clock>,
}

impl Changes {
    pub fn new(clock: Arc<dyn Clock>) -> Self {
        Self { topics: std::array::from_fn(|_| watch::Sender::new(())), clock }
    }

    pub fn publish(&self, topic: Topic) {
        self.topics[topic as usize].send_replace(());
    }

    pub fn subscribe(self: &Arc<Self>, topics: &[Topic]) -> Subscription {
        let receivers = topics.iter().chain([&Topic::Resumed]).map(|topic| self.topics[*topic as usize].subscribe());
        Subscription { receivers: receivers.collect(), changes: self.clone() }
    }
}

pub(crate) struct Subscription {
    receivers: Vec<watch::Receiver<()>>,
    /// It keeps the senders alive, so a receiver never fails.
    changes: Arc<Changes>,
}

impl Subscription {
    /// Returns once any topic has been published since the last return.
    pub async fn changed(&mut self) {
        let waits = self.receivers.iter_mut().map(|receiver| Box::pin(receiver.changed()));
        select_all(waits).map(drop).await;
        self.mark_seen();
    }

    /// The same, or once `due` has passed.
    pub async fn changed_or_due(&mut self, due: Option<Duration>) {
        let wait = due.map_or(LONGEST_WAIT, |due| due.min(LONGEST_WAIT));
        let _either = timeout(wait, self.changed()).await;
    }

    /// The same, and then for the next multiple of `spacing`, so that a burst of changes causes one round of work.
    pub async fn next_round(&mut self, due: Option<Duration>, spacing: Duration) {
        if due != Some(Duration::ZERO) {
            self.changed_or_due(due).await;
        }
        self.changes.clock.next_tick(spacing).await;
        self.mark_seen();
    }

    /// Waits until `look` finds something.
    pub async fn until<T>(mut self, mut look: impl FnMut() -> Option<T>) -> T {
        loop {
            if let Some(found) = look() {
                return found;
            }
            self.changed().await;
        }
    }

    /// Waits at most `longest` for `condition`, and returns whether it came true.
    pub async fn within(self, longest: Duration, mut condition: impl FnMut() -> bool) -> bool {
        timeout(longest, self.until(|| condition().then_some(()))).await.is_ok()
    }

    fn mark_seen(&mut self) {
        self.receivers.iter_mut().for_each(watch::Receiver::mark_unchanged);
    }
}

/// For [`Subscription::next_round`]: `Some(ZERO)` asks for the very next round, whether or not anything changes.
pub(crate) fn next_round_if(is_needed: bool) -> Option<Duration> {
    is_needed.then_some(Duration::ZERO)
}

/// How long a request may wait, from its `wait_ms`. Zero means for ever.
pub(crate) fn longest_wait(wait_ms: u64) -> Duration {
    if wait_ms == 0 { Duration::MAX } else { Duration::from_millis(wait_ms) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::edges::SystemClock;

    fn changes() -> Arc<Changes> {
        Arc::new(Changes::new(Arc::new(SystemClock::start())))
    }

    #[test]
    fn a_subscriber_wakes_once_for_a_burst_on_its_topics_and_not_for_others() {
        let changes = changes();
        let mut subscription = changes.subscribe(&[Topic::Mail, Topic::Members]);

        changes.publish(Topic::Ledger);
        assert_eq!(subscription.changed().now_or_never(), None);

        [Topic::Mail, Topic::Members, Topic::Mail].into_iter().for_each(|topic| changes.publish(topic));
        assert_eq!(subscription.changed().now_or_never(), Some(()));
        assert_eq!(subscription.changed().now_or_never(), None);
    }

    #[test]
    fn everyone_wakes_after_a_pause() {
        let changes = changes();
        let mut subscription = changes.subscribe(&[Topic::Mail]);
        changes.publish(Topic::Resumed);
        assert_eq!(subscription.changed().now_or_never(), Some(()));
    }
}
