//! Checking out a worktree's submodules, each from its own remote.
//!
//! Nothing is written to the clone's settings, so a submodule that the root checkout leaves empty stays so.

use crate::git::fields;
use crate::{GitError, Oid, Repo, Result};

/// Submodules that contain each other would never end.
const MOST_DEPTH: usize = 8;

/// What becomes of a submodule that is checked out already, at another commit.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Existing {
    /// Someone may be at work there.
    Leave,
    Move,
}

pub(crate) struct Submodule {
    name: String,
    pub path: String,
    commit: Oid,
}

/// Returns notes. A submodule that `source` lacks as well may be private or huge, so its failure is only a note.
pub(super) fn check_out_all(worktree: &Repo, source: Option<&Repo>, existing: Existing) -> Result<Vec<String>> {
    check_out_beneath(worktree, source, existing, 0)
}

fn check_out_beneath(worktree: &Repo, source: Option<&Repo>, existing: Existing, depth: usize) -> Result<Vec<String>> {
    let mut notes = Vec::new();
    for submodule in list(worktree)? {
        let is_needed = source.and_then(|source| submodule.open(source)).is_some();
        if !is_needed && submodule.open(worktree).is_none() && submodule.is_opted_out(worktree)? {
            continue;
        }
        match submodule.check_out_at_depth(worktree, source, existing, depth) {
            Ok(more) => notes.extend(more),
            Err(error) if is_needed => return Err(error),
            Err(error) => notes.push(error.to_string()),
        }
    }
    Ok(notes)
}

/// Those that are both in the index and in `.gitmodules`.
pub(crate) fn list(worktree: &Repo) -> Result<Vec<Submodule>> {
    if !worktree.root().join(".gitmodules").is_file() {
        return Ok(Vec::new());
    }
    let git = worktree.git("config").args(["--file", ".gitmodules", "-z", "--get-regexp", r"^submodule\..*\.path$"]);
    let settings = git.answer()?.unwrap_or_default();
    let name_at = |path: &str| {
        let mut declared = settings.split('\0').filter_map(|setting| setting.split_once('\n'));
        declared.find(|(_, declared)| *declared == path)?.0.strip_prefix("submodule.")?.strip_suffix(".path")
    };

    let index = worktree.git("ls-files").args(["--stage", "-z"]).output()?;
    let submodule = |entry: String| {
        let (details, path) = entry.strip_prefix("160000 ")?.split_once('\t')?;
        let commit = Oid::from_hex(details.strip_suffix(" 0")?)?;
        Some(Submodule { name: name_at(path)?.to_owned(), path: path.to_owned(), commit })
    };
    Ok(fields(&index).filter_map(submodule).collect())
}

impl Submodule {
    /// Its checkout within `parent`, if it has one.
    pub fn open(&self, parent: &Repo) -> Option<Repo> {
        parent.sibling(&parent.root().join(&self.path)).ok()
    }

    /// Checks it out at its commit, with its own submodules.
    pub fn check_out(&self, worktree: &Repo, source: &Repo) -> Result<()> {
        self.check_out_at_depth(worktree, Some(source), Existing::Move, 0).map(drop)
    }

    fn check_out_at_depth(
        &self,
        worktree: &Repo,
        source: Option<&Repo>,
        existing: Existing,
        depth: usize,
    ) -> Result<Vec<String>> {
        if depth == MOST_DEPTH {
            return Err(self.failed(format!("submodules are nested over {MOST_DEPTH} deep")));
        }
        let twin = source.and_then(|source| self.open(source));
        let checkout = match self.open(worktree) {
            Some(checkout) if existing == Existing::Leave => checkout,
            Some(checkout) if checkout.resolve("HEAD")? == Some(self.commit) => checkout,
            _ => self.update(worktree, source, twin.as_ref())?,
        };

        let mut notes = check_out_beneath(&checkout, twin.as_ref(), existing, depth + 1).map_err(|e| self.within(e))?;
        notes.extend(super::checkout::pull_lfs_files(&checkout)?);
        Ok(notes)
    }

