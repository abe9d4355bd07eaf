//! What keeps sessions going when nobody watches: duties, nudges, and the record of how time was spent.

mod command;
mod duties;
mod firing;
mod history;
mod installed;
mod night;
mod nudging;
mod sessions;
mod tmux;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use mesh_core::bulletin::{Notice, Record};
use mesh_core::event::Event;
use mesh_core::session::Name;
use mesh_core::time::Moment;
use parking_lot::Mutex;

pub use self::tmux::Pane;
use crate::Result;
use crate::node::Node;
use crate::store::Store;

const EVERY: Duration = Duration::from_millis(500);
const ROUNDS_PER_TIDYING: u64 = 6;
/// Long enough for a machine that slept through a weekend to learn what happened.
const HISTORY_KEPT_FOR: Duration = Duration::from_secs(3 * 86_400);
const NOTICES_KEPT: usize = 1_000;
const SPANS_KEPT: usize = 10_000;

pub struct Watchdog {
    /// By the key of the duty's record.
    duties: Mutex<BTreeMap<String, duties::Kept>>,
    /// Who last pushed each of this node's sessions, and when.
    pushed: Mutex<BTreeMap<Name, (String, Moment)>>,
    /// Held while anything is typed, so that two nudges never mix.
    typing: tokio::sync::Mutex<()>,
    commands: command::Running,
}

impl Watchdog {
    pub fn load(store: &Store) -> Result<Self> {
        let duties = store.shelf(duties::SHELF)?.into();
        Ok(Self {
            duties,
            pushed: Mutex::default(),
            typing: tokio::sync::Mutex::default(),
            commands: Default::default(),
        })
    }
}

impl Node {
    /// Enters an event in every node's history.
    fn broadcast(&self, event: Event) {
        self.records.put(Record::Notice(Notice { id: rand::random(), event, refusal: None }));
    }

    fn forget_old_history(&self) {
        let (me, now) = (self.records.me(), mesh_os::wall_time());
        let spent = |mut dated: Vec<(_, String)>, kept: usize| {
            dated.sort_by(|a, b| b.cmp(a));
            let is_spent =
                move |(position, (at, _)): &(usize, (_, _))| *position >= kept || now.since(*at) > HISTORY_KEPT_FOR;
            dated.into_iter().enumerate().filter(is_spent).map(|(_, (_, key))| key)
        };
        let keys: Vec<_> = {
            let bulletin = self.records.bulletin();
            let notices = bulletin
                .notices()
                .filter(|(node, _)| *node == me)
                .map(|(_, notice)| (notice.event.at, Notice::key(notice.id)));
            let spans = bulletin.spans().filter(|(node, _)| *node == me).map(|(_, span)| (span.end, span.key()));
            spent(notices.collect(), NOTICES_KEPT).chain(spent(spans.collect(), SPANS_KEPT)).collect()
        };
        keys.iter().for_each(|key| self.records.set(key, None));
    }
}

pub async fn keep(node: Arc<Node>) {
    // Whoever waited for these went with the last process.
    let asked: Vec<_> = node.records.bulletin().nudges().map(|(_, nudge)| nudge.key()).collect();
    asked.iter().for_each(|key| node.records.set(key, None));
    node.settle().await;
    for round in 0_u64.. {
        node.review_sessions();
        node.keep_duties().await;
        if round.is_multiple_of(ROUNDS_PER_TIDYING) {
            node.look_for_installed_hooks().await;
        }
        if round.is_multiple_of(ROUNDS_PER_TIDYING * 20) {
            node.forget_old_history();
        }
        crate::clock::next_round(EVERY).await;
    }
}
