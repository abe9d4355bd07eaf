use std::path::PathBuf;
use std::process::ExitCode;

use mesh_client::Result;

use super::confirmation::confirm;
use super::{Context, status};

const MAY_REPEAT: &str =
    "numbers given out after this copy was made may repeat; fetch every branch before `number next`";

/// Start the mesh afresh from this node, when a majority of voters is gone for good
#[derive(clap::Args)]
#[command(after_help = "Example: meshctl recover")]
pub struct Args {
    /// Do not ask first
    #[arg(long, short)]
    yes: bool,
    /// Go on even though the mesh has a leader
    #[arg(long)]
    force: bool,
}

/// Recover the mesh from a backup
#[derive(clap::Args)]
#[command(after_help = "Example: meshctl restore mesh.backup")]
pub struct RestoreArgs {
    /// What `meshctl backup` wrote
    file: PathBuf,
    #[command(flatten)]
    recovery: Args,
}

impl RestoreArgs {
    pub fn run(self, cx: &Context) -> Result<ExitCode> {
        self.recovery.recover(cx, Some(self.file))
    }
}

impl Args {
    pub fn run(self, cx: &Context) -> Result<ExitCode> {
        self.recover(cx, None)
    }

    fn recover(self, cx: &Context, backup: Option<PathBuf>) -> Result<ExitCode> {
        if !self.yes {
            let consequences = [
                "This starts a new epoch with this node alone. Every exclusive claim becomes void, the other machines are",
                &format!("shut out until they join again, and {MAY_REPEAT}."),
            ];
            confirm(cx, "the recovery", &consequences)?;
        }
        let mut status = cx.client.recover(backup.as_deref(), self.force)?;
        status.warnings.extend([MAY_REPEAT.into(), "every other machine must join again with a new invite".into()]);
        status::show(cx, &status)
    }
}
