//! Users' real checkouts. Git runs on threads of its own, so that a disk that hangs holds up no request.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use mesh_core::footprint::{CloneSurvey, SurveyedSite};
use mesh_core::session::Place;
use mesh_core::task::TaskId;
use mesh_git::Repo;
use mesh_git::footprint::{Survey, Tracker, Written};
use mesh_git::numbers::LandedNumbers;
use mesh_os::Home;
use mesh_os::installed::{self, Installed};
use tokio::sync::{Mutex, mpsc};
use tokio::task::spawn_blocking;
use tracing::{debug, warn};

use super::{Checkouts, Worktree, WorktreeSearch, worktrees};

/// The tracker's thread waits for room beyond this many surveys.
const QUEUED_SURVEYS: usize = 16;

pub(crate) struct GitCheckouts {
    home: Home,
    tracker: Arc<Tracker>,
    /// Each with the time at which its reading began.
    surveys: Mutex<mpsc::Receiver<(Instant, CloneSurvey)>>,
}

impl GitCheckouts {
    pub fn start(home: &Home) -> io::Result<Self> {
        let (sender, surveys) = mpsc::channel(QUEUED_SURVEYS);
        let report = move |survey: Survey| {
            if sender.blocking_send((survey.began, with_config(survey))).is_err() {
                debug!("a survey was dropped, as the node is stopping");
            }
        };
        let tracker = Arc::new(Tracker::start(home.cache(), report)?);
        Ok(Self { home: home.clone(), tracker, surveys: Mutex::new(surveys) })
    }
}

#[async_trait]
impl Checkouts for GitCheckouts {
    fn clone_of(&self, checkout: &str) -> Option<String> {
        match Repo::discover(Path::new(checkout)) {
            Ok(repo) => Some(repo.common_dir().to_string_lossy().into_owned()),
            Err(error) => {
                debug!(checkout, %error, "a caller's checkout is not watched");
                None
            }
        }
    }

    fn watch(&self, checkout: &str) {
        self.tracker.track(Path::new(checkout));
    }

    async fn next_survey(&self) -> Option<CloneSurvey> {
        let (began, survey) = self.surveys.lock().await.recv().await?;
        Some(CloneSurvey { age: began.elapsed(), ..survey })
    }

    async fn mark(&self, timeout: Duration) -> u64 {
        let tracker = self.tracker.clone();
        let mark = spawn_blocking(move || tracker.mark(timeout)).await;
        mark.inspect_err(|error| warn!(%error, "the start of a command was not marked")).unwrap_or_default()
    }

    async fn written_since(&self, mark: u64, checkout: &str, timeout: Duration) -> Written {
        let (tracker, checkout) = (self.tracker.clone(), checkout.to_owned());
        let written = spawn_blocking(move || tracker.written_since(mark, Path::new(&checkout), timeout)).await;
        written.inspect_err(|error| warn!(%error, "what a command wrote was not read")).unwrap_or_default()
    }

    async fn landed_numbers(&self, checkout: &str, known: LandedNumbers) -> Result<LandedNumbers, String> {
        let checkout = checkout.to_owned();
        let read = spawn_blocking(move || known.refreshed(&Repo::discover(Path::new(&checkout))?)).await;
        read.map_err(|error| error.to_string())?.map_err(|error| error.to_string())
    }

    async fn find_worktree(&self, search: WorktreeSearch) -> Result<Option<Worktree>, String> {
        let cache = self.home.cache();
        let found = spawn_blocking(move || worktrees::find(&search, &cache)).await;
        found.map_err(|error| error.to_string())?
    }

    async fn find_new_worktree(
        &self,
        task: TaskId,
        checkout: Arc<str>,
        moved_to: Option<Arc<str>>,
    ) -> Option<Worktree> {
        let found = spawn_blocking(move || worktrees::find_new(task, &checkout, moved_to.as_deref())).await;
        found.inspect_err(|error| warn!(task, %error, "a task's worktree was not looked for")).ok()?
    }

    async fn missing_hooks(&self) -> io::Result<Vec<Installed>> {
        let home = self.home.clone();
        let is_gone = |hooks: &Installed| hooks.what != "git" || !mesh_git::hooks::still_runs(&hooks.file);
        Ok(spawn_blocking(move || installed::missing(&home).into_iter().filter(is_gone).collect()).await?)
    }
}

/// Adds the repository's name and its `shared` and `union` files, from the first checkout that can be read.
fn with_config(survey: Survey) -> CloneSurvey {
    // A clone that has turned footprints off lists no checkout.
    let listed = survey.entries.iter().filter_map(|entry| entry.checkout.as_deref());
    let around_git_folder = survey.clone.parent().filter(|_| survey.clone.ends_with(".git"));
    let repo = listed.chain(around_git_folder).find_map(|checkout| Repo::discover(checkout).ok());
    let config = repo.as_ref().and_then(|repo| repo.config().ok()).unwrap_or_default();
    let repo_name: Arc<str> = repo.map(|repo| repo.name()).unwrap_or_default().into();

    let sites = survey.entries.into_iter().map(|entry| SurveyedSite {
        place: Place {
            repo: survey.repo_id.as_str().into(),
            repo_name: repo_name.clone(),
            checkout: entry.checkout.map(|root| root.to_string_lossy().into()).unwrap_or_default(),
            branch: entry.branch.unwrap_or_default().into(),
        },
        paths: entry.paths,
        uncommitted: entry.uncommitted,
        lines: entry.lines,
        unreadable: entry.unreadable,
        is_polled: entry.is_polled,
    });
    CloneSurvey {
        sites: sites.collect(),
        clone: survey.clone.to_string_lossy().into_owned(),
        exists: survey.clone.exists(),
        age: survey.began.elapsed(),
        repo: survey.repo_id.into(),
        shared: config.shared,
        union: config.land.union,
    }
}
