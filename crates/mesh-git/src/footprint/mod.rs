//! What a worktree or a local branch has changed and not landed.

pub(crate) mod committed;
mod fold;
mod index;
mod lines;
mod parked;
mod tracker;
mod watch;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use mesh_core::conflict::{Changes, Side};
use mesh_core::target::Target;
use serde::Serialize;

pub use self::fold::MOST_TARGETS;
use self::index::IndexState;
use self::lines::{LineReader, Lineage};
pub use self::parked::branch_footprints;
pub use self::tracker::{Entry, Survey, Tracker, Written};
pub use self::watch::{Signal, Watch, each_unignored_folder, git_watches, signal};
use crate::history::{History, Scan};
use crate::refs::Refs;
use crate::sandbox::Sandbox;
use crate::status::Status;
use crate::{Base, CONFIG_FILE, Config, Oid, Repo, Result, guard};

/// Beyond this many changed paths, one look at everything is cheaper.
const MOST_PATHSPECS: usize = 100;
const MOST_IGNORED: usize = 1_000;
/// How many of a checkout's own files one comparison reads by line.
const MOST_COMPARED: usize = 5_000;

/// How long a branch that is not checked out keeps its footprint after its last commit.
pub const RECENT: Duration = Duration::from_secs(14 * 86_400);

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub struct Footprint {
    pub branch: Option<String>,
    /// Sorted. Files, or folders where there are more than `MOST_TARGETS`.
    pub paths: Vec<Target>,
}

/// Reads one worktree's footprint, and keeps what it need not read again.
#[derive(Debug)]
pub struct FootprintReader {
    repo: Repo,
    cache: Option<PathBuf>,
    /// `None` until a read succeeds, and again after one fails.
    state: Option<State>,
    lines: LineReader,
}

type Uncommitted = BTreeMap<String, Tracking>;

/// Whether the index knows a file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Tracking {
    Tracked,
    Untracked,
}

#[derive(Debug, Default)]
struct State {
    branch: Option<String>,
    head: Option<Oid>,
    base: Option<Oid>,
    lineage: Option<Lineage>,
    /// The same, counting a merge that is open.
    merged_lineage: Option<Lineage>,
    committed: BTreeSet<String>,
    /// What the branch changes that a rebase is in the middle of. Its lines are not known until that ends.
    rebasing: BTreeSet<String>,
    uncommitted: Uncommitted,
    index: IndexState,
    /// Ignored paths that were seen to change, so that a growing log costs one look and not one for each line.
    ignored: BTreeSet<PathBuf>,
    config: Config,
}

impl State {
    fn paths(&self) -> BTreeSet<&String> {
        self.committed.iter().chain(self.uncommitted.keys()).chain(&self.rebasing).collect()
    }
}

impl FootprintReader {
    pub fn new(repo: Repo, cache: Option<PathBuf>) -> Self {
        Self { repo, cache, state: None, lines: LineReader::default() }
    }

    pub fn repo(&self) -> &Repo {
        &self.repo
    }

    /// Looks at everything: for the first call, and after any `Signal`. Empty where the repository has opted out.
    pub fn read(&mut self) -> Result<Footprint> {
        let previous = self.state.take().unwrap_or_default();
        let config = self.repo.config()?;
        if config.footprints { self.read_all(previous, config) } else { Ok(Footprint::default()) }
    }

    /// All that it has changed, for a comparison. The blobs of its files go to `sandbox`.
    pub(crate) fn side(mut self, sandbox: &Sandbox<'_>) -> Result<Side> {
        self.read_all(State::default(), self.repo.config()?)?;
        let paths: Vec<String> = self.state.iter().flat_map(State::paths).cloned().collect();
        let changes = self.read_lines(paths.iter().map(String::as_str).take(MOST_COMPARED).collect(), Some(sandbox));
        let changes = changes.inspect_err(|error| tracing::debug!(%error, "our changes are compared by path alone"));
        Ok(Side::new(changes.unwrap_or_default(), paths.iter().map(String::as_str)))
    }

