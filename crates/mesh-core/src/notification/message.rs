//! What one delivery says: a single notification, or a digest of several.

use std::time::Duration;

use super::{Kind, Notification};
use crate::task::TaskId;
use crate::text::{count, rough};
use crate::time::WallTime;

/// ntfy makes an attachment of more than 4,096 bytes.
pub const MESSAGE_BYTES: usize = 4_000;
/// So many tasks' numbers fit into one message, with room for some of their reasons.
pub(super) const MOST_IN_DIGEST: usize = 250;
/// Kept free for the lines that end a message.
const CLOSING_BYTES: usize = 300;
/// A message that is later than this says so.
const LATE: Duration = Duration::from_secs(5 * 60);

#[derive(Debug, Clone, PartialEq)]
pub struct Message {
    pub kind: Kind,
    pub repository: String,
    /// Every task that it tells of.
    pub tasks: Vec<TaskId>,
    pub text: String,
}

impl Message {
    /// The notifications are of one kind and one repository, and `oldest` is the first of `all`.
    pub(super) fn new(oldest: &Notification, all: &[&Notification], now: WallTime) -> Self {
        let mut tasks: Vec<_> = all.iter().filter_map(|notification| notification.task).collect();
        tasks.sort_unstable();
        tasks.dedup();

        // It never begins with others' text, which a command could take for an option.
        let body = if all.len() == 1 { oldest.text.clone() } else { digest(oldest, all, &tasks) };
        let mut text = format!("[{}] {body}", oldest.repository);

        let age = now.since(oldest.noticed);
        if age > LATE {
            text += &format!("\nThis has waited {} to be delivered.", rough(age));
        }
        let dropped: usize = all.iter().map(|notification| notification.dropped_before).sum();
        if dropped > 0 {
            text += &format!("\nThe outbox was full, and dropped {}.", count(dropped, "earlier notification"));
        }
        Self { kind: oldest.kind, repository: oldest.repository.clone(), tasks, text }
    }

    /// The task that it is about, if it is about exactly one.
    pub fn task(&self) -> Option<TaskId> {
        match self.tasks[..] {
            [only] => Some(only),
            _ => None,
        }
    }
}

/// Every task's number, and then the first line of each notification for as long as there is room.
fn digest(oldest: &Notification, all: &[&Notification], tasks: &[TaskId]) -> String {
    let numbers = tasks.iter().map(TaskId::to_string).collect::<Vec<_>>().join(", ");
    let mut text = match oldest.kind {
        Kind::TaskFailed => format!("{} failed: {numbers}", count(tasks.len(), "task")),
        Kind::TaskAsks => format!("questions wait in {}: {numbers}", count(tasks.len(), "task")),
        _ => format!("{} notifications, the oldest first:", all.len()),
    };

    let room = MESSAGE_BYTES.saturating_sub(CLOSING_BYTES + oldest.repository.len());
    for (shown, notification) in all.iter().enumerate() {
        let headline = notification.text.lines().next().unwrap_or_default();
        if text.len() + headline.len() > room {
            text += &format!("\nand {} more", all.len() - shown);
            break;
        }
        text += &format!("\n{headline}");
    }
    text + "\nnext: meshctl report"
}

/// `text` with nothing left that Slack, or a server that takes its webhooks, would make a mention or a link of.
pub fn for_slack(text: &str) -> String {
    // Slack has escapes for the first three. A zero-width space breaks up the rest.
    let replacements = [
        ("&", "&amp;"),
        ("<", "&lt;"),
        (">", "&gt;"),
        ("@", "@\u{200b}"),
        ("://", ":\u{200b}//"),
        ("www.", "www\u{200b}."),
        ("](", "]\u{200b}("),
    ];
    replacements.into_iter().fold(text.to_owned(), |text, (from, to)| text.replace(from, to))
}
