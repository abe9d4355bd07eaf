//! The part of `doctor` that only the node can do: its peers, its majority and the mesh's safeguards.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use mesh_core::board::Board;
use mesh_core::ids::NodeId;
use mesh_core::level::{Announcement, Level};
use mesh_core::text::{count, shell_word};
use mesh_core::time::WallTime;
use mesh_core::voters;
use mesh_proto::{Caller, Check, CheckList};

use crate::edges::Links;
use crate::footprints::{Footprints, MORE_WATCHES};
use crate::membership::Mesh;
use crate::watchdog::InstalledHooks;

const PROBE_TIMEOUT: Duration = Duration::from_secs(2);

pub(crate) struct Diagnosis {
    mesh: Arc<Mesh>,
    footprints: Arc<Footprints>,
    installed_hooks: Arc<InstalledHooks>,
}

impl Diagnosis {
    pub fn new(mesh: &Arc<Mesh>, footprints: &Arc<Footprints>, installed_hooks: &Arc<InstalledHooks>) -> Self {
        Self { mesh: mesh.clone(), footprints: footprints.clone(), installed_hooks: installed_hooks.clone() }
    }

    pub async fn diagnose(&self, caller: Caller) -> CheckList {
        self.mesh.settle().await;
        self.installed_hooks.check().await;

        let mut checks = Vec::new();
        if let Some(problem) = self.mesh.membership_problem(&caller) {
            checks.push(Check::failed("mesh", problem.message, problem.hint));
        }
        if let Some(failure) = self.mesh.disk_failure() {
            checks.push(Check::failed("disk", failure, "make room on the disk that holds MESH_HOME"));
        }
        checks.extend(self.check_network().await);
        checks.push(match self.mesh.sync(PROBE_TIMEOUT * 2).await {
            Ok(()) => self.mesh.board(check_majority),
            Err(problem) => Check::failed("majority", problem.message, problem.hint),
        });

        let repo = Some(caller.repo.as_str()).filter(|repo| !repo.is_empty());
        self.mesh.view(None, |view| {
            checks.push(check_versions(&view.board, self.mesh.highest_level()));
            checks.extend(check_checkouts(&view.board, repo));
            checks.extend(check_safeguards(&view.board, repo, view.wall_time));
        });
        checks.extend(self.footprints.polling_notice(repo).map(|what| Check::warning("watches", what, MORE_WATCHES)));
        CheckList { checks }
    }

    async fn check_network(&self) -> Vec<Check> {
        let peers: Vec<_> =
            self.mesh.ledger().members().keys().copied().filter(|node| *node != self.mesh.me()).collect();
        if peers.is_empty() {
            return Vec::new();
        }
        let Some(links) = self.mesh.links() else {
            let hint = "see logs/node.log under MESH_HOME, or choose one with `meshctl up --listen IP:PORT`";
            return vec![Check::failed("port", "no port is open", hint)];
        };

        let mut checks = join_all(peers.iter().map(|peer| self.check_peer(&*links, *peer))).await.concat();
        checks.push(self.check_mdns(&*links, &peers));
        checks
    }

    async fn check_peer(&self, links: &dyn Links, peer: NodeId) -> Vec<Check> {
        let name = self.mesh.ledger().node_name(&peer);
        let (tcp, udp) = tokio::join!(self.mesh.probe(peer, PROBE_TIMEOUT), links.ping(&peer, PROBE_TIMEOUT));
        let answers_at_all = tcp.is_ok() || udp;
        if !answers_at_all && self.mesh.is_relayed(&peer) {
            return vec![Check::ok(&name, "it is relayed: no link reaches it, and other members pass everything on")];
        }
        if !answers_at_all && self.mesh.board(|board| board.bulletin.is_asleep(&peer)) {
            return vec![Check::warning(&name, "it is asleep", "the board is incomplete until it wakes")];
        }

        let addresses: Vec<_> = links.addresses_of(&peer).iter().map(ToString::to_string).collect();
        let no_answer = format!("no answer at {}", addresses.join(", "));
        let check = |protocol: &str, failure: Option<String>| {
            let title = format!("{name} on {protocol}");
            let Some(failure) = failure else { return Check::ok(&title, "it answers") };
            let hint = if answers_at_all {
                format!("let {protocol} through to that port, on both machines")
            } else {
                let system_hint = mesh_os::LOCAL_NETWORK_HINT.map(|hint| format!("; {hint}")).unwrap_or_default();
                let remove = format!("meshctl nodes remove {}", shell_word(&name));
                format!("wake {name} and run `meshctl up` there; if it is gone: {remove}{system_hint}")
            };
            Check::failed(&title, failure, hint)
        };
        let tcp_failure = tcp.err().map(|cause| format!("{no_answer} ({cause})"));
        vec![check("TCP", tcp_failure), check("UDP", (!udp).then_some(no_answer))]
    }

