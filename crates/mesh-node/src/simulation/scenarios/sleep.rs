//! Two laptops, of which the voter closes its lid.

use std::rc::Rc;

use mesh_core::ids::ClaimId;

use super::{play, secs};
use crate::edges::SleepNotice;
use crate::simulation::machine::Halt;
use crate::simulation::setup::Setup;
use crate::simulation::world::World;

fn laptops(count: usize) -> Setup {
    Setup { gives_sleep_notices: true, ..Setup::of(count) }
}

impl World {
    /// The voter and the other machine, which is at work.
    async fn two_at_work(self: &Rc<Self>) -> (usize, usize, ClaimId) {
        let voter = self.leader().unwrap();
        (voter, 1 - voter, self.hold(1 - voter, "work", secs(600)).await)
    }

    async fn close_lid(&self, machine: usize) {
        let machine = &self.machines[machine];
        machine.tell(SleepNotice::Sleep);
        self.until("the node lets its machine sleep", || !machine.delays_sleep()).await;
        machine.halt.set(Some(Halt::Suspended));
    }

    fn open_lid(&self, machine: usize) {
        self.machines[machine].halt.set(None);
        self.machines[machine].tell(SleepNotice::Wake);
    }

    async fn until_granted(&self, machine: usize) -> u64 {
        for _ in 0..4 {
            if let Some(number) = self.number(machine).await {
                return number;
            }
        }
        panic!("n{machine} is granted nothing\n{}", self.describe());
    }
}

#[test]
fn the_vote_goes_to_whichever_laptop_is_at_work_and_a_sleepers_claim_still_blocks() {
    play(laptops(2), async |world, _| {
        let (first, second, _) = world.two_at_work().await;
        world.hold(first, "kept", secs(600)).await;
        for (sleeper, awake, seat) in [(first, second, "kept"), (second, first, "work"), (first, second, "kept")] {
            let noticed = world.now();
            world.close_lid(sleeper).await;
            assert!(world.number(awake).await.is_some());
            assert!(world.now() - noticed < 1_000, "it took {} ms of simulated time", world.now() - noticed);
            assert!(world.ledger(awake).grants().iter().any(|grant| grant.claim.targets.seats == [seat.into()]));

            world.sleep(20_000).await;
            world.open_lid(sleeper);
            world.until_granted(sleeper).await;
            world.sleep(2_000).await;
        }
        assert_eq!(world.events(first, "claim_lapsed"), 0);
    });
}

#[test]
fn the_voter_keeps_its_vote_for_an_idle_laptop_and_as_an_anchor() {
    for anchors in [0, 1] {
        play(Setup { anchors, ..laptops(2) }, async move |world, _| {
            let voter = if anchors == 1 { world.two_at_work().await.0 } else { world.leader().unwrap() };
            world.close_lid(voter).await;
            assert_eq!(world.number(1 - voter).await, None);

            world.isolate(voter);
            world.open_lid(voter);
            assert!(world.number(voter).await.is_some(), "it grants where it wakes");
        });
    }
}

#[test]
fn a_voter_whose_link_went_down_before_the_notice_keeps_its_vote() {
    play(laptops(2), async |world, _| {
        let (voter, ..) = world.two_at_work().await;
        world.isolate(voter);
        world.close_lid(voter).await;
        world.open_lid(voter);
        assert!(world.number(voter).await.is_some(), "{}", world.describe());
    });
}

#[test]
fn a_hand_over_that_is_cut_at_any_moment_ends_when_the_two_meet_even_after_a_restart() {
    for (cut_after_ms, restarts) in (0..140).step_by(10).flat_map(|ms| [(ms, false), (ms, true)]) {
        play(laptops(2), async move |world, _| {
            let (sleeper, other, _) = world.two_at_work().await;
            let mut numbers = vec![world.until_granted(sleeper).await];
            world.machines[sleeper].tell(SleepNotice::Sleep);
            world.sleep(cut_after_ms).await;
            world.isolate(sleeper);
            world.sleep(500).await;

            world.open_lid(sleeper);
            if restarts {
                world.machines[sleeper].lose_power();
            }
            let apart = [world.number(sleeper).await, world.number(other).await];
            assert!(apart.contains(&None), "both granted after a cut at {cut_after_ms} ms");
            numbers.extend(apart.into_iter().flatten());

            world.wires.borrow_mut().cuts.clear();
            numbers.extend([world.until_granted(sleeper).await, world.until_granted(other).await]);
            assert!(numbers.is_sorted_by(|a, b| a < b), "{numbers:?}");
        });
    }
}

#[test]
fn a_sleep_that_never_happens_and_is_never_called_off_ends_by_itself() {
    play(laptops(2), async |world, _| {
        let (voter, ..) = world.two_at_work().await;
        world.close_lid(voter).await;
        world.machines[voter].halt.set(None);
        world.sleep(42_000).await;
        assert!(world.machines[voter].delays_sleep());
    });
}

#[test]
fn of_four_machines_a_sleeping_leader_is_replaced_at_once_so_that_a_second_can_follow() {
    play(laptops(4), async |world, _| {
        let [first, second, third] = world.voters();
        world.close_lid(first).await;
        world.sleep(1_000).await;
        world.machines[second].halt.set(Some(Halt::Suspended));
        assert!(world.number(third).await.is_some(), "{}", world.describe());
    });
}
