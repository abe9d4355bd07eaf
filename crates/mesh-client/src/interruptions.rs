//! Catching the signals that would end this process, so that it can tidy up first.

use std::io;
use std::task::Poll;
use std::time::Duration;

use tokio::runtime::Runtime;
use tokio::signal::unix::{Signal, SignalKind, signal};

pub(crate) struct Interruptions {
    signals: Vec<Signal>,
    has_come: bool,
}

impl Interruptions {
    /// From now on, and for good, these signals no longer end the process. They still end its children.
    pub fn catch(runtime: &Runtime) -> io::Result<Self> {
        let _inside = runtime.enter();
        let kinds = [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup(), SignalKind::quit()];
        Ok(Self { signals: kinds.into_iter().map(signal).collect::<io::Result<_>>()?, has_come: false })
    }

    /// Returns once one has come.
    pub async fn wait(&mut self) {
        std::future::poll_fn(|context| {
            self.has_come |= self.signals.iter_mut().any(|signal| signal.poll_recv(context).is_ready());
            if self.has_come { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
    }

    pub fn has_come(&mut self, runtime: &Runtime) -> bool {
        // Waiting lets the runtime collect the signals that have arrived.
        runtime.block_on(async { tokio::time::timeout(Duration::from_millis(1), self.wait()).await.is_ok() })
    }
}
