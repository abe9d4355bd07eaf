//! The ledger as one machine would run it: a counter, and a seat called the gate, whose lease never runs out.

use porcupine_rs::{Model, Operation};

use super::history::{History, Tick};
use super::numbers::Reserved;
use super::{Broken, Promise};

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct State {
    pub highest: u64,
    /// The machine that holds the gate.
    pub keeper: Option<usize>,
}

/// A request with its answer.
#[derive(Debug, Clone, PartialEq)]
pub enum Op {
    Number(u64),
    /// The answer, if one came, is who holds the gate afterwards.
    Enter(usize, Option<usize>),
    Leave(usize),
    Read(State),
}

#[derive(Debug, Clone, PartialEq)]
pub struct Observed {
    pub op: Op,
    pub began: Tick,
    pub ended: Tick,
}

#[derive(Clone)]
struct OneMachine;

impl Model for OneMachine {
    type State = State;
    type Op = Op;
    type Metadata = ();

    fn init() -> State {
        State::default()
    }

    fn step(state: &State, op: &Op) -> (bool, State) {
        let mut next = state.clone();
        let fits = match op {
            Op::Number(given) => {
                next.highest += 1;
                *given == next.highest
            }
            Op::Enter(machine, answer) => {
                let keeper = *next.keeper.get_or_insert(*machine);
                answer.is_none_or(|answer| answer == keeper)
            }
            Op::Leave(machine) => {
                next.keeper.take_if(|keeper| keeper == machine);
                true
            }
            Op::Read(seen) => seen == state,
        };
        (fits, next)
    }
}

impl History {
    pub fn check_linearizable(&self, reserved: &Reserved) -> Result<(), Broken> {
        // The ledger shows whether an unanswered request for a number took effect, which spares the search.
        let numbers = reserved.iter().map(|(number, request)| {
            let asked = &self.numbers[*request];
            Observed { op: Op::Number(*number), began: asked.began, ended: asked.ended }
        });
        let operation = |Observed { op, began, ended }| Operation::<OneMachine> {
            client_id: None,
            call_time: began,
            return_time: ended,
            op,
            metadata: None,
        };
        let operations: Vec<_> = self.observed.iter().cloned().chain(numbers).map(operation).collect();
        Promise::Linearizable.require(porcupine_rs::check_operations(&operations), || format!("{:?}", self.observed))
    }
}

/// With the planted bugs an earlier check speaks first, so this shows that this one can fail too.
#[test]
fn a_stale_read_and_a_second_keeper_are_not_linearizable() {
    let is_linearizable = |second| {
        let mut history = History::default();
        history.observed.push(Observed { op: Op::Enter(0, Some(0)), began: 1, ended: 2 });
        history.observed.push(Observed { op: second, began: 3, ended: 4 });
        history.check_linearizable(&Reserved::new()).is_ok()
    };
    assert!(is_linearizable(Op::Enter(1, Some(0))));
    assert!(!is_linearizable(Op::Enter(1, Some(1))));
    assert!(!is_linearizable(Op::Read(State::default())));
}
