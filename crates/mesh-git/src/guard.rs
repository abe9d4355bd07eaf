//! The paths that a commit or a push would change, leaving out what came from the base.

use std::collections::BTreeSet;

use mesh_core::target::Target;
use mesh_core::text::{clip, printable};

use crate::git::fields;
use crate::{Base, GitError, Oid, Repo, Result};

const NAMES_ONLY: [&str; 4] = ["-z", "--name-only", "--no-renames", "--ignore-submodules=none"];

/// What a push would publish.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Push {
    pub paths: Vec<Target>,
    /// The new tip of each branch, as a revision for `number check`: the local branch's name where it has one.
    pub heads: Vec<String>,
}

/// The files that committing now would change. Inside a hook, it reads the index that git is about to commit.
pub fn staged_paths(repo: &Repo) -> Result<Vec<Target>> {
    Ok(targets(staged(repo)?))
}

pub(crate) fn staged(repo: &Repo) -> Result<BTreeSet<String>> {
    let Some(head) = repo.resolve("HEAD")? else {
        return Ok(fields(&repo.git_on_pending_index("ls-files").arg("-z").output()?).collect());
    };
    let mut paths = staged_against(repo, head)?;
    if let Some(merge) = repo.open_merge()? {
        let base = known_base(repo)?;
        for merged in merge.heads {
            let Some(from_base) = base.as_ref().map_or(Ok(Some(merged)), |base| fork_point(repo, merged, base))? else {
                continue;
            };
            // If HEAD has that commit already, the merge brings nothing from the base.
            if !repo.is_ancestor(from_base, head)? {
                let differing = staged_against(repo, from_base)?;
                paths.retain(|path| differing.contains(path));
            }
        }
    }
    Ok(paths)
}

fn staged_against(repo: &Repo, commit: Oid) -> Result<BTreeSet<String>> {
    let git = repo.git_on_pending_index("diff-index").args(["--cached", "--ita-invisible-in-index"]).args(NAMES_ONLY);
    Ok(fields(&git.args([&commit.to_string(), "--"]).output()?).collect())
}

fn fork_point(repo: &Repo, commit: Oid, base: &Base) -> Result<Option<Oid>> {
    Ok(repo.git("merge-base").args([commit.to_string(), base.commit.to_string()]).answer()?.and_then(Oid::from_hex))
}

/// The files that the commits in `A..B` change. Commits of the base are left out, unless B itself is on the base.
pub fn range_paths(repo: &Repo, range: &str) -> Result<Vec<Target>> {
    let ends = range.split_once("...").or_else(|| range.split_once(".."));
    let (from, to) = ends.ok_or_else(|| GitError::BadRange(range.to_owned()))?;
    let resolve = |end: &str| {
        repo.resolve(if end.is_empty() { "HEAD" } else { end })?
            .ok_or_else(|| GitError::UnknownRevision(end.to_owned()))
    };
    let from = resolve(from)?;
    let to = resolve(to)?;
    let mut revisions = format!("{to}\n^{from}\n");
    if let Some(base) = known_base(repo)?
        && !repo.is_ancestor(to, base.commit)?
    {
        revisions += &format!("^{}\n", base.commit);
    }
    changed_by(repo, &revisions, &[])
}

/// What a push would publish, given the lines that git writes to a pre-push hook.
pub fn push_paths(repo: &Repo, hook_input: &str) -> Result<Push> {
    let lines = hook_input.lines().filter(|line| !line.trim().is_empty());
    let mut updates = lines.map(Update::parse).collect::<Result<Vec<_>>>()?;
    updates.retain(|update| !update.new.is_null() && !update.remote_ref.starts_with("refs/notes/"));
    if updates.is_empty() {
        return Ok(Push::default());
    }
    let old = updates.iter().filter(|update| !update.old.is_null()).map(|update| format!("^{}\n", update.old));
    let mut revisions: String = updates.iter().map(|update| format!("{}\n", update.new)).chain(old).collect();
    let is_pushed = |base: &Base| {
        let local = base.full_name.as_deref().filter(|name| name.starts_with("refs/heads/"));
        updates.iter().any(|update| local == Some(update.local_ref) || local == Some(update.remote_ref))
    };
    let base = known_base(repo)?.filter(|base| !is_pushed(base));
    let mut flags: &[&str] = &[];
    match base {
        Some(base) => revisions += &format!("^{}\n", base.commit),
        None if updates.iter().any(|update| update.old.is_null()) => flags = &["--not", "--remotes"],
        None => {}
    }
    let branches = updates.iter().filter(|update| update.remote_ref.starts_with("refs/heads/"));
    Ok(Push { paths: changed_by(repo, &revisions, flags)?, heads: branches.map(Update::revision).collect() })
}

/// One line of a pre-push hook's input.
struct Update<'a> {
    local_ref: &'a str,
    new: Oid,
    remote_ref: &'a str,
    old: Oid,
}

impl<'a> Update<'a> {
    fn parse(line: &'a str) -> Result<Self> {
        // From the right, since the first field is as the user typed it and may hold spaces.
        let mut words = line.trim_end().rsplitn(4, ' ');
        let mut read = || {
            let old = Oid::from_hex(words.next()?)?;
            let remote_ref = words.next()?;
            Some(Self { old, remote_ref, new: Oid::from_hex(words.next()?)?, local_ref: words.next()? })
        };
        read().ok_or_else(|| GitError::BadPushLine(printable(&clip(line, 120)).into_owned()))
    }

    fn revision(&self) -> String {
        let is_named = self.local_ref == "HEAD" || self.local_ref.starts_with("refs/heads/");
        if is_named { self.local_ref.to_owned() } else { self.new.to_string() }
    }
}

/// A merge counts only for files that differ from all its parents.
fn changed_by(repo: &Repo, revisions: &str, flags: &[&str]) -> Result<Vec<Target>> {
    // A forced push may replace a commit that this clone never fetched.
    let commits =
        repo.git("rev-list").args(["--ignore-missing", "--stdin"]).args(flags).output_for(revisions.as_bytes())?;
    let git = repo.git("diff-tree").args(["--stdin", "-r", "-c", "--root", "--no-commit-id"]).args(NAMES_ONLY);
    Ok(targets(fields(&git.output_for(&commits)?).collect()))
}

/// With no base, nothing is left out, so the guard checks more rather than less.
fn known_base(repo: &Repo) -> Result<Option<Base>> {
    match repo.base(None) {
        Err(GitError::NoBase | GitError::UnknownBase(_) | GitError::NoCommits) => Ok(None),
        base => base.map(Some),
    }
}

fn targets(paths: BTreeSet<String>) -> Vec<Target> {
    paths.iter().map(|path| Target::file(path)).collect()
}