    fn check_mdns(&self, links: &dyn Links, peers: &[NodeId]) -> Check {
        let hint =
            "let UDP port 5353 through, or give this node a --peer with a stable name in case every address changes";
        if !self.mesh.wants_mdns() {
            return Check::ok("mDNS", "it is turned off; saved and static addresses are used");
        }
        if !links.uses_mdns() {
            return Check::warning("mDNS", "it could not be started", hint);
        }
        match peers.iter().filter(|peer| links.is_advertised(peer)).count() {
            0 => Check::warning("mDNS", "no member has been seen through it", hint),
            seen => Check::ok("mDNS", format!("it has seen {seen} of {}", count(peers.len(), "peer"))),
        }
    }
}

fn check_majority(board: &Board<'_>) -> Check {
    let ledger = board.ledger;
    let voter_count = ledger.raft_membership().voters.len();
    let reachable = ledger.voters().filter(|voter| board.is_reachable(voter)).count();
    let spare = reachable.saturating_sub(voter_count / 2 + 1);
    let detail = format!("{}; it can lose {}", voters::dependence(ledger), count(spare, "voter"));

    let anchors = ledger.members().values().filter(|member| member.profile.anchor).count();
    match spare {
        0 if voter_count > 1 => Check::warning("majority", detail, "wake the voters that are away"),
        0 if anchors == 2 => {
            let hint = "make a third machine an anchor, or run `meshctl up --no-anchor` on both";
            Check::warning("majority", format!("two anchors make one voter: {detail}"), hint)
        }
        0 if ledger.members().len() > 1 && anchors == 0 => {
            let hint = "run `meshctl up --anchor` on a machine that is always on, or add a third";
            Check::warning("majority", detail, hint)
        }
        _ => Check::ok("majority", detail),
    }
}

fn check_versions(board: &Board<'_>, level: Level) -> Check {
    let ours = Announcement { version: env!("CARGO_PKG_VERSION"), level };
    let described = |announced: Announcement<'_>| format!("{} (rule level {})", announced.version, announced.level);
    let differing = |node: &NodeId| {
        let theirs = board.bulletin.announcement(node).filter(|theirs| *theirs != ours)?;
        Some(format!("{} runs {}", board.ledger.node_name(node), described(theirs)))
    };

    let others: Vec<_> = board.ledger.members().keys().filter_map(differing).collect();
    if others.is_empty() {
        return Check::ok("versions", format!("every node heard from runs {}", described(ours)));
    }
    let detail = format!("this node runs {}; {}", described(ours), others.join(", "));
    let hint = "install the newest on each machine, then run `meshctl down` and `meshctl up` there";
    Check::warning("versions", detail, hint)
}

/// One failure for each checkout of `repo` that cannot be read.
fn check_checkouts(board: &Board<'_>, repo: Option<&str>) -> Vec<Check> {
    let mut checks = Vec::new();
    for (node, footprint) in board.bulletin.footprints() {
        if let Some(cause) = &footprint.unreadable
            && repo.is_none_or(|repo| *footprint.place.repo == *repo)
        {
            let detail = format!("{} on {}: {cause}", footprint.place.checkout, board.ledger.node_name(&node));
            let hint = "mend it there, or run `git worktree remove` or `git worktree prune`";
            checks.push(Check::failed("checkout", detail, hint));
        }
    }
    checks
}

fn check_safeguards(board: &Board<'_>, repo: Option<&str>, now: WallTime) -> Vec<Check> {
    let faults = board.safeguard_faults(repo, now);
    if faults.is_empty() {
        return vec![Check::ok("safeguards", "no duty or hook has gone")];
    }
    let checks = faults.into_iter().map(|fault| {
        let check = if fault.is_routine { Check::warning } else { Check::failed };
        check("safeguards", fault.what, fault.hint)
    });
    checks.collect()
}
