//! Leaders and voters that stall, leave and return.

use std::pin::pin;

use futures_util::FutureExt;
use futures_util::future::join_all;
use mesh_core::board::ClaimState;
use mesh_core::ledger::{Command, Outcome};
use mesh_core::limits::DEFAULT_TTL;

use super::{play, secs};
use crate::simulation::edges::packets::Weather;
use crate::simulation::load::gate::seat_request;
use crate::simulation::load::{Agent, Request};
use crate::simulation::machine::{Halt, Machine};
use crate::simulation::setup::Setup;
use crate::simulation::world::World;

#[test]
fn a_leader_that_stalls_on_disk_and_is_deposed_grants_and_expires_nothing_on_waking() {
    play(Setup::of(3), async |world, _| {
        let [old, holder, rival] = world.voters();
        let kept = world.hold(holder, "kept", secs(8)).await;
        world.machines[old].drive.lock().is_stalled = true;
        world.isolate(old);
        let late = seat_request(world.key(old), "contested", secs(8));
        let mut late = pin!(world.machines[old].ask_ledger(|ledger| async move { ledger.claim(late, secs(50)).await }));
        let won = world.hold(rival, "contested", secs(8)).await;
        // By the old leader's timers, both leases run out meanwhile.
        world.sleep(12_000).await;
        assert!(late.as_mut().now_or_never().is_none());

        world.machines[old].drive.lock().is_stalled = false;
        world.wires.borrow_mut().cuts.clear();
        assert!(matches!(late.await, Ok(Ok(Outcome::Refused { blockers, .. })) if *blockers[0].id() == won));
        world.sleep(3_000).await;
        assert_eq!(world.state(holder, &kept), Some(ClaimState::Held));
        assert_eq!(world.events(old, "claim_lapsed"), 0);
    });
}

#[test]
fn a_leader_whose_disk_stalls_does_not_stop_the_others_from_granting() {
    play(Setup::of(3), async |world, _| {
        let [old, other, _] = world.voters();
        world.machines[old].drive.lock().is_stalled = true;
        for _ in 0..100 {
            assert!(world.number(other).await.is_some(), "{}", world.describe());
        }
    });
}

#[test]
fn a_dead_holders_claim_lapses_despite_an_election_every_few_seconds() {
    play(Setup::of(4), async |world, _| {
        let voters = world.voters();
        let holder = world.indexes().find(|machine| !voters.contains(machine)).unwrap();
        world.hold(holder, "deploy", secs(10)).await;
        world.keep_down(holder);

        let died = world.now();
        let mut elections = 0;
        while voters.iter().all(|voter| world.events(*voter, "claim_lapsed") == 0) {
            assert!(world.now() - died < 14_000, "elections extended the lease");
            let leader = &world.machines[world.leader().unwrap()];
            leader.halt.set(Some(Halt::Frozen));
            world.until("another leads", || world.leader().is_some()).await;
            leader.halt.set(None);
            world.sleep(1_000).await;
            elections += 1;
        }
        assert!(elections >= 3 && world.now() - died >= 9_900, "{elections} elections");
    });
}

#[test]
fn a_returning_node_forces_no_election() {
    play(Setup::of(3), async |world, _| {
        let [leader, wanderer, _] = world.voters();
        let vote = world.vote(leader);
        let absences: [fn(&World, usize); 4] = [
            World::isolate,
            World::keep_down,
            |world, machine| world.machines[machine].halt.set(Some(Halt::Frozen)),
            |world, machine| world.machines[machine].halt.set(Some(Halt::Suspended)),
        ];
        for leave in absences {
            leave(&world, wanderer);
            world.sleep(8_000).await;
            world.wires.borrow_mut().cuts.clear();
            world.machines[wanderer].halt.set(None);
            world.let_start(wanderer);
            world.sleep(3_000).await;
            assert_eq!(world.machines[wanderer].inside(|inside| inside.leader()), Some(Some(world.key(leader))));
            assert_eq!(world.vote(leader), vote);
        }
    });
}

#[test]
fn a_slow_and_lossy_network_causes_no_lapse_and_no_election() {
    play(Setup::of(4), async |world, _| {
        world.wires.borrow_mut().weather = Weather { delay_ms: 100..110, lost: 0.05, ..Weather::default() };
        let mut held = Vec::new();
        for machine in world.indexes() {
            held.push(world.hold(machine, &format!("seat{machine}"), DEFAULT_TTL).await);
        }

        let leader = world.leader().unwrap();
        let before = (world.vote(leader), world.events(leader, "voters_changed"));
        for _ in 0..3_000 {
            world.sleep(100).await;
            assert!(held.iter().enumerate().all(|(machine, id)| world.state(machine, id) == Some(ClaimState::Held)));
        }
        assert_eq!(world.events(leader, "claim_lapsed"), 0);
        assert_eq!((world.vote(leader), world.events(leader, "voters_changed")), before);
    });
}

