//! Uploading LFS objects for a push. `git lfs install` does not add its own hook where meshctl's stands.

use std::ffi::OsString;

use mesh_os::input;

use super::{hooks_paths, in_place};
use crate::{GitError, Repo, Result};

/// Does what LFS's pre-push hook would, unless the clone has no LFS objects or a hook does it already.
///
/// `args` and `input` are what git gave the hook.
pub fn upload_lfs_objects(repo: &Repo, args: &[OsString], input: &str) -> Result<()> {
    if args.is_empty() || !needs_a_hook(repo)? {
        return Ok(());
    }
    let mut upload = repo.git_as_user("lfs").args(["pre-push", "--"]).args(args).batch()?;
    upload.send(input.as_bytes());
    let finished = upload.finish()?;
    if finished.status.success() {
        return Ok(());
    }
    let remote = args[0].to_string_lossy().into_owned();
    Err(GitError::Push { remote, message: format!("its LFS objects were not uploaded: {}", finished.complaint()) })
}

/// Has LFS install its own hooks, once meshctl's no longer upload for it.
pub(super) fn hand_back(repo: &Repo) -> Result<()> {
    if needs_a_hook(repo)? {
        let updated = repo.git_as_user("lfs").arg("update").finish()?;
        if !updated.status.success() {
            tracing::warn!(cause = %updated.complaint(), "no hook uploads LFS objects now; run `git lfs update`");
        }
    }
    Ok(())
}

fn needs_a_hook(repo: &Repo) -> Result<bool> {
    let filters = repo.git("config").args(["--get-regexp", r"^filter\.lfs\.(process|clean)$"]).answer()?;
    Ok(filters.is_some() && has_objects(repo)? && !has_own_hook(repo)?)
}

fn has_objects(repo: &Repo) -> Result<bool> {
    let storage = repo.git("config").args(["--type=path", "lfs.storage"]).answer()?;
    let objects = repo.common_dir().join(storage.as_deref().unwrap_or("lfs")).join("objects");
    Ok(objects.read_dir().is_ok_and(|mut entries| entries.next().is_some()))
}

/// Whether the hook that git runs, or the one that ours stands in for, calls LFS.
fn has_own_hook(repo: &Repo) -> Result<bool> {
    let usual = in_place::folder(repo);
    let configured = hooks_paths(repo)?;
    let hooks = match &configured[..] {
        [] => vec![usual.join("pre-push"), in_place::saved(&usual, "pre-push")],
        [only] if *only == super::overlay::folder(repo) => vec![only.join("pre-push"), usual.join("pre-push")],
        [.., last] => vec![repo.root().join(last).join("pre-push")],
    };
    let calls_lfs = |text: String| text.lines().any(|line| !line.starts_with('#') && line.contains("lfs pre-push"));
    Ok(hooks.iter().any(|hook| super::script::is_executable(hook) && input::read_text(hook).is_ok_and(calls_lfs)))
}
