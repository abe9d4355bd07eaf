//! Merging two commits without a worktree, with the user's merge drivers and the project's `union` files.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use super::Recipe;
use crate::git::{Git, fields, take_until, text};
use crate::{GitError, Oid, Repo, Result, version};

/// Before this version, `merge-tree` crashes when it is told where to read attributes.
const ATTRIBUTES_FROM_A_COMMIT: (u32, u32) = (2, 43);

pub(super) enum TreeMerge {
    Clean {
        tree: Oid,
        /// Generated files that were in conflict. The tree has our side of them.
        to_regenerate: Vec<String>,
    },
    Conflict {
        files: Vec<String>,
    },
}

#[derive(Clone)]
struct Version {
    mode: String,
    blob: Oid,
}

/// One path in conflict. A side that lacks the file is `None`.
#[derive(Default)]
struct Sides {
    ancestor: Option<Version>,
    ours: Option<Version>,
    theirs: Option<Version>,
}

pub(super) struct Merger<'a> {
    pub repo: &'a Repo,
    pub recipe: Recipe<'a>,
    pub branch: &'a str,
}

impl Merger<'_> {
    pub fn merge(&self, ours: Oid, theirs: Oid) -> Result<TreeMerge> {
        let (tree, conflicts) = self.merge_tree(ours, theirs)?;
        if conflicts.is_empty() {
            return Ok(TreeMerge::Clean { tree, to_regenerate: Vec::new() });
        }

        let folder = tempfile::tempdir().map_err(GitError::writing(&std::env::temp_dir()))?;
        let mut resolved = Vec::new();
        let mut to_regenerate = Vec::new();
        let mut files = Vec::new();
        for (path, sides) in conflicts {
            let name = text(&path);
            if self.recipe.regenerates(&name) {
                resolved.push((path, sides.ours));
                to_regenerate.push(name);
            } else if self.recipe.is_union(&name)
                && self.is_stored_as_text(&name, ours)?
                && let Some(version) = self.union(&sides, folder.path())?
            {
                resolved.push((path, Some(version)));
            } else {
                files.push(name);
            }
        }

        if !files.is_empty() {
            files.extend(to_regenerate);
            files.sort();
            return Ok(TreeMerge::Conflict { files });
        }
        Ok(TreeMerge::Clean { tree: self.replace(tree, resolved, folder.path())?, to_regenerate })
    }

    /// Otherwise git would take the attributes, and so the merge drivers, from whatever is checked out.
    fn with_attributes_of(&self, commit: Oid, name: &'static str) -> Git {
        let git = self.repo.git_in_scratch(name);
        match version::is_at_least(ATTRIBUTES_FROM_A_COMMIT) {
            true => git.env("GIT_ATTR_SOURCE", commit.to_string()),
            false => git,
        }
    }

    /// False for a file that is marked as binary, or goes through a filter. The lines of an LFS pointer must not be mixed.
    fn is_stored_as_text(&self, path: &str, commit: Oid) -> Result<bool> {
        let listing =
            self.with_attributes_of(commit, "check-attr").args(["-z", "filter", "merge", "--", path]).output()?;
        let words: Vec<String> = fields(&listing).collect();
        Ok(
            matches!(&words[..], [_, _, filter, _, _, merge] if ["unspecified", "unset"].contains(&filter.as_str()) && merge != "unset"),
        )
    }

    fn merge_tree(&self, ours: Oid, theirs: Oid) -> Result<(Oid, BTreeMap<Vec<u8>, Sides>)> {
        let git = self.with_attributes_of(ours, "merge-tree").args(["--write-tree", "-z", "--no-messages"]);
        let finished = git.args([ours.to_string(), theirs.to_string()]).finish()?;
        let failed = |message| GitError::Merge { branch: self.branch.to_owned(), message };

        let mut rest = finished.stdout.as_slice();
        let tree = take_until(&mut rest, 0).and_then(Oid::from_hex).ok_or_else(|| failed(finished.complaint()))?;
        let mut conflicts = BTreeMap::new();
        while let Some(entry) = take_until(&mut rest, 0).filter(|entry| !entry.is_empty()) {
            add_conflict(entry, &mut conflicts).ok_or_else(|| GitError::garbled("merge-tree"))?;
        }
        if conflicts.is_empty() && !finished.status.success() {
            return Err(failed("it conflicts in no one file, as when a folder was renamed two ways".to_owned()));
        }
        Ok((tree, conflicts))
    }

    /// Both sides' lines. `None` unless both sides are plain text files.
    fn union(&self, sides: &Sides, folder: &Path) -> Result<Option<Version>> {
        let (Some(ours), Some(theirs)) = (&sides.ours, &sides.theirs) else { return Ok(None) };
        if ![ours, theirs].iter().all(|side| side.mode.starts_with("100")) {
            return Ok(None);
        }

        let mut git = self.repo.git("merge-file").args(["--union", "--stdout"]);
        for (name, side) in [("ours", &sides.ours), ("ancestor", &sides.ancestor), ("theirs", &sides.theirs)] {
            let read = |side: &Version| self.repo.git_in_scratch("cat-file").arg("blob").arg(side.blob.to_string());
            let content = side.as_ref().map(|side| read(side).output()).transpose()?;
            let file = folder.join(name);
            fs::write(&file, content.unwrap_or_default()).map_err(GitError::writing(&file))?;
            git = git.arg(file);
        }
        let merged = git.finish()?;
        if !merged.status.success() {
            return Ok(None);
        }

        let store = self.repo.git("hash-object").args(["-w", "--no-filters", "--stdin"]);
        let blob = store.id_for(&merged.stdout)?;
        let we_kept_the_mode = sides.ancestor.as_ref().is_some_and(|ancestor| ancestor.mode == ours.mode);
        Ok(Some(Version { mode: if we_kept_the_mode { &theirs.mode } else { &ours.mode }.clone(), blob }))
    }

    /// `tree`, with these files replaced or removed.
    fn replace(&self, tree: Oid, files: Vec<(Vec<u8>, Option<Version>)>, folder: &Path) -> Result<Oid> {
        let mut input = Vec::new();
        for (path, version) in files {
            // Mode 0 removes the path, whatever the id.
            let Version { mode, blob } = version.unwrap_or(Version { mode: "0".to_owned(), blob: tree });
            input.extend([format!("{mode} {blob}\t").as_bytes(), &path, b"\0"].concat());
        }

        let git = |name| self.repo.git(name).env("GIT_INDEX_FILE", folder.join("index"));
        git("read-tree").args(["--no-sparse-checkout", "--no-recurse-submodules", &tree.to_string()]).output()?;
        git("update-index").args(["-z", "--index-info"]).output_for(&input)?;
        git("write-tree").arg("--missing-ok").id()
    }
}

/// Reads one `MODE ID STAGE<tab>PATH`.
fn add_conflict(mut entry: &[u8], conflicts: &mut BTreeMap<Vec<u8>, Sides>) -> Option<()> {
    let mode = text(take_until(&mut entry, b' ')?);
    let blob = Oid::from_hex(take_until(&mut entry, b' ')?)?;
    let stage = take_until(&mut entry, b'\t')?;
    let sides = conflicts.entry(entry.to_vec()).or_default();
    let side = match stage {
        b"1" => &mut sides.ancestor,
        b"2" => &mut sides.ours,
        _ => &mut sides.theirs,
    };
    *side = Some(Version { mode, blob });
    Some(())
}
