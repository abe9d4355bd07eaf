use std::ffi::OsString;
use std::io::{IsTerminal, stdin};
use std::process::ExitCode;

use clap::Parser;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use mesh_agents::{AgentClient, hook};
use mesh_client::Options;

use crate::{Global, usage_problem};

/// Answer one hook event of an agent client, from standard input
///
/// It always exits 0. A refusal is in what it prints, and any fault lets the action through and says so. It takes at
/// most a second, or three for a briefing; --timeout changes that.
#[derive(clap::Args)]
#[command(after_help = "`meshctl setup CLIENT` installs this. Example, by hand: meshctl hook claude < event.json")]
pub struct Args {
    #[arg(value_parser = PossibleValuesParser::new(AgentClient::ALL.map(AgentClient::name))
        .try_map(|name| AgentClient::named(&name).ok_or("no such client")))]
    client: AgentClient,
}

/// A hook's whole command line.
#[derive(Parser)]
#[command(name = "meshctl hook")]
struct Line {
    #[command(flatten)]
    global: Global,
    #[command(flatten)]
    args: Args,
}

impl Args {
    pub fn run(self, options: Options) -> ExitCode {
        hook::serve(self.client, &event(), options);
        ExitCode::SUCCESS
    }
}

/// Runs `hook` apart from the other commands, since clients take the exit code of a usage error for a refusal.
pub fn intercept(words: &[OsString]) -> Option<ExitCode> {
    let is_value = |at: usize| at > 0 && ["-C", "--session", "--timeout"].iter().any(|flag| words[at - 1] == *flag);
    let command = (0..words.len()).find(|at| !words[*at].as_encoded_bytes().starts_with(b"-") && !is_value(*at))?;
    if words[command] != "hook" || words.iter().any(|word| word == "--help" || word == "-h") {
        return None;
    }
    let line = words[command..=command].iter().chain(&words[..command]).chain(&words[command + 1..]);
    match Line::try_parse_from(line) {
        Ok(Line { global, args }) => Some(args.run(global.options())),
        Err(error) => {
            let client = words.iter().find_map(|word| AgentClient::named(word.to_str()?));
            hook::fail_open(client, &event(), &usage_problem(&error).message);
            Some(ExitCode::SUCCESS)
        }
    }
}

/// An event holds the whole of a file that is being written, and of a tool's output.
const LARGEST_EVENT: usize = 256 << 20;

/// What cannot be read is then reported as not being an event.
fn event() -> Vec<u8> {
    if stdin().is_terminal() {
        return Vec::new();
    }
    mesh_os::input::read(stdin(), LARGEST_EVENT).unwrap_or_default()
}
