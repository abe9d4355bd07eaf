use std::process::ExitCode;

use mesh_agents::AgentClient;
use mesh_agents::setup::{SetupOptions, installed_clients, is_set_up, setup};
use mesh_client::{Result, git_problem};
use mesh_core::problem::{Exit, Problem};
use mesh_git::init::{DeclaredSeries, Findings, InitOptions, Tooling};
use serde::Serialize;
use serde_json::json;

use crate::commands::confirmation::offer;
use crate::commands::{Context, exit_if};
use crate::output::Text;

/// Set this repository up: write .mesh.toml, and offer the hooks for git and your agents
///
/// It finds the base branch, the numbered series, the check, what a worktree needs, and the agent clients that are
/// installed. It shows them, and asks before it writes. It never changes a setting that the file already has.
///
/// Without a terminal it writes the id, the base, the shared files and the series, and gives the rest as hints.
#[derive(clap::Args)]
#[command(after_help = "Example: meshctl init && git add .mesh.toml")]
pub struct Args {
    /// Accept all that it finds and offers, without asking
    #[arg(short, long)]
    yes: bool,
    /// Show what it finds, and change nothing
    #[arg(long, conflicts_with = "yes")]
    dry_run: bool,
}

/// Something that meshctl's hooks can be installed for.
#[derive(Clone, Copy)]
enum Tool {
    Git,
    Agent(AgentClient),
}

#[derive(Serialize)]
struct Outcome {
    #[serde(flatten)]
    found: Findings,
    /// Whether `tooling` is in the file, or is only a suggestion.
    tooling_written: bool,
    hooks_installed: Vec<&'static str>,
    hooks_missing: Vec<&'static str>,
    /// The agent clients' settings that were written.
    agent_files: Vec<String>,
    notes: Vec<String>,
    /// Why hooks that were accepted could not be installed.
    errors: Vec<Problem>,
}

impl Args {
    pub fn run(self, cx: &Context) -> Result<ExitCode> {
        let asks = cx.out.is_interactive() && !self.yes && !self.dry_run;
        let options = match asks {
            true => ask_about_file(cx)?,
            false => InitOptions { dry_run: self.dry_run, with_tooling: self.yes || self.dry_run },
        };

        // Every question comes before any change, so that Ctrl-C leaves all as it was.
        let (mut accepted, mut declined) = (Vec::new(), Vec::new());
        for tool in tools_without_hooks(cx) {
            match self.yes || (asks && offer(cx, &tool.question())?) {
                true => accepted.push(tool),
                false => declined.push(tool.name()),
            }
        }

        // After a question the file is read again, since it may have been edited meanwhile.
        let mut found = cx.client.init_with(options)?;
        let verb = match (found.settings.changed, options.dry_run) {
            (false, _) => "unchanged",
            (true, false) => "wrote",
            (true, true) if self.dry_run => "would write",
            (true, true) => "not written",
        };
        found.settings.changed &= !options.dry_run;
        let notes = doubts(cx, &found)?;
        let mut outcome = Outcome {
            tooling_written: options.with_tooling && !options.dry_run && !found.tooling.is_empty(),
            found,
            hooks_installed: Vec::new(),
            hooks_missing: declined,
            agent_files: Vec::new(),
            notes,
            errors: Vec::new(),
        };
        accepted.into_iter().for_each(|tool| outcome.install(cx, tool));

        cx.out.show(&outcome, |text| {
            text.line(format!("{verb}: {}", outcome.found.settings.path.display()));
            if !asks {
                table(text, &outcome.found, options.with_tooling);
            }
            outcome.write_rest(text, !options.with_tooling);
        });
        exit_if(!outcome.errors.is_empty(), Exit::Error)
    }
}

fn ask_about_file(cx: &Context) -> Result<InitOptions> {
    let preview = InitOptions { dry_run: true, with_tooling: true };
    let found = cx.client.init_with(preview)?;
    if !found.settings.changed {
        return Ok(preview);
    }

    cx.out.show(&(), |text| {
        text.line(format!("{} would say:", found.settings.path.display()));
        table(text, &found, true);
    });
    Ok(InitOptions { dry_run: !offer(cx, "Write it? You can edit it afterwards.")?, with_tooling: true })
}

/// What the user must settle, since nothing in the repository does.
fn doubts(cx: &Context, Findings { settings, tooling, .. }: &Findings) -> Result<Vec<String>> {
    let mut doubts = Vec::new();
    if cx.client.config()?.check.is_none() && tooling.check.is_none() {
        doubts.push("no check was found, so `land` tests nothing; add: check = \"YOUR TEST COMMAND\"".into());
    }

    let repo = cx.client.repo()?;
    let usual_bases = ["main", "master"];
    if repo.branch().as_ref() == Some(&settings.base) && !usual_bases.contains(&settings.base.as_str()) {
        for usual in usual_bases {
            let exists = repo.resolve(&format!("refs/heads/{usual}")).map_err(git_problem)?.is_some();
            doubts.extend(
                exists.then(|| format!("the base is the branch that you are on; change it if work lands on {usual}")),
            );
        }
    }
    Ok(doubts)
}

