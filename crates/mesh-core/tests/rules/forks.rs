use std::collections::BTreeMap;

use mesh_core::board::HolderState;
use mesh_core::carryover::Departure;
use mesh_core::fork::{self, HistoryReport, Verdict};
use mesh_core::lease::HolderLease;
use mesh_core::ledger::{Change, Command, Ledger, NumberRequest, Outcome, RecoverySources, Relation, Survivor};
use mesh_core::time::WallTime;
use proptest::prelude::*;

use crate::mesh::*;
use crate::seeded;

impl Mesh {
    /// Another copy of this ledger, whose requests from here on are its own.
    fn apart(&self, boot: u64) -> Self {
        Self { boot, ..self.clone() }
    }

    fn elect(&mut self) {
        self.apply(Change::Nothing);
    }

    fn renew(&mut self, times: usize) {
        for _ in 0..times {
            let request = self.request(1, Command::Renew);
            self.commit(&mesh_core::ledger::Request { settled: request.id.seq, ..request });
        }
    }

    /// A side of a fork, which began with a leader of its own.
    fn side(&self, boot: u64) -> Self {
        let mut side = self.apart(boot);
        side.elect();
        side.renew(1);
        side
    }

    fn next_number(&mut self, worker: &str, why: &str) -> u64 {
        let (owner, why) = (owner(worker), why.to_owned());
        let from = owner.session.node.0[0];
        let request =
            NumberRequest { series: "adr".into(), owner, why, width: 4, from: 1, to: 99, count: 1, exact: false };
        let Outcome::Reserved(numbers) = self.send(from, Command::Reserve(request.into())) else { panic!("no number") };
        numbers[0]
    }
}

fn raised(nodes: u8, voters: &[u64]) -> Mesh {
    let mut mesh = Mesh::of(nodes);
    mesh.seat(voters);
    mesh.raise();
    mesh
}

fn are_forked(a: &Ledger, b: &Ledger) -> bool {
    a.relation_to(&b.tip()) == Relation::Forked || b.relation_to(&a.tip()) == Relation::Forked
}

/// What nodes 1 and 2 conclude, where the nth node holds the nth ledger.
fn verdicts(ledgers: &[&Mesh]) -> [Verdict; 2] {
    let accounts: BTreeMap<_, _> =
        (1..).zip(ledgers).map(|(n, mesh)| (node(n), HistoryReport::of(&mesh.ledger))).collect();
    let (one, two) = (&accounts[&node(1)], &accounts[&node(2)]);
    [fork::judge(one, two, &accounts), fork::judge(two, one, &accounts)]
}

#[test]
fn the_hash_of_a_given_history_never_changes_between_versions() {
    let mut mesh = raised(1, &[1]);
    mesh.elect();
    mesh.seat(&[1]);
    mesh.send(1, Command::Reopen);
    let tip = format!("{:?}", mesh.ledger.tip());
    assert!(tip.contains("hash: 9921785778793284054"), "{tip}");
}

#[test]
fn a_short_fork_is_seen_from_a_copy_that_has_gone_far_past_it() {
    let common = raised(3, &[1, 2, 3]);
    let (mut short, mut long) = (common.apart(2), common.side(3));
    short.renew(1);
    long.renew(10_000);
    assert_eq!(long.ledger.relation_to(&short.ledger.tip()), Relation::Forked);
    assert_eq!(long.ledger.relation_to(&common.ledger.tip()), Relation::Same);
    assert_eq!(short.ledger.relation_to(&long.ledger.tip()), Relation::Ahead);
}

#[test]
fn a_copy_that_has_something_else_where_the_raise_is_has_forked() {
    let common = Mesh::of(2);
    let (mut with, mut without) = (common.apart(2), common.apart(3));
    with.raise();
    assert!(!are_forked(&with.ledger, &without.ledger));
    without.renew(1);
    assert!(are_forked(&with.ledger, &without.ledger));
}

#[test]
fn two_recoveries_of_one_mesh_are_two_histories() {
    let old = Mesh::of(2);
    let [one, two] = [1, 2].map(|n| {
        let survivor = Survivor { node: node(n), profile: profile(n), origin: n.into(), at: WallTime(0) };
        RecoverySources { local: &old.ledger, backup: None, unentered: &Default::default() }.recover(&survivor).ledger
    });
    assert_eq!(one.mesh(), two.mesh());
    assert!(!one.shares_history_with(&two));
}

#[test]
fn a_node_that_moves_on_before_its_numbers_are_entered_names_those_that_were_given_twice() {
    let (mut first, mut second) = (raised(2, &[1]).apart(2), raised(2, &[1]).apart(3));
    assert_eq!([first.next_number("ada@1", "one"), second.next_number("bo@2", "another")], [1, 1]);

    let departure = Departure {
        node: node(1),
        ledger: &second.ledger,
        holdings: &HolderState { lease: HolderLease::new(0.9), releasing: BTreeMap::new() },
        unentered: first.ledger.salvage(&node(1)),
        was_alone: false,
        claims_are_void: false,
    };
    let duplicates = departure.carryover(None).duplicates;
    assert_eq!(duplicates.len(), 1);
    assert_eq!(duplicates[0].events.len(), 2, "both holders are told");
}

