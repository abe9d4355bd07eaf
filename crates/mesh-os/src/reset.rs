//! Turns the time at which a client says that its limit ends into an instant, with the machine's time zone database.

use std::time::Duration;

use jiff::tz::TimeZone;
use jiff::{Timestamp, civil};
use mesh_core::time::WallTime;
use mesh_core::usage_limit::{ClockTime, Date, Reset};
use tracing::debug;

/// A time of day that passed this recently means today, not tomorrow. Clients drop the seconds, clocks differ, and
/// messages are read late. Trying too early costs one request, and waiting a day costs the night.
const JUST_PASSED: Duration = Duration::from_secs(3_600);

/// The same for a date with no year.
const DATE_JUST_PASSED: Duration = Duration::from_secs(180 * 86_400);

/// When the limit ends, for a message that was printed at about `now`. `None` for an unknown zone or an impossible date.
///
/// The result may lie before `now`. A caller that is still limited then needs a delay of its own.
pub fn reset_time(reset: &Reset, now: WallTime) -> Option<WallTime> {
    match reset {
        Reset::At(time) => Some(*time),
        Reset::After(span) => Some(now + *span),
        Reset::Clock(clock) => next_occurrence(clock, now),
    }
}

fn next_occurrence(clock: &ClockTime, now: WallTime) -> Option<WallTime> {
    let zone = match &clock.zone {
        Some(name) => TimeZone::get(name).inspect_err(|error| debug!(%error, "a reset's zone is unknown")).ok()?,
        None => TimeZone::system(),
    };
    let time = civil::Time::new(clock.hour, clock.minute, 0, 0).ok()?;
    let today = zone.to_datetime(Timestamp::from_millisecond(now.0.try_into().ok()?).ok()?).date();

    let (days, tolerance) = match clock.date {
        None => (vec![today.yesterday(), Ok(today), today.tomorrow()], JUST_PASSED),
        Some(Date { year: Some(year), month, day }) => (vec![civil::Date::new(year, month, day)], Duration::MAX),
        Some(Date { year: None, month, day }) => {
            let years = today.year() - 1..=today.year() + 1;
            (years.map(|year| civil::Date::new(year, month, day)).collect(), DATE_JUST_PASSED)
        }
    };

    days.into_iter()
        .filter_map(|day| zone.to_timestamp(day.ok()?.to_datetime(time)).ok())
        .filter_map(|instant| instant.as_millisecond().try_into().ok().map(WallTime))
        .find(|candidate| now.since(*candidate) <= tolerance)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resolved(stated: &str, now: &str) -> Option<String> {
        let limit = mesh_core::usage_limit::read(&format!("You've hit your limit · resets {stated}"))?;
        let now = WallTime(now.parse::<Timestamp>().ok()?.as_millisecond().try_into().ok()?);
        Some(reset_time(&limit.reset?, now)?.rfc3339().replace(":00.000Z", ""))
    }

    #[test]
    fn a_stated_time_is_its_next_occurrence_unless_it_has_only_just_passed() {
        for (stated, now, expected) in [
            ("11:30am (UTC)", "2026-12-30T05:00Z", Some("2026-12-30T11:30")),
            ("2am (UTC)", "2026-12-30T23:00Z", Some("2026-12-31T02:00")),
            ("11:30am (UTC)", "2026-12-30T11:30:40Z", Some("2026-12-30T11:30")),
            ("11:59pm (UTC)", "2026-12-31T00:00:10Z", Some("2026-12-30T23:59")),
            ("Jan 3, 9am (Europe/Paris)", "2026-12-30T05:00Z", Some("2027-01-03T08:00")),
            ("Dec 31, 11pm (UTC)", "2027-01-01T05:00Z", Some("2026-12-31T23:00")),
            ("Jan 3, 2027, 9am (Asia/Kolkata)", "2026-12-30T05:00Z", Some("2027-01-03T03:30")),
            // The clocks go forward in this night.
            ("4am (Europe/Paris)", "2027-03-27T22:00Z", Some("2027-03-28T02:00")),
            ("in 2h 5m", "2026-12-30T05:00Z", Some("2026-12-30T07:05")),
            ("Feb 30, 9am (UTC)", "2026-12-30T05:00Z", None),
            ("9am (Nowhere/Land)", "2026-12-30T05:00Z", None),
        ] {
            assert_eq!(resolved(stated, now).as_deref(), expected, "{stated} at {now}");
        }
    }
}
