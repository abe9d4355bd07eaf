//! Refusals and warnings for a model. They are worded as facts, since a client may take a command for an injection.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use mesh_client::describe::{self, address, some_of};
use mesh_core::text::shell_word;
use mesh_proto::{Claim, Footprint, Objection, SubagentOverlap};

use crate::page::{Page, intent};

/// One line for all the paths that meet one claim or one footprint. `remarks` adds to some, by their keys.
pub fn objections(objections: &[Objection], remarks: &BTreeMap<String, String>) -> Vec<String> {
    let line = |group: &Vec<&Objection>| {
        let remark = remarks.get(&group[0].told_key());
        let is_unanimous = group.iter().all(|other| remarks.get(&other.told_key()) == remark);
        let remark = remark.filter(|_| is_unanimous).map(|remark| format!("; {remark}"));
        objection(group) + &remark.unwrap_or_default()
    };
    describe::grouped(objections).iter().map(line).collect()
}

pub fn subagent(other: &SubagentOverlap) -> String {
    let verb = if other.claimed { "claimed" } else { "edited" };
    format!("{} was {verb} by another subagent of this session, {}; the last write wins", other.path, other.subagent)
}

pub fn claim(claim: &Claim) -> String {
    format!("{}{}", describe::claim(claim), intent(claim))
}

/// What `group`, which meets one claim or one footprint in one way, runs into.
pub fn objection(group: &[&Objection]) -> String {
    let first = group[0];
    let paths = some_of(group.iter().map(|objection| &objection.path), 3);
    let theirs = match &first.claim {
        Some(theirs) => claim(theirs),
        None => {
            let changed =
                group.iter().flat_map(|objection| &objection.footprint).flat_map(|theirs| theirs.paths.clone());
            let paths = changed.collect::<BTreeSet<_>>().into_iter().collect();
            describe::footprint(&Footprint { paths, ..first.footprint.clone().unwrap_or_default() })
        }
    };
    match (first.kind.as_str(), &first.claim) {
        ("new_folder", _) => format!("{paths} is new here, but someone else has begun on it: {theirs}"),
        ("out_of_scope", Some(scope)) => {
            format!("{paths}: outside this session's scope, {} (claim {})", describe::targets(scope), scope.id)
        }
        ("lost", Some(lost)) => format!("{paths}: this session's claim {} was {}", lost.id, lost.note),
        (_, Some(claim)) if describe::targets(claim) != paths => format!("{paths}: {theirs}"),
        _ => theirs,
    }
}

pub fn gaps(gaps: &[String]) -> Option<String> {
    (!gaps.is_empty()).then(|| format!("the board is incomplete, so a claim may be missing: {}", some_of(gaps, 3)))
}

pub fn warnings(warnings: &[String], room: usize) -> String {
    let mut page = Page::new(room);
    page.list(warnings.iter().map(|warning| format!("meshctl warning: {warning}")), room, "board");
    page.into_text()
}

/// Who holds the paths, and what can be done. Commands name paths from `root`, since the agent may stand anywhere.
pub fn refusal(refusals: &[Objection], root: &Path, room: usize) -> String {
    let mut page = Page::new(room);
    page.line("meshctl refused this edit.");
    page.list(objections(refusals, &BTreeMap::new()).into_iter(), room / 2, "board");
    let whole = |objection: &Objection| shell_word(&root.join(&objection.path).to_string_lossy()).into_owned();
    let first = |kind| {
        refusals
            .iter()
            .find_map(|found| found.claim.as_ref().filter(|_| found.kind == kind).map(|claim| (found, claim)))
    };
    if let Some((held, claim)) = first("held") {
        page.line(format!(
            "It stays refused until the holder releases it. The holder can be asked with `meshctl send {} \"...\"`, \
             and `meshctl claim --exclusive --wait --timeout 90s {}` queues for it.",
            shell_word(&address(claim)),
            whole(held)
        ));
    }
    if let Some((outside, scope)) = first("out_of_scope") {
        let mode = if scope.mode == "exclusive" { " --exclusive" } else { "" };
        page.line(format!("`meshctl claim --scope{mode} {}` widens the scope.", whole(outside)));
    }
    page.into_text()
}

/// A refusal for the hook's own `reasons`.
pub fn forbidden(reasons: &[String], room: usize) -> String {
    let mut page = Page::new(room);
    page.line("meshctl refused this.");
    page.list(reasons.iter().cloned(), room, "board");
    page.into_text()
}

/// A refusal that a second try overrides.
pub fn stop(reasons: &[String], room: usize) -> String {
    let mut page = Page::new(room);
    page.line("meshctl stopped this edit once, before it was made.");
    page.list(reasons.iter().map(|reason| format!("{reason}.")), room * 2 / 3, "conflicts");
    page.line("The same edit goes ahead if it is repeated. `meshctl send SESSION \"...\"` reaches another session.");
    page.into_text()
}

/// Why a turn goes on during a night.
pub fn push(push: &mesh_proto::PushReply) -> String {
    let mut page = Page::new(3_000);
    page.line("meshctl: a night is on, and nobody is there to give this session its next turn.");
    page.list(crate::page::order(&push.order).into_iter(), 2_000, "duty list");
    let open =
        |task: &mesh_proto::Task| format!("Its task {} ({}) is still open.", task.id, crate::page::quoted(&task.title));
    page.list(push.tasks.iter().map(open), 600, "task list");
    page.line("If nothing is left to do, `meshctl session --finished` lets it rest.");
    page.into_text()
}
