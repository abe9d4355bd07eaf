//! The sizes past which a request is refused.

use std::ops::RangeInclusive;
use std::time::Duration;

pub const NODES: usize = 256;
pub const LIVE_CLAIMS: usize = 100_000;
pub const TARGETS_PER_CLAIM: usize = 1_024;
pub const TARGET_BYTES: usize = 4_096;
pub const TARGET_WILDCARDS: usize = 32;
/// The work of comparing one request's paths and globs with those that are claimed. See [`crate::target::Budget`].
pub const OVERLAP_STEPS: u64 = 20_000_000;
/// How many of those steps one task may take. It gets the fewest once a request has used up its own on other tasks.
pub const OVERLAP_STEPS_PER_TASK: RangeInclusive<u64> = 4_000..=4_000_000;
pub const INTENT_BYTES: usize = 4 * 1_024;
pub const MESSAGE_BYTES: usize = 64 * 1_024;
pub const UNREAD_PER_SESSION: usize = 1_000;
pub const UNREAD_PER_NODE: usize = 10_000;
pub const UNDELIVERED_PER_NODE: usize = 1_000;
pub const OPEN_TASKS: usize = 10_000;
pub const NOTES_PER_TASK: usize = 100;
pub const NOTE_BYTES: usize = 16 * 1_024;
pub const NAME_BYTES: usize = 128;
pub const NUMBERS_AT_ONCE: u32 = 1_000;
pub const SHORTEST_TTL: Duration = Duration::from_secs(2);
pub const LONGEST_TTL: Duration = Duration::from_secs(24 * 3_600);
pub const DEFAULT_TTL: Duration = Duration::from_secs(120);
pub const CHILDREN_PER_TASK: usize = 1_000;
/// How many parents a task may have above it.
pub const TASK_DEPTH: usize = 16;
pub const IMPORT_BYTES: usize = 4 << 20;
pub const LAST_WORDS_CHARS: usize = 1_000;
/// How much of the end of a task's log can be asked for.
pub const TASK_LOG_BYTES: usize = 64 * 1_024;
pub const NOTIFY_TARGETS: usize = 8;
pub const NOTIFY_TARGET_BYTES: usize = 4 * 1_024;
/// How many notifications wait for one target. There is room for every open task to fail.
pub const UNDELIVERED_PER_TARGET: usize = OPEN_TASKS;
