//! The lander's view of the queue: its standing from the parent process, and its position from the node.
//!
//! Each comes through a thread of its own, since the lander blocks on git. If the node cannot be reached, the lander
//! only misses the chance to check early.

use std::convert::Infallible;
use std::io;
use std::time::Duration;

use mesh_core::merge_queue::{Position, Progress, Turn};
use mesh_core::problem::{Code, Problem};
use mesh_proto::{LandingReport, landing_report};
use tokio::sync::watch;

use crate::run::early::Standing;
use crate::{Client, Options, Result};

const RETRY_AFTER: Duration = Duration::from_millis(500);

#[derive(Clone, Default)]
enum Heard {
    #[default]
    Nothing,
    Position(Position),
    /// This node or its mesh is too old to pass reports on.
    Unsupported(Problem),
}

pub(super) struct QueueLink {
    /// `None` once the claim has left the queue.
    standing: watch::Receiver<Option<Standing>>,
    heard: watch::Receiver<Heard>,
    report: watch::Sender<LandingReport>,
}

impl QueueLink {
    pub fn open(client: &Client, branch: &str, base: &str) -> Self {
        let first = read_standing();
        let claim = first.as_ref().map(|first| first.claim.clone()).unwrap_or_default();
        let (tell_standing, standing) = watch::channel(first);
        std::thread::spawn(move || {
            while tell_standing.borrow().is_some() {
                tell_standing.send_replace(read_standing());
            }
        });

        let first = LandingReport { claim, branch: branch.to_owned(), base: base.to_owned(), ..Default::default() };
        let (report, reports) = watch::channel(first);
        let (tell_heard, heard) = watch::channel(Heard::Nothing);
        // The parent starts the node again if it has crashed.
        let options = Options { autostart: false, ..client.options.clone() };
        std::thread::spawn(move || match Client::new(options) {
            Ok(client) => client.runtime.block_on(client.keep_reporting(reports, &tell_heard)),
            Err(problem) => tracing::warn!(%problem, "the queue will not hear from this landing"),
        });
        Self { standing, heard, report }
    }

    pub fn standing(&self) -> Option<Standing> {
        self.standing.borrow().clone()
    }

    /// Takes in what has arrived. `None` once the claim has left the queue.
    pub fn turn(&mut self) -> Option<(Standing, Turn)> {
        let standing = self.standing.borrow_and_update().clone()?;
        let turn = match &*self.heard.borrow_and_update() {
            _ if standing.fence.is_some() => Turn::Seated,
            Heard::Position(position) => Turn::Queued(position.clone()),
            Heard::Nothing | Heard::Unsupported(_) => Turn::Unknown,
        };
        Some((standing, turn))
    }

    /// Why no position will ever come.
    pub fn obstacle(&self) -> Option<Problem> {
        match &*self.heard.borrow() {
            Heard::Unsupported(problem) => Some(problem.clone()),
            _ => None,
        }
    }

    /// Returns once [`Self::turn`] has news.
    pub async fn changed(&mut self) {
        tokio::select! {
            _ = self.standing.changed() => {}
            Ok(()) = self.heard.changed() => {}
        }
    }

    pub fn report(&self, claim: &str, progress: &Progress, note: &str) {
        self.report.send_if_modified(|report| {
            let progress = landing_report::Progress::of(progress);
            let latest = LandingReport { claim: claim.to_owned(), progress, note: note.to_owned(), ..report.clone() };
            std::mem::replace(report, latest) != *report
        });
    }
}

fn read_standing() -> Option<Standing> {
    let line = io::stdin().lines().next()?;
    let standing = line.and_then(|line| Ok(serde_json::from_str(&line)?));
    standing.inspect_err(|error| tracing::warn!(%error, "the lander cannot hear its parent")).ok()
}

impl Client {
    async fn keep_reporting(&self, mut reports: watch::Receiver<LandingReport>, heard: &watch::Sender<Heard>) {
        while reports.has_changed().is_ok() {
            match self.report_until_changed(&mut reports, heard).await {
                Ok(()) => {}
                Err(problem) if problem.is(Code::NeedsLevel) || problem.is(Code::OldNode) => {
                    heard.send_replace(Heard::Unsupported(problem));
                    return;
                }
                Err(problem) => {
                    tracing::debug!(%problem, "the report is sent again shortly");
                    heard.send_replace(Heard::Nothing);
                    tokio::time::sleep(RETRY_AFTER).await;
                }
            }
        }
    }

    async fn report_until_changed(
        &self,
        reports: &mut watch::Receiver<LandingReport>,
        heard: &watch::Sender<Heard>,
    ) -> Result<()> {
        let report = reports.borrow_and_update().clone();
        let mut positions = self.call(self.reply_timeout(), async |node| node.report_landing(report).await).await?;
        let mut pass_on = async |longest| {
            let position = self.receive(&mut positions, longest).await?;
            let position = position.ok_or_else(|| self.failure(&tonic::Status::aborted("")))?;
            heard.send_replace(Heard::Position(position.into()));
            Ok::<_, Problem>(())
        };

        // The first position shows that the node has this report, so the next one cannot overtake it.
        pass_on(self.reply_timeout()).await?;
        let following = async {
            loop {
                pass_on(Duration::MAX).await?;
            }
        };
        tokio::select! {
            _ = reports.changed() => Ok(()),
            failed = following => Result::<Infallible>::map(failed, drop),
        }
    }
}
