//! Chooses each item's source, by which the ledger knows whether it has been added before.
//!
//! A source depends on no file name, clone or line. For an item with no key it is `item:NAME.VARIANT`. The name comes
//! from its title and its parents' titles, and the variant tells namesakes apart.

use std::collections::{BTreeMap, BTreeSet};

use data_encoding::HEXLOWER;
use mesh_core::problem::{Code, Problem};
use mesh_core::task::source_under;
use mesh_core::text::{collapse_whitespace, fold};
use mesh_proto::Task;
use ring::digest::{Context, SHA256};

use super::{Identity, Item, ancestors, on_line};
use crate::Result;
use crate::describe::some_of;

const DIGEST_BYTES: usize = 8;

/// One source for each item. `known` are the repository's tasks, and `parent` is that of the whole import.
pub(super) fn choose(items: &[Item], known: &[Task], parent: Option<u64>, warnings: &mut Vec<String>) -> Vec<String> {
    let scope = source_under(parent, "");
    let known: BTreeMap<_, _> =
        known.iter().filter_map(|task| Some((task.source.strip_prefix(&scope)?, task.id))).collect();
    let mut sources = exact_sources(items);

    // An earlier task that no item matches exactly may be one whose item has been edited or moved since.
    let exact: BTreeSet<_> = sources.iter().map(String::as_str).collect();
    let mut unmatched: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for source in known.keys().filter(|source| !exact.contains(**source)) {
        unmatched.entry(loose_name(source)).or_default().push(*source);
    }
    let mut edited = Vec::new();
    for position in done_first(items) {
        let (item, source) = (&items[position], &sources[position]);
        if !known.contains_key(source.as_str())
            && let Some(namesakes) = unmatched.get_mut(&loose_name(source))
            && let Some(earlier) = namesakes.pop_if(|earlier| !are_different_issues(earlier, source))
        {
            if !item.is_done && matches!(item.identity, Identity::Title { .. }) {
                edited.push(format!("line {} (task {})", item.line, known[earlier]));
            }
            sources[position] = earlier.to_owned();
        }
    }

    if !edited.is_empty() {
        warnings.push(format!(
            "not added again, although the text or the heading differs from the earlier import: {}; \
             change the task with `meshctl task edit`, or give a new task another title",
            some_of(&edited, 8)
        ));
    }
    sources.iter().map(|source| source_under(parent, source)).collect()
}

/// Refuses two different items with one key or URL, and warns of one whose task has another title.
pub(super) fn check_titles(
    items: &[Item],
    sources: &[String],
    known: &[Task],
    warnings: &mut Vec<String>,
) -> Result<()> {
    let known: BTreeMap<_, _> = known.iter().map(|task| (&task.source, task)).collect();
    let mut seen = BTreeMap::<_, &Item>::new();
    let mut retitled = Vec::new();
    for (item, source) in items.iter().zip(sources).filter(|(item, _)| !item.is_done) {
        if let Some(other) = seen.insert(source, item).filter(|other| other.fields.title != item.fields.title) {
            let message = format!("it has the key, URL or number of line {}, and another title", other.line);
            return Err(on_line(item.line)(Problem::of(Code::BadFile, message, "give each its own `key`")));
        }
        let is_keyed = !matches!(item.identity, Identity::Title { .. });
        let task = known.get(source).filter(|task| is_keyed && item.fields.title.as_ref() != Some(&task.title));
        retitled.extend(task.map(|task| format!("line {} (task {})", item.line, task.id)));
    }

    if !retitled.is_empty() {
        let lines = some_of(&retitled, 8);
        warnings.push(format!("not added, as a task with another title has the same key, URL or number: {lines}"));
    }
    Ok(())
}

fn exact_sources(items: &[Item]) -> Vec<String> {
    let mut sources = vec![String::new(); items.len()];
    let mut seen = BTreeMap::new();
    for position in done_first(items) {
        let item = &items[position];
        sources[position] = match &item.identity {
            Identity::Key(key) => format!("key:{key}"),
            Identity::IssueUrl(url) => format!("issue:{url}"),
            Identity::IssueNumber(number) => format!("issue:{number}"),
            Identity::Title { heading } => {
                let lineage = [position].into_iter().chain(ancestors(items, item));
                let name = digest(lineage.filter_map(|above| items[above].fields.title.as_ref()));
                let details = item.fields.body.iter().chain(item.fields.paths.iter().flatten());
                let source = format!("item:{name}.{}", digest([heading].into_iter().chain(details)));
                let copies = seen.entry(source.clone()).and_modify(|copies| *copies += 1).or_insert(1);
                format!("{source}-{copies}")
            }
        };
    }
    sources
}

/// Among namesakes, one that is done is likelier to be the one that was imported before.
fn done_first(items: &[Item]) -> Vec<usize> {
    let mut positions: Vec<_> = (0..items.len()).collect();
    positions.sort_by_key(|position| !items[*position].is_done);
    positions
}

/// What stays of a source when an item's text changes, or when an issue is listed without its URL.
fn loose_name(source: &str) -> String {
    match source.split_once(':') {
        Some(("item", _)) => source.split('.').next().unwrap_or(source).to_owned(),
        Some(("issue", url)) => format!("issue:{}", url.rsplit('/').next().unwrap_or(url)),
        _ => source.to_owned(),
    }
}

/// Two projects may each have an issue 12.
fn are_different_issues(one: &str, other: &str) -> bool {
    [one, other].iter().all(|source| source.starts_with("issue:") && source.contains('/'))
}

/// Letter case, Unicode forms and white space make no difference.
fn digest<'a>(parts: impl Iterator<Item = &'a String>) -> String {
    let mut hasher = Context::new(&SHA256);
    for part in parts.filter(|part| !part.is_empty()) {
        hasher.update(collapse_whitespace(&fold(part)).as_bytes());
        hasher.update(b"\n");
    }
    HEXLOWER.encode(&hasher.finish().as_ref()[..DIGEST_BYTES])
}
