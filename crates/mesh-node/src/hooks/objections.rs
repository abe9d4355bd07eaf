//! What stands against an edit that an agent is about to make.

use mesh_core::claim::Owner;
use mesh_core::target::Target;
use mesh_proto::{Caller, Footprint, Objection, Path, ReportRequest};

use super::Hooks;
use crate::membership::Snapshot;

const NEIGHBOURS_NAMED: usize = 8;

impl Hooks {
    /// The guard's objections, and whoever else has begun on a folder that the edits would create.
    pub(super) fn objections_to_edits(
        &self,
        snapshot: &Snapshot,
        caller: &Caller,
        owner: &Owner,
        edits: &[Target],
        request: &ReportRequest,
    ) -> Vec<Objection> {
        let shared = Path::read_all(request.shared.clone());
        let mut found = self.queries.objections(snapshot, caller, owner, edits, &shared);
        // A change that came before the grant may still be committed, but this edit comes after it.
        for held in found.iter_mut().filter(|objection| objection.kind == "held_since") {
            held.kind = "held".into();
            held.refuses = true;
        }
        if found.iter().any(|objection| objection.refuses) {
            found.retain(|objection| objection.refuses);
            return found;
        }

        let new_folders = Path::read_all(request.new_folders.clone());
        let mut nearby = self.queries.objections(snapshot, caller, owner, &new_folders, &shared);
        nearby.retain(|folder| {
            let is_ours = folder.claim.as_ref().is_some_and(|claim| claim.ours);
            let is_named = found.iter().any(|file| is_within(file, folder) && rival_of(file) == rival_of(folder));
            !is_ours && !is_named
        });
        // Work that has really begun comes before claims.
        nearby.sort_by_key(|folder| folder.footprint.is_none());

        let as_warning = |folder| Objection { kind: "new_folder".into(), refuses: false, ..folder };
        found.extend(nearby.into_iter().take(NEIGHBOURS_NAMED).map(as_warning));
        found
    }
}

/// By this a warning is given only once. It covers a whole claim, but only one path of a footprint.
pub(super) fn key_of(objection: &Objection) -> String {
    let path = if objection.claim.is_some() { "" } else { &objection.path };
    format!("{}/{}/{path}", objection.kind, rival_of(objection))
}

/// The claim or the checkout that an objection comes from.
fn rival_of(objection: &Objection) -> String {
    let checkout = |theirs: &Footprint| format!("{}/{}/{}", theirs.node, theirs.checkout, theirs.branch);
    let claim = objection.claim.as_ref().map(|claim| claim.id.clone());
    claim.or_else(|| objection.footprint.as_ref().map(checkout)).unwrap_or_default()
}

fn is_within(file: &Objection, folder: &Objection) -> bool {
    Target::folder(&folder.path).contains(&Target::file(&file.path))
}
