use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use mesh_client::Result;
use mesh_client::tasks::TaskFields;
use mesh_core::limits;
use mesh_core::problem::{Code, Problem};
use mesh_os::input;

use super::Context;

const BYTE_ORDER_MARK: char = '\u{feff}';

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
        let body = body.or(body_file.map(|file| read_body(cx, &file)).transpose()?);
        let paths = Some(paths).filter(|all| !all.is_empty());
        let after = Some(after).filter(|all| !all.is_empty());
        Ok(TaskFields { title, body, priority, paths, after, difficulty, model, role })
    }
}

fn read_body(cx: &Context, file: &Path) -> Result<String> {
    // Carriage returns and a byte order mark are dropped, so a file may be longer than the body that it holds.
    let limit = 2 * limits::MESSAGE_BYTES + BYTE_ORDER_MARK.len_utf8();
    let bytes = match file.as_os_str() == "-" {
        true => input::read(io::stdin(), limit),
        false => input::read_file(&cx.client.options.dir.join(file), limit),
    };
    let text = bytes.and_then(|bytes| io::read_to_string(bytes.as_slice())).map_err(|error| match error.kind() {
        ErrorKind::FileTooLarge => {
            let message = format!("the body is past the limit of {} KiB", limits::MESSAGE_BYTES / 1_024);
            Problem::of(Code::Limit, message, "shorten it; long text can live in a file that it names")
        }
        _ => Problem::of(
            Code::BadFile,
            format!("{} cannot be read: {error}", file.display()),
            "name a file of UTF-8 text",
        ),
    })?;
    Ok(mesh_core::text::plain(&text))
}
