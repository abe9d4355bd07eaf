//! A command's own log, on standard error. It is off unless `MESH_LOG` is set. The node writes its own log to a file.

use std::io::{self, Write};

use mesh_core::text::printable;
use mesh_os::log_filter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::output::Output;

pub fn start() {
    let setting = log_filter::setting();
    if setting.is_empty() {
        return;
    }
    match log_filter::apply(Targets::new(), &setting) {
        Ok(filter) => {
            let lines = tracing_subscriber::fmt::layer().with_writer(|| EscapedStderr).log_internal_errors(false);
            tracing_subscriber::registry().with(lines.with_filter(filter)).init();
        }
        Err(error) => Output::new(false).note(|text| {
            text.line(format!("warning: {} is not valid, and is ignored: {error}", log_filter::VARIABLE));
        }),
    }
}

/// A cause may quote text from another machine, which must not steer the terminal. Each write is one whole line.
struct EscapedStderr;

impl Write for EscapedStderr {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        writeln!(io::stderr(), "{}", printable(String::from_utf8_lossy(line).trim_end()))?;
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stderr().flush()
    }
}
