//! Whose side a branch is on.

use std::time::Duration;

use mesh_core::target::{NoCheckout, Target};
use mesh_core::verdict::is_stale;

use crate::graph::Node;
use crate::history::History;
use crate::refs::{Refs, short};
use crate::{GitError, Oid, Repo, Result};

/// Our side: a commit, unless the branch is unborn, and the branch's name without any remote.
#[derive(Default)]
pub(crate) struct Head {
    pub commit: Option<Oid>,
    pub branch: Option<String>,
}

/// A branch that could be a rival, before it is known whether it is merged.
pub(crate) struct Candidates<'a>(Vec<(&'a str, Oid)>);

pub(crate) struct Rival<'a> {
    pub name: &'a str,
    pub tip: Node,
    pub is_stale: bool,
}

impl Head {
    /// `revision`, or what is checked out.
    pub fn find(repo: &Repo, refs: &Refs, revision: Option<&str>) -> Result<Self> {
        let Some(revision) = revision else {
            return Ok(Self { commit: refs.get("HEAD"), branch: repo.branch() });
        };
        let (commit, name) =
            refs.find(repo, revision)?.ok_or_else(|| GitError::UnknownRevision(revision.to_owned()))?;
        Ok(Self { commit: Some(commit), branch: name.as_deref().and_then(without_remote).map(str::to_owned) })
    }
}

impl<'a> Candidates<'a> {
    /// Every branch but `head`'s own, its twins on remotes, and those that `exclude` matches.
    pub fn new(refs: &'a Refs, head: &Head, exclude: &[String]) -> Result<Self> {
        let excluded = Target::parse_all(exclude, &NoCheckout).map_err(GitError::BadExclude)?;
        let others = refs.branches().filter(|(name, _)| without_remote(name) != head.branch.as_deref());
        let is_excluded = |name: &str| excluded.iter().any(|glob| glob.contains(&Target::file(name)));
        Ok(Self(others.filter(|(name, _)| !is_excluded(short(name))).collect()))
    }

    pub fn tips(&self) -> impl Iterator<Item = Oid> {
        self.0.iter().map(|&(_, tip)| tip)
    }

    /// Each one's short name, and that without its remote.
    pub fn names(&self) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.0.iter().filter_map(|&(name, _)| Some((short(name), without_remote(name)?)))
    }

    /// Newest first.
    pub fn unmerged(&self, history: &History, stale_after: Duration) -> Vec<Rival<'a>> {
        let time = |node: Node| history.graph[node].time;
        let rival = |&(name, tip): &(&'a str, Oid)| {
            let tip = history.graph.node(tip).filter(|&tip| !history.is_merged(tip))?;
            Some(Rival { name: short(name), tip, is_stale: is_stale(time(tip), time(history.base), stale_after) })
        };
        let mut rivals: Vec<Rival> = self.0.iter().filter_map(rival).collect();
        rivals.sort_by_key(|rival| std::cmp::Reverse(time(rival.tip)));
        rivals
    }
}

pub(crate) fn without_remote(full_name: &str) -> Option<&str> {
    full_name.strip_prefix("refs/heads/").or_else(|| Some(full_name.strip_prefix("refs/remotes/")?.split_once('/')?.1))
}
