//! What is out of order in a series, and what a repair did about it.

use std::collections::BTreeSet;

use mesh_core::series::{Disorder, OrderFault};
use mesh_core::text::shell_word;
use mesh_git::numbers::Fixed;

use crate::describe::some_of;

/// One fault as a sentence.
pub fn order_fault(OrderFault { series, path, disorder, .. }: &OrderFault) -> String {
    match disorder {
        Disorder::BelowBase { highest } => {
            format!("{path} does not sort after {highest}, the last of {series} on the base")
        }
        Disorder::Heads { heads } => format!("{series} has {} heads: {}", heads.len(), some_of(heads, 4)),
        Disorder::MissingParent { parent } => format!("{path} follows {parent}, which {series} does not have"),
        Disorder::RepeatedRevision { other } => format!("{path} has the same revision as {other}"),
        Disorder::Renumbered { landed } => format!("{path} has landed as {landed}, and would be applied again"),
        Disorder::BeforeLanded { landed } => format!("{path} goes before {landed}, which may have been applied"),
        Disorder::Cycle => format!("the parents of {path} form a cycle"),
        Disorder::RenamedDependency { app, old, new } => format!("{path} depends on {app}.{old}, which is now {new}"),
        _ => format!("{path} is out of order in {series}"),
    }
}

/// Ours after `label`. Those that the base has already are warnings.
pub fn order_faults(label: &str, faults: &[OrderFault]) -> Vec<String> {
    let line = |fault: &OrderFault| match fault.added {
        true => format!("{label}: {}", order_fault(fault)),
        false => format!("warning: on the base already, {}", order_fault(fault)),
    };
    faults.iter().map(line).collect()
}

/// What to do about ours, at a shell.
pub fn order_steps(faults: &[OrderFault]) -> Vec<String> {
    let series: BTreeSet<&str> = faults.iter().filter(|fault| fault.added).map(|fault| &*fault.series).collect();
    let step = |series| {
        format!("merge the base and run `meshctl number fix {}`, or use `meshctl land --fix`", shell_word(series))
    };
    series.into_iter().map(step).collect()
}

pub fn fixed(fixed: &Fixed, is_dry_run: bool) -> Vec<String> {
    let (rename, edit) = if is_dry_run { ("would rename", "would edit") } else { ("renamed", "edited") };
    let renamed = fixed.renamed.iter().map(|renamed| format!("{rename}: {} to {}", renamed.from, renamed.to));
    let edited = fixed.edited.iter().map(|path| format!("{edit}: {path}"));
    let deleted = fixed.deleted.iter().map(|path| format!("deleted: {path}"));
    renamed.chain(edited).chain(deleted).chain(fixed.notes.iter().map(|note| format!("note: {note}"))).collect()
}

/// The cause and the step, for a series of migrations that `.mesh.toml` does not mark.
pub fn unmarked(series: &str) -> (String, &'static str) {
    let cause = format!("{series} looks like migrations, and nothing checks their order, so they may land and not run");
    (cause, "run `meshctl init` to mark it, or set `ordered = false` for it in .mesh.toml")
}
