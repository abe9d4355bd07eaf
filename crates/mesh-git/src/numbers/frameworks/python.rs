//! The literal values that a Python file assigns. The file is parsed, never run.

use std::collections::BTreeMap;
use std::ops::Range;

use tree_sitter::{Node, Parser};

/// Deeper than any list of dependencies.
const MOST_DEPTH: usize = 4;

#[derive(Debug, Clone)]
pub(super) struct Expression {
    /// In bytes.
    pub span: Range<usize>,
    pub value: Value,
}

#[derive(Debug, Clone)]
pub(super) enum Value {
    /// A plain string, and where it stands between its quotes.
    Text(String, Range<usize>),
    /// A list, tuple or set.
    Sequence(Vec<Expression>),
    None,
    Call,
    Other,
}

/// Why a file's migration is unknown.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Unparsed {
    #[error("it is not valid Python")]
    Syntax,
    #[error("it has no class named Migration")]
    NoClass,
    #[error("its `{0}` is not written out in plain strings")]
    Computed(&'static str),
    #[error("it is too large, or this partial clone lacks its contents")]
    Unavailable,
}

pub(super) type Assignments = BTreeMap<String, Expression>;

/// Those at the top of the file, or with `class`, at the top of that class. The last one of a name counts.
pub(super) fn assignments(source: &str, class: Option<&str>) -> Result<Assignments, Unparsed> {
    let mut parser = Parser::new();
    parser.set_language(&tree_sitter_python::LANGUAGE.into()).map_err(|_| Unparsed::Syntax)?;
    let tree = parser.parse(source, None).filter(|tree| !tree.root_node().has_error()).ok_or(Unparsed::Syntax)?;
    let scope = match class {
        Some(class) => class_body(tree.root_node(), class, source).ok_or(Unparsed::NoClass)?,
        None => tree.root_node(),
    };

    let mut found = Assignments::new();
    for statement in children(scope) {
        let statement =
            statement.named_child(0).filter(|_| statement.kind() == "expression_statement").unwrap_or(statement);
        let sides = statement.child_by_field_name("left").zip(statement.child_by_field_name("right"));
        let Some((name, value)) = sides else { continue };
        let expression = match statement.kind() {
            "assignment" => expression(value, source, 0),
            _ => Expression { span: value.byte_range(), value: Value::Other },
        };
        found.insert(source[name.byte_range()].to_owned(), expression);
    }
    Ok(found)
}

fn class_body<'t>(module: Node<'t>, class: &str, source: &str) -> Option<Node<'t>> {
    // A decorated class holds its definition.
    let definitions = children(module).into_iter().map(|node| node.child_by_field_name("definition").unwrap_or(node));
    let is_named =
        |node: &Node| node.child_by_field_name("name").is_some_and(|name| source[name.byte_range()] == *class);
    definitions.filter(|node| node.kind() == "class_definition").rfind(is_named)?.child_by_field_name("body")
}

fn expression(node: Node, source: &str, depth: usize) -> Expression {
    let parts = children(node);
    let value = match (node.kind(), &parts[..]) {
        _ if depth == MOST_DEPTH => Value::Other,
        ("parenthesized_expression", [inner]) => expression(*inner, source, depth + 1).value,
        ("list" | "tuple" | "set" | "expression_list", _) => {
            Value::Sequence(parts.iter().map(|part| expression(*part, source, depth + 1)).collect())
        }
        // Between the quotes there is one piece, with no escape and nothing to interpolate.
        ("string", [_, text, _]) if text.kind() == "string_content" && text.named_child_count() == 0 => {
            Value::Text(source[text.byte_range()].to_owned(), text.byte_range())
        }
        ("none", _) => Value::None,
        ("call", _) => Value::Call,
        _ => Value::Other,
    };
    Expression { span: node.byte_range(), value }
}

/// Without comments and punctuation.
fn children(node: Node<'_>) -> Vec<Node<'_>> {
    node.named_children(&mut node.walk()).filter(|child| !child.is_extra()).collect()
}
