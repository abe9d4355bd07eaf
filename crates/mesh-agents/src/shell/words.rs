//! The values of a command's words: quotes, variables, braces and globs.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use glob::{MatchOptions, Pattern};
use mesh_core::target::braces;
use mesh_git::Repo;

use super::Syntax;

/// Stands for text that only running the command would give. No real argument can hold it.
pub const UNKNOWN: &str = "\0";
/// How many files one glob stands for.
const MOST_MATCHES: usize = 1_000;
/// A longer value is no path, and a loop could double it at each turn.
const LONGEST_VALUE: usize = 64 * 1_024;

/// What a shell knows at one point of a script.
#[derive(Clone, PartialEq)]
pub struct Scope {
    /// `None` after a `cd` to somewhere unknown.
    folder: Option<PathBuf>,
    /// The one before the last `cd`.
    previous: Option<PathBuf>,
    /// Where the script began.
    pub start: PathBuf,
    variables: BTreeMap<String, String>,
}

/// One word before braces and globs.
#[derive(Default)]
struct Word {
    text: String,
    /// The same, with its quoted wildcards escaped.
    pattern: String,
    has_wildcard: bool,
    has_brace: bool,
}

impl Word {
    fn push_quoted(&mut self, text: &str) {
        self.text += text;
        self.pattern += &Pattern::escape(text);
    }

    fn push_bare(&mut self, text: &str) {
        let mut characters = text.chars();
        while let Some(character) = characters.next() {
            if character == '\\' {
                let escaped = characters.next().filter(|escaped| *escaped != '\n');
                self.push_quoted(&String::from_iter(escaped));
                continue;
            }
            self.has_wildcard |= "*?[".contains(character);
            self.has_brace |= character == '{';
            self.text.push(character);
            self.pattern.push(character);
        }
    }
}

impl Scope {
    pub fn new(folder: &Path) -> Self {
        let start = Path::new(".").join(folder);
        Self { folder: Some(start.clone()), previous: None, start, variables: BTreeMap::new() }
    }

    /// The path that `word` names from here, if both are known.
    pub fn path(&self, word: &str) -> Option<PathBuf> {
        match Path::new(word) {
            _ if word.is_empty() || word.contains(UNKNOWN) => None,
            path if path.is_absolute() => Some(path.to_owned()),
            path => Some(self.folder.as_ref()?.join(path)),
        }
    }

    pub fn change_folder(&mut self, word: &str) {
        let next = if word == "-" { self.previous.take() } else { self.path(word) };
        self.previous = std::mem::replace(&mut self.folder, next);
    }

    pub fn set(&mut self, name: &str, value: String) {
        self.variables.insert(name.to_owned(), if value.len() > LONGEST_VALUE { UNKNOWN.to_owned() } else { value });
    }

    pub fn assign(&mut self, assignment: Syntax<'_>) {
        let Some(name) = assignment.field("name") else { return };
        let value = assignment.field("value").map(|value| self.evaluate(value).text).unwrap_or_default();
        let appends = assignment.text().get(name.text().len()..).is_some_and(|rest| rest.starts_with("+="));
        self.set(name.text(), if appends { UNKNOWN.to_owned() } else { value });
    }

    /// Forgets whatever a branch, which may or may not be taken, has changed since `before`.
    pub fn doubt_differences(&mut self, before: &Self, branch: &Self) {
        if branch.folder != before.folder {
            self.folder = None;
        }
        for (name, _) in branch.variables.iter().filter(|(name, value)| before.variables.get(*name) != Some(value)) {
            self.set(name, UNKNOWN.to_owned());
        }
    }

    /// The hook has the environment from which the agent's shell started.
    pub fn variable(&self, name: &str) -> String {
        let known = match name {
            "PWD" => self.folder.as_ref().and_then(|folder| absolute_text(folder)),
            _ => self.variables.get(name).cloned().or_else(|| std::env::var(name).ok().filter(|_| name != "OLDPWD")),
        };
        known.unwrap_or_else(|| UNKNOWN.to_owned())
    }

    /// The arguments that one word becomes.
    pub fn expand(&self, syntax: Syntax<'_>) -> Vec<String> {
        let word = self.evaluate(syntax);
        let spellings = |text: &str| -> Vec<String> {
            match syntax.kind() {
                "simple_expansion" | "expansion" => text.split_whitespace().map(str::to_owned).collect(),
                _ if word.has_brace => braces::expand(text).unwrap_or_else(|_| vec![text.to_owned()]),
                _ => vec![text.to_owned()],
            }
        };

        let mut arguments = Vec::new();
        for (text, pattern) in spellings(&word.text).into_iter().zip(spellings(&word.pattern)) {
            let matches = if word.has_wildcard { self.matches(&pattern).unwrap_or_default() } else { Vec::new() };
            arguments.extend(if matches.is_empty() { vec![text] } else { matches });
        }
        arguments
    }

