//! `meshctl` alone: where you stand, and the next useful step. It starts no node and changes nothing.

use std::process::ExitCode;

use mesh_agents::AgentClient;
use mesh_agents::setup::{installed_clients, is_set_up};
use mesh_client::Result;
use mesh_core::task::Status;
use mesh_core::text::count;
use mesh_proto::{BoardReply, Task};
use serde::Serialize;

use super::board::summary::Summary;
use super::{Context, DONE};
use crate::output::Text;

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
    let repository = cx.client.is_in_repository().then(|| repository(cx)).transpose()?;
    let board = cx.client.node_is_up().then(|| cx.client.board(false)).transpose()?;
    let board = board.as_ref();

    let overview = Overview {
        next: next_step(repository.as_ref(), board),
        repository,
        node: board.and_then(|board| board.nodes.iter().find(|node| node.this)).map(|node| node.name.clone()),
        board: board.map(Summary::of),
        tasks: board.map(Tasks::of),
        gaps: board.map(|board| board.gaps.clone()).unwrap_or_default(),
        warnings: board.map(|board| board.warnings.clone()).unwrap_or_default(),
    };
    cx.out.show(&overview, |text| write(text, &overview));
    DONE
}

fn repository(cx: &Context) -> Result<Repository> {
    let repo = cx.client.repo()?;
    let connected = AgentClient::ALL.into_iter().filter(|agent| is_set_up(&cx.client, *agent));
    Ok(Repository {
        name: repo.name(),
        branch: repo.branch(),
        is_initialized: repo.config_path().exists(),
        has_check: cx.client.config()?.check.is_some(),
        agents: installed_clients().into_iter().map(AgentClient::name).collect(),
        connected_agents: connected.map(AgentClient::name).collect(),
    })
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
    if !repository.is_initialized {
        return step("meshctl init", "set this repository up");
    }
    if let (Some(agent), []) = (repository.agents.first(), &repository.connected_agents[..]) {
        return step(format!("meshctl setup {agent}"), "let its sessions see each other's work");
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
    } else if board.footprints.iter().any(|footprint| footprint.ours) {
        step("meshctl conflicts", "see whether your changes would merge with everyone's, before `meshctl land`")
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
