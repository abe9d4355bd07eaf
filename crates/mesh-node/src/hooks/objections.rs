//! What stands against an edit that an agent is about to make.

use mesh_core::claim::Owner;
use mesh_core::target::Target;
use mesh_proto::{Caller, Objection, Path, ReportRequest};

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
        let mut found = self.objections_to_writes(snapshot, caller, owner, edits, &shared);
        if found.iter().any(|objection| objection.refuses) {
            found.retain(|objection| objection.refuses);
            return found;
        }

        let new_folders = Path::read_all(request.new_folders.clone());
        let mut nearby = self.queries.objections(snapshot, caller, owner, &new_folders, &shared);
        nearby.retain(|folder| {
            let is_ours = folder.claim.as_ref().is_some_and(|claim| claim.ours);
            let is_named = found.iter().any(|file| is_within(file, folder) && file.rival() == folder.rival());
            !is_ours && !is_named
        });
        // Work that has really begun comes before claims.
        nearby.sort_by_key(|folder| folder.footprint.is_none());

        let as_warning = |folder| Objection { kind: "new_folder".into(), refuses: false, ..folder };
        found.extend(nearby.into_iter().take(NEIGHBOURS_NAMED).map(as_warning));
        found
    }

    pub(super) fn objections_to_writes(
        &self,
        snapshot: &Snapshot,
        caller: &Caller,
        owner: &Owner,
        paths: &[Target],
        shared: &[Target],
    ) -> Vec<Objection> {
        let mut found = self.queries.objections(snapshot, caller, owner, paths, shared);
        // A change that came before the grant may still be committed, but this write comes after it.
        for held in found.iter_mut().filter(|objection| objection.kind == "held_since") {
            held.kind = "held".into();
            held.refuses = true;
        }
        found
    }
}

fn is_within(file: &Objection, folder: &Objection) -> bool {
    Target::folder(&folder.path).contains(&Target::file(&file.path))
}
