//! Many small calls on one gRPC stream, `Peer.Talk`, which spares each its own headers, task and packet.
//!
//! A reply repeats the id of its call, so replies may come in any order. When the stream ends, every call on it fails.

use std::collections::HashMap;
use std::sync::Arc;

use futures_util::{Stream, StreamExt, stream};
use mesh_proto::peer_client::PeerClient;
use mesh_proto::{Envelope, Turn};
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use tonic::transport::Channel;
use tonic::{Code, Status, Streaming};

/// Calls beyond this many wait for room, at both ends.
const IN_FLIGHT: usize = 1_024;

type Reply = Result<Vec<u8>, Status>;

/// The calling end. The stream closes when this is dropped.
pub(crate) struct Multiplexer {
    outbox: mpsc::Sender<Turn>,
    calls: Arc<Mutex<Calls>>,
}

#[derive(Default)]
struct Calls {
    last_id: u64,
    waiting: HashMap<u64, oneshot::Sender<Reply>>,
    /// Why the stream ended, once it has.
    ended: Option<Status>,
}

/// Forgets a call when its caller returns or gives up.
struct WaitingCall<'a> {
    calls: &'a Mutex<Calls>,
    id: u64,
}

impl Drop for WaitingCall<'_> {
    fn drop(&mut self) {
        self.calls.lock().waiting.remove(&self.id);
    }
}

impl Multiplexer {
    /// The future drives the stream, and must run for as long as calls are made.
    pub fn open(client: PeerClient<Channel>) -> (Self, impl Future<Output = ()>) {
        let (outbox, queued) = mpsc::channel(IN_FLIGHT);
        let calls = Arc::<Mutex<Calls>>::default();
        (Self { outbox, calls: calls.clone() }, drive(client, queued, calls))
    }

    pub async fn call(&self, envelope: Envelope) -> Reply {
        let (caller, reply) = oneshot::channel();
        let waiting = self.register(caller)?;

        let turn = Turn { id: waiting.id, envelope: Some(envelope), ..Turn::default() };
        self.outbox.send(turn).await.map_err(|_| closed())?;
        reply.await.map_err(|_| closed())?
    }

    fn register(&self, caller: oneshot::Sender<Reply>) -> Result<WaitingCall<'_>, Status> {
        let mut calls = self.calls.lock();
        if let Some(cause) = &calls.ended {
            return Err(cause.clone());
        }
        calls.last_id += 1;
        let id = calls.last_id;
        calls.waiting.insert(id, caller);
        Ok(WaitingCall { calls: &self.calls, id })
    }
}

async fn drive(client: PeerClient<Channel>, queued: mpsc::Receiver<Turn>, calls: Arc<Mutex<Calls>>) {
    let cause = exchange(client, queued, &calls).await.err().unwrap_or_else(closed);

    let mut calls = calls.lock();
    for (_, caller) in calls.waiting.drain() {
        deliver(caller, Err(cause.clone()));
    }
    calls.ended = Some(cause);
}

async fn exchange(
    mut client: PeerClient<Channel>,
    mut queued: mpsc::Receiver<Turn>,
    calls: &Mutex<Calls>,
) -> Result<(), Status> {
    let outgoing = stream::poll_fn(move |context| queued.poll_recv(context));
    let mut replies = client.talk(outgoing).await?.into_inner();

    while let Some(Turn { id, envelope, failure }) = replies.message().await? {
        let caller = calls.lock().waiting.remove(&id);
        if let Some(caller) = caller {
            deliver(caller, envelope.map(|reply| reply.body).ok_or_else(|| Status::failed_precondition(failure)));
        }
    }
    Ok(())
}

fn deliver(caller: oneshot::Sender<Reply>, reply: Reply) {
    // This fails only if the caller has just given up, and then nobody needs the reply.
    drop(caller.send(reply));
}

fn closed() -> Status {
    Status::unavailable("the connection closed")
}

/// The answering end. A call that merely failed leaves the stream open, and a refusal of the caller ends it.
pub(crate) fn serve<F: Future<Output = Result<Envelope, Status>>>(
    calls: Streaming<Turn>,
    answer: impl Fn(Envelope) -> F,
) -> impl Stream<Item = Result<Turn, Status>> {
    let replies = calls.map(move |call| {
        let started = call.map(|call| (call.id, answer(call.envelope.unwrap_or_default())));
        async move {
            let (id, answering) = started?;
            match answering.await {
                Ok(reply) => Ok(Turn { id, envelope: Some(reply), ..Turn::default() }),
                Err(failed) if failed.code() == Code::FailedPrecondition => {
                    Ok(Turn { id, envelope: None, failure: failed.message().into() })
                }
                Err(refused) => Err(refused),
            }
        }
    });
    replies.buffer_unordered(IN_FLIGHT)
}
