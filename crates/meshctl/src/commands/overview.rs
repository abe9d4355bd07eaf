//! `meshctl` alone: where you stand, and the next useful step. It starts no node and changes nothing.

use std::process::ExitCode;
use std::time::Duration;

use mesh_agents::AgentClient;
use mesh_agents::setup::{installed_clients, is_set_up};
use mesh_client::describe::some_of;
use mesh_client::{Result, git_problem};
use mesh_core::conflict::Verdict;
use mesh_core::task::Status;
use mesh_core::text::count;
use mesh_git::CONFIG_FILE;
use mesh_proto::{BoardReply, Task};
use serde::Serialize;

use super::board::summary::Summary;
use super::{Context, DONE};
use crate::output::Text;

const TIME_FOR_CONFLICTS: Duration = Duration::from_secs(3);

#[derive(Serialize)]
struct Overview {
    /// `None` outside a repository.
    repository: Option<Repository>,
    /// `None` while the node is not running.
    node: Option<String>,
    board: Option<Summary>,
    tasks: Option<Tasks>,
    /// Why the board is incomplete.
    gaps: Vec<String>,
    warnings: Vec<String>,
    next: Step,
}

#[derive(Serialize)]
struct Repository {
    name: String,
    branch: Option<String>,
    /// It has a `.mesh.toml`.
    is_initialized: bool,
    has_commits: bool,
    /// The base has that file too, so that landings and other clones see it.
    is_shared: bool,
    /// The files in which git would not merge this checkout's changes with another's, or with the base.
    conflicts: Vec<String>,
    has_check: bool,
    /// The agent clients that are installed, and those that have meshctl's hooks.
    agents: Vec<&'static str>,
    connected_agents: Vec<&'static str>,
}

#[derive(Serialize)]
struct Tasks {
    open: usize,
    ready: usize,
    taken: usize,
    need_person: usize,
}

#[derive(Serialize)]
struct Step {
    command: String,
    why: String,
}

pub fn run(cx: &Context) -> Result<ExitCode> {
    let mut repository = cx.client.is_in_repository().then(|| repository(cx)).transpose()?;
    // A repository with no commit has no id, and so no board.
    let has_board = cx.client.node_is_up() && repository.as_ref().is_none_or(|repository| repository.has_commits);
    let board = has_board.then(|| cx.client.board(false)).transpose()?;
    let board = board.as_ref();

    let mut gaps = board.map(|board| board.gaps.clone()).unwrap_or_default();
    if let Some(repository) = repository.as_mut().filter(|_| board.is_some_and(has_own_changes)) {
        let found = cx.client.conflicts_or_gap(&[], TIME_FOR_CONFLICTS, &mut gaps).into_iter();
        repository.conflicts = found.filter(|one| one.verdict == Verdict::Conflict).map(|one| one.path).collect();
        repository.conflicts.dedup();
    }

    let overview = Overview {
        next: next_step(repository.as_ref(), board),
        repository,
        node: cx.client.node_is_up().then(|| cx.client.status()).transpose()?.map(|status| status.node),
        board: board.map(Summary::of),
        tasks: board.map(Tasks::of),
        gaps,
        warnings: board.map(|board| board.warnings.clone()).unwrap_or_default(),
    };
    cx.out.show(&overview, |text| write(text, &overview));
    DONE
}

fn repository(cx: &Context) -> Result<Repository> {
    let repo = cx.client.repo()?;
    let connected = AgentClient::ALL.into_iter().filter(|agent| is_set_up(&cx.client, *agent));
    let has_commits = repo.resolve("HEAD").map_err(git_problem)?.is_some();
    let is_initialized = repo.config_path().exists();
    let base_has_settings = || repo.base_has(CONFIG_FILE, &repo.base(None)?);
    Ok(Repository {
        name: repo.name(),
        branch: repo.branch(),
        is_initialized,
        has_commits,
        is_shared: has_commits && is_initialized && base_has_settings().map_err(git_problem)?,
        conflicts: Vec::new(),
        has_check: cx.client.config()?.check.is_some(),
        agents: installed_clients().into_iter().map(AgentClient::name).collect(),
        connected_agents: connected.map(AgentClient::name).collect(),
    })
}

fn has_own_changes(board: &BoardReply) -> bool {
    board.footprints.iter().any(|footprint| footprint.ours)
}

impl Tasks {
    fn of(board: &BoardReply) -> Self {
        let tasks = |fits: fn(&Task) -> bool| board.tasks.iter().filter(|task| fits(task)).count();
        Self {
            open: board.tasks.len(),
            ready: tasks(|task| task.has_status(Status::Ready)),
            taken: tasks(|task| task.state == "taken" && !task.needs_person()),
            need_person: tasks(Task::needs_person),
        }
    }

