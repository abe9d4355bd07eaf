//! Reads JSON lines, or one array such as `gh issue list --json` prints.

use std::collections::{BTreeMap, BTreeSet};

use mesh_core::limits;
use mesh_core::problem::{Code, Problem};
use mesh_core::text::{clip, plain};
use serde_json::value::RawValue;
use serde_json::{Deserializer, Map, Value};

use super::{Identity, Item, Lines, on_line};
use crate::Result;
use crate::describe::some_of;
use crate::tasks::TaskFields;

const EXAMPLE: &str = r#"write one object a line, such as {"title":"Parse dates","paths":["src/dates/"]}"#;

/// An item whose references to others are still names.
struct Entry {
    item: Item,
    id: Option<String>,
    parent: Option<String>,
    after: Vec<String>,
}

/// The fields of an object that have not been read yet.
struct Object(Map<String, Value>);

/// Markdown may begin with a bracket too, as a link or a badge does.
pub(super) fn is_json(text: &str) -> bool {
    match text.trim().strip_prefix('[').map(str::trim_start) {
        Some(inside) => inside.starts_with('{') || inside == "]",
        None => text.trim_start().starts_with('{'),
    }
}

pub(super) fn read(text: &str, warnings: &mut Vec<String>) -> Result<Vec<Item>> {
    let lines = Lines::of(text.as_bytes());
    let mut entries = Vec::new();
    let mut unknown = BTreeSet::new();
    for raw in objects(text).map_err(|error| malformed(&error))? {
        let line = lines.at(raw.get().as_ptr().addr() - text.as_ptr().addr());
        let fields =
            serde_json::from_str(raw.get()).map_err(|_| on_line(line)(bad("it is not a JSON object".into())))?;
        let mut object = Object(fields);
        let entry = object.entry(line).map_err(on_line(line))?;
        // An issue has many fields that mean nothing here.
        if !matches!(entry.item.identity, Identity::IssueUrl(_) | Identity::IssueNumber(_)) {
            unknown.extend(object.0.keys().map(|name| format!("`{}`", clip(name, 40))));
        }
        entries.push(entry);
    }

    if !unknown.is_empty() {
        warnings.push(format!("a task has no such field, so this was left out: {}", some_of(&unknown, 8)));
    }
    link(entries)
}

/// Each value of the text, or for an array each of its elements.
fn objects(text: &str) -> serde_json::Result<Vec<&RawValue>> {
    let mut objects = Vec::new();
    for value in Deserializer::from_str(text).into_iter::<&RawValue>() {
        match value? {
            array if array.get().starts_with('[') => {
                objects.extend(serde_json::from_str::<Vec<&RawValue>>(array.get())?)
            }
            object => objects.push(object),
        }
    }
    Ok(objects)
}

fn malformed(error: &serde_json::Error) -> Problem {
    Problem::of(Code::BadFile, format!("the JSON is malformed: {error}; nothing was added"), EXAMPLE)
}

fn bad(message: String) -> Problem {
    Problem::of(Code::BadFile, message, EXAMPLE)
}

impl Object {
    fn entry(&mut self, line: usize) -> Result<Entry> {
        let paths = self.texts("paths")?;
        let fields = TaskFields {
            title: self.text("title")?.map(|title| title.trim().to_owned()),
            body: self.text("body")?.map(|body| plain(&body)),
            priority: self.text("priority")?,
            paths: Some(paths),
            after: None,
            difficulty: self.text("difficulty")?,
            model: self.text("model")?,
            role: self.text("role")?,
        };
        let has_ended = |state: String| ["closed", "merged"].contains(&&*state.to_lowercase());
        let is_closed = self.0.remove("closed") == Some(true.into());
        let is_done = self.text("state")?.is_some_and(has_ended) || is_closed;

        // An issue's parent is an object, and need not be in the list.
        self.0.retain(|name, value| name != "parent" || !value.is_object());
        Ok(Entry {
            item: Item { line, fields, is_done, identity: self.identity()?, ..Item::default() },
            id: self.text("id")?,
            parent: self.text("parent")?,
            after: self.texts("after")?,
        })
    }

    fn identity(&mut self) -> Result<Identity> {
        let (key, url, number) = (self.text("key")?, self.text("url")?, self.text("number")?);
        for name in key.iter().chain(&url) {
            Problem::check_length("the key or URL", name, limits::INTENT_BYTES / 4)?;
        }
        Ok(match (key, url, number) {
            (Some(key), ..) => Identity::Key(key),
            (_, Some(url), _) => Identity::IssueUrl(url),
            (.., Some(number)) => {
                Identity::IssueNumber(number.parse().map_err(|_| bad("`number` is not an issue's number".into()))?)
            }
            _ => Identity::default(),
        })
    }

    /// An empty field counts as absent.
    fn text(&mut self, name: &str) -> Result<Option<String>> {
        text_of(name, self.0.remove(name).unwrap_or_default())
    }

    /// A list, or a single value.
    fn texts(&mut self, name: &str) -> Result<Vec<String>> {
        let values = match self.0.remove(name).unwrap_or_default() {
            Value::Array(values) => values,
            value => vec![value],
        };
        values.into_iter().filter_map(|value| text_of(name, value).transpose()).collect()
    }
}

fn text_of(name: &str, value: Value) -> Result<Option<String>> {
    match value {
        Value::Null => Ok(None),
        Value::String(text) => Ok(Some(text).filter(|text| !text.is_empty())),
        Value::Number(number) => Ok(Some(number.to_string())),
        other => Err(bad(format!("`{name}` has {} in place of text", clip(&other.to_string(), 60)))),
    }
}

/// Turns the names in `after` and `parent` into positions, or into the numbers of tasks that exist.
fn link(entries: Vec<Entry>) -> Result<Vec<Item>> {
    let positions = positions_by_name(&entries)?;
    // Where lines have numbers of their own, a mistyped one must not become a dependency on some unrelated task.
    let has_numbered_lines = positions.keys().any(|name| name.parse::<u64>().is_ok());
    let task_number = |name: &str| name.strip_prefix('#').or((!has_numbered_lines).then_some(name))?.parse().ok();

    let mut items = Vec::new();
    for Entry { mut item, parent, after, .. } in entries {
        let located = on_line(item.line);
        let missing = |name: &str, hint| {
            located(Problem::of(Code::BadFile, format!("no line has the id or key `{}`", clip(name, 60)), hint))
        };
        if let Some(name) = parent {
            let hint = "name another line; for a parent that exists already, use --parent";
            item.parent = Some(*positions.get(&name).ok_or_else(|| missing(&name, hint))?);
        }
        for name in after {
            match (positions.get(&name), task_number(&name)) {
                (Some(position), _) => item.after.push(*position),
                (None, Some(id)) => item.fields.after.get_or_insert_default().push(id),
                (None, None) => return Err(missing(&name, "name another line, or a task that exists as \"#12\"")),
            }
        }
        items.push(item);
    }
    Ok(items)
}

fn positions_by_name(entries: &[Entry]) -> Result<BTreeMap<String, usize>> {
    let mut positions = BTreeMap::new();
    for (position, Entry { item, id, .. }) in entries.iter().enumerate() {
        let key = if let Identity::Key(key) = &item.identity { Some(key) } else { None };
        for name in id.iter().chain(key) {
            if let Some(earlier) = positions.insert(name.clone(), position).filter(|earlier| *earlier != position) {
                let message = format!("`{}` already names line {}", clip(name, 60), entries[earlier].item.line);
                return Err(on_line(item.line)(Problem::of(Code::BadFile, message, "give each line an id of its own")));
            }
        }
    }
    Ok(positions)
}
