use std::process::ExitCode;

use mesh_client::{Result, describe};

use crate::commands::{Context, DONE};

/// Show the end of a task's log, from the machine that holds or last held it
#[derive(clap::Args)]
#[command(after_help = "Example: meshctl task log 12 --lines 40")]
pub struct Args {
    /// The task's number
    id: u64,
    /// Only this many lines [default: as many as fit into 64 KiB]
    #[arg(short = 'n', long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    lines: Option<u32>,
}

impl Args {
    pub fn run(self, cx: &Context) -> Result<ExitCode> {
        let log = cx.client.task_log(self.id, self.lines)?;
        if !cx.out.json {
            cx.out.note(|text| {
                describe::gaps(&log.gaps).for_each(|gap| text.alarm(gap));
                if log.truncated {
                    text.line(format!("earlier lines are in tasks/{}/log under MESH_HOME on {}", log.task, log.node));
                } else if log.text.is_empty() {
                    text.line(format!("the log on {} is empty", log.node));
                }
            });
        }
        cx.out.show(&log, |text| text.lines(log.text.replace('\t', "    ").lines()));
        DONE
    }
}
