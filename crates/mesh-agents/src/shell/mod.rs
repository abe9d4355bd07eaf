//! What a shell command will write, as far as its text tells. It is parsed, never run.
//!
//! Every branch counts as taken. What only running it would tell is left out, and is caught after the command.

mod arguments;
mod files;
mod git;
mod programs;
#[cfg(test)]
mod tests;
mod words;

use std::collections::{HashMap, VecDeque};
use std::path::Path;

use tree_sitter::{Node, Parser};

use self::programs::Invocation;
use self::words::{Scope, UNKNOWN};
use crate::tool::{Change, ToolCall};

const LONGEST_SCRIPT: usize = 1 << 20;
const DEEPEST: usize = 400;
/// Loops repeat their bodies, so the length of a script does not bound the work.
const MOST_STEPS: usize = 100_000;
const BYTES_PER_STEP: usize = 32;

/// What `script` does if it starts in `folder`.
pub fn read(script: &str, folder: &Path) -> ToolCall {
    let mut walk = Walk { call: ToolCall::default(), functions: HashMap::new(), depth: 0, steps: 0 };
    walk.script(script, &mut Scope::new(folder));
    walk.call
}

struct Walk {
    call: ToolCall,
    /// The text of each function's body.
    functions: HashMap<String, String>,
    depth: usize,
    steps: usize,
}

/// A node with the text that it was parsed from.
#[derive(Clone, Copy)]
struct Syntax<'a> {
    node: Node<'a>,
    source: &'a str,
}

impl<'a> Syntax<'a> {
    fn kind(self) -> &'a str {
        self.node.kind()
    }

    fn text(self) -> &'a str {
        self.source.get(self.node.byte_range()).unwrap_or_default()
    }

    fn children(self) -> Vec<Self> {
        self.node.named_children(&mut self.node.walk()).map(|node| Self { node, ..self }).collect()
    }

    /// The same with punctuation.
    fn tokens(self) -> Vec<Self> {
        self.node.children(&mut self.node.walk()).map(|node| Self { node, ..self }).collect()
    }

    /// The commands of a list or a pipeline. The grammar nests a list to the left, one level for each command.
    fn parts(self) -> Vec<Self> {
        let mut parts = VecDeque::from(self.children());
        while let Some(inner) = parts.pop_front_if(|first| self.kind() == "list" && first.kind() == "list") {
            inner.children().into_iter().rev().for_each(|part| parts.push_front(part));
        }
        parts.into()
    }

    fn fields(self, name: &str) -> Vec<Self> {
        self.node.children_by_field_name(name, &mut self.node.walk()).map(|node| Self { node, ..self }).collect()
    }

    fn field(self, name: &str) -> Option<Self> {
        self.node.child_by_field_name(name).map(|node| Self { node, ..self })
    }
}

/// What the redirections of one command amount to.
#[derive(Default)]
struct Redirections<'a> {
    outputs: Vec<Output>,
    /// The text on its standard input, if that is written out.
    input: Option<String>,
    /// Words that follow a redirection, and are the command's arguments all the same.
    arguments: Vec<Syntax<'a>>,
    /// The rest of a line that has a here-document. The grammar puts it inside that.
    continuation: Vec<Syntax<'a>>,
}

struct Output {
    file: String,
    appends: bool,
    is_standard_output: bool,
}

impl Walk {
    fn script(&mut self, source: &str, scope: &mut Scope) {
        // A function may be called again and again.
        self.steps += source.len() / BYTES_PER_STEP;
        let mut parser = Parser::new();
        if source.len() <= LONGEST_SCRIPT
            && parser.set_language(&tree_sitter_bash::LANGUAGE.into()).is_ok()
            && let Some(tree) = parser.parse(source, None)
        {
            self.statement(Syntax { node: tree.root_node(), source }, &[], scope);
        }
    }

    /// `redirects` are those that follow the statement.
    fn statement<'a>(&mut self, statement: Syntax<'a>, redirects: &[Syntax<'a>], scope: &mut Scope) {
        self.steps += 1;
        if self.depth == DEEPEST || self.steps > MOST_STEPS {
            return;
        }
        self.depth += 1;

        match statement.kind() {
            "redirected_statement" => {
                let body = statement.field("body");
                let own = statement.children().into_iter().filter(|child| child.kind().ends_with("_redirect"));
                let all: Vec<_> = own.chain(redirects.iter().copied()).collect();
                match body {
                    Some(body) => self.statement(body, &all, scope),
                    None => self.command(None, &all, scope),
                }
            }
            "command" => self.command(Some(statement), redirects, scope),
            // The grammar binds a redirection to a whole list or pipeline, and the shell to its last command.
            kind @ ("list" | "pipeline" | "negated_command") => {
                let parts = statement.parts();
                for (position, &part) in parts.iter().enumerate() {
                    let redirects = if position + 1 == parts.len() { redirects } else { &[] };
                    match kind {
                        "pipeline" => self.statement(part, redirects, &mut scope.clone()),
                        _ => self.statement(part, redirects, scope),
                    }
                }
            }
            _ => {
                let redirections = self.redirections(redirects, scope);
                self.write_outputs(&redirections, None, scope);
                self.compound(statement, scope);
                self.statements(&redirections.continuation, scope);
            }
        }
        self.depth -= 1;
    }

