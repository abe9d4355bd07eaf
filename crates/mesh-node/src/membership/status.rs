//! What a node says about its membership.

use mesh_core::board::Board;
use mesh_core::problem::Problem;
use mesh_core::text::rough;
use mesh_core::{level, voters};
use mesh_proto::views::Viewer;
use mesh_proto::{Member, StatusReply};

use super::Membership;

impl Membership {
    /// Gives what is about to change by itself a moment to do so.
    pub async fn settle(&self) {
        self.mesh.settle().await;
        if !self.mesh.is_current() {
            return;
        }
        if let Err(problem) = self.update_listing(&self.mesh.incarnation()).await {
            tracing::debug!(%problem, "this node's listing is out of date");
        }
        self.wait_for_due_raise().await;
    }

    /// The fields about the process, hooks and metrics are left empty.
    pub fn status(&self) -> StatusReply {
        let settings = self.mesh.settings();
        let links = self.mesh.links();
        let listen = self.port.address().filter(|_| links.is_some());
        let port_failed = settings.open && listen.is_none();

        self.mesh.view(None, |view| {
            let ledger = view.board.ledger;
            let mut voters: Vec<_> = ledger.voters().map(|voter| ledger.node_name(&voter)).collect();
            voters.sort();
            StatusReply {
                node: settings.name.to_string(),
                role: view.role(&view.board.me).into(),
                leader: view.leader.map(|leader| ledger.node_name(&leader)),
                voters,
                mesh: ledger.mesh().name(),
                epoch: ledger.mesh().epoch,
                version: env!("CARGO_PKG_VERSION").into(),
                level: ledger.level(),
                node_level: self.base.machine.highest_level,
                listen: listen.map(|address| address.to_string()),
                mdns: links.is_some_and(|links| links.uses_mdns()),
                depends: voters::dependence(ledger),
                nodes: self.members(view),
                warnings: self.warnings(&view.board, port_failed),
                nudge: settings.nudge,
                keep_vote: settings.keep_vote,
                share_logs: !settings.hides_logs,
                ..StatusReply::default()
            }
        })
    }

    fn members(&self, view: &Viewer<'_>) -> Vec<Member> {
        let ledger = view.board.ledger;
        let relayed = ledger.node_names(ledger.members().keys().filter(|node| self.mesh.is_relayed(node)));
        let mut members = view.members();
        for member in &mut members {
            member.relayed = relayed.contains(&member.name);
        }
        members
    }

    fn warnings(&self, board: &Board<'_>, port_failed: bool) -> Vec<String> {
        let in_full = |problem: Problem| format!("{}; {}", problem.message, problem.hint);
        let mut warnings = Vec::new();
        match self.mesh.incarnation().exclusion() {
            Some(exclusion) => warnings.push(in_full(exclusion.problem())),
            None if port_failed => warnings.push("its port could not be opened; the log says why".into()),
            None => {}
        }
        warnings.extend(self.mesh.disk_failure().map(|failure| format!("its disk cannot be written: {failure}")));
        warnings.extend(self.mesh.fork_warnings());
        if !board.ledger_is_current && !self.mesh.incarnation().ledger.joint_voters().is_empty() {
            warnings.push(in_full(self.mesh.no_leader()));
        }
        if self.receiving.lock().is_some() {
            warnings.push("a join is under way: the ledger of the new mesh is arriving".into());
        }
        warnings.extend(self.mesh.vote_given_up().map(in_full));

        let level = board.ledger.level();
        // A newcomer's announcement may still be on its way.
        let announced = |node: &_| board.bulletin.announcement(node).map_or(level, |announcement| announcement.level);
        let left_behind = board.ledger.node_names(&level::behind(board.ledger, level, announced));
        if !left_behind.is_empty() {
            let names = left_behind.join(", ");
            warnings.push(format!("below rule level {level}, and granted nothing until upgraded: {names}"));
        }

        if let Some(wait) = board.ledger.hold_off() {
            warnings.push(format!("after the recovery, nothing is granted exclusively for up to {}", rough(wait)));
        }
        warnings
    }
}
