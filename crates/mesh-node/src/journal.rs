//! This node's history: the ledger's events and its own, in the order in which it learnt of them.
//!
//! Each of the ledger's events is copied once, and a gap is itself recorded. An event that a local session must be told
//! goes to its inbox in the same step.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use mesh_core::event::Event;
use mesh_core::ids::MeshId;
use mesh_core::ledger::Ledger;
use mesh_core::text::{count, printable};
use mesh_core::time::WallTime;
use mesh_ledger::{Table, Write};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::changes::{Changes, Topic};
use crate::edges::Clock;
use crate::inbox::Inbox;
use crate::records::Records;
use crate::store::Store;
use crate::views::Views;

const KEPT_ON_DISK: u64 = 20_000;
const KEPT_IN_MEMORY: usize = 2_048;
const CURSOR: &str = "journal_cursor";
const EVENTS_MISSED: &str = "events_missed";

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Line {
    pub event: Arc<Event>,
    /// The name that its session's node had.
    pub node: Option<String>,
    /// By this node's clock, since others' may be a day out.
    pub noted: WallTime,
}

/// Some lines, and the number of the line after them.
pub(crate) struct Excerpt {
    pub lines: Vec<Line>,
    pub next: u64,
}

pub(crate) struct Journal {
    state: Mutex<State>,
    store: Arc<Store>,
    clock: Arc<dyn Clock>,
    changes: Arc<Changes>,
    records: Arc<Records>,
    inbox: Arc<Inbox>,
}

struct State {
    next: u64,
    recent: VecDeque<Line>,
    /// Which ledger is being copied, and how many of its events have been.
    cursor: Option<(MeshId, u64)>,
}

impl Journal {
    pub fn load(
        store: &Arc<Store>,
        clock: &Arc<dyn Clock>,
        changes: &Arc<Changes>,
        records: &Arc<Records>,
        inbox: &Arc<Inbox>,
    ) -> Result<Self> {
        let mut is_last = true;
        let last = store.numbered::<Line>(Table::Events, |_, _| std::mem::take(&mut is_last))?;
        let next = last.last().map_or(0, |(number, _)| number + 1);
        Ok(Self {
            state: Mutex::new(State { next, recent: VecDeque::new(), cursor: store.meta(CURSOR)? }),
            store: store.clone(),
            clock: clock.clone(),
            changes: changes.clone(),
            records: records.clone(),
            inbox: inbox.clone(),
        })
    }

    /// Records an event of this node's own. `ledger` gives the name of its session's node.
    pub fn record(&self, event: Event, ledger: &Ledger) {
        let line = self.line_in(ledger, Arc::new(event));
        self.tell(&line.event);
        self.append(line);
    }

    /// Records what happened to a node, and logs it. The log goes into bug reports, so `text` must quote no user.
    pub fn record_and_log(&self, kind: &str, text: String) {
        tracing::info!("{}", printable(&text));
        self.append(self.line(Event::new(self.clock.wall_time(), kind, text)));
    }

    /// The event that stands for `missed` others.
    pub fn gap(&self, missed: u64) -> Event {
        let text = format!("{} passed unseen", count(missed as usize, "event"));
        Event::new(self.clock.wall_time(), EVENTS_MISSED, text)
    }

    /// The write that goes with a new ledger, whose events are counted anew even if its mesh has the same name.
    pub fn erase_cursor() -> Write {
        Write::Delete(Table::Meta, CURSOR.into())
    }

    /// To be called once [`Self::erase_cursor`] is stored.
    pub fn forget_cursor(&self) {
        self.state.lock().cursor = None;
    }

    /// What happened in a mesh before this node joined it is not its history.
    pub fn begin_with(&self, ledger: &Ledger) {
        let mut state = self.state.lock();
        if state.cursor.is_none_or(|(mesh, _)| mesh != ledger.mesh()) {
            let cursor = (ledger.mesh(), if ledger.applied() == 0 { 0 } else { ledger.event_count() });
            state.cursor = Some(cursor);
            self.store.stage([Write::meta(CURSOR, &cursor)]);
        }
    }

    /// Copies the ledger's new events.
    pub fn copy_from(&self, ledger: &Ledger) {
        let mut state = self.state.lock();
        let is_behind = |(mesh, copied): &(MeshId, u64)| *mesh == ledger.mesh() && *copied < ledger.event_count();
        let Some((mesh, copied)) = state.cursor.filter(is_behind) else { return };

        let (missed, events) = ledger.events_after(copied);
        let mut writes = Vec::new();
        if missed > 0 {
            writes.extend(state.append(self.line(self.gap(missed))));
        }
        for event in events {
            self.tell(event);
            writes.extend(state.append(self.line_in(ledger, event.clone())));
        }

        let cursor = (mesh, ledger.event_count());
        state.cursor = Some(cursor);
        writes.push(Write::meta(CURSOR, &cursor));
        self.store.stage(writes);
        self.changes.publish(Topic::Journal);
    }

    /// The lines that were noted within `span`.
    pub async fn history(&self, span: Duration, views: &Views) -> Result<Excerpt> {
        let next = self.state.lock().next;
        self.store.flush().await?;
        let now = self.clock.wall_time();
        let read = || self.store.numbered::<Line>(Table::Events, |_, line| now.since(line.noted) < span);
        let stored = views.answer(read).await??;

        let mut lines = Vec::new();
        if let Some((number, first)) = stored.first()
            && *number > 0
            && number + KEPT_ON_DISK <= next
        {
            lines.push(self.line(Event::new(first.noted, EVENTS_MISSED, "earlier events are no longer kept".into())));
        }
        lines.extend(stored.into_iter().filter(|(number, _)| *number < next).map(|(_, line)| line));
        Ok(Excerpt { lines, next })
    }

    /// The lines from number `from` on, if there are any. A reader that fell behind is told so.
    pub fn since(&self, from: u64) -> Option<Excerpt> {
        let state = self.state.lock();
        let wanted = state.next.checked_sub(from).filter(|wanted| *wanted > 0)?;
        let kept = wanted.min(state.recent.len() as u64);

        let mut lines = Vec::new();
        if wanted > kept {
            lines.push(self.line(self.gap(wanted - kept)));
        }
        lines.extend(state.recent.range(state.recent.len() - kept as usize..).cloned());
        Some(Excerpt { lines, next: state.next })
    }

    fn append(&self, line: Line) {
        let writes = self.state.lock().append(line);
        self.store.stage(writes);
        self.changes.publish(Topic::Journal);
    }

    fn tell(&self, event: &Event) {
        if let Some(session) = &event.session
            && event.tell
            && session.node == self.records.me()
        {
            self.inbox.notify(session, &event.text);
        }
    }

    fn line(&self, event: Event) -> Line {
        Line { event: Arc::new(event), node: None, noted: self.clock.wall_time() }
    }

    fn line_in(&self, ledger: &Ledger, event: Arc<Event>) -> Line {
        let node = event.session.as_ref().map(|session| ledger.node_name(&session.node));
        Line { event, node, noted: self.clock.wall_time() }
    }
}

impl State {
    /// Returns the writes that store it.
    fn append(&mut self, line: Line) -> Vec<Write> {
        let mut writes = vec![Write::numbered(Table::Events, self.next, &line)];
        writes.extend(self.next.checked_sub(KEPT_ON_DISK).map(|last| Write::DeleteRange(Table::Events, 0, last)));
        if self.recent.len() == KEPT_IN_MEMORY {
            self.recent.pop_front();
        }
        self.recent.push_back(line);
        self.next += 1;
        writes
    }
}
