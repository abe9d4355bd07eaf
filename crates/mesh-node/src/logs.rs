//! The node's log: a few files of bounded size, at the level that `MESH_LOG` names.

use std::sync::Mutex;

use file_rotate::compression::Compression;
use file_rotate::suffix::AppendCount;
use file_rotate::{ContentLimit, FileRotate};
use mesh_os::{Home, log_filter};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::prelude::*;

const FILE_BYTES: usize = 1 << 20;
const OLD_FILES: usize = 3;

pub(crate) fn start(home: &Home) {
    let usual = log_filter::own_crates(LevelFilter::INFO);
    let filter = log_filter::apply(usual.clone(), &log_filter::setting());
    let wanted = filter.clone().unwrap_or(usual);

    let limit = ContentLimit::BytesSurpassed(FILE_BYTES);
    let files = FileRotate::new(home.log(), AppendCount::new(OLD_FILES), limit, Compression::None, None);
    let lines = tracing_subscriber::fmt::layer().with_writer(Mutex::new(files)).log_internal_errors(false);
    if let Err(error) = tracing_subscriber::registry().with(lines.with_filter(wanted)).try_init() {
        tracing::warn!(%error, "the node logs through its host program");
    }
    if let Err(error) = filter {
        tracing::warn!(%error, "MESH_LOG is ignored");
    }

    std::panic::set_hook(Box::new(|panic| {
        // A task that died might be the one that ends leases or stops commands, so the rest must not carry on.
        tracing::error!("{panic}");
        eprintln!("{panic}");
        std::process::exit(1);
    }));
}
