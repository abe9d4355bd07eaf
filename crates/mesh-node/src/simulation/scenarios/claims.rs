//! Claims that end, or must not, at an awkward moment.

use std::collections::BTreeSet;
use std::sync::Arc;

use mesh_core::board::ClaimState;
use mesh_core::ledger::{Command, Grant, Outcome};
use mesh_ledger::{Released, Table};

use super::{play, secs};
use crate::simulation::connection::Inside;
use crate::simulation::edges::packets::Weather;
use crate::simulation::faults;
use crate::simulation::load::gate::seat_request;
use crate::simulation::load::{Agent, Request};
use crate::simulation::setup::Setup;

fn one_voter() -> Setup {
    Setup { anchors: 1, ..Setup::of(3) }
}

#[test]
fn a_claim_that_is_asked_for_again_outlasts_a_pending_release_that_waits_behind_another() {
    play(one_voter(), async |world, _| {
        let first = world.hold(1, "first", secs(60)).await;
        let second = world.hold(1, "second", secs(60)).await;
        world.isolate(1);
        world.sleep(5_000).await;
        for (id, why) in [(first, "a"), (second.clone(), "b")] {
            let releasing = |ledger: Inside| async move { ledger.release(vec![id], why, secs(0)).await.unwrap() };
            assert_eq!(world.on_ledger(1, releasing).await, Released::Pending);
        }

        // With a leader back, the node sends the first release. The network holds that one up, and not the next request.
        world.wires.borrow_mut().cuts.clear();
        let is_current = || world.machines[1].inside(|inside| inside.is_current()) == Some(true);
        world.wires.borrow_mut().weather = Weather { delay_ms: 200..210, ..Weather::default() };
        world.until("it hears from the leader", is_current).await;
        world.wires.borrow_mut().weather = Weather::default();
        let again = seat_request(world.key(1), "second", secs(60));
        let outcome = world.on_ledger(1, |ledger| async move { ledger.claim(again, secs(5)).await }).await;
        assert!(matches!(outcome, Ok(Outcome::Granted(grant)) if *grant.id() == second));

        world.sleep(5_000).await;
        assert_eq!(world.ledger(1).grants().len(), 1);
        assert_eq!(world.state(1, &second), Some(ClaimState::Held));
    });
}

#[test]
fn a_claim_that_was_asked_for_twice_and_never_answered_is_released_after_a_restart() {
    play(one_voter(), async |world, _| {
        let agent = Agent::new(&world, 1, "ada");
        // Its requests get through and no answer does. Once it misses the leader, it sends no release either.
        world.wires.borrow_mut().cuts.extend([(0, 1), (2, 1)]);
        world.sleep(5_000).await;
        let mut askings = BTreeSet::new();
        for _ in 0..4 {
            agent.make(Request::LongClaim).await;
            askings.extend(world.ledger(0).grants().iter().map(|grant| (grant.id().clone(), grant.asked)));
        }
        assert!(askings.len() > 1 && askings.iter().all(|(id, _)| world.ledger(0).grants().get(id).is_some()));

        faults::kill(&world, &world.machines[1]);
        world.wires.borrow_mut().cuts.clear();
        world.sleep(5_000).await;
        assert_eq!(world.ledger(0).grants().len(), 0);
    });
}

#[test]
fn a_session_that_resumes_while_its_nodes_disk_stalls_keeps_what_it_is_granted() {
    play(one_voter(), async |world, _| {
        let machine = &world.machines[1];
        let agents = ["ada", "bo"].map(|name| Agent::new(&world, 1, name));
        for agent in &agents {
            agent.make(Request::Announce).await;
        }
        // Once the run is ending, requests wait long enough for an answer.
        world.is_ending.set(true);
        agents[1].make(Request::LongClaim).await;
        assert_eq!(world.ledger(1).grants().len(), 1);

        machine.drive.lock().is_stalled = true;
        for agent in &agents {
            agent.make(Request::Die).await;
        }
        world.sleep(1_000).await;
        let resuming = async {
            agents[1].resume_if_dead().await;
            agents[1].make(Request::LongClaim).await;
        };
        let recovering = async {
            world.sleep(3_000).await;
            machine.drive.lock().is_stalled = false;
        };
        tokio::join!(resuming, recovering);

        world.sleep(3_000).await;
        let ledger = world.ledger(1);
        let holders: Vec<_> = ledger.grants().iter().filter_map(|grant| grant.claim.process).collect();
        assert!(holders.len() == 1 && machine.processes.is_running(holders[0].pid), "{holders:?}");
    });
}

#[test]
fn a_removed_node_stops_a_command_whose_claim_was_being_revoked_even_across_a_restart() {
    for restarts in [false, true] {
        play(one_voter(), async move |world, operator| {
            let machine = &world.machines[1];
            let agent = Agent::new(&world, 1, "ada");
            let command = |grant: &Arc<Grant>| machine.processes.deadline(grant.claim.run?.pid);
            let running = || world.ledger(1).grants().iter().find(|grant| command(grant).is_some()).cloned();
            while running().is_none() {
                agent.make(Request::FrozenRun).await;
            }
            let grant = running().unwrap();

            let force = Command::Force {
                claim: grant.id().clone(),
                by: grant.claim.owner.session.clone(),
                why: "stuck".into(),
            };
            world.on_ledger(1, |ledger| async move { ledger.propose(force, secs(5)).await.unwrap() }).await;
            operator.remove(&world.machines[0], "n1".into()).await.unwrap();
            world.until("it knows", || machine.ledger_if_active().is_none()).await;
            world.sleep(500).await;
            if restarts {
                faults::kill(&world, machine);
            }

            assert!(command(&grant).is_some());
            world.sleep(7_000).await;
            assert!(command(&grant).is_none());
        });
    }
}

