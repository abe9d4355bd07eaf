//! Finding a checkout, and what can be told about it without starting git.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use mesh_core::target::{Checkout, OnDisk};

use crate::config::FixedSettings;
use crate::{GitError, Result};

/// One checkout of a repository, seen from a folder inside it.
#[derive(Debug, Clone)]
pub struct Repo {
    root: PathBuf,
    git_dir: PathBuf,
    common_dir: PathBuf,
    current_folder: String,
    env: Vec<(OsString, OsString)>,
    is_lenient: bool,
    settings: Option<Arc<FixedSettings>>,
}

impl Repo {
    /// Finds the checkout that holds `dir`. Starts no process, and ignores `GIT_DIR`.
    pub fn discover(dir: &Path) -> Result<Self> {
        let start = dir.canonicalize().map_err(|_| GitError::NotARepository(dir.to_owned()))?;
        for root in start.ancestors() {
            if let Some(git_dir) = git_dir_of(root)? {
                let common_dir = follow(&git_dir.join("commondir"), "").unwrap_or_else(|| git_dir.clone());
                let current_folder = start.strip_prefix(root).unwrap_or(&start).to_string_lossy().into_owned();
                let root = root.to_owned();
                let env = Vec::new();
                return Ok(Self { root, git_dir, common_dir, current_folder, env, is_lenient: false, settings: None });
            }
        }
        Err(GitError::NotARepository(start))
    }

    /// Acts as if the environment also held this variable, for every git process started through it.
    pub fn with_env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.env.push((name.into(), value.into()));
        self
    }

    /// From now on, mistakes in `.mesh.toml` are passed over. [`Self::config_faults`] lists them.
    pub fn lenient(self) -> Self {
        Self { is_lenient: true, ..self }
    }

    pub(crate) fn is_lenient(&self) -> bool {
        self.is_lenient
    }

    pub(crate) fn with_settings(self, settings: FixedSettings) -> Self {
        Self { settings: Some(Arc::new(settings)), ..self }
    }

    pub(crate) fn fixed_settings(&self) -> Option<&FixedSettings> {
        self.settings.as_deref()
    }

    /// The checkout's top folder, with symbolic links resolved.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Where this checkout's HEAD and index live.
    pub fn git_dir(&self) -> &Path {
        &self.git_dir
    }

    /// Where the objects and refs live. All worktrees of one clone share it.
    pub fn common_dir(&self) -> &Path {
        &self.common_dir
    }

    /// What people call the repository: the name of the clone's folder. Starts no process.
    pub fn name(&self) -> String {
        // The git folder is `NAME/.git`, `NAME/.bare` or `NAME.git`.
        let names = self.common_dir.ancestors().filter_map(Path::file_name).map(OsStr::to_string_lossy);
        let name = names.enumerate().find(|(depth, name)| *depth > 0 || !name.starts_with('.')).unwrap_or_default().1;
        name.strip_suffix(".git").unwrap_or(&name).to_owned()
    }

    pub fn is_linked_worktree(&self) -> bool {
        self.git_dir != self.common_dir
    }

    pub fn is_shallow(&self) -> bool {
        self.common_dir.join("shallow").metadata().is_ok_and(|file| file.len() > 0)
    }

    /// The names of its remotes.
    pub fn remotes(&self) -> Result<Vec<String>> {
        Ok(crate::git::text(&self.git("remote").output()?).lines().map(str::to_owned).collect())
    }

    /// Every tracked file, relative to the root.
    pub fn files(&self) -> Result<Vec<String>> {
        Ok(crate::git::fields(&self.git("ls-files").arg("-z").output()?).collect())
    }

    /// What the last commit has directly inside each of `folders`, which are empty or end in `/`. So do those listed.
    pub fn folder_entries(&self, folders: &[String]) -> Result<Vec<String>> {
        if folders.is_empty() || self.resolve("HEAD")?.is_none() {
            return Ok(Vec::new());
        }
        let pathspecs = folders.iter().map(|folder| if folder.is_empty() { "." } else { folder });
        let git = self.git("ls-tree").env("GIT_LITERAL_PATHSPECS", "1");
        let listing = git.args(["-z", "--full-tree", "-t", "HEAD", "--"]).args(pathspecs).output()?;

        let entry = |line: String| {
            let (details, path) = line.split_once('\t')?;
            Some(if details.contains(" tree ") { format!("{path}/") } else { path.to_owned() })
        };
        crate::git::fields(&listing).map(entry).collect::<Option<_>>().ok_or_else(|| GitError::garbled("ls-tree"))
    }

    pub(crate) fn require_full_history(&self) -> Result<()> {
        if self.is_shallow() { Err(GitError::Shallow) } else { Ok(()) }
    }

    pub(crate) fn is_partial(&self) -> bool {
        let packs = self.common_dir.join("objects/pack").read_dir().into_iter().flatten().flatten();
        packs.map(|file| file.path()).any(|path| path.extension().is_some_and(|end| end == "promisor"))
    }

    pub(crate) fn uses_reftable(&self) -> bool {
        self.common_dir.join("reftable").is_dir()
    }

    /// The branch that is checked out, or being rebased. Starts git only where refs are in a reftable.
    pub fn branch(&self) -> Option<String> {
        self.branch_in(&self.git_dir)
    }

    /// The same for the worktree of this clone whose git folder is `git_dir`.
    pub(crate) fn branch_in(&self, git_dir: &Path) -> Option<String> {
        let rebasing = |folder| fs::read_to_string(git_dir.join(folder).join("head-name")).ok();
        let full = self.symbolic_ref(git_dir, "HEAD");
        let full = full.or_else(|| rebasing("rebase-merge")).or_else(|| rebasing("rebase-apply"))?;
        full.trim_end().strip_prefix("refs/heads/").map(str::to_owned)
    }

    /// The full name of the ref that `name` points to.
    pub(crate) fn symbolic_ref(&self, git_dir: &Path, name: &str) -> Option<String> {
        if self.uses_reftable() {
            return self.git("symbolic-ref").env("GIT_DIR", git_dir).args(["-q", name]).answer().ok()?;
        }
        Some(fs::read_to_string(git_dir.join(name)).ok()?.strip_prefix("ref:")?.trim().to_owned())
    }

    /// Another checkout, reached with the same environment.
    pub(crate) fn sibling(&self, root: &Path) -> Result<Self> {
        root.read_dir().map_err(GitError::reading(root))?;
        if git_dir_of(root)?.is_none() {
            return Err(GitError::BrokenLink(root.join(".git")));
        }
        Ok(Self { env: self.env.clone(), is_lenient: self.is_lenient, ..Self::discover(root)? })
    }

    pub(crate) fn extra_env(&self) -> impl Iterator<Item = (&OsStr, &OsStr)> {
        self.env.iter().map(|(name, value)| (name.as_os_str(), value.as_os_str()))
    }
}

