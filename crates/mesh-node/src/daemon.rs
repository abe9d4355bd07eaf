//! The node's process: one to a folder, serving its user until told to stop.

use std::fs::{self, Permissions, TryLockError};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;
use std::time::Duration;

use mesh_core::lease::TRUSTED_SHARE;
use mesh_core::level;
use mesh_core::problem::{Code, Problem};
use mesh_os::descriptors::{self, Budget};
use mesh_os::{Home, relocation};
use mesh_proto::node_server::NodeServer;
use mesh_proto::{LARGEST_MESSAGE, LOCAL_DESCRIPTOR};
use tokio::net::UnixListener;
use tokio::signal::unix::{SignalKind, signal};
use tonic::service::Routes;

use crate::edges::{
    Edges, Folder, GitCheckouts, Inhibitor, Machine, SystemClock, SystemNetwork, SystemPower, SystemProcesses,
};
use crate::node::Node;
use crate::service::{Service, socket};
use crate::{Result, logs, membership};

/// How long the calls in progress get to send their last answer once the node has stopped.
const LAST_ANSWERS_WITHIN: Duration = Duration::from_millis(200);

const ENTRIES_PER_SNAPSHOT: u64 = 4_096;

/// Runs the node of `home` in this process, with `changes` to its settings, until `down` or a signal.
pub fn run(home: &Home, changes: &mesh_proto::Settings) -> Result<()> {
    home.create()?;
    let lock = home.node_lock().map_err(|error| home.unusable(&error))?;
    lock_soon(home, &lock)?;
    fs::set_permissions(home.path(), Permissions::from_mode(0o700)).map_err(|error| home.unusable(&error))?;
    lock.set_len(0).and_then(|()| writeln!(&lock, "{}", std::process::id())).map_err(|error| home.unusable(&error))?;
    logs::start(home);

    if let Err(error) = descriptors::raise_limit() {
        tracing::warn!(%error, "the limit on open files was not raised");
    }
    if let Err(error) = relocation::detect(home) {
        tracing::warn!(%error, "this node's PID namespace was not recorded");
    }

    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build();
    let runtime = runtime.map_err(|error| home.unusable(&error))?;
    let served = runtime.block_on(serve(home, changes));
    runtime.shutdown_timeout(Duration::from_secs(2));
    served.inspect_err(|problem| tracing::error!("{problem}"))
}

/// Commands take the lock for an instant to learn whether a node runs.
fn lock_soon(home: &Home, lock: &fs::File) -> Result<()> {
    for _ in 0..50 {
        match lock.try_lock() {
            Ok(()) => return Ok(()),
            Err(TryLockError::Error(error)) => return Err(home.unusable(&error)),
            Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(10)),
        }
    }
    let message = format!("a node already runs in {}", home.path().display());
    Err(Problem::of(Code::AlreadyRunning, message, "stop it first with `meshctl down`"))
}

async fn serve(home: &Home, changes: &mesh_proto::Settings) -> Result<()> {
    let unusable = |error| home.unusable(&error);
    let mut terminated = signal(SignalKind::terminate()).map_err(unusable)?;
    let mut interrupted = signal(SignalKind::interrupt()).map_err(unusable)?;
    let node = Node::start(real_edges(home)?, changes).await?;

    remove_socket(home);
    let listener = UnixListener::bind(&home.short_socket().map_err(unusable)?.path).map_err(unusable)?;
    fs::set_permissions(home.socket(), Permissions::from_mode(0o600)).map_err(unusable)?;
    tracing::info!("meshctl {} runs as process {}", env!("CARGO_PKG_VERSION"), std::process::id());

    let routes = routes(Service::new(node.clone())).await;
    let server = tokio::spawn(socket::serve(listener, routes, Budget::current().local, node.stopping.clone()));
    tokio::select! {
        () = node.stopping.cancelled() => {}
        _ = terminated.recv() => {}
        _ = interrupted.recv() => {}
    }
    node.stopping.cancel();
    remove_socket(home);
    node.stop().await;
    if tokio::time::timeout(LAST_ANSWERS_WITHIN, server).await.is_err() {
        tracing::debug!("some clients were still connected");
    }
    tracing::info!("stopped");
    Ok(())
}

fn real_edges(home: &Home) -> Result<Edges> {
    let machine = Machine {
        has_battery: mesh_os::has_battery(),
        highest_level: level::HIGHEST,
        trusted_share: TRUSTED_SHARE,
        entries_per_snapshot: ENTRIES_PER_SNAPSHOT,
    };
    let network = Arc::new(SystemNetwork);
    let folder = Folder::open(home, || membership::first_contents(&mesh_os::host_name(), machine, &*network))?;
    let checkouts = GitCheckouts::start(home).map_err(|error| home.unusable(&error))?;
    Ok(Edges {
        clock: Arc::new(SystemClock::start()),
        processes: Arc::new(SystemProcesses),
        storage: Arc::new(folder),
        network,
        checkouts: Arc::new(checkouts),
        power: Arc::new(SystemPower),
        inhibitor: Some(Inhibitor),
        machine,
    })
}

fn remove_socket(home: &Home) {
    if let Err(error) = fs::remove_file(home.socket())
        && error.kind() != ErrorKind::NotFound
    {
        tracing::warn!(%error, "the old socket was not removed");
    }
}

/// The node's own service, with health and reflection.
async fn routes(service: Service) -> Routes {
    let (health, health_service) = tonic_health::server::health_reporter();
    health.set_serving::<NodeServer<Service>>().await;
    let mut routes = Routes::builder();
    routes.add_service(NodeServer::new(service).max_decoding_message_size(LARGEST_MESSAGE));
    routes.add_service(health_service);

    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(LOCAL_DESCRIPTOR)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    match (reflection().build_v1(), reflection().build_v1alpha()) {
        (Ok(current), Ok(older)) => {
            routes.add_service(current).add_service(older);
        }
        (Err(error), _) | (_, Err(error)) => tracing::warn!(%error, "gRPC reflection is off"),
    }
    routes.routes().prepare()
}
