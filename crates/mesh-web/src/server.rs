//! HTTP on loopback.

use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use hyper::body::Incoming;
use hyper::header::{CONTENT_TYPE, LOCATION};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode, http};
use hyper_util::rt::{TokioIo, TokioTimer};
use mesh_client::{Client, Result};
use mesh_core::problem::{Code, Problem};

use crate::gate::Gate;
use crate::standpoint::Standpoint;
use crate::{assets, documents};

/// Anyone on this machine can connect, so connections that show no token must not use up the files.
const MOST_CONNECTIONS: usize = 64;
const HEADERS_WITHIN: Duration = Duration::from_secs(5);
const JSON: &str = "application/json";
const PLAIN: &str = "text/plain; charset=utf-8";
const HEADERS: [(&str, &str); 5] = [
    // With trusted types required and no policy allowed, the browser refuses to read any string as markup.
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; \
         form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'",
    ),
    ("cache-control", "no-store"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "no-referrer"),
    ("x-content-type-options", "nosniff"),
];

pub struct Server {
    listener: TcpListener,
    port: u16,
    site: Arc<Site>,
}

struct Site {
    gate: Gate,
    standpoint: Standpoint,
}

impl Server {
    /// Starts the node if `client` may. Port 0 is any free one.
    pub fn bind(client: &Client, port: u16) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).map_err(|error| {
            let hint = "name another with --port, or leave it out to take any free one";
            Problem::of(Code::PortUnusable, format!("cannot listen on port {port}: {error}"), hint)
        })?;
        let standpoint = Standpoint::of(client)?;
        client.status()?;
        let port = listener.local_addr().map_err(system)?.port();
        Ok(Self { listener, port, site: Arc::new(Site { gate: Gate::new(), standpoint }) })
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}/{}/", self.port, self.site.gate.token)
    }

    /// Serves until the process is ended.
    pub fn run(self) -> Result<()> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        runtime.and_then(|runtime| runtime.block_on(self.accept())).map_err(system)
    }

    async fn accept(self) -> io::Result<()> {
        self.listener.set_nonblocking(true)?;
        let listener = tokio::net::TcpListener::from_std(self.listener)?;
        let mut connections = tokio::task::JoinSet::new();
        loop {
            if connections.len() >= MOST_CONNECTIONS {
                connections.join_next().await;
            }
            let stream = match listener.accept().await {
                Ok((stream, _)) => TokioIo::new(stream),
                Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => continue,
                Err(error) => return Err(error),
            };
            let site = self.site.clone();
            let service = service_fn(move |request| site.clone().answer(request));
            let mut http = http1::Builder::new();
            connections.spawn(
                http.timer(TokioTimer::new()).header_read_timeout(HEADERS_WITHIN).serve_connection(stream, service),
            );
        }
    }
}

impl Site {
    async fn answer(self: Arc<Self>, request: Request<Incoming>) -> http::Result<Response<String>> {
        let path = match self.gate.admit(&request) {
            Ok(path) => path,
            Err(Problem { message, hint, .. }) => {
                return reply(StatusCode::FORBIDDEN, PLAIN).body(format!("error: {message}\nhint: {hint}\n"));
            }
        };
        if !matches!(*request.method(), Method::GET | Method::HEAD) {
            let refusal = reply(StatusCode::METHOD_NOT_ALLOWED, PLAIN).header("allow", "GET, HEAD");
            return refusal.body("this page only reads\n".into());
        }
        let Some(name) = path.strip_prefix('/').map(str::to_owned) else {
            // The page's links are relative, and need the slash.
            let moved = reply(StatusCode::TEMPORARY_REDIRECT, PLAIN).header(LOCATION, format!("/{}/", self.gate.token));
            return moved.body(String::new());
        };
        if let Some((media_type, content)) = assets::find(&name) {
            return reply(StatusCode::OK, media_type).body(content.into());
        }
        let reading = tokio::task::spawn_blocking(move || documents::read(&self.standpoint, &name));
        match reading.await.unwrap_or_else(|error| Err(system(error.into()))) {
            Ok(Some(document)) => reply(StatusCode::OK, JSON).body(document.to_string()),
            Ok(None) => reply(StatusCode::NOT_FOUND, PLAIN).body("no such page\n".into()),
            Err(problem) => {
                reply(StatusCode::SERVICE_UNAVAILABLE, JSON).body(serde_json::json!({ "error": problem }).to_string())
            }
        }
    }
}

fn reply(status: StatusCode, media_type: &str) -> http::response::Builder {
    let reply = Response::builder().status(status).header(CONTENT_TYPE, media_type);
    HEADERS.into_iter().fold(reply, |reply, (name, value)| reply.header(name, value))
}

fn system(error: io::Error) -> Problem {
    Problem::of(Code::System, format!("cannot serve the page: {error}"), "close some files or programs")
}
