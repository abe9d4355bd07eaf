use std::process::ExitCode;
use std::sync::LazyLock;

use clap::ValueEnum;
use mesh_agents::AgentClient;
use mesh_agents::setup::{Change, Setup, SetupOptions, setup};
use mesh_client::Result;
use mesh_git::hooks::{Step, is_in_own_folder};
use serde_json::json;

use super::{Context, DONE};

/// Such as `git|claude`. As the argument's name, it shows the choices to someone who leaves it out.
static TOOL_NAMES: LazyLock<String> = LazyLock::new(|| {
    let tools = Tool::value_variants().iter().filter_map(Tool::to_possible_value);
    tools.map(|tool| tool.get_name().to_owned()).collect::<Vec<_>>().join("|")
});

/// Install or remove meshctl's hooks for git or an agent client
///
/// Hooks that are already there keep running.
#[derive(clap::Args)]
#[command(after_help = "Example: meshctl setup claude --dry-run")]
pub struct Args {
    #[arg(value_name = TOOL_NAMES.as_str())]
    tool: Tool,
    /// Use your own settings, which cover every repository and worktree. Git's hooks are always yours alone, and for one clone
    #[arg(long)]
    user: bool,
    /// Remove what setup added, and restore what was there
    #[arg(long)]
    remove: bool,
    /// Show what would change, and change nothing
    #[arg(long)]
    dry_run: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Tool {
    /// Check claims and numbers before each commit and push
    Git,
    /// Claude Code: hooks in .claude/settings.json, the MCP server in .mcp.json
    Claude,
    /// Codex CLI: .codex/hooks.json and .codex/config.toml
    Codex,
    /// Gemini CLI: .gemini/settings.json
    Gemini,
    /// Cursor: .cursor/hooks.json and .cursor/mcp.json
    Cursor,
}

impl Args {
    pub fn run(self, cx: &Context) -> Result<ExitCode> {
        match self.tool {
            Tool::Git => self.git(cx),
            Tool::Claude => self.agent(cx, AgentClient::Claude),
            Tool::Codex => self.agent(cx, AgentClient::Codex),
            Tool::Gemini => self.agent(cx, AgentClient::Gemini),
            Tool::Cursor => self.agent(cx, AgentClient::Cursor),
        }
    }

    fn agent(&self, cx: &Context, agent: AgentClient) -> Result<ExitCode> {
        let Self { user, remove, dry_run, .. } = *self;
        let Setup { files, notes } = setup(&cx.client, agent, SetupOptions { user, remove, dry_run })?;
        let changed = !dry_run && !files.is_empty();
        cx.out.show(&json!({ "tool": agent.name(), "changed": changed, "files": files, "notes": notes }), |text| {
            let whose = format!("{} settings for {}", if user { "your" } else { "this checkout's" }, agent.name());
            match (files.is_empty(), remove) {
                (true, true) => text.line(format!("nothing to remove: meshctl is not in {whose}")),
                (true, false) => text.line(format!("nothing to do: meshctl is in {whose}")),
                (false, _) => {}
            }
            for Change { path, action, diff } in &files {
                if dry_run {
                    text.heading(format!("would {action} {path}"));
                    text.lines(diff.lines().map(|line| line.replace('\t', "    ")));
                } else {
                    text.line(format!("{action}d: {path}"));
                }
            }
            text.lines(notes.iter().map(|note| format!("note: {note}")));
        });
        DONE
    }

    fn git(&self, cx: &Context) -> Result<ExitCode> {
        let steps = cx.client.setup_git(self.remove, self.dry_run)?;
        let document = json!({ "tool": "git", "changed": !self.dry_run && !steps.is_empty(), "steps": steps });
        cx.out.show(&document, |text| {
            match (self.remove, steps.is_empty()) {
                (true, true) => text.line("nothing to remove: meshctl's git hooks are not installed"),
                (false, true) => text.line("nothing to do: meshctl's git hooks are installed"),
                _ if self.dry_run => text.lines(steps.iter().map(|step| format!("would {step}"))),
                (true, false) => text.line("removed: meshctl's git hooks; any others are as they were"),
                (false, false) => {
                    text.line("installed: each commit and push from this clone now checks claims and numbers")
                }
            }
            if self.remove && !self.dry_run {
                text.lines(steps.iter().filter_map(kept_lines));
            }
            if self.user && !self.remove {
                text.line("note: git's hooks belong to one clone, even with --user; run this in each");
            }
        });
        DONE
    }
}

/// What to say of a removal's step that leaves a user's lines in a hook.
fn kept_lines(step: &Step) -> Option<String> {
    let Step::Write { path, .. } = step else { return None };
    let advice =
        if is_in_own_folder(path) { "; git no longer runs that file, so move them to your own hooks" } else { "" };
    Some(format!("kept: the lines that were added to {}{advice}", path.display()))
}
