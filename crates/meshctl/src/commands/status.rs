use std::process::ExitCode;

use mesh_client::Result;
use mesh_client::describe::{age, some_of};
use mesh_proto::{Member, NotifyTarget, StatusReply};

use super::{Context, DONE};
use crate::output::Text;

/// Show this node, its leader, and which machines grants depend on
#[derive(clap::Args)]
#[command(after_help = "Example: meshctl status --json")]
pub struct Args {}

impl Args {
    pub fn run(self, cx: &Context) -> Result<ExitCode> {
        show(cx, &cx.client.status()?)
    }
}

pub(super) fn show(cx: &Context, status: &StatusReply) -> Result<ExitCode> {
    cx.out.show(status, |text| write(text, status));
    DONE
}

pub(super) fn write(text: &mut Text, status: &StatusReply) {
    let field = |name: &str, value: String| format!("{name:<8}{value}");
    let up = status.nodes.iter().filter(|node| node.state != "unreachable").count();
    let listed = |state: &str, applies: fn(&Member) -> bool| {
        let names: Vec<_> = status.nodes.iter().filter(|node| applies(node)).map(|node| &node.name).collect();
        if names.is_empty() { String::new() } else { format!("; {state}: {}", some_of(names, 5)) }
    };
    let away = listed("asleep", |node| node.asleep)
        + &listed("not heard from", |node| node.state == "unreachable" && !node.asleep);
    let members = match status.nodes.len() {
        1 => "this node alone; add a machine with `meshctl invite`".to_owned(),
        all => format!("{up} of {all} nodes up{away}"),
    };
    let port = match &status.listen {
        Some(address) => format!("{address}, TCP and UDP; mDNS {}", if status.mdns { "on" } else { "off" }),
        None => "none is open".to_owned(),
    };
    let heard = status
        .hooks
        .iter()
        .filter_map(|hook| Some(format!("{} {} {} ago", hook.client, hook.event.as_ref()?, age(hook.age_seconds?))));
    let silent: Vec<_> =
        status.hooks.iter().filter(|hook| hook.event.is_none()).map(|hook| hook.client.as_str()).collect();
    let silent = (!silent.is_empty()).then(|| format!("none ever came from {}", silent.join(", ")));
    text.lines([
        field("node", format!("{} ({}), process {}, meshctl {}", status.node, status.role, status.pid, status.version)),
        field("mesh", format!("{}, epoch {}: {members}", status.mesh, status.epoch)),
        field("level", format!("{}; this node understands up to {}", status.level, status.node_level)),
        field("leader", status.leader.clone().unwrap_or_else(|| "none within reach".into())),
        field("voters", status.depends.clone()),
        field("port", port),
        field("nudges", if status.nudge { "on" } else { "off" }.into()),
        field("logs", if status.share_logs { "members may read its workers' logs" } else { "not shared" }.into()),
        field("hooks", heard.chain(silent).collect::<Vec<_>>().join("; ")),
    ]);
    text.lines(status.notify.iter().map(|target| field("notify", delivery(target))));
    text.lines(status.on_sleep.iter().map(|plan| field("sleep", plan.clone())));
    text.lines(status.awake.iter().map(|reason| field("awake", format!("kept so, since {reason}"))));
    text.lines(status.metrics.iter().map(|address| field("metrics", format!("http://{address}/metrics"))));
    status.warnings.iter().for_each(|warning| text.alarm(format!("warning: {warning}")));
}

fn delivery(NotifyTarget { target, pending, error }: &NotifyTarget) -> String {
    match (pending, error) {
        (_, Some(error)) => format!("{target}; {pending} waiting, since {error}"),
        (0, None) => target.clone(),
        (_, None) => format!("{target}; {pending} waiting"),
    }
}
