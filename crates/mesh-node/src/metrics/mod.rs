//! The port on which Prometheus reads the node's figures. It is closed unless the user asks for it.

mod page;

use std::collections::VecDeque;
use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use mesh_core::problem::{Code, Problem};
use mesh_os::descriptors::Budget;
use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpStream};
use tokio_util::task::AbortOnDropHandle;
use tracing::debug;

use crate::Result;
use crate::membership::Mesh;

const LONGEST_READ: Duration = Duration::from_secs(10);
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(100);

pub(crate) struct Metrics {
    server: Mutex<Option<Server>>,
    /// Held while the port is opened or closed.
    moving: tokio::sync::Mutex<()>,
    mesh: Arc<Mesh>,
}

struct Server {
    /// As it was asked for, perhaps with port 0.
    wanted: SocketAddr,
    address: SocketAddr,
    task: AbortOnDropHandle<()>,
}

impl Metrics {
    pub fn new(mesh: &Arc<Mesh>) -> Self {
        Self { server: Mutex::default(), moving: tokio::sync::Mutex::default(), mesh: mesh.clone() }
    }

    pub fn address(&self) -> Option<SocketAddr> {
        self.server.lock().as_ref().map(|server| server.address)
    }

    /// Opens, moves or closes the port. If the new one cannot be opened, none is left open.
    pub async fn follow_settings(&self) -> Result<()> {
        let _moving = self.moving.lock().await;
        let wanted = self.mesh.metrics_address();
        let outdated = self.server.lock().take_if(|server| Some(server.wanted) != wanted);
        if let Some(outdated) = outdated {
            // Its address may stand in the way of the new one.
            close(outdated.task).await;
        }
        let Some(wanted) = wanted.filter(|_| self.address().is_none()) else { return Ok(()) };

        let server = self.open(wanted).await.map_err(|error| {
            let hint = "choose another port with `meshctl up --metrics PORT`, or none with --no-metrics";
            Problem::of(Code::CannotListen, format!("metrics cannot be served on {wanted}: {error}"), hint)
        })?;
        *self.server.lock() = Some(server);
        Ok(())
    }

    async fn open(&self, wanted: SocketAddr) -> io::Result<Server> {
        let listener = TcpListener::bind(wanted).await?;
        let address = listener.local_addr()?;
        Ok(Server { wanted, address, task: AbortOnDropHandle::new(tokio::spawn(serve(self.mesh.clone(), listener))) })
    }
}

/// Returns once the task has ended, and its socket is therefore closed.
async fn close(task: AbortOnDropHandle<()>) {
    task.abort();
    let _cancelled = task.await;
}

/// When it is full the oldest reader gives way, so that idle connections cannot keep Prometheus out.
async fn serve(mesh: Arc<Mesh>, listener: TcpListener) {
    let capacity = Budget::current().metrics;
    let mut readers: VecDeque<AbortOnDropHandle<()>> = VecDeque::new();
    loop {
        let (stream, peer) = match listener.accept().await {
            Ok(accepted) => accepted,
            Err(error) => {
                // Out of file descriptors, most likely, and trying again at once would spin.
                debug!(%error, "a reader of the metrics was not accepted");
                tokio::time::sleep(PAUSE_AFTER_ERROR).await;
                continue;
            }
        };

        readers.retain(|reader| !reader.is_finished());
        if readers.len() >= capacity
            && let Some(oldest) = readers.pop_front()
        {
            close(oldest).await;
        }
        readers.push_back(AbortOnDropHandle::new(tokio::spawn(serve_reader(mesh.clone(), stream, peer))));
    }
}

async fn serve_reader(mesh: Arc<Mesh>, stream: TcpStream, peer: SocketAddr) {
    let service = service_fn(|request| std::future::ready(Ok::<_, Infallible>(answer(&mesh, &request))));
    let connection = http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(stream), service);
    match tokio::time::timeout(LONGEST_READ, connection).await {
        Ok(Ok(())) => {}
        Ok(Err(error)) => debug!(%peer, %error, "the metrics were not sent"),
        Err(_elapsed) => debug!(%peer, "a reader of the metrics took too long"),
    }
}

fn answer<B>(mesh: &Mesh, request: &Request<B>) -> Response<String> {
    let (status, body) = match (request.method(), request.uri().path()) {
        (&Method::GET | &Method::HEAD, "/metrics") => (StatusCode::OK, crate::views::off_workers(|| page::of(mesh))),
        _ => (StatusCode::NOT_FOUND, "meshctl serves only GET /metrics here\n".to_owned()),
    };
    let mut response = Response::new(body);
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("text/plain; version=0.0.4; charset=utf-8"));
    response
}
