//! Runs everything that is not a node, in true time: clients, faults and the operator.
//!
//! They outlive the nodes' runtimes, and they start and drop those, which tokio allows to no task of its own.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::task::{Context, Wake, Waker};

use futures_util::future::LocalBoxFuture;
use parking_lot::Mutex;
use tokio::sync::oneshot;

#[derive(Default)]
pub struct Executor {
    /// In milliseconds.
    now: Cell<u64>,
    timers: RefCell<BTreeMap<u64, Vec<oneshot::Sender<()>>>>,
    last_id: Cell<u64>,
    tasks: RefCell<BTreeMap<u64, Task>>,
    /// Tasks run in the order of their ids, not of their waking. A runtime that is dropped wakes them in an order that
    /// depends on every other thread, and a seed would not replay.
    woken: Arc<Mutex<BTreeSet<u64>>>,
}

struct Task {
    future: LocalBoxFuture<'static, ()>,
    waker: Waker,
}

struct TaskWaker {
    id: u64,
    woken: Arc<Mutex<BTreeSet<u64>>>,
}

impl Wake for TaskWaker {
    fn wake(self: Arc<Self>) {
        self.woken.lock().insert(self.id);
    }
}

impl Executor {
    pub fn now(&self) -> u64 {
        self.now.get()
    }

    pub fn spawn(&self, future: impl Future<Output = ()> + 'static) {
        self.last_id.update(|id| id + 1);
        let id = self.last_id.get();
        let waker = Waker::from(Arc::new(TaskWaker { id, woken: self.woken.clone() }));
        waker.wake_by_ref();
        self.tasks.borrow_mut().insert(id, Task { future: Box::pin(future), waker });
    }

    /// Even a sleep of no length lets the machines take one step.
    pub async fn sleep(&self, milliseconds: u64) {
        let (ring, rung) = oneshot::channel();
        self.timers.borrow_mut().entry(self.now() + milliseconds).or_default().push(ring);
        rung.await.expect("timers outlive tasks");
    }

    /// Moves the time to `now`, and runs every task until none can go on.
    pub fn run_at(&self, now: u64) {
        self.now.set(now);
        while let Some(due) = self.timers.borrow_mut().first_entry().filter(|first| *first.key() <= now) {
            for ring in due.remove() {
                let _sleeper_may_be_gone = ring.send(());
            }
        }

        while let Some(id) = self.next_woken() {
            // It is taken out while it runs, since it may spawn others.
            let Some(mut task) = self.tasks.borrow_mut().remove(&id) else { continue };
            if task.future.as_mut().poll(&mut Context::from_waker(&task.waker)).is_pending() {
                self.tasks.borrow_mut().insert(id, task);
            }
        }
    }

    fn next_woken(&self) -> Option<u64> {
        self.woken.lock().pop_first()
    }

    /// Drops every task. They refer to the world that owns this, which would otherwise never be freed.
    pub fn clear(&self) {
        drop(self.tasks.take());
    }
}
