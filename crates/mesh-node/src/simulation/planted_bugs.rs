//! Each test plants one bug, runs seeds until a promise breaks, and asserts which.
//!
//! To keep the tests quick, each narrows the load and the faults to those that bear on its bug. With
//! `SIM_SEEDS=A..B` they run those seeds unnarrowed instead, and print how many catch the bug.

use super::checks::Promise;
use super::faults::Fault;
use super::load::Request;
use super::operator::Operation;
use super::seeds::{chosen_seeds, simulate};
use super::setup::Setup;
use crate::planted::Bug;

const MOST_SEEDS: u64 = 100;

/// Three machines, of which the first is the only voter.
fn narrowed(requests: &[Request], faults: &[Fault], operations: &[Operation]) -> Setup {
    Setup {
        anchors: 1,
        requests: requests.to_vec(),
        faults: faults.to_vec(),
        operations: operations.to_vec(),
        ..Setup::of(3)
    }
}

#[track_caller]
fn assert_caught(bug: Bug, narrowed: Setup, by: &[Promise]) {
    if let Some(seeds) = chosen_seeds() {
        let catches = seeds.filter_map(|seed| simulate(seed, |setup| setup.bug = Some(bug)).err());
        let promises: Vec<_> = catches.map(|broken| broken.promise).collect();
        println!("{bug:?} is caught {} times: {promises:?}", promises.len());
        return assert!(promises.iter().any(|promise| by.contains(promise)), "{bug:?} went unnoticed");
    }

    let planted = Setup { bug: Some(bug), ..narrowed };
    // A node that notices its own loss stops, which breaks no promise but that of progress.
    let catch = (0..MOST_SEEDS).find_map(|seed| {
        let broken = simulate(seed, |setup| *setup = planted.clone()).err()?;
        (broken.promise != Promise::Progress).then_some((seed, broken))
    });
    let (seed, broken) = catch.unwrap_or_else(|| panic!("{bug:?} went unnoticed"));
    println!("{bug:?} is caught at seed {seed}: {:?}", broken.promise);
    assert!(by.contains(&broken.promise), "seed {seed}: {broken:?}");
}

#[test]
fn a_lease_with_no_margin() {
    let setup = narrowed(&[Request::Wait], &[Fault::Partition], &[]);
    assert_caught(
        Bug::NoLeaseMargin,
        Setup { rates: vec![1_050, 950, 950], longest_rest_ms: 100, ..setup },
        &[Promise::OneHolder],
    );
}

#[test]
fn a_disk_that_acknowledges_before_it_syncs() {
    let setup = narrowed(&[Request::Number], &[Fault::PowerCutEverywhere], &[]);
    let by = [Promise::OneLedger, Promise::NoNumberTwice, Promise::NothingLost];
    assert_caught(Bug::AcknowledgesBeforeSync, setup, &by);
}

#[test]
fn an_unknown_process_taken_for_dead() {
    let setup = narrowed(&[Request::Claim], &[Fault::UnknownProcesses], &[]);
    assert_caught(Bug::UnknownIsGone, setup, &[Promise::LiveProcessKeepsClaim]);
}

#[test]
fn a_dead_process_taken_for_alive() {
    let setup = narrowed(&[Request::Claim, Request::Die], &[], &[]);
    assert_caught(Bug::GoneIsAlive, setup, &[Promise::DeadProcessLosesClaim]);
}

#[test]
fn histories_that_are_not_compared() {
    let setup = narrowed(&[Request::Number], &[], &[Operation::PutBack]);
    assert_caught(
        Bug::HistoriesNotCompared,
        setup,
        &[Promise::ForkIsSeen, Promise::OneLedger, Promise::RepeatsAreReported],
    );
}

#[test]
fn a_claim_in_flight_that_is_left_held() {
    let setup = narrowed(&[Request::FreshClaim], &[Fault::KillNode, Fault::StallDisk], &[]);
    assert_caught(Bug::ClaimsInFlightForgotten, setup, &[Promise::FailureChangesNothing]);
}

#[test]
fn a_sole_voter_that_grants_without_asking_its_peers() {
    let setup = narrowed(&[Request::Number], &[], &[Operation::Supersede]);
    assert_caught(Bug::SoleVoterAsksNobody, Setup { longest_rest_ms: 200, ..setup }, &[Promise::SoleVoterAsksFirst]);
}

#[test]
fn a_shut_out_node_that_keeps_holding() {
    let setup = narrowed(&[Request::LongClaim], &[], &[Operation::Recover]);
    assert_caught(Bug::ShutOutKeepsHolding, setup, &[Promise::ShutOutHoldsNothing]);
}

#[test]
fn a_shut_out_node_that_leaves_its_command_running() {
    let setup = narrowed(&[Request::FrozenRun], &[], &[Operation::Recover]);
    assert_caught(Bug::ShutOutLeavesCommands, setup, &[Promise::ShutOutStopsCommands]);
}

#[test]
fn a_leave_that_fails_after_giving_up_its_claims() {
    let setup = narrowed(&[Request::LongClaim], &[Fault::Isolate], &[Operation::Leave, Operation::Join]);
    assert_caught(Bug::LeaveReleasesFirst, Setup { targets: 6, ..setup }, &[Promise::LiveProcessKeepsClaim]);
}

#[test]
fn a_waiter_that_is_granted_after_a_forced_leave() {
    let setup = narrowed(&[Request::Wait], &[], &[Operation::ForceLeave]);
    assert_caught(Bug::WaiterOutlastsLeave, setup, &[Promise::OneHolder]);
}

#[test]
fn a_join_that_drops_tasks() {
    let setup = narrowed(&[Request::AddTask], &[], &[Operation::Leave, Operation::Join]);
    assert_caught(Bug::JoinDropsTasks, setup, &[Promise::NothingLost]);
}

#[test]
fn a_join_that_changes_nothing() {
    let setup = narrowed(&[], &[], &[Operation::Restore, Operation::Join]);
    assert_caught(Bug::JoinChangesNothing, setup, &[Promise::JoinHasJoined]);
}

#[test]
fn a_restore_that_drops_or_reopens_tasks() {
    let setup = narrowed(&[Request::AddTask, Request::TakeTask, Request::CloseTask], &[], &[Operation::Restore]);
    assert_caught(Bug::RestoreGoesBackInTime, setup, &[Promise::NothingLost]);
}
