//! Runs everything that is not a node, in true time: clients, faults and the operator.
//!
//! They outlive the nodes' runtimes, and they start and drop those, which tokio allows to no task of its own.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, Wake, Waker};

use futures_util::StreamExt;
use futures_util::future::LocalBoxFuture;
use futures_util::stream::FuturesUnordered;
use tokio::sync::oneshot;

type Task = LocalBoxFuture<'static, ()>;

#[derive(Default)]
pub struct Executor {
    /// In milliseconds.
    now: Cell<u64>,
    timers: RefCell<BTreeMap<u64, Vec<oneshot::Sender<()>>>>,
    spawned: RefCell<Vec<Task>>,
    running: RefCell<FuturesUnordered<Task>>,
    woken: Arc<Woken>,
}

#[derive(Default)]
struct Woken(AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Relaxed);
    }
}

impl Executor {
    pub fn now(&self) -> u64 {
        self.now.get()
    }

    pub fn spawn(&self, task: impl Future<Output = ()> + 'static) {
        self.spawned.borrow_mut().push(Box::pin(task));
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

        let waker = Waker::from(self.woken.clone());
        let mut context = Context::from_waker(&waker);
        let mut running = self.running.borrow_mut();
        while self.woken.0.swap(false, Relaxed) || !self.spawned.borrow().is_empty() {
            running.extend(self.spawned.take());
            while running.poll_next_unpin(&mut context) == Poll::Ready(Some(())) {}
        }
    }

    /// Drops every task. They refer to the world that owns this, which would otherwise never be freed.
    pub fn clear(&self) {
        drop(self.running.take());
        drop(self.spawned.take());
    }
}
