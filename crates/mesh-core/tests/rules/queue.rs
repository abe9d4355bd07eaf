//! Waiting: in order, without starving anyone, and never for ever.

use mesh_core::ids::ClaimId;
use mesh_core::ledger::{Command, Grant, GrantRequest, GrantState, Outcome};
use mesh_core::target::{Target, any_overlap};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

use crate::mesh::{Mesh, TTL, ask, ids, node, owner, run};

#[test]
fn waiters_go_in_order_and_asking_again_keeps_ones_place() {
    let mut mesh = Mesh::of(2);
    let held = mesh.granted(ask("ada@1", "#deploy"));
    let (first, second) = (mesh.queued(ask("bo@2", "#deploy")), mesh.queued(ask("cy@1", "#deploy")));
    assert_eq!(mesh.queued(ask("bo@2", "#deploy")), first);
    mesh.release(&held);
    assert_eq!((mesh.standing(&first), mesh.standing(&second)), ("granted", "waiting"));
    let fence = mesh.grant(&first).fence;
    mesh.release(&first);
    assert!(mesh.grant(&second).fence > fence);
}

#[test]
fn a_broad_request_is_not_starved_by_narrow_ones() {
    let mut mesh = Mesh::of(1);
    let held = mesh.granted(ask("ada@1", "src/a.rs"));
    let broad = mesh.queued(ask("bo@1", "src/"));
    assert_eq!(mesh.refused(ask("cy@1", "src/b.rs")), std::slice::from_ref(&broad));
    let narrow = mesh.queued(ask("cy@1", "src/b.rs"));
    mesh.granted(ask("di@1", "docs/"));
    mesh.release(&held);
    assert_eq!((mesh.standing(&broad), mesh.standing(&narrow)), ("granted", "waiting"));
}

#[test]
fn a_holder_passes_a_waiter_that_is_waiting_for_it() {
    let mut mesh = Mesh::of(1);
    mesh.granted(ask("ada@1", "src/a.rs"));
    mesh.queued(ask("bo@1", "src/"));
    mesh.granted(ask("ada@1", "src/b.rs"));
}

#[test]
fn a_waiter_that_lapsed_or_left_is_skipped() {
    let mut mesh = Mesh::of(2);
    let held = mesh.granted(ask("ada@1", "#deploy"));
    let [lapsed, left, last] = ["bo@2", "cy@1", "di@1"].map(|worker| mesh.queued(ask(worker, "#deploy")));
    mesh.lapse(2);
    mesh.release(&left);
    mesh.release(&held);
    assert_eq!((mesh.standing(&lapsed), mesh.standing(&last)), ("gone", "granted"));
}

#[test]
fn a_waiter_that_lapses_with_the_holder_is_not_granted_in_passing() {
    let mut mesh = Mesh::of(2);
    mesh.granted(ask("ada@2", "#deploy"));
    let (neighbour, next) = (mesh.queued(ask("bo@2", "#deploy")), mesh.queued(ask("cy@1", "#deploy")));
    mesh.lapse(2);
    assert_eq!((mesh.standing(&neighbour), mesh.standing(&next)), ("gone", "granted"));
}

#[test]
fn a_wait_that_would_deadlock_is_refused_and_names_the_cycle() {
    let mut mesh = Mesh::of(3);
    let [a, b, c] = [("ada@1", "#a"), ("bo@2", "#b"), ("cy@3", "#c")].map(|(who, seat)| mesh.granted(ask(who, seat)));
    let (ada_waits, bo_waits) = (mesh.queued(ask("ada@1", "#b")), mesh.queued(ask("bo@2", "#c")));
    let Outcome::Refused { cycle, .. } = mesh.claim(GrantRequest { wait: true, ..ask("cy@3", "#a") }) else { panic!() };
    assert_eq!(ids(&cycle), [&a, &ada_waits, &b, &bo_waits, &c]);
    assert_eq!(mesh.ledger.grants().len(), 5);
}

#[test]
fn a_grant_that_closes_a_cycle_ends_one_of_its_waits() {
    let mut mesh = Mesh::of(3);
    let first = mesh.granted(ask("cy@3", "#a"));
    mesh.granted(ask("bo@2", "#b"));
    let (ada_a, bo_a) = (mesh.queued(ask("ada@1", "#a")), mesh.queued(ask("bo@2", "#a")));
    let ada_b = mesh.queued(ask("ada@1", "#b"));
    mesh.release(&first);
    assert_eq!([&ada_a, &bo_a, &ada_b].map(|id| mesh.standing(id)), ["granted", "waiting", "gone"]);
}

