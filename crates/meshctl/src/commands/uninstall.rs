use std::process::ExitCode;

use mesh_agents::uninstall::{UninstallOptions, Uninstalled, check_may_purge, uninstall};
use mesh_client::Result;
use mesh_core::problem::Exit;

use super::confirmation::confirm;
use super::{Context, exit_if};
use crate::output::Text;

/// Remove meshctl's hooks, agent settings and service here, and stop the node
#[derive(clap::Args)]
#[command(after_help = "It leaves .mesh.toml, your tasks' worktrees and the program itself.\n\n\
                        Example: meshctl uninstall --dry-run")]
pub struct Args {
    /// Show what would be removed, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Also delete the node's folder: its key, claims, reserved numbers, tasks and messages
    #[arg(long)]
    purge: bool,
    /// Do not ask before deleting it
    #[arg(long, requires = "purge")]
    yes: bool,
}

impl Args {
    pub fn run(self, cx: &Context) -> Result<ExitCode> {
        let Self { dry_run, purge, yes } = self;
        let is_up = cx.client.node_is_up();
        if purge && is_up {
            check_may_purge(&cx.client)?;
        }
        if purge && !dry_run && !yes {
            let loss = "This deletes the node's tasks, messages and reserved numbers for good; `meshctl backup` saves the ledger.";
            confirm(cx, "deleting the node's folder", &[loss])?;
        }
        // Asking starts the node, so it waits until the user has agreed.
        if purge && !dry_run && !is_up {
            check_may_purge(&cx.client)?;
        }
        let done = uninstall(&cx.client, UninstallOptions { dry_run, purge })?;
        cx.out.show(&done, |text| write(text, &done));
        exit_if(!done.failures.is_empty(), Exit::Error)
    }
}

fn write(text: &mut Text, Uninstalled { dry_run, removed, notes, failures }: &Uninstalled) {
    if removed.is_empty() && failures.is_empty() {
        text.line("nothing to remove: no hooks, settings or service of meshctl's were found");
    }
    let label = if *dry_run { "would remove" } else { "removed" };
    text.lines(removed.iter().map(|one| format!("{label}: {}, {}", one.what, one.path.display())));
    text.lines(notes.iter().map(|note| format!("note: {note}")));
    for problem in failures {
        text.alarm(format!("error: {}", problem.message));
        text.line(format!("hint: {}", problem.hint));
    }
}
