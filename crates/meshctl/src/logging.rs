//! A command's own log, on standard error. It is off unless `MESH_LOG` is set. The node writes its own log to a file.

use std::io::{self, Write};

use mesh_client::LOG_VARIABLE;
use mesh_core::text::printable;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

use crate::output::Output;

pub fn start() {
    let Some(setting) = std::env::var(LOG_VARIABLE).ok().filter(|setting| !setting.is_empty()) else { return };

    // A bare level applies to meshctl's own crates only, since the HTTP/2 library logs every frame.
    let filter = match setting.parse::<LevelFilter>() {
        Ok(level) => Ok(Targets::new().with_target("mesh", level)),
        Err(_) => setting.parse::<Targets>(),
    };
    match filter {
        Ok(filter) => {
            let lines = tracing_subscriber::fmt::layer().with_writer(|| EscapedStderr).log_internal_errors(false);
            tracing_subscriber::registry().with(lines.with_filter(filter)).init();
        }
        Err(error) => Output::new(false).note(|text| {
            text.line(format!("warning: {LOG_VARIABLE} is not valid: {error}"));
            text.line("hint: set it to a level such as `debug`, or to targets such as `mesh_net=debug`");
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
