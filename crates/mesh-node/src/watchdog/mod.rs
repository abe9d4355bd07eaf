//! What keeps sessions going when nobody watches: duties, the record of how time was spent, and the installed hooks.

mod command;
mod duties;
mod firing;
mod installed;
mod timesheet;

pub(crate) use self::duties::Duties;
pub(crate) use self::installed::InstalledHooks;
pub(crate) use self::timesheet::Timesheet;