    fn evaluate(&self, syntax: Syntax<'_>) -> Word {
        let mut word = Word::default();
        let parts = if syntax.kind() == "concatenation" { syntax.tokens() } else { vec![syntax] };
        for (position, part) in parts.into_iter().enumerate() {
            let text = part.text();
            match part.kind() {
                "word" if position == 0 && (text == "~" || text.starts_with("~/")) => {
                    word.push_quoted(&self.variable("HOME"));
                    word.push_bare(&text[1..]);
                }
                "word" | "number" => word.push_bare(text),
                // One that begins no expansion is a plain character.
                _ if text == "$" => word.push_bare(text),
                "raw_string" => word.push_quoted(without_quotes(text)),
                "string" => word.push_quoted(&self.double_quoted(part)),
                _ => word.push_bare(&self.substitute(part).replace('\\', "\\\\")),
            }
        }
        word
    }

    fn double_quoted(&self, string: Syntax<'_>) -> String {
        let mut value = String::new();
        let mut position = string.node.start_byte() + 1;
        let literal = |from: usize, to: usize| unescape(string.source.get(from..to).unwrap_or_default());
        for part in string.children().into_iter().filter(|part| part.kind() != "string_content") {
            // The grammar counts the space before an expansion as a part of it.
            value += &literal(position, part.node.end_byte() - part.text().trim_start().len());
            value += &self.substitute(part);
            position = part.node.end_byte();
        }
        value + &literal(position, string.node.end_byte() - 1)
    }

    /// The value of `$NAME`, of `${NAME}`, and of the two commands with which scripts ask where they are.
    fn substitute(&self, expansion: Syntax<'_>) -> String {
        let root = || absolute_text(Repo::discover(self.folder.as_ref()?).ok()?.root());
        match (expansion.kind(), &expansion.children()[..]) {
            ("simple_expansion" | "expansion", [name])
                if name.kind() == "variable_name" && expansion.field("operator").is_none() =>
            {
                self.variable(name.text())
            }
            ("command_substitution", [command]) if command.text() == "pwd" => self.variable("PWD"),
            ("command_substitution", [command]) if command.text() == "git rev-parse --show-toplevel" => {
                root().unwrap_or_else(|| UNKNOWN.to_owned())
            }
            _ => UNKNOWN.to_owned(),
        }
    }

    /// The files that a glob stands for, spelt as the shell would.
    fn matches(&self, pattern: &str) -> Option<Vec<String>> {
        let folder = if pattern.starts_with('/') { String::new() } else { absolute_text(self.folder.as_ref()?)? + "/" };
        // Without `globstar`, which is off unless a script asks for it, two stars mean what one does.
        let whole = Pattern::escape(&folder) + &pattern.replace("**", "*");
        let options = MatchOptions { require_literal_leading_dot: true, ..MatchOptions::new() };

        let found = glob::glob_with(&whole, options).ok()?.flatten().take(MOST_MATCHES);
        let spelt = |path: PathBuf| Some(path.strip_prefix(&folder).unwrap_or(&path).to_str()?.to_owned());
        Some(found.filter_map(spelt).collect())
    }
}

/// The text of a here-document, unless the shell would put something else into it.
pub fn here_document(redirect: Syntax<'_>) -> Option<String> {
    let parts = redirect.children();
    let part = |kind| parts.iter().find(|part| part.kind() == kind);
    let Some(body) = part("heredoc_body") else { return Some(String::new()) };
    // The grammar leaves the first line's indentation out of the body.
    let line_start = redirect.source.get(..body.node.start_byte())?.rfind('\n')? + 1;
    let text = redirect.source.get(line_start..body.node.end_byte())?;

    let is_quoted = part("heredoc_start")?.text().contains(['\'', '"', '\\']);
    let is_literal = is_quoted || !text.contains(['$', '`', '\\']);
    let strips_tabs = redirect.text().starts_with("<<-");
    let lines = text.split_inclusive('\n').map(|line| if strips_tabs { line.trim_start_matches('\t') } else { line });
    is_literal.then(|| lines.collect())
}

fn absolute_text(path: &Path) -> Option<String> {
    Some(std::path::absolute(path).ok()?.to_str()?.trim_end_matches('/').to_owned())
}

fn without_quotes(text: &str) -> &str {
    text.get(1..text.len().saturating_sub(1)).unwrap_or_default()
}

/// Between double quotes, a backslash escapes only these few.
fn unescape(text: &str) -> String {
    let mut value = String::new();
    let mut characters = text.chars().peekable();
    while let Some(character) = characters.next() {
        match characters.next_if(|next| character == '\\' && "$`\"\\\n".contains(*next)) {
            Some('\n') => {}
            escaped => value.push(escaped.unwrap_or(character)),
        }
    }
    value
}
