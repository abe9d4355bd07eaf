//! Findings in the forms that GitHub and GitLab show beside a pull request's files.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use mesh_client::Result;
use mesh_core::problem::{Code, Problem};
use serde_json::{Value, json};

use crate::commands::Context;

/// How a gate in CI treats its findings.
#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub struct Gate {
    /// List the same findings, and exit 0
    #[arg(long)]
    pub accept: bool,
    /// Also print the findings as annotations for GitHub Actions
    #[arg(long)]
    annotate_github: bool,
    /// Also add the findings to this GitLab code quality report
    #[arg(long, value_name = "FILE")]
    annotate_gitlab: Option<PathBuf>,
}

pub struct Annotation<'a> {
    pub rule: &'a str,
    pub path: &'a str,
    pub message: String,
    /// Tells GitLab that a finding is the same one as in an earlier run.
    pub identity: String,
    pub refuses: bool,
}

impl Gate {
    /// The word before a finding that refuses.
    pub fn label(&self) -> &'static str {
        if self.accept { "accepted" } else { "refused" }
    }

    pub fn annotate<'a>(&self, cx: &Context, annotations: impl Iterator<Item = Annotation<'a>> + Clone) -> Result<()> {
        let annotations = annotations.map(|one| Annotation { refuses: one.refuses && !self.accept, ..one });
        if self.annotate_github {
            let lines = annotations.clone().map(|one| one.for_github());
            match cx.out.json {
                true => cx.out.note(|text| text.lines(lines)),
                false => cx.out.show(&(), |text| text.lines(lines)),
            }
        }
        let Some(file) = &self.annotate_gitlab else { return Ok(()) };
        add_to_report(&cx.client.options.dir.join(file), annotations.map(|one| one.for_gitlab())).map_err(|error| {
            let message = format!("cannot add to the report {}: {error}", file.display());
            Problem::of(Code::Unwritable, message, "name a new file, or a code quality report, in a folder that exists")
        })
    }
}

impl Annotation<'_> {
    fn for_github(&self) -> String {
        let data = |text: &str| text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A");
        let file = data(self.path).replace(':', "%3A").replace(',', "%2C");
        let level = if self.refuses { "error" } else { "warning" };
        format!("::{level} file={file},title=meshctl {}::{}", self.rule, data(&self.message))
    }

    fn for_gitlab(&self) -> Value {
        json!({
            "check_name": format!("meshctl {}", self.rule),
            "description": self.message,
            "fingerprint": self.identity,
            "severity": if self.refuses { "blocker" } else { "minor" },
            "location": { "path": self.path, "lines": { "begin": 1 } },
        })
    }
}

fn add_to_report(file: &Path, issues: impl Iterator<Item = Value>) -> io::Result<()> {
    let mut report: Vec<Value> = match mesh_os::input::read_bytes(file) {
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        earlier => serde_json::from_slice(&earlier?)?,
    };
    for issue in issues {
        report.retain(|earlier| earlier["fingerprint"] != issue["fingerprint"]);
        report.push(issue);
    }
    std::fs::write(file, serde_json::to_vec_pretty(&report)?)
}
