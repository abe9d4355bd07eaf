//! What a node says about itself.

use mesh_core::text::rough;
use mesh_core::{level, voters};
use mesh_proto::{HookUse, StatusReply};

use crate::Result;
use crate::node::Node;

const CLIENTS: [&str; 4] = ["claude", "codex", "gemini", "cursor"];

impl Node {
    pub async fn settled_status(&self) -> Result<StatusReply> {
        self.settle().await;
        if self.life().ledger.is_current() {
            drop(self.update_listing(&self.life()).await);
            self.await_due_raise().await;
        }
        Ok(self.status())
    }

    /// One for each member that was lately seen with another history.
    pub fn fork_warnings(&self) -> Vec<String> {
        let life = self.life();
        let rivals = life.ledger.rivals();
        let names = life.ledger.ledger().node_names(&rivals);
        names.iter().map(|name| format!("the ledger has forked: {name} has another history than this node")).collect()
    }

    pub fn status(&self) -> StatusReply {
        let (life, settings) = (self.life(), self.settings());
        let network = life.wire.network();
        let listen =
            self.sockets.lock().as_ref().filter(|_| network.is_some()).map(|sockets| sockets.address.to_string());
        let mut warnings = Vec::new();
        match life.shutout().map(super::Shutout::problem) {
            Some(problem) => warnings.push(format!("{}; {}", problem.message, problem.hint)),
            None if settings.open && listen.is_none() => {
                warnings.push("its port could not be opened; the log says why".into())
            }
            None => {}
        }
        warnings.extend(life.ledger.disk_failure().map(|failure| format!("its disk cannot be written: {failure}")));
        warnings.extend(self.fork_warnings());
        warnings.extend(self.vote_given_up().map(|problem| format!("{}; {}", problem.message, problem.hint)));
        let level = life.ledger.ledger().level();
        let left_behind = self.view(None, |view| {
            // A newcomer's announcement may still be on its way.
            let announced = |node: &_| view.board.bulletin.announcement(node).map_or(level, |it| it.level);
            view.board.ledger.node_names(&level::behind(view.board.ledger, level, announced))
        });
        if !left_behind.is_empty() {
            let names = left_behind.join(", ");
            warnings.push(format!("below rule level {level}, and granted nothing until upgraded: {names}"));
        }
        let metrics = self.exporter.lock().as_ref().map(|exporter| exporter.address.to_string());
        let unopened = |address| format!("metrics could not be served on {address}; the log says why");
        warnings.extend(settings.metrics.filter(|_| metrics.is_none()).map(unopened));
        let hooks = CLIENTS.map(|client| {
            let latest = self.sessions.hooks.lock().get(client).cloned();
            let (event, age_seconds) =
                latest.map(|(event, at)| (event, mesh_os::wall_time().since(at).as_secs())).unzip();
            HookUse { client: client.into(), event, age_seconds }
        });
        self.view(None, |view| {
            let ledger = view.board.ledger;
            let holding_off =
                |wait| format!("after the recovery, nothing is granted exclusively for up to {}", rough(wait));
            warnings.extend(ledger.hold_off().map(holding_off));
            let mut voters: Vec<_> = ledger.voters().map(|voter| ledger.node_name(&voter)).collect();
            voters.sort();
            StatusReply {
                node: settings.name.to_string(),
                pid: std::process::id(),
                role: view.role(&life.me).into(),
                leader: view.leader.map(|leader| ledger.node_name(&leader)),
                voters,
                mesh: ledger.mesh().name(),
                epoch: ledger.mesh().epoch,
                version: env!("CARGO_PKG_VERSION").into(),
                level,
                node_level: level::HIGHEST,
                listen,
                mdns: network.is_some_and(|network| network.uses_mdns()),
                depends: voters::dependence(ledger),
                nodes: view.members(),
                warnings,
                hooks: hooks.into(),
                nudge: settings.nudge,
                metrics,
                restarted_by_host: std::env::var_os("MESH_SERVICE").is_some_and(|value| value == "1"),
            }
        })
    }
}
