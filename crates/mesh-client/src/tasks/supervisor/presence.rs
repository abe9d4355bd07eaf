//! What a supervisor tells the board about itself.

use mesh_core::limits;
use mesh_core::problem::Code;
use mesh_core::supervisor::Pause;
use mesh_core::text::clip;
use mesh_core::time::millis;
use mesh_proto::supervisor_report::State;
use mesh_proto::{SupervisorReport, Task};

use super::{Supervised, Supervisor};
use crate::Result;

/// Another machine's pushed tasks are handed out again once it has been away for this many TTLs.
const RECLAIM_AFTER_TTLS: u32 = 5;

impl Supervisor<'_> {
    pub(super) fn show_presence(&mut self, pause: Option<&Pause>, tasks: &[Task]) -> Result<()> {
        let reclaims_after = self.options.ttl.unwrap_or(limits::DEFAULT_TTL) * RECLAIM_AFTER_TTLS;
        let report = SupervisorReport {
            caller: None,
            state: if pause.is_some() { State::Paused } else { State::Running }.into(),
            reason: pause.map(|pause| pause.why.clone()).unwrap_or_default(),
            paused_until_ms: pause.map(|pause| pause.until.0),
            slots: self.options.max as u32,
            reclaims_after_ms: self.policy.push.then(|| millis(reclaims_after)),
        };
        if self.reported.as_ref() == Some(&report) {
            return Ok(());
        }

        // A pause from an earlier supervisor would otherwise look like a hang.
        if let Some(pause) = pause.filter(|_| self.reported.is_none()) {
            let line = format!("paused until {:.19}Z: {}; --unpause tries at once", pause.until.rfc3339(), pause.why);
            (self.tell)(&tasks.first().cloned().unwrap_or_default(), line);
        }
        match self.report(report.clone()) {
            // It is asked again, since the mesh or the node may be upgraded meanwhile.
            Err(problem) if problem.is(Code::NeedsLevel) || problem.is(Code::OldNode) => {
                tracing::debug!(%problem, "the supervisor is not on the board");
                self.reported = pause.is_some().then_some(report);
            }
            reported => self.reported = reported.map(|()| Some(report))?,
        }
        Ok(())
    }

    pub(super) fn take_leave(&self, ended: &Result<Supervised>) {
        let (state, reason) = match ended {
            Ok(Supervised::Drained { .. }) => (State::Drained, String::new()),
            Ok(Supervised::OverBudget(spent)) => (State::Stopped, format!("its budget is spent, at ${spent:.2}")),
            Err(problem) => (State::Stopped, clip(&problem.message, 500).into_owned()),
        };
        let slots = self.options.max as u32;
        if let Err(problem) = self.report(SupervisorReport { state: state.into(), reason, slots, ..Default::default() })
        {
            tracing::debug!(%problem, "the board is not told why the supervisor has ended");
        }
    }

    fn report(&self, report: SupervisorReport) -> Result<()> {
        let report = SupervisorReport { caller: Some(self.client.caller()?), ..report };
        self.client.ask(async |node| node.report_supervisor(report).await).map(drop)
    }
}