/// Hooks that cannot be read count as missing. Installing them then says why.
fn tools_without_hooks(cx: &Context) -> Vec<Tool> {
    let has_git_hooks = cx.client.setup_git(false, true).is_ok_and(|steps| steps.is_empty());
    let agents = installed_clients().into_iter().filter(|agent| !is_set_up(&cx.client, *agent));
    (!has_git_hooks).then_some(Tool::Git).into_iter().chain(agents.map(Tool::Agent)).collect()
}

impl Tool {
    fn name(self) -> &'static str {
        match self {
            Self::Git => "git",
            Self::Agent(agent) => agent.name(),
        }
    }

    fn question(self) -> String {
        match self {
            Self::Git => "Install git hooks, which refuse commits to files that others hold?".into(),
            Self::Agent(agent) => {
                format!("Add meshctl's hooks and MCP server to this checkout's {} settings?", agent.name())
            }
        }
    }
}

impl Outcome {
    /// One tool's failure does not stop the others.
    fn install(&mut self, cx: &Context, tool: Tool) {
        let notes = match tool {
            Tool::Git => cx.client.setup_git(false, false).map(|_| Vec::new()),
            Tool::Agent(agent) => setup(&cx.client, agent, SetupOptions::default()).map(|done| {
                self.agent_files.extend(done.files.into_iter().map(|file| file.path));
                done.notes
            }),
        };
        match notes {
            Ok(mut notes) => {
                self.hooks_installed.push(tool.name());
                notes.retain(|note| !self.notes.contains(note));
                self.notes.extend(notes);
            }
            Err(problem) => {
                self.hooks_missing.push(tool.name());
                self.errors.push(problem);
            }
        }
    }

    fn write_rest(&self, text: &mut Text, hints_at_tooling: bool) {
        text.lines(self.agent_files.iter().map(|file| format!("wrote: {file}")));
        if !self.hooks_installed.is_empty() {
            text.line(format!("installed: the hooks for {}", self.hooks_installed.join(", ")));
        }
        text.lines(self.notes.iter().map(|note| format!("note: {note}")));
        self.errors.iter().for_each(|problem| text.alarm(format!("error: {}; {}", problem.message, problem.hint)));

        let Tooling { check, setup, copy, .. } = &self.found.tooling;
        let mut hints = Vec::new();
        if hints_at_tooling {
            hints.extend(
                check.iter().map(|check| format!("to have `land` run the tests, add: check = {}", json!(check))),
            );
            hints.extend(setup.iter().map(|setup| format!("under [worktree], add: setup = {}", json!(setup))));
            hints.extend((!copy.is_empty()).then(|| format!("under [worktree], add: copy = {}", json!(copy))));
        }
        hints.extend(
            self.hooks_missing.iter().map(|tool| format!("`meshctl setup {tool}` installs the hooks for {tool}")),
        );
        if hints_at_tooling && !hints.is_empty() {
            hints.push("`meshctl init --yes` does all of that".into());
        }
        if self.found.settings.changed {
            hints.push("commit .mesh.toml and push it to the base; then `meshctl` says what to do next".into());
        }
        text.lines(super::hints(hints));
    }
}

fn table(text: &mut Text, Findings { settings, tooling, .. }: &Findings, with_tooling: bool) {
    let row = |key: &str, value: &str| vec![key.to_owned(), value.to_owned()];
    let list = |key: &str, values: &[String]| (!values.is_empty()).then(|| row(key, &values.join(", ")));

    let mut rows = vec![row("id", &settings.id), row("base", &settings.base)];
    rows.extend(settings.mesh.iter().map(|mesh| row("mesh", mesh)));
    rows.extend(list("shared", &settings.shared_added));
    rows.extend(settings.series.iter().map(|series| row(&format!("series {}", series.name), &describe(series))));
    if with_tooling {
        rows.extend(tooling.check.iter().map(|check| row("check", check)));
        rows.extend(tooling.setup.iter().map(|setup| row("worktree setup", setup)));
        rows.extend(list("worktree copy", &tooling.copy));
    }
    text.table(rows);
}

fn describe(series: &DeclaredSeries) -> String {
    match series.kind.map(|kind| kind.as_str()).or(series.ordered.then_some("ordered")) {
        Some(order) => format!("{} ({order})", series.pattern),
        None => series.pattern.clone(),
    }
}
