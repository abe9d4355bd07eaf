//! The words of each notification: what happened, and the next command.

use std::cell::OnceCell;
use std::collections::BTreeMap;

use super::queue::{Halt, Standstill};
use super::{Kind, Notification};
use crate::board::Board;
use crate::event::Event;
use crate::ids::NodeId;
use crate::supervisor::{Supervisor, SupervisorState};
use crate::task::{Hold, Task, TaskId};
use crate::text::{collapse_whitespace, count, printable};
use crate::time::WallTime;

const NAME_BYTES: usize = 200;
const REASON_BYTES: usize = 1_000;
const QUOTE_BYTES: usize = 1_800;
/// A list of tasks names so many.
const MOST_LISTED: usize = 20;

pub(super) struct Wording<'a> {
    board: &'a Board<'a>,
    now: WallTime,
    /// Each repository's name by its id. Most rounds have no news, and need none.
    names: OnceCell<BTreeMap<&'a str, &'a str>>,
}

impl<'a> Wording<'a> {
    pub fn new(board: &'a Board<'a>, now: WallTime) -> Self {
        Self { board, now, names: OnceCell::new() }
    }

    /// For a task that has failed or asks.
    pub fn setback(&self, task: &Task) -> Notification {
        let id = task.id;
        let label = one_line(&task.label(), NAME_BYTES * 2);
        if let Some(question) = task.progress.question() {
            let text =
                format!("{label} asks: {}\nnext: meshctl task answer {id} TEXT", one_line(question, QUOTE_BYTES));
            return Notification { task: Some(id), ..self.notification(Kind::TaskAsks, &task.repo, text) };
        }

        let why = match &task.progress.hold {
            Some(Hold::Failed { why }) => why,
            _ => task.notes.last().map_or("", |note| &note.text),
        };
        let place = task.holder.as_ref().map(|holder| format!(" on {}", self.node_name(&holder.owner.session.node)));
        let mut text = format!("{label} failed{}: {}", place.unwrap_or_default(), one_line(why, REASON_BYTES));
        if !task.progress.last_words.trim().is_empty() {
            text += &format!("\nlast words: {}", one_line(&task.progress.last_words, QUOTE_BYTES));
        }
        text += &format!("\nnext: meshctl task log {id}, then meshctl task retry {id}");
        Notification { task: Some(id), ..self.notification(Kind::TaskFailed, &task.repo, text) }
    }

    pub fn lost_supervisor(&self, node: &NodeId, supervisor: &Supervisor, state: SupervisorState) -> Notification {
        let name = self.node_name(node);
        let start_it = format!("next: run meshctl supervise on {name} again");
        let text = match state {
            SupervisorState::Unreachable => {
                let me = self.node_name(&self.board.me);
                format!(
                    "{me} cannot reach {name}, whose supervisor has work left\nnext: wake {name}; see meshctl doctor"
                )
            }
            SupervisorState::Stopped if !supervisor.reason.is_empty() => {
                let reason = one_line(&supervisor.reason, REASON_BYTES);
                format!("the supervisor on {name} stopped with work left: {reason}\n{start_it}")
            }
            _ => format!("the supervisor on {name} is gone, with work left\n{start_it}"),
        };
        self.notification(Kind::SupervisorLost, &supervisor.repo, text)
    }

    pub fn standstill(&self, repo: &str, standstill: &Standstill) -> Notification {
        let Standstill { failed, asking, in_review, blocked, unattended, drafts } = standstill;
        if standstill.halt() == Halt::Done {
            let but = if *drafts == 0 { String::new() } else { format!(" but {}", count(*drafts, "draft")) };
            let text = format!("the queue is done: every task is closed{but}\nnext: meshctl report");
            return self.notification(Kind::QueueDone, repo, text);
        }

        let groups = [
            (unattended, "with no supervisor"),
            (failed, "failed"),
            (asking, "asking"),
            (in_review, "waiting for a merge"),
            (blocked, "blocked"),
        ];
        let groups = groups.into_iter().filter(|(tasks, _)| !tasks.is_empty());
        let groups: Vec<_> =
            groups.map(|(tasks, what)| format!("{} {what} ({})", tasks.len(), listed(tasks))).collect();
        let next = if unattended.is_empty() { "meshctl report" } else { "meshctl supervise" };
        self.notification(Kind::QueueStuck, repo, format!("the queue is stuck: {}\nnext: {next}", groups.join("; ")))
    }

    pub fn stall(&self, event: &Event) -> Notification {
        let text = format!("{}\nnext: meshctl board", one_line(&event.text, QUOTE_BYTES));
        self.notification(Kind::Stall, &event.repo, text)
    }

    fn notification(&self, kind: Kind, repo: &str, text: String) -> Notification {
        let name = self.names.get_or_init(|| self.repository_names()).get(repo).copied().unwrap_or(repo);
        Notification {
            kind,
            repository: one_line(name, NAME_BYTES),
            task: None,
            text,
            noticed: self.now,
            dropped_before: 0,
        }
    }

    fn repository_names(&self) -> BTreeMap<&'a str, &'a str> {
        let Board { ledger, bulletin, .. } = self.board;
        let of_tasks = ledger.tasks().iter().filter_map(|task| Some(&task.holder.as_ref()?.owner.place));
        let of_sessions = bulletin.sessions().flat_map(|(_, session)| &session.places);
        let of_checkouts = bulletin.footprints().map(|(_, footprint)| &footprint.place);
        let places = of_tasks.chain(of_sessions).chain(of_checkouts).filter(|place| !place.repo_name.is_empty());
        places.map(|place| (&*place.repo, &*place.repo_name)).collect()
    }

    fn node_name(&self, node: &NodeId) -> String {
        one_line(&self.board.ledger.node_name(node), NAME_BYTES)
    }
}

/// Others' text, so that it can neither pass for a line of ours nor steer a terminal.
fn one_line(text: &str, most_bytes: usize) -> String {
    let joined = collapse_whitespace(text);
    let line = printable(&joined);
    if line.len() <= most_bytes {
        return line.into_owned();
    }
    format!("{}…", &line[..line.floor_char_boundary(most_bytes)])
}

fn listed(tasks: &[TaskId]) -> String {
    let mut sorted = tasks.to_vec();
    sorted.sort_unstable();
    let numbers: Vec<_> = sorted.iter().take(MOST_LISTED).map(TaskId::to_string).collect();
    numbers.join(", ") + if tasks.len() > MOST_LISTED { ", …" } else { "" }
}
