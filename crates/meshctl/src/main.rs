//! The `meshctl` command. It parses and prints; `mesh-client` does the rest.

mod commands;
mod help;
mod logging;
mod output;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use clap::error::ErrorKind;
use mesh_client::run::warden;
use mesh_client::{Client, Options, tasks};
use mesh_core::problem::Problem;
use mesh_core::text::collapse_whitespace;
use mesh_core::time::parse_duration;

use crate::commands::{Command, Context};
use crate::output::Output;

/// Keeps coding agents on many machines from colliding in one repository.
#[derive(Parser)]
#[command(name = "meshctl", version, max_term_width = 100)]
struct Cli {
    #[command(flatten, next_help_heading = "Options of every command")]
    global: Global,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(clap::Args)]
struct Global {
    /// Print one JSON document (streams: one a line)
    #[arg(long, global = true)]
    json: bool,
    /// Run as if started in DIR
    #[arg(short = 'C', global = true, value_name = "DIR")]
    dirs: Vec<PathBuf>,
    /// Act as this session [default: MESH_SESSION, else the agent's, else the checkout's]
    #[arg(long, global = true, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    session: Option<String>,
    /// Give up on a leader after this long [default: 5s], or with --wait on waiting [default: never]
    #[arg(long, global = true, value_name = "DURATION", value_parser = parse_duration)]
    timeout: Option<Duration>,
}

impl Global {
    fn options(self) -> Options {
        let from_env = Options::from_env();
        let session = self.session.or(from_env.session.clone());
        Options { dir: self.dirs.iter().collect(), session, timeout: self.timeout, ..from_env }
    }
}

fn main() -> ExitCode {
    let words: Vec<_> = std::env::args_os().skip(1).collect();
    // Each `run` waits for its warden, which needs neither the parser nor a client.
    if words == [warden::COMMAND] {
        return warden::serve().map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS);
    }
    if let Some((_, worker)) = words.split_first().filter(|(first, _)| *first == tasks::KEEPER_COMMAND) {
        return commands::supervise::keep(worker);
    }
    mesh_client::program::remember();
    if commands::serve::is_requested(&words) {
        return commands::serve::node(&words[1..]);
    }
    logging::start();
    if let Some(code) = commands::agents::intercept(&words) {
        return code;
    }
    let Cli { global, command } = match Cli::try_parse().map_err(as_shown_to_users) {
        Ok(cli) => cli,
        Err(error) if !error.use_stderr() => error.exit(),
        Err(error) => {
            let wants_json = words.iter().take_while(|word| *word != "--").any(|word| word == "--json");
            return Output::new(wants_json).fail(&usage_problem(&error));
        }
    };
    let out = Output::new(global.json);
    let options = Options { progress: out.progress(), ..global.options() };
    let command = command.unwrap_or(Command::Overview);
    let ran = Client::new(options).and_then(|client| command.run(&Context { client, out: out.clone() }));
    ran.unwrap_or_else(|problem| out.fail(&problem))
}

/// Makes the help again with its groups, and the answer to a misspelt command without suggesting hidden ones.
fn as_shown_to_users(error: clap::Error) -> clap::Error {
    if !matches!(error.kind(), ErrorKind::DisplayHelp | ErrorKind::InvalidSubcommand) {
        return error;
    }
    help::public_commands().try_get_matches().err().filter(|again| again.kind() == error.kind()).unwrap_or(error)
}

/// clap's first paragraph is the cause, and the rest says what to do.
fn usage_problem(error: &clap::Error) -> Problem {
    let text = error.render().to_string();
    let mut paragraphs = text.trim_start_matches("error: ").split("\n\n").map(collapse_whitespace);
    let message = paragraphs.next().unwrap_or_default();
    let steps: Vec<_> = paragraphs.filter(|text| text.starts_with("tip:") || text.starts_with("Usage:")).collect();
    let steps = steps.iter().map(|step| step.trim_start_matches("tip: ")).chain(["see --help"]);
    Problem::usage(message, steps.collect::<Vec<_>>().join("; "))
}
