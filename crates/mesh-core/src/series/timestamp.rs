//! Numbers that are times, as Rails, goose and sqlx write them.

use std::time::{Duration, UNIX_EPOCH};

use crate::time::WallTime;

/// How a series spells a time as a number.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TimestampFormat {
    /// The first `digits` of `YYYYMMDDHHMMSS`, in UTC.
    Calendar {
        digits: u32,
    },
    UnixSeconds,
    UnixMillis,
}

const FULL_DIGITS: u32 = 14;
/// In a full calendar number, the steps of one second, one minute, one hour and one day.
const STEPS: [u64; 4] = [1, 100, 10_000, 1_000_000];
/// From the 32nd of December to the next first of January, a date's number rises by less than this.
const MOST_DAY_STEPS: usize = 10_000;

impl TimestampFormat {
    /// The format of `digits`, if they are a time in this century.
    pub fn of(digits: &str) -> Option<Self> {
        let format = match digits.len() {
            length @ (8 | 12 | 14) if digits.starts_with("20") => Self::Calendar { digits: length as u32 },
            10 if digits.starts_with('1') => Self::UnixSeconds,
            13 if digits.starts_with('1') => Self::UnixMillis,
            _ => return None,
        };
        Some(format)
    }

    pub fn number_at(self, time: WallTime) -> u64 {
        match self {
            Self::UnixMillis => time.0,
            Self::UnixSeconds => time.0 / 1_000,
            Self::Calendar { digits } => {
                let text = humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_millis(time.0)).to_string();
                let leading = text.chars().filter_map(|c| c.to_digit(10)).take(digits as usize);
                leading.fold(0, |number, digit| number * 10 + u64::from(digit))
            }
        }
    }

    /// The first number from `lowest` on that is a real time, since Rails refuses a 60th second. Past the year 9999 it
    /// is `lowest` itself.
    pub fn first_from(self, lowest: u64) -> u64 {
        let Self::Calendar { digits } = self else { return lowest };
        let scale = 10_u64.pow(FULL_DIGITS - digits);
        let Some(full) = lowest.checked_mul(scale).filter(|full| *full < 10_u64.pow(FULL_DIGITS)) else {
            return lowest;
        };

        let [.., day] = STEPS;
        let rounded_up = STEPS.map(|step| full.next_multiple_of(step));
        let later_days = (full.next_multiple_of(day)..).step_by(day as usize).take(MOST_DAY_STEPS);
        rounded_up.into_iter().chain(later_days).find(|full| is_real_time(*full)).map_or(lowest, |full| full / scale)
    }
}

fn is_real_time(full: u64) -> bool {
    let [month, day, hour, minute, second] = [8, 6, 4, 2, 0].map(|place| full / 10_u64.pow(place) % 100);
    let text = format!("{:04}-{month:02}-{day:02}T{hour:02}:{minute:02}:{second:02}Z", full / 10_u64.pow(10));
    // The parser admits a leap second.
    second < 60 && humantime::parse_rfc3339(&text).is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_time_is_spelt_as_the_series_spells_it() {
        let spelt = |example| TimestampFormat::of(example).map(|format| format.number_at(WallTime(1_767_323_045_678)));
        assert_eq!(spelt("20240101120000"), Some(20_260_102_030_405));
        assert_eq!(spelt("20240101"), Some(20_260_102));
        assert_eq!(spelt("1700000000"), Some(1_767_323_045));
        assert_eq!(spelt("1700000000000"), Some(1_767_323_045_678));
        assert_eq!([spelt("00000042"), spelt("0042")], [None, None]);
    }

    #[test]
    fn the_next_number_is_a_real_time() {
        let cases = [
            (20_240_101_120_001, 20_240_101_120_001),
            (20_240_101_120_060, 20_240_101_120_100),
            (20_240_229_235_960, 20_240_301_000_000),
            (20_241_231_235_960, 20_250_101_000_000),
            (20_230_229, 20_230_301),
        ];
        for (lowest, expected) in cases {
            assert_eq!(TimestampFormat::of(&lowest.to_string()).unwrap().first_from(lowest), expected);
        }
    }
}
