//! Who is asking, from which checkout, and how long they will wait.

use std::cell::{Cell, OnceCell, RefCell};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use mesh_core::problem::{Code, Problem};
use mesh_core::target::Target;
use mesh_core::time::{Moment, millis};
use mesh_git::{Config, GitError, Oid, ProgressFn, Repo};
use mesh_os::Home;
use mesh_proto::{Agent, Caller, Terminal};
use tokio::runtime::Runtime;
use tokio_util::sync::CancellationToken;

use crate::Result;
use crate::connection::Stub;

/// Sets the log level of a node, and turns on the log of a command.
pub const LOG_VARIABLE: &str = mesh_os::log_filter::VARIABLE;
/// The claims of the runs that a process is inside, outermost first.
pub(crate) const RUNS_VARIABLE: &str = "MESH_RUNS";

#[derive(Clone, Default)]
pub struct Options {
    /// Where the user stands; empty for the current folder.
    pub dir: PathBuf,
    pub session: Option<String>,
    pub agent: Option<Agent>,
    /// How long to try for a leader, or with `--wait` to wait.
    pub timeout: Option<Duration>,
    /// How long any one call may take, whatever the node is doing.
    pub deadline: Option<Duration>,
    /// Hangs up on the node, which then takes back whatever was not answered.
    pub cancelled: CancellationToken,
    pub autostart: bool,
    pub progress: Option<ProgressFn>,
}

impl Options {
    /// As the environment has them.
    pub fn from_env() -> Self {
        Self {
            session: variable("MESH_SESSION"),
            agent: crate::agent::from_env(),
            autostart: variable("MESH_AUTOSTART").is_none_or(|value| value != "0"),
            ..Self::default()
        }
    }
}

pub(crate) fn variable(name: &str) -> Option<String> {
    std::env::var_os(name).map(|value| value.to_string_lossy().into_owned()).filter(|value| !value.is_empty())
}

pub struct Client {
    pub options: Options,
    pub(crate) runtime: Arc<Runtime>,
    pub(crate) stub: RefCell<Option<Stub>>,
    /// When `stub` was last asked for.
    pub(crate) last_call: Cell<Moment>,
    pub(crate) repo: OnceCell<Repo>,
    config: OnceCell<Config>,
}

pub fn git_problem(error: GitError) -> Problem {
    error.into()
}

impl Client {
    pub fn new(mut options: Options) -> Result<Self> {
        options.dir = PathBuf::from(".").join(&options.dir);
        if let Err(error) = options.dir.read_dir() {
            let message = format!("cannot work in {}: {error}", options.dir.display());
            return Err(Problem::of(Code::BadFolder, message, "name a folder that exists with -C DIR"));
        }
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime =
            runtime.map_err(|error| Problem::of(Code::System, error.to_string(), "close some files or programs"))?;
        Ok(Self {
            options,
            runtime: Arc::new(runtime),
            stub: RefCell::default(),
            last_call: Cell::default(),
            repo: OnceCell::new(),
            config: OnceCell::new(),
        })
    }

    pub fn home(&self) -> Result<Home> {
        Home::from_env()
    }

    /// Where git surveys keep their results, if there is anywhere.
    pub fn cache(&self) -> Option<PathBuf> {
        let cache = self.home().and_then(|home| home.create().map(|()| home.cache()));
        cache.inspect_err(|problem| tracing::debug!(%problem, "git's answers are not cached")).ok()
    }

    pub fn repo(&self) -> Result<&Repo> {
        match self.repo.get() {
            Some(repo) => Ok(repo),
            None => Repo::discover(&self.options.dir).map(|repo| self.repo.get_or_init(|| repo)).map_err(git_problem),
        }
    }

    /// `.mesh.toml`, as it was when first asked for.
    pub fn config(&self) -> Result<&Config> {
        match self.config.get() {
            Some(config) => Ok(config),
            None => self.repo()?.config().map(|config| self.config.get_or_init(|| config)).map_err(git_problem),
        }
    }