    /// `twin` is the same submodule in `source`, the root checkout.
    fn update(&self, worktree: &Repo, source: Option<&Repo>, twin: Option<&Repo>) -> Result<Repo> {
        let mut settings = vec![format!("submodule.{}.active=true", self.name)];
        let url_key = format!("submodule.{}.url", self.name);
        // The twin's own remote may be a fork, where nobody else would look for the commit.
        let registered = source.map(|source| source.git("config").arg(&url_key).answer()).transpose()?.flatten();
        let new_url = self.new_url(worktree, source)?;
        // Git refuses a URL that is a local path. The one that the user has cloned is safe to clone again.
        if twin.is_some() && registered.is_some() && new_url.is_none() {
            settings.push("protocol.file.allow=always".to_owned());
        }
        if let Some(url) = new_url.or(registered) {
            // Git would go on fetching from the URL at which it first cloned it for this worktree.
            let cloned = worktree.git_dir().join("modules").join(&self.name).join("config");
            if cloned.canonicalize().is_ok_and(|real| real == cloned) {
                worktree.git("config").arg("--file").arg(cloned).args(["--", "remote.origin.url", &url]).output()?;
            }
            settings.push(format!("{url_key}={url}"));
        }

        let mut git = worktree.git_in_scratch_with(&settings, "submodule").args(["update", "--quiet", "--checkout"]);
        if let Some(twin) = twin.filter(|twin| !twin.is_shallow() && !twin.is_partial()) {
            // This saves the download. Only what the remote has is kept, so an unpushed commit stays missing.
            git = git.arg("--reference").arg(twin.common_dir()).arg("--dissociate");
        }
        let updated = git.env("GIT_LITERAL_PATHSPECS", "1").args(["--", &self.path]).finish()?;

        match self.open(worktree) {
            Some(checkout) if updated.status.success() => {
                // The commit may be on no branch of the remote. This ref tells clean-up that it was not made here.
                let fetched = format!("refs/remotes/meshctl/{}", self.commit);
                checkout.git_in_scratch("update-ref").args([fetched, self.commit.to_string()]).output()?;
                Ok(checkout)
            }
            Some(checkout) => {
                let is_missing = self.is_missing_from_remote(&checkout)?;
                // Its files are absent or of another commit, so it must not pass for checked out.
                if !checkout.git_dir().join("index").exists() {
                    crate::file::remove(&checkout.root().join(".git"))?;
                }
                let (path, commit) = (self.path.clone(), self.commit.to_string());
                Err(if is_missing {
                    GitError::SubmoduleNotPushed { path, commit }
                } else {
                    self.failed(updated.complaint())
                })
            }
            None => Err(self.failed(updated.complaint())),
        }
    }

    /// Its URL in `.gitmodules`, if that is not the root checkout's. Only git can resolve a relative one.
    fn new_url(&self, worktree: &Repo, source: Option<&Repo>) -> Result<Option<String>> {
        let key = format!("submodule.{}.url", self.name);
        let declared = |checkout: &Repo| checkout.git("config").args(["--file", ".gitmodules", &key]).answer();
        let before = source.map(declared).transpose()?.flatten();
        Ok(declared(worktree)?.filter(|url| before.as_ref() != Some(url) && !url.starts_with('.')))
    }

    /// False if the remote cannot be reached, since it may have the commit then.
    fn is_missing_from_remote(&self, checkout: &Repo) -> Result<bool> {
        let is_reachable = checkout.git_in_scratch("ls-remote").args(["origin", "HEAD"]).finish()?.status.success();
        Ok(is_reachable && checkout.resolve(&self.commit.to_string())?.is_none())
    }

    /// Whether the clone's settings or `.gitmodules` say that it is not to be checked out.
    fn is_opted_out(&self, worktree: &Repo) -> Result<bool> {
        let key = |name| format!("submodule.{}.{name}", self.name);
        let own = worktree.git("config").arg(key("update")).answer()?;
        let declared = worktree.git("config").args(["--file", ".gitmodules", &key("update")]).answer()?;
        let active = worktree.git("config").args(["--type=bool", &key("active")]).answer()?;
        Ok(own.or(declared).as_deref() == Some("none") || active.as_deref() == Some("false"))
    }

    fn failed(&self, message: String) -> GitError {
        GitError::Submodule { path: self.path.clone(), message }
    }

    /// Makes the path in an error of one of its own submodules start from the outer root.
    fn within(&self, mut error: GitError) -> GitError {
        if let GitError::Submodule { path, .. } | GitError::SubmoduleNotPushed { path, .. } = &mut error {
            *path = format!("{}/{path}", self.path);
        }
        error
    }
}
