mod format;
mod outcomes;
mod sessions;

use std::process::ExitCode;
use std::time::Duration;

use mesh_client::Result;
use mesh_core::time::parse_duration;

use self::format::{Format, Writer};
use super::{Context, DONE};

/// Show what landed, what failed, what waits for you, and what it cost
///
/// It also shows how each session spent its time.
#[derive(clap::Args)]
#[command(after_help = "Example: meshctl report --since 12h")]
pub struct Args {
    /// How far to look back, up to 3 days
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, default_value = "12h")]
    since: Duration,
    /// As Markdown, for a chat or an issue
    #[arg(long)]
    markdown: bool,
}

impl Args {
    pub fn run(self, cx: &Context) -> Result<ExitCode> {
        let history = cx.client.history(self.since)?;
        cx.out.show(&history, |text| {
            let format = if self.markdown { Format::Markdown } else { Format::Terminal };
            let mut writer = Writer::new(text, format);
            outcomes::write(&mut writer, &history, self.since);
            sessions::write(&mut writer, &history);
        });
        DONE
    }
}
