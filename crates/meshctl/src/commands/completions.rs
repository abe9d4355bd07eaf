use std::process::ExitCode;

use clap_complete::Shell;
use mesh_client::Result;

use super::{Context, DONE};

/// Print the script with which a shell completes meshctl's commands
#[derive(clap::Args)]
#[command(after_help = "Example: meshctl completions bash > ~/.local/share/bash-completion/completions/meshctl")]
pub struct Args {
    /// The shell
    shell: Shell,
}

impl Args {
    pub fn run(self, cx: &Context) -> Result<ExitCode> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut crate::help::public_commands(), "meshctl", &mut script);
        cx.out.show_own(&String::from_utf8_lossy(&script));
        DONE
    }
}
