//! Converts targets and problems between their protobuf form and mesh-core's types.

use std::time::Duration;

use mesh_core::claim;
use mesh_core::problem::{self, Exit};
use mesh_core::target::{Spelling, Target};
use prost::Message;
use tonic::{Code, Status};

use crate::{Caller, Path, Problem, Targets};

impl From<&Target> for Path {
    fn from(target: &Target) -> Self {
        let Spelling { path, beneath, literal } = target.spelling().clone();
        Self { path, beneath, literal }
    }
}

impl Path {
    pub fn all(targets: &[Target]) -> Vec<Self> {
        targets.iter().map(Self::from).collect()
    }

    pub fn read_all(paths: Vec<Self>) -> Vec<Target> {
        paths.into_iter().map(|Self { path, beneath, literal }| Spelling { path, beneath, literal }.into()).collect()
    }
}

impl Targets {
    pub fn read(self, repo: &str) -> Result<claim::Targets, problem::Problem> {
        let mut seats: Vec<_> = self.seats.into_iter().map(Into::into).collect();
        seats.sort();
        seats.dedup();
        let targets =
            claim::Targets { repo: repo.into(), paths: Path::read_all(self.paths), seats, global: self.global };
        targets.validate()?;
        Ok(targets)
    }
}

impl Caller {
    /// How long a request may look for a leader. Zero means the default, which keeps a whole command under five
    /// seconds.
    pub fn timeout_from_ms(millis: u64) -> Duration {
        Duration::from_millis(if millis == 0 { 4_500 } else { millis.min(u32::MAX.into()) })
    }

    pub fn timeout(&self) -> Duration {
        Self::timeout_from_ms(self.patience_ms)
    }
}

pub fn status_of(problem: problem::Problem) -> Status {
    let code = match problem.exit {
        Exit::Usage => Code::InvalidArgument,
        Exit::NoLeader => Code::Unavailable,
        Exit::Lost => Code::Aborted,
        _ => Code::FailedPrecondition,
    };
    let problem::Problem { exit, code: name, message, hint } = problem;
    let details = Problem { exit: exit as u32, code: name, message: message.clone(), hint };
    Status::with_details(code, message, details.encode_to_vec().into())
}

/// The problem that the node reported. `None` if the call failed in transport instead.
pub fn problem_of(status: &Status) -> Option<problem::Problem> {
    let Problem { exit, code, message, hint } =
        Problem::decode(status.details()).ok().filter(|found| !found.code.is_empty())?;
    Some(problem::Problem { exit: Exit::from_code(exit), code, message, hint })
}

impl crate::Check {
    pub fn ok(name: &str, detail: impl Into<String>) -> Self {
        Self { name: name.into(), status: "ok".into(), detail: detail.into(), hint: String::new() }
    }

    pub fn warning(name: &str, detail: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { status: "warning".into(), hint: hint.into(), ..Self::ok(name, detail) }
    }

    pub fn failed(name: &str, detail: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { status: "failed".into(), ..Self::warning(name, detail, hint) }
    }
}
