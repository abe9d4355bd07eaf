//! Hooks in a folder of our own, each of which runs the hook that git would otherwise have run.
//!
//! An included config file points git there. The user's own `core.hooksPath` stays as it is, so tools that set it
//! again, as husky does on every install, do not displace ours. The include applies only while the clone stays where
//! it is: a moved clone falls back to its own hooks rather than to none.

use std::path::{Path, PathBuf};

use mesh_os::input;

use super::user_lines::{self, UserLines};
use super::{Step, in_place, script};
use crate::{GitError, Repo, Result};

pub(super) const FOLDER: &str = "meshctl-hooks";
pub(super) const INCLUDED: &str = "meshctl-hooks/config";

pub(super) const ALWAYS_FORWARDED: [&str; 16] = [
    "applypatch-msg",
    "commit-msg",
    "post-applypatch",
    "post-checkout",
    "post-commit",
    "post-merge",
    "post-receive",
    "post-rewrite",
    "post-update",
    "pre-applypatch",
    "pre-auto-gc",
    "pre-merge-commit",
    "pre-rebase",
    "pre-receive",
    "prepare-commit-msg",
    "update",
];

/// Forwarded only where they exist, since their mere presence slows git or changes what it does.
const SOMETIMES_FORWARDED: [&str; 8] = [
    "p4-changelist",
    "p4-post-changelist",
    "p4-pre-submit",
    "p4-prepare-changelist",
    "post-index-change",
    "proc-receive",
    "push-to-checkout",
    "sendemail-validate",
];

pub(super) fn folder(repo: &Repo) -> PathBuf {
    repo.common_dir().join(FOLDER)
}

/// `configured` holds every value of `core.hooksPath`.
pub(super) fn installation(repo: &Repo, configured: &[PathBuf]) -> Result<Vec<Step>> {
    let folder = folder(repo);
    let theirs = configured.iter().rfind(|path| **path != folder);
    let theirs = theirs.map_or_else(|| in_place::folder(repo), |path| repo.root().join(path));
    let present = SOMETIMES_FORWARDED.into_iter().filter(|hook| theirs.join(hook).exists());
    let hooks = script::OURS.into_iter().chain(ALWAYS_FORWARDED).chain(present);
    let mut steps = Vec::new();
    for hook in hooks {
        steps.extend(installation_of(&folder.join(hook), hook, &theirs)?);
    }

    require_unedited_config(repo)?;
    let quoted = escape(&folder.to_string_lossy(), &['\\', '"']).replace('\n', "\\n");
    steps.extend(Step::write(repo.common_dir().join(INCLUDED), format!("[core]\n\thooksPath = \"{quoted}\"\n")));

    // One condition matches the root checkout's git folder, the other those of linked worktrees.
    let git_dir = escape(&repo.common_dir().to_string_lossy(), &['\\', '*', '?', '[']);
    let wanted = [format!("includeif.gitdir:{git_dir}"), format!("includeif.gitdir:{git_dir}/worktrees/")];
    let existing = including_sections(repo)?;
    if existing != wanted {
        steps.extend(existing.into_iter().map(remove_section));
        steps.extend(
            wanted.map(|section| Step::SetConfig { key: format!("{section}.path"), value: INCLUDED.to_owned() }),
        );
    }
    Ok(steps)
}

fn installation_of(path: &Path, hook: &str, usual_folder: &Path) -> Result<Option<Step>> {
    if script::is_ours(path) {
        return user_lines::refresh(path, hook, &find_previous(hook));
    }

    // Tools such as git-lfs and lefthook install wherever `core.hooksPath` points, which is here.
    let foreign = || GitError::ForeignHook { path: path.to_owned(), usual_folder: usual_folder.to_owned() };
    let exists = path.symlink_metadata().is_ok();
    let lines = if exists { UserLines::of_foreign(path).ok_or_else(foreign)? } else { UserLines::none() };
    Ok(Step::write(path.to_owned(), lines.around(&script::our_part(hook, &find_previous(hook)))))
}

pub(super) fn removal(repo: &Repo) -> Result<Vec<Step>> {
    require_unedited_config(repo)?;
    let mut steps: Vec<Step> = including_sections(repo)?.into_iter().map(remove_section).collect();
    let mut files: Vec<PathBuf> =
        folder(repo).read_dir().into_iter().flatten().flatten().map(|file| file.path()).collect();
    files.sort();

    let mut is_emptied = folder(repo).is_dir();
    for path in files {
        let step = removal_of(path)?;
        is_emptied &= matches!(step, Some(Step::Delete { .. }));
        steps.extend(step);
    }
    steps.extend(is_emptied.then(|| Step::Delete { path: folder(repo) }));
    Ok(steps)
}

fn removal_of(path: PathBuf) -> Result<Option<Step>> {
    if path.ends_with(INCLUDED) {
        return Ok(Some(Step::Delete { path }));
    }
    // Another tool may have installed a hook of its own here.
    if !script::is_ours(&path) {
        return Ok(None);
    }

    // Such a tool may also have renamed ours, as to `pre-push.old`.
    let lines = UserLines::of(&path, &path.file_stem().unwrap_or_default().to_string_lossy())?;
    Ok(Some(if lines.is_empty() { Step::Delete { path } } else { Step::Write { path, content: lines.around("") } }))
}

/// Fails if the included file sets anything but `core.hooksPath`.
fn require_unedited_config(repo: &Repo) -> Result<()> {
    let path = repo.common_dir().join(INCLUDED);
    if !path.exists() {
        return Ok(());
    }
    let text = input::read_text(&path).map_err(GitError::reading(&path))?;
    match text.lines().collect::<Vec<_>>()[..] {
        ["[core]", setting] if setting.starts_with("\thooksPath = ") => Ok(()),
        _ => Err(GitError::EditedHook(path)),
    }
}

/// Shell code that sets `previous`. It looks the other folder up on each run, to follow changes to `core.hooksPath`.
pub(super) fn find_previous(hook: &str) -> String {
    format!(
        "hooks=$(git config --type=path --get-all core.hooksPath | grep -v '/{FOLDER}$' | tail -n 1)\n\
         previous=\"${{hooks:-${{0%/*/*}}/hooks}}/{hook}\"\n"
    )
}

fn including_sections(repo: &Repo) -> Result<Vec<String>> {
    let git = repo.git("config").args(["--local", "--name-only", "--get-regexp", r"^includeif\..*\.path$"]);
    let keys = git.arg(format!("^{INCLUDED}$")).answer()?.unwrap_or_default();
    Ok(keys.lines().filter_map(|key| key.strip_suffix(".path")).map(str::to_owned).collect())
}

fn remove_section(section: String) -> Step {
    Step::RemoveConfig { section }
}

fn escape(text: &str, special: &[char]) -> String {
    text.chars().flat_map(|c| special.contains(&c).then_some('\\').into_iter().chain([c])).collect()
}
