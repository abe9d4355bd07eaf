//! `meshctl setup CLIENT`: adding meshctl to an agent client's settings and taking it out, and changing nothing else.

mod json;
mod losses;
mod toml;

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use mesh_client::{Client, Result, git_problem};
use mesh_core::problem::{Code, Problem};
use serde::Serialize;
use serde_json::Value;
use similar::TextDiff;

use crate::AgentClient;

const SERVER_NAME: &str = "mesh";
const BOM: &str = "\u{feff}";

/// Where a client keeps its settings, from the repository's root or the home folder, and what goes into them.
pub(crate) struct Layout {
    pub hooks: Hooks,
    pub server: Server,
    pub next_step: &'static str,
}

/// Makes the handler for an event, given the event's name and the command.
type Handler = fn(&str, &str) -> Value;

pub(crate) struct Hooks {
    file: PathBuf,
    events: &'static [&'static str],
    handler: Handler,
    /// An event lists groups of handlers. Otherwise it lists handlers, and the file states a version.
    is_grouped: bool,
}

pub(crate) enum Server {
    Json(PathBuf, Value),
    Toml(PathBuf),
}

impl Server {
    /// The text of its file, with meshctl's server in it or out of it.
    fn edit(&self, text: &str, remove: bool) -> Result<String, String> {
        match self {
            Self::Json(_, entry) => json::with_server(text, entry, remove),
            Self::Toml(_) => toml::with_server(text, remove),
        }
    }
}

impl Hooks {
    pub fn grouped(file: PathBuf, events: &'static [&'static str], handler: Handler) -> Self {
        Self { file, events, handler, is_grouped: true }
    }

    pub fn flat(file: PathBuf, events: &'static [&'static str], handler: Handler) -> Self {
        Self { file, events, handler, is_grouped: false }
    }
}

#[derive(Clone, Copy, Default)]
pub struct SetupOptions {
    /// The user's own settings, which cover every repository and worktree.
    pub user: bool,
    pub remove: bool,
    pub dry_run: bool,
}

#[derive(Serialize)]
pub struct Setup {
    /// Those that change. None means that there was nothing to do.
    pub files: Vec<Change>,
    /// What the user must still do or know.
    pub notes: Vec<String>,
}

#[derive(Serialize)]
pub struct Change {
    pub path: String,
    /// `create`, `update` or `delete`.
    pub action: &'static str,
    pub diff: String,
}

/// A settings file as it is and as it should be. Empty text means no file.
struct Draft {
    path: PathBuf,
    exists: bool,
    bom: &'static str,
    before: String,
    after: String,
}

/// Reads every file before it writes any, so that one it cannot use leaves all as they were.
pub fn setup(client: &Client, agent: AgentClient, options: SetupOptions) -> Result<Setup> {
    let root = if options.user { home()? } else { repository(client)? };
    let Layout { hooks, server, next_step } = agent.adapter().layout(options.user);
    let mut drafts = vec![Draft::read(root.join(&hooks.file))?];
    drafts[0].edit(|text| json::with_hooks(text, &hooks, agent, options.remove))?;
    let are_hooks_off = json::turns_hooks_off(&drafts[0].after);
    let (Server::Json(file, _) | Server::Toml(file)) = &server;
    if *file != hooks.file {
        drafts.push(Draft::read(root.join(file))?);
    }
    let last = drafts.len() - 1;
    drafts[last].edit(|text| server.edit(text, options.remove))?;
    drafts.retain(|draft| draft.after != draft.before);

    let mut copies = Vec::new();
    if !options.dry_run {
        let fresh = [json::with_hooks("", &hooks, agent, false), server.edit("", false)];
        let ours = fresh.into_iter().collect::<Result<String, _>>().map_err(|cause| unusable(&root, &cause))?;
        for draft in drafts.iter().filter(|draft| losses::drops_other_words(&draft.before, &draft.after, &ours)) {
            let copy = client.keep_copy(&draft.path, &format!("{}{}", draft.bom, draft.before))?;
            let file = draft.path.display();
            let copy = copy.display();
            copies.push(format!("meshctl's entries in {file} had been edited; the file as it was is kept in {copy}"));
        }
        drafts.iter().try_for_each(|draft| draft.write(&root, if options.user { 0o600 } else { 0o644 }))?;
        let marks = Vec::from_iter((!options.remove).then(|| (root.join(&hooks.file), "meshctl hook")));
        client.remember_hooks(agent.name(), &root, !options.user, marks);
    }

    let mut notes = Vec::new();
    if !options.remove {
        let is_done = !options.dry_run && !drafts.is_empty();
        notes.extend(is_done.then_some(next_step));
        let reach = "other worktrees and clones get these files once they are committed; --user covers all of yours";
        notes.extend((is_done && !options.user).then_some(reach));
        notes.extend(are_hooks_off.then_some("these settings turn all hooks off, so meshctl's will not run either"));
        notes
            .extend((!is_on_path("meshctl")).then_some("meshctl is not on PATH, and the hooks do nothing until it is"));
    }
    let notes = notes.into_iter().map(String::from).chain(copies).collect();
    Ok(Setup { files: drafts.iter().map(Draft::change).collect(), notes })
}