#[test]
fn the_side_with_a_majority_of_the_voters_stands() {
    let common = raised(3, &[1, 2, 3]);
    let (ours, theirs) = (common.side(2), common.side(3));
    assert_eq!(verdicts(&[&ours, &theirs, &ours]), [Verdict::Stands, Verdict::Yields]);
    assert_eq!(verdicts(&[&ours, &theirs]), [Verdict::Undecided; 2]);
    assert_eq!(verdicts(&[&ours, &theirs, &common]), [Verdict::Undecided; 2], "one from before the fork has no side");
    assert_eq!(verdicts(&[&ours, &common]), [Verdict::NoFork; 2]);
}

#[test]
fn a_sole_voter_from_before_the_others_were_seated_does_not_outvote_them() {
    let common = raised(3, &[1]);
    let (old_copy, mut mesh) = (common.side(2), common.side(3));
    mesh.seat(&[1, 2, 3]);
    assert_eq!(verdicts(&[&old_copy, &mesh, &mesh]), [Verdict::Yields, Verdict::Stands]);
    assert_eq!(verdicts(&[&old_copy, &mesh]), [Verdict::Undecided; 2]);
}

#[test]
fn a_higher_epoch_stands_against_any_majority() {
    let old = raised(3, &[1, 2, 3]);
    let recovered = old.ledger.recovered(1, node(1), profile(1), TTL, WallTime(0)).at_highest_level(9);
    assert_eq!(verdicts(&[&recovered.into(), &old, &old]), [Verdict::Stands, Verdict::Yields]);
}

#[test]
fn a_number_that_both_sides_gave_is_reported_to_both_holders_and_none_of_either_is_given_again() {
    let mut common = raised(2, &[1]);
    common.next_number("ada@1", "before the fork");
    let (mut ours, mut theirs) = (common.side(2), common.side(3));
    assert_eq!([ours.next_number("ada@1", "x"), theirs.next_number("bo@2", "y")], [2, 2]);
    assert_eq!([ours.next_number("ada@1", "one thing"), theirs.next_number("ada@1", "another")], [3, 3]);
    theirs.next_number("bo@2", "only there");

    let outcome = ours.send(1, Command::Reconcile(theirs.ledger.numbers().clone()));
    let repeated = ["adr 0002 of bo@n2 was also given to ada@n1", "adr 0003 of ada@n1 was also given to ada@n1"];
    assert_eq!(outcome, Outcome::Imported { lost: Vec::new(), repeated: repeated.map(Into::into).into() });
    assert_eq!((ours.told("ada@1"), ours.told("bo@2")), (repeated.into(), repeated[..1].into()));
    assert_eq!(ours.next_number("ada@1", ""), 5);
}

/// Terms of so many requests each.
fn terms() -> impl Strategy<Value = Vec<usize>> {
    prop::collection::vec(prop_oneof![4 => 0..4_usize, 1 => 1_000..1_200_usize], 0..4)
}

fn play(mesh: &mut Mesh, terms: &[usize]) {
    for requests in terms {
        mesh.elect();
        mesh.renew(*requests);
    }
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn a_past_state_is_never_taken_for_a_fork_and_a_fork_is_always_seen(
        before in terms(), rest_of_term in 1..1_200_usize, ours in terms(), theirs in terms(), both_elect: bool,
    ) {
        let mut common = raised(1, &[1]);
        play(&mut common, &before);
        let mut one = common.side(2);
        let mut two = if both_elect { common.side(3) } else { common.apart(3) };
        two.renew(rest_of_term);
        let earlier = two.ledger.clone();
        play(&mut one, &ours);
        play(&mut two, &theirs);

        prop_assert!(are_forked(&one.ledger, &two.ledger));
        for (past, present) in [(&common.ledger, &one), (&common.ledger, &two), (&earlier, &two)] {
            prop_assert!(!are_forked(past, &present.ledger));
        }
    }

    #[test]
    fn both_sides_never_stand_whatever_each_has_heard(
        voters in [1..32_u8, 1..32_u8], sides in prop::array::uniform3(any::<bool>()), heard in [0..8_u8, 0..8_u8],
    ) {
        let common = raised(5, &[1]);
        let ledgers = [0, 1].map(|side| {
            let mut mesh = common.side(2 + side as u64);
            mesh.seat(&Vec::from_iter((1..=5).filter(|n| voters[side] >> (n - 1) & 1 == 1)));
            HistoryReport::of(&mesh.ledger)
        });
        let stands = [0, 1].map(|side| {
            let others = (0..3).filter(|n| heard[side] >> n & 1 == 1);
            let others = others.map(|n| (node(3 + n), ledgers[usize::from(sides[usize::from(n)])].clone()));
            let witnesses = others.chain([(node(1), ledgers[0].clone()), (node(2), ledgers[1].clone())]).collect();
            fork::judge(&ledgers[side], &ledgers[1 - side], &witnesses) == Verdict::Stands
        });
        prop_assert_ne!(stands, [true, true]);
    }
}
