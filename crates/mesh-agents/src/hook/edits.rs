//! Which checkout each edited file lies in, and what the edit would create there. Starts no process.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use mesh_core::target::{Checkout, Target};
use mesh_git::{GitError, Repo};

/// Stops the search for files: a folder with more subfolders than this does not count as new.
const DEEPEST_EMPTY: usize = 8;

/// The edits within one checkout.
#[derive(Default)]
pub struct Edits {
    pub files: Vec<Target>,
    pub new_files: Vec<Target>,
    /// The topmost folders that would get their first file.
    pub new_folders: Vec<Target>,
}

/// Groups the edits by the root of their checkout. Files outside any repository are left out.
pub fn by_checkout(cwd: &Path, paths: &[PathBuf]) -> Result<BTreeMap<PathBuf, Edits>, GitError> {
    let mut all = BTreeMap::<_, Edits>::new();
    for path in paths {
        let spelt = std::path::absolute(cwd.join(path)).unwrap_or_else(|_| path.clone());
        let real = resolved(&spelt);
        let repo = match Repo::discover(real.ancestors().find(|folder| folder.is_dir()).unwrap_or(&real)) {
            Err(GitError::NotARepository(_)) => continue,
            repo => repo?,
        };
        // A claim may name a link or the file behind it.
        let names = [&real, &spelt].map(|path| repo.relative(&path.to_string_lossy()));
        for name in names.iter().flatten().filter(|name| !name.is_empty() && !Path::new(name).starts_with(".git")) {
            all.entry(repo.root().to_owned()).or_default().add(repo.root(), name);
        }
    }
    Ok(all)
}

impl Edits {
    fn add(&mut self, root: &Path, name: &str) {
        let target = if root.join(name).is_dir() { Target::folder(name) } else { Target::file(name) };
        if self.files.contains(&target) {
            return;
        }
        if root.join(name).symlink_metadata().is_err() {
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