/// The clients whose program is on `PATH`. None of them is run.
pub fn installed_clients() -> Vec<AgentClient> {
    let is_installed = |agent: &AgentClient| match agent {
        AgentClient::Cursor => is_on_path("cursor") || is_on_path("cursor-agent"),
        other => is_on_path(other.name()),
    };
    AgentClient::ALL.into_iter().filter(is_installed).collect()
}

/// Whether this checkout's settings or the user's have all of meshctl's entries. Settings that cannot be read have none.
pub fn is_set_up(client: &Client, agent: AgentClient) -> bool {
    [false, true].into_iter().any(|user| {
        match setup(client, agent, SetupOptions { user, remove: false, dry_run: true }) {
            Ok(missing) => missing.files.is_empty(),
            Err(problem) => {
                tracing::debug!(%problem, "a client's settings were not read; `meshctl setup` says why");
                false
            }
        }
    })
}

fn home() -> Result<PathBuf> {
    std::env::home_dir().ok_or_else(|| Problem::of(Code::NoHome, "there is no home folder", "set HOME"))
}

fn repository(client: &Client) -> Result<PathBuf> {
    let or_user = |problem: Problem| Problem { hint: format!("{}, or use --user", problem.hint), ..problem };
    client.repo().map(|repo| repo.root().to_owned()).map_err(or_user)
}

fn is_on_path(program: &str) -> bool {
    std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).any(|folder| folder.join(program).is_file())
}

/// Whether an MCP server's command is meshctl, wherever its user keeps that.
fn is_meshctl(command: Option<&str>) -> bool {
    command.is_some_and(|command| Path::new(command).ends_with("meshctl"))
}

fn name_is_taken() -> String {
    format!("it has an MCP server `{SERVER_NAME}` that is not meshctl")
}

impl Draft {
    fn read(path: PathBuf) -> Result<Self> {
        let (text, exists) = match mesh_os::input::read_text(&path) {
            Ok(text) => (text, true),
            Err(error) if error.kind() == ErrorKind::NotFound => (String::new(), false),
            Err(error) if error.kind() == ErrorKind::InvalidData => {
                return Err(unusable(&path, "it is not UTF-8 text"));
            }
            Err(error) => return Err(unusable(&path, &error.to_string())),
        };
        let (bom, text) = text.strip_prefix(BOM).map_or(("", text.as_str()), |text| (BOM, text));
        Ok(Self { path, exists, bom, before: text.into(), after: text.into() })
    }

    fn edit(&mut self, change: impl FnOnce(&str) -> Result<String, String>) -> Result<()> {
        self.after = change(&self.after).map_err(|cause| unusable(&self.path, &cause))?;
        if self.after.is_empty() && self.path.is_symlink() && self.path.extension().is_some_and(|end| end == "json") {
            self.after = "{}\n".into();
        }
        Ok(())
    }

    /// A link stays, since its file belongs to whatever keeps the user's settings.
    fn is_deleted(&self) -> bool {
        self.after.is_empty() && !self.path.is_symlink()
    }

    fn write(&self, root: &Path, mode: u32) -> Result<()> {
        if !self.is_deleted() {
            return mesh_git::file::replace(&self.path, &format!("{}{}", self.bom, self.after), mode)
                .map_err(git_problem);
        }
        std::fs::remove_file(&self.path).map_err(|error| {
            let message = format!("{} cannot be deleted: {error}", self.path.display());
            Problem::of(Code::BadSettings, message, "make its folder writable, and run this again")
        })?;
        // This fails, as it should, unless the folder held nothing else.
        drop(self.path.parent().filter(|folder| *folder != root).map(std::fs::remove_dir));
        Ok(())
    }

    fn change(&self) -> Change {
        let action = if self.is_deleted() {
            "delete"
        } else if self.exists {
            "update"
        } else {
            "create"
        };
        // No lines of context, since these files hold other servers' keys.
        let diff = TextDiff::from_lines(&self.before, &self.after).unified_diff().context_radius(0).to_string();
        Change { path: self.path.display().to_string(), action, diff }
    }
}

fn unusable(path: &Path, cause: &str) -> Problem {
    let message = format!("{} cannot be edited: {cause}", path.display());
    Problem::of(Code::BadSettings, message, "correct that and run this again; no file was changed")
}
