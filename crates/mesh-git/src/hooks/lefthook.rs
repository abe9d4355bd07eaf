//! Putting meshctl's hooks back after lefthook has renamed them to `.old` and written its own.

use std::path::{Path, PathBuf};

use mesh_os::input;

use super::{Step, in_place, overlay, script};
use crate::Repo;

/// lefthook's new script goes where ours looks for the hook that it stands in for, so both run again.
pub(super) fn restoration(repo: &Repo, configured: &[PathBuf]) -> Vec<Step> {
    let usual = in_place::folder(repo);
    let own = overlay::folder(repo);
    let mut steps = Vec::new();
    for hook in script::OURS.into_iter().chain(overlay::ALWAYS_FORWARDED) {
        let (path, place_for_theirs) = match configured {
            [] => (usual.join(hook), in_place::saved(&usual, hook)),
            [only] if *only == own => (own.join(hook), usual.join(hook)),
            // The user's own hooks folder may be tracked, or shared with other clones.
            _ => continue,
        };
        let renamed = path.with_extension("old");
        let overwrites_nothing = place_for_theirs.symlink_metadata().is_err() || is_lefthooks(&place_for_theirs);
        if script::is_ours(&renamed) && is_lefthooks(&path) && overwrites_nothing {
            steps.push(Step::Move { from: path.clone(), to: place_for_theirs });
            steps.push(Step::Move { from: renamed, to: path });
        }
    }
    steps
}

fn is_lefthooks(hook: &Path) -> bool {
    !script::is_ours(hook) && input::read_text(hook).is_ok_and(|text| text.contains("call_lefthook"))
}
