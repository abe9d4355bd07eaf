use std::process::ExitCode;
use std::time::Duration;

use mesh_client::Result;
use mesh_client::describe::age;
use mesh_core::level;
use mesh_core::text::count;
use mesh_core::time::parse_duration;

use super::{Context, DONE};

/// Print the command with which another machine joins this mesh
#[derive(clap::Args)]
#[command(after_help = "Example: meshctl invite --uses 3 --for 1h")]
pub struct Args {
    /// How many machines it admits
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    uses: u32,
    /// How long it is valid [default: 15m]
    #[arg(long = "for", value_name = "DURATION", value_parser = parse_duration)]
    valid: Option<Duration>,
}

impl Args {
    pub fn run(self, cx: &Context) -> Result<ExitCode> {
        let invite = cx.client.invite(self.uses, self.valid)?;
        if !cx.out.json {
            let machines = count(invite.uses as usize, "machine");
            let valid = age(invite.valid_seconds);
            cx.out.note(|text| {
                text.line(format!(
                    "Run this on the other machine. It admits {machines} within {valid}; keep it secret."
                ));
                if invite.level > level::FIRST {
                    text.line(format!(
                        "Its meshctl must have rule level {}; an older one is told that the invite has expired.",
                        invite.level
                    ));
                }
            });
        }
        cx.out.show(&invite, |text| text.line(format!("meshctl join {}", invite.token)));
        DONE
    }
}
