//! Disks that fill up, and folders that are put back.

use futures_util::future::join_all;
use mesh_core::board::Board;
use mesh_core::ledger::Outcome;
use mesh_ledger::{Table, Write};

use super::{play, secs};
use crate::simulation::connection::Inside;
use crate::simulation::edges::checkouts::REPO;
use crate::simulation::load::gate::seat_request;
use crate::simulation::load::{Agent, Request, SERIES};
use crate::simulation::machine::Machine;
use crate::simulation::setup::Setup;

#[test]
fn a_voter_that_starts_from_an_old_copy_rejoins_under_a_new_id() {
    for seat in 0..2 {
        play(Setup::of(3), async move |world, _| {
            let index = world.voters()[seat];
            let machine = &world.machines[index];
            let raft_id = || machine.inside(|inside| inside.raft_id());
            let copy = machine.drive.lock().contents.clone();
            let old_id = raft_id().unwrap();
            for expected in 1..=5 {
                assert_eq!(world.number(index).await, Some(expected));
            }

            machine.lose_power();
            machine.drive.lock().put_back(copy, true);
            world.until("it has a new id", || raft_id().is_some_and(|id| id != old_id)).await;
            let is_seated_anew = || {
                let voters = world.ledger(index).raft_membership().voters.clone();
                voters.len() == 3 && voters.contains(&raft_id().unwrap()) && !voters.contains(&old_id)
            };
            world.until("it is seated under that id", is_seated_anew).await;
            assert_eq!(world.number(index).await, Some(6));
        });
    }
}

#[test]
fn a_sole_voter_that_starts_from_an_old_copy_repeats_no_number() {
    play(Setup { anchors: 1, ..Setup::of(3) }, async |world, _| {
        let copy = world.machines[0].drive.lock().contents.clone();
        assert_eq!(world.number(1).await, Some(1));

        world.machines[0].lose_power();
        world.machines[0].drive.lock().put_back(copy, true);
        assert_eq!(world.number(0).await, None);
        assert_eq!(world.number(1).await, None);
    });
}

#[test]
fn gossip_tells_two_starts_from_one_copy_apart_although_the_clock_was_set_back() {
    play(Setup { anchors: 1, ..Setup::of(3) }, async |world, _| {
        let machine = &world.machines[1];
        let announce = async |name| {
            world.until("the node has started", || machine.ledger().is_some()).await;
            Agent::new(&world, 1, name).make(Request::Announce).await;
        };
        machine.kill_node();
        let next_century = 5_000_000_000_000_u64;
        machine.drive.lock().contents.apply(vec![Write::meta("incarnation", &next_century)]);
        let copy = machine.drive.lock().contents.clone();
        announce("ada").await;
        world.sleep(2_000).await;

        machine.lose_power();
        machine.drive.lock().put_back(copy, true);
        world.isolate(1);
        for name in ["bo", "cy", "di"] {
            announce(name).await;
        }
        world.wires.borrow_mut().cuts.clear();
        world.sleep(5_000).await;

        let claimants = |machine: &Machine| {
            let names =
                |board: &Board<'_>| board.bulletin.claims().map(|claim| claim.owner.session.name.clone()).collect();
            machine.look(|node| node.membership.mesh().board::<Vec<_>>(names)).unwrap()
        };
        assert_eq!(claimants(machine).len(), 3);
        assert_eq!(claimants(&world.machines[0]), claimants(machine));
    });
}

#[test]
fn full_disks_acknowledge_nothing_and_recover_when_there_is_room() {
    for anchors in [0, 1] {
        play(Setup { anchors, ..Setup::of(3) }, async |world, _| {
            let failure_on = |machine: usize| world.machines[machine].inside(|inside| inside.disk_failure()).unwrap();
            assert_eq!(world.number(1).await, Some(1));
            world.machines.iter().for_each(|machine| machine.drive.lock().is_full = true);
            assert_eq!(world.number(0).await, None);
            assert_eq!(world.claim(1, "deploy", secs(5)).await, None);
            assert!(failure_on(0).is_some());

            world.machines.iter().for_each(|machine| machine.drive.lock().is_full = false);
            let last = world.number(2).await;
            assert!(last > Some(1));
            world
                .until("the failure is forgotten", || world.indexes().all(|machine| failure_on(machine).is_none()))
                .await;
            world.hold(2, "deploy", secs(5)).await;
            world.converge().await;
            assert_eq!(world.ledger(0).numbers().counter(REPO, &SERIES.into()).unwrap().highest(), last);
        });
    }
}

#[test]
fn the_log_and_the_snapshots_stay_bounded_even_with_a_voter_away() {
    play(Setup { entries_per_snapshot: 128, ..Setup::of(3) }, async |world, _| {
        let [leader, other, away] = world.voters();
        world.keep_down(away);

        let mut sizes = Vec::new();
        // The ledger's list of recent events is full after the first half.
        for _ in 0..80 {
            world.on_ledger(leader, claim_and_release_16).await;
            let drives = [leader, other].map(|machine| world.machines[machine].drive.lock());
            // Raft keeps what it is sending to the absent voter until that call has failed.
            assert!(sizes.len() < 20 || drives.iter().all(|drive| drive.contents.rows(Table::Log) <= 2 * 128));
            sizes.push(drives[0].contents.bytes(Table::Log) + drives[0].contents.bytes(Table::Meta));
        }
        let earlier = sizes[40..60].iter().max().unwrap();
        let later = sizes[60..].iter().max().unwrap();
        assert!(*later < earlier + earlier / 20, "the store grew from {earlier} to {later} bytes");

        world.let_start(away);
        world.converge().await;
        assert!(world.ledger(away).applied() > 2_560);
    });
}

async fn claim_and_release_16(ledger: Inside) {
    let churn = async |seat: usize| {
        let request = seat_request(ledger.me(), &format!("seat{seat:02}"), secs(60));
        let id = request.claim.id.clone();
        assert!(matches!(ledger.claim(request, secs(5)).await, Ok(Outcome::Granted(_))));
        ledger.release(vec![id], "", secs(5)).await.unwrap();
    };
    join_all((0..16).map(churn)).await;
}
