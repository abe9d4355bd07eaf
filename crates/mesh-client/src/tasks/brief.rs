//! A task's brief: everything that a worker with no other context needs, from a template.

use std::io::ErrorKind;

use mesh_core::problem::{Code, Problem};
use mesh_core::supervisor::Care;
use mesh_git::Oid;
use mesh_git::workshop::Patch;
use mesh_proto::Task;

use super::worker::{Letter, Outbox};
use crate::{Client, Result, git_problem};

const FOLDER: &str = ".mesh/briefs";
const BUILT_IN: [(&str, &str); 5] = [
    ("implementer", include_str!("briefs/implementer.md")),
    ("tester", include_str!("briefs/tester.md")),
    ("planner", include_str!("briefs/planner.md")),
    ("researcher", include_str!("briefs/researcher.md")),
    ("reviewer", include_str!("briefs/reviewer.md")),
];
const FIELDS: [&str; 13] = [
    "id",
    "title",
    "body",
    "paths",
    "after",
    "notes",
    "branch",
    "base",
    "priority",
    "difficulty",
    "model",
    "attempt",
    "finish",
];

/// What a role's worker hands in.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Deliverable {
    Change,
    Plan,
    Findings,
}

impl Deliverable {
    pub fn of(role: &str) -> Self {
        match role {
            "planner" => Self::Plan,
            "researcher" | "reviewer" => Self::Findings,
            _ => Self::Change,
        }
    }
}

/// The template of a brief's last steps. With `is_delivered`, a supervisor does all but the work itself.
fn finish_for(role: &str, is_delivered: bool) -> &'static str {
    match (Deliverable::of(role), is_delivered) {
        (Deliverable::Change, false) => include_str!("briefs/finish/change.md"),
        (Deliverable::Change, true) => include_str!("briefs/finish/change-supervised.md"),
        (Deliverable::Plan, false) => include_str!("briefs/finish/plan.md"),
        (Deliverable::Plan, true) => include_str!("briefs/finish/plan-supervised.md"),
        (Deliverable::Findings, false) if role == "researcher" => include_str!("briefs/finish/answer.md"),
        (Deliverable::Findings, false) => include_str!("briefs/finish/findings.md"),
        (Deliverable::Findings, true) => include_str!("briefs/finish/findings-supervised.md"),
    }
}

impl Client {
    /// The repository's template for `role`, or else the built-in one.
    pub(super) fn template(&self, role: &str) -> Result<String> {
        let role = if role.is_empty() { BUILT_IN[0].0 } else { role };
        let file = format!("{FOLDER}/{role}.md");
        let bad = |cause: String, hint: String| Problem::of(Code::BadTemplate, format!("{file}{cause}"), hint);
        let template = match mesh_os::input::read_text(&self.repo()?.root().join(&file)) {
            Ok(text) => mesh_core::text::plain(&text),
            Err(error) if error.kind() == ErrorKind::NotFound => {
                let hint = format!("use implementer, tester, planner, researcher or reviewer, or write {file}");
                let missing =
                    || Problem::of(Code::NoSuchRole, format!("there is no brief for the role `{role}`"), hint);
                BUILT_IN.iter().find(|(name, _)| *name == role).ok_or_else(missing)?.1.to_owned()
            }
            Err(error) => return Err(bad(format!(" cannot be read: {error}"), "save it as UTF-8 text".into())),
        };
        if template.trim().is_empty() {
            return Err(bad(" is empty".into(), "write the brief there, or delete the file".into()));
        }
        match fill(&template, |field| FIELDS.contains(&field).then(String::new)) {
            Ok(_) => Ok(template),
            Err((line, field)) => {
                Err(bad(format!(", line {line}: there is no field `{field}`"), format!("use {}", FIELDS.join(", "))))
            }
        }
    }

    pub fn brief(&self, task: &Task) -> Result<String> {
        self.brief_for(task, None)
    }

    /// With an `outbox`, for a worker whose supervisor commits and lands.
    pub(super) fn brief_for(&self, task: &Task, outbox: Option<&Outbox>) -> Result<String> {
        let mut template = self.template(&task.role)?;
        let has_finish = fill(&template, |field| (field != "finish").then(String::new)).is_err();
        if outbox.is_some() && !has_finish {
            template += "\n\n## How to finish\n\nThis replaces whatever is said above of landing.\n\n{{finish}}\n";
        }

        let letter = |letter| outbox.map(|outbox| outbox.path(letter).display().to_string()).unwrap_or_default();
        let letters = [
            ("question", letter(Letter::Question)),
            ("plan", letter(Letter::Plan)),
            ("findings", letter(Letter::Findings)),
        ];
        let finish = self.fill_for(task, finish_for(&task.role, outbox.is_some()), &letters)?;
        self.fill_for(task, &template, &[("finish", finish.trim_end().to_owned())])
    }

