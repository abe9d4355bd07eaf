//! Serves the node's Unix socket within its share of the file descriptors.
//!
//! A connection with a call in progress is never closed. One that has made no call soon is. One that is merely between
//! calls stays until room is needed, since an older client takes a closed connection for a crash of the node.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use hyper::body::Incoming;
use hyper::server::conn::http2;
use hyper::service::{Service as _, service_fn};
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::{Semaphore, watch};
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tonic::service::Routes;

/// How long a new connection has to make its first call.
const FIRST_CALL_WITHIN: Duration = Duration::from_secs(10);
/// The same while others wait for room.
const FIRST_CALL_WITHIN_IF_FULL: Duration = Duration::from_secs(1);
/// How long a connection may rest between calls while others wait for room. Longer, so that the unused ones go first.
const REST_IF_FULL: Duration = Duration::from_secs(2);
/// How long a client has to hang up once it is asked to.
const GOODBYE: Duration = Duration::from_millis(100);
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(50);
const CALLS_PER_CONNECTION: u32 = 4_096;

/// What the socket knows about the sender of a request. Every request carries one as an extension.
#[derive(Clone)]
pub(super) struct Peer {
    /// The client's process id in the node's PID namespace, or zero if it has none there.
    pub pid: u32,
    pub is_in_our_namespace: bool,
    server: Arc<Server>,
}

impl Peer {
    /// Whether a call may wait for long. A quarter of the connections is kept for the calls that would end the waits.
    pub fn may_wait(&self) -> bool {
        self.server.busy.load(Ordering::Relaxed) <= self.server.capacity - self.server.capacity / 4
    }
}

struct Server {
    routes: Routes,
    capacity: usize,
    /// The connections that have a call in progress.
    busy: AtomicUsize,
    /// Whether a new connection waits for room.
    is_full: watch::Sender<bool>,
    stopping: CancellationToken,
}

/// Keeps at most `capacity` connections open. Once `stopping` is cancelled, it returns when the last call has ended.
pub(crate) async fn serve(listener: UnixListener, routes: Routes, capacity: usize, stopping: CancellationToken) {
    let server = Server { routes, capacity, busy: AtomicUsize::new(0), is_full: watch::Sender::new(false), stopping };
    let server = Arc::new(server);
    let connections = TaskTracker::new();

    server.stopping.run_until_cancelled(keep_accepting(listener, &server, &connections)).await;
    connections.close();
    connections.wait().await;
}

async fn keep_accepting(listener: UnixListener, server: &Arc<Server>, connections: &TaskTracker) {
    let room = Arc::new(Semaphore::new(server.capacity));
    loop {
        let stream = accept(&listener).await;
        let Some(pid) = pid_if_ours(&stream) else { continue };

        let is_full = room.available_permits() == 0;
        if is_full {
            server.is_full.send_replace(true);
        }
        let Ok(permit) = room.clone().acquire_owned().await else { return };
        if is_full {
            server.is_full.send_replace(false);
        }

        let peer =
            Peer { pid, is_in_our_namespace: mesh_os::namespace::is_in_our_namespace(pid), server: server.clone() };
        connections.spawn(async move {
            serve_connection(stream, peer).await;
            drop(permit);
        });
    }
}

async fn accept(listener: &UnixListener) -> UnixStream {
    let mut is_logged = false;
    loop {
        match listener.accept().await {
            Ok((stream, _)) => return stream,
            Err(error) if !is_logged => {
                tracing::warn!(%error, "commands must wait, since the socket cannot accept them");
                is_logged = true;
            }
            Err(_) => {}
        }
        // Out of descriptors, most likely. Trying again at once would spin.
        sleep(PAUSE_AFTER_ERROR).await;
    }
}

/// The client's process id, unless it is another user's.
fn pid_if_ours(stream: &UnixStream) -> Option<u32> {
    let credentials = stream.peer_cred().ok().filter(|peer| peer.uid() == mesh_os::user_id())?;
    Some(credentials.pid().map_or(0, i32::unsigned_abs))
}

async fn serve_connection(stream: UnixStream, peer: Peer) {
    let server = peer.server.clone();
    let routes = TowerToHyperService::new(server.routes.clone());
    let service = service_fn(move |mut request: hyper::Request<Incoming>| {
        request.extensions_mut().insert(peer.clone());
        routes.call(request)
    });
    let activity = watch::Sender::new(Activity { calls: 0, idle_since: Instant::now(), was_used: false });
    let calls = Calls { activity, server: server.clone() };
    let connection = http2::Builder::new(calls.clone())
        .max_concurrent_streams(CALLS_PER_CONNECTION)
        .serve_connection(TokioIo::new(stream), service);
    let mut connection = pin!(connection);

    tokio::select! {
        // An error here is a client that hung up, which is its right.
        _ = &mut connection => return,
        () = calls.until_idle_too_long() => {}
        () = server.stopping.cancelled() => {}
    }

    // A call that was already on its way is still answered.
    connection.as_mut().graceful_shutdown();
    while timeout(GOODBYE, &mut connection).await.is_err() && calls.activity.borrow().calls > 0 {}
}

#[derive(Clone, Copy)]
struct Activity {
    calls: usize,
    idle_since: Instant,
    was_used: bool,
}

impl Activity {
    /// When the connection is closed if nothing happens.
    fn deadline(&self, is_full: bool) -> Option<Instant> {
        let allowed = match (self.was_used, is_full) {
            _ if self.calls > 0 => return None,
            (false, false) => FIRST_CALL_WITHIN,
            (false, true) => FIRST_CALL_WITHIN_IF_FULL,
            (true, true) => REST_IF_FULL,
            (true, false) => return None,
        };
        Some(self.idle_since + allowed)
    }
}

/// One connection's calls. hyper runs each as a task that lasts until its answer is sent, so its executor can count them.
#[derive(Clone)]
struct Calls {
    activity: watch::Sender<Activity>,
    server: Arc<Server>,
}

impl Calls {
    fn begin(&self) {
        self.activity.send_modify(|activity| {
            if activity.calls == 0 {
                self.server.busy.fetch_add(1, Ordering::Relaxed);
            }
            activity.calls += 1;
            activity.was_used = true;
        });
    }

    fn end(&self) {
        self.activity.send_modify(|activity| {
            activity.calls -= 1;
            if activity.calls == 0 {
                self.server.busy.fetch_sub(1, Ordering::Relaxed);
                activity.idle_since = Instant::now();
            }
        });
    }

    async fn until_idle_too_long(&self) {
        let mut activity = self.activity.subscribe();
        let mut is_full = self.server.is_full.subscribe();
        loop {
            let deadline = activity.borrow_and_update().deadline(*is_full.borrow_and_update());
            tokio::select! {
                biased;
                _ = activity.changed() => {}
                _ = is_full.changed() => {}
                () = sleep_until(deadline.unwrap_or_else(Instant::now)), if deadline.is_some() => return,
            }
        }
    }
}

impl<F: Future<Output = ()> + Send + 'static> hyper::rt::Executor<F> for Calls {
    fn execute(&self, call: F) {
        let calls = self.clone();
        calls.begin();
        tokio::spawn(async move {
            call.await;
            calls.end();
        });
    }
}
