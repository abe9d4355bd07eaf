//! Whether two globs have a path in common.
//!
//! A path is a run of components and a component is a run of characters. `**` is to the first what `*` is to the
//! second, so one routine serves both levels.
//!
//! Once the budget is spent, everything agrees with everything. That ends any search at once, and errs towards overlap.

use super::Budget;

#[derive(Clone, Copy)]
enum Piece<T> {
    One(T),
    AnyRun,
}

/// Pieces that can be read from either end, and more than once.
trait Pieces<T>: DoubleEndedIterator<Item = Piece<T>> + Clone {}

impl<T, I: DoubleEndedIterator<Item = Piece<T>> + Clone> Pieces<T> for I {}

#[derive(Clone, Copy)]
struct Component<'a> {
    text: &'a str,
    wild: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Pattern<'a> {
    pub key: &'a str,
    pub is_glob: bool,
    pub beneath: bool,
}

impl<'a> Pattern<'a> {
    pub(super) fn intersects(self, other: Self, budget: &Budget) -> bool {
        budget.spend(self.key.len() + other.key.len());
        intersects(self.components(), other.components(), &|a, b| budget.is_spent() || a.intersects(b, budget))
    }

    fn components(self) -> impl Pieces<Component<'a>> {
        let components = self.key.split_terminator('/').map(move |text| match text {
            "**" if self.is_glob => Piece::AnyRun,
            _ => Piece::One(Component { text, wild: self.is_glob && text.contains(['*', '?']) }),
        });
        components.chain(self.beneath.then_some(Piece::AnyRun))
    }
}

impl Component<'_> {
    fn intersects(self, other: Self, budget: &Budget) -> bool {
        budget.spend(self.text.len() + other.text.len());
        if !self.wild && !other.wild {
            return self.text == other.text;
        }

        let agree = |a: Option<char>, b: Option<char>| {
            budget.spend(1);
            budget.is_spent() || a.is_none() || b.is_none() || a == b
        };
        intersects(self.characters(), other.characters(), &agree)
    }

    /// `None` stands for `?`.
    fn characters(self) -> impl Pieces<Option<char>> {
        self.text.chars().map(move |character| match character {
            '*' if self.wild => Piece::AnyRun,
            '?' if self.wild => Piece::One(None),
            _ => Piece::One(Some(character)),
        })
    }
}

fn intersects<T>(a: impl Pieces<T>, b: impl Pieces<T>, agree: &impl Fn(T, T) -> bool) -> bool {
    match (has_run(a.clone()), has_run(b.clone())) {
        // Each side's run can swallow the other's middle, so only the two ends can disagree.
        (true, true) => ends_agree(a.clone().zip(b.clone()), agree) && ends_agree(a.rev().zip(b.rev()), agree),
        (false, true) => fits(b, a, agree),
        _ => fits(a, b, agree),
    }
}

fn has_run<T>(mut pieces: impl Pieces<T>) -> bool {
    pieces.any(|piece| matches!(piece, Piece::AnyRun))
}

fn ends_agree<T>(pairs: impl Iterator<Item = (Piece<T>, Piece<T>)>, agree: &impl Fn(T, T) -> bool) -> bool {
    let mut agreements = pairs.map_while(|pair| match pair {
        (Piece::One(a), Piece::One(b)) => Some(agree(a, b)),
        _ => None,
    });
    agreements.all(|agreed| agreed)
}

/// Where laying a pattern over fixed pieces stopped.
enum Stop {
    Mismatch,
    Run,
    End,
}

/// Whether `pattern` can be laid over `fixed`, which has no runs.
fn fits<T>(mut pattern: impl Pieces<T>, mut fixed: impl Pieces<T>, agree: &impl Fn(T, T) -> bool) -> bool {
    match lay(&mut pattern, &mut fixed, agree) {
        Stop::Mismatch => return false,
        Stop::End => return fixed.next().is_none(),
        Stop::Run => {}
    }
    if let Stop::Mismatch = lay(pattern.by_ref().rev(), fixed.by_ref().rev(), agree) {
        return false;
    }

    // What is left lies between two runs. Placing each part as early as it fits loses nothing.
    loop {
        let mut after_part = pattern.clone();
        let mut after_match = fixed.clone();
        match lay(&mut after_part, &mut after_match, agree) {
            Stop::End => return true,
            Stop::Run => (pattern, fixed) = (after_part, after_match),
            Stop::Mismatch if fixed.next().is_none() => return false,
            Stop::Mismatch => {}
        }
    }
}

/// Takes the pattern up to and including its next run, and as many fixed pieces as came before that.
fn lay<T>(
    pattern: impl Iterator<Item = Piece<T>>,
    mut fixed: impl Iterator<Item = Piece<T>>,
    agree: &impl Fn(T, T) -> bool,
) -> Stop {
    for piece in pattern {
        let Piece::One(wanted) = piece else { return Stop::Run };
        let Some(Piece::One(found)) = fixed.next() else { return Stop::Mismatch };
        if !agree(wanted, found) {
            return Stop::Mismatch;
        }
    }
    Stop::End
}