fn git_dir_of(root: &Path) -> Result<Option<PathBuf>> {
    let dot_git = root.join(".git");
    if dot_git.is_file() {
        return follow(&dot_git, "gitdir:").map(Some).ok_or(GitError::BrokenLink(dot_git));
    }
    match dot_git.join("HEAD").symlink_metadata() {
        Ok(_) => dot_git.canonicalize().map(Some).map_err(GitError::reading(&dot_git)),
        Err(error) if error.kind() == std::io::ErrorKind::PermissionDenied => Err(GitError::reading(&dot_git)(error)),
        Err(_) => Ok(None),
    }
}

/// The path that `file` holds after `prefix`, which git writes absolute or relative to the file's folder.
pub(crate) fn pointer(file: &Path, prefix: &str) -> Option<PathBuf> {
    let bytes = fs::read(file).ok()?;
    Some(file.parent()?.join(OsStr::from_bytes(bytes.strip_prefix(prefix.as_bytes())?.trim_ascii())))
}

fn follow(file: &Path, prefix: &str) -> Option<PathBuf> {
    pointer(file, prefix)?.canonicalize().ok()
}

impl Checkout for Repo {
    fn current_folder(&self) -> &str {
        &self.current_folder
    }

    /// Links are resolved only on the way in, so a path means the same whether typed absolute or relative.
    fn relative(&self, absolute: &str) -> Option<String> {
        let mut resolved = PathBuf::new();
        for component in Path::new(absolute).components() {
            if component == Component::ParentDir {
                resolved.pop();
                continue;
            }
            let inside = resolved.starts_with(&self.root);
            resolved.push(component);
            if !inside && let Ok(real) = resolved.canonicalize() {
                resolved = real;
            }
        }
        Some(resolved.strip_prefix(&self.root).ok()?.to_string_lossy().into_owned())
    }

    fn on_disk(&self, relative: &str) -> OnDisk {
        let path = self.root.join(relative);
        match path.symlink_metadata() {
            Ok(_) if path.is_dir() => OnDisk::Folder,
            Ok(_) => OnDisk::File,
            Err(_) => OnDisk::Nothing,
        }
    }
}
