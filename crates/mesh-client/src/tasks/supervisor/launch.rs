//! Starting the process of one task.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Instant;

use mesh_core::problem::Problem;
use mesh_core::task;
use mesh_os::process;
use mesh_proto::Task;

use super::{Launched, SuperviseOptions, Supervisor};
use crate::Result;
use crate::tasks::job::{self, Job};
use crate::tasks::launching::{in_background, in_window};
use crate::tasks::{WORKER_COMMAND, unwritable};

impl Supervisor<'_> {
    pub(super) fn launch(&mut self, task: &Task) -> Result<()> {
        let pid = self.start_process(task.id).map_err(|problem| Problem {
            message: format!("no worker could be started for task {}: {}", task.id, problem.message),
            ..problem
        })?;
        let count = self.launched.get(&task.id).map_or(0, |earlier| earlier.count) + 1;
        let launched =
            Launched { process: process::identify(pid), at: Some(Instant::now()), count, ..Launched::default() };
        self.launched.insert(task.id, launched);
        Ok(())
    }

    /// Writes this supervisor's flags where the task's process reads them. It takes `environment` for its own.
    pub(super) fn write_job(&self, id: u64, environment: Option<Vec<(OsString, OsString)>>) -> Result<PathBuf> {
        let SuperviseOptions { command, retries, ttl, tmux, max, .. } = self.options.clone();
        let job = Job {
            task: id,
            checkout: self.client.repo()?.root().to_owned(),
            worktrees: self.worktrees()?,
            command,
            retries,
            ttl,
            in_terminal: tmux,
            environment,
            policy: self.policy.clone(),
            slots: Some(max),
        };
        let file = job::folder_of(self.client, id)?.join(job::FILE);
        job::save(&file, &job).map(|()| file)
    }

    fn start_process(&self, id: u64) -> Result<u32> {
        let home = (OsString::from("MESH_HOME"), self.client.home()?.path().into());
        let inherited =
            std::env::vars_os().filter(|(name, _)| mesh_os::SESSION_VARIABLES.iter().all(|dropped| name != dropped));
        let environment: Vec<_> = inherited.chain([home]).collect();

        let tmux = self.options.tmux;
        let file = self.write_job(id, tmux.then(|| environment.clone()))?;
        let folder = job::folder_of(self.client, id)?;
        let start = || {
            let words = [crate::program::path()?.into(), WORKER_COMMAND.into(), file.into()];
            if tmux { in_window(task::seat(id).as_str(), &words) } else { in_background(&words, environment, &folder) }
        };
        start().map_err(unwritable(&folder))
    }

    /// The folder that holds the tasks' worktrees.
    fn worktrees(&self) -> Result<PathBuf> {
        let root = self.client.repo()?.root();
        match &self.options.worktrees {
            Some(named) => std::path::absolute(self.client.options.dir.join(named)).map_err(unwritable(named)),
            None => {
                Ok(root.with_file_name(format!("{}.tasks", root.file_name().unwrap_or_default().to_string_lossy())))
            }
        }
    }
}