#[test]
fn a_claim_that_is_asked_for_again_outlasts_a_release_that_rests_on_its_older_terms() {
    play(one_voter(), async |world, _| {
        let id = world.hold(1, "seat", secs(60)).await;
        let present = || Grant::clone(world.ledger(1).grants().get(&id).unwrap());
        let release = |grant: Grant| {
            world.on_ledger(
                1,
                |ledger| async move { ledger.release_unchanged(vec![grant], "dead", secs(0)).await.unwrap() },
            )
        };
        let older = present();

        // The request commits, and its answer is held up until the release has begun.
        world.wires.borrow_mut().cuts.extend([(0, 1), (2, 1)]);
        let again = seat_request(world.key(1), "seat", secs(60));
        let asking = world.on_ledger(1, |ledger| async move { ledger.claim(again, secs(20)).await });
        let releasing = async {
            world.sleep(500).await;
            assert_eq!(release(older.clone()).await, Released::Pending);
            world.sleep(500).await;
            world.wires.borrow_mut().cuts.clear();
        };
        let (outcome, ()) = tokio::join!(asking, releasing);
        assert!(matches!(outcome, Ok(Outcome::Granted(grant)) if *grant.id() == id));

        release(older).await;
        world.sleep(5_000).await;
        assert_eq!(world.state(1, &id), Some(ClaimState::Held));

        release(present()).await;
        world.sleep(1_000).await;
        assert_eq!(world.state(1, &id), None);
    });
}

#[test]
fn a_claim_that_is_released_while_its_session_resumes_does_not_come_back() {
    play(one_voter(), async |world, _| {
        let agent = Agent::new(&world, 1, "ada");
        // Once the run is ending, requests wait long enough for an answer.
        world.is_ending.set(true);
        while world.ledger(1).grants().len() < 2 {
            agent.make(Request::FreshClaim).await;
        }
        let ids: Vec<_> = world.ledger(1).grants().iter().map(|grant| grant.id().clone()).collect();

        // The session asks for its claims one by one, so the second waits for as long as the first finds no leader.
        world.isolate(1);
        agent.make(Request::Die).await;
        world.sleep(1_000).await;
        agent.resume_if_dead().await;
        for id in &ids {
            assert_eq!(agent.send_release(id.as_str(), false).await, Ok(true));
        }

        world.wires.borrow_mut().cuts.clear();
        world.sleep(10_000).await;
        assert_eq!(world.ledger(0).grants().len(), 0);
    });
}

#[test]
fn a_waiter_that_was_granted_keeps_its_claim_when_its_node_restarts_with_an_older_ledger() {
    play(Setup { targets: 1, ..one_voter() }, async |world, _| {
        let agent = Agent::new(&world, 1, "ada");
        let key = world.key(1);
        let holds = || world.ledger(0).grants().of_node(&key).any(|grant| grant.is_granted());
        // A waiter chooses how long to wait, so this takes a few tries.
        while !holds() {
            let id = world.hold(2, "deploy", secs(60)).await;
            let releasing = async {
                // By then the node has stored its ledger with the claim queued.
                world.sleep(1_400).await;
                world
                    .on_ledger(2, |ledger| async move { ledger.release(vec![id], "done", secs(5)).await.unwrap() })
                    .await;
            };
            tokio::join!(agent.make(Request::Wait), releasing);
        }

        faults::kill(&world, &world.machines[1]);
        world.isolate(1);
        world.sleep(1_000).await;
        assert!(world.ledger(1).grants().of_node(&key).any(|grant| grant.ticket().is_some()));
        world.wires.borrow_mut().cuts.clear();
        world.sleep(5_000).await;
        assert!(holds());
    });
}

#[test]
fn a_waiter_whose_node_is_killed_just_as_it_is_granted_is_told_or_holds_nothing() {
    play(Setup { targets: 1, ..one_voter() }, async |world, _| {
        let key = world.key(1);
        let drive = &world.machines[1].drive;
        // The gap lies inside one write to the disk, so it takes many tries to hit.
        for attempt in 0..40 {
            let agent = Agent::new(&world, 1, &format!("try{attempt}-"));
            let id = world.hold(2, "deploy", secs(60)).await;
            let striking = async {
                world.sleep(100).await;
                let stored = || drive.lock().contents.rows(Table::Records);
                let with_waiter = stored();
                drive.lock().is_stalled = true;
                world.on_ledger(2, |ledger| async move { ledger.release(vec![id], "", secs(0)).await.unwrap() }).await;
                world.sleep(100).await;
                drive.lock().is_stalled = false;
                world.within(500, world.until("the waiter is off the disk", || stored() < with_waiter)).await;
                faults::kill(&world, &world.machines[1]);
            };
            tokio::join!(agent.make(Request::Wait), striking);
            world.sleep(3_000).await;

            for grant in world.ledger(0).grants().of_node(&key) {
                world.require(world.history.borrow().check_is_wanted(&grant.claim));
            }
            agent.make(Request::Die).await;
            world.until("the seat is free", || world.ledger(0).grants().is_empty()).await;
        }
    });
}
