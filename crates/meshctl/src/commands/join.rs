use std::process::ExitCode;

use mesh_client::{Result, describe};
use mesh_proto::{Claim, JoinProgress, StatusReply};
use serde::Serialize;

use super::{Context, DONE};

/// Join a mesh by its invite, bringing this node's claims, numbers and tasks
#[derive(clap::Args)]
#[command(after_help = "Example: meshctl join mesh1...")]
pub struct Args {
    /// What `meshctl invite` printed
    #[arg(required = true, value_name = "TOKEN")]
    token: Vec<String>,
    /// For a container or a CI job: never vote, and be forgotten after an hour's absence
    #[arg(long)]
    ephemeral: bool,
}

#[derive(Serialize)]
struct Joined {
    #[serde(flatten)]
    status: StatusReply,
    lost: Vec<Claim>,
    repeated_numbers: Vec<String>,
    dropped: Vec<String>,
}

impl Args {
    pub fn run(self, cx: &Context) -> Result<ExitCode> {
        let reply = cx.client.join_with_progress(self.token.concat(), self.ephemeral, |it| cx.out.step(&step(it)))?;
        let joined = Joined {
            status: reply.status.unwrap_or_default(),
            lost: reply.lost,
            repeated_numbers: reply.repeated_numbers,
            dropped: reply.dropped,
        };
        cx.out.show(&joined, |text| {
            let others = joined.status.nodes.iter().filter(|node| !node.this).map(|node| &node.name);
            text.line(format!("joined {} as {}", describe::some_of(others, 5), joined.status.node));
            text.line(&joined.status.depends);
            for lost in &joined.lost {
                text.alarm(format!(
                    "lost: {} of {} (claim {}) was {}",
                    describe::targets(lost),
                    lost.session,
                    lost.id,
                    lost.note
                ));
            }
            joined.repeated_numbers.iter().for_each(|clash| text.alarm(format!("clash: {clash}")));
            joined.status.warnings.iter().for_each(|warning| text.alarm(format!("warning: {warning}")));
        });
        DONE
    }
}

fn step(JoinProgress { step, done, total, bytes_moved }: &JoinProgress) -> String {
    match step.as_str() {
        "receiving" => format!("receiving the mesh's ledger: {} of {} kB", done / 1_000, total / 1_000),
        _ => format!("entering what this node brings: {done} of {total} batches, {} kB so far", bytes_moved / 1_000),
    }
}
