//! The members of a series in every commit.
//!
//! Commits are reduced to the tree of the series' folder, and each distinct tree is read once. Unlike a walk over
//! diffs, this also sees a file that only a merge commit renumbered.

use std::collections::{HashMap, HashSet};

use mesh_core::series::{Member, SeriesPattern};
use serde::{Deserialize, Serialize};

use super::disk::{folder_member, join};
use crate::git::{Batch, take_until, text};
use crate::history::Scan;
use crate::{GitError, Oid, Result};

/// A position in `Listings::members`.
pub(super) type MemberIndex = u32;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Listings {
    pub members: Vec<Member>,
    /// Ascending. The first is empty, for commits that lack the folder.
    listings: Vec<Vec<MemberIndex>>,
    by_folder_tree: HashMap<Oid, usize>,
    by_root_tree: HashMap<Oid, usize>,
}

/// Extends `Listings` to more commits.
pub(super) struct Lister<'a> {
    scan: Scan<'a>,
    pattern: &'a SeriesPattern,
    /// The folder to which git resolves each root tree.
    start: &'a str,
    known: Listings,
    lookup: Option<Result<Batch>>,
    asked: Vec<Oid>,
    already_asked: HashSet<Oid>,
}

/// A tree and where it stands.
type TreeAtPath = (Oid, String);

#[derive(Default)]
struct Contents {
    members: Vec<MemberIndex>,
    folders: Vec<TreeAtPath>,
}

impl Listings {
    /// A number that is equal for commits whose series folders are equal. `root_tree` must have been asked for.
    pub fn version(&self, root_tree: Oid) -> usize {
        self.by_root_tree[&root_tree]
    }

    pub fn in_version(&self, version: usize) -> &[MemberIndex] {
        &self.listings[version]
    }

    pub fn in_tree(&self, root_tree: Oid) -> &[MemberIndex] {
        self.in_version(self.version(root_tree))
    }
}

impl<'a> Lister<'a> {
    pub fn new(scan: Scan<'a>, pattern: &'a SeriesPattern) -> Self {
        // Looking up `TREE:folder` cannot tell an absent folder from a tree that was never fetched.
        let start = if scan.repo.is_partial() || pattern.folder().contains('\n') { "" } else { pattern.folder() };
        let empty = || Listings { listings: vec![Vec::new()], ..Listings::default() };
        let known = scan.cache_file("series", (pattern.as_str(), start)).load().unwrap_or_else(empty);
        Self { scan, pattern, start, known, lookup: None, asked: Vec::new(), already_asked: HashSet::new() }
    }

    /// Has git look for the folder in `root_tree`, while the caller goes on reading commits.
    pub fn ask(&mut self, root_tree: Oid) {
        if self.known.by_root_tree.contains_key(&root_tree) || !self.already_asked.insert(root_tree) {
            return;
        }
        self.asked.push(root_tree);
        if self.start.is_empty() {
            return;
        }
        let start = || self.scan.repo.git("cat-file").args(["--buffer", "--batch-check=%(objectname)"]).batch();
        if let Ok(lookup) = self.lookup.get_or_insert_with(start) {
            lookup.ask(format_args!("{root_tree}:{}", self.start));
        }
    }

    pub fn finish(mut self) -> Result<Listings> {
        if self.asked.is_empty() {
            return Ok(self.known);
        }
        let folder_trees = self.folder_trees()?;
        let mut seen = HashSet::new();
        let new = folder_trees
            .iter()
            .flatten()
            .filter(|&tree| !self.known.by_folder_tree.contains_key(tree) && seen.insert(tree));
        let tops: Vec<TreeAtPath> = new.map(|&tree| (tree, self.start.to_owned())).collect();
        let contents = self.read_beneath(&tops)?;
        for top in &tops {
            self.known.by_folder_tree.insert(top.0, self.known.listings.len());
            self.known.listings.push(flatten(top, &contents));
        }
        for (root, folder) in self.asked.iter().zip(folder_trees) {
            self.known.by_root_tree.insert(*root, folder.map_or(0, |tree| self.known.by_folder_tree[&tree]));
        }
        self.scan.cache_file("series", (self.pattern.as_str(), self.start)).store(&self.known);
        Ok(self.known)
    }

    fn folder_trees(&mut self) -> Result<Vec<Option<Oid>>> {
        let Some(lookup) = self.lookup.take() else {
            return Ok(self.asked.iter().copied().map(Some).collect());
        };
        let trees: Vec<Option<Oid>> = text(&lookup?.answers()?).lines().map(Oid::from_hex).collect();
        if trees.len() == self.asked.len() { Ok(trees) } else { Err(GitError::garbled("cat-file")) }
    }

