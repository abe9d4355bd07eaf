//! The node's log: a few files of bounded size, at the level that `MESH_LOG` names.

use std::sync::Mutex;

use file_rotate::compression::Compression;
use file_rotate::suffix::AppendCount;
use file_rotate::{ContentLimit, FileRotate};
use mesh_os::Home;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::{ParseError, Targets};
use tracing_subscriber::prelude::*;

const FILE_BYTES: usize = 1 << 20;
const OLD_FILES: usize = 3;
/// The prefix of this project's crates.
const OWN_CRATES: &str = "mesh_";

pub(crate) fn start(home: &Home) {
    let setting = std::env::var_os("MESH_LOG").unwrap_or_default();
    let filter = filter(&setting.to_string_lossy());
    let usual = Targets::new().with_target(OWN_CRATES, LevelFilter::INFO);
    let wanted = filter.as_ref().map_or(usual, Targets::clone);

    let limit = ContentLimit::BytesSurpassed(FILE_BYTES);
    let files = FileRotate::new(home.log(), AppendCount::new(OLD_FILES), limit, Compression::None, None);
    let lines = tracing_subscriber::fmt::layer().with_writer(Mutex::new(files)).log_internal_errors(false);
    if let Err(error) = tracing_subscriber::registry().with(lines.with_filter(wanted)).try_init() {
        tracing::warn!(%error, "the node logs through its host program");
    }
    if let Err(error) = filter {
        tracing::warn!(%error, "MESH_LOG is ignored; write it like `debug` or `mesh_net=debug`");
    }

    std::panic::set_hook(Box::new(|panic| {
        // A task that died might be the one that ends leases or stops commands, so the rest must not carry on.
        tracing::error!("{panic}");
        eprintln!("{panic}");
        std::process::exit(1);
    }));
}

/// A bare level is for this project's crates. Libraries stay silent unless named, since openraft logs each heartbeat
/// that a sleeping laptop misses as an error.
fn filter(setting: &str) -> Result<Targets, ParseError> {
    let setting = setting.trim();
    let named: Targets = if setting.is_empty() { Targets::new() } else { setting.parse()? };
    let level = named.default_level().unwrap_or(LevelFilter::INFO);
    Ok(Targets::new().with_target(OWN_CRATES, level).with_targets(named))
}

#[cfg(test)]
mod tests {
    use tracing::Level;

    use super::*;

    fn logs(setting: &str, target: &str, level: Level) -> bool {
        filter(setting).unwrap().would_enable(target, &level)
    }

    #[test]
    fn a_level_is_for_this_project_and_a_target_for_itself() {
        assert!(logs("", "mesh_node::store", Level::INFO));
        assert!(!logs("", "mesh_node::store", Level::DEBUG));
        assert!(logs("DEBUG", "mesh_net", Level::DEBUG));
        assert!(!logs("debug", "openraft", Level::ERROR));
        assert!(logs("mesh_net=debug", "mesh_net::links", Level::DEBUG));
        assert!(logs("mesh_net=debug", "mesh_node", Level::INFO));
        assert!(logs("warn,openraft=info", "openraft::core", Level::INFO));
        assert!(!logs("warn,openraft=info", "mesh_node", Level::INFO));
        assert!(filter("mesh_net=loud").is_err());
    }
}
