//! The files by which a worker or reviewer answers its supervisor, since a client's sandbox may keep it from the node.

use std::fs::{self, File};
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};

use mesh_core::limits;
use mesh_core::text::plain;

use crate::Result;
use crate::tasks::unwritable;

#[derive(Clone, Copy)]
pub(in crate::tasks) enum Letter {
    Question,
    /// The children of a task, as `task import` reads them.
    Plan,
    /// The result of a task that changes no file.
    Findings,
    Review,
}

impl Letter {
    pub const FOR_WORKERS: [Self; 3] = [Self::Question, Self::Plan, Self::Findings];

    /// The variable that holds its path.
    pub fn variable(self) -> &'static str {
        match self {
            Self::Question => "MESH_QUESTION",
            Self::Plan => "MESH_PLAN",
            Self::Findings => "MESH_FINDINGS",
            Self::Review => "MESH_REVIEW",
        }
    }

    fn file_name(self) -> &'static str {
        match self {
            Self::Question => "question.md",
            Self::Plan => "plan.jsonl",
            Self::Findings => "findings.md",
            Self::Review => "review.md",
        }
    }
}

pub(in crate::tasks) struct Outbox {
    pub folder: PathBuf,
}

impl Outbox {
    pub(super) fn in_folder(task_folder: &Path) -> Self {
        Self { folder: task_folder.join("outbox") }
    }

    pub fn path(&self, letter: Letter) -> PathBuf {
        self.folder.join(letter.file_name())
    }

    /// Before each run, so that a worker cannot leave a verdict for its reviewer.
    pub(super) fn empty(&self) -> Result<()> {
        match fs::remove_dir_all(&self.folder) {
            Err(error) if error.kind() != ErrorKind::NotFound => Err(error),
            _ => fs::create_dir_all(&self.folder),
        }
        .map_err(unwritable(&self.folder))
    }

    /// `None` if it is missing or blank. A link does not count: it could lead to a file that the sandbox hides.
    pub(super) fn read(&self, letter: Letter) -> Result<Option<String>> {
        let path = self.path(letter);
        if !path.symlink_metadata().is_ok_and(|file| file.is_file()) {
            return Ok(None);
        }
        let mut bytes = Vec::new();
        // One byte more than an import takes, so that a plan which is too long is refused and not cut.
        let most = limits::IMPORT_BYTES as u64 + 1;
        File::open(&path).and_then(|file| file.take(most).read_to_end(&mut bytes)).map_err(unwritable(&path))?;
        Ok(Some(plain(&String::from_utf8_lossy(&bytes))).filter(|text| !text.trim().is_empty()))
    }
}
