use std::path::PathBuf;
use std::process::ExitCode;

use mesh_client::Result;
use mesh_client::describe::some_of;
use mesh_client::worktrees::WorktreePrepared;
use mesh_core::slots::PORTS_PER_SLOT;
use serde_json::json;

use super::{Context, DONE};
use crate::output::Text;

const PATHS_NAMED: usize = 10;

/// Give a worktree what it needs to build and run, as `[worktree]` in .mesh.toml says
#[derive(clap::Args)]
#[command(after_help = "Example: git worktree add ../fix && meshctl worktree prepare ../fix")]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Check out submodules, copy and link ignored files, assign a slot and ports, and run `setup`
    #[command(after_help = "Example: meshctl worktree prepare ../fix")]
    Prepare {
        /// The worktree [default: the one that you are in]
        dir: Option<PathBuf>,
        /// Run `setup` even if it has succeeded there
        #[arg(long)]
        again: bool,
    },
    /// Run `teardown`, before you remove a worktree that you prepared
    #[command(after_help = "Example: meshctl worktree teardown ../fix && git worktree remove ../fix")]
    Teardown {
        /// The worktree [default: the one that you are in]
        dir: Option<PathBuf>,
    },
}

impl Args {
    pub fn run(self, cx: &Context) -> Result<ExitCode> {
        let on_step = |step| cx.out.note(|text| text.line(step));
        match self.action {
            Action::Prepare { dir, again } => {
                let prepared = cx.client.prepare_worktree(&dir.unwrap_or_default(), again, on_step)?;
                cx.out.show(&prepared, |text| write(text, &prepared));
            }
            Action::Teardown { dir } => {
                let ran = cx.client.tear_down_worktree(&dir.unwrap_or_default(), on_step)?;
                let line = if ran { "torn down" } else { "nothing to do: no teardown is due in that worktree" };
                cx.out.show(&json!({ "ran_teardown": ran }), |text| text.line(line));
            }
        }
        DONE
    }
}

fn write(text: &mut Text, WorktreePrepared { worktree, prepared, .. }: &WorktreePrepared) {
    let first = prepared.slot.port;
    let last = first + PORTS_PER_SLOT - 1;
    text.line(format!(
        "prepared: {}, with slot {} and ports {first} to {last}",
        worktree.display(),
        prepared.slot.slot
    ));
    for (label, paths) in
        [("copied", &prepared.copied), ("linked", &prepared.linked), ("left as it is", &prepared.kept)]
    {
        text.lines((!paths.is_empty()).then(|| format!("  {label}: {}", some_of(paths, PATHS_NAMED))));
    }
    text.lines(prepared.notes.iter().map(|note| format!("note: {note}")));
}