    fn line(&self) -> String {
        let parts = [(self.ready, "ready"), (self.taken, "under way"), (self.need_person, "waiting for you")];
        let parts =
            parts.into_iter().filter(|(number, _)| *number > 0).map(|(number, what)| format!(", {number} {what}"));
        format!("{} open{}", self.open, String::from_iter(parts))
    }
}

fn step(command: impl Into<String>, why: impl Into<String>) -> Step {
    Step { command: command.into(), why: why.into() }
}

/// What is wrong comes first, then what is missing from the set-up, and then the work.
fn next_step(repository: Option<&Repository>, board: Option<&BoardReply>) -> Step {
    if let Some(step) = board.and_then(trouble) {
        return step;
    }
    let Some(repository) = repository else {
        return step("meshctl demo", "see it at work, or go to a git repository and run `meshctl init`");
    };
    if !repository.conflicts.is_empty() {
        let files = some_of(&repository.conflicts, 3);
        return step("meshctl conflicts", format!("git would not merge your changes to {files} with someone else's"));
    }
    if !repository.has_commits {
        return step("git commit", "meshctl knows a repository by its first commit, and this one has none");
    }
    if !repository.is_initialized {
        return step("meshctl init", "set this repository up");
    }
    if let (Some(agent), []) = (repository.agents.first(), &repository.connected_agents[..]) {
        return step(format!("meshctl setup {agent}"), "let its sessions see each other's work");
    }
    if !repository.is_shared {
        return step(
            "git add .mesh.toml && git commit && git push",
            "landings read their settings from the base branch",
        );
    }
    match board {
        Some(board) => work(repository, board),
        None => step("meshctl board", "start the node, and see who is doing what"),
    }
}

fn trouble(board: &BoardReply) -> Option<Step> {
    let waiting = Tasks::of(board).need_person;
    // A machine that sleeps is no fault, as long as someone leads.
    let is_explained = board.nodes.iter().any(|node| node.role == "leader")
        && board.gaps.len() == board.nodes.iter().filter(|node| node.asleep).count();

    if Summary::of(board).yours_at_risk > 0 {
        Some(step("meshctl board", "you can no longer count on an exclusive claim of yours"))
    } else if waiting > 0 {
        Some(step("meshctl report", format!("{} cannot go on without you", count(waiting, "task"))))
    } else if !board.complete && !is_explained {
        Some(step("meshctl doctor", "find out why the board is incomplete"))
    } else {
        None
    }
}

fn work(repository: &Repository, board: &BoardReply) -> Step {
    let tasks = Tasks::of(board);
    let is_supervised = board.supervisors.iter().any(|supervisor| supervisor.is_alive());

    if tasks.ready > 0 && !is_supervised {
        let agent = repository.agents.iter().find(|agent| mesh_client::tasks::Agent::named(agent).is_some());
        let proof = if repository.has_check { "" } else { " --review" };
        let command = format!("meshctl supervise --agent {} --land{proof}", agent.unwrap_or(&"claude"));
        step(command, format!("no supervisor runs for {}", count(tasks.ready, "ready task")))
    } else if has_own_changes(board) {
        step("meshctl land", "once your changes are committed on a branch, this merges, checks and pushes them")
    } else if tasks.ready + tasks.taken > 0 {
        step("meshctl ui", "watch the work in a browser")
    } else if tasks.open > 0 {
        step("meshctl task list", "see why no task is ready")
    } else {
        step("meshctl task add TITLE --path PATH --ready", "write down work for the agents")
    }
}

fn write(text: &mut Text, overview: &Overview) {
    let mut field = |name: &str, value: &str| text.line(format!("{name:<12}{value}"));
    match &overview.repository {
        None => field("repository", "none here"),
        Some(Repository { name, branch, is_initialized, connected_agents, .. }) => {
            let branch = branch.as_ref().map_or("a detached HEAD".into(), |branch| format!("branch {branch}"));
            field("repository", &format!("{name}, on {branch}{}", if *is_initialized { "" } else { "; not set up" }));
            let agents = connected_agents.join(", ");
            field("agents", if agents.is_empty() { "none is connected" } else { &agents });
        }
    }
    field("node", overview.node.as_deref().unwrap_or("not running; a command starts it when it needs it"));
    overview.board.iter().for_each(|board| field("board", &board.line()));
    overview.tasks.iter().filter(|tasks| tasks.open > 0).for_each(|tasks| field("tasks", &tasks.line()));

    mesh_client::describe::gaps(&overview.gaps).for_each(|gap| text.alarm(gap));
    overview.warnings.iter().for_each(|warning| text.alarm(format!("warning: {warning}")));
    text.heading(format!("next: {}", overview.next.command));
    text.line(format!("      {}", overview.next.why));
    text.line("`meshctl --help` lists every command.");
}
