//! The sending end of a streamed answer. A slow reader holds up only its own task.

use mesh_core::problem::Problem;
use tokio::sync::mpsc;

use crate::Result;

const BUFFERED: usize = 4;

pub(crate) struct ReplyStream<T>(mpsc::Sender<Result<T>>);

impl<T> ReplyStream<T> {
    pub fn new() -> (Self, mpsc::Receiver<Result<T>>) {
        let (sender, receiver) = mpsc::channel(BUFFERED);
        (Self(sender), receiver)
    }

    pub async fn send(&self, reply: T) {
        self.deliver(Ok(reply)).await;
    }

    pub async fn fail(&self, problem: Problem) {
        self.deliver(Err(problem)).await;
    }

    /// Returns once the reader has hung up.
    pub async fn closed(&self) {
        self.0.closed().await;
    }

    async fn deliver(&self, item: Result<T>) {
        if self.0.send(item).await.is_err() {
            tracing::debug!("a reply was not sent, as its client has hung up");
        }
    }
}

impl<T> Clone for ReplyStream<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}
