//! Reading and changing the dependencies in a Django migration.

use std::ops::Range;

use mesh_core::series::django::{File, Reference};
use mesh_core::series::references;

use super::python::{self, Assignments, Expression, Unparsed, Value};

const CLASS: Option<&str> = Some("Migration");
const LISTS: [&str; 3] = ["dependencies", "replaces", "run_before"];

/// One `("app", "name")`.
struct Mention {
    reference: Reference,
    name_span: Range<usize>,
    /// From the end of the item before it, if any, to its own end.
    span_with_comma: Range<usize>,
}

pub(super) fn read(path: &str, source: &str) -> Result<File, Unparsed> {
    let assigned = python::assignments(source, CLASS)?;
    let list = |key| Ok(mentions(&assigned, key)?.into_iter().map(|mention| mention.reference).collect());
    let [dependencies, replaces, run_before] = LISTS.map(list);
    Ok(File { path: path.to_owned(), dependencies: dependencies?, replaces: replaces?, run_before: run_before? })
}

/// Gives the migrations of `app` their new names, wherever this one names them.
pub(crate) fn with_names(source: &str, app: &str, names: &[(String, String)]) -> Result<String, Unparsed> {
    let assigned = python::assignments(source, CLASS)?;
    let mut edits = Vec::new();
    for key in LISTS {
        for mention in mentions(&assigned, key)?.into_iter().filter(|mention| mention.reference.app == app) {
            let renamed = names.iter().find(|(old, _)| *old == mention.reference.name);
            edits.extend(renamed.map(|(_, new)| (mention.name_span, new.clone())));
        }
    }
    Ok(references::apply(source, edits))
}

/// Makes `parent` its only dependency within `app`.
pub(super) fn with_parent(source: &str, app: &str, parent: &str) -> Result<String, Unparsed> {
    let assigned = python::assignments(source, CLASS)?;
    let mut own = mentions(&assigned, "dependencies")?.into_iter().filter(|mention| mention.reference.app == app);
    let first = match own.next() {
        Some(first) => (first.name_span, parent.to_owned()),
        None => {
            let list = assigned.get("dependencies").filter(|list| source[list.span.clone()].starts_with(['[', '(']));
            let inside = list.ok_or(Unparsed::Computed("dependencies"))?.span.start + 1;
            (inside..inside, format!("(\"{app}\", \"{parent}\"),"))
        }
    };
    let others = own.map(|mention| (mention.span_with_comma, String::new()));
    Ok(references::apply(source, [first].into_iter().chain(others).collect()))
}

fn mentions(assigned: &Assignments, key: &'static str) -> Result<Vec<Mention>, Unparsed> {
    let Some(list) = assigned.get(key) else { return Ok(Vec::new()) };
    let Value::Sequence(items) = &list.value else { return Err(Unparsed::Computed(key)) };

    let mut found = Vec::new();
    let mut end_of_previous = None;
    for Expression { span, value } in items {
        let start = end_of_previous.replace(span.end).unwrap_or(span.start);
        match value {
            Value::Sequence(pair) if let [app, name] = &pair[..] => {
                let (Value::Text(app, _), Value::Text(name, name_span)) = (&app.value, &name.value) else {
                    return Err(Unparsed::Computed(key));
                };
                let reference = Reference { app: app.clone(), name: name.clone() };
                found.push(Mention { reference, name_span: name_span.clone(), span_with_comma: start..span.end });
            }
            // `swappable_dependency(...)` names the first migration of an app.
            Value::Call => {}
            _ => return Err(Unparsed::Computed(key)),
        }
    }
    Ok(found)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(dependencies: &str) -> String {
        format!("# dependencies = []\nclass Migration(migrations.Migration):\n    dependencies = {dependencies}\n")
    }

    #[test]
    fn only_the_parents_within_the_app_change() {
        let cases = [
            ("[swappable(USER), ('shop', 'a'), ('users', 'a')]", "[swappable(USER), ('shop', 'z'), ('users', 'a')]"),
            ("[\n  ('shop', 'a'),  # why\n  ('shop', 'b'),\n]", "[\n  ('shop', 'z'),\n]"),
            ("[]", "[(\"shop\", \"z\"),]"),
        ];
        for (before, after) in cases {
            assert_eq!(with_parent(&file(before), "shop", "z"), Ok(file(after)));
        }
    }

    #[test]
    fn what_only_running_the_file_would_tell_is_unknown() {
        for computed in ["PARENTS", "[('shop', f'{LAST}')]", "[]\n    dependencies += MORE"] {
            assert_eq!(read("m.py", &file(computed)), Err(Unparsed::Computed("dependencies")));
        }
        assert_eq!(read("m.py", &file("[(")), Err(Unparsed::Syntax));
    }
}
