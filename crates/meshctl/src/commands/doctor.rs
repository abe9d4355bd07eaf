use std::path::PathBuf;
use std::process::ExitCode;

use mesh_client::Result;
use mesh_core::problem::Exit;
use mesh_proto::Check;
use serde_json::json;

use super::{Context, DONE, exit_if};
use crate::output::Text;

/// Check this machine and repository, and say how to mend each fault
#[derive(clap::Args)]
#[command(after_help = "Example: meshctl doctor --bundle report.json\n\n\
    It exits 1 if a check failed; a warning alone does not. With --bundle it exits 0 once the file is written.")]
pub struct Args {
    /// Also write a new file for a bug report: versions, checks, status and logs, without keys or messages
    #[arg(long, value_name = "FILE")]
    bundle: Option<PathBuf>,
}

impl Args {
    pub fn run(self, cx: &Context) -> Result<ExitCode> {
        let Some(file) = self.bundle else {
            let checks = cx.client.doctor();
            cx.out.show(&json!({ "ok": is_healthy(&checks), "checks": checks }), |text| write(text, &checks));
            return exit_if(!is_healthy(&checks), Exit::Error);
        };

        let checks = cx.client.write_bundle(&file)?;
        let document = json!({ "ok": is_healthy(&checks), "checks": checks, "bundle": file.to_string_lossy() });
        cx.out.show(&document, |text| {
            write(text, &checks);
            text.line(format!("wrote {}", file.display()));
            text.line("it names machines, addresses, sessions and paths, so read it before you share it");
        });
        DONE
    }
}

fn is_healthy(checks: &[Check]) -> bool {
    checks.iter().all(|check| check.status != "failed")
}

fn write(text: &mut Text, checks: &[Check]) {
    for check in checks {
        let line = format!("{:<8}{}: {}", check.status, check.name, check.detail);
        if check.status == "failed" {
            text.alarm(line);
        } else {
            text.line(line);
        }
        if !check.hint.is_empty() {
            text.line(format!("        hint: {}", check.hint));
        }
    }
}