    /// The changed lines of `footprint`, which is its latest.
    fn lines(&mut self, footprint: &Footprint) -> Changes {
        or_no_lines(self.read_lines(files_in(&footprint.paths), None))
    }

    fn read_lines(&mut self, mut paths: Vec<&str>, sandbox: Option<&Sandbox<'_>>) -> Result<Changes> {
        let Some(State { merged_lineage: Some(lineage), uncommitted, rebasing, .. }) = &self.state else {
            return Ok(Changes::default());
        };
        paths.retain(|path| !rebasing.contains(*path));
        self.lines.read(&self.repo, lineage, &paths, uncommitted, sandbox)
    }

    fn uncommitted_paths(&self) -> Vec<Target> {
        self.state.as_ref().map(|state| fold::fold(state.uncommitted.keys())).unwrap_or_default()
    }

    fn read_all(&mut self, previous: State, config: Config) -> Result<Footprint> {
        // Until `git worktree add` has written the index, every file would count as deleted.
        if self.repo.is_linked_worktree() && !self.repo.git_dir().join("index").exists() {
            return Ok(Footprint { branch: self.repo.branch(), paths: Vec::new() });
        }
        let refs = Refs::read(&self.repo)?;
        let head = refs.get("HEAD");
        let base = head.map(|_| refs.base(&self.repo, &config, None)).transpose()?;
        let base_commit = base.as_ref().map(|base| base.commit);
        let (lineage, committed) = match head.zip(base.as_ref()) {
            _ if (head, base_commit) == (previous.head, previous.base) => (previous.lineage, previous.committed),
            Some((head, base)) => self.read_commits(head, base)?,
            None => (None, BTreeSet::new()),
        };
        let merged = lineage.as_ref().zip(base_commit).map(|(lineage, base)| lineage.with_open_merge(&self.repo, base));

        // A branch is elsewhere than HEAD only while it is being rebased.
        let branch = self.repo.branch();
        let tip = branch.as_ref().and_then(|branch| refs.get(&format!("refs/heads/{branch}")));
        let rebasing = match tip.filter(|tip| Some(*tip) != head).zip(base.as_ref()) {
            Some((tip, base)) => self.read_commits(tip, base)?.1,
            None => BTreeSet::new(),
        };

        let status = Status::read(&self.repo, [])?;
        let state = State {
            branch,
            head,
            base: base_commit,
            merged_lineage: merged.transpose()?,
            lineage,
            committed,
            rebasing,
            index: IndexState::of(&status),
            uncommitted: self.uncommitted(status)?,
            ignored: BTreeSet::new(),
            config,
        };
        Ok(self.keep(state))
    }

    /// How `tip` is related to the base, and the paths that it changed and that have not landed.
    fn read_commits(&self, tip: Oid, base: &Base) -> Result<(Option<Lineage>, BTreeSet<String>)> {
        if tip == base.commit {
            return Ok((Some(Lineage::on_base(tip)), BTreeSet::new()));
        }
        let scan = Scan { repo: &self.repo, cache: self.cache.as_deref(), progress: None };
        let history = History::load(scan, base, vec![tip], &mut |_| {})?;
        let tip = history.node(tip)?;
        Ok((Lineage::of(&history, tip), committed::paths(scan, &history, &[tip])?.pop().unwrap_or_default()))
    }

    /// Whether the settings, the branch, its commit and the base are those of the last reading.
    fn is_state_current(&self, refs: &Refs) -> bool {
        self.state.as_ref().is_some_and(|state| {
            let tip = state.branch.as_ref().and_then(|branch| refs.get(&format!("refs/heads/{branch}")));
            let base = refs.base(&self.repo, &state.config, None).ok().map(|base| base.commit);
            (tip, base, self.repo.branch()) == (state.head, state.base, state.branch.clone())
                && state.rebasing.is_empty()
                && self.repo.config().is_ok_and(|config| config == state.config)
        })
    }

