//! Prints the nodes' own logs into a traced run, each line with its machine and the true time.

use std::cell::Cell;
use std::fmt;

use mesh_os::log_filter;
use tracing::level_filters::LevelFilter;
use tracing::subscriber::DefaultGuard;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::prelude::*;

thread_local! {
    /// The machine that is running, and the true time.
    static RUNNING: Cell<(usize, u64)> = const { Cell::new((0, 0)) };
}

/// Prints what `MESH_LOG` asks for until the guard is dropped.
pub fn print() -> DefaultGuard {
    let filter = log_filter::apply(log_filter::own_crates(LevelFilter::OFF), &log_filter::setting()).unwrap();
    let prefix: fn(&mut Writer<'_>) -> fmt::Result = |line| {
        let (machine, now) = RUNNING.get();
        write!(line, "{now:>6} ms: n{machine}")
    };
    let lines = tracing_subscriber::fmt::layer().with_timer(prefix).with_test_writer();
    tracing::subscriber::set_default(tracing_subscriber::registry().with(lines.with_filter(filter)))
}

pub fn note_running(machine: usize, now: u64) {
    RUNNING.set((machine, now));
}
