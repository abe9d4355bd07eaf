//! What hooks tell the node, and where they were installed.

use std::path::{Path, PathBuf};

use mesh_os::installed::{self, Installed};
use mesh_proto::{ReportReply, ReportRequest, WarningsRequest};

use crate::{Client, Result};

impl Client {
    /// Reports an event as the caller's. Messages in the reply come again unless they are marked as read.
    pub fn report(&self, request: ReportRequest) -> Result<ReportReply> {
        let request = ReportRequest { caller: Some(self.caller_anywhere()?), ..request };
        self.ask(async |node| node.report(request).await)
    }

    /// Leaves `warnings` for the next event of that session, or of its subagent, that can carry them.
    pub fn keep_warnings(&self, session: &str, subagent: &str, warnings: Vec<String>) -> Result<()> {
        if warnings.is_empty() {
            return Ok(());
        }
        let request =
            WarningsRequest { session: session.into(), subagent: subagent.into(), keep: warnings, take: false };
        self.ask(async |node| node.warnings(request).await).map(drop)
    }

    pub fn take_warnings(&self, session: &str, subagent: &str) -> Result<Vec<String>> {
        let request =
            WarningsRequest { session: session.into(), subagent: subagent.into(), keep: Vec::new(), take: true };
        Ok(self.ask(async |node| node.warnings(request).await)?.warnings)
    }

    /// Notes which files now hold the hooks for `what`, each with a text that shows it, so that their going is flagged.
    pub fn remember_hooks(&self, what: &str, within: &Path, are_this_repos: bool, marks: Vec<(PathBuf, &str)>) {
        let Some((home, cache)) = self.home().ok().zip(self.cache()) else { return };
        let repo =
            self.repo().ok().filter(|_| are_this_repos).and_then(|repo| repo.id(&cache).ok()).unwrap_or_default();
        let note = |(file, mark): (_, &str)| Installed {
            what: what.into(),
            repo: repo.clone(),
            within: within.into(),
            file,
            mark: mark.into(),
        };
        // The hooks themselves are in place either way.
        drop(installed::remember(&home, what, within, marks.into_iter().map(note).collect()));
    }
}