    fn statements(&mut self, all: &[Syntax<'_>], scope: &mut Scope) {
        all.iter().for_each(|&statement| self.statement(statement, &[], scope));
    }

    /// Anything that is no simple command, a word too: it may hold commands.
    fn compound(&mut self, statement: Syntax<'_>, scope: &mut Scope) {
        let children = statement.children();
        match statement.kind() {
            "function_definition" => {
                let parts = statement.field("name").zip(statement.field("body"));
                self.functions.extend(parts.map(|(name, body)| (name.text().to_owned(), body.text().to_owned())));
            }
            "subshell" | "command_substitution" | "process_substitution" => {
                self.statements(&children, &mut scope.clone())
            }
            "variable_assignment" => {
                self.statements(&children, scope);
                scope.assign(statement);
            }
            "for_statement" => self.for_loop(statement, scope),
            "if_statement" | "case_statement" | "while_statement" | "c_style_for_statement" => {
                let before = scope.clone();
                let mut branch = before.clone();
                for child in children {
                    if matches!(child.kind(), "elif_clause" | "else_clause" | "case_item") {
                        branch = before.clone();
                    }
                    self.statement(child, &[], &mut branch);
                    scope.doubt_differences(&before, &branch);
                }
            }
            _ => self.statements(&children, scope),
        }
    }

    fn for_loop(&mut self, statement: Syntax<'_>, scope: &mut Scope) {
        let Some((variable, body)) = statement.field("variable").zip(statement.field("body")) else { return };
        let values = self.words(&statement.fields("value"), scope);
        for value in if values.is_empty() { vec![UNKNOWN.to_owned()] } else { values } {
            scope.set(variable.text(), value);
            self.statement(body, &[], scope);
        }
    }

    fn words(&mut self, words: &[Syntax<'_>], scope: &mut Scope) -> Vec<String> {
        self.statements(words, scope);
        words.iter().flat_map(|&word| scope.expand(word)).collect()
    }

    fn command<'a>(&mut self, command: Option<Syntax<'a>>, redirects: &[Syntax<'a>], scope: &mut Scope) {
        let own = command.map(|command| command.fields("redirect")).unwrap_or_default();
        let redirections = self.redirections(&[&own, redirects].concat(), scope);
        let name = command.and_then(|command| command.field("name")).map(Syntax::children).unwrap_or_default();
        let arguments = command.map(|command| command.fields("argument")).unwrap_or_default();
        let words = self.words(&[&name[..], &arguments, &redirections.arguments].concat(), scope);

        let invocation = Invocation::new(&words, redirections.input.as_deref());
        self.write_outputs(&redirections, invocation.output(), scope);
        match self.functions.get(&invocation.name).cloned().or_else(|| invocation.script()) {
            Some(script) => self.script(&script, &mut scope.clone()),
            None => invocation.run(scope, &mut self.call),
        }
        self.statements(&redirections.continuation, scope);
    }

    fn redirections<'a>(&mut self, redirects: &[Syntax<'a>], scope: &mut Scope) -> Redirections<'a> {
        let mut found = Redirections::default();
        let mut pending: Vec<Syntax<'a>> = redirects.iter().rev().copied().collect();
        while let Some(redirect) = pending.pop() {
            match redirect.kind() {
                "file_redirect" => {
                    let destination = redirect.fields("destination");
                    let Some((file, rest)) = destination.split_first() else { continue };
                    found.arguments.extend(rest);
                    let file = self.words(&[*file], scope).into_iter().next();
                    found.outputs.extend(file.and_then(|file| output(redirect, file)));
                }
                "heredoc_redirect" => {
                    found.input = words::here_document(redirect);
                    found.arguments.extend(redirect.fields("argument"));
                    pending.extend(redirect.fields("redirect").into_iter().rev());
                    let piped = redirect.children().into_iter().filter(|child| child.kind() == "pipeline");
                    found.continuation.extend(piped.chain(redirect.fields("right")));
                }
                _ => found.input = self.words(&redirect.children(), scope).pop().map(|text| text + "\n"),
            }
        }
        found.input.take_if(|input| input.contains(UNKNOWN));
        found
    }

    /// `text` is what the command prints, if that is known.
    fn write_outputs(&mut self, redirections: &Redirections<'_>, text: Option<String>, scope: &Scope) {
        for Output { file, appends, is_standard_output } in &redirections.outputs {
            let text = text.clone().filter(|_| *is_standard_output);
            files::write(&mut self.call, scope, file, Change::printed(text, *appends));
        }
    }
}

/// The file that a redirection writes, unless it reads, or only joins two descriptors.
fn output(redirect: Syntax<'_>, file: String) -> Option<Output> {
    let operator = redirect.tokens().into_iter().find(|token| !token.node.is_named())?.kind();
    let writes =
        matches!(operator, ">" | ">>" | ">|" | "&>" | "&>>") || (operator == ">&" && file.parse::<u32>().is_err());
    let is_standard_output = redirect.field("descriptor").is_none_or(|descriptor| descriptor.text() == "1");
    writes.then_some(Output { file, appends: operator.ends_with(">>"), is_standard_output })
}
