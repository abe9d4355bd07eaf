//! Tasks in words, for people and for agents. Whoever shows a line must escape it.

use mesh_core::task::Status;
use mesh_core::text::{clip, collapse_whitespace, count, shell_word};
use mesh_git::workshop::Proof;
use mesh_proto::{ImportReply, Task, TaskReply};

use super::{Imported, Verified};
pub use crate::deprecated::describe_tasks::*;
use crate::describe::{self, age, some_of};

/// How many blocked tasks a refusal names.
const NAMED: usize = 20;
/// How much of a question or a reason one line shows.
const LINE_CHARS: usize = 300;

pub fn holder(task: &Task) -> Option<String> {
    Some(format!("{}@{}", task.session.as_ref()?, task.node.as_ref()?))
}

/// Its location in brackets, such as ` (lost)`. Empty in the usual case.
pub fn location(task: &Task) -> String {
    task.place
        .as_ref()
        .filter(|location| *location != "at")
        .map(|location| format!(" ({location})"))
        .unwrap_or_default()
}

/// Such as `task 12 (Parse dates) is taken by ada@studio, for 5 min`, or `task 12 (Parse dates) has failed: WHY`.
pub fn headline(task: &Task) -> String {
    standing(task) + &explanation(task).map(|text| format!(": {}", first_words(text))).unwrap_or_default()
}

/// The headline without the explanation.
fn standing(task: &Task) -> String {
    let until = task.until.as_ref().map(|until| format!(" until {until:.19}Z")).unwrap_or_default();
    let node = task.node.as_deref().unwrap_or_default();
    let state = match task.known_status() {
        Some(Status::Failed) => "has failed".to_owned(),
        Some(Status::Asking) => "asks".to_owned(),
        Some(Status::InReview) => "is in review".to_owned(),
        Some(Status::Deferred) => format!("is deferred{until}"),
        Some(Status::Paused) => format!("is paused{until}{}", location(task)),
        Some(Status::Reviewing) => format!("is being reviewed on {node}{}", location(task)),
        Some(Status::Landing) => format!("is being landed from {node}{}", location(task)),
        _ if is_queued(task) => format!("waits for the supervisor on {node}{}", location(task)),
        _ => format!("is {}", state(task)),
    };
    let has_remark = !task.remark.is_empty() && explanation(task).is_none();
    let remark = if has_remark { format!("; {}", task.remark) } else { String::new() };
    format!("task {} ({}) {state}{remark}", task.id, clip(&task.title, 120))
}

fn state(task: &Task) -> String {
    match (holder(task), &task.place, &task.commit) {
        (Some(holder), Some(_), _) => format!("taken by {holder}, for {}{}", age(task.age_seconds), location(task)),
        (_, _, Some(commit)) => format!("closed, done in {commit:.10}"),
        _ if task.state == "draft" => "a draft".to_owned(),
        _ => task.state.clone(),
    }
}

/// Whether it stays with the machine that has its work, and waits for a slot there.
pub fn is_queued(task: &Task) -> bool {
    task.has_status(Status::Ready) && task.supervised && task.place.as_ref().is_some_and(|place| place != "lost")
}

/// Its question, or why it is set aside. That is someone else's text.
pub fn explanation(task: &Task) -> Option<&str> {
    let is_set_aside = task.needs_person() || task.has_status(Status::Paused);
    is_set_aside.then(|| task.question.as_deref().unwrap_or(&task.reason))
}

/// As much of `text` as suits one line.
pub fn first_words(text: &str) -> String {
    clip(&collapse_whitespace(text), LINE_CHARS).into_owned()
}

/// What a person can do about a task that needs one.
pub fn next_step(task: &Task) -> Option<String> {
    let command = task.next_command()?;
    match task.known_status()? {
        Status::Failed => Some(format!("`{command}` tries it again, and `meshctl task log {}` shows its log", task.id)),
        Status::Asking => Some(format!("`{command}` answers it")),
        Status::InReview => Some(format!("once it is merged, `{command}` closes it")),
        _ => None,
    }
}

/// A cost that is not zero never shows as zero.
pub fn dollars(cost: f64) -> String {
    if cost > 0.0 && cost < 0.01 { format!("${cost:.4}") } else { format!("${cost:.2}") }
}

/// What blocks it, where its status does not say that already. It completes a sentence that begins with the task.
pub fn obstacle(task: &Task) -> Option<&str> {
    task.blocked.as_deref().filter(|_| !task.needs_person() && !task.has_status(Status::Deferred))
}

/// The headline, and what blocks it.
pub fn line(task: &Task) -> String {
    headline(task) + &obstacle(task).map(|why| format!("; it {why}")).unwrap_or_default()
}

pub fn whole(task: &Task) -> Vec<String> {
    let has_reason_in_full = explanation(task).is_some();
    let fields = [
        ("status", task.status.clone()),
        ("reason", if has_reason_in_full || obstacle(task).is_some() { String::new() } else { task.reason.clone() }),
        ("blocked", obstacle(task).map(|why| format!("it {why}")).unwrap_or_default()),
        ("remark", if has_reason_in_full { task.remark.clone() } else { String::new() }),
        ("next", next_step(task).unwrap_or_default()),
        ("priority", task.priority.clone()),
        ("paths", some_of(&task.paths, 64)),
        ("after", numbers(&task.after)),
        ("parent", numbers(task.parent.as_slice())),
        ("children", numbers(&task.children)),
        ("role", task.role.clone()),
        ("difficulty", task.difficulty.clone()),
        ("model", task.model.clone()),
        ("cost", task.cost_usd.map(dollars).unwrap_or_default()),
        ("branch", task.branch.clone()),
        ("pushed to", task.pushed_to.clone().unwrap_or_default()),
        ("worktree", task.worktree.clone().unwrap_or_default()),
    ];
    let fields = fields.into_iter().filter(|(_, value)| !value.is_empty());
    let mut lines = vec![standing(task) + if has_reason_in_full { ":" } else { "" }];
    lines.extend(quoted(explanation(task).unwrap_or_default()));
    lines.extend(fields.map(|(name, value)| format!("  {name}: {value}")));
    lines.extend(quoted(&task.body));

    if !task.last_words.trim().is_empty() {
        lines.push("its worker's last words:".to_owned());
        lines.extend(quoted(&task.last_words));
    }
    for note in &task.notes {
        lines.push(format!("note by {}, {:.16}Z:", note.by, note.time));
        lines.extend(quoted(&note.text));
    }
    lines
}

