//! The name that all clones of a repository share.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::cache::CacheFile;
use crate::refs::Refs;
use crate::{Config, GitError, Oid, Repo, Result};

/// An id, and the state of the files whose change would put it in doubt.
#[derive(Serialize, Deserialize)]
struct Remembered {
    id: Oid,
    witnesses: Vec<(PathBuf, Stamp)>,
}

/// Inode and change time, which no copy or restore preserves.
type Stamp = Option<(u64, i64, i64)>;

impl Repo {
    /// The `id` in `.mesh.toml`, else the first-parent root commit of the base. Starts no process once it is known.
    pub fn id(&self, cache: &Path) -> Result<String> {
        let config = self.config()?;
        if let Some(id) = config.id {
            return Ok(id);
        }
        let cache_file = CacheFile::new(Some(cache), self, "id", &config.base);
        let unchanged = |known: &Remembered| known.witnesses.iter().all(|(file, was)| stamp(self, file) == *was);
        if let Some(known) = cache_file.load().filter(unchanged) {
            return Ok(known.id.to_string());
        }
        let found = match identify(self, &config) {
            // Branches share their root commit, so the default base gives the name that a misspelt one would have.
            Err(GitError::UnknownBase(_)) if self.is_lenient() => {
                return Ok(find_id(self, &Config::default())?.to_string());
            }
            found => found?,
        };
        cache_file.store(&found);
        Ok(found.id.to_string())
    }
}

fn identify(repo: &Repo, config: &Config) -> Result<Remembered> {
    if repo.is_shallow() {
        return Err(GitError::ShallowWithoutId);
    }
    let refs = Refs::read(repo)?;
    let (tip, base_ref) = match refs.base(repo, config, None) {
        Ok(base) => (base.commit, base.full_name),
        Err(GitError::NoBase) => (refs.get("HEAD").ok_or(GitError::NoBase)?, None),
        Err(error) => return Err(error),
    };
    let id = root_commit(repo, tip)?;
    // Every new clone or `git init` writes its own config file.
    let mut files = vec!["config", "shallow", "refs/remotes/origin/HEAD"];
    if id == tip {
        // A lone first commit is often amended.
        files.extend(base_ref.as_deref().into_iter().chain(["reftable/tables.list"]));
    }
    let witnesses = files.into_iter().map(|file| (file.into(), stamp(repo, Path::new(file)))).collect();
    Ok(Remembered { id, witnesses })
}

fn root_commit(repo: &Repo, tip: Oid) -> Result<Oid> {
    repo.git("rev-list").args(["--first-parent", "--max-parents=0", &tip.to_string(), "--"]).id()
}

/// The id that `config` implies, without the cache.
pub(crate) fn find_id(repo: &Repo, config: &Config) -> Result<Oid> {
    Ok(identify(repo, config)?.id)
}

fn stamp(repo: &Repo, file: &Path) -> Stamp {
    repo.common_dir().join(file).metadata().ok().map(|file| (file.ino(), file.ctime(), file.ctime_nsec()))
}
