//! A shorter list of tools for Gemini CLI, which sends every definition with every request, and adds 350 bytes to each.

use std::sync::Arc;

use rmcp::model::Tool;
use serde_json::Value;

/// Each tool in a line that also explains its fields. `conflicts` is left out, since `who` gives the same verdicts.
const SUMMARIES: [(&str, &str); 12] = [
    ("board", "Show all sessions' claims and changes."),
    ("who", "Show who claims, changes or conflicts at paths."),
    ("claim", "Announce work on paths; exclusive keeps others out."),
    ("release", "End your claims."),
    ("collisions", "Show branches that already carry paths."),
    ("next_number", "Reserve a number, as for an ADR or a migration."),
    ("send", "Message a session (NAME@NODE) or a seat's holder."),
    ("inbox", "Read your messages."),
    ("tasks", "List tasks, or show one; show is log or diff."),
    ("task_add", "Queue a task (a draft unless ready), or import a checklist."),
    ("task_take", "Take a ready task and its claim."),
    ("task_update", "action: note, ready, drop, decline, done (needs commit), close, retry, defer, ask or answer."),
];

pub fn shorten(tools: Vec<Tool>) -> Vec<Tool> {
    tools.into_iter().filter_map(shorten_one).collect()
}

fn shorten_one(mut tool: Tool) -> Option<Tool> {
    let (_, summary) = SUMMARIES.iter().find(|(name, _)| *name == tool.name)?;
    tool.description = Some((*summary).into());

    let schema = Arc::make_mut(&mut tool.input_schema);
    schema.remove("$schema");
    let fields = schema.get_mut("properties")?.as_object_mut()?;
    // Gemini CLI never leaves the folder in which it started. The field is still accepted.
    fields.remove("cwd");
    for field in fields.values_mut().filter_map(Value::as_object_mut) {
        field.retain(|key, _| matches!(key.as_str(), "type" | "items"));
    }
    Some(tool)
}
