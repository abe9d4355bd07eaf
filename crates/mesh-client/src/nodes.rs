//! Starting and stopping the node, and changing who is in its mesh.

use std::io::Write;
use std::path::Path;
use std::time::Duration;

use mesh_core::level;
use mesh_core::notification::Target;
use mesh_core::problem::{Code, Exit, Problem};
use mesh_os::input;
use mesh_proto::*;

use crate::client::nonzero_millis;
use crate::connection::{self, POLL, Stub};
use crate::{Client, Result};

/// The timeout of calls that restart the node's ledger, which may be large.
const RECONFIGURE_TIMEOUT: Duration = Duration::from_secs(60);
const PROGRESS_EVERY: Duration = Duration::from_secs(1);

/// A level 1 node reports no levels.
fn with_levels(mut status: StatusReply) -> StatusReply {
    let of_members = status.nodes.iter_mut().map(|node| &mut node.level);
    for level in [&mut status.level, &mut status.node_level].into_iter().chain(of_members) {
        *level = level::FIRST.max(*level);
    }
    status
}

async fn until_stalled(mut node: Stub, longest: Duration, show: impl Fn(&JoinProgress)) {
    let mut last = JoinProgress::default();
    loop {
        let next_change = async {
            loop {
                tokio::time::sleep(PROGRESS_EVERY).await;
                // An older node does not know the call, and so never shows progress.
                match node.get_join_progress(Empty {}).await.map(tonic::Response::into_inner) {
                    Ok(progress) if progress != last => return progress,
                    Ok(_) => {}
                    Err(error) => tracing::debug!(%error, "the progress of a join is unknown"),
                }
            }
        };
        let Ok(progress) = tokio::time::timeout(longest, next_change).await else { return };
        if progress.total > 1 || (progress.total == 1 && progress.bytes_moved > 0) {
            show(&progress);
        }
        last = progress;
    }
}

impl Client {
    /// Starts the node whatever `MESH_AUTOSTART` says, and applies `settings`.
    pub fn up(&self, settings: Settings) -> Result<StatusReply> {
        let stub = self.runtime.block_on(connection::start(&self.home()?, &settings))?;
        self.stub.replace(Some(stub));

        // A level 1 node passes over settings that it does not know.
        let has_new_settings =
            settings.notify.is_some() || settings.share_logs.is_some() || settings.keep_vote.is_some();
        if has_new_settings && self.node_status()?.node_level == level::FIRST {
            return Err(self.failure(&tonic::Status::unimplemented("")));
        }
        self.ask_within(RECONFIGURE_TIMEOUT, async |node| node.configure(settings).await)
            .map(|status| self.with_risks(with_levels(status)))
    }

    /// Checks `targets`. The commands among them will run in this client's folder, with this process's `PATH`.
    pub fn notify_settings(&self, targets: Vec<String>) -> Result<NotifySettings> {
        Target::parse_all(&targets)?;
        let folder = std::path::absolute(&self.options.dir).unwrap_or_else(|_| self.options.dir.clone());
        let path = std::env::var_os("PATH").unwrap_or_default();
        Ok(NotifySettings { targets, folder: folder.to_string_lossy().into(), path: path.to_string_lossy().into() })
    }

    /// Returns once the node has exited, with its last status; `None` if none was running.
    pub fn down(&self) -> Result<Option<StatusReply>> {
        let home = self.home()?;
        let stopping = async {
            let mut status = None;
            while connection::is_running(&home) {
                if let Some(mut node) = connection::dial(&home).await?.filter(|_| status.is_none()) {
                    match node.stop(Empty {}).await {
                        Ok(reply) => status = Some(reply.into_inner()),
                        Err(error) => {
                            tracing::debug!(%error, "the request to stop failed, and is repeated while the node runs")
                        }
                    }
                }
                tokio::time::sleep(POLL).await;
            }
            Ok(status)
        };
        let stopped = self.runtime.block_on(async { tokio::time::timeout(RECONFIGURE_TIMEOUT / 4, stopping).await });
        stopped.map_err(|_| {
            Problem::of(
                Code::NodeHung,
                "the node did not stop in time",
                "end its process; nothing acknowledged is lost",
            )
        })?
    }

    pub fn status(&self) -> Result<StatusReply> {
        self.node_status().map(|status| self.with_risks(status))
    }

