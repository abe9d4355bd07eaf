//! Watching a running worker or reviewer, and having it stopped if it hangs or has nothing left to do.

use std::path::Path;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use mesh_core::supervisor::{Overrun, Stopwatch, TimeLimits};
use mesh_core::target::Target;
use mesh_core::task::Status;
use mesh_core::time::WallTime;
use mesh_git::Repo;
use mesh_proto::WorkerReply;
use tokio_util::sync::CancellationToken;
use walkdir::WalkDir;

use super::output::{Log, Output};
use crate::tasks::shift::Shift;
use crate::{Client, Options, Result};

const TICK: Duration = Duration::from_millis(100);
const ASK_EVERY: Duration = Duration::from_secs(1);
/// A worker that has asked a question or closed its task gets this long to end by itself.
const FAREWELL: Duration = Duration::from_secs(5);
/// A command that says nothing of its model has got past a usage limit if it runs this long.
const THROUGH_AFTER: Duration = Duration::from_secs(60);
const MOST_FILES_LOOKED_AT: usize = 2_000_000;

#[derive(Debug, Clone, Copy)]
pub(super) enum Stopped {
    Overran(Overrun),
    /// Its task asks or is closed.
    Dismissed,
}

#[derive(Default)]
pub(super) struct Watched {
    pub stopped: Option<Stopped>,
    /// The paths of its scoped claims, which may end with its session.
    pub scope: Vec<Target>,
}

pub(super) struct Watcher<'a> {
    /// For a client of its own, since it runs on another thread.
    pub options: Options,
    pub tree: &'a Repo,
    pub output: &'a Output,
    pub log: &'a Log,
    pub shift: &'a Shift,
    pub started: WallTime,
    pub limits: TimeLimits,
    /// It has a terminal, and would wait at its prompt for ever.
    pub is_interactive: bool,
    pub stop: &'a CancellationToken,
}

impl Watcher<'_> {
    /// Returns when the sender of `running` is dropped.
    pub fn watch(&self, running: Receiver<()>) -> Result<Watched> {
        let client = Client::new(Options { deadline: Some(ASK_EVERY * 2), ..self.options.clone() })?;
        let mut watched = Watched::default();
        let mut stopwatch = Stopwatch::default();
        let mut latest = ask(&client).unwrap_or_default();
        let mut output_mark = self.output.mark();
        let mut is_through = false;
        let mut finished_at = None;
        let (mut ticked, mut asked) = (Instant::now(), Instant::now());

        while running.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
            stopwatch.tick(std::mem::replace(&mut ticked, Instant::now()).elapsed(), latest.is_landing);
            self.log.keep_within_limit();
            let earlier_mark = std::mem::replace(&mut output_mark, self.output.mark());
            if output_mark != earlier_mark {
                stopwatch.was_active(Duration::ZERO);
            }
            if !is_through && (self.output.has_model_answered() || stopwatch.running_for() >= THROUGH_AFTER) {
                is_through = self.shift.got_through(self.started).is_ok();
            }
            if watched.stopped.is_some() {
                continue;
            }

            // Before it is stopped, it gets one more look.
            if asked.elapsed() >= ASK_EVERY || stopwatch.overrun(self.limits).is_some() {
                asked = Instant::now();
                let earlier_mark = latest.hook_mark;
                latest = ask(&client).unwrap_or(latest);
                if latest.hook_mark != earlier_mark || latest.is_landing {
                    stopwatch.was_active(Duration::ZERO);
                }
                watched.note_scope(&latest);
            }
            if let Some(Overrun::Silent(span)) = stopwatch.overrun(self.limits)
                && let Some(ago) = latest_change(self.tree, span)
            {
                stopwatch.was_active(ago);
            }

            if self.has_nothing_to_do(&latest) {
                let is_due = finished_at.get_or_insert_with(Instant::now).elapsed() >= FAREWELL;
                watched.stopped = is_due.then_some(Stopped::Dismissed);
            } else {
                finished_at = None;
                watched.stopped = stopwatch.overrun(self.limits).map(Stopped::Overran);
            }
            if watched.stopped.is_some() {
                self.stop.cancel();
            }
        }

        ask(&client).inspect(|last| watched.note_scope(last));
        Ok(watched)
    }

    fn has_nothing_to_do(&self, reply: &WorkerReply) -> bool {
        reply.task.as_ref().is_some_and(|task| task.has_status(Status::Asking) || (self.is_interactive && !task.ours))
    }
}

impl Watched {
    fn note_scope(&mut self, reply: &WorkerReply) {
        for path in mesh_proto::Path::read_all(reply.scope.clone()) {
            if !self.scope.contains(&path) {
                self.scope.push(path);
            }
        }
    }
}

/// `None` while the node is away, which is no reason to stop a worker.
fn ask(client: &Client) -> Option<WorkerReply> {
    let reply = client.caller().and_then(|caller| client.ask(async |node| node.worker(caller).await));
    reply.inspect_err(|problem| tracing::debug!(%problem, "the node did not say how the worker is doing")).ok()
}

/// How long ago some file in `tree` changed, if that was within `span`. Build output and commits count.
fn latest_change(tree: &Repo, span: Duration) -> Option<Duration> {
    let age = |path: &Path| path.symlink_metadata().ok()?.modified().ok()?.elapsed().ok();
    let files =
        WalkDir::new(tree.root()).into_iter().flatten().take(MOST_FILES_LOOKED_AT).map(|entry| entry.into_path());
    let ages = files.chain([tree.git_dir().join("logs/HEAD")]).filter_map(|path| age(&path));
    ages.min().filter(|age| *age < span)
}
