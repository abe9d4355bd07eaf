use std::process::ExitCode;

use mesh_client::Result;
use mesh_git::init::DeclaredSeries;

use crate::commands::{Context, DONE};

/// Write .mesh.toml: the repository's id, its base, and the numbered series that it holds
#[derive(clap::Args)]
#[command(after_help = "Example: meshctl init && git add .mesh.toml")]
pub struct Args {}

impl Args {
    pub fn run(self, cx: &Context) -> Result<ExitCode> {
        let made = cx.client.init()?;
        cx.out.show(&made, |text| {
            text.line(format!("{}: {}", if made.changed { "wrote" } else { "unchanged" }, made.path.display()));
            let mut rows = vec![("id".to_owned(), made.id.clone()), ("base".to_owned(), made.base.clone())];
            rows.extend(made.mesh.clone().map(|mesh| ("mesh".to_owned(), mesh)));
            rows.extend((!made.shared_added.is_empty()).then(|| ("shared".to_owned(), made.shared_added.join(", "))));
            rows.extend(made.series.iter().map(|series| (format!("series {}", series.name), describe(series))));
            text.table(rows.into_iter().map(|(key, value)| vec![key, value]));
            if made.changed {
                text.line("hint: commit it, and run `meshctl setup git` in each clone to guard commits and pushes");
            }
        });
        DONE
    }
}

fn describe(series: &DeclaredSeries) -> String {
    match series.kind.map(|kind| kind.as_str()).or(series.ordered.then_some("ordered")) {
        Some(order) => format!("{} ({order})", series.pattern),
        None => series.pattern.clone(),
    }
}
