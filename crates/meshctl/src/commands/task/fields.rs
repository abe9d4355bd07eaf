use std::path::PathBuf;

use mesh_client::Result;
use mesh_client::tasks::TaskFields;
use mesh_core::problem::{Code, Problem};

use super::Context;

/// What `task add` and `task edit` have in common.
#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub struct Fields {
    /// A file, folder or glob that it will change
    #[arg(long = "path", value_name = "PATH")]
    paths: Vec<String>,
    /// All that a worker with no other context must know
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    body: Option<String>,
    /// Read the body from a file, or with - from standard input
    #[arg(long, value_name = "FILE", conflicts_with = "body")]
    body_file: Option<PathBuf>,
    /// [default: medium]
    #[arg(long, value_parser = ["high", "medium", "low"], ignore_case = true)]
    priority: Option<String>,
    /// A task that must be closed first
    #[arg(long, value_name = "ID", value_delimiter = ',')]
    after: Vec<u64>,
    /// A hint for the worker's command, which gets it as MESH_TASK_DIFFICULTY
    #[arg(long)]
    difficulty: Option<String>,
    /// A hint for the worker's command, which gets it as MESH_TASK_MODEL
    #[arg(long)]
    model: Option<String>,
    /// Its brief: implementer (the default), researcher, reviewer, or .mesh/briefs/ROLE.md
    #[arg(long)]
    role: Option<String>,
}

impl Fields {
    pub fn read(self, cx: &Context, title: Option<String>) -> Result<TaskFields> {
        let Self { paths, body, body_file, priority, after, difficulty, model, role } = self;
        let read = |file: PathBuf| {
            let text = match file.as_os_str() == "-" {
                true => std::io::read_to_string(std::io::stdin()),
                false => std::fs::read_to_string(cx.client.options.dir.join(&file)),
            };
            let unreadable = |error| {
                Problem::of(
                    Code::BadFile,
                    format!("{} cannot be read: {error}", file.display()),
                    "name a file of UTF-8 text",
                )
            };
            text.map(|text| mesh_core::text::plain(&text)).map_err(unreadable)
        };
        let body = body.or(body_file.map(read).transpose()?);
        let paths = Some(paths).filter(|all| !all.is_empty());
        let after = Some(after).filter(|all| !all.is_empty());
        Ok(TaskFields { title, body, priority, paths, after, difficulty, model, role })
    }
}
