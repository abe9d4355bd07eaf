//! Many calls on one gRPC stream, which spares each its own headers, task and packet.

use std::collections::HashMap;
use std::sync::Arc;

use futures_util::{Stream, StreamExt};
use mesh_proto::peer_client::PeerClient;
use mesh_proto::{Envelope, Turn};
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use tonic::transport::Channel;
use tonic::{Code, Status, Streaming};

/// Calls beyond this many wait for room, at both ends.
const AT_ONCE: usize = 1_024;

type Answer = Result<Vec<u8>, Status>;

#[derive(Default)]
struct Callers {
    last: u64,
    waiting: HashMap<u64, oneshot::Sender<Answer>>,
    ended: Option<Status>,
}

/// The calling end. The stream closes when this is dropped.
pub(crate) struct Talk {
    outbox: mpsc::Sender<Turn>,
    callers: Arc<Mutex<Callers>>,
}

/// Forgets a call whose caller has given up.
struct Place<'a>(&'a Talk, u64);

impl Drop for Place<'_> {
    fn drop(&mut self) {
        self.0.callers.lock().waiting.remove(&self.1);
    }
}

impl Talk {
    /// The future carries the calls, and must run for as long as any is made.
    pub fn open(mut peer: PeerClient<Channel>) -> (Self, impl Future<Output = ()>) {
        let ((outbox, mut queued), callers) = (mpsc::channel(AT_ONCE), Arc::<Mutex<Callers>>::default());
        let talk = Self { outbox, callers: callers.clone() };
        let carrying = async move {
            let listening = async {
                let calls = futures_util::stream::poll_fn(move |context| queued.poll_recv(context));
                let mut answers = peer.talk(calls).await?.into_inner();
                while let Some(Turn { id, envelope, failure }) = answers.message().await? {
                    let answer = envelope.map(|reply| reply.body).ok_or_else(|| Status::failed_precondition(failure));
                    callers.lock().waiting.remove(&id).map(|caller| caller.send(answer));
                }
                Ok(())
            };
            let ended = listening.await.err().unwrap_or_else(closed);
            let mut callers = callers.lock();
            callers.waiting.drain().for_each(|(_, caller)| drop(caller.send(Err(ended.clone()))));
            callers.ended = Some(ended);
        };
        (talk, carrying)
    }

    pub async fn call(&self, envelope: Envelope) -> Answer {
        let (caller, answer) = oneshot::channel();
        let place = {
            let mut callers = self.callers.lock();
            callers.ended.clone().map_or(Ok(()), Err)?;
            callers.last += 1;
            let id = callers.last;
            callers.waiting.insert(id, caller);
            Place(self, id)
        };
        self.outbox
            .send(Turn { id: place.1, envelope: Some(envelope), ..Turn::default() })
            .await
            .map_err(|_| closed())?;
        answer.await.map_err(|_| closed())?
    }
}

fn closed() -> Status {
    Status::unavailable("the connection closed")
}

/// The answering end. A call that merely failed leaves the stream open.
pub(crate) fn answers<F: Future<Output = Result<Envelope, Status>>>(
    calls: Streaming<Turn>,
    answer: impl Fn(Envelope) -> F,
) -> impl Stream<Item = Result<Turn, Status>> {
    let turns = calls.map(move |call| {
        let answering = call.map(|Turn { id, envelope, .. }| (id, answer(envelope.unwrap_or_default())));
        async move {
            let (id, answering) = answering?;
            match answering.await {
                Ok(reply) => Ok(Turn { id, envelope: Some(reply), ..Turn::default() }),
                Err(failed) if failed.code() == Code::FailedPrecondition => {
                    Ok(Turn { id, envelope: None, failure: failed.message().into() })
                }
                Err(refused) => Err(refused),
            }
        }
    });
    turns.buffer_unordered(AT_ONCE)
}
