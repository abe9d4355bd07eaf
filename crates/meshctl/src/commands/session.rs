use std::process::ExitCode;

use mesh_client::Result;
use mesh_client::describe::{self, age};
use mesh_proto::Session;
use serde_json::json;

use super::{Context, DONE};

/// Show which session this is, name its director, or declare it finished
#[derive(clap::Args)]
#[command(after_help = "Example: meshctl session --directed-by lead@studio")]
pub struct Args {
    /// The session that directs this one, and is told when it stalls [default: MESH_DIRECTOR]
    #[arg(long, value_name = "SESSION", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    directed_by: Option<String>,
    /// Undo --directed-by
    #[arg(long, conflicts_with = "directed_by")]
    undirected: bool,
    /// It has nothing left to do: no duty or night pushes it until a person gives it a new turn
    #[arg(long)]
    finished: bool,
    /// Undo --finished
    #[arg(long, conflicts_with = "finished")]
    unfinished: bool,
}

impl Args {
    pub fn run(self, cx: &Context) -> Result<ExitCode> {
        let director = self.directed_by.or(self.undirected.then(String::new));
        let session =
            cx.client.change_session(director, (self.finished || self.unfinished).then_some(self.finished))?;
        cx.out.show(&json!({ "session": session }), |text| text.line(sentence(&session)));
        DONE
    }
}

pub(super) fn sentence(session: &Session) -> String {
    let remarks =
        Some(describe::remarks(session)).filter(|remarks| !remarks.is_empty()).map(|remarks| format!(" ({remarks})"));
    let Session { name, node, state, state_seconds, .. } = session;
    format!("{name}@{node} is {state}, for {}{}", age(*state_seconds), remarks.unwrap_or_default())
}
