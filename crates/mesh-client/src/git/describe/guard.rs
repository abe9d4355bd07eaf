//! Why the guard refuses or warns, and the way forward.

use std::collections::BTreeSet;

use mesh_core::target::Checkout;
use mesh_core::text::{clip, shell_word};
use mesh_proto::{Claim, Footprint, Objection};

use crate::describe::{self, address, some_of};
use crate::git::Guarded;
use crate::{Client, client};

const PATHS: usize = 5;

/// Refusals first, with one line for all the paths that meet the same claim or footprint.
pub fn objections(found: &Guarded) -> Vec<String> {
    let merge = found.merge_opened_by.as_ref();
    let mut lines =
        Vec::from_iter(merge.map(|who| format!("refused: this would conclude a merge that {who} left open")));
    lines.extend(super::clashes("refused", &found.clashes));
    lines.extend(super::order_faults("refused", &found.out_of_order));
    lines.extend(describe::grouped(&found.objections).iter().flat_map(|group| group_lines(group)));
    lines.extend(describe::gaps(&found.gaps));
    lines
}

fn group_lines(group: &[&Objection]) -> Vec<String> {
    let all = || group.iter().map(|objection| objection.path.clone());
    let paths = some_of(all(), PATHS);
    let label = if group[0].refuses { "refused" } else { "warning" };
    let Some(claim) = &group[0].claim else {
        let theirs = Footprint { paths: all().collect(), ..group[0].footprint.clone().unwrap_or_default() };
        return vec![format!("{label}: {}", describe::footprint(&theirs))];
    };
    let theirs = describe::claim(claim);
    let mut lines = vec![match group[0].kind.as_str() {
        "out_of_scope" => {
            return vec![format!(
                "{label}: {paths}: outside your scope, {} (claim {})",
                describe::targets(claim),
                claim.id
            )];
        }
        "lost" => return vec![format!("{label}: {paths}: your claim {} was {}", claim.id, claim.note)],
        "held_since" => format!("{label}: {paths}: your change came first, but now {theirs}"),
        _ if claim.paths.iter().cloned().eq(all()) => format!("{label}: {theirs}"),
        _ => format!("{label}: {paths}: {theirs}"),
    }];
    lines.extend((!claim.intent.is_empty()).then(|| format!("  intent: {}", clip(&claim.intent, 400))));
    lines
}

/// What to do about each kind of refusal, at a shell.
pub fn guard_steps(client: &Client, found: &Guarded) -> Vec<String> {
    let of_kind = |kind: &'static str| found.objections.iter().filter(move |objection| objection.kind == kind);
    let mut steps = Vec::from_iter(found.merge_opened_by.as_deref().map(shell_word).map(|who| {
        format!(
            "leave it to them (meshctl send {who} \"...\"), or conclude it in their name: MESH_SESSION={who} git commit"
        )
    }));
    steps.extend(super::clash_steps(&found.clashes));
    steps.extend(super::order_steps(&found.out_of_order));
    let holders: BTreeSet<String> = of_kind("held").filter_map(|held| held.claim.as_ref()).map(address).collect();
    steps.extend(holders.iter().take(3).map(|holder| {
        format!("leave those paths out, or write to the holder: meshctl send {} \"...\"", shell_word(holder))
    }));
    if let Some(scope) = of_kind("out_of_scope").find_map(|outside| outside.claim.as_ref()) {
        let paths = of_kind("out_of_scope").map(|outside| outside.path.as_str());
        steps.push(format!("widen the scope: {}", widening(client, scope, paths)));
    }
    steps
}

fn widening<'a>(client: &Client, scope: &Claim, paths: impl Iterator<Item = &'a str>) -> String {
    let mut words = vec!["meshctl".to_owned(), "claim".to_owned(), "--scope".to_owned()];
    words.extend((scope.mode == "exclusive").then(|| "--exclusive".to_owned()));
    words.extend(client.options.session.iter().map(|session| format!("--session={session}")));
    // Git runs its hooks at the root, wherever the user stands.
    let is_at_root = client.options.dir.components().count() == 1 && client::variable("GIT_PREFIX").is_none();
    let root = client.repo().ok().filter(|repo| !is_at_root || !repo.current_folder().is_empty());
    words.extend(paths.map(|path| match root {
        Some(repo) => repo.root().join(path).display().to_string(),
        None if path.starts_with('-') => format!("./{path}"),
        None => path.to_owned(),
    }));
    words.iter().map(|word| shell_word(word)).collect::<Vec<_>>().join(" ")
}
