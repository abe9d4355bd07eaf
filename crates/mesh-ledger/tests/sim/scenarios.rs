//! Particular misfortunes, step by step. The driver watches for two holders throughout.

use std::time::Duration;

use mesh_core::board::ClaimState;
use mesh_core::codec;
use mesh_core::ids::ClaimId;
use mesh_core::ledger::{Command, Denial, Ledger, Outcome};
use mesh_core::limits::DEFAULT_TTL;
use mesh_ledger::{Disk, Table};

use crate::cluster::{Cluster, Setup, secs};
use crate::holders::Broken;
use crate::machine::Halt;
use crate::network::{Weather, node_id};
use crate::requests::{ask, counter, next_number, owner, targets};

type Kept<T = ()> = Result<T, Broken>;

/// A calm mesh with its voters seated.
fn settled(setup: Setup) -> Kept<Cluster> {
    fastrand::seed(std::env::var("SIM_SEEDS").ok().and_then(|seed| seed.parse().ok()).unwrap_or(0));
    let voters = if setup.anchors == 1 { 1 } else { 3 };
    let mut cluster = Cluster::form(setup)?;
    cluster.pass(secs(3))?;
    assert!(cluster.nodes().all(|node| cluster.ledger(node, |ledger| ledger.voters().count()) == voters));
    Ok(cluster)
}

impl Cluster {
    /// The leader, and then the other voters.
    fn voters(&self) -> [usize; 3] {
        let leader = self.leader().expect("there is a leader");
        let others = self.nodes().filter(|node| *node != leader);
        let others: Vec<_> =
            others.filter(|node| self.ledger(leader, |ledger| ledger.is_voter(&node_id(*node)))).collect();
        [leader, others[0], others[1]]
    }

    fn claim(&mut self, node: usize, seat: &str, ttl: Duration) -> Kept<Option<ClaimId>> {
        let ask = ask(owner(node, "worker"), targets(&[], &[seat]), ttl);
        Ok(match self.ask(node, |at| async move { at.ledger.claim(ask, secs(5)).await })? {
            Ok(Outcome::Granted(grant)) => Some(grant.id().clone()),
            _ => None,
        })
    }

    fn hold(&mut self, node: usize, seat: &str, ttl: Duration) -> Kept<ClaimId> {
        Ok(self.claim(node, seat, ttl)?.expect("the seat is granted"))
    }

    fn number(&mut self, node: usize) -> Kept<Option<u64>> {
        let next = next_number(node, String::new());
        Ok(match self.ask(node, |at| async move { at.ledger.propose(next, secs(5)).await })? {
            Ok(Outcome::Reserved(numbers)) => Some(numbers[0]),
            _ => None,
        })
    }

    fn state(&self, node: usize, id: &ClaimId) -> Option<ClaimState> {
        let now = self.machines[node].clock(self.now);
        let services = self.machines[node].services()?;
        services.ledger.read(|ledger, holdings| Some(holdings.state(ledger.grants().get(id)?, now)))
    }

    fn events(&self, node: usize, kind: &str) -> usize {
        self.ledger(node, |ledger| ledger.events_after(0).1.filter(|event| event.kind == kind).count())
    }

    /// Changes with every election.
    fn vote(&self, node: usize) -> Vec<u8> {
        let stored = self.machines[node].disk.get(Table::Meta, b"raft_vote");
        stored.ok().flatten().expect("the node has voted")
    }

    fn converge(&mut self) -> Kept {
        self.until("the ledgers agree", |cluster| {
            let applied = |node: usize| cluster.machines[node].look(|at| at.ledger.ledger().applied());
            cluster.nodes().all(|node| applied(node).is_some() && applied(node) == applied(0))
        })
    }
}

