//! What must hold before a supervisor takes its first task. A mistake here would otherwise fail every task in turn.

use std::ffi::OsString;

use mesh_core::level;
use mesh_core::problem::{Code, Problem};

use super::SuperviseOptions;
use crate::tasks::{Policy, locate};
use crate::{Client, Result, git_problem};

/// Returns the worker's command, with the full path of its program.
pub(super) fn check(client: &Client, options: &SuperviseOptions, policy: &Policy) -> Result<Vec<OsString>> {
    mesh_git::require_recent().map_err(git_problem)?;
    let agent = policy.agent.map(|agent| OsString::from(agent.name()));
    let mut command: Vec<_> = agent.into_iter().chain(options.command.iter().cloned()).collect();
    let no_worker = || Problem::usage("there is no worker", "name an agent with --agent, or a command after --");
    let program = command.first_mut().ok_or_else(no_worker)?;
    *program = locate(program, &client.options.dir)?.into();
    if options.tmux {
        locate("tmux".as_ref(), &client.options.dir)?;
    }

    if policy.push && client.mainlines()?.remote().is_none() {
        let hint = "leave out --push, or give the base a remote";
        return Err(Problem::of(Code::NoRemote, "--push needs a remote, and the base is a local branch", hint));
    }
    if policy.land && !policy.review && !has_check(client)? {
        let hint = "set `check` in .mesh.toml, or add --review";
        return Err(Problem::usage(
            "--land needs a check or a review, or anything that a worker writes would land",
            hint,
        ));
    }
    if policy.delivers() {
        let hint = "set user.name and user.email with `git config`, since the supervisor commits";
        client.repo()?.require_identity().map_err(|error| Problem::of(Code::GitFailed, error.to_string(), hint))?;
    }
    if (policy.delivers() || policy.push) && client.status()?.level < level::HASHED {
        let message = format!("--agent, --land, --review and --push need rule level {}", level::HASHED);
        return Err(Problem::of(Code::NeedsLevel, message, "`meshctl status` names the machines to upgrade"));
    }
    Ok(command)
}

fn has_check(client: &Client) -> Result<bool> {
    let is_set = || Ok::<_, Problem>(client.with_base_settings()?.config()?.check.is_some());
    if is_set()? {
        return Ok(true);
    }
    // Another machine may have landed one since the last fetch.
    client.mainlines()?.fetch().map_err(git_problem)?;
    is_set()
}
