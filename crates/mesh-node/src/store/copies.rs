//! Noticing that the folder is a copy, which may be older than what this node has promised.
//!
//! A file that was overwritten in place, or a whole disk that was put back, goes unnoticed here.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;
use std::time::SystemTime;

use mesh_ledger::Write;
use serde::{Deserialize, Serialize};

use super::Store;
use crate::Result;

const STORED: &str = "file_identity";

/// What a copy of a file does not share with it.
#[derive(PartialEq, Serialize, Deserialize)]
struct FileIdentity {
    inode: u64,
    created: Option<SystemTime>,
}

impl Store {
    fn file_identity(&self) -> io::Result<FileIdentity> {
        let metadata = self.home.state().metadata()?;
        Ok(FileIdentity { inode: metadata.ino(), created: metadata.created().ok() })
    }

    /// Whether the store is another file than it was at the last [`Self::accept_as_original`].
    pub fn is_copy(&self) -> Result<bool> {
        let present = self.file_identity().map_err(|error| self.unreadable(error))?;
        Ok(self.meta::<FileIdentity>(STORED)?.is_some_and(|stored| stored != present))
    }

    pub async fn accept_as_original(self: &Arc<Self>) -> Result<()> {
        let present = self.file_identity().map_err(|error| self.unreadable(error))?;
        if self.meta::<FileIdentity>(STORED)?.as_ref() == Some(&present) {
            return Ok(());
        }
        self.commit(vec![Write::meta(STORED, &present)]).await
    }
}
