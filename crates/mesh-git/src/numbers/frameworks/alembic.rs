//! Reading and changing the revision and the parents in an Alembic script.

use mesh_core::series::{Migration, references};

use super::python::{self, Assignments, Expression, Unparsed, Value};

/// `None` for a module that is no revision, such as `__init__.py`.
pub(crate) fn read(path: &str, source: &str) -> Result<Option<Migration>, Unparsed> {
    let assigned = python::assignments(source, None)?;
    let Some(id) = texts(&assigned, "revision")?.pop() else { return Ok(None) };
    let parents = texts(&assigned, "down_revision")?;
    let labels = texts(&assigned, "branch_labels")?;
    Ok(Some(Migration { path: path.to_owned(), id, parents, labels, replaces: Vec::new() }))
}

pub(super) fn with_parent(source: &str, parent: &str) -> Result<String, Unparsed> {
    set(source, "down_revision", "Revises:", parent)
}

pub(crate) fn with_revision(source: &str, id: &str) -> Result<String, Unparsed> {
    set(source, "revision", "Revision ID:", id)
}

/// Sets the variable `key`, and the line of the docstring that repeats it after `label`.
fn set(source: &str, key: &'static str, label: &str, id: &str) -> Result<String, Unparsed> {
    let assigned = python::assignments(source, None)?;
    let old = assigned.get(key).ok_or(Unparsed::Computed(key))?;
    let mut edits = vec![match &old.value {
        Value::Text(_, inside) => (inside.clone(), id.to_owned()),
        _ => (old.span.clone(), format!("\"{id}\"")),
    }];

    if let Some(line) = source[..old.span.start].find(&format!("\n{label}")) {
        let start = line + 1 + label.len();
        let length = source[start..].find(['\r', '\n', '"', '\'']).unwrap_or(0);
        edits.push((start..start + length, format!(" {id}")));
    }
    Ok(references::apply(source, edits))
}

/// The value of `key`: nothing, one string or several.
fn texts(assigned: &Assignments, key: &'static str) -> Result<Vec<String>, Unparsed> {
    let text = |expression: &Expression| match &expression.value {
        Value::Text(text, _) => Ok(text.clone()),
        _ => Err(Unparsed::Computed(key)),
    };
    match assigned.get(key) {
        None | Some(Expression { value: Value::None, .. }) => Ok(Vec::new()),
        Some(Expression { value: Value::Sequence(items), .. }) => items.iter().map(text).collect(),
        Some(one) => Ok(vec![text(one)?]),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_merge_is_read_and_rechained_as_an_editor_saved_it() {
        let script = |revises, parents| {
            format!(
                "\u{feff}\"\"\"é\r\nRevises: {revises}\r\n\"\"\"\r\nrevision: str = 'c'\r\ndown_revision: str | None = {parents}\r\n"
            )
        };
        let merge = script("a, b", "('a', \"b\")");
        assert_eq!(read("m.py", &merge).unwrap().unwrap().parents, ["a", "b"]);
        assert_eq!(with_parent(&merge, "z"), Ok(script("z", "\"z\"")));
        assert_eq!(read("__init__.py", ""), Ok(None));
    }
}
