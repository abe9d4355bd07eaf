//! `doctor --bundle`: one JSON file for a bug report.
//!
//! The bundle is built from a fixed list of sources: versions, the platform, doctor's checks, the node's status and
//! its logs. The stored state, messages, tasks, and the output of duties and workers are never read. All text passes
//! through [`redact`] before it is written. A source that cannot be read is reported in the bundle, and is no error.

mod logs;
mod redact;

use std::io::{self, ErrorKind, Write};
use std::path::Path;

use mesh_core::level;
use mesh_core::problem::{Code, Problem};
use mesh_os::Home;
use mesh_proto::Check;
use serde_json::{Value, json};

use self::logs::Log;
use self::redact::Redactor;
use crate::doctor::Diagnosis;
use crate::{Client, Result};

impl Client {
    /// Runs doctor's checks, writes a bundle to `file`, and returns the checks. `file` must not exist.
    pub fn write_bundle(&self, file: &Path) -> Result<Vec<Check>> {
        let path = self.options.dir.join(file);
        // The checks can take many seconds, so the likeliest mistake is reported before them.
        if path.symlink_metadata().is_ok() {
            return Err(unwritable(file, &ErrorKind::AlreadyExists.into()));
        }

        // The checks start a node that is down, which overwrites what the last one printed as it crashed.
        let home = self.home().ok();
        let node_was_running = self.node_is_up();
        let start_log = home.as_ref().and_then(|home| Log::read(&home.start_log()));
        let Diagnosis { checks, status } = self.diagnose();
        let logs: Vec<Log> = start_log.into_iter().chain(home.iter().flat_map(logs::node_logs)).collect();

        let mut bundle = json!({
            "created": mesh_os::wall_time().rfc3339(),
            "versions": {
                "meshctl": env!("CARGO_PKG_VERSION"),
                "rule_level": level::HIGHEST,
                "git": value_or_error(mesh_git::version().map_err(Problem::from)),
            },
            "platform": platform(),
            "node_was_running": node_was_running,
            "checks": checks,
            "status": value_or_error(status),
            "logs": logs,
        });
        redactor(home.as_ref()).redact_json(&mut bundle);

        write_new(&path, &bundle).map_err(|error| unwritable(file, &error))?;
        Ok(checks)
    }
}

fn value_or_error(result: Result<impl serde::Serialize>) -> Value {
    match result {
        Ok(value) => json!(value),
        Err(problem) => json!({ "error": problem }),
    }
}

fn platform() -> Value {
    json!({
        "os": std::env::consts::OS,
        "arch": std::env::consts::ARCH,
        "kernel": mesh_os::kernel_release(),
    })
}

fn redactor(home: Option<&Home>) -> Redactor {
    let text = |text: &std::ffi::OsStr| text.to_string_lossy().into_owned();
    // The node's folder appears as an absolute path, however the variable spells it.
    let folder = home.map(|home| ("MESH_HOME".to_owned(), text(home.path().as_os_str())));
    let environment = std::env::vars_os().map(|(name, value)| (text(&name), text(&value)));
    Redactor::new(folder.into_iter().chain(environment))
}

/// The file appears whole or not at all, with mode 0600, and never replaces one that has appeared meanwhile.
fn write_new(path: &Path, bundle: &Value) -> io::Result<()> {
    let mut draft = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    draft.write_all(format!("{bundle:#}\n").as_bytes())?;
    draft.as_file().sync_all()?;
    draft.persist_noclobber(path)?;
    Ok(())
}

fn unwritable(file: &Path, error: &io::Error) -> Problem {
    let file = file.display();
    if error.kind() == ErrorKind::AlreadyExists {
        return Problem::of(
            Code::Unwritable,
            format!("{file} already exists"),
            "name a new file, or move that one away",
        );
    }
    let hint = "name a new file in a folder that exists and has room";
    // The error's own text would name the draft.
    let cause = if error.kind() == ErrorKind::NotFound { "no such folder".into() } else { error.kind().to_string() };
    Problem::of(Code::Unwritable, format!("cannot write {file}: {cause}"), hint)
}