#[test]
fn a_leader_that_stalls_on_disk_and_is_deposed_grants_and_expires_nothing_on_waking() -> Kept {
    let mut cluster = settled(Setup::of(3))?;
    let [old, holder, rival] = cluster.voters();
    let kept = cluster.hold(holder, "kept", secs(8))?;
    cluster.machines[old].disk.drive().stalled = true;
    cluster.isolate(old);
    let late = ask(owner(old, "worker"), targets(&[], &["contested"]), secs(8));
    let at = cluster.machines[old].services().unwrap().clone();
    let late = cluster.machines[old].spawn(async move { at.ledger.claim(late, secs(50)).await });
    let won = cluster.hold(rival, "contested", secs(8))?;
    // By the old leader's timers, both leases run out meanwhile.
    cluster.pass(secs(12))?;
    assert!(!late.is_finished());

    cluster.machines[old].disk.drive().stalled = false;
    cluster.network.cuts.clear();
    let late = cluster.ask(old, |_| late)?.unwrap();
    assert!(matches!(late, Ok(Outcome::Refused { blockers, .. }) if *blockers[0].id() == won));
    cluster.pass(secs(3))?;
    assert_eq!(cluster.state(holder, &kept), Some(ClaimState::Held));
    assert_eq!(cluster.events(old, "claim_lapsed"), 0);
    Ok(())
}

#[test]
fn a_leader_whose_disk_stalls_does_not_stop_the_others_from_granting() -> Kept {
    let mut cluster = settled(Setup::of(3))?;
    let [old, other, _] = cluster.voters();
    cluster.machines[old].disk.drive().stalled = true;
    for _ in 0..100 {
        assert!(cluster.number(other)?.is_some(), "{}", cluster.describe());
    }
    Ok(())
}

#[test]
fn a_dead_holders_claim_lapses_despite_an_election_every_few_seconds() -> Kept {
    let mut cluster = settled(Setup::of(4))?;
    let voters = cluster.voters();
    let holder = cluster.nodes().find(|node| !voters.contains(node)).unwrap();
    cluster.hold(holder, "deploy", secs(10))?;
    cluster.machines[holder].crash();
    let (died, mut elections) = (cluster.now, 0);
    while voters.iter().all(|voter| cluster.events(*voter, "claim_lapsed") == 0) {
        assert!(cluster.now - died < 14_000, "elections extended the lease");
        let leader = cluster.leader().unwrap();
        cluster.machines[leader].halt = Some(Halt::Frozen);
        cluster.until("another leads", |cluster| cluster.leader().is_some())?;
        cluster.machines[leader].halt = None;
        cluster.pass(secs(1))?;
        elections += 1;
    }
    assert!(elections >= 3 && cluster.now - died >= 9_900, "{elections} elections");
    Ok(())
}

#[test]
fn a_returning_node_forces_no_election() -> Kept {
    let mut cluster = settled(Setup::of(3))?;
    let [leader, wanderer, _] = cluster.voters();
    let vote = cluster.vote(leader);
    let absences: [fn(&mut Cluster, usize); 4] = [
        |cluster, node| cluster.isolate(node),
        |cluster, node| cluster.machines[node].crash(),
        |cluster, node| cluster.machines[node].halt = Some(Halt::Frozen),
        |cluster, node| cluster.machines[node].halt = Some(Halt::Suspended),
    ];
    for leave in absences {
        leave(&mut cluster, wanderer);
        cluster.pass(secs(8))?;
        cluster.network.cuts.clear();
        cluster.machines[wanderer].halt = None;
        cluster.start(wanderer);
        cluster.pass(secs(3))?;
        assert_eq!(cluster.leader_seen_by(wanderer), Some(leader));
        assert_eq!(cluster.vote(leader), vote);
    }
    Ok(())
}

/// Takes numbers, puts back the folder that `node` had before them, and expects it to vote again as someone new.
fn roll_back(mut cluster: Cluster, node: usize) -> Kept {
    let raft_id = |cluster: &Cluster| cluster.machines[node].look(|at| at.ledger.raft_id());
    let (copy, old_id) = (cluster.machines[node].disk.drive().contents.clone(), raft_id(&cluster));
    for expected in 1..=5 {
        assert_eq!(cluster.number(node)?, Some(expected));
    }
    cluster.machines[node].crash();
    cluster.machines[node].disk.drive().contents = copy;
    cluster.start(node);
    cluster.until("it has a new id", |cluster| raft_id(cluster).is_some() && raft_id(cluster) != old_id)?;
    let new_id = raft_id(&cluster).unwrap();
    cluster.until("it is seated under that id", |cluster| {
        let voters = cluster.ledger(node, |ledger| ledger.raft_membership().voters.clone());
        voters.len() == 3 && voters.contains(&new_id) && !voters.contains(&old_id.unwrap())
    })?;
    assert_eq!(cluster.number(node)?, Some(6));
    Ok(())
}

