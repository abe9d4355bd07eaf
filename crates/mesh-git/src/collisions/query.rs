//! The paths that a scan asks about, and which of them the base lacks.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use mesh_core::target::Target;
use mesh_core::text::fold;

use super::CollisionOptions;
use super::ours::Side;
use crate::Result;
use crate::diff::Diffs;
use crate::history::{History, Scan};
use crate::scope::Scope;
use crate::status::Status;

#[derive(Default)]
pub(super) struct Query {
    /// By folded path, so that thousands of added files cost a look-up each.
    plain: BTreeMap<String, Asked>,
    globs: Vec<Asked>,
    /// Folded. Folders that our added files create: a rival's other files there overlap, but do not collide.
    new_folders: BTreeSet<String>,
    scope: Vec<Target>,
}

struct Asked {
    target: Target,
    base_has: bool,
}

impl Query {
    pub fn new(scan: Scan, history: &History, side: Side, options: &CollisionOptions) -> Result<Self> {
        let mut query = Self::default();
        options.paths.iter().for_each(|target| query.ask(target.clone()));
        if options.added {
            query.ask_about_additions(scan, history, side)?;
        }
        Ok(query)
    }

    fn ask(&mut self, target: Target) {
        self.scope.push(target.clone());
        let asked = Asked { target, base_has: false };
        if asked.target.is_glob() {
            self.globs.push(asked);
        } else {
            let path = asked.target.path().trim_end_matches('/');
            self.plain.insert(if path == "." { String::new() } else { fold(path) }, asked);
        }
    }

    fn ask_about_additions(&mut self, scan: Scan, history: &History, side: Side) -> Result<()> {
        let mut diffs = Diffs::new(Scan { cache: None, ..scan }, Scope::default());
        let inherited = diffs.files(history, side.head.and_then(|head| history.fork_point(head)))?;
        let mut added: BTreeSet<String> = diffs.files(history, side.head)?.into_keys().collect();
        if side.on_disk {
            for entry in Status::read(scan.repo, [])?.entries.into_iter().filter(|entry| !entry.path.ends_with('/')) {
                if entry.is_untracked || scan.repo.root().join(&entry.path).symlink_metadata().is_ok() {
                    added.insert(entry.path);
                } else {
                    added.remove(&entry.path);
                }
            }
        }
        let on_base: Vec<String> = diffs.files(history, Some(history.base))?.keys().map(|path| fold(path)).collect();
        let base_folders: HashSet<&str> = on_base.iter().flat_map(|path| folders_of(path)).collect();
        for path in added.iter().filter(|path| !inherited.contains_key(*path)) {
            self.ask(Target::file(path));
            if let Some(folder) = folders_of(path).skip(1).find(|folder| !base_folders.contains(&*fold(folder))) {
                self.new_folders.insert(fold(folder));
                self.scope.push(Target::folder(folder));
            }
        }
        Ok(())
    }

    /// What git must look at; `None` if nothing is asked.
    pub fn scope(&self) -> Option<Scope> {
        (!self.is_empty()).then(|| Scope::around(&self.scope))
    }

    pub fn is_empty(&self) -> bool {
        self.plain.is_empty() && self.globs.is_empty()
    }

    /// Notes what the base has, given its files within the scope, and with `only_new` stops asking about that.
    pub fn compare_with_base<'a>(&mut self, base_files: impl Iterator<Item = &'a String>, only_new: bool) {
        for file in base_files {
            let folded = fold(file);
            for path in folders_of(&folded).chain([&*folded]) {
                self.plain.get_mut(path).into_iter().for_each(|asked| asked.base_has = true);
            }
            for glob in self.globs.iter_mut().filter(|glob| !glob.base_has) {
                glob.base_has = glob.target.contains(&Target::file(file));
            }
        }
        if only_new {
            self.plain.retain(|_, asked| !asked.base_has);
            self.globs.retain(|asked| !asked.base_has);
        }
    }

    pub fn covers(&self, file: &str) -> bool {
        !self.asking_about(file).is_empty() || folders_of(&fold(file)).any(|folder| self.new_folders.contains(folder))
    }

    /// Whether `file` is, or lies beneath, a path asked about that the base lacks.
    pub fn base_lacks(&self, file: &str) -> bool {
        self.asking_about(file).iter().any(|asked| !asked.base_has)
    }

    pub fn paths(&self) -> Vec<String> {
        self.plain.values().chain(&self.globs).map(|asked| asked.target.path().to_owned()).collect()
    }

    fn asking_about(&self, file: &str) -> Vec<&Asked> {
        let folded = fold(file);
        let plain = folders_of(&folded).chain([&*folded]).filter_map(|path| self.plain.get(path));
        plain.chain(self.globs.iter().filter(|glob| glob.target.contains(&Target::file(file)))).collect()
    }
}

/// The folders above `path`, from the root, which is empty, downwards.
fn folders_of(path: &str) -> impl Iterator<Item = &str> {
    [""].into_iter().chain(path.match_indices('/').map(|(end, _)| &path[..end]))
}
