//! What one lander does next.
//!
//! It pushes only a candidate that passed, from the seat, onto the commit that the candidate was built on. It gives up
//! on its branch only for a failure on a commit that it has seen the base at.

use super::{Candidate, CommitId, Foundation, Position, Progress};

/// How often to push, while someone outside the seat keeps moving the base.
const PUSHES: u32 = 3;
/// How often a failure in the seat has the base fetched again before it counts.
const SECOND_LOOKS: u32 = 2;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Turn {
    /// It waits, and has not heard where.
    #[default]
    Unknown,
    Queued(Position),
    Seated,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Action {
    /// Until the turn changes or the check ends.
    Wait,
    /// Drop the present attempt. Answer with [`Lander::discarded`].
    Discard,
    /// Answer with [`Lander::fetched_base`].
    FetchBase,
    /// Make a candidate and start its check. Answer with [`Lander::checking`], [`Lander::failed`],
    /// [`Lander::erred`] or [`Lander::cannot_fetch`].
    Build(Foundation),
    /// Move the base, if it is still at `onto`. Otherwise answer with [`Lander::base_moved`].
    Push(Candidate),
    /// The failure counts.
    Conclude,
    /// The base has moved under every push.
    GiveUp,
}

#[derive(Debug, Clone)]
pub struct Lander {
    parallel: usize,
    progress: Progress,
    /// Where the base was when it was last fetched from the seat.
    base: Option<CommitId>,
    /// A commit that could not be fetched or built on, and is not tried again before the seat.
    unusable: Option<CommitId>,
    pushes: u32,
    second_looks: u32,
}

impl Lander {
    pub fn new(parallel: usize) -> Self {
        Self { parallel, progress: Progress::Waiting, base: None, unusable: None, pushes: 0, second_looks: 0 }
    }

    pub fn progress(&self) -> &Progress {
        &self.progress
    }

    /// Whether the base is only fetched to see if a failure in the seat is out of date.
    pub fn is_looking_again(&self) -> bool {
        self.second_looks > 0 && matches!(self.progress, Progress::Failed { .. })
    }

    pub fn next(&self, turn: &Turn) -> Action {
        match turn {
            Turn::Seated => self.next_in_seat(),
            Turn::Queued(position) => self.next_in_queue(position),
            Turn::Unknown => Action::Wait,
        }
    }

    fn next_in_seat(&self) -> Action {
        if self.pushes >= PUSHES {
            return Action::GiveUp;
        }
        let Some(base) = &self.base else { return Action::FetchBase };
        match &self.progress {
            Progress::Waiting => Action::Build(Foundation { commit: base.clone(), publisher: None }),
            progress if progress.onto() != Some(base) => Action::Discard,
            // The cause of an error may have passed, so only one that happens in the seat counts.
            Progress::Failed { onto } if self.unusable.as_ref() == Some(onto) => Action::Discard,
            Progress::Failed { .. } => Action::Conclude,
            Progress::Checking(_) => Action::Wait,
            Progress::Passed(candidate) => Action::Push(candidate.clone()),
        }
    }

    fn next_in_queue(&self, Position { ahead, foundation }: &Position) -> Action {
        let may_check = *ahead < self.parallel;
        match (self.progress.onto(), foundation) {
            // It lost its place, and queued again further back.
            (Some(_), _) if !may_check => Action::Discard,
            (Some(onto), Some(foundation)) if *onto != foundation.commit => Action::Discard,
            (None, Some(foundation)) if may_check && self.unusable.as_ref() != Some(&foundation.commit) => {
                Action::Build(foundation.clone())
            }
            // With no foundation the work goes on, since a late report may yet show that it is still good.
            _ => Action::Wait,
        }
    }

    pub fn discarded(&mut self) {
        self.progress = Progress::Waiting;
        self.unusable = None;
    }

    pub fn fetched_base(&mut self, base: CommitId) {
        self.base = Some(base);
    }

    pub fn checking(&mut self, candidate: Candidate) {
        self.progress = Progress::Checking(candidate);
    }

    /// The check that is running has passed.
    pub fn passed(&mut self) {
        if let Progress::Checking(candidate) = &self.progress {
            self.progress = Progress::Passed(candidate.clone());
        }
    }

    /// The branch conflicts with `onto`, or does not pass on top of it.
    pub fn failed(&mut self, onto: CommitId) {
        self.progress = Progress::Failed { onto };
        self.unusable = None;
        // The fault may have been the base's own, and mended since. A base that never rests must not keep it here for ever.
        if self.base.is_some() && self.second_looks < SECOND_LOOKS {
            self.base = None;
            self.second_looks += 1;
        }
    }

    /// Something other than a verdict ended an attempt before the seat. Those behind go on without this branch.
    pub fn erred(&mut self, onto: CommitId) {
        self.progress = Progress::Failed { onto: onto.clone() };
        self.unusable = Some(onto);
    }

    pub fn cannot_fetch(&mut self, foundation: CommitId) {
        self.unusable = Some(foundation);
    }

    pub fn base_moved(&mut self) {
        self.base = None;
        self.pushes += 1;
    }
}
