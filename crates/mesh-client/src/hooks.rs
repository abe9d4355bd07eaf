//! What hooks tell the node, and where they were installed.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use mesh_core::target::Target;
use mesh_git::{ConfigFault, Repo};
use mesh_os::installed::{self, Installed};
use mesh_proto::{
    CommandEndReply, CommandEndRequest, InspectReply, InspectRequest, ReportReply, ReportRequest, WarningsRequest,
};

use crate::{Client, Options, Result, git_problem};

/// How many mistakes in `.mesh.toml` a hook mentions.
const MOST_FAULTS: usize = 3;

impl Client {
    /// A client that passes over every mistake in `.mesh.toml`, since an agent's hook that fails checks nothing.
    pub fn for_agent_hook(options: Options) -> Result<Self> {
        let client = Self::new(options)?;
        // Outside a repository there is nothing to pass over, and `repo` reports the cause to whoever needs one.
        if let Ok(repo) = Repo::discover(&client.options.dir) {
            client.repo.get_or_init(|| repo.lenient());
        }
        Ok(client)
    }

    /// A client that passes over unknown keys. Any other mistake stops the commit or push, and is shown to its author.
    pub fn for_git_hook(options: Options) -> Result<Self> {
        let client = Self::for_agent_hook(options)?;
        let is_damaged = client.repo()?.config_faults().iter().any(ConfigFault::is_damage);
        if is_damaged { Self::new(client.options) } else { Ok(client) }
    }

    /// For a git hook: lefthook may have just run before it, and written its own scripts over meshctl's.
    pub fn restore_git_hooks(&self) {
        if let Err(problem) = self.repo().and_then(|repo| mesh_git::hooks::restore(repo, false).map_err(git_problem)) {
            tracing::warn!(%problem, "the hooks were not put back; the board flags any that are missing");
        }
    }

    /// For the pre-push hook, given what git passed to it.
    pub fn upload_lfs_objects(&self, args: &[OsString], input: &str) -> Result<()> {
        mesh_git::hooks::upload_lfs_objects(self.repo()?, args, input).map_err(git_problem)
    }

    /// What a hook should say about the mistakes that it passed over.
    pub fn config_warnings(&self) -> Vec<String> {
        let faults = self.repo().map(Repo::config_faults).unwrap_or_default();
        let warning = |fault: &ConfigFault| match fault {
            ConfigFault::UnknownKey(error) => {
                format!("{error}; this hook passed over it; correct it, or upgrade meshctl if the key is a newer one")
            }
            ConfigFault::Damage(error) => {
                format!("{error}; this hook used what it could read, and the last commit's settings; {}", error.hint())
            }
        };
        faults.iter().take(MOST_FAULTS).map(warning).collect()
    }

    /// Reports an event as the caller's. Messages in the reply come again unless they are marked as read.
    pub fn report(&self, request: ReportRequest) -> Result<ReportReply> {
        let request = ReportRequest { caller: Some(self.caller_anywhere()?), ..request };
        self.ask(async |node| node.report(request).await)
    }

    /// Who else is at work on `paths`, or with none, in this checkout.
    pub fn inspect(&self, paths: &[Target]) -> Result<InspectReply> {
        let request = InspectRequest { caller: Some(self.caller()?), paths: mesh_proto::Path::all(paths) };
        self.ask(async |node| node.inspect(request).await)
    }

    /// Says that the shell command with this id has ended, and learns what stands against the files that it wrote.
    ///
    /// It also learns what was written meanwhile in `other_checkouts`, given by their roots.
    pub fn end_command(&self, id: &str, other_checkouts: Vec<String>) -> Result<CommandEndReply> {
        let shared = mesh_proto::Path::all(&self.config()?.shared);
        let request = CommandEndRequest { caller: Some(self.caller()?), command: id.into(), shared, other_checkouts };
        self.ask(async |node| node.end_command(request).await)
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

    /// Records which files hold the hooks for `what`, each with a text to look for, so that the node notices if they
    /// are removed.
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
        if let Err(error) = installed::remember(&home, what, within, marks.into_iter().map(note).collect()) {
            tracing::warn!(what, %error, "the change to the hooks was made but not recorded, so the board may not flag missing ones correctly");
        }
    }
}
