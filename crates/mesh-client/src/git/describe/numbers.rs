//! Who else has a number.

use std::collections::BTreeSet;

use mesh_core::series::{Clash, Holder};
use mesh_core::text::shell_word;
use mesh_git::Freshness;

use crate::describe::{gaps, some_of};
use crate::git::Surveyed;

/// Such as `docs/adr/0007-x.md on origin/topic`.
pub fn holder(holder: &Holder) -> String {
    match holder {
        Holder::Tree { path } => format!("{path} in our tree"),
        Holder::Base { path } => format!("{path} on the base"),
        Holder::Branch { branch, path } => format!("{path} on {branch}"),
        Holder::Checkout { checkout, path } => format!("{path} in {checkout}"),
        Holder::Reservation { session, node } => format!("a reservation by {session} on {node}"),
    }
}

/// One clash as a sentence.
pub fn clash(Clash { series, number, path, with, .. }: &Clash) -> String {
    format!("{path} shares {series} {number} with {}", holder(with))
}

/// Each file of ours after `label`, and beneath it what else has its number.
pub fn clashes(label: &str, clashes: &[Clash]) -> Vec<String> {
    let lines = |group: &[Clash]| match group {
        [only] => vec![format!("{label}: {}", clash(only))],
        _ => {
            let Clash { series, number, path, .. } = &group[0];
            let holders = group.iter().map(|clash| format!("  with {}", holder(&clash.with)));
            [format!("{label}: {path} shares {series} {number}")].into_iter().chain(holders).collect()
        }
    };
    clashes.chunk_by(|a, b| a.path == b.path).flat_map(lines).collect()
}

/// What to do about them, at a shell.
pub fn clash_steps(clashes: &[Clash]) -> Vec<String> {
    let step = |clash: &Clash| match clash.added {
        true => {
            let series = shell_word(&clash.series);
            format!("`meshctl number fix {series}` renames ours; to do it by hand, use `meshctl number next {series}`")
        }
        false => "the base has this duplicate already; `meshctl number baseline` accepts today's".to_owned(),
    };
    clashes.iter().map(step).collect::<BTreeSet<_>>().into_iter().collect()
}

/// What whoever reserved a number should know about it.
pub fn reservation_notes(surveyed: &Surveyed, provisional: bool, freshness: &Freshness) -> Vec<String> {
    let unconfirmed = "provisional: no leader answered, so it may repeat; `meshctl inbox` will confirm or flag it";
    let mut lines = Vec::from_iter(provisional.then(|| unconfirmed.to_owned()));
    if !surveyed.outliers.is_empty() {
        lines.push(format!("note: outliers were not followed: {}", some_of(&surveyed.outliers, 3)));
    }
    if surveyed.looks_ordered {
        let (cause, step) = super::unmarked(&surveyed.series);
        lines.push(format!("note: {cause}; {step}"));
    }
    lines.extend(gaps(&surveyed.gaps).chain(super::old_fetch(freshness)));
    lines
}
