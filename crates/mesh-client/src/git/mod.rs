//! The actions that rest on git's history.

mod branches;
mod conflicts;
pub mod describe;
mod guard;
pub(crate) mod land;
mod new_files;
mod number_check;
mod number_fix;
mod numbers;

pub use self::conflicts::{Conflict, Conflicts, Pairing};
pub use self::guard::{Changes, Checked, Guarded};
pub use self::land::{
    CheckLog, FailedCheck, LandJob, LandOutcome, LandRequest, Landed, PullRequest, ReviewComment, SEATED_COMMAND,
};
pub use self::number_check::NumbersChecked;
pub use self::number_fix::NumbersFixed;
pub use self::numbers::{NextOptions, NumbersListed, Reserved, SeriesListed, Surveyed, Taken};
