//! The old names of public items. Each forwards to its replacement, and nothing in the workspace uses them.

use std::time::Duration;

use crate::Caller;

impl Caller {
    #[deprecated(note = "use `timeout_from_ms`")]
    pub fn patience_of(patience_ms: u64) -> Duration {
        Self::timeout_from_ms(patience_ms)
    }

    #[deprecated(note = "use `timeout`")]
    pub fn patience(&self) -> Duration {
        self.timeout()
    }
}