#[test]
fn a_voter_that_starts_from_an_old_copy_rejoins_under_a_new_id() -> Kept {
    for seat in 0..2 {
        let cluster = settled(Setup::of(3))?;
        let node = cluster.voters()[seat];
        roll_back(cluster, node)?;
    }
    Ok(())
}

#[test]
fn a_sole_voter_that_starts_from_an_old_copy_repeats_no_number() -> Kept {
    let mut cluster = settled(Setup { anchors: 1, ..Setup::of(3) })?;
    let copy = cluster.machines[0].disk.drive().contents.clone();
    assert_eq!(cluster.number(1)?, Some(1));
    cluster.machines[0].crash();
    cluster.machines[0].disk.drive().contents = copy;
    cluster.start(0);
    assert_eq!((cluster.number(0)?, cluster.number(1)?), (None, None));
    Ok(())
}

#[test]
fn a_command_of_a_higher_level_is_not_proposed_before_the_raise() -> Kept {
    let mut cluster = settled(Setup { raises_after: secs(10), ..Setup::of(3) })?;
    let reconcile = |cluster: &mut Cluster| {
        let command = Command::Reconcile(Default::default());
        cluster.ask(1, |at| async move { at.ledger.propose(command, secs(5)).await.ok() })
    };
    let applied = cluster.ledger(0, Ledger::applied);
    assert_eq!(reconcile(&mut cluster)?, Some(Outcome::Denied(Denial::NeedsLevel(2))));
    assert_eq!(cluster.ledger(0, Ledger::applied), applied);

    cluster.until("the level rises", |cluster| cluster.ledger(1, Ledger::level) == 2)?;
    assert!(matches!(reconcile(&mut cluster)?, Some(Outcome::Imported { .. })));
    Ok(())
}

#[test]
fn a_call_that_a_node_does_not_know_fails_alone_and_a_ledger_of_a_later_level_halts_it() -> Kept {
    #[derive(serde::Serialize)]
    struct Letter {
        mark: (u64, u64, u64),
        your_marks: [(); 0],
        understands: u32,
        needs: u32,
        gated: &'static str,
    }
    let mut cluster = settled(Setup::of(3))?;
    let held = cluster.hold(0, "deploy", DEFAULT_TTL)?;
    let call = |cluster: &mut Cluster, needs| {
        let letter = Letter { mark: (0, 0, 0), your_marks: [], understands: 3, needs, gated: "ACallOfTomorrow" };
        cluster.ask(0, |at| async move { at.ledger.answer(node_id(1), &codec::encode(&letter)).await.is_ok() })
    };

    assert!(call(&mut cluster, 2)?);
    assert_eq!((cluster.state(0, &held), cluster.number(0)?), (Some(ClaimState::Held), Some(1)));

    assert!(call(&mut cluster, 3)?);
    assert_eq!((cluster.state(0, &held), cluster.number(0)?), (Some(ClaimState::Lost), None));
    assert_eq!(cluster.number(1)?, Some(2));
    Ok(())
}

#[test]
fn full_disks_acknowledge_nothing_and_recover_when_there_is_room() -> Kept {
    for anchors in [0, 1] {
        let mut cluster = settled(Setup { anchors, ..Setup::of(3) })?;
        assert_eq!(cluster.number(1)?, Some(1));
        cluster.machines.iter().for_each(|machine| machine.disk.drive().full = true);
        assert_eq!((cluster.number(0)?, cluster.claim(1, "deploy", secs(5))?), (None, None));
        assert!(cluster.machines[0].look(|at| at.ledger.disk_failure()).unwrap().is_some());

        cluster.machines.iter().for_each(|machine| machine.disk.drive().full = false);
        let last = cluster.number(2)?;
        assert!(last > Some(1));
        cluster.until("the failure is forgotten", |cluster| {
            cluster.machines.iter().all(|machine| machine.look(|at| at.ledger.disk_failure()) == Some(None))
        })?;
        cluster.hold(2, "deploy", secs(5))?;
        cluster.converge()?;
        assert_eq!(cluster.ledger(0, |ledger| counter(ledger)?.highest()), last);
    }
    Ok(())
}