#[test]
fn an_anchor_keeps_granting_while_the_laptops_sleep_and_their_claims_are_regained_or_lost() {
    play(Setup { anchors: 1, ..Setup::of(3) }, async |world, _| {
        let untouched = world.hold(1, "docs", secs(2)).await;
        let wanted = world.hold(1, "deploy", secs(2)).await;
        world.machines[1..].iter().for_each(|laptop| laptop.halt.set(Some(Halt::Suspended)));
        world.sleep(20_000).await;
        world.hold(0, "deploy", secs(2)).await;
        assert_eq!(world.state(1, &wanted), Some(ClaimState::Uncertain));

        world.machines[1].halt.set(None);
        world.until("it is regained", || world.state(1, &untouched) == Some(ClaimState::Held)).await;
        assert_eq!(world.state(1, &wanted), Some(ClaimState::Lost));
    });
}

#[test]
fn an_absent_voter_is_replaced_and_a_removed_leader_hands_on() {
    play(Setup::of(5), async |world, _| {
        let [leader, absent, other] = world.voters();
        let is_unseated = |key| world.ledger(other).voters().count() == 3 && !world.ledger(other).is_voter(key);
        let absent_key = world.key(absent);
        world.keep_down(absent);
        world.until("its seat has moved", || is_unseated(&absent_key)).await;

        let leader_key = world.key(leader);
        let remove = Command::Remove { node: leader_key, why: "left".into() };
        assert!(world.on_ledger(other, |ledger| async move { ledger.propose(remove, secs(5)).await }).await.is_ok());
        world.until("the leader is out", || is_unseated(&leader_key)).await;
        world.keep_down(leader);
        assert_eq!(world.number(other).await, Some(1));
    });
}

#[test]
fn a_voter_that_is_shut_out_while_it_answers_calls_stops_without_a_panic() {
    for busy_for_ms in [100, 130, 170, 220] {
        play(
            Setup { requests: vec![Request::Number], longest_rest_ms: 20, ..Setup::of(4) },
            async move |world, operator| {
                let survivor = world.indexes().find(|machine| !world.voters().contains(machine)).unwrap();
                let agents = Agent::all(&world);
                let superseding = async {
                    world.sleep(busy_for_ms).await;
                    operator.recover(&world.machines[survivor], None).await.unwrap();
                    let active = || world.machines.iter().filter_map(Machine::ledger_if_active).count();
                    world.until("the others are shut out", || active() == 1).await;
                    world.is_ending.set(true);
                };
                tokio::join!(join_all(agents.iter().map(Agent::work)), superseding);
                assert!(world.machines.iter().all(|machine| machine.started_at() == Some(0)));
            },
        );
    }
}

#[test]
fn a_follower_that_missed_a_nodes_return_does_not_tell_it_that_it_was_removed() {
    play(Setup { anchors: 1, ..Setup::of(3) }, async |world, operator| {
        let returning = &world.machines[1];
        let key = world.key(1);
        operator.remove(&world.machines[0], "n1".into()).await.unwrap();
        let both_know = || returning.ledger_if_active().is_none() && world.ledger(2).was_removed(&key);
        world.until("the removal is known", both_know).await;

        // The follower's copy counts as current for some seconds yet.
        world.wires.borrow_mut().cuts.extend([(0, 2), (2, 0)]);
        operator.join(returning, &world.machines[0]).await.unwrap();
        world.sleep(8_000).await;
        assert!(returning.ledger_if_active().is_some());
    });
}

#[test]
fn a_node_that_is_removed_just_as_it_becomes_the_sole_voter_does_not_take_the_majority_along() {
    for removed_after_ms in (0..800).step_by(20) {
        play(Setup::of(4), async move |world, operator| {
            let [leader, ..] = world.voters();
            let newcomer = world.indexes().find(|index| !world.ledger(leader).is_voter(&world.key(*index))).unwrap();
            world.wires.borrow_mut().weather = Weather { delay_ms: 20..21, ..Weather::default() };

            operator.set_anchor(&world.machines[newcomer], true).await.unwrap();
            world.sleep(removed_after_ms).await;
            let removing = operator.remove(&world.machines[leader], format!("n{newcomer}"));
            let _may_be_pending = removing.await;

            world.sleep(5_000).await;
            assert_eq!(world.number(leader).await, Some(1), "removed after {removed_after_ms} ms");
        });
    }
}

#[test]
fn a_leave_that_only_a_node_being_removed_could_take_over_from_gives_up_nothing() {
    play(Setup { anchors: 1, ..Setup::of(3) }, async |world, operator| {
        operator.remove(&world.machines[0], "n2".into()).await.unwrap();
        let id = world.hold(1, "seat", secs(60)).await;
        // The sole voter is marked for removal, and cannot hand its vote to a node that never stores the log.
        world.machines[1].drive.lock().is_full = true;
        assert!(operator.remove(&world.machines[1], "n0".into()).await.is_err());

        assert!(operator.leave(&world.machines[1], false).await.is_err());
        assert_eq!(world.state(1, &id), Some(ClaimState::Held));
    });
}
