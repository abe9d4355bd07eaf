//! What the agents on one machine have lately set out to write, by which neighbours in one checkout are told apart.
//!
//! It is kept in memory only. After a restart, an edit to a file that two neighbours have written may go unstopped.

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use crate::session::Name;
use crate::target::Target;
use crate::time::Moment;

const PATHS_KEPT: usize = 4_096;
const LINES_KEPT: usize = 32_768;
const COMMANDS_KEPT: usize = 1_024;
/// No event says that a subagent has finished, so its files count as its own for this long.
const SUBAGENT_WORKS_FOR: Duration = Duration::from_secs(30 * 60);

/// A session, or one of its subagents, in one checkout.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Writer {
    pub checkout: String,
    pub session: Name,
    /// Empty for the session itself.
    pub subagent: String,
}

/// A path that a writer edited or claimed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Writing {
    pub writer: Writer,
    pub path: Target,
    pub is_claim: bool,
    pub at: Moment,
}

/// A shell command that has begun.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Command {
    pub writer: Writer,
    /// By which its end is recognised.
    pub id: String,
    pub began: Moment,
    /// A command that its user denies never ends.
    pub ended: Option<Moment>,
    /// The file watcher's position when it began.
    pub mark: u64,
}

/// The oldest entries make room for new ones.
#[derive(Default)]
pub struct Writings {
    paths: VecDeque<Writing>,
    /// The digests of the lines that each session wrote.
    lines: VecDeque<(Name, Vec<u64>)>,
    commands: VecDeque<Command>,
}

impl Writings {
    pub fn note(&mut self, writing: Writing) {
        self.paths.retain(|known| known.path != writing.path || known.writer != writing.writer);
        push_bounded(&mut self.paths, writing, PATHS_KEPT);
    }

    pub fn note_lines(&mut self, session: &Name, mut digests: Vec<u64>) {
        if digests.is_empty() {
            return;
        }
        digests.truncate(LINES_KEPT);
        self.lines.push_back((session.clone(), digests));

        let mut total: usize = self.lines.iter().map(|(_, digests)| digests.len()).sum();
        while total > LINES_KEPT
            && let Some((_, oldest)) = self.lines.pop_front()
        {
            total -= oldest.len();
        }
    }

    /// The lines that one of `sessions` wrote, and `other` did not.
    pub fn lines_only_of(&self, sessions: &[Name], other: &Name) -> Vec<u64> {
        let of = |sessions: &[Name]| -> BTreeSet<u64> {
            self.lines
                .iter()
                .filter(|(writer, _)| sessions.contains(writer))
                .flat_map(|(_, lines)| lines)
                .copied()
                .collect()
        };
        if sessions.is_empty() {
            Vec::new()
        } else {
            of(sessions).difference(&of(std::slice::from_ref(other))).copied().collect()
        }
    }

    /// What other subagents of `writer`'s session have at `path`. The session itself directs them, and is no rival.
    pub fn of_other_subagents(&self, writer: &Writer, path: &Target, now: Moment) -> Vec<&Writing> {
        let is_sibling = |other: &Writer| {
            let are_subagents = !writer.subagent.is_empty() && !other.subagent.is_empty();
            are_subagents && other != writer && other.session == writer.session && other.checkout == writer.checkout
        };
        let is_recent = |known: &Writing| now.since(known.at) < SUBAGENT_WORKS_FOR;
        self.paths
            .iter()
            .filter(|known| is_sibling(&known.writer) && is_recent(known) && known.path.overlaps(path))
            .collect()
    }

    /// The files that anyone but `writer` has edited in its checkout since then.
    pub fn edited_by_others(&self, writer: &Writer, since: Moment) -> Vec<&Target> {
        let is_another = |other: &Writer| other != writer && other.checkout == writer.checkout;
        let edits = self.paths.iter().filter(|known| !known.is_claim && known.at >= since && is_another(&known.writer));
        edits.map(|known| &known.path).collect()
    }

    pub fn begin(&mut self, command: Command) {
        self.commands.retain(|known| !known.is_open(&command.writer.session, &command.id));
        push_bounded(&mut self.commands, command, COMMANDS_KEPT);
    }

    pub fn end(&mut self, session: &Name, id: &str, now: Moment) -> Option<Command> {
        let command = self.commands.iter_mut().find(|known| known.is_open(session, id))?;
        command.ended = Some(now);
        Some(command.clone())
    }

    /// The other sessions' commands that may have run in the same checkout at the same time as `command`.
    pub fn beside(&self, command: &Command) -> Vec<Command> {
        let is_neighbour =
            |other: &Writer| other.checkout == command.writer.checkout && other.session != command.writer.session;
        let overlaps =
            |other: &&Command| is_neighbour(&other.writer) && other.ended.is_none_or(|end| end >= command.began);
        self.commands.iter().filter(overlaps).cloned().collect()
    }
}

impl Command {
    fn is_open(&self, session: &Name, id: &str) -> bool {
        self.ended.is_none() && self.writer.session == *session && self.id == id
    }
}

fn push_bounded<T>(queue: &mut VecDeque<T>, item: T, most: usize) {
    if queue.len() == most {
        queue.pop_front();
    }
    queue.push_back(item);
}
