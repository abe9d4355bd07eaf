//! The system's notices of sleep, as the simulation gives them.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use tokio::sync::mpsc;

use crate::edges::{Power, SleepNotice, SleepNotices};

/// One process's subscription.
#[derive(Clone)]
pub struct SimPower(Arc<Shared>);

struct Shared {
    gives_notice: bool,
    sender: mpsc::Sender<SleepNotice>,
    receiver: tokio::sync::Mutex<mpsc::Receiver<SleepNotice>>,
    is_delayed: AtomicBool,
}

impl SimPower {
    pub fn new(gives_notice: bool) -> Self {
        let (sender, receiver) = mpsc::channel(16);
        Self(Arc::new(Shared { gives_notice, sender, receiver: receiver.into(), is_delayed: AtomicBool::new(false) }))
    }

    pub fn tell(&self, notice: SleepNotice) {
        let _full_if_nobody_listens = self.0.sender.try_send(notice);
    }

    pub fn is_delayed(&self) -> bool {
        self.0.is_delayed.load(Ordering::SeqCst)
    }
}

#[async_trait]
impl Power for SimPower {
    async fn subscribe(&self) -> io::Result<Box<dyn SleepNotices>> {
        if !self.0.gives_notice {
            return Err(io::Error::other("this machine has no logind"));
        }
        // The system keeps no notice for a later subscriber.
        let mut earlier = self.0.receiver.lock().await;
        while earlier.try_recv().is_ok() {}

        self.delay_next_sleep().await?;
        Ok(Box::new(self.clone()))
    }
}

#[async_trait]
impl SleepNotices for SimPower {
    async fn next(&self) -> Option<SleepNotice> {
        self.0.receiver.lock().await.recv().await
    }

    fn allow_sleep(&self) {
        self.0.is_delayed.store(false, Ordering::SeqCst);
    }

    async fn delay_next_sleep(&self) -> io::Result<()> {
        self.0.is_delayed.store(true, Ordering::SeqCst);
        Ok(())
    }
}
