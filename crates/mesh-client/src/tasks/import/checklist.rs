//! Reads a Markdown checklist. The parser says which boxes are real, as those in code or comments are not.

use std::collections::{BTreeMap, BTreeSet};

use mesh_core::problem::{Code, Problem};
use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag};

use super::{Identity, Item, Lines};
use crate::Result;
use crate::describe::some_of;
use crate::tasks::TaskFields;

const TAB_STOP: usize = 4;
/// Text that is indented this much more than an item belongs to it, even under `10.`, where Markdown asks for four.
const LEAST_INDENT: usize = 2;

struct Checkbox<'a> {
    is_checked: bool,
    title: &'a str,
    /// The offset at which Markdown ends its item.
    end: usize,
}

/// What the parser finds in a text, by line.
#[derive(Default)]
struct Outline<'a> {
    boxes: BTreeMap<usize, Checkbox<'a>>,
    headings: BTreeMap<usize, &'a str>,
    /// In a code fence or in a comment.
    literal: BTreeSet<usize>,
    indented: BTreeSet<usize>,
}

/// An item whose lines are still being read.
struct OpenItem {
    position: usize,
    indent: usize,
    end: usize,
}

pub(super) fn read(text: &str, warnings: &mut Vec<String>) -> Result<Vec<Item>> {
    // Text that is copied from a web page has no-break spaces, which would hide a box from the parser.
    let text = &text.replace(['\u{a0}', '\u{202f}'], " ");
    let mut outline = Outline::of(text);
    let mistyped = some_of(outline.add_stray_boxes(text).iter().map(usize::to_string), 8);
    if outline.boxes.is_empty() {
        let hint = "write each task as `- [ ] TITLE`, or as a line such as {\"title\":\"TITLE\"}";
        return Err(Problem::of(Code::BadFile, "the text has no checklist, and is not JSON", hint));
    }

    if !mistyped.is_empty() {
        warnings.push(format!("a task is written `- [ ] TITLE`, so these lines became none: {mistyped}"));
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
        if let Some(checkbox) = outline.boxes.get(&number) {
            open.push(OpenItem { position: items.len(), indent, end: checkbox.end });
            bodies.push(Vec::new());
            items.push(Item {
                line: number,
                fields: TaskFields { title: Some(checkbox.title.into()), ..TaskFields::default() },
                is_done: checkbox.is_checked,
                identity: Identity::Title { heading: outline.heading_above(number).into() },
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

impl<'a> Outline<'a> {
    fn of(text: &'a str) -> Self {
        let lines = Lines::of(text.as_bytes());
        let mut outline = Self::default();
        let mut end = 0;
        for (event, range) in Parser::new_ext(text, Options::ENABLE_TASKLISTS).into_offset_iter() {
            let line = lines.at(range.start);
            match event {
                Event::Start(Tag::Heading { .. }) => {
                    outline.headings.insert(line, text[range].trim());
                }
                // Four spaces make code too, but seldom on purpose, so a box there gets a warning.
                Event::Start(Tag::CodeBlock(CodeBlockKind::Indented)) => {
                    outline.indented.extend(line..=lines.at(range.end - 1));
                }
                Event::Start(Tag::CodeBlock(_) | Tag::HtmlBlock) | Event::InlineHtml(_) => {
                    outline.literal.extend(line..=lines.at(range.end - 1));
                }
                Event::Start(Tag::Item) => end = range.end,
                Event::TaskListMarker(is_checked) => {
                    let title = text[range.end..].lines().next().unwrap_or_default().trim();
                    outline.boxes.insert(line, Checkbox { is_checked, title, end });
                }
                _ => {}
            }
        }
        outline
    }

    /// Adds the items that Markdown reads as more of a paragraph, as it does `2. [ ] TITLE` right after some text.
    /// Returns the lines that only resemble an item, such as `- [] TITLE`.
    fn add_stray_boxes(&mut self, text: &'a str) -> Vec<usize> {
        let mut mistyped = Vec::new();
        for (line, number) in text.split('\n').zip(1..) {
            if !resembles_item(line) || self.boxes.contains_key(&number) || self.literal.contains(&number) {
                continue;
            }
            match Self::of(line.trim_start()).boxes.remove(&1).filter(|_| !self.indented.contains(&number)) {
                Some(checkbox) => {
                    self.boxes.insert(number, Checkbox { end: 0, ..checkbox });
                }
                None => mistyped.push(number),
            }
        }
        mistyped
    }

    fn heading_above(&self, line: usize) -> &'a str {
        self.headings.range(..line).next_back().map_or("", |(_, heading)| heading)
    }
}

fn resembles_item(line: &str) -> bool {
    let words = line.trim_start_matches(|c: char| c.is_whitespace() || c.is_ascii_digit() || "-*+.)•–".contains(c));
    ["[]", "[ ]", "[  ]", "[x] ", "[X] "].iter().any(|start| words.starts_with(start))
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
