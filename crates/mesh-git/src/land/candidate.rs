//! Making the commit to which the base would move, by merge, squash or rebase. No file is written and no ref moves.

use mesh_core::series::Series;
use mesh_core::target::Target;

use super::commits::{self, NewCommit, Original, Signing, tree_of, with_trailers};
use super::trees::{Merger, TreeMerge};
use crate::absorbed::undone_since_landing;
use crate::rewritten::{Trailers, trailer};
use crate::sandbox::stand_in;
use crate::{GitError, Oid, Repo, Result, Strategy};

/// The most commits that one landing squashes or rebases.
const MOST_COMMITS: usize = 5_000;

/// How a branch is put on top of the base.
#[derive(Debug, Clone, Copy, Default)]
pub struct Recipe<'a> {
    pub strategy: Strategy,
    /// Files in which a conflict keeps both sides' lines.
    pub union: &'a [Target],
    /// A conflict in the files that these series generate leaves a candidate, with [`Candidate::to_regenerate`].
    pub regenerated: &'a [Series],
}

impl Recipe<'_> {
    pub(super) fn is_union(&self, path: &str) -> bool {
        self.union.iter().any(|target| target.contains(&Target::file(path)))
    }

    pub(super) fn regenerates(&self, path: &str) -> bool {
        self.regenerated.iter().any(|series| series.regenerates(path))
    }
}

#[derive(Debug)]
pub enum Trial {
    /// It has the branch's commits, or all its changes.
    AlreadyLanded,
    Conflict {
        files: Vec<String>,
    },
    Ready(Box<Candidate>),
}

#[derive(Debug, Clone)]
pub struct Candidate {
    /// The base's commit before, and after.
    pub onto: Oid,
    pub commit: Oid,
    /// The branch's commit.
    pub tip: Oid,
    /// Generated files that were in conflict. It has the base's, so it must not land until they are made again.
    pub to_regenerate: Vec<String>,
    /// Where the history is not what the strategy promises.
    pub notes: Vec<String>,
    branch: String,
    strategy: Strategy,
    /// The branch's commits that have not landed, oldest first. Empty for a merge, which keeps them.
    originals: Vec<Original>,
    /// The arguments that select those.
    range: Vec<String>,
    is_signed: bool,
}

pub(super) fn make(repo: &Repo, branch: &str, tip: Oid, onto: Oid, recipe: Recipe<'_>) -> Result<Trial> {
    let signing = Signing::read(repo)?;
    if signing.verifies {
        verify_signature(repo, branch, tip)?;
    }

    let is_ahead = repo.is_ancestor(onto, tip)?;
    // A merge needs only the trailers that the branch has not merged, which are few.
    let trailers = Trailers::read(repo, onto, (recipe.strategy == Strategy::Merge).then_some(tip))?;
    let landed_parts = trailers.landed_parts(tip)?;
    if landed_parts == [tip] {
        return Ok(Trial::AlreadyLanded);
    }
    let on_base = [&[onto], &landed_parts[..]].concat();

    let mut candidate = Candidate {
        onto,
        commit: tip,
        tip,
        to_regenerate: Vec::new(),
        notes: Vec::new(),
        branch: branch.to_owned(),
        strategy: recipe.strategy,
        originals: Vec::new(),
        range: on_base.iter().map(|commit| format!("^{commit}")).chain([tip.to_string()]).collect(),
        is_signed: signing.signs,
    };
    if recipe.strategy != Strategy::Merge {
        candidate.originals = commits::originals(repo, &candidate.range, MOST_COMMITS + 1)?;
        if candidate.originals.len() > MOST_COMMITS {
            return Err(GitError::TooManyCommits { branch: branch.to_owned(), limit: MOST_COMMITS });
        }
    }
    if is_ahead && candidate.has_the_right_history() {
        return Ok(Trial::Ready(candidate.into()));
    }

    let merger = Merger { repo, recipe, branch };
    let base_tree = tree_of(repo, onto)?;
    let ours = if landed_parts.is_empty() { onto } else { stand_in(repo.git("hash-object"), base_tree, &on_base)? };
    let (tree, to_regenerate) = match merger.merge(ours, tip)? {
        TreeMerge::Clean { tree, to_regenerate } => (tree, to_regenerate),
        TreeMerge::Conflict { files } => return Ok(Trial::Conflict { files }),
    };
    if tree == base_tree {
        let mut files = to_regenerate;
        // A shallow clone cannot tell, and is left with the merge's answer.
        if !repo.is_shallow() {
            files.extend(undone_since_landing(repo, onto, tip)?);
        }
        return Ok(if files.is_empty() { Trial::AlreadyLanded } else { Trial::Conflict { files } });
    }

    candidate.to_regenerate = to_regenerate;
    if recipe.strategy != Strategy::Merge {
        candidate.keep_signing(repo)?;
    }
    candidate.commit = match recipe.strategy {
        Strategy::Merge => candidate.merge_commit(repo, tree, "")?,
        Strategy::Squash => candidate.squash_commit(repo, tree, "")?,
        Strategy::Rebase => candidate.rebase(&merger, tree)?,
    };
    Ok(Trial::Ready(candidate.into()))
}

fn verify_signature(repo: &Repo, branch: &str, tip: Oid) -> Result<()> {
    if repo.git_in_scratch("verify-commit").arg(tip.to_string()).finish()?.status.success() {
        return Ok(());
    }
    let message = format!("merge.verifySignatures is set, and {} has no good signature", tip.short());
    Err(GitError::Merge { branch: branch.to_owned(), message })
}

