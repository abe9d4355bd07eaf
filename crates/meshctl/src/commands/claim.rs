use std::process::ExitCode;
use std::time::Duration;

use mesh_client::{ClaimOptions, Claimed, Result, describe};
use mesh_core::problem::Exit;
use mesh_core::time::parse_duration;

use super::{Context, Seats, exit_if};
use crate::output::Text;

/// Say what you are working on, or take it for yourself alone
#[derive(clap::Args)]
#[command(after_help = "Example: meshctl claim --exclusive src/release/ -m \"changelog generator\"")]
pub struct Args {
    #[command(flatten)]
    request: Request,
    /// End it after this long
    #[arg(long = "for", value_name = "DURATION", value_parser = parse_duration)]
    lasts: Option<Duration>,
    /// End it when this process ends
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..))]
    pid: Option<u32>,
    /// Do not ask which branches already carry a new path
    #[arg(long)]
    no_scan: bool,
}

/// What `claim` and `run` have in common.
#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub(super) struct Request {
    /// Files, folders or globs; they need not exist
    #[arg(value_name = "PATH", required_unless_present = "seats")]
    paths: Vec<String>,
    #[command(flatten)]
    seats: Seats,
    /// Keep every other session out. Without it the claim is advisory, and never refused
    #[arg(long, short = 'x')]
    pub exclusive: bool,
    /// What the work is, for others to read
    #[arg(short = 'm', long = "intent", value_name = "INTENT", allow_hyphen_values = true)]
    intent: Option<String>,
    /// How long exclusivity outlives this node's last contact with the leader [default: 2m]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    ttl: Option<Duration>,
    /// Queue until it is free
    #[arg(long, requires = "exclusive")]
    wait: bool,
    /// Have the guard refuse changes outside your scoped claims
    #[arg(long)]
    scope: bool,
    /// Take a lapsed claim's paths even though its holder has unlanded changes there
    #[arg(long, requires = "exclusive")]
    take_over: bool,
}

impl From<Request> for ClaimOptions {
    fn from(Request { paths, seats, exclusive, intent, ttl, wait, scope, take_over }: Request) -> Self {
        Self {
            wanted: seats.with(paths),
            exclusive,
            intent: intent.unwrap_or_default(),
            ttl,
            wait,
            scope,
            take_over,
            ..Self::default()
        }
    }
}

impl Args {
    pub fn run(self, cx: &Context) -> Result<ExitCode> {
        let options = ClaimOptions { lasts: self.lasts, pid: self.pid, no_scan: self.no_scan, ..self.request.into() };
        let claimed = cx.client.claim(&options, |queued| cx.out.note(|text| text.lines(describe::waiting(queued))))?;
        cx.out.show(&claimed, |text| {
            write(text, &claimed, options.wait);
            text.lines(cx.client.stray_words(&options).filter(|_| claimed.is_granted()));
        });
        exit_if(!claimed.is_granted(), Exit::Refused)
    }
}

pub(super) fn write(text: &mut Text, claimed: &Claimed, has_waited: bool) {
    text.lines(describe::claimed(claimed));
    let remedies = describe::Remedies {
        wait: if has_waited { "wait longer" } else { "queue with --wait" },
        take_over: "take it over with --take-over",
        write: &|holder| format!("write to the holder: meshctl send {} \"...\"", mesh_core::text::shell_word(holder)),
    };
    text.lines(describe::next_step(&claimed.reply, remedies).map(|step| format!("hint: {step}")));
}
