//! Copies of a user's files, made before meshctl replaces or removes something in them that it did not write.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use crate::{Client, Result, git_problem};

impl Client {
    /// Keeps `content` as the earlier version of `file`, and returns where.
    ///
    /// Settings may hold keys, so the copy goes to the node's private folder, and never beside the file.
    pub fn keep_copy(&self, file: &Path, content: &str) -> Result<PathBuf> {
        let home = self.home()?;
        home.create()?;

        // Named by its content, so that repeating a command adds no copy.
        let mut hasher = DefaultHasher::new();
        (file, content).hash(&mut hasher);
        let name = format!("{:016x}-{}", hasher.finish(), file.file_name().unwrap_or_default().to_string_lossy());
        let copy = home.path().join("replaced").join(name);

        mesh_git::file::replace(&copy, content, 0o600).map_err(git_problem)?;
        Ok(copy)
    }
}