impl Candidate {
    /// Gives it the files of `tree`, with `note` to say what was changed.
    ///
    /// The base moves in one step, so it never rests at a commit that lacks these changes.
    pub(super) fn amend(&mut self, repo: &Repo, tree: Oid, note: &str) -> Result<()> {
        self.commit = match self.strategy {
            Strategy::Merge => self.merge_commit(repo, tree, note)?,
            Strategy::Squash => self.squash_commit(repo, tree, note)?,
            Strategy::Rebase => {
                let message = format!("Renumber the entries of '{}'\n\n{note}", self.branch);
                self.new_commit(tree, &[self.commit], &message).write(repo, &self.branch)?
            }
        };
        Ok(())
    }

    /// Whether the branch's own commits, on top of the base, are the history that the strategy asks for.
    fn has_the_right_history(&self) -> bool {
        match self.strategy {
            Strategy::Merge => true,
            Strategy::Squash => self.originals.len() == 1 && !self.has_merges(),
            Strategy::Rebase => !self.has_merges(),
        }
    }

    fn has_merges(&self) -> bool {
        self.originals.iter().any(|original| original.parents.len() != 1)
    }

    /// A signature cannot be copied to a new commit, so the user signs in its place.
    fn keep_signing(&mut self, repo: &Repo) -> Result<()> {
        if self.is_signed || !commits::is_any_signed(repo, &self.range)? {
            return Ok(());
        }
        self.is_signed = repo.git("config").arg("user.signingkey").answer()?.is_some();
        if !self.is_signed {
            self.notes.push("its commits are signed, and those that land are not; set commit.gpgSign".to_owned());
        }
        Ok(())
    }

    fn new_commit<'a>(&self, tree: Oid, parents: &'a [Oid], message: &'a str) -> NewCommit<'a> {
        NewCommit { tree, parents, message, author: None, is_signed: self.is_signed }
    }

    fn merge_commit(&self, repo: &Repo, tree: Oid, note: &str) -> Result<Oid> {
        let message = format!("Merge branch '{}'\n\n{note}", self.branch);
        self.new_commit(tree, &[self.onto, self.tip], &message).write(repo, &self.branch)
    }

    /// It has every commit's message, and the first one's author. The other authors are named in trailers.
    fn squash_commit(&self, repo: &Repo, tree: Oid, note: &str) -> Result<Oid> {
        let mut work: Vec<&Original> = self.originals.iter().filter(|original| original.parents.len() < 2).collect();
        if work.is_empty() {
            work.extend(&self.originals);
        }
        let author = work.first().map(|first| &first.author);

        let mut paragraphs: Vec<&str> = work.iter().map(|original| original.message.trim()).chain([note]).collect();
        paragraphs.retain(|paragraph| !paragraph.is_empty());
        paragraphs.dedup();
        if paragraphs.is_empty() {
            paragraphs.push(&self.branch);
        }

        let others = work.iter().map(|one| &one.author).filter(|one| author.is_some_and(|own| own.email != one.email));
        let mut trailers: Vec<_> = others.map(|one| format!("Co-authored-by: {} <{}>", one.name, one.email)).collect();
        // Git and the forges read trailers only at a message's end.
        trailers.extend(commits::trailers_in(repo, &self.range)?);
        trailers.sort();
        trailers.dedup();
        trailers.push(trailer(self.tip, 1, tree));

        let message = with_trailers(repo, &paragraphs.join("\n\n"), &trailers)?;
        NewCommit { author, ..self.new_commit(tree, &[self.onto], &message) }.write(repo, &self.branch)
    }

    /// `merged` is the tree that a merge gives.
    fn rebase(&mut self, merger: &Merger<'_>, merged: Oid) -> Result<Oid> {
        let repo = merger.repo;
        // A merge on the branch may hold changes of its own, which a rebase would drop without a word.
        let is_whole =
            |steps: &Vec<Step<'_>>| steps.last().is_some_and(|last| last.tree == merged || !self.has_merges());
        let Some(mut steps) = self.replay(merger)?.filter(is_whole) else {
            self.strategy = Strategy::Squash;
            self.notes.push("its commits do not apply one by one, so they land as one".to_owned());
            return self.squash_commit(repo, merged, "");
        };
        // Step by step, `union` keeps lines that a later commit removed.
        if let Some(last) = steps.last_mut() {
            last.tree = merged;
        }

        let mut head = self.onto;
        for (position, Step { original, tree }) in steps.iter().enumerate() {
            let mut message = original.message.clone();
            if position + 1 == steps.len() {
                message = with_trailers(repo, &message, &[trailer(self.tip, steps.len(), *tree)])?;
            }
            let parents = [head];
            let commit = NewCommit { author: Some(&original.author), ..self.new_commit(*tree, &parents, &message) };
            head = commit.write(repo, &self.branch)?;
        }
        Ok(head)
    }

    /// The files after each commit, leaving out those that no longer change anything. `None` if one conflicts.
    fn replay(&self, merger: &Merger<'_>) -> Result<Option<Vec<Step<'_>>>> {
        let repo = merger.repo;
        let mut steps = Vec::new();
        let mut before = tree_of(repo, self.onto)?;
        for original in &self.originals {
            let [parent] = original.parents[..] else { continue };
            let ours = stand_in(repo.git("hash-object"), before, &[parent])?;
            let TreeMerge::Clean { tree, .. } = merger.merge(ours, original.id)? else { return Ok(None) };

            // As in `git rebase`, a commit that was empty to begin with is kept.
            if tree != before || tree_of(repo, original.id)? == tree_of(repo, parent)? {
                steps.push(Step { original, tree });
            }
            before = tree;
        }
        Ok(Some(steps))
    }
}

struct Step<'a> {
    original: &'a Original,
    tree: Oid,
}
