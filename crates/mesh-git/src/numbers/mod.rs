//! Numbered series: which numbers are in use anywhere, and whether ours clash or are out of order, and
//! repairing that.

mod baseline;
mod check;
pub(crate) mod disk;
mod fix;
pub(crate) mod frameworks;
mod landed;
mod listings;
mod record;
mod sides;
mod survey;

pub use self::baseline::{Baseline, baseline};
pub use self::check::{Check, CheckOptions, Tree, check};
pub use self::fix::{Fixed, Renamed, Repair};
pub use self::landed::LandedNumbers;
pub use self::survey::{Source, SourceKind, Survey, SurveyOptions, survey};
