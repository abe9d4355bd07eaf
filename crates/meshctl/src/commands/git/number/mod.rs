//! The commands for numbered files.

mod baseline;
mod check;
mod fix;
mod list;
mod next;
mod release;
mod take;

use std::process::ExitCode;

use mesh_client::Result;
use mesh_client::git::NextOptions;

use crate::commands::Context;

const NO_SERIES: &str = "no series is declared; `meshctl init` finds them and writes them to .mesh.toml";

/// Reserve, check and repair the numbers of ADRs, migrations and such files
#[derive(clap::Args)]
#[command(after_help = "Example: meshctl number next adr -m \"retry policy\"")]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    Next(next::Args),
    Take(take::Args),
    Release(release::Args),
    List(list::Args),
    Check(check::Args),
    Fix(fix::Args),
    Baseline(baseline::Args),
}

impl Args {
    pub fn run(self, cx: &Context) -> Result<ExitCode> {
        match self.command {
            Command::Next(args) => args.run(cx),
            Command::Take(args) => args.run(cx),
            Command::Release(args) => args.run(cx),
            Command::Fix(args) => args.run(cx),
            Command::List(args) => args.run(cx),
            Command::Check(args) => args.run(cx),
            Command::Baseline(args) => args.run(cx),
        }
    }
}

/// What `next` and `take` have in common.
#[derive(clap::Args)]
#[command(about = None, long_about = None)]
struct Request {
    /// What it is for, for others to read
    #[arg(short = 'm', long, value_name = "WHY", allow_hyphen_values = true)]
    why: Option<String>,
    /// With no leader, go on with a number that may repeat, and have it confirmed or flagged later
    #[arg(long)]
    provisional: bool,
    /// Fetch every remote first
    #[arg(long)]
    fetch: bool,
}

impl Request {
    fn for_count(self, count: u32) -> NextOptions {
        NextOptions { count, why: self.why.unwrap_or_default(), provisional: self.provisional, fetch: self.fetch }
    }
}
