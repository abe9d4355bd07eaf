//! Reaching the node, and starting it if need be.

use std::convert::Infallible;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use futures_util::FutureExt;
use hyper_util::rt::TokioIo;
use mesh_core::problem::{Code, Exit, Problem};
use mesh_os::Home;
use mesh_proto::node_client::NodeClient;
use mesh_proto::{Caller, LARGEST_MESSAGE, Settings, problem_of};
use prost::Message;
use tokio::net::UnixStream;
use tokio::time::{sleep, timeout};
use tonic::transport::{Channel, Endpoint};
use tonic::{Response, Status, Streaming};

use crate::{Client, Result};

pub(crate) type Stub = NodeClient<Channel>;

/// The hidden command that runs a node, with its settings on standard input.
pub const NODE_COMMAND: &str = "serve";
/// That command's first argument is one of these two. With this one, the node leaves its terminal.
pub const DETACH_FLAG: &str = "--detach";
/// With this one, the node stays attached to its terminal or service manager.
pub const FOREGROUND_FLAG: &str = "--foreground";
const START_TIMEOUT: Duration = Duration::from_secs(30);
/// How long to wait for a reply beyond the time that the node may spend looking for a leader.
const REPLY_MARGIN: Duration = Duration::from_secs(5);
/// A connection is reused only this soon. A node that is short of descriptors closes those idle for twice as long.
const REUSED_WITHIN: Duration = Duration::from_secs(1);
pub(crate) const POLL: Duration = Duration::from_millis(5);

impl Client {
    /// Makes one call, and gives up if the node hangs.
    pub fn ask<T>(&self, call: impl AsyncFnOnce(&mut Stub) -> Result<Response<T>, Status>) -> Result<T> {
        self.ask_within(self.reply_timeout(), call)
    }

    pub(crate) fn ask_within<T>(
        &self,
        longest: Duration,
        call: impl AsyncFnOnce(&mut Stub) -> Result<Response<T>, Status>,
    ) -> Result<T> {
        self.wait(self.options.deadline.unwrap_or(Duration::MAX), self.call(longest, call))?
    }

    pub(crate) fn reply_timeout(&self) -> Duration {
        Caller::timeout_from_ms(self.timeout_ms()) + REPLY_MARGIN
    }

    /// [`Self::ask_within`], for a caller that is already on the runtime.
    pub(crate) async fn call<T>(
        &self,
        longest: Duration,
        call: impl AsyncFnOnce(&mut Stub) -> Result<Response<T>, Status>,
    ) -> Result<T> {
        // Boxed, or each kind of call would carry its own copy of starting a node.
        let mut stub = self.stub().boxed_local().await?;
        let answer = timeout(longest, call(&mut stub)).await.map_err(|_| hung())?;
        answer.map(Response::into_inner).map_err(|status| self.failure(&status))
    }

    /// Blocks on `answer`, unless this client is cancelled first.
    pub(crate) fn wait<T>(&self, longest: Duration, answer: impl Future<Output = T>) -> Result<T> {
        self.runtime.block_on(async {
            tokio::select! {
                biased;
                () = self.options.cancelled.cancelled() => Err(Problem::of(Code::Cancelled, "the call was cancelled", "ask again")),
                answer = timeout(longest, answer) => answer.map_err(|_| hung()),
            }
        })
    }

    /// The next item of a streamed answer.
    pub(crate) fn next<T>(&self, stream: &mut Streaming<T>, longest: Duration) -> Result<Option<T>> {
        self.wait(longest, stream.message())?.map_err(|status| self.failure(&status))
    }

    /// The same, for a caller that is already on the runtime.
    pub(crate) async fn receive<T>(&self, stream: &mut Streaming<T>, longest: Duration) -> Result<Option<T>> {
        timeout(longest, stream.message()).await.map_err(|_| hung())?.map_err(|status| self.failure(&status))
    }

    /// Replaces this process with the node.
    pub fn become_node(&self, settings: &Settings, json: bool) -> Result<Infallible> {
        let home = self.home()?;
        home.create()?;
        let replace = || {
            let input = tempfile::tempfile_in(home.path())?;
            input.write_all_at(&settings.encode_to_vec(), 0)?;
            let mut command = Command::new(crate::program::path()?);
            command.args([NODE_COMMAND, FOREGROUND_FLAG]).args(json.then_some("--json"));
            Err(command.stdin(input).exec())
        };
        replace().map_err(|error| home.unusable(&error))
    }

    /// Whether a node answers on the socket. Starts none.
    pub fn node_is_up(&self) -> bool {
        self.recent_stub().is_some()
            || self.home().is_ok_and(|home| self.runtime.block_on(dial(&home)).is_ok_and(|stub| stub.is_some()))
    }

    /// The connection of the last call, unless the node may have closed it. Between calls nothing here would notice that.
    fn recent_stub(&self) -> Option<Stub> {
        let is_recent = mesh_os::now().since(self.last_call.get()) < REUSED_WITHIN;
        self.stub.borrow().clone().filter(|_| is_recent)
    }

    pub(crate) async fn stub(&self) -> Result<Stub> {
        let recent = self.recent_stub();
        self.last_call.set(mesh_os::now());
        if let Some(stub) = recent {
            return Ok(stub);
        }

        self.stub.take();
        let home = self.home()?;
        let stub = match dial(&home).await? {
            Some(stub) => stub,
            None if self.options.autostart => start(&home, &Settings::default()).await?,
            None => return Err(Problem::of(Code::NodeDown, "the node is not running", "start it with `meshctl up`")),
        };
        Ok(self.stub.borrow_mut().insert(stub).clone())
    }

