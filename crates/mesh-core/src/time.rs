//! The two kinds of time. Leases use only [`Moment`]; [`WallTime`] is for people to read.

use std::ops::{Add, Sub};
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Milliseconds on one machine's steady clock, which runs during suspend and never jumps.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Moment(pub u64);

/// Milliseconds since 1970, as some machine believed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct WallTime(pub u64);

pub fn millis(span: Duration) -> u64 {
    u64::try_from(span.as_millis()).unwrap_or(u64::MAX)
}

impl Moment {
    /// How long until the next multiple of `period`. Rounds that are timed so wake an idle process together.
    pub fn until_next(self, period: Duration) -> Duration {
        period - Duration::from_millis(self.0.checked_rem(millis(period)).unwrap_or(0))
    }

    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0))
    }
}

impl Add<Duration> for Moment {
    type Output = Self;

    fn add(self, span: Duration) -> Self {
        Self(self.0.saturating_add(millis(span)))
    }
}

impl Sub<Duration> for Moment {
    type Output = Self;

    fn sub(self, span: Duration) -> Self {
        Self(self.0.saturating_sub(millis(span)))
    }
}

impl Add<Duration> for WallTime {
    type Output = Self;

    fn add(self, span: Duration) -> Self {
        Self(self.0.saturating_add(millis(span)))
    }
}

impl WallTime {
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0))
    }

    pub fn rfc3339(self) -> String {
        const LAST_OF_YEAR_9999: u64 = 253_402_300_799_999;
        let time = std::time::UNIX_EPOCH + Duration::from_millis(self.0.min(LAST_OF_YEAR_9999));
        humantime::format_rfc3339_millis(time).to_string()
    }
}

/// Reads a duration such as `90s` or `1h30m`.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    const TEN_YEARS: Duration = Duration::from_secs(3_653 * 86_400);
    // humantime reads `5M` as five months, which nobody means here.
    match humantime::parse_duration(&text.to_ascii_lowercase()) {
        Ok(span) if span <= TEN_YEARS => Ok(span),
        Ok(_) => Err("longer than ten years; write a duration like 90s, 5m or 1h30m".into()),
        Err(cause) => Err(format!("{cause}; write a duration like 90s, 5m or 1h30m")),
    }
}
