use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::process::ExitCode;

use mesh_client::Result;
use mesh_proto::Settings;

use super::{Context, status};

/// Start the node, or change its settings; it remembers them
#[derive(clap::Args)]
#[command(after_help = "Example: meshctl up --name studio --anchor")]
pub struct Args {
    /// What others call this machine [default: its host name]
    #[arg(long)]
    name: Option<String>,
    /// One port for TCP and UDP, opened once the node has invited or joined [default: port 7468, on IPv4 and IPv6]
    #[arg(long, value_name = "IP:PORT")]
    listen: Option<SocketAddr>,
    /// This machine is always on, so it is preferred as a voter
    #[arg(long, overrides_with = "no_anchor")]
    anchor: bool,
    /// Undo --anchor
    #[arg(long)]
    no_anchor: bool,
    /// As the only voter, keep the vote when this machine sleeps, so that it can grant wherever it wakes
    #[arg(long, overrides_with = "no_keep_vote")]
    keep_vote: bool,
    /// Undo --keep-vote
    #[arg(long)]
    no_keep_vote: bool,
    /// Find other nodes by saved and static addresses alone
    #[arg(long, overrides_with = "mdns")]
    no_mdns: bool,
    /// Undo --no-mdns
    #[arg(long)]
    mdns: bool,
    /// Let this node wake its idle agent sessions, by typing a fixed line into their tmux panes
    #[arg(long, overrides_with = "no_nudge")]
    nudge: bool,
    /// Undo --nudge
    #[arg(long)]
    no_nudge: bool,
    /// Tell this webhook or shell line when a task fails or asks, a supervisor is lost, the queue is done or stuck, or
    /// a stall is not mended, anywhere in the mesh; these replace the earlier ones
    #[arg(long, value_name = "URL|COMMAND", num_args = 1..)]
    notify: Vec<String>,
    /// Forget every --notify
    #[arg(long, conflicts_with = "notify")]
    no_notify: bool,
    /// Keep the logs and last words of this machine's workers from other members
    #[arg(long, overrides_with = "share_logs")]
    no_share_logs: bool,
    /// Undo --no-share-logs
    #[arg(long)]
    share_logs: bool,
    /// Serve Prometheus metrics at /metrics, on loopback unless an IP is given
    #[arg(long, value_name = "[IP:]PORT", value_parser = loopback_by_default, overrides_with = "no_metrics")]
    metrics: Option<SocketAddr>,
    /// Undo --metrics
    #[arg(long)]
    no_metrics: bool,
    /// Where a member can be reached; these replace the earlier ones
    #[arg(long = "peer", value_name = "HOST:PORT")]
    peers: Vec<String>,
    /// Forget every --peer
    #[arg(long, conflicts_with = "peers")]
    no_peers: bool,
    /// Join a fleet by the certificate in this folder: ca.pem, node.pem and node.key
    #[arg(long, value_name = "DIR")]
    fleet: Option<PathBuf>,
    /// This is the fleet's first node, which the others join
    #[arg(long, requires = "fleet")]
    found: bool,
    /// Run the node in this process, as a service manager wants
    #[arg(long)]
    foreground: bool,
}

impl Args {
    pub fn run(self, cx: &Context) -> Result<ExitCode> {
        let switch = |on: bool, off: bool| (on || off).then_some(on);
        let changes_targets = self.no_notify || !self.notify.is_empty();
        let settings = Settings {
            name: self.name,
            listen: self.listen.map(|address| address.to_string()),
            anchor: switch(self.anchor, self.no_anchor),
            keep_vote: switch(self.keep_vote, self.no_keep_vote),
            mdns: switch(self.mdns, self.no_mdns),
            nudge: switch(self.nudge, self.no_nudge),
            share_logs: switch(self.share_logs, self.no_share_logs),
            notify: changes_targets.then(|| cx.client.notify_settings(self.notify)).transpose()?,
            metrics: self.metrics.map(|address| address.to_string()).or(self.no_metrics.then(String::new)),
            peers: self.peers,
            forget_peers: self.no_peers,
            fleet: self.fleet.map(|folder| cx.client.read_fleet(&folder, self.found)).transpose()?,
        };
        if self.foreground {
            return cx.client.become_node(&settings, cx.out.json).map(|never| match never {});
        }
        status::show(cx, &cx.client.up(settings)?)
    }
}

fn loopback_by_default(text: &str) -> Result<SocketAddr, &'static str> {
    let on_loopback = text.parse().map(|port| SocketAddr::new(Ipv4Addr::LOCALHOST.into(), port));
    on_loopback.or_else(|_| text.parse()).map_err(|_| "write it like 9468 or 0.0.0.0:9468")
}
