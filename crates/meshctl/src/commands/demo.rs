use std::path::PathBuf;
use std::process::ExitCode;

use mesh_client::Result;
use mesh_client::demo::{self, DemoOptions, Event};

use super::{Context, DONE};
use crate::output::Text;

/// Watch three nodes and scripted agents at work in a scratch repository
///
/// It opens the page in your browser, takes about two minutes, and leaves the page up for one more. It needs no network
/// and no agent client, leaves your own node and repositories alone, and removes everything when it ends.
/// Ctrl-C ends it at any time.
#[derive(clap::Args)]
#[command(after_help = "Example: meshctl demo")]
pub struct Args {
    /// Print the page's URL, and open no browser
    #[arg(long)]
    no_open: bool,
    /// Leave out the pauses for reading, and end as soon as the work is done
    #[arg(long)]
    fast: bool,
    /// Be the process that runs the demo in this folder
    #[arg(long = demo::STAGE_OPTION, hide = true)]
    stage: Option<PathBuf>,
}

impl Args {
    pub fn run(self, cx: &Context) -> Result<ExitCode> {
        if let Some(folder) = &self.stage {
            return demo::perform(folder, DemoOptions { fast: self.fast }).and(DONE);
        }

        let opens_browser = cx.out.is_screen() && !self.no_open;
        let show = |event: Event| {
            cx.out.show(&event, |text| write(text, &event));
            if let Event::Page { url } = &event
                && opens_browser
                && let Err(error) = open::that_detached(url)
            {
                cx.out.note(|text| text.line(format!("no browser could be opened ({error}); open the URL yourself")));
            }
        };
        cx.client.demo(DemoOptions { fast: self.fast }, show).and(DONE)
    }
}

fn write(text: &mut Text, event: &Event) {
    match event {
        Event::Chapter { title } => {
            text.line("");
            text.title(title);
        }
        Event::Remark { text: remark } => text.line(remark),
        Event::Page { url } => text.line(format!("Follow it on the page: {url}")),
        Event::Command { who, line, output } => {
            text.line(format!("  {who}$ {line}"));
            text.lines(output.lines().map(|line| format!("  {line}")));
        }
        Event::Output { line } => text.line(format!("  {line}")),
        Event::Removed { folder } => {
            text.line(format!("The demo has ended. Its nodes are stopped, and {folder} is removed."))
        }
    }
}
