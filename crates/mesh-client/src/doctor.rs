//! Checking everything that meshctl depends on, with the way to mend each fault.

use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use mesh_core::level;
use mesh_core::problem::Problem;
use mesh_core::text::shell_word;
use mesh_git::hooks;
use mesh_proto::{Caller, Check, StatusReply};

use crate::describe::age;
use crate::{Client, Result, codex_trust, git_problem};

pub(crate) struct Diagnosis {
    pub checks: Vec<Check>,
    /// The status that the checks were based on.
    pub status: Result<StatusReply>,
}

impl Client {
    pub fn doctor(&self) -> Vec<Check> {
        self.diagnose().checks
    }

    pub(crate) fn diagnose(&self) -> Diagnosis {
        let failed = |name, problem: Problem| vec![Check::failed(name, problem.message, problem.hint)];

        // A node that starts corrects its folder's permissions, so check them first.
        let mut checks = self.check_folder().unwrap_or_else(|problem| failed("folder", problem));

        let status = self.node_status();
        let node_checks = status.clone().and_then(|status| self.check_node(&status));
        checks.extend(node_checks.unwrap_or_else(|problem| failed("node", problem)));

        if self.is_in_repository() {
            checks.extend(self.check_repository().unwrap_or_else(|problem| failed("repository", problem)));
            if let Ok(status) = &status {
                let has_agent_hooks = self.home().is_ok_and(|home| mesh_os::installed::has_agents(&home));
                checks.extend(self.check_keys(status));
                checks.push(check_agents(status, has_agent_hooks));
            }
        }
        checks.extend(codex_trust::check(self.repo().ok()));
        Diagnosis { checks, status }
    }

    fn check_folder(&self) -> Result<Vec<Check>> {
        let home = self.home()?;
        home.create()?;
        let found = home.path().metadata().map_err(|error| home.unusable(&error))?;
        let path = home.path().to_string_lossy();
        Ok(vec![match (found.uid() == mesh_os::user_id(), found.mode() & 0o077) {
            (false, _) => Check::failed(
                "folder",
                format!("{path} belongs to another user"),
                "point MESH_HOME at a folder of your own",
            ),
            (_, 0) => Check::ok("folder", format!("only you can open {path}")),
            _ => Check::failed(
                "folder",
                format!("others can open {path}, which holds the node's key"),
                format!("chmod 700 {}", shell_word(&path)),
            ),
        }])
    }

    fn check_node(&self, status: &StatusReply) -> Result<Vec<Check>> {
        let ours = env!("CARGO_PKG_VERSION");
        let detail = format!("{} runs meshctl {} as process {}", status.node, status.version, status.pid);
        let mut checks = vec![match status.version == ours && status.node_level == level::HIGHEST {
            true => Check::ok("node", detail),
            false => Check::warning(
                "node",
                format!("{detail}, at rule level {}; this command is {ours}, at {}", status.node_level, level::HIGHEST),
                "restart it with `meshctl down` and `meshctl up`",
            ),
        }];
        checks.extend(self.reboot_risk(status).map(|risk| Check::warning("service", risk.message, risk.hint)));
        let caller = self.caller_anywhere().unwrap_or_else(|_| Caller::default());
        checks.extend(self.ask_within(Duration::from_secs(20), async |node| node.diagnose(caller).await)?.checks);
        Ok(checks)
    }

    /// A file that cannot be read at all is the repository check's to report.
    fn check_keys(&self, status: &StatusReply) -> Option<Check> {
        let lowest = status.nodes.iter().map(|node| node.level).min().filter(|lowest| *lowest < level::HIGHEST)?;
        let keys = self.repo().ok()?.config_keys_above(lowest).ok().filter(|keys| !keys.is_empty())?;
        let old: Vec<_> = status.nodes.iter().filter(|node| node.level == lowest).map(|node| &*node.name).collect();
        let keys = keys.join(", ");
        let old = old.join(", ");
        let detail = format!("the meshctl on {old} stops at {keys} in .mesh.toml, and its hooks then check nothing");
        Some(Check::warning("config", detail, format!("upgrade {old}, or take those keys out until then")))
    }

    fn check_repository(&self) -> Result<Vec<Check>> {
        mesh_git::require_recent().map_err(git_problem)?;
        let repo = self.repo()?;
        let id = self.caller()?.repo;
        let base = repo.base(None).map_err(git_problem)?.name;
        let fetched = repo.freshness();
        let detail = format!("{id:.10}, with the base {base}");
        let mut checks = vec![match fetched.last_fetch_seconds {
            _ if repo.is_shallow() => Check::failed(
                "repository",
                "it is a shallow clone, so other branches cannot be seen",
                "run `git fetch --unshallow`",
            ),
            _ if fetched.single_branch => Check::warning(
                "repository",
                "it fetches only some branches",
                "run `git remote set-branches origin '*'`, then fetch",
            ),
            Some(seconds) if fetched.fetch_is_old => {
                Check::warning("repository", format!("{detail}, last fetched {} ago", age(seconds)), "run `git fetch`")
            }
            _ => Check::ok("repository", detail),
        }];
        checks.push(match hooks::status(repo).map_err(git_problem)?.installed {
            true => Check::ok("git hooks", "commits and pushes are checked"),
            false => Check::warning(
                "git hooks",
                "they are missing or out of date, so commits may go unchecked",
                "run `meshctl setup git`",
            ),
        });
        for series in self.config()?.series.iter().filter(|series| series.looks_ordered()) {
            let (cause, step) = crate::git::describe::unmarked(&series.name);
            checks.push(Check::warning("series", cause, step));
        }
        let by_hand = "have each agent claim its paths, and land with `meshctl land BOOKMARK`";
        checks.extend(self.jj_gap().map(|gap| Check::warning("jj", gap, by_hand)));
        Ok(checks)
    }
}

fn check_agents(status: &StatusReply, are_installed: bool) -> Check {
    let heard = status.hooks.iter().filter_map(|hook| Some(format!("{} {} ago", hook.client, age(hook.age_seconds?))));
    match heard.collect::<Vec<_>>().join(", ") {
        none if none.is_empty() && are_installed => {
            Check::warning("agent hooks", "they were installed, but no event has come", "start a new agent session")
        }
        none if none.is_empty() => Check::warning(
            "agent hooks",
            "no event ever came",
            "run `meshctl setup claude` (or codex, gemini, cursor), then start a session",
        ),
        heard => Check::ok("agent hooks", format!("last heard from {heard}")),
    }
}
