//! Tasks as rows, for `task list` and the board.

use std::process::ExitCode;

use mesh_client::Result;
use mesh_client::describe::{self, age, some_of};
use mesh_client::tasks::describe as words;
use mesh_core::task::Status;
use mesh_core::text::clip;
use mesh_proto::Task;

use super::{Context, DONE};

pub fn run(cx: &Context, all: bool) -> Result<ExitCode> {
    let list = cx.client.tasks(all)?;
    cx.out.show(&list, |text| {
        match list.tasks.is_empty() {
            true => text.line("there is no open task; add one with: meshctl task add TITLE --path PATH --ready"),
            false => text.table(by_urgency(list.tasks.iter().collect()).into_iter().map(row)),
        }
        list.warnings.iter().for_each(|warning| text.alarm(format!("warning: {warning}")));
        describe::gaps(&list.gaps).for_each(|gap| text.alarm(gap));
    });
    DONE
}

/// Those that need a person, and then the others in the order in which they came.
pub fn by_urgency(mut tasks: Vec<&Task>) -> Vec<&Task> {
    tasks.sort_by_key(|task| !task.needs_person());
    tasks
}

pub fn row(task: &Task) -> Vec<String> {
    let parts = [
        clip(&task.title, 120).into_owned(),
        some_of(&task.paths, 2),
        task.parent.map(|parent| format!("part of task {parent}")).unwrap_or_default(),
        why(task),
        task.remark.clone(),
        task.cost_usd.map(words::dollars).unwrap_or_default(),
        task.next_command().filter(|_| task.needs_person()).map(|next| format!("next: {next}")).unwrap_or_default(),
    ];
    let what = parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(" · ");
    vec![task.id.to_string(), status(task), words::holder(task).unwrap_or_default(), what]
}

fn status(task: &Task) -> String {
    let word = match task.known_status() {
        None | Some(Status::Working | Status::Done) => task.state.clone(),
        Some(_) if words::is_queued(task) => "queued".to_owned(),
        Some(Status::Ready | Status::Blocked) if task.place.is_some() => task.state.clone(),
        Some(status) => status.as_str().replace('_', " "),
    };
    match (&task.place, task.priority.as_str()) {
        // Its age is that of the take, and would be misread as that of a failure or a pause.
        (Some(_), _) if word != task.state => format!("{word}{}", words::location(task)),
        (Some(_), _) => format!("{word}, {}{}", age(task.age_seconds), words::location(task)),
        (None, priority) if priority == "medium" || task.state == "closed" => word,
        (None, priority) => format!("{word}, {priority}"),
    }
}

/// Empty where the status says it all.
fn why(task: &Task) -> String {
    match (words::explanation(task), &task.blocked, &task.commit) {
        (Some(explanation), ..) => words::first_words(explanation),
        (_, Some(obstacle), _) => obstacle.clone(),
        (.., Some(commit)) => format!("{commit:.10}"),
        _ if task.has_status(Status::Blocked) || task.has_status(Status::Deferred) => task.reason.clone(),
        _ => String::new(),
    }
}
