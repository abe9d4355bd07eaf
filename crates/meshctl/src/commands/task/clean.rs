use std::process::ExitCode;

use mesh_client::Result;
use mesh_client::tasks::{Cleaned, Remains};

use crate::commands::{Context, DONE};
use crate::output::Text;

/// Remove the worktrees and branches of closed tasks, and list what has to stay
#[derive(clap::Args)]
#[command(after_help = "Example: meshctl task clean 12 --force")]
pub struct Args {
    /// Only this task, which need not be closed but must not be taken
    id: Option<u64>,
    /// Also delete ignored files, and move uncommitted changes to `git stash`. An unmerged commit is always kept
    #[arg(long)]
    force: bool,
}

impl Args {
    pub fn run(self, cx: &Context) -> Result<ExitCode> {
        let cleaned = cx.client.clean_tasks(self.id, self.force, &|step| cx.out.note(|text| text.line(step)))?;
        cx.out.show(&cleaned, |text| write(text, &cleaned));
        DONE
    }
}

fn write(text: &mut Text, Cleaned { removed, kept }: &Cleaned) {
    if removed.is_empty() && kept.is_empty() {
        return text.line("nothing to clean: no such task has left a worktree or a branch in this clone");
    }
    for one in removed {
        let stash = if one.stashed { "; its uncommitted changes are in `git stash list`" } else { "" };
        text.line(format!("removed: {}{stash}", name(&one.remains)));
    }
    text.lines(kept.iter().map(|one| format!("kept: {}: {}", name(&one.remains), one.reason)));
    if kept.iter().any(|one| one.can_force) {
        text.line("hint: save what you need; --force then deletes ignored files, and stashes uncommitted changes");
    }
    if kept.iter().any(|one| !one.can_force) {
        text.line("hint: land or push the commits that you need; `git worktree remove --force` and `git branch -D` discard the rest");
    }
}

fn name(Remains { task, worktree, branch }: &Remains) -> String {
    let worktree = worktree.iter().map(|folder| folder.display().to_string());
    let parts: Vec<String> = worktree.chain(branch.iter().map(|branch| format!("branch {branch}"))).collect();
    format!("task {task}, {}", parts.join(" and "))
}