    pub(crate) fn failure(&self, status: &Status) -> Problem {
        let problem = problem_of(status).unwrap_or_else(|| match status.code() {
            tonic::Code::Unimplemented => {
                let message = "the running node is an older meshctl, which cannot do that";
                Problem::of(Code::OldNode, message, "restart it with `meshctl down` and `meshctl up`")
            }
            _ => {
                let hint = "run the command again; the node's log is in logs/ under MESH_HOME";
                Problem::of(Code::NodeGone, "the node went away before it answered", hint)
            }
        });
        if problem.is(Code::NodeGone) || problem.is(Code::NodeStopping) {
            self.stub.take();
        }
        problem
    }
}

pub(crate) fn hung() -> Problem {
    let hint = "see whether its process is stopped or its disk is stalled; its log is in logs/ under MESH_HOME";
    Problem::of(Code::NodeHung, "the node did not answer in time", hint)
}

/// `None` if no node listens.
pub(crate) async fn dial(home: &Home) -> Result<Option<Stub>> {
    let connected = async { UnixStream::connect(&home.short_socket()?.path).await }.await;
    let mut stream = match connected {
        Ok(stream) => Some(TokioIo::new(stream)),
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::ConnectionRefused) => return Ok(None),
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            let hint = "inside an agent's sandbox, use meshctl's MCP tools; otherwise check who owns MESH_HOME";
            return Err(Problem { hint: hint.into(), ..home.unusable(&error) });
        }
        Err(error) => return Err(home.unusable(&error)),
    };
    let once =
        tower::service_fn(move |_| std::future::ready(stream.take().ok_or(io::Error::from(ErrorKind::NotConnected))));
    let channel = Endpoint::from_static("http://node").connect_with_connector(once).await;
    let channel = channel.inspect_err(|error| tracing::debug!(?error, "the node closed the connection at once"));
    Ok(channel.ok().map(|channel| NodeClient::new(channel).max_decoding_message_size(LARGEST_MESSAGE)))
}

pub(crate) fn is_running(home: &Home) -> bool {
    home.node_lock().is_ok_and(|lock| lock.try_lock_shared().is_err())
}

/// However many commands get here at once, the one that holds the start lock starts the node and the rest wait.
pub(crate) async fn start(home: &Home, settings: &Settings) -> Result<Stub> {
    home.create()?;
    let unusable = |error: io::Error| home.unusable(&error);
    let lock = home.start_lock().map_err(unusable)?;
    let report = home.start_log();
    let mut child: Option<Child> = None;
    let starting = async {
        loop {
            if let Some(stub) = dial(home).await? {
                return Ok(stub);
            }
            if let Some(child) = &mut child {
                if child.try_wait().map_err(unusable)?.is_some() {
                    return Err(why_it_stopped(child, &report));
                }
            } else if lock.try_lock().is_ok() && !is_running(home) {
                child = Some(File::create(&report).and_then(|report| spawn(home, settings, report)).map_err(unusable)?);
            }
            sleep(POLL).await;
        }
    };
    let started = timeout(START_TIMEOUT, starting).await.map_err(|_| hung())?;
    // A long-lived client would otherwise keep the node as a zombie once it stops.
    child.map(|mut child| std::thread::spawn(move || child.wait()));
    started
}

/// Waits for a node that a service manager is starting.
pub(crate) async fn await_start(home: &Home) -> Result<Stub> {
    let starting = async {
        loop {
            match dial(home).await? {
                Some(stub) => return Ok(stub),
                None => sleep(POLL).await,
            }
        }
    };
    let hint = "run `meshctl up --foreground` to watch it start";
    let late = |_| Problem::of(Code::NodeFailed, "the service's node did not start", hint);
    timeout(START_TIMEOUT, starting).await.map_err(late)?
}

fn spawn(home: &Home, settings: &Settings, report: File) -> io::Result<Child> {
    let mut command = Command::new(crate::program::path()?);
    command.args([NODE_COMMAND, DETACH_FLAG, "--json"]).env("MESH_HOME", home.path()).current_dir("/");
    mesh_os::descriptors::pass_only_standard_streams(&mut command);
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(report).spawn()?;
    child.stdin.take().map(|mut input| input.write_all(&settings.encode_to_vec())).transpose()?;
    Ok(child)
}

/// Why a node exited while starting. It prints its error to a pipe, since the disk may be full; a crash is in `report`.
fn why_it_stopped(node: &mut Child, report: &Path) -> Problem {
    #[derive(serde::Deserialize)]
    struct Failure {
        error: Problem,
    }
    let printed = node.stdout.take().and_then(|output| serde_json::from_reader(output).ok());
    match printed {
        Some(Failure { error }) if error.is(Code::Usage) => error.exiting(Exit::Usage),
        Some(Failure { error }) => error,
        None => {
            let report = fs::read_to_string(report).unwrap_or_default();
            let message = format!("the node stopped as it started: {}", report.trim());
            Problem::of(Code::NodeFailed, message, "run `meshctl up --foreground` to watch it start")
        }
    }
}
