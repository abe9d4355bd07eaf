use std::process::ExitCode;

use mesh_client::{ReleaseOptions, Result, describe};

use super::{Context, DONE, Seats};

/// End claims
#[derive(clap::Args)]
#[command(after_help = "Example: meshctl release src/release/")]
pub struct Args {
    /// A claim's id, or paths. The rest of a claim that they cover in part is kept
    #[arg(value_name = "ID | PATH")]
    paths: Vec<String>,
    #[command(flatten)]
    seats: Seats,
    /// Every claim of this session in this repository, except those of runs
    #[arg(long, conflicts_with_all = ["paths", "seats", "force"])]
    all: bool,
    /// End another session's claim. It stays blocked until its command has stopped
    #[arg(long, requires = "why")]
    force: bool,
    /// The reason, which is recorded
    #[arg(short = 'm', long, allow_hyphen_values = true)]
    why: Option<String>,
}

impl Args {
    pub fn run(self, cx: &Context) -> Result<ExitCode> {
        let Self { paths, seats, all, force, why } = self;
        let reply = cx.client.release(&ReleaseOptions {
            wanted: seats.with(paths),
            all,
            force,
            why: why.unwrap_or_default(),
        })?;
        cx.out.show(&reply, |text| text.lines(describe::released(&reply)));
        DONE
    }
}
