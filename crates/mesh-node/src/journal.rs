//! This node's history: the ledger's events and its own, in the order in which it learnt of them.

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
use tokio::sync::watch;

use crate::Result;
use crate::store::Store;

const KEPT_ON_DISK: u64 = 20_000;
const KEPT_IN_MEMORY: usize = 2_048;
const CURSOR: &str = "journal_cursor";

#[derive(Clone, Serialize, Deserialize)]
pub struct Line {
    pub event: Arc<Event>,
    /// The name that its session's node had.
    pub node: Option<String>,
    /// By this node's clock, since others' may be a day out.
    pub noted: WallTime,
}

struct State {
    next: u64,
    recent: VecDeque<Line>,
    /// How many of which ledger's events have been copied.
    cursor: Option<(MeshId, u64)>,
}

pub struct Journal {
    state: Mutex<State>,
    store: Arc<Store>,
    /// Wakes whoever waits for anything on this node to change.
    pub changed: watch::Sender<()>,
}

impl Journal {
    pub fn load(store: Arc<Store>) -> Result<Self> {
        let mut first = true;
        let last = store.disk.numbered::<Line>(Table::Events, |_, _| std::mem::take(&mut first));
        let next = last.map_err(|error| store.unreadable(error))?.last().map_or(0, |(number, _)| number + 1);
        let state = State { next, recent: VecDeque::new(), cursor: store.meta(CURSOR)? };
        Ok(Self { state: state.into(), store, changed: watch::Sender::new(()) })
    }

    pub fn record(&self, event: Event, node: Option<String>) {
        if event.repo.is_empty() {
            tracing::info!("{}", printable(&event.text));
        }
        let writes = self.state.lock().append(Arc::new(event), node);
        self.store.stage(writes);
        self.changed.send_replace(());
    }

    /// The write that goes with a new ledger, whose events are counted anew even if its mesh has the same name.
    pub fn erase_cursor() -> Write {
        Write::Delete(Table::Meta, CURSOR.into())
    }

    pub fn forget_cursor(&self) {
        self.state.lock().cursor = None;
    }

    /// What happened in a mesh before this node joined it is not its history.
    pub fn begin_with(&self, ledger: &Ledger) {
        let mut state = self.state.lock();
        if state.cursor.is_none_or(|(mesh, _)| mesh != ledger.mesh()) {
            state.cursor = Some((ledger.mesh(), if ledger.applied() == 0 { 0 } else { ledger.event_count() }));
            self.store.stage(state.cursor.iter().map(|cursor| Write::meta(CURSOR, cursor)));
        }
    }

    /// Copies the ledger's new events, and returns those that a session must be told.
    pub fn copy_from(&self, ledger: &Ledger) -> Vec<Arc<Event>> {
        let mut state = self.state.lock();
        let is_behind = |(mesh, known): &(MeshId, u64)| *mesh == ledger.mesh() && *known < ledger.event_count();
        let Some((mesh, known)) = state.cursor.filter(is_behind) else { return Vec::new() };
        let (missed, events) = ledger.events_after(known);
        let (mut writes, mut told) = (Vec::new(), Vec::new());
        if missed > 0 {
            writes.extend(state.append(gap(missed), None));
        }
        for event in events {
            writes.extend(
                state.append(event.clone(), event.session.as_ref().map(|session| ledger.node_name(&session.node))),
            );
            told.extend(event.tell.then(|| event.clone()));
        }
        state.cursor = Some((mesh, ledger.event_count()));
        writes.push(Write::meta(CURSOR, &(mesh, ledger.event_count())));
        self.store.stage(writes);
        told
    }

    /// The lines noted within `span`, and the number of the line after them.
    pub async fn history(&self, span: Duration) -> Result<(Vec<Line>, u64)> {
        let next = self.state.lock().next;
        self.store.commit(Vec::new()).await?;
        let now = mesh_os::wall_time();
        let lines = self.store.disk.numbered::<Line>(Table::Events, |_, line| now.since(line.noted) < span);
        let lines = lines.map_err(|error| self.store.unreadable(error))?;
        let was_cut = lines.first().is_some_and(|(first, _)| *first > 0 && first + KEPT_ON_DISK <= next);
        let cut =
            was_cut.then(|| Event::new(lines[0].1.noted, "events_missed", "earlier events are no longer kept".into()));
        let kept = lines.into_iter().filter(|(number, _)| *number < next).map(|(_, line)| line);
        Ok((cut.map(|event| line(Arc::new(event), None)).into_iter().chain(kept).collect(), next))
    }

    /// The lines from number `from` on, which it moves past them. A reader that fell behind is told so.
    pub fn follow(&self, from: &mut u64) -> Vec<Line> {
        let state = self.state.lock();
        let wanted = state.next - std::mem::replace(from, state.next);
        let kept = wanted.min(state.recent.len() as u64);
        let missed = (wanted > kept).then(|| line(gap(wanted - kept), None));
        missed.into_iter().chain(state.recent.range(state.recent.len() - kept as usize..).cloned()).collect()
    }
}

impl State {
    fn append(&mut self, event: Arc<Event>, node: Option<String>) -> Vec<Write> {
        let line = line(event, node);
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

fn line(event: Arc<Event>, node: Option<String>) -> Line {
    Line { event, node, noted: mesh_os::wall_time() }
}

fn gap(missed: u64) -> Arc<Event> {
    let text = format!("{} passed unseen", count(missed as usize, "event"));
    Arc::new(Event::new(mesh_os::wall_time(), "events_missed", text))
}
