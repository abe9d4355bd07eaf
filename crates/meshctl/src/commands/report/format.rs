//! The parts of a report, for a terminal or as Markdown.

use mesh_core::text::{clip, collapse_whitespace};

use crate::output::Text;

const ZERO_WIDTH_SPACE: char = '\u{200b}';

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Terminal,
    /// With lists and no tables, since chats show none.
    Markdown,
}

pub struct Writer<'a> {
    text: &'a mut Text,
    pub format: Format,
}

impl Format {
    /// Someone else's text, on one line of at most `most` characters. All such text must pass through here.
    pub fn theirs(self, text: &str, most: usize) -> String {
        let line = collapse_whitespace(text);
        let line = clip(&line, most);
        match self {
            Self::Markdown if !line.is_empty() => code_span(&line),
            _ => line.into_owned(),
        }
    }

    /// The same, marked as a quotation.
    pub fn quote(self, text: &str, most: usize) -> String {
        match self {
            Self::Terminal => format!("“{}”", self.theirs(text, most)),
            Self::Markdown => self.theirs(text, most),
        }
    }
}

/// Markdown reads no markup in a code span. Some chats still find mentions and addresses there, so those are split.
fn code_span(line: &str) -> String {
    let mut span = String::from("`");
    for c in line.chars() {
        // A chat knows no longer delimiter than one backtick.
        span.push(if c == '`' { '\'' } else { c });
        if matches!(c, '@' | '<' | ']') || span.ends_with(":/") || span.ends_with("www") {
            span.push(ZERO_WIDTH_SPACE);
        }
    }
    span + "`"
}

impl<'a> Writer<'a> {
    pub fn new(text: &'a mut Text, format: Format) -> Self {
        Self { text, format }
    }

    pub fn title(&mut self, title: &str) {
        match self.format {
            Format::Terminal => self.text.heading(title),
            Format::Markdown => self.text.line(format!("**{title}**")),
        }
    }

    pub fn heading(&mut self, heading: &str) {
        if self.format == Format::Markdown {
            self.text.line("");
        }
        self.title(heading);
    }

    pub fn gap(&mut self, gap: &str) {
        match self.format {
            Format::Terminal => self.text.alarm(format!("incomplete: {gap}")),
            Format::Markdown => self.item(format!("**incomplete:** {}", self.format.theirs(gap, usize::MAX))),
        }
    }

    pub fn item(&mut self, item: impl AsRef<str>) {
        let mark = if self.format == Format::Markdown { "-" } else { " " };
        self.text.line(format!("{mark} {}", item.as_ref()));
    }

    /// More about the last item.
    pub fn detail(&mut self, detail: impl AsRef<str>) {
        let mark = if self.format == Format::Markdown { "-" } else { " " };
        self.text.line(format!("  {mark} {}", detail.as_ref()));
    }

    /// As Markdown, each row is an item, in which a cell follows its column's title and empty cells are left out.
    pub fn table(&mut self, titles: &[&str], rows: impl Iterator<Item = Vec<String>>) {
        if self.format == Format::Terminal {
            let titles = (!titles.is_empty()).then(|| titles.iter().map(ToString::to_string).collect());
            return self.text.table(titles.into_iter().chain(rows));
        }
        for row in rows {
            let titled = row.iter().zip(titles.iter().chain(std::iter::repeat(&"")));
            let cells = titled.filter(|(cell, _)| *cell != "-").map(|(cell, title)| format!("{title} {cell}"));
            self.item(cells.map(|cell| cell.trim().to_owned()).collect::<Vec<_>>().join(", "));
        }
    }
}
