//! Reading what a supervisor reports of a task.

use std::time::Duration;

use mesh_core::limits;
use mesh_core::problem::Problem;
use mesh_core::task::{Landing, Phase, ProgressReport, Usage};
use mesh_core::text::clip;
use mesh_core::time::WallTime;
use mesh_proto::{TaskProgress, task_progress};

use crate::Result;

pub(super) fn read_progress(progress: TaskProgress, shares_logs: bool) -> Result<ProgressReport> {
    let short = |text: &str| clip(text, limits::LAST_WORDS_CHARS).into_owned();
    let phase = match progress.phase() {
        task_progress::Phase::Unchanged => None,
        task_progress::Phase::Working => Some(Phase::Working),
        task_progress::Phase::Paused => {
            Some(Phase::Paused { until: progress.until_ms.map(WallTime), why: short(&progress.why) })
        }
        task_progress::Phase::Reviewing => Some(Phase::Reviewing),
        task_progress::Phase::Landing => Some(Phase::Landing),
    };
    let usage = progress.usage.map(|usage| Usage {
        at: WallTime(usage.at_ms),
        cost_micros: usage.cost_usd.map(|dollars| (dollars * 1e6).round() as u64),
        limited: Duration::from_millis(usage.limited_ms),
        stalled: Duration::from_millis(usage.stalled_ms),
    });

    let TaskProgress { last_words, pushed_to, landing, .. } = progress;
    pushed_to.iter().try_for_each(|branch| Problem::check_length("the branch", branch, limits::INTENT_BYTES))?;
    for commit in landing.iter().flat_map(|landing| [&landing.commit, &landing.onto]) {
        Problem::check_name("the commit", commit)?;
    }
    let landing = landing.map(|landing| Landing { commit: landing.commit, onto: landing.onto });
    // Words that stay here still replace an earlier worker's, which would otherwise pass for this one's.
    let last_words = last_words.map(|words| if shares_logs { short(&words) } else { String::new() });
    Ok(ProgressReport { phase, last_words, usage, pushed_to, landing })
}