    /// This client with the settings that `commit` decides: `check`, `[land]`, `[worktree]` and the series.
    pub(crate) fn with_settings_from(&self, commit: Oid, name: &str) -> Result<Self> {
        let repo = self.repo()?.with_settings_from(commit, name).map_err(git_problem)?;
        Ok(self.with_repo(repo))
    }

    /// This client as if `.mesh.toml` held `text`, whatever becomes of the file.
    pub(crate) fn with_settings_on_disk(&self, text: &str) -> Result<Self> {
        Ok(self.with_repo(self.repo()?.with_settings_on_disk(text).map_err(git_problem)?))
    }

    pub(crate) fn with_repo(&self, repo: Repo) -> Self {
        Self { repo: repo.into(), config: OnceCell::new(), ..self.with_options(self.options.clone()) }
    }

    /// This client with other options. It stays in the same checkout.
    pub(crate) fn with_options(&self, options: Options) -> Self {
        Self {
            options,
            runtime: self.runtime.clone(),
            stub: self.stub.clone(),
            last_call: self.last_call.clone(),
            repo: self.repo.clone(),
            config: self.config.clone(),
        }
    }

    /// Reads paths and globs as the user typed them.
    pub fn targets<S: AsRef<str>>(&self, typed: &[S]) -> Result<Vec<Target>> {
        if typed.is_empty() { Ok(Vec::new()) } else { Ok(Target::parse_all(typed, self.repo()?)?) }
    }

    /// The caller, who must be in a repository.
    pub fn caller(&self) -> Result<Caller> {
        let repo = self.repo()?;
        let home = self.home()?;
        home.create()?;
        Ok(Caller {
            repo: repo.id(&home.cache()).map_err(git_problem)?,
            repo_name: repo.name(),
            checkout: repo.root().to_string_lossy().into_owned(),
            branch: repo.branch().unwrap_or_default(),
            linked_worktree: repo.is_linked_worktree(),
            pinned_mesh: self.config()?.mesh.clone().unwrap_or_default(),
            ..self.caller_outside_repository()
        })
    }

    /// The caller, for what can also be done outside a repository.
    pub fn caller_anywhere(&self) -> Result<Caller> {
        if self.is_in_repository() { self.caller() } else { Ok(self.caller_outside_repository()) }
    }

    /// The caller, asking about a repository that it need not stand in.
    pub(crate) fn caller_for(&self, repo: &str) -> Result<Caller> {
        let here = self.caller_anywhere()?;
        Ok(if here.repo == repo { here } else { Caller { repo: repo.into(), ..self.caller_outside_repository() } })
    }

    pub fn is_in_repository(&self) -> bool {
        !self.repo().is_err_and(|problem| problem.is(Code::NotARepository))
    }

    fn caller_outside_repository(&self) -> Caller {
        Caller {
            session: self.options.session.clone().unwrap_or_default(),
            agent: self.options.agent.clone(),
            inside: variable(RUNS_VARIABLE).iter().flat_map(|ids| ids.split(',')).map(str::to_owned).collect(),
            pid: std::process::id(),
            patience_ms: self.timeout_ms(),
            director: variable("MESH_DIRECTOR").unwrap_or_default(),
            terminal: variable("TMUX").zip(variable("TMUX_PANE")).map(|(tmux, pane)| Terminal {
                tmux,
                pane,
                path: variable("PATH").unwrap_or_default(),
            }),
            ..Caller::default()
        }
    }

    /// Zero leaves it to the node.
    pub(crate) fn timeout_ms(&self) -> u64 {
        self.options.timeout.map_or(0, nonzero_millis)
    }
}

/// On the wire, zero means the default.
pub(crate) fn nonzero_millis(span: Duration) -> u64 {
    millis(span).max(1)
}
