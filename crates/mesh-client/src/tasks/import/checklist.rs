//! Reads a Markdown checklist. The parser says which boxes are real, as those in code or comments are not.

use std::collections::BTreeMap;

use mesh_core::problem::{Code, Problem};
use pulldown_cmark::{Event, Options, Parser, Tag};

use super::{Identity, Item, Lines};
use crate::Result;
use crate::tasks::TaskFields;

const TAB_STOP: usize = 4;
/// Text that is indented this much more than an item belongs to it, even under `10.`, where Markdown asks for four.
const LEAST_INDENT: usize = 2;

struct Checkbox<'a> {
    is_checked: bool,
    title: &'a str,
    heading: &'a str,
    /// The offset at which Markdown ends its item.
    end: usize,
}

/// An item whose lines are still being read.
struct OpenItem {
    position: usize,
    indent: usize,
    end: usize,
}

pub(super) fn read(text: &str) -> Result<Vec<Item>> {
    let boxes = checkboxes(text);
    if boxes.is_empty() {
        let hint = "write each task as `- [ ] TITLE`, or as a line such as {\"title\":\"TITLE\"}";
        return Err(Problem::of(Code::BadFile, "the text has no checklist, and is not JSON", hint));
    }

    let mut items = Vec::new();
    let mut bodies: Vec<Vec<&str>> = Vec::new();
    let mut open: Vec<OpenItem> = Vec::new();
    let mut next_line_at = 0;
    for (line, number) in text.split('\n').zip(1..) {
        next_line_at += line.len() + 1;
        let words_at = next_line_at - 1 - line.trim_start().len();
        let indent = indent_of(line);
        let is_outside = |item: &mut OpenItem| words_at >= item.end && indent < item.indent + LEAST_INDENT;
        while !line.trim().is_empty() && open.pop_if(is_outside).is_some() {}

        let parent = open.last().map(|item| item.position);
        if let Some(checkbox) = boxes.get(&number) {
            open.push(OpenItem { position: items.len(), indent, end: checkbox.end });
            bodies.push(Vec::new());
            items.push(Item {
                line: number,
                fields: TaskFields { title: Some(checkbox.title.into()), ..TaskFields::default() },
                is_done: checkbox.is_checked,
                identity: Identity::Title { heading: checkbox.heading.into() },
                parent,
                after: Vec::new(),
            });
        } else if let Some(position) = parent {
            bodies[position].push(line);
        }
    }

    for (item, lines) in items.iter_mut().zip(bodies) {
        item.fields.body = Some(unindented(&lines));
    }
    Ok(items)
}

/// By their line.
fn checkboxes(text: &str) -> BTreeMap<usize, Checkbox<'_>> {
    let lines = Lines::of(text.as_bytes());
    let mut boxes = BTreeMap::new();
    let mut heading = "";
    let mut end = 0;
    for (event, range) in Parser::new_ext(text, Options::ENABLE_TASKLISTS).into_offset_iter() {
        match event {
            Event::Start(Tag::Heading { .. }) => heading = text[range].trim(),
            Event::Start(Tag::Item) => end = range.end,
            Event::TaskListMarker(is_checked) => {
                let title = text[range.end..].lines().next().unwrap_or_default().trim();
                boxes.insert(lines.at(range.start), Checkbox { is_checked, title, heading, end });
            }
            _ => {}
        }
    }
    boxes
}

fn column_after(column: usize, blank: char) -> usize {
    if blank == '\t' { (column + 1).next_multiple_of(TAB_STOP) } else { column + 1 }
}

fn indent_of(line: &str) -> usize {
    line.chars().take_while(|c| c.is_whitespace()).fold(0, column_after)
}

/// `lines` without the indentation that they share, and without blank lines around them.
fn unindented(lines: &[&str]) -> String {
    let shared = lines.iter().filter(|line| !line.trim().is_empty()).map(|line| indent_of(line)).min().unwrap_or(0);
    let mut body = String::new();
    for line in lines.iter().skip_while(|line| line.trim().is_empty()) {
        let mut rest = line.chars();
        let mut column = 0;
        while column < shared
            && let Some(blank) = rest.next()
        {
            column = column_after(column, blank);
        }
        body.extend(rest.chain(['\n']));
    }
    body.trim_end().to_owned()
}