#[derive(Debug, Clone)]
enum Move {
    Claim { worker: &'static str, wanted: &'static str, is_run: bool, wait: bool, take_over: bool },
    Release(Index),
    Force(Index),
    Transfer(Index, &'static str),
    Stopped(Index),
    SafeguardFault { node: u8, unlanded: bool },
    Renew(u8),
}

fn any_move() -> impl Strategy<Value = Move> {
    let worker = || select(&["ada@1", "bo@1", "ada@2", "cy@3"][..]);
    let wanted = select(&["a/", "a/x.rs", "a/y.md", "**/*.rs", "b/", "a/y.md b/"][..]);
    let claim = (worker(), wanted, prop::bool::weighted(0.2), prop::bool::weighted(0.7), prop::bool::weighted(0.2));
    prop_oneof![
        8 => claim.prop_map(|(worker, wanted, is_run, wait, take_over)| Move::Claim { worker, wanted, is_run, wait, take_over }),
        3 => any::<Index>().prop_map(Move::Release),
        1 => any::<Index>().prop_map(Move::Force),
        2 => (any::<Index>(), worker()).prop_map(|(claim, to)| Move::Transfer(claim, to)),
        2 => any::<Index>().prop_map(Move::Stopped),
        2 => (1..=3_u8, any::<bool>()).prop_map(|(node, unlanded)| Move::SafeguardFault { node, unlanded }),
        1 => (1..=3_u8).prop_map(Move::Renew),
    ]
}

fn play(mesh: &mut Mesh, next: Move) -> Option<Outcome> {
    let all: Vec<_> = mesh.ledger.grants().iter().cloned().collect();
    let pick =
        |index: Index| (!all.is_empty()).then(|| index.get(&all)).map(|grant| (grant.node().0[0], grant.id().clone()));
    let (from, command) = match next {
        Move::Claim { worker, wanted, is_run, wait, take_over } => {
            let asked = if is_run { run(worker, wanted, mesh.ledger.applied() as u32) } else { ask(worker, wanted) };
            return Some(mesh.claim(GrantRequest { wait, take_over, ..asked }));
        }
        Move::Release(index) => pick(index).map(|(from, id)| (from, mesh.release_of(&id)))?,
        Move::Force(index) => {
            (1, Command::Force { claim: pick(index)?.1, by: owner("boss@1").session, why: String::new() })
        }
        Move::Transfer(index, to) => {
            let (from, claim) = pick(index)?;
            let (by, to) = (mesh.grant(&claim).claim.owner.session.clone(), Box::new((owner(to), None)));
            (from, Command::Transfer { claim, by, to, note: String::new() })
        }
        Move::Stopped(index) => pick(index).map(|(from, id)| (from, Command::Stopped { claims: vec![id] }))?,
        Move::SafeguardFault { node: n, unlanded } => {
            mesh.ledger.leases().find(|lease| lease.0 == node(n))?;
            let changes =
                all.iter().filter(|_| unlanded).map(|grant| (grant.id().clone(), grant.claim.targets.paths.clone()));
            (1, mesh.expiry(n, TTL, changes.collect::<Vec<(ClaimId, Vec<Target>)>>()))
        }
        Move::Renew(n) => (n, Command::Renew),
    };
    Some(mesh.send(from, command))
}

fn are_rivals(a: &Grant, b: &Grant) -> bool {
    let (a, b) = (&a.claim, &b.claim);
    let other_holder = a.owner != b.owner || (a.run.is_some() && b.run.is_some());
    a.id != b.id && other_holder && any_overlap(&a.targets.paths, &b.targets.paths)
}

proptest! {
    #![proptest_config(crate::seeded(200))]

    #[test]
    fn no_two_rivals_ever_hold_and_nobody_waits_for_nothing(moves in prop::collection::vec(any_move(), 1..40)) {
        let mut mesh = Mesh::of(3);
        let holds = |grant: &Grant| matches!(grant.standing, GrantState::Granted | GrantState::Revoking(_));
        for next in moves {
            play(&mut mesh, next);
            let grants = mesh.ledger.grants();
            for grant in grants.iter() {
                prop_assert!(!holds(grant) || !grants.iter().any(|other| holds(other) && are_rivals(grant, other)));
                let is_in_the_way = |other: &Grant| match &other.standing {
                    GrantState::Revoking(_) => any_overlap(&other.claim.targets.paths, &grant.claim.targets.paths),
                    GrantState::Granted => are_rivals(grant, other),
                    GrantState::Waiting { .. } => are_rivals(grant, other) && other.ticket() < grant.ticket(),
                    GrantState::Lapsed { unlanded } => are_rivals(grant, other) && !unlanded.is_empty(),
                    GrantState::Lost { .. } => false,
                };
                prop_assert!(grant.ticket().is_none() || grants.iter().any(|other| is_in_the_way(other)), "{:?}", grant);
            }
        }
    }
}

/// Replicas of different builds must agree, so a faster queue has to decide just as the released one does.
#[test]
fn the_queue_decides_as_the_released_rules_do() {
    let mut runner = TestRunner::new(crate::seeded(1));
    let mut digest = 0_u64;
    for _ in 0..60 {
        let mut mesh = Mesh::of(3);
        for next in prop::collection::vec(any_move(), 60).new_tree(&mut runner).unwrap().current() {
            let said = match play(&mut mesh, next) {
                Some(Outcome::Refused { blockers, cycle }) => format!("{:?} {:?}", ids(&blockers), ids(&cycle)),
                Some(Outcome::Queued { blockers, .. }) => format!("{:?}", ids(&blockers)),
                _ => String::new(),
            };
            let standings =
                mesh.ledger.grants().iter().flat_map(|grant| [grant.id().as_str(), mesh.standing(grant.id())]);
            let bytes = standings.chain([said.as_str()]).flat_map(str::bytes);
            digest = bytes.fold(digest, |digest, byte| digest.wrapping_mul(31).wrapping_add(byte.into()));
        }
    }
    assert_eq!(digest, 14_327_338_087_318_148_308);
}

#[test]
fn hundreds_of_waiters_keep_their_order_while_others_leave() {
    let mut mesh = Mesh::of(1);
    let mut holder = mesh.granted(ask("first@1", "#deploy"));
    let waiters: Vec<_> =
        (0..200).map(|n| mesh.queued(ask(&format!("w{n}@1"), &format!("#deploy own/{n}.rs")))).collect();
    waiters.iter().step_by(2).for_each(|left| mesh.release(left));
    for next in waiters.into_iter().skip(1).step_by(2) {
        assert_eq!(mesh.standing(&next), "waiting");
        mesh.release(&holder);
        assert_eq!(mesh.standing(&next), "granted");
        holder = next;
    }
}
