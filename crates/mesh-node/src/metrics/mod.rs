//! The port on which Prometheus reads the node's figures. It is closed unless the user asks for it.

mod page;

use std::collections::VecDeque;
use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use mesh_core::problem::Problem;
use mesh_os::descriptors::Budget;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;
use tokio_util::task::AbortOnDropHandle;

use crate::Result;
use crate::node::Node;

const LONGEST_READ: Duration = Duration::from_secs(10);

pub struct Exporter {
    /// As it was asked for, perhaps with port 0.
    wanted: SocketAddr,
    pub address: SocketAddr,
    serving: JoinHandle<()>,
}

impl Node {
    /// Opens, moves or closes the port. If the new one cannot be opened, none is left open.
    pub async fn export_metrics(self: &Arc<Self>, wanted: Option<SocketAddr>) -> Result<()> {
        let old = self.exporter.lock().take_if(|open| Some(open.wanted) != wanted);
        if let Some(old) = old {
            // Its address may stand in the way of the new one.
            old.serving.abort();
            drop(old.serving.await);
        }
        let Some(wanted) = wanted.filter(|_| self.exporter.lock().is_none()) else { return Ok(()) };
        let unusable = |error| {
            let hint = "choose another port with `meshctl up --metrics PORT`, or none with --no-metrics";
            Problem::new("cannot_listen", format!("metrics cannot be served on {wanted}: {error}"), hint)
        };
        let listener = TcpListener::bind(wanted).await.map_err(unusable)?;
        let address = listener.local_addr().map_err(unusable)?;
        let serving = tokio::spawn(serve(self.clone(), listener));
        *self.exporter.lock() = Some(Exporter { wanted, address, serving });
        Ok(())
    }
}

/// When it is full the oldest reader gives way, so that idle connections cannot keep Prometheus out.
async fn serve(node: Arc<Node>, listener: TcpListener) {
    let capacity = Budget::current().metrics;
    let mut readers: VecDeque<AbortOnDropHandle<()>> = VecDeque::new();
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            // Out of file descriptors, most likely, and trying again at once would spin.
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };

        readers.retain(|reader| !reader.is_finished());
        if readers.len() >= capacity
            && let Some(oldest) = readers.pop_front()
        {
            // Its descriptor is free only once its task has ended.
            oldest.abort();
            drop(oldest.await);
        }
        readers.push_back(AbortOnDropHandle::new(tokio::spawn(serve_reader(node.clone(), stream))));
    }
}

async fn serve_reader(node: Arc<Node>, stream: TcpStream) {
    let service = service_fn(|request| std::future::ready(Ok::<_, Infallible>(answer(&node, &request))));
    let connection = http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(stream), service);
    drop(tokio::time::timeout(LONGEST_READ, connection).await);
}

fn answer<B>(node: &Node, request: &Request<B>) -> Response<String> {
    let (status, body) = match (request.method(), request.uri().path()) {
        (&Method::GET | &Method::HEAD, "/metrics") => (StatusCode::OK, page::of(node)),
        _ => (StatusCode::NOT_FOUND, "meshctl serves only GET /metrics here\n".to_owned()),
    };
    let mut response = Response::new(body);
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("text/plain; version=0.0.4; charset=utf-8"));
    response
}
