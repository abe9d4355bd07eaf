//! The part of `doctor` that only the node can do: its peers, its majority and the mesh's safeguards.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use mesh_core::ids::NodeId;
use mesh_core::level::{self, Announcement};
use mesh_core::text::count;
use mesh_core::voters;
use mesh_net::Network;
use mesh_proto::views::Viewer;
use mesh_proto::{Caller, Check, CheckList};

use crate::Result;
use crate::life::Life;
use crate::node::Node;

const PROBE: Duration = Duration::from_secs(2);

impl Node {
    pub async fn diagnose(&self, caller: Caller) -> Result<CheckList> {
        self.settle().await;
        self.look_for_installed_hooks().await;
        let life = self.life();
        let mut checks = Vec::from_iter(
            self.estrangement(&caller).map(|problem| Check::failed("mesh", problem.message, problem.hint)),
        );
        checks.extend(
            life.ledger
                .disk_failure()
                .map(|failure| Check::failed("disk", failure, "make room on the disk that holds MESH_HOME")),
        );
        let peers: Vec<_> = life.ledger.ledger().members().keys().copied().filter(|node| *node != life.me).collect();
        match life.wire.network() {
            Some(network) => {
                checks.extend(join_all(peers.iter().map(|peer| check_peer(&life, &network, *peer))).await.concat());
                checks.extend((!peers.is_empty()).then(|| self.check_mdns(&network, &peers)));
            }
            None if !peers.is_empty() => {
                checks.push(Check::failed(
                    "port",
                    "no port is open",
                    "see logs/node.log under MESH_HOME, or choose one with `meshctl up --listen IP:PORT`",
                ));
            }
            None => {}
        }
        checks.push(match self.sync(PROBE * 2).await {
            Ok(()) => self.view(None, check_majority),
            Err(problem) => Check::failed("majority", problem.message, problem.hint),
        });
        self.view(None, |view| {
            let repo = Some(caller.repo.as_str()).filter(|repo| !repo.is_empty());
            checks.push(check_versions(view));
            let unreadable = view
                .board
                .bulletin
                .footprints()
                .filter(|(_, footprint)| repo.is_none_or(|repo| *footprint.place.repo == *repo));
            checks.extend(unreadable.filter_map(|(node, footprint)| {
                let detail = format!(
                    "{} on {}: {}",
                    footprint.place.checkout,
                    view.board.ledger.node_name(&node),
                    footprint.unreadable.as_ref()?
                );
                Some(Check::failed(
                    "checkout",
                    detail,
                    "mend it there, or run `git worktree remove` or `git worktree prune`",
                ))
            }));
            let lapsed = view.board.lapsed_safeguards(repo, view.wall_time);
            checks.extend(lapsed.is_empty().then(|| Check::ok("safeguards", "no duty or hook has gone")));
            checks.extend(lapsed.into_iter().map(|lapse| {
                let check = if lapse.is_routine { Check::warning } else { Check::failed };
                check("safeguards", lapse.what, lapse.hint)
            }));
        });
        Ok(CheckList { checks })
    }

    fn check_mdns(&self, network: &Network, peers: &[NodeId]) -> Check {
        let hint =
            "let UDP port 5353 through, or give this node a --peer with a stable name in case every address changes";
        match (
            self.settings().uses_mdns(),
            network.uses_mdns(),
            peers.iter().filter(|peer| network.is_advertised(peer)).count(),
        ) {
            (false, ..) => Check::ok("mDNS", "it is turned off; saved and static addresses are used"),
            (_, false, _) => Check::warning("mDNS", "it could not be started", hint),
            (_, _, 0) => Check::warning("mDNS", "no member has been seen through it", hint),
            (_, _, seen) => Check::ok("mDNS", format!("it has seen {seen} of {}", count(peers.len(), "peer"))),
        }
    }
}

async fn check_peer(life: &Life, network: &Arc<Network>, peer: NodeId) -> Vec<Check> {
    let name = life.ledger.ledger().node_name(&peer);
    let (tcp, udp) = tokio::join!(life.ledger.answers(peer, PROBE), network.ping(&peer, PROBE));
    let addresses: Vec<_> = network.addresses_of(&peer).iter().map(ToString::to_string).collect();
    let check = |protocol: &str, answers: bool, other_answers: bool| {
        let (title, silence) = (format!("{name} on {protocol}"), format!("no answer at {}", addresses.join(", ")));
        match (answers, other_answers) {
            (true, _) => Check::ok(&title, "it answers"),
            (false, true) => {
                Check::failed(&title, silence, format!("let {protocol} through to that port, on both machines"))
            }
            (false, false) => Check::failed(
                &title,
                silence,
                format!(
                    "wake {name} and run `meshctl up` there; if it is gone: meshctl nodes remove {}{}",
                    mesh_core::text::shell_word(&name),
                    mesh_os::LOCAL_NETWORK_HINT.map(|hint| format!("; {hint}")).unwrap_or_default()
                ),
            ),
        }
    };
    vec![check("TCP", tcp, udp), check("UDP", udp, tcp)]
}

fn check_majority(view: &Viewer<'_>) -> Check {
    let ledger = view.board.ledger;
    let (seats, up) =
        (ledger.seating().voters.len(), ledger.voters().filter(|voter| view.board.is_reachable(voter)).count());
    let spare = up.saturating_sub(seats / 2 + 1);
    let detail = format!("{}; it can lose {}", voters::dependence(ledger), count(spare, "voter"));
    let is_anchored = ledger.members().values().any(|member| member.profile.anchor);
    match spare {
        0 if seats > 1 => Check::warning("majority", detail, "wake the voters that are away"),
        0 if ledger.members().len() > 1 && !is_anchored => Check::warning(
            "majority",
            detail,
            "run `meshctl up --anchor` on a machine that is always on, or add a third",
        ),
        _ => Check::ok("majority", detail),
    }
}

fn check_versions(view: &Viewer<'_>) -> Check {
    let (ledger, bulletin) = (view.board.ledger, view.board.bulletin);
    let ours = Announcement { version: env!("CARGO_PKG_VERSION"), level: level::HIGHEST };
    let described = |announced: Announcement<'_>| format!("{} (rule level {})", announced.version, announced.level);
    let differing = |node: &NodeId| {
        let theirs = bulletin.announcement(node).filter(|theirs| *theirs != ours)?;
        Some(format!("{} runs {}", ledger.node_name(node), described(theirs)))
    };

    let others: Vec<_> = ledger.members().keys().filter_map(differing).collect();
    if others.is_empty() {
        return Check::ok("versions", format!("every node heard from runs {}", described(ours)));
    }
    let detail = format!("this node runs {}; {}", described(ours), others.join(", "));
    let hint = "install the newest on each machine, then run `meshctl down` and `meshctl up` there";
    Check::warning("versions", detail, hint)
}
