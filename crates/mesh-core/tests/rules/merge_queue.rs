//! Landers that hear of each other late, fail, leave, and race pushes from outside.
//!
//! A commit is written as the branches that it holds, in order: `base a b`.

use mesh_core::ids::ClaimId;
use mesh_core::merge_queue::{Action, Candidate, Lander, Position, Progress, Report, Turn, foundation};
use mesh_core::time::WallTime;
use proptest::prelude::*;
use proptest::sample::Index;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Kind {
    Good,
    /// Fails the check, and so does everything on top of it.
    Bad,
    /// Passes alone, and fails beside another of its kind.
    Jealous,
    /// Conflicts with another of its kind.
    Clashing,
    /// Meets an error whenever it builds before its turn.
    Unlucky,
    /// Its remote refuses its candidates.
    Unpublished,
    /// A `run`, which reports nothing and pushes what it likes.
    Stranger,
}

struct Member {
    name: String,
    kind: Kind,
    lander: Lander,
    /// What the others have heard from it.
    gossiped: Option<Report>,
}

#[derive(Debug, Clone)]
enum Event {
    Step(Index),
    CheckEnds(Index),
    Gossip(Index),
    Leave(Index),
    OutsidePush,
}

#[derive(Default)]
struct World {
    parallel: usize,
    queue: Vec<Member>,
    /// Every commit at which the base has rested.
    history: Vec<String>,
    passed: Vec<String>,
    checks: usize,
    landed: Vec<String>,
    refused: Vec<String>,
    gave_up: usize,
    outside_pushes: usize,
}

fn holds(commit: &str, kind: Kind) -> usize {
    commit.matches(&format!("{kind:?}")).count()
}

fn passes(commit: &str) -> bool {
    holds(commit, Kind::Bad) == 0 && holds(commit, Kind::Jealous) < 2
}

impl World {
    fn new(parallel: usize, kinds: &[Kind]) -> Self {
        let member = |(place, &kind): (usize, &Kind)| Member {
            name: format!("{place:02}{kind:?}"),
            kind,
            lander: Lander::new(parallel),
            gossiped: None,
        };
        let queue = kinds.iter().enumerate().map(member).collect();
        Self { parallel, queue, history: vec!["base".into()], ..Self::default() }
    }

    fn base(&self) -> String {
        self.history.last().unwrap().clone()
    }

    fn apply(&mut self, event: &Event) {
        let length = self.queue.len();
        match event {
            _ if length == 0 => {}
            Event::Step(who) => drop(self.step(who.index(length))),
            Event::CheckEnds(who) => self.end_check(who.index(length)),
            Event::Gossip(who) => self.gossip(who.index(length)),
            Event::Leave(who) => drop(self.queue.remove(who.index(length))),
            Event::OutsidePush => self.push_from_outside(),
        }
        let checking = self.queue.iter().filter(|one| matches!(one.lander.progress(), Progress::Checking(_)));
        assert!(checking.count() <= self.parallel);
    }

    fn push_from_outside(&mut self) {
        self.outside_pushes += 1;
        self.history.push(format!("{} outside", self.base()));
    }

    fn gossip(&mut self, place: usize) {
        let member = &mut self.queue[place];
        member.gossiped = (member.kind != Kind::Stranger).then(|| Report {
            claim: ClaimId::from_random(place as u64),
            branch: member.name.clone(),
            base: "main".into(),
            progress: member.lander.progress().clone(),
            note: String::new(),
            since: WallTime::default(),
        });
    }

    /// Returns whether it did anything.
    fn step(&mut self, place: usize) -> bool {
        if self.queue[place].kind == Kind::Stranger {
            if place == 0 {
                self.queue.remove(0);
                self.push_from_outside();
            }
            return place == 0;
        }

        let foundation = foundation(self.queue[..place].iter().map(|ahead| ahead.gossiped.as_ref()), "main");
        let turn = if place == 0 { Turn::Seated } else { Turn::Queued(Position { ahead: place, foundation }) };
        let base = self.base();
        let lander = &mut self.queue[place].lander;
        match lander.next(&turn) {
            Action::Wait => return false,
            Action::Discard => lander.discarded(),
            Action::FetchBase => lander.fetched_base(base),
            Action::Build(foundation) => self.build(place, foundation.commit),
            Action::Push(candidate) if candidate.onto != base => {
                lander.discarded();
                lander.base_moved();
            }
            Action::Push(candidate) => self.land(place, candidate),
            Action::Conclude => self.refuse(place),
            Action::GiveUp => {
                self.gave_up += 1;
                self.queue.remove(place);
            }
        }
        true
    }

    fn build(&mut self, place: usize, onto: String) {
        let Member { name, kind, lander, .. } = &mut self.queue[place];
        let commit = format!("{onto} {name}");
        if holds(&commit, Kind::Clashing) > 1 {
            lander.failed(onto);
        } else if *kind == Kind::Unlucky && place > 0 {
            lander.erred(onto);
        } else {
            lander.checking(Candidate { onto, commit, is_published: *kind != Kind::Unpublished });
            self.checks += 1;
        }
    }

