//! A node that restarts in another PID namespace, where the process ids that it stored mean nothing.
//!
//! That happens when a command in a sandbox starts the node of a shared folder. The folder records the namespace, and
//! when the node last moved. A process that started before the move, and was not seen since, may be of the old one.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, ErrorKind};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use mesh_core::codec;
use mesh_core::ids::Process;
use mesh_core::lifetime::{Doubt, Liveness};
use serde::{Deserialize, Serialize};

use crate::process::doubt_from;
use crate::{Home, platform};

/// Set only in a node that has moved since the machine started, in the unit of [`Process::started`].
static MOVED_AT: OnceLock<u64> = OnceLock::new();
/// Processes from before the move that were found in this namespace. No more of them can ever start.
static SEEN_HERE: Mutex<BTreeSet<Process>> = Mutex::new(BTreeSet::new());

/// Where a folder's node last ran.
#[derive(PartialEq, Serialize, Deserialize)]
struct Location {
    boot: u64,
    namespace: u64,
    moved_at: Option<u64>,
}

/// Compares this PID namespace with that of the folder's last node, and records it. A node calls this once, first.
pub fn detect(home: &Home) -> io::Result<()> {
    let file = home.path().join("pid-namespace");
    let last = match fs::read(&file) {
        // The file is not synced, since it matters only within one boot. A crash of the machine may have torn it.
        Ok(bytes) => codec::decode::<Location>(&bytes).ok(),
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        Err(error) => return Err(error),
    };

    let boot = platform::boot()?;
    let namespace = platform::own_namespace()?;
    let moved_at = match &last {
        Some(last) if last.boot == boot && last.namespace == namespace => last.moved_at,
        Some(last) if last.boot == boot => Some(platform::start_time_now()),
        // An earlier meshctl did not record where it ran, and that may have been outside this namespace.
        None if home.state().exists() && namespace != platform::INITIAL_NAMESPACE => Some(platform::start_time_now()),
        _ => None,
    };
    if let Some(moved_at) = moved_at {
        MOVED_AT.get_or_init(|| moved_at);
    }

    let location = Location { boot, namespace, moved_at };
    if last.as_ref() == Some(&location) {
        return Ok(());
    }
    let draft = file.with_extension("new");
    fs::write(&draft, codec::encode(&location))?;
    fs::rename(draft, file)
}

pub(crate) fn note_seen(process: &Process) {
    if predates_move(process) {
        seen_here().insert(*process);
    }
}

/// Whether the id of `process` may be one of another namespace.
pub(crate) fn may_be_foreign(process: &Process) -> bool {
    predates_move(process) && !seen_here().contains(process)
}

/// Looks for `process` in the namespaces inside this one. Only from the initial namespace does that cover them all.
pub(crate) fn search(process: &Process) -> Liveness {
    let sees_all = platform::own_namespace().is_ok_and(|own| own == platform::INITIAL_NAMESPACE);
    match is_in_nested_namespace(process) {
        Ok(true) => Liveness::Alive,
        Ok(false) if sees_all => Liveness::Gone,
        Ok(false) => Liveness::Unknown(Doubt::OtherNamespace),
        Err(error) => Liveness::Unknown(doubt_from(error)),
    }
}

fn is_in_nested_namespace(process: &Process) -> io::Result<bool> {
    for pid in platform::pids()? {
        let Some(facts) = platform::facts(pid)? else { continue };
        if facts.started == process.started && !facts.has_exited && platform::ids_of(pid)?.contains(&process.pid) {
            return Ok(true);
        }
    }
    Ok(false)
}

fn predates_move(process: &Process) -> bool {
    MOVED_AT.get().is_some_and(|moved_at| process.started <= *moved_at)
}

fn seen_here() -> MutexGuard<'static, BTreeSet<Process>> {
    SEEN_HERE.lock().unwrap_or_else(PoisonError::into_inner)
}