    /// It is always the built-in one, since a template in the repository could be part of the work that is judged.
    pub(super) fn review_brief(&self, task: &Task, fork_point: Oid, patch: &Patch, outbox: &Outbox) -> Result<String> {
        let care = match Care::for_difficulty(&task.difficulty) {
            Care::Light => "This should be a simple change. Read the diff, and see that it does what was asked.",
            Care::Usual => "Read the diff and the code around it, and see that its tests cover what was asked.",
            Care::Thorough => {
                "This task is hard, so take extra care and time. Read every changed file whole, and its callers. Trace the \
                 edge cases, the error paths and any concurrency, and ask of each test whether it could fail."
            }
        };
        let mut diff = quoted(&patch.text);
        if patch.is_cut {
            diff += &format!("\n\nThe diff is cut off here. Read the rest with `git diff {fork_point} HEAD`.");
        }
        let difficulty = if task.difficulty.is_empty() { "not stated" } else { &task.difficulty };
        let review = outbox.path(Letter::Review).display().to_string();
        let more =
            [("care", care.to_owned()), ("diff", diff), ("difficulty", difficulty.to_owned()), ("review", review)];
        self.fill_for(task, include_str!("briefs/judging.md"), &more)
    }

    /// Fills `template` from `more`, and else from the task.
    fn fill_for(&self, task: &Task, template: &str, more: &[(&str, String)]) -> Result<String> {
        let base = self.repo()?.base(None).map_err(git_problem)?.name;
        let earlier = |id: &u64| match self.task(*id).map(|reply| reply.task.unwrap_or_default()) {
            Ok(Task { title, commit: Some(commit), .. }) => format!("task {id} ({title}), done in {commit}"),
            Ok(Task { title, state, .. }) => format!("task {id} ({title}), {state}"),
            Err(_) => format!("task {id}"),
        };
        let list = |items: Vec<String>, none: &str| match items.is_empty() {
            true => none.to_owned(),
            false => {
                items.iter().map(|item| format!("- {}", item.replace('\n', "\n  "))).collect::<Vec<_>>().join("\n")
            }
        };
        let value = |field: &str| {
            Some(match field {
                _ if let Some((_, value)) = more.iter().find(|(name, _)| *name == field) => value.clone(),
                "id" => task.id.to_string(),
                "title" => task.title.clone(),
                "body" if task.body.trim().is_empty() => "The title says it all.".into(),
                "body" => task.body.trim_end().to_owned(),
                "paths" => list(task.paths.clone(), "It names no paths."),
                "after" => list(task.after.iter().map(earlier).collect(), "It builds on no other task."),
                "notes" => list(task.notes.iter().map(|note| format!("{}: {}", note.by, note.text)).collect(), "None."),
                "branch" if task.worktree.is_none() => mesh_core::task::branch_for(task.id, &task.title),
                "branch" => task.branch.clone(),
                "base" => base.clone(),
                "priority" => task.priority.clone(),
                "difficulty" => task.difficulty.clone(),
                "model" => task.model.clone(),
                "attempt" => task.attempts.max(1).to_string(),
                _ => return None,
            })
        };
        Ok(fill(template, value).unwrap_or_else(|_| template.to_owned()))
    }
}

pub(super) fn with_feedback(brief: String, feedback: &str) -> String {
    match feedback.trim() {
        "" => brief,
        feedback => format!("{}\n\n## The last attempt\n\n{feedback}\n", brief.trim_end()),
    }
}

/// `text` as a block of code, with a fence that nothing in it can close.
pub(super) fn quoted(text: &str) -> String {
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run.max(2) + 1);
    format!("{fence}\n{}\n{fence}", text.trim_end())
}

/// Replaces each `{{field}}` in one pass, so that a value is never read as a template. An error holds a line and a field.
fn fill(template: &str, value: impl Fn(&str) -> Option<String>) -> Result<String, (usize, String)> {
    let mut filled = String::new();
    let mut rest = template;
    while let Some((before, after)) = rest.split_once("{{") {
        filled += before;
        let is_field = |(field, _): &(&str, &str)| field.trim().chars().all(|c| c.is_alphabetic() || c == '_');
        match after.split_once("}}").filter(is_field) {
            Some((field, after_field)) => {
                let line = template[..template.len() - after.len()].matches('\n').count() + 1;
                filled += &value(field.trim()).ok_or_else(|| (line, field.trim().to_owned()))?;
                rest = after_field;
            }
            None => (filled, rest) = (filled + "{{", after),
        }
    }
    Ok(filled + rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_and_other_braces_stay_text_and_an_unknown_field_names_its_line() {
        let value = |field: &str| (field == "title").then(|| "{{title}}".to_owned());
        assert_eq!(fill("{{ title }} ${{ a.b }} {{", value).unwrap(), "{{title}} ${{ a.b }} {{");
        assert_eq!(fill("a\n{{titel}}", value), Err((2, "titel".into())));
    }
}
