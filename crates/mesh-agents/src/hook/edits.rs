//! Which checkout each edited file lies in, and what the edit would create there. Starts no process.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};

use mesh_core::limits;
use mesh_core::target::{Checkout, Target};
use mesh_git::{GitError, Repo};

use crate::tool::{Change, Write};

/// Stops the search for files: a folder with more subfolders than this does not count as new.
const DEEPEST_EMPTY: usize = 8;

/// The edits within one checkout.
#[derive(Default)]
pub struct Edits {
    pub files: Vec<Target>,
    /// What happens to each file, in order. A link that leads to one has no entry.
    pub changes: BTreeMap<String, Vec<Change>>,
    pub new_files: Vec<Target>,
    /// The topmost folders that would get their first file.
    pub new_folders: Vec<Target>,
}

/// Where a write really goes.
pub struct Location {
    pub repo: Repo,
    /// Absolute, with its links resolved.
    pub real: PathBuf,
    /// Absolute, and otherwise as the tool was given it.
    pub spelt: PathBuf,
}

/// `None` outside any repository.
pub fn locate(cwd: &Path, write: &Write) -> Result<Option<Location>, GitError> {
    let spelt = std::path::absolute(cwd.join(&write.path)).unwrap_or_else(|_| write.path.clone());
    let real = match spelt.parent().zip(spelt.file_name()) {
        Some((folder, name)) if write.change.unlinks() => resolved(folder).join(name),
        _ => resolved(&spelt),
    };
    let is_folder = |path: &&Path| path.symlink_metadata().is_ok_and(|file| file.is_dir());
    match Repo::discover(real.ancestors().find(is_folder).unwrap_or(&real)) {
        Err(GitError::NotARepository(_)) => Ok(None),
        repo => Ok(Some(Location { repo: repo?, real, spelt })),
    }
}

/// Groups the edits by the root of their checkout. Files outside any repository are left out.
pub fn by_checkout(cwd: &Path, writes: &[Write]) -> Result<BTreeMap<PathBuf, Edits>, GitError> {
    let mut all = BTreeMap::<_, Edits>::new();
    for write in writes {
        let Some(Location { repo, real, spelt }) = locate(cwd, write)? else { continue };
        // A claim may name a link or the file behind it.
        for (path, is_real) in [(&real, true), (&spelt, false)] {
            let name = repo.relative(&path.to_string_lossy());
            let Some(name) = name.filter(|name| !Path::new(name).starts_with(".git")) else { continue };

            let edits = all.entry(repo.root().to_owned()).or_default();
            edits.add(repo.root(), &name, &write.change);
            if is_real {
                edits.changes.entry(name).or_default().push(write.change.clone());
            }
        }
    }
    Ok(all)
}

/// The targets of those `claims` that are made in `repo`. One that meshctl would refuse is left out.
pub fn claimed(repo: &Repo, claims: &[(PathBuf, String)]) -> Vec<Target> {
    let targets = |(folder, typed): &(PathBuf, String)| {
        let there = Repo::discover(folder).ok().filter(|there| there.root() == repo.root())?;
        Target::parse_all(&[typed], &there).ok()
    };
    claims.iter().take(limits::TARGETS_PER_CLAIM).filter_map(targets).flatten().collect()
}

impl Edits {
    /// Leaves out the files and folders with these paths, as a target spells them.
    pub fn remove(&mut self, paths: &BTreeSet<String>) {
        self.files.retain(|file| !paths.contains(file.path()));
        self.new_files.retain(|file| !paths.contains(file.path()));
        self.changes.retain(|path, _| !paths.contains(path));
    }

    fn add(&mut self, root: &Path, name: &str, change: &Change) {
        let on_disk = root.join(name).symlink_metadata();
        let target =
            if on_disk.as_ref().is_ok_and(|file| file.is_dir()) { Target::folder(name) } else { Target::file(name) };
        if self.files.contains(&target) {
            return;
        }
        if on_disk.is_err() && !change.unlinks() {
            self.new_files.push(target.clone());
            let folders = name.rmatch_indices('/').map(|(end, _)| &name[..end]);
            let topmost = folders.take_while(|folder| holds_no_file(&root.join(folder), DEEPEST_EMPTY)).last();
            self.new_folders.extend(topmost.map(Target::folder).filter(|folder| !self.new_folders.contains(folder)));
        }
        self.files.push(target);
    }
}

/// Agents often run `mkdir -p` first, so an empty folder is as new as a missing one.
fn holds_no_file(folder: &Path, depth: usize) -> bool {
    let is_empty_folder = |entry: std::fs::DirEntry| {
        depth > 0 && entry.file_type().is_ok_and(|kind| kind.is_dir()) && holds_no_file(&entry.path(), depth - 1)
    };
    folder.read_dir().into_iter().flatten().flatten().all(is_empty_folder)
}

/// With the links resolved in the part that exists.
fn resolved(path: &Path) -> PathBuf {
    let existing =
        path.ancestors().find_map(|above| Some((above.canonicalize().ok()?, path.strip_prefix(above).ok()?)));
    let Some((mut real, rest)) = existing else { return path.to_owned() };
    for component in rest.components() {
        match component {
            Component::ParentDir => drop(real.pop()),
            component => real.push(component),
        }
    }
    real
}