#[test]
fn the_log_and_the_snapshots_stay_bounded_even_with_a_voter_away() -> Kept {
    let mut cluster = settled(Setup { entries_per_snapshot: 128, ..Setup::of(3) })?;
    let [leader, other, away] = cluster.voters();
    cluster.machines[away].crash();
    let mut sizes = Vec::new();
    // The ledger's list of recent events is full after the first half.
    for _ in 0..80 {
        cluster.ask(leader, |at| async move {
            let churn = async |n: usize| {
                let ask = ask(owner(leader, "worker"), targets(&[], &[&format!("seat{n:02}")]), secs(60));
                let id = ask.claim.id.clone();
                assert!(matches!(at.ledger.claim(ask, secs(5)).await, Ok(Outcome::Granted(_))));
                at.ledger.release(vec![id], "", secs(5)).await.unwrap();
            };
            futures_util::future::join_all((0..16).map(churn)).await;
        })?;
        let drives = [leader, other].map(|node| cluster.machines[node].disk.drive());
        // Raft keeps what it is sending to the absent voter until that call has failed.
        assert!(sizes.len() < 20 || drives.iter().all(|drive| drive.contents.rows(Table::Log) <= 2 * 128));
        sizes.push(drives[0].contents.bytes());
    }
    let (earlier, later) = (sizes[40..60].iter().max().unwrap(), sizes[60..].iter().max().unwrap());
    assert!(*later < earlier + earlier / 20, "the store grew from {earlier} to {later} bytes");
    cluster.start(away);
    cluster.converge()?;
    assert!(cluster.ledger(away, Ledger::applied) > 2_560);
    Ok(())
}

#[test]
fn a_slow_and_lossy_network_causes_no_lapse_and_no_election() -> Kept {
    let mut cluster = settled(Setup::of(4))?;
    cluster.network.weather = Weather { delay_ms: 100..110, lost: 0.05, ..Weather::CALM };
    let held: Vec<_> =
        cluster.nodes().map(|node| cluster.hold(node, &format!("seat{node}"), DEFAULT_TTL)).collect::<Kept<_>>()?;
    let leader = cluster.leader().unwrap();
    let before = (cluster.vote(leader), cluster.events(leader, "voters_changed"));
    for _ in 0..3_000 {
        cluster.pass(Duration::from_millis(100))?;
        assert!(held.iter().enumerate().all(|(node, id)| cluster.state(node, id) == Some(ClaimState::Held)));
    }
    assert_eq!(cluster.events(leader, "claim_lapsed"), 0);
    assert_eq!((cluster.vote(leader), cluster.events(leader, "voters_changed")), before);
    Ok(())
}

#[test]
fn an_anchor_keeps_granting_while_the_laptops_sleep_and_their_claims_are_regained_or_lost() -> Kept {
    let mut cluster = settled(Setup { anchors: 1, ..Setup::of(3) })?;
    let (untouched, wanted) = (cluster.hold(1, "docs", secs(2))?, cluster.hold(1, "deploy", secs(2))?);
    (cluster.machines[1].halt, cluster.machines[2].halt) = (Some(Halt::Suspended), Some(Halt::Suspended));
    cluster.pass(secs(20))?;
    cluster.hold(0, "deploy", secs(2))?;
    assert_eq!(cluster.state(1, &wanted), Some(ClaimState::Uncertain));
    cluster.machines[1].halt = None;
    cluster.until("it is regained", |cluster| cluster.state(1, &untouched) == Some(ClaimState::Held))?;
    assert_eq!(cluster.state(1, &wanted), Some(ClaimState::Lost));
    Ok(())
}

#[test]
fn an_absent_voter_is_replaced_and_a_removed_leader_hands_on() -> Kept {
    let mut cluster = settled(Setup::of(5))?;
    let [leader, absent, other] = cluster.voters();
    let is_unseated = |cluster: &Cluster, node: usize| {
        cluster.ledger(other, |ledger| ledger.voters().count() == 3 && !ledger.is_voter(&node_id(node)))
    };
    cluster.machines[absent].crash();
    cluster.until("its seat has moved", |cluster| is_unseated(cluster, absent))?;
    let remove = Command::Remove { node: node_id(leader), why: "left".into() };
    assert!(cluster.ask(other, |at| async move { at.ledger.propose(remove, secs(5)).await })?.is_ok());
    cluster.until("the leader is out", |cluster| is_unseated(cluster, leader))?;
    cluster.machines[leader].crash();
    assert_eq!(cluster.number(other)?, Some(1));
    Ok(())
}
