use std::process::ExitCode;

use mesh_client::{Result, describe};
use serde_json::json;

use super::{Context, DONE};

/// Hand an exclusive claim to another session, with no free moment in between
#[derive(clap::Args)]
#[command(after_help = "Example: meshctl transfer k3f9a0bc reviewer@studio -m \"tests pass, docs remain\"")]
pub struct Args {
    /// The claim
    id: String,
    /// NAME or NAME@NODE
    #[arg(value_name = "SESSION")]
    recipient: String,
    /// What the recipient should know
    #[arg(short = 'm', long, allow_hyphen_values = true)]
    note: Option<String>,
}

impl Args {
    pub fn run(self, cx: &Context) -> Result<ExitCode> {
        let claim = cx.client.transfer(self.id, self.recipient, self.note.unwrap_or_default())?;
        cx.out.show(&json!({ "claim": claim }), |text| match &claim {
            Some(claim) if claim.state == "revoking" => text.line(format!("pending: {}", describe::claim(claim))),
            Some(claim) => {
                let targets = describe::targets(claim);
                let holder = describe::address(claim);
                text.line(format!("transferred: {targets} to {holder} (claim {}, fence {})", claim.id, claim.fence));
            }
            None => text.line("transferred; the claim has since ended"),
        });
        DONE
    }
}