    /// The node's status, without the warnings that the client adds about its service.
    pub(crate) fn node_status(&self) -> Result<StatusReply> {
        self.ask(async |node| node.status(Empty {}).await).map(with_levels)
    }

    fn with_risks(&self, mut status: StatusReply) -> StatusReply {
        status.warnings.extend(self.reboot_risk(&status).map(|risk| format!("{}; {}", risk.message, risk.hint)));
        status
    }

    pub fn invite(&self, uses: u32, valid: Option<Duration>) -> Result<InviteReply> {
        let request = InviteRequest { uses, valid_ms: valid.map_or(0, nonzero_millis), patience_ms: self.timeout_ms() };
        self.ask(async |node| node.invite(request).await)
    }

    pub fn join(&self, token: String, ephemeral: bool) -> Result<JoinReply> {
        self.join_with_progress(token, ephemeral, |_| {})
    }

    /// Waits for as long as the join makes progress, and shows each step of a long one.
    pub fn join_with_progress(
        &self,
        token: String,
        ephemeral: bool,
        show: impl Fn(&JoinProgress),
    ) -> Result<JoinReply> {
        let request = JoinRequest { token, ephemeral, patience_ms: self.timeout_ms() };
        let longest_stall = RECONFIGURE_TIMEOUT + self.options.timeout.unwrap_or_default() * 2;
        let reply = self.ask_within(Duration::MAX, async |node| {
            let watcher = node.clone();
            tokio::select! {
                reply = node.join(request) => reply.map(|reply| reply.map(Some)),
                () = until_stalled(watcher, longest_stall, show) => Ok(tonic::Response::new(None)),
            }
        });
        reply?.ok_or_else(connection::hung)
    }

    pub fn remove_node(&self, name: String) -> Result<StatusReply> {
        let request = RemoveNodeRequest { name, patience_ms: self.timeout_ms() };
        self.ask_within(RECONFIGURE_TIMEOUT, async |node| node.remove_node(request).await)
    }

    /// Raises the mesh's rule level to this node's, if no member but those named is below it.
    pub fn raise(&self, leave_behind: Vec<String>) -> Result<RaiseReply> {
        let request = RaiseRequest { leave_behind, patience_ms: self.timeout_ms() };
        self.ask_within(RECONFIGURE_TIMEOUT, async |node| node.raise(request).await)
    }

    pub fn leave(&self, force: bool) -> Result<StatusReply> {
        let request = LeaveRequest { force, patience_ms: self.timeout_ms() };
        self.ask_within(RECONFIGURE_TIMEOUT, async |node| node.leave(request).await)
    }

    /// Starts a new epoch, from `backup` if there is one.
    pub fn recover(&self, backup: Option<&Path>, force: bool) -> Result<StatusReply> {
        let backup = backup.map(|file| self.read_file(file, LARGEST_MESSAGE)).transpose()?;
        self.ask_within(RECONFIGURE_TIMEOUT, async |node| node.recover(RecoverRequest { backup, force }).await)
    }

    /// Replaces `file` only once the new backup is whole. Returns whether a leader confirmed it.
    pub fn backup(&self, file: &Path) -> Result<bool> {
        let BackupReply { backup, confirmed } =
            self.ask_within(RECONFIGURE_TIMEOUT, async |node| node.backup(Empty {}).await)?;
        let path = self.options.dir.join(file);
        let write = || {
            let mut draft = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&self.options.dir))?;
            draft.write_all(&backup)?;
            draft.as_file().sync_all()?;
            std::io::Result::Ok(draft.persist(&path)?)
        };
        let hint = "name a file in a folder that exists and has room";
        write().map_err(|error| {
            Problem::of(Code::Unwritable, format!("cannot write {}: {error}", file.display()), hint)
        })?;
        Ok(confirmed)
    }

    /// The fleet's three PEM files in `folder`.
    pub fn read_fleet(&self, folder: &Path, found: bool) -> Result<Fleet> {
        let read = |name| self.read_file(&folder.join(name), input::LARGEST_TEXT);
        Ok(Fleet { ca: read("ca.pem")?, certificate: read("node.pem")?, key: read("node.key")?, found })
    }

    fn read_file(&self, file: &Path, limit: usize) -> Result<Vec<u8>> {
        let unreadable = |error| {
            Problem::of(Code::Unreadable, format!("cannot read {}: {error}", file.display()), "check its path")
                .exiting(Exit::Error)
        };
        input::read_file(&self.options.dir.join(file), limit).map_err(unreadable)
    }
}
