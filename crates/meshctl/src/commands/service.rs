use std::process::ExitCode;

use mesh_client::Result;
use serde_json::json;

use super::{Context, DONE, status};

/// Have systemd or launchd run the node, so that it is back after a crash or a reboot
#[derive(clap::Args)]
#[command(after_help = "Example: meshctl service install")]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Install the service for this user, and restart the node under it
    #[command(after_help = "Example: meshctl service install --dry-run")]
    Install {
        /// Print the service's file, and change nothing
        #[arg(long)]
        dry_run: bool,
    },
    /// Stop the service and remove it. The node's folder stays
    #[command(after_help = "Example: meshctl service remove")]
    Remove,
}

impl Args {
    pub fn run(self, cx: &Context) -> Result<ExitCode> {
        match self.action {
            Action::Install { dry_run: true } => {
                let service = cx.client.service()?;
                let document = json!({ "file": service.file, "definition": service.definition });
                cx.out.show(&document, |text| text.lines(service.definition.lines()));
            }
            Action::Install { dry_run: false } => install(cx)?,
            Action::Remove => {
                keep_edited(cx)?;
                let removed = cx.client.remove_service()?;
                cx.out.show(&json!({ "removed": removed }), |text| match &removed {
                    Some(file) => text.line(format!("removed {}", file.display())),
                    None => text.line("no service was installed"),
                });
            }
        }
        DONE
    }
}

/// Says so at once and on standard error, so that it is seen with --json, and if a later step fails.
fn keep_edited(cx: &Context) -> Result<()> {
    if let Some(copy) = cx.client.keep_edited_service()? {
        let note =
            format!("note: the service's file differs from what meshctl would write; it is kept in {}", copy.display());
        cx.out.note(|text| text.line(note));
    }
    Ok(())
}

fn install(cx: &Context) -> Result<()> {
    keep_edited(cx)?;
    let installed = cx.client.install_service()?;
    let risk = installed.starts.as_ref().err();
    cx.out.show(&json!({ "file": installed.file, "reboot_risk": risk, "status": installed.status }), |text| {
        status::write(text, &installed.status);
        text.line(format!("wrote {}", installed.file.display()));
        match &installed.starts {
            Ok(when) => text.line(format!("the node now starts {when}, and again after a crash")),
            Err(risk) => text.alarm(format!("warning: {}; {}", risk.message, risk.hint)),
        }
    });
    Ok(())
}
