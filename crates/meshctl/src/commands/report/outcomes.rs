//! The report's first half: what became of the tasks, what waits for a person, and what it all cost.

use std::time::Duration;

use mesh_client::describe::{age, some_of};
use mesh_client::tasks::describe::dollars;
use mesh_core::task::Status;
use mesh_core::text::{count, rough};
use mesh_proto::{HistoryReply, ReportedTask, Supervisor, TaskOutcomes, TimeLost};

use super::format::{Format, Writer};

/// A night's landings must not push its failures off the screen.
const CLOSED_LISTED: usize = 20;
const OPEN_LISTED: usize = 50;
const TITLE_CHARS: usize = 100;
const QUOTE_CHARS: usize = 400;

pub fn write(writer: &mut Writer<'_>, history: &HistoryReply, since: Duration) {
    let counts = history.tasks.as_ref().map(|tasks| format!(": {}", counts(tasks))).unwrap_or_default();
    writer.title(&format!("The last {}{counts}", rough(since)));
    history.gaps.iter().for_each(|gap| writer.gap(gap));
    let Some(tasks) = &history.tasks else {
        return writer.gap("this node is too old to report on tasks; run `meshctl down`, then `meshctl up`");
    };

    closed_tasks(writer, "Landed", &tasks.landed);
    closed_tasks(writer, "Closed with no commit", &tasks.closed);
    if !tasks.failed.is_empty() {
        writer.heading("Failed");
        open_tasks(writer, &tasks.failed);
    }
    waiting(writer, tasks);

    writer.heading("Time lost and cost");
    time_lost(writer, &history.time_lost.unwrap_or_default(), &tasks.supervisors);
    writer.item(cost(tasks));
}

fn counts(tasks: &TaskOutcomes) -> String {
    let others = [
        (tasks.waiting.len(), "waiting for a person"),
        (tasks.blocked.len(), "blocked until a person acts"),
        (tasks.under_way as usize, "still to do"),
    ];
    let others =
        others.into_iter().filter(|(number, _)| *number > 0).map(|(number, what)| format!(", {number} {what}"));
    format!("{} landed, {} failed{}", count(tasks.landed.len(), "task"), tasks.failed.len(), String::from_iter(others))
}

fn label(format: Format, task: &ReportedTask) -> String {
    format!("task {} ({})", task.id, format.theirs(&task.title, TITLE_CHARS))
}

fn closed_tasks(writer: &mut Writer<'_>, heading: &str, tasks: &[ReportedTask]) {
    if tasks.is_empty() {
        return;
    }
    let format = writer.format;
    writer.heading(heading);
    for task in tasks.iter().take(CLOSED_LISTED) {
        let commit = task.commit.as_ref().map(|commit| format!(" in {}", format.theirs(&format!("{commit:.10}"), 10)));
        let how = if task.is_parent { " with its children".into() } else { commit.unwrap_or_default() };
        let cost = task.cost_usd.map(|cost| format!(", {}", dollars(cost))).unwrap_or_default();
        writer.item(format!("{}{how}{cost}", label(format, task)));
    }
    if tasks.len() > CLOSED_LISTED {
        writer.item(format!("and {} more; see `meshctl task list --all`", tasks.len() - CLOSED_LISTED));
    }
}

fn open_tasks(writer: &mut Writer<'_>, tasks: &[ReportedTask]) {
    let format = writer.format;
    for task in tasks.iter().take(OPEN_LISTED) {
        let (verb, why) = match (&task.question, Status::parse(&task.status)) {
            (Some(question), _) => (" asks", question),
            (_, Some(Status::InReview)) => (" is in review", &task.reason),
            _ => ("", &task.reason),
        };
        writer.item(format!("{}{verb}: {}", label(format, task), format.theirs(why, QUOTE_CHARS)));
        if !task.last_words.trim().is_empty() {
            writer.detail(format!("last words: {}", format.quote(&end_of(&task.last_words), QUOTE_CHARS)));
        }
        task.next.iter().for_each(|command| writer.detail(format!("next: `{command}`")));
    }
    if tasks.len() > OPEN_LISTED {
        writer.item(format!("and {} more; see `meshctl task list`", tasks.len() - OPEN_LISTED));
    }
}

fn waiting(writer: &mut Writer<'_>, tasks: &TaskOutcomes) {
    let format = writer.format;
    let gone: Vec<_> = tasks.supervisors.iter().filter(|supervisor| !supervisor.is_alive()).collect();
    if tasks.waiting.is_empty() && tasks.blocked.is_empty() && gone.is_empty() && tasks.warnings.is_empty() {
        return;
    }
    writer.heading("Waiting for a person");
    open_tasks(writer, &tasks.waiting);

    let groups: Vec<_> = tasks.blocked.chunk_by(|one, other| one.behind == other.behind).collect();
    for group in groups.iter().take(OPEN_LISTED) {
        let blocked = match group {
            [task] => format!("{} is", label(format, task)),
            _ => format!("tasks {} are", some_of(group.iter().map(|task| task.id.to_string()), 20)),
        };
        writer.item(format!("{blocked} blocked behind task {}", group[0].behind.unwrap_or_default()));
        group[0].next.iter().for_each(|command| writer.detail(format!("next: `{command}`")));
    }
    if groups.len() > OPEN_LISTED {
        writer.item("and more blocked tasks; see `meshctl task list`");
    }

    for supervisor in gone {
        writer.item(standing(format, supervisor));
        writer.detail("next: start `meshctl supervise` there again");
    }
    tasks.warnings.iter().for_each(|warning| writer.item(warning));
}

fn standing(format: Format, supervisor: &Supervisor) -> String {
    let until = supervisor.paused_until.as_ref().map(|until| format!(" until {until:.19}Z")).unwrap_or_default();
    let why = format.theirs(&supervisor.reason, QUOTE_CHARS);
    let colon = if why.is_empty() { "" } else { ": " };
    let node = format.theirs(&supervisor.node, TITLE_CHARS);
    format!("the supervisor on {node} is {}{until}{colon}{why}", supervisor.state)
}

fn time_lost(writer: &mut Writer<'_>, lost: &TimeLost, supervisors: &[Supervisor]) {
    let amount = |seconds| if seconds == 0 { "none".to_owned() } else { age(seconds) };
    writer.item(format!("lost to usage limits and outages: {}", amount(lost.limited_seconds)));
    for supervisor in supervisors.iter().filter(|supervisor| supervisor.is_paused()) {
        writer.detail(format!("not counted yet: {}", standing(writer.format, supervisor)));
    }
    writer.item(format!("lost to stalls: {}", amount(lost.stalled_seconds)));
}

fn cost(tasks: &TaskOutcomes) -> String {
    match (tasks.cost_usd, tasks.tasks_without_cost as usize) {
        (None, _) => "cost: no worker reported one".to_owned(),
        (Some(cost), 0) => format!("cost: {}", dollars(cost)),
        (Some(cost), without) => {
            format!("cost: at least {}; {} had a worker that reported none", dollars(cost), count(without, "task"))
        }
    }
}

/// As much of the end of `text` as a quotation shows. A worker says last why it failed.
fn end_of(text: &str) -> String {
    match text.char_indices().nth_back(QUOTE_CHARS - 2) {
        Some((start @ 1.., _)) => format!("…{}", &text[start..]),
        _ => text.to_owned(),
    }
}
