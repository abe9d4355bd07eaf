//! Hooks in `.git/hooks`, each of which runs the hook that it displaced.

use std::path::{Path, PathBuf};

use mesh_os::input;

use super::user_lines::{self, UserLines};
use super::{Step, script};
use crate::{Repo, Result};

/// In every script that the pre-commit framework writes. When it installs, it moves our hook to `.legacy` and runs it.
const PRE_COMMIT_MARK: &str = "pre-commit.com";
/// How scripts learn their own name, which moving them aside would change.
const OWN_NAME: [&str; 6] = ["$0", "${0", "BASH_SOURCE", "argv", "__file__", "__FILE__"];

pub(super) fn folder(repo: &Repo) -> PathBuf {
    repo.common_dir().join("hooks")
}

pub(super) fn is_possible(repo: &Repo) -> bool {
    let folder = folder(repo);
    let can_stand_in = |hook: &str| {
        let path = folder.join(hook);
        let saved = saved(&folder, hook);
        let overwrites_nothing = !exists(&saved) || have_same_content(&saved, &path);
        !exists(&path) || our_script(&folder, hook).is_some() || (overwrites_nothing && survives_moving(&path))
    };
    !folder.is_symlink() && script::OURS.into_iter().all(can_stand_in)
}

/// Our script for `hook` in `folder`, if git runs it.
pub(super) fn installed_at(folder: &Path, hook: &str) -> Option<PathBuf> {
    our_script(folder, hook).filter(|path| script::is_executable(path))
}

/// Shell code that sets `previous` to the hook that was moved aside.
pub(super) fn find_previous(hook: &str) -> String {
    format!(
        "previous=\"${{0%/*}}/{hook}.before-meshctl\"\n\
         [ -n \"$PRE_COMMIT_RUNNING_LEGACY\" ] && grep -qs {PRE_COMMIT_MARK} \"$previous\" && previous=\n"
    )
}

pub(super) fn installation(repo: &Repo) -> Result<Vec<Step>> {
    let folder = folder(repo);
    let mut steps = Vec::new();
    for hook in script::OURS {
        if let Some(ours) = our_script(&folder, hook) {
            steps.extend(user_lines::refresh(&ours, hook, &find_previous(hook))?);
            continue;
        }

        let path = folder.join(hook);
        if exists(&path) {
            steps.push(Step::Move { from: path.clone(), to: saved(&folder, hook) });
        }
        steps.push(Step::Write {
            path,
            content: UserLines::none().around(&script::our_part(hook, &find_previous(hook))),
        });
    }
    Ok(steps)
}

pub(super) fn removal(repo: &Repo) -> Result<Vec<Step>> {
    let folder = folder(repo);
    let steps = script::OURS.into_iter().map(|hook| removal_of(&folder, hook)).collect::<Result<Vec<_>>>()?;
    Ok(steps.concat())
}

fn removal_of(folder: &Path, hook: &str) -> Result<Vec<Step>> {
    let path = folder.join(hook);
    let saved = saved(folder, hook);
    let Some(ours) = our_script(folder, hook) else {
        let is_orphaned = exists(&saved) && !exists(&path);
        return Ok(Vec::from_iter(is_orphaned.then_some(Step::Move { from: saved, to: path })));
    };

    // The framework has written its script afresh, and would refuse to run the old one as a legacy hook.
    let is_superseded = ours != path && is_pre_commit(&saved);
    let mut steps = Vec::new();
    if is_superseded && have_same_content(&saved, &path) {
        steps.push(Step::Delete { path: saved.clone() });
    }

    let must_run_saved = exists(&saved) && !is_superseded;
    let lines = UserLines::of(&ours, hook)?;
    steps.push(match (lines.is_empty(), must_run_saved) {
        (true, true) => Step::Move { from: saved, to: ours },
        (true, false) => Step::Delete { path: ours },
        // Both of the user's scripts would be saved under the same name, so this one stays and keeps calling the other.
        (false, true) => {
            Step::Write { path: ours, content: lines.around(&script::forwarding(hook, &find_previous(hook))) }
        }
        (false, false) => Step::Write { path: ours, content: lines.around("") },
    });
    Ok(steps)
}

fn have_same_content(one: &Path, other: &Path) -> bool {
    matches!((input::read_bytes(one), input::read_bytes(other)), (Ok(one), Ok(other)) if one == other)
}

fn our_script(folder: &Path, hook: &str) -> Option<PathBuf> {
    let path = folder.join(hook);
    Some(if is_pre_commit(&path) && !script::is_ours(&path) { path.with_extension("legacy") } else { path })
        .filter(|path| script::is_ours(path))
}

pub(super) fn saved(folder: &Path, hook: &str) -> PathBuf {
    folder.join(format!("{hook}.before-meshctl"))
}

fn survives_moving(hook: &Path) -> bool {
    is_pre_commit(hook) || input::read_text(hook).is_ok_and(|text| !OWN_NAME.iter().any(|word| text.contains(word)))
}

fn is_pre_commit(hook: &Path) -> bool {
    input::read_text(hook).is_ok_and(|text| text.contains(PRE_COMMIT_MARK))
}

fn exists(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}
