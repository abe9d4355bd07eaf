//! Merging the base into a task's worktree for a worker that may not run git, and judging whether it has resolved that.

use std::collections::BTreeSet;
use std::iter::repeat;
use std::path::PathBuf;
use std::time::SystemTime;

use crate::git::{fields, text};
use crate::{GitError, Oid, Repo, Result, file};

/// In the worktree's git folder: both sides of the merge and then the files in conflict, each ended by a zero byte.
///
/// Git's own record goes when a worker stages or commits the files, even with their markers.
const CONFLICT_FILE: &str = "meshctl-conflict";

const MARKER: &str = "^(<{7}|>{7}) ";

struct Conflict {
    sides: [Oid; 2],
    files: BTreeSet<String>,
    /// When git had written the files.
    began: SystemTime,
}

impl Repo {
    /// Merges `commit` into this worktree. Returns the files that conflict, which are left with their markers.
    pub fn merge_in(&self, commit: Oid, name: &str) -> Result<Vec<String>> {
        let ours = self.head()?;
        let flags =
            ["--quiet", "--ff", "--no-edit", "--no-squash", "--commit", "--no-autostash", "--no-overwrite-ignore"];
        let git = self.git_in_scratch("merge").args(flags).args(["--message", &format!("Merge {name}")]);
        let finished = git.arg(commit.to_string()).finish()?;
        if finished.status.success() {
            return Ok(Vec::new());
        }

        let files = self.unmerged_files()?;
        if files.is_empty() {
            return Err(finished.error());
        }
        self.note_conflict([ours, commit], &files)?;
        Ok(files)
    }

    /// The files that a merge of `base` or of anything else has left with markers, or that have none and are untouched.
    ///
    /// The second kind are binary files, and those that one side deleted. Committing them would pick a side unasked.
    pub fn unresolved_files(&self, base: Oid) -> Result<Vec<String>> {
        let unmerged = self.unmerged_files()?;
        // The worker began this itself, perhaps with `git stash pop`, which has no other side.
        if !unmerged.is_empty() && self.conflict()?.is_none() {
            let head = self.head()?;
            self.note_conflict([head, self.resolve("MERGE_HEAD")?.unwrap_or(head)], &unmerged)?;
        }
        let conflict = self.conflict()?;

        let before = self.before_first_merge(base)?.or(conflict.as_ref().map(|conflict| conflict.sides[0]));
        let mut unresolved = before.map(|before| self.marked_since(before, base)).transpose()?.unwrap_or_default();
        for (path, Conflict { sides, began, .. }) in conflict.iter().flat_map(|all| all.files.iter().zip(repeat(all))) {
            let written = self.root().join(path).symlink_metadata().and_then(|file| file.modified());
            let is_untouched = unmerged.contains(path) && written.is_ok_and(|time| time <= *began);
            // A line that one side already has is the file's own text.
            let [ours, theirs] = [self.new_markers(sides[0], path)?, self.new_markers(sides[1], path)?];
            if is_untouched || !ours.is_disjoint(&theirs) {
                unresolved.insert(path.clone());
            }
        }
        Ok(unresolved.into_iter().collect())
    }

    /// Where this branch stood before the first merge that `base` lacks.
    fn before_first_merge(&self, base: Oid) -> Result<Option<Oid>> {
        let git = self.git("rev-list").args(["--merges", "--first-parent", "--parents", "HEAD", &format!("^{base}")]);
        Ok(text(&git.output()?).lines().last().and_then(|merge| Oid::from_hex(merge.split(' ').nth(1)?)))
    }

    /// The files with opening or closing markers that neither `ours` nor `base` has.
    ///
    /// Unlike `git diff --check`, this sees files that have been renamed, and those that are marked as binary.
    fn marked_since(&self, ours: Oid, base: Oid) -> Result<BTreeSet<String>> {
        let sandbox = self.stage_in_sandbox()?;
        let differing = |commit: Oid| {
            let flags = ["--cached", "--text", "--find-renames", "--name-only", "-z", "-G", MARKER];
            let names = sandbox.git("diff-index").args(flags).args([&commit.to_string(), "--"]).output()?;
            Ok::<BTreeSet<_>, GitError>(fields(&names).collect())
        };

        let mut marked = BTreeSet::new();
        for path in differing(ours)?.intersection(&differing(base)?) {
            // They may differ because such lines were removed.
            let grep = sandbox.git("grep").args(["--cached", "--text", "--quiet", "--extended-regexp", MARKER]);
            marked.extend(grep.args(["--", &format!(":(literal){path}")]).answer()?.map(|_| path.clone()));
        }
        Ok(marked)
    }

    /// The lines of the file on disk that git takes for conflict markers, and that it does not have in `commit`.
    fn new_markers(&self, commit: Oid, path: &str) -> Result<BTreeSet<String>> {
        let git = self.git("diff-index").args(["--check", "--no-color", &commit.to_string()]);
        let finished = git.args(["--", &format!(":(literal){path}")]).finish()?;
        // It exits with 2 if it has found something.
        if !matches!(finished.status.code(), Some(0 | 2)) {
            return Err(finished.error());
        }
        let report = text(&finished.stdout);
        Ok(report.lines().filter(|line| line.ends_with(": leftover conflict marker")).map(str::to_owned).collect())
    }

    fn unmerged_files(&self) -> Result<Vec<String>> {
        let listing = self.git("ls-files").args(["--unmerged", "-z"]).output()?;
        let paths = fields(&listing).filter_map(|entry| Some(entry.split_once('\t')?.1.to_owned()));
        Ok(paths.collect::<BTreeSet<_>>().into_iter().collect())
    }

    pub(super) fn conflicted_files(&self) -> Result<BTreeSet<String>> {
        Ok(self.conflict()?.map(|conflict| conflict.files).unwrap_or_default())
    }

    pub(super) fn forget_conflict(&self) -> Result<()> {
        file::remove(&self.conflict_file())
    }

    fn conflict_file(&self) -> PathBuf {
        self.git_dir().join(CONFLICT_FILE)
    }

    fn note_conflict(&self, sides: [Oid; 2], files: &[String]) -> Result<()> {
        let words: Vec<String> = sides.iter().map(Oid::to_string).chain(files.iter().cloned()).collect();
        file::replace_bytes(&self.conflict_file(), &super::committing::nul_terminated(&words), 0o644)
    }

    fn conflict(&self) -> Result<Option<Conflict>> {
        let path = self.conflict_file();
        let bytes = match std::fs::read(&path) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(None),
            read => read.map_err(GitError::reading(&path))?,
        };
        let mut words = fields(&bytes);
        let mut side = || words.next().and_then(Oid::from_hex).ok_or_else(|| GitError::garbled("merge"));
        let sides = [side()?, side()?];

        // Git writes MERGE_HEAD last. Without it, every file counts as touched.
        let began = self.git_dir().join("MERGE_HEAD").metadata().and_then(|file| file.modified());
        Ok(Some(Conflict { sides, files: words.collect(), began: began.unwrap_or(SystemTime::UNIX_EPOCH) }))
    }
}
