use std::process::ExitCode;

use mesh_client::Result;
use mesh_client::describe::age;
use mesh_proto::Member;
use serde_json::json;

use super::confirmation::confirm;
use super::{Context, DONE};

const LEFT_BEHIND: &str = "Until it is upgraded, such a machine gets no exclusive claim or number, and its claims lapse. \
    It may suggest `meshctl recover`; that would shut out the rest of the mesh.";

/// List the machines of the mesh, remove one, or raise the rule level
#[derive(clap::Args)]
#[command(after_help = "Example: meshctl nodes remove old-laptop")]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Shut a machine out at once. Its exclusive claims end when their TTL has passed
    #[command(after_help = "Example: meshctl nodes remove old-laptop")]
    Remove {
        /// The machine
        name: String,
    },
    /// Raise the mesh's rule level without waiting for machines that run an older meshctl
    #[command(after_help = "Example: meshctl nodes raise")]
    Raise {
        /// Do not ask first
        #[arg(long, short)]
        yes: bool,
    },
}

impl Args {
    pub fn run(self, cx: &Context) -> Result<ExitCode> {
        let (status, removed) = match self.action {
            Some(Action::Remove { name }) => (cx.client.remove_node(name.clone())?, Some(name)),
            Some(Action::Raise { yes }) => return raise(cx, yes),
            None => (cx.client.status()?, None),
        };
        cx.out.show(&json!({ "nodes": status.nodes, "depends": status.depends }), |text| {
            text.lines(removed.map(|name| format!("removed {name}")));
            text.table(status.nodes.iter().map(|node| row(node, status.node_level)));
            text.line(&status.depends);
        });
        DONE
    }
}

fn raise(cx: &Context, yes: bool) -> Result<ExitCode> {
    let status = cx.client.status()?;
    let behind = status.nodes.iter().filter(|node| node.level < status.node_level);
    let behind: Vec<_> = behind.map(|node| node.name.clone()).collect();
    if !yes && !behind.is_empty() && status.level < status.node_level {
        let consequences = format!(
            "This raises the mesh to rule level {} for good, and leaves behind: {}.",
            status.node_level,
            behind.join(", ")
        );
        confirm(cx, "the raise", &[&consequences, LEFT_BEHIND])?;
    }

    let raised = cx.client.raise(behind)?;
    cx.out.show(&raised, |text| {
        text.line(format!("the mesh runs at rule level {}", raised.level));
        if !raised.left_behind.is_empty() {
            text.alarm(format!("left behind: {}", raised.left_behind.join(", ")));
            text.line(LEFT_BEHIND);
        }
    });
    DONE
}

fn row(node: &Member, own_level: u32) -> Vec<String> {
    let level = format!("level {}", node.level);
    let marks = [
        (node.this, "this node"),
        (node.anchor, "anchor"),
        (node.ephemeral, "ephemeral"),
        (node.relayed, "relayed"),
        (node.level != own_level, &level),
    ];
    let marks: Vec<_> = marks.into_iter().filter(|(applies, _)| *applies).map(|(_, mark)| mark).collect();
    let state = if node.asleep { "asleep" } else { &node.state };
    let state = node.silent_seconds.map_or(state.to_owned(), |seconds| format!("{state} {}", age(seconds)));
    vec![node.name.clone(), node.role.clone(), state, node.addresses.join(" "), marks.join(", ")]
}
