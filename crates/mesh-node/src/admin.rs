//! The requests about the node as a whole. Each is answered with its status, which several parts contribute to.

use std::sync::Arc;

use mesh_core::problem::Problem;
use mesh_proto::{JoinReply, JoinRequest, LeaveRequest, RecoverRequest, RemoveNodeRequest, Settings, StatusReply};
use tracing::warn;

use crate::Result;
use crate::awake::Awake;
use crate::hooks::HookActivity;
use crate::mail::Mail;
use crate::membership::Membership;
use crate::metrics::Metrics;
use crate::notifier::{NewTargets, Notifier};
use crate::sleep::Sleep;

pub(crate) struct Admin {
    membership: Arc<Membership>,
    mail: Arc<Mail>,
    hooks: Arc<HookActivity>,
    notifier: Arc<Notifier>,
    awake: Arc<Awake>,
    sleep: Arc<Sleep>,
    metrics: Metrics,
}

impl Admin {
    pub fn new(
        membership: &Arc<Membership>,
        mail: &Arc<Mail>,
        hooks: &Arc<HookActivity>,
        notifier: &Arc<Notifier>,
        awake: &Arc<Awake>,
        sleep: &Arc<Sleep>,
        metrics: Metrics,
    ) -> Self {
        Self {
            membership: membership.clone(),
            mail: mail.clone(),
            hooks: hooks.clone(),
            notifier: notifier.clone(),
            awake: awake.clone(),
            sleep: sleep.clone(),
            metrics,
        }
    }

    pub async fn start(&self, changes: &Settings) -> Result<()> {
        let targets = changes.notify.as_ref().map(NewTargets::read).transpose()?;
        self.membership.start(changes).await?;
        if let Some(targets) = targets {
            self.notifier.configure(targets).await?;
        }
        self.serve_metrics_if_possible().await;
        Ok(())
    }

    pub async fn configure(&self, changes: Settings) -> Result<StatusReply> {
        let targets = changes.notify.as_ref().map(NewTargets::read).transpose()?;
        self.membership.configure(&changes).await?;
        if let Some(targets) = targets {
            self.membership.mesh().settle().await;
            self.notifier.configure(targets).await?;
        }
        if changes.metrics.is_some() {
            self.metrics.follow_settings().await?;
        } else {
            self.serve_metrics_if_possible().await;
        }
        Ok(self.settled_status().await)
    }

    pub async fn join(&self, request: JoinRequest) -> Result<JoinReply> {
        let joined = self.membership.join(request).await.inspect_err(log_failure("join"))?;
        Ok(JoinReply {
            status: Some(with_warnings(self.status(), joined.warnings)),
            lost: joined.lost,
            repeated_numbers: joined.repeated_numbers,
            dropped: joined.dropped,
        })
    }

    pub async fn leave(&self, request: LeaveRequest) -> Result<StatusReply> {
        let warnings = self.membership.leave(request).await.inspect_err(log_failure("leave"))?;
        if let Err(problem) = self.mail.clear_outbox().await {
            warn!(%problem, "undelivered messages have yet to be returned");
        }
        Ok(with_warnings(self.settled_status().await, warnings))
    }

    pub async fn remove_node(&self, request: RemoveNodeRequest) -> Result<StatusReply> {
        self.membership.remove_node(request).await.inspect_err(log_failure("nodes remove"))?;
        Ok(self.status())
    }

    pub async fn recover(&self, request: RecoverRequest) -> Result<StatusReply> {
        let warnings = self.membership.recover(request).await.inspect_err(log_failure("recover"))?;
        Ok(with_warnings(self.settled_status().await, warnings))
    }

    pub async fn settled_status(&self) -> StatusReply {
        self.membership.settle().await;
        self.status()
    }

    pub fn status(&self) -> StatusReply {
        let mut status = self.membership.status();
        status.pid = std::process::id();
        status.restarted_by_host = std::env::var_os("MESH_SERVICE").is_some_and(|value| value == "1");
        status.hooks = self.hooks.by_client();
        self.notifier.describe(&mut status);
        self.awake.describe(&mut status);
        self.sleep.describe(&mut status);

        status.metrics = self.metrics.address().map(|address| address.to_string());
        if let Some(wanted) = self.membership.mesh().metrics_address().filter(|_| status.metrics.is_none()) {
            status.warnings.push(format!("metrics could not be served on {wanted}; the log says why"));
        }
        status
    }

    /// A port that has been taken since it was asked for must not keep the node down. `status` tells of it.
    async fn serve_metrics_if_possible(&self) {
        if let Err(problem) = self.metrics.follow_settings().await {
            warn!("{problem}");
        }
    }
}

/// These requests are rare and quote nothing of a user's work, so the cause is logged in full.
fn log_failure(command: &'static str) -> impl FnOnce(&Problem) {
    move |problem| warn!(command, code = problem.code, %problem, "a change of membership failed")
}

fn with_warnings(mut status: StatusReply, warnings: Vec<String>) -> StatusReply {
    status.warnings.extend(warnings);
    status
}
