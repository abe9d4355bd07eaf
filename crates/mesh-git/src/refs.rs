//! Refs, and the choice of the base.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::git::{literal_pathspec, text};
use crate::{Config, GitError, Oid, Repo, Result};

/// The branch on which work lands.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Base {
    /// In git's short form, such as `origin/main`.
    pub name: String,
    pub commit: Oid,
    /// The full name, unless the base was given as a commit.
    #[serde(skip)]
    pub full_name: Option<String>,
}

/// Every ref at one moment, by full name, with tags peeled.
pub(crate) struct Refs(BTreeMap<String, Oid>);

impl Repo {
    /// The base: `chosen`, else the one in `.mesh.toml`, else the default.
    pub fn base(&self, chosen: Option<&str>) -> Result<Base> {
        Refs::read(self)?.base(self, &self.config()?, chosen)
    }

    /// The commit that `revision` names, if any.
    pub fn resolve(&self, revision: &str) -> Result<Option<Oid>> {
        let git = self.git("rev-parse").args(["-q", "--verify", "--end-of-options"]);
        Ok(git.arg(format!("{revision}^{{commit}}")).answer()?.and_then(Oid::from_hex))
    }

    /// Whether `commit` is the base or an ancestor of it.
    pub fn is_on_base(&self, commit: &str, base: &Base) -> Result<bool> {
        let commit = self.resolve(commit)?.ok_or_else(|| GitError::UnknownRevision(commit.to_owned()))?;
        let on_base = self.is_ancestor(commit, base.commit)?;
        if !on_base {
            self.require_full_history()?;
        }
        Ok(on_base)
    }

    /// Whether the base has a file or folder at exactly this path from the root. Starts one process.
    pub fn base_has(&self, path: &str, base: &Base) -> Result<bool> {
        let pathspec = literal_pathspec(path.trim_end_matches('/'));
        Ok(!self.git("ls-tree").args([&base.commit.to_string(), "--", &pathspec]).output()?.is_empty())
    }

    pub(crate) fn is_ancestor(&self, ancestor: Oid, of: Oid) -> Result<bool> {
        Ok(self.git("merge-base").args(["--is-ancestor", &ancestor.to_string(), &of.to_string()]).answer()?.is_some())
    }
}

impl Refs {
    pub fn read(repo: &Repo) -> Result<Self> {
        // With this variable, git fails at a broken ref instead of leaving it out.
        let finished = repo.git("show-ref").env("GIT_REF_PARANOIA", "1").args(["--head", "--dereference"]).finish()?;
        let output = if finished.status.code() == Some(1) { Vec::new() } else { finished.success()? };
        let mut refs = BTreeMap::new();
        for line in text(&output).lines() {
            let parsed = line.split_once(' ').and_then(|(id, name)| Some((Oid::from_hex(id)?, name)));
            let (id, name) = parsed.ok_or_else(|| GitError::garbled("show-ref"))?;
            refs.insert(name.trim_end_matches("^{}").to_owned(), id);
        }
        Ok(Self(refs))
    }

    pub fn all(&self) -> impl Iterator<Item = (&str, Oid)> {
        self.0.iter().map(|(name, id)| (name.as_str(), *id))
    }

    pub fn get(&self, full_name: &str) -> Option<Oid> {
        self.0.get(full_name).copied()
    }

    /// Local and remote-tracking branches.
    pub fn branches(&self) -> impl Iterator<Item = (&str, Oid)> {
        self.all().filter(|(name, _)| {
            name.starts_with("refs/heads/") || (name.starts_with("refs/remotes/") && !name.ends_with("/HEAD"))
        })
    }

    /// The commit that `revision` names, and the full name of its ref if it is one. A branch wins over a tag.
    pub fn find(&self, repo: &Repo, revision: &str) -> Result<Option<(Oid, Option<String>)>> {
        let mut candidates = ["", "refs/", "refs/heads/", "refs/remotes/", "refs/tags/"].into_iter();
        let found = candidates.find_map(|prefix| self.0.get_key_value(&format!("{prefix}{revision}")));
        Ok(match found {
            Some((name, &id)) if name == "HEAD" => Some((id, repo.symbolic_ref(repo.git_dir(), name))),
            Some((name, &id)) if name.ends_with("/HEAD") => Some((id, repo.symbolic_ref(repo.common_dir(), name))),
            Some((name, &id)) => Some((id, Some(name.clone()))),
            None => repo.resolve(revision)?.map(|id| (id, None)),
        })
    }

    pub fn base(&self, repo: &Repo, config: &Config, chosen: Option<&str>) -> Result<Base> {
        let Some(typed) = chosen.or(config.base.as_deref()) else {
            return self.default_base(repo);
        };
        // A CI checkout has origin/main but no main.
        let found = self.find(repo, typed)?.or_else(|| {
            let tracking = format!("refs/remotes/origin/{typed}");
            Some((self.get(&tracking)?, Some(tracking)))
        });
        let (commit, full_name) = found.ok_or_else(|| self.or_no_commits(GitError::UnknownBase(typed.to_owned())))?;
        Ok(Base { name: full_name.as_deref().map_or(typed, short).to_owned(), commit, full_name })
    }

    fn default_base(&self, repo: &Repo) -> Result<Base> {
        let named = |full: String| {
            Some(Base { name: short(&full).to_owned(), commit: self.get(&full)?, full_name: Some(full) })
        };
        let usual = ["refs/heads/main", "refs/heads/master", "refs/remotes/origin/main", "refs/remotes/origin/master"];
        (repo.symbolic_ref(repo.common_dir(), "refs/remotes/origin/HEAD").and_then(named))
            .or_else(|| named(format!("refs/heads/{}", repo.branch_in(repo.common_dir())?)))
            .or_else(|| usual.into_iter().map(str::to_owned).find_map(named))
            .ok_or_else(|| self.or_no_commits(GitError::NoBase))
    }

    fn or_no_commits(&self, error: GitError) -> GitError {
        if self.0.is_empty() { GitError::NoCommits } else { error }
    }
}

pub(crate) fn short(full_name: &str) -> &str {
    let prefixes = ["refs/heads/", "refs/remotes/", "refs/tags/"];
    prefixes.into_iter().find_map(|prefix| full_name.strip_prefix(prefix)).unwrap_or(full_name)
}