    /// Reads `tops` and the folders beneath them that could hold members, with one process for each level.
    fn read_beneath(&mut self, tops: &[TreeAtPath]) -> Result<HashMap<TreeAtPath, Contents>> {
        let index = self.known.members.iter().zip(0..).map(|(member, at)| (member.path.clone(), at)).collect();
        let mut names = Names { pattern: self.pattern, members: &mut self.known.members, index, seen: HashMap::new() };
        let mut contents: HashMap<TreeAtPath, Contents> = HashMap::new();
        let mut level = tops.to_vec();
        while !level.is_empty() {
            let mut next = Vec::new();
            // Chunks bound the memory that git's answers take in a huge history.
            for chunk in level.chunks(50_000) {
                let answers = read_objects(self.scan, chunk)?;
                let mut rest = answers.as_slice();
                for placed in chunk {
                    let read = names.classify(placed, next_tree(&mut rest, placed.0)?)?;
                    next.extend(read.folders.iter().cloned());
                    contents.insert(placed.clone(), read);
                }
            }
            let mut seen = HashSet::new();
            next.retain(|placed| !contents.contains_key(placed) && seen.insert(placed.clone()));
            level = next;
        }
        Ok(contents)
    }
}

fn read_objects(scan: Scan, trees: &[TreeAtPath]) -> Result<Vec<u8>> {
    let mut batch = scan.repo.git("cat-file").args(["--buffer", "--batch"]).batch()?;
    for (done, (tree, _)) in trees.iter().enumerate() {
        scan.report("reading folders", done, Some(trees.len()));
        batch.ask(format_args!("{tree}"));
    }
    batch.answers()
}

/// The body of the next object in `cat-file --batch` output; empty if a file stands where the folder would.
fn next_tree<'a>(rest: &mut &'a [u8], id: Oid) -> Result<&'a [u8]> {
    let garbled = || GitError::garbled("cat-file");
    let header = text(take_until(rest, b'\n').ok_or_else(garbled)?);
    let [_, kind, size] = header.split(' ').collect::<Vec<_>>()[..] else {
        return Err(GitError::MissingTree(id.to_string()));
    };
    let body = size.parse().ok().and_then(|size: usize| rest.split_off(..size + 1)).ok_or_else(garbled)?;
    Ok(if kind == "tree" { &body[..body.len() - 1] } else { &[] })
}

fn flatten(top: &TreeAtPath, contents: &HashMap<TreeAtPath, Contents>) -> Vec<MemberIndex> {
    let mut members = Vec::new();
    let mut pending = vec![top];
    while let Some(placed) = pending.pop() {
        members.extend(&contents[placed].members);
        pending.extend(&contents[placed].folders);
    }
    members.sort_unstable();
    members.dedup();
    members
}

#[derive(Clone, Copy)]
enum Role {
    Member(MemberIndex),
    Folder,
    Nothing,
}

/// Matches each name against the pattern once, though it recurs in thousands of trees.
struct Names<'a> {
    pattern: &'a SeriesPattern,
    members: &'a mut Vec<Member>,
    index: HashMap<String, MemberIndex>,
    /// By folder, then by mode and name.
    seen: HashMap<String, HashMap<Vec<u8>, Role>>,
}

impl Names<'_> {
    fn classify(&mut self, (id, folder): &TreeAtPath, mut tree: &[u8]) -> Result<Contents> {
        let garbled = || GitError::garbled("cat-file");
        let mut seen = self.seen.remove(folder).unwrap_or_default();
        let mut contents = Contents::default();
        while !tree.is_empty() {
            let label = take_until(&mut tree, 0).ok_or_else(garbled)?;
            let object = tree.split_off(..id.as_bytes().len()).ok_or_else(garbled)?;
            let path = || join(folder, text(label).split_once(' ').map_or("", |(_, name)| name));
            let role = match seen.get(label) {
                Some(&role) => role,
                None => *seen.entry(label.to_vec()).or_insert(self.role(&path(), label.starts_with(b"40000 "))),
            };
            match role {
                Role::Member(index) => contents.members.push(index),
                Role::Folder => contents.folders.push((Oid::from_bytes(object).ok_or_else(garbled)?, path())),
                Role::Nothing => {}
            }
        }
        self.seen.insert(folder.clone(), seen);
        Ok(contents)
    }

    fn role(&mut self, path: &str, is_folder: bool) -> Role {
        let member = if is_folder { folder_member(self.pattern, path) } else { self.pattern.member(path) };
        match member {
            Some(member) => Role::Member(*self.index.entry(member.path.clone()).or_insert_with(|| {
                self.members.push(member);
                self.members.len() as MemberIndex - 1
            })),
            None if is_folder && self.pattern.may_lie_in(path) => Role::Folder,
            None => Role::Nothing,
        }
    }
}
