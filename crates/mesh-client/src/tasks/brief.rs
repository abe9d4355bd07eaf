//! A task's brief: everything that a worker with no other context needs, from a template.

use std::io::ErrorKind;

use mesh_core::problem::{Code, Problem};
use mesh_proto::Task;

use crate::{Client, Result, git_problem};

const FOLDER: &str = ".mesh/briefs";
const BUILT_IN: [(&str, &str); 3] = [
    ("implementer", include_str!("briefs/implementer.md")),
    ("researcher", include_str!("briefs/researcher.md")),
    ("reviewer", include_str!("briefs/reviewer.md")),
];
const FIELDS: [&str; 12] =
    ["id", "title", "body", "paths", "after", "notes", "branch", "base", "priority", "difficulty", "model", "attempt"];

impl Client {
    /// The repository's template for `role`, or else the built-in one.
    pub(super) fn template(&self, role: &str) -> Result<String> {
        let role = if role.is_empty() { BUILT_IN[0].0 } else { role };
        let file = format!("{FOLDER}/{role}.md");
        let bad = |cause: String, hint: String| Problem::of(Code::BadTemplate, format!("{file}{cause}"), hint);
        let template = match std::fs::read_to_string(self.repo()?.root().join(&file)) {
            Ok(text) => mesh_core::text::plain(&text),
            Err(error) if error.kind() == ErrorKind::NotFound => {
                let hint = format!("use implementer, researcher or reviewer, or write {file}");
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
        let template = self.template(&task.role)?;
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
        Ok(fill(&template, value).unwrap_or(template))
    }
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