/// Someone else's text, with a mark before each line.
pub fn quoted(text: &str) -> impl Iterator<Item = String> {
    text.lines().map(|line| format!("  > {}", line.replace('\t', "    ")))
}

/// The answer to a take, an offer or a change.
pub fn reply(reply: &TaskReply, in_full: bool) -> Vec<String> {
    let mut lines = match &reply.task {
        _ if !reply.reasons.is_empty() => reply.reasons.iter().map(|reason| format!("refused: {reason}")).collect(),
        Some(task) if in_full => whole(task),
        Some(task) => vec![headline(task)],
        None if reply.blocked.is_empty() => vec!["nothing to take: there is no open task".into()],
        None => nothing_to_take(&reply.blocked),
    };
    lines.extend(reply.claim.iter().map(describe::granted));
    lines.extend(reply.recipient.iter().map(|to| match &reply.not_woken {
        None => format!("sent to {}@{}, which was nudged", to.name, to.node),
        Some(why) => format!("{}; it was not nudged, as {why}", describe::sent(to)),
    }));
    lines.extend(describe::gaps(&reply.gaps));
    lines
}

fn nothing_to_take(blocked: &[Task]) -> Vec<String> {
    let line = |task: &Task| {
        let location = location(task);
        format!(
            "  task {} ({}) {}{location}",
            task.id,
            clip(&task.title, 60),
            task.blocked.as_deref().unwrap_or_default()
        )
    };
    let more = (blocked.len() > NAMED).then(|| format!("  and {}", count(blocked.len() - NAMED, "more task")));
    let draft = blocked.iter().find(|task| task.state == "draft" && !task.needs_person());
    let hint = draft.map(|draft| format!("hint: `meshctl task ready {}` lets a draft be taken", draft.id));
    ["nothing to take:".to_owned()]
        .into_iter()
        .chain(blocked.iter().take(NAMED).map(line))
        .chain(more)
        .chain(hint)
        .chain(blocked.iter().find_map(next_step).map(|step| format!("hint: {step}")))
        .collect()
}

/// Why `commit` does not close the task, and the next step.
pub(super) fn unproved(proof: &Proof, id: u64, commit: &str, base: &str) -> (String, String) {
    let by_hand = format!("`meshctl task close {id}` closes it without a commit");
    let (reason, hint) = match proof {
        Proof::NotLanded | Proof::Done { .. } => (
            format!("{commit} is not on {base}"),
            format!("run `meshctl land`, or name the commit as {base} has it after a squash or rebase"),
        ),
        Proof::TooOld => (
            format!("{commit} had landed before the task was taken"),
            format!("name the commit that did the work; if none was needed, {by_hand}"),
        ),
        Proof::Unrelated => (
            format!("nothing from the task's start up to {commit} touches its paths"),
            format!("name the commit that did the work; if that lay elsewhere, {by_hand}"),
        ),
        Proof::UnknownStart(start) => (
            format!("this clone lacks {start:.7}, where the base stood when the task was taken"),
            format!("run this in the clone that took it; if the base was rewritten, {by_hand}"),
        ),
    };
    (format!("{reason}, so task {id} stays open"), hint)
}

pub fn verified(verified: &Verified) -> Vec<String> {
    let mut lines = reply(&verified.reply, false);
    match (&verified.reply.task, &verified.worktree_left) {
        _ if let Some(hint) = &verified.hint => lines.push(format!("hint: {hint}")),
        (Some(task), Some(_)) if task.supervised => {}
        (_, Some(folder)) => {
            lines
                .push(format!("left behind: its worktree; remove it with: git worktree remove {}", shell_word(folder)));
        }
        (Some(Task { worktree: Some(folder), node: Some(node), local: false, supervised: false, .. }), _) => {
            lines.push(format!("left behind: perhaps its worktree {folder} on {node}"));
        }
        _ => {}
    }
    lines
}

pub fn imported(imported: &Imported, is_ready: bool) -> Vec<String> {
    let ImportReply { added, unchanged } = &imported.reply;
    let stage = if is_ready { "ready" } else { "draft" };
    let mut lines = vec![match added.as_slice() {
        [] => "no task was added".to_owned(),
        [id] => format!("added 1 task as {stage}: {id}"),
        [first, .., last] => format!("added {} tasks as {stage}: {first} to {last}", added.len()),
    }];
    if !unchanged.is_empty() {
        lines.push(format!("imported earlier, and unchanged: {}", numbers(unchanged)));
    }
    lines.extend(imported.warnings.iter().map(|warning| format!("warning: {warning}")));
    if !is_ready && let Some(id) = added.first() {
        lines.push(format!("hint: `meshctl task ready {id}` lets a draft be taken"));
    }
    lines
}

fn numbers(ids: &[u64]) -> String {
    some_of(ids.iter().map(u64::to_string), 32)
}
