//! Installing meshctl's git hooks beside whatever hooks a repository has.
//!
//! There are two layouts. `in_place` writes into `.git/hooks` and moves an existing hook aside. Where that would touch
//! files that are not this clone's alone, or break a hook that reads its own name, `overlay` leaves them all untouched.

mod first_release;
mod in_place;
mod lefthook;
mod lfs;
mod overlay;
mod script;
mod user_lines;

use std::fmt;
use std::fs;
use std::path::{Path, PathBuf};

use serde::Serialize;

pub use self::lfs::upload_lfs_objects;
use self::user_lines::UserLines;
use mesh_os::input;

use crate::merge_state::NOTE_FILE;
use crate::{GitError, Repo, Result, file, worktrees};

/// One change, as `--dry-run` shows it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(tag = "action", rename_all = "snake_case")]
pub enum Step {
    Write {
        path: PathBuf,
        #[serde(skip)]
        content: String,
    },
    Move {
        from: PathBuf,
        to: PathBuf,
    },
    Delete {
        path: PathBuf,
    },
    /// In the clone's own git config.
    SetConfig {
        key: String,
        value: String,
    },
    RemoveConfig {
        section: String,
    },
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct HookStatus {
    /// Whether git runs all of meshctl's hooks, in a form that guards.
    pub installed: bool,
    /// The hooks that git does not run meshctl from.
    pub missing: Vec<&'static str>,
    /// The folder from which git runs hooks.
    pub folder: PathBuf,
}

pub fn status(repo: &Repo) -> Result<HookStatus> {
    let folder = repo.root().join(hooks_paths(repo)?.pop().unwrap_or_else(|| in_place::folder(repo)));
    let missing: Vec<_> =
        script::OURS.into_iter().filter(|hook| in_place::installed_at(&folder, hook).is_none()).collect();
    let installed = missing.is_empty() && install(repo, true)?.iter().all(Step::is_optional);
    Ok(HookStatus { installed, missing, folder })
}

/// Whether `hook` lies in meshctl's own folder, from which git runs nothing once meshctl's hooks are removed.
pub fn is_in_own_folder(hook: &Path) -> bool {
    hook.parent().is_some_and(|folder| folder.ends_with(overlay::FOLDER))
}

/// Files that hold some text for as long as the installed hooks are in effect.
pub fn marks(repo: &Repo) -> Result<Vec<(PathBuf, &'static str)>> {
    let folder = status(repo)?.folder;
    let scripts = ["pre-commit", "pre-push"].into_iter().filter_map(|hook| in_place::installed_at(&folder, hook));
    let setting = (folder == overlay::folder(repo)).then(|| (repo.common_dir().join("config"), "meshctl"));
    Ok(scripts.map(|script| (script, "meshctl git-hook")).chain(setting).collect())
}

/// Whether the hook that was installed as `script` still runs, though the pre-commit framework may have moved it.
pub fn still_runs(script: &Path) -> bool {
    let place = script.parent().zip(script.file_stem().and_then(|name| name.to_str()));
    place.is_some_and(|(folder, hook)| in_place::installed_at(folder, hook).is_some())
}

/// Installs the hooks for every worktree of the clone. Returns the steps, which are none if all is in place.
pub fn install(repo: &Repo, dry_run: bool) -> Result<Vec<Step>> {
    let configured = hooks_paths(repo)?;
    let restored = restore(repo, dry_run)?;
    // The other steps depend on how those leave the files.
    if dry_run && !restored.is_empty() {
        return Ok(restored);
    }
    let steps = if configured.is_empty() && in_place::is_possible(repo) {
        [overlay::removal(repo)?, in_place::installation(repo)?].concat()
    } else {
        [in_place::removal(repo)?, overlay::installation(repo, &configured)?].concat()
    };
    if !dry_run {
        steps.iter().try_for_each(|step| step.apply(repo))?;
        if hooks_paths(repo)?.last().is_some_and(|effective| *effective != overlay::folder(repo)) {
            remove(repo, false)?;
            return Err(GitError::HooksOverridden);
        }
    }
    Ok([restored, steps].concat())
}

/// Puts back the hooks that lefthook has pushed aside, and keeps lefthook's running.
pub fn restore(repo: &Repo, dry_run: bool) -> Result<Vec<Step>> {
    let steps = lefthook::restoration(repo, &hooks_paths(repo)?);
    if !dry_run {
        steps.iter().try_for_each(|step| step.apply(repo))?;
    }
    Ok(steps)
}

/// Removes the hooks and restores what was there. A `Write` step keeps the lines that a user added to one.
pub fn remove(repo: &Repo, dry_run: bool) -> Result<Vec<Step>> {
    // Otherwise lefthook's newest scripts would stay in a folder from which git runs nothing.
    let restored = restore(repo, dry_run)?;
    let notes =
        worktrees(repo)?.into_iter().map(|worktree| worktree.git_dir.join(NOTE_FILE)).filter(|note| note.exists());
    let steps =
        [in_place::removal(repo)?, overlay::removal(repo)?, notes.map(|path| Step::Delete { path }).collect()].concat();
    if !dry_run && !steps.is_empty() {
        steps.iter().try_for_each(|step| step.apply(repo))?;
        lfs::hand_back(repo)?;
    }
    Ok([restored, steps].concat())
}

/// Every value of `core.hooksPath`; the last is in effect.
fn hooks_paths(repo: &Repo) -> Result<Vec<PathBuf>> {
    let values = repo.git_as_user("config").args(["--type=path", "--get-all", "core.hooksPath"]).answer()?;
    Ok(values.iter().flat_map(|values| values.lines()).map(PathBuf::from).collect())
}

impl Step {
    /// `None` if the file is already so.
    fn write(path: PathBuf, content: String) -> Option<Self> {
        let is_current = script::is_executable(&path) && input::read_text(&path).is_ok_and(|old| old == content);
        (!is_current).then_some(Self::Write { path, content })
    }

    /// Whether it only renews an earlier release's hook, which guards just as well until lines are added to it.
    fn is_optional(&self) -> bool {
        let Self::Write { path, .. } = self else { return false };
        let hook = path.file_stem().unwrap_or_default().to_string_lossy();
        script::is_executable(path) && UserLines::of(path, &hook).is_ok_and(|lines| lines.is_empty())
    }

    fn apply(&self, repo: &Repo) -> Result<()> {
        let config = |args: &[&str]| repo.git_as_user("config").arg("--local").args(args).output().map(drop);
        match self {
            Self::Write { path, content } => {
                file::replace(path, content, 0o755)?;
                fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o755))
                    .map_err(GitError::writing(path))
            }
            Self::Move { from, to } => fs::rename(from, to).map_err(GitError::writing(to)),
            Self::Delete { path } if path.is_dir() => fs::remove_dir(path).map_err(GitError::writing(path)),
            Self::Delete { path } => fs::remove_file(path).map_err(GitError::writing(path)),
            Self::SetConfig { key, value } => config(&["--add", key, value]),
            // The user may have included other files there. Git drops the section once it is empty.
            Self::RemoveConfig { section } => {
                config(&["--fixed-value", "--unset-all", &format!("{section}.path"), overlay::INCLUDED])
            }
        }
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Write { path, .. } => write!(f, "write {}", path.display()),
            Self::Move { from, to } => write!(f, "move {} to {}", from.display(), to.display()),
            Self::Delete { path } => write!(f, "delete {}", path.display()),
            Self::SetConfig { key, value } => write!(f, "set {key} = {value} in this clone's git config"),
            Self::RemoveConfig { section } => write!(f, "remove {section} from this clone's git config"),
        }
    }
}
