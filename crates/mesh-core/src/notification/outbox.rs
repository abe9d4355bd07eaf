//! The notifications that wait for one target, and the pace at which they go out.
//!
//! They are merged only when they are sent, so a target that comes back after hours is not flooded either.

use std::collections::BTreeMap;
use std::time::Duration;

use super::message::MOST_IN_DIGEST;
use super::{Message, Notification};
use crate::limits;
use crate::time::{Moment, WallTime};

/// So many messages of a burst go out singly, and at once.
pub const SENT_SINGLY: u32 = 8;
/// One message of a burst is forgotten in this time, which is also the longest pause between two.
const FORGOTTEN_AFTER: Duration = Duration::from_secs(60);
const FIRST_PAUSE: Duration = Duration::from_secs(5);
const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(5 * 60);

#[derive(Debug, Default)]
pub struct Outbox {
    /// By rising numbers, under which they are stored.
    waiting: BTreeMap<u64, Notification>,
    next_number: u64,
    /// Failed deliveries since the last that succeeded.
    failures: u32,
    not_before: Moment,
    /// When every message so far will have been forgotten.
    burst_ends: Moment,
}

#[derive(Debug, PartialEq)]
pub enum Next {
    /// Nothing waits.
    Idle,
    Wait(Duration),
    /// `numbers` are those of the notifications that it covers.
    Send {
        message: Message,
        numbers: Vec<u64>,
    },
}

impl Outbox {
    pub fn restore(waiting: BTreeMap<u64, Notification>) -> Self {
        let next_number = waiting.last_key_value().map_or(0, |(last, _)| last + 1);
        Self { waiting, next_number, ..Self::default() }
    }

    pub fn waiting(&self) -> &BTreeMap<u64, Notification> {
        &self.waiting
    }

    pub fn failures(&self) -> u32 {
        self.failures
    }

    /// Returns the numbers whose notifications were added, changed or dropped.
    pub fn push(&mut self, notification: Notification) -> Vec<u64> {
        let mut changed = vec![self.next_number];
        self.waiting.insert(self.next_number, notification);
        self.next_number += 1;

        if self.waiting.len() > limits::UNDELIVERED_PER_TARGET
            && let Some((number, dropped)) = self.waiting.pop_first()
            && let Some(mut oldest) = self.waiting.first_entry()
        {
            oldest.get_mut().dropped_before += dropped.dropped_before + 1;
            changed.extend([number, *oldest.key()]);
        }
        changed
    }

    pub fn next(&self, now: Moment, wall_time: WallTime) -> Next {
        let Some(oldest) = self.waiting.values().next() else { return Next::Idle };
        if now < self.not_before {
            return Next::Wait(self.not_before.since(now));
        }

        let most = if self.burst_length(now) < SENT_SINGLY { 1 } else { MOST_IN_DIGEST };
        let is_alike = |other: &Notification| other.kind == oldest.kind && other.repository == oldest.repository;
        let (numbers, alike): (Vec<u64>, Vec<_>) =
            self.waiting.iter().filter(|(_, other)| is_alike(other)).take(most).unzip();
        Next::Send { message: Message::new(oldest, &alike, wall_time), numbers }
    }

    pub fn note_delivery(&mut self, numbers: &[u64], now: Moment) {
        for number in numbers {
            self.waiting.remove(number);
        }
        self.failures = 0;

        self.burst_ends = self.burst_ends.max(now) + FORGOTTEN_AFTER;
        if let Some(excess) = self.burst_length(now).checked_sub(SENT_SINGLY) {
            self.not_before = now + doubled(FIRST_PAUSE, excess).min(FORGOTTEN_AFTER);
        }
    }

    pub fn note_failure(&mut self, now: Moment) {
        self.not_before = now + doubled(FIRST_RETRY, self.failures).min(LONGEST_RETRY);
        self.failures = self.failures.saturating_add(1);
    }

    /// Ends the wait after a failure, since a person may have mended the target.
    pub fn retry_now(&mut self) {
        if self.failures > 0 {
            self.not_before = Moment::default();
        }
    }

    /// How many messages are not yet forgotten.
    fn burst_length(&self, now: Moment) -> u32 {
        self.burst_ends.since(now).div_duration_f64(FORGOTTEN_AFTER).ceil() as u32
    }
}

fn doubled(span: Duration, times: u32) -> Duration {
    span.saturating_mul(2_u32.saturating_pow(times))
}
