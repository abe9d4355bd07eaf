//! Telling meshctl's part of a hook from the lines that a user put around it.

use std::path::Path;

use mesh_os::input;

use super::script::{self, SHEBANG};
use super::{Step, first_release, in_place, overlay};
use crate::{GitError, Result};

/// All of a hook but meshctl's part.
pub(super) struct UserLines {
    before: String,
    after: String,
}

impl UserLines {
    pub fn none() -> Self {
        Self { before: SHEBANG.to_owned(), after: String::new() }
    }

    /// Those of a hook that meshctl wrote. Fails if its own part was edited, since the two cannot be told apart then.
    pub fn of(path: &Path, hook: &str) -> Result<Self> {
        let edited = || GitError::EditedHook(path.to_owned());
        let text =
            String::from_utf8(input::read_bytes(path).map_err(GitError::reading(path))?).map_err(|_| edited())?;

        for find_previous in [in_place::find_previous(hook), overlay::find_previous(hook)] {
            for ours in [script::our_part(hook, &find_previous), first_release::our_part(hook, &find_previous)] {
                if let Some((before, after)) = text.split_once(&ours) {
                    return Ok(Self { before: before.to_owned(), after: after.to_owned() });
                }
            }
        }
        Err(edited())
    }

    /// The whole of another tool's hook, if meshctl's part can go at its top.
    pub fn of_foreign(path: &Path) -> Option<Self> {
        let text = input::read_text(path).ok().filter(|_| !path.is_symlink())?;
        Some(Self { after: text.strip_prefix(SHEBANG)?.to_owned(), ..Self::none() })
    }

    pub fn is_empty(&self) -> bool {
        self.before == SHEBANG && self.after.trim().is_empty()
    }

    /// The hook with `middle` in the place of meshctl's part.
    pub fn around(&self, middle: &str) -> String {
        [&self.before, middle, &self.after].concat()
    }
}

/// The step, if any, that brings meshctl's part of the hook at `path` up to date.
pub(super) fn refresh(path: &Path, hook: &str, find_previous: &str) -> Result<Option<Step>> {
    match UserLines::of(path, hook) {
        Ok(lines) => Ok(Step::write(path.to_owned(), lines.around(&script::our_part(hook, find_previous)))),
        Err(GitError::EditedHook(_)) if still_works(path, hook) => Ok(None),
        Err(error) => Err(error),
    }
}

/// Whether an edited hook still calls meshctl, where it should.
fn still_works(path: &Path, hook: &str) -> bool {
    let calls_meshctl =
        input::read_bytes(path).is_ok_and(|text| String::from_utf8_lossy(&text).contains("meshctl git-hook"));
    !script::OURS.contains(&hook) || (calls_meshctl && script::is_executable(path))
}
