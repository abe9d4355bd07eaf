mod layout;
mod rows;
pub(super) mod summary;

use std::process::ExitCode;

use mesh_client::Result;
use mesh_core::problem::Exit;
use mesh_proto::BoardReply;

use self::summary::Summary;
use super::{Context, DONE, exit_if};

/// Show every claim, number, session and unlanded change, over all machines
#[derive(clap::Args)]
#[command(after_help = "Example: meshctl board --watch")]
pub struct Args {
    /// Show it again whenever it changes
    #[arg(long)]
    watch: bool,
    /// One line of counts, for a prompt or a status bar
    #[arg(long)]
    short: bool,
    /// Every repository, not only this one
    #[arg(long)]
    all_repos: bool,
    /// Exit 4 if a machine has not been heard from or a checkout is unreadable
    #[arg(long, conflicts_with = "watch")]
    complete: bool,
}

impl Args {
    pub fn run(self, cx: &Context) -> Result<ExitCode> {
        if self.watch {
            return if self.short { self.watch_summary(cx) } else { self.watch_whole(cx) }.and(DONE);
        }
        let board = cx.client.board(self.all_repos)?;
        if self.short {
            show_summary(cx, &Summary::of(&board));
        } else {
            cx.out.show(&board, |text| layout::write(text, &board));
        }
        exit_if(self.complete && !board.complete, Exit::CannotSee)
    }

    fn watch_whole(&self, cx: &Context) -> Result<()> {
        let draw = |board: BoardReply| cx.out.frame(&board, |text| layout::write(text, &board));
        // On a screen the ages move, and the window may be resized.
        cx.client.watch_board(self.all_repos, cx.out.is_screen(), draw)
    }

    fn watch_summary(&self, cx: &Context) -> Result<()> {
        let mut shown = None;
        let ended = cx.client.watch_board(self.all_repos, true, |board| {
            let summary = Summary::of(&board);
            if shown.as_ref() != Some(&summary) {
                show_summary(cx, shown.insert(summary));
            }
        });
        // A status bar keeps the last line, and shows no errors.
        if !cx.out.json {
            cx.out.show(&(), |text| text.line("NOT LIVE"));
        }
        ended
    }
}

fn show_summary(cx: &Context, summary: &Summary) {
    cx.out.show(summary, |text| text.line(summary.line()));
}