    fn ignores(&self, path: &Path) -> bool {
        // A rule may apply to folders only, or to a file that a folder then replaces.
        self.state.as_ref().is_some_and(|state| state.ignored.contains(path)) && path.is_file()
    }

    /// Looks only at `changed`, the files and folders that a watcher reported.
    pub fn refresh(&mut self, changed: &[PathBuf]) -> Result<Footprint> {
        let inside = changed
            .iter()
            .filter_map(|path| Some(self.repo.root().join(path).strip_prefix(self.repo.root()).ok()?.to_owned()));
        let mut changed: BTreeSet<PathBuf> = inside.filter(|path| !path.starts_with(".git")).collect();
        let affects_all = |path: &PathBuf| {
            path.as_os_str().is_empty() || path.ends_with(".gitignore") || path == Path::new(CONFIG_FILE)
        };
        if changed.len() > MOST_PATHSPECS || changed.iter().any(affects_all) {
            return self.read();
        }
        let Some(mut state) = self.state.take() else {
            return self.read();
        };
        // A staged file stays uncommitted whatever is written to it. Only in a merge may it be someone else's change.
        if !self.is_merging() {
            changed.retain(|path| !(state.index.is_staged(path) && self.repo.root().join(path).is_file()));
        }
        if !changed.is_empty() {
            let paths: Vec<&Path> = changed.iter().map(PathBuf::as_path).collect();
            let status = state.index.status_of(&self.repo, state.head, &paths)?;
            if status.head != state.head {
                return self.read();
            }
            let ignored_files = status.ignored.iter().filter(|path| !path.ends_with('/'));
            state.ignored.extend(ignored_files.map(|file| self.repo.root().join(file)));
            if state.ignored.len() > MOST_IGNORED {
                state.ignored.clear();
            }
            state.uncommitted.retain(|known, _| !Path::new(known).ancestors().any(|path| changed.contains(path)));
            state.uncommitted.extend(self.uncommitted(status)?);
        }
        Ok(self.keep(state))
    }

    /// [`each_unignored_folder`], with what the last reading knows of the index.
    fn each_folder(&mut self, top: &Path, visit: impl FnMut(&Path) -> Result<()>) -> Result<()> {
        let Some(state) = &mut self.state else { return each_unignored_folder(&self.repo, top, visit) };
        watch::each_folder(&self.repo, top, |top| state.index.status_of(&self.repo, state.head, &[top]), visit)
    }

    fn is_merging(&self) -> bool {
        self.repo.git_dir().join("MERGE_HEAD").exists()
    }

    fn uncommitted(&self, mut status: Status) -> Result<Uncommitted> {
        if self.is_merging() {
            let ours = guard::staged(&self.repo)?;
            status.entries.retain(|entry| !entry.is_only_staged || ours.contains(&entry.path));
        }
        // A checkout nested in this one has a footprint of its own.
        let files = status.entries.into_iter().filter(|entry| !entry.path.ends_with('/'));
        Ok(files
            .map(|file| (file.path, if file.is_untracked { Tracking::Untracked } else { Tracking::Tracked }))
            .collect())
    }

    fn keep(&mut self, state: State) -> Footprint {
        let state = self.state.insert(state);
        Footprint { branch: state.branch.clone(), paths: fold::fold(state.paths()) }
    }
}

/// The files among `paths`. A folder stands for more files than are described.
fn files_in(paths: &[Target]) -> Vec<&str> {
    paths.iter().filter(|path| !path.covers_beneath()).map(Target::path).collect()
}

/// Without lines, a footprint still names its paths, and every verdict on them is "unknown".
fn or_no_lines(read: Result<Changes>) -> Changes {
    let read = read.inspect_err(|error| tracing::debug!(%error, "a footprint goes without its lines"));
    read.unwrap_or_default().bounded()
}
