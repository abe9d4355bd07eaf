use std::process::ExitCode;

use mesh_client::Result;
use serde_json::json;

use crate::commands::{Context, DONE};

/// Give up a reservation. The number is not given out again
#[derive(clap::Args)]
#[command(after_help = "Example: meshctl number release adr 12")]
pub struct Args {
    /// As .mesh.toml names it
    series: String,
    /// The reserved number
    #[arg(value_name = "N")]
    number: u64,
    /// Even if another session reserved it
    #[arg(long)]
    force: bool,
}

impl Args {
    pub fn run(self, cx: &Context) -> Result<ExitCode> {
        let released = cx.client.release_number(&self.series, self.number, self.force)?;
        cx.out.show(&json!({ "released": released }), |text| {
            text.line(format!("released: {} {}; it will not be given out again", released.series, released.number));
        });
        DONE
    }
}