    fn end_check(&mut self, place: usize) {
        let lander = &mut self.queue[place].lander;
        let Progress::Checking(Candidate { onto, commit, .. }) = lander.progress().clone() else { return };
        if passes(&commit) {
            lander.passed();
            self.passed.push(commit);
        } else {
            lander.failed(onto);
        }
    }

    fn land(&mut self, place: usize, Candidate { commit, .. }: Candidate) {
        assert_eq!(place, 0, "only the seat may push");
        assert!(self.passed.contains(&commit), "{commit} was never checked");
        self.history.push(commit);
        self.landed.push(self.queue.remove(0).name);
    }

    fn refuse(&mut self, place: usize) {
        let Member { name, lander, .. } = self.queue.remove(place);
        let onto = lander.progress().onto().unwrap();
        let commit = format!("{onto} {name}");
        assert!(self.history.contains(onto), "{name} was blamed on top of {onto}, which never landed");
        assert!(!passes(&commit) || holds(&commit, Kind::Clashing) > 1, "{commit} was fine");
        self.refused.push(name);
    }

    /// Runs to the end with prompt gossip, and returns how many checks followed one another.
    fn drain(&mut self) -> usize {
        for rounds in 0..100 {
            while self.step_somebody() {}
            if self.queue.is_empty() {
                return rounds;
            }
            (0..self.queue.len()).for_each(|place| self.end_check(place));
        }
        panic!("the queue is stuck");
    }

    fn step_somebody(&mut self) -> bool {
        (0..self.queue.len()).for_each(|place| self.gossip(place));
        (0..self.queue.len()).any(|place| self.step(place))
    }
}

fn twelve_with(odd: Kind) -> Vec<Kind> {
    (0..12).map(|place| if place == 5 { odd } else { Kind::Good }).collect()
}

#[test]
fn good_branches_are_checked_once_each_and_as_many_at_a_time_as_is_allowed() {
    for (parallel, rounds) in [(12, 1), (4, 3), (1, 12)] {
        let mut world = World::new(parallel, &[Kind::Good; 12]);
        assert_eq!((world.drain(), world.checks, world.landed.len()), (rounds, 12, 12));
    }
}

#[test]
fn those_behind_a_bad_branch_start_again_together() {
    let mut world = World::new(12, &twelve_with(Kind::Bad));
    assert_eq!((world.drain(), world.checks), (2, 18));
    assert_eq!((world.landed.len(), &world.refused[..]), (11, &["05Bad".to_owned()][..]));
}

#[test]
fn nobody_checks_past_a_stranger_or_a_candidate_that_cannot_be_fetched() {
    for (odd, checking_at_first) in [(Kind::Stranger, 5), (Kind::Unpublished, 6)] {
        let mut world = World::new(12, &twelve_with(odd));
        while world.step_somebody() {}
        assert_eq!(world.checks, checking_at_first);
        assert_eq!((world.drain(), world.refused.len()), (2, 0));
    }
}

#[test]
fn a_conflict_with_one_ahead_counts_only_if_that_one_lands() {
    for ahead_leaves in [false, true] {
        let mut world = World::new(2, &[Kind::Clashing; 2]);
        while world.step_somebody() {}
        assert!(matches!(world.queue[1].lander.progress(), Progress::Failed { .. }));
        if ahead_leaves {
            world.queue.remove(0);
        }
        world.drain();
        assert_eq!(world.landed, [if ahead_leaves { "01Clashing" } else { "00Clashing" }]);
    }
}

fn kind() -> impl Strategy<Value = Kind> {
    let odd = [Kind::Bad, Kind::Jealous, Kind::Clashing, Kind::Unlucky, Kind::Unpublished, Kind::Stranger];
    prop_oneof![Just(Kind::Good), proptest::sample::select(odd.to_vec())]
}

fn event() -> impl Strategy<Value = Event> {
    prop_oneof![
        40 => any::<Index>().prop_map(Event::Step),
        10 => any::<Index>().prop_map(Event::CheckEnds),
        25 => any::<Index>().prop_map(Event::Gossip),
        1 => any::<Index>().prop_map(Event::Leave),
        2 => Just(Event::OutsidePush),
    ]
}

proptest! {
    #![proptest_config(crate::seeded(500))]

    #[test]
    fn the_base_stays_green_in_the_order_of_the_queue_and_nobody_is_blamed_for_another(
        parallel in 1..10usize,
        kinds in proptest::collection::vec(kind(), 1..10),
        events in proptest::collection::vec(event(), 0..400),
    ) {
        let mut world = World::new(parallel, &kinds);
        events.iter().for_each(|event| world.apply(event));
        world.drain();

        prop_assert!(world.history.iter().all(|commit| passes(commit)));
        prop_assert!(world.landed.is_sorted());
        let base = world.base();
        let on_base: Vec<_> = base.split(' ').filter(|name| !matches!(*name, "base" | "outside")).collect();
        prop_assert_eq!(on_base, world.landed);
        prop_assert!(world.gave_up * 3 <= world.outside_pushes);
    }
}
