//! One watched clone: its git folder, its worktrees, and the branches that none of them has checked out.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use mesh_core::conflict::Changes;

use super::Entry;
use super::checkout::{Coverage, Staleness, TrackedCheckout};
use super::watches::{Held, Watches};
use crate::footprint::parked::ParkedReader;
use crate::footprint::{Signal, git_watches, signal};
use crate::refs::Refs;
use crate::worktree::checkout_roots;
use crate::{Additions, CONFIG_FILE, GitError, Repo, Result, worktrees};

/// What failed is tried again after a wait that doubles between these.
const FIRST_RETRY: Duration = Duration::from_secs(2);
const LAST_RETRY: Duration = Duration::from_secs(60);

/// What cannot be watched is read this often, or less often if that would take more than a tenth of the time.
const SHORTEST_POLL: Duration = Duration::from_secs(2);
const PAUSE_PER_READING_TIME: u32 = 10;

/// A checkout that git is rewriting shows files that nobody touched, so a reading waits this long for it.
const LONGEST_WAIT_FOR_GIT: Duration = Duration::from_secs(2);
const LOOK_FOR_GIT_EVERY: Duration = Duration::from_millis(100);

pub(super) struct TrackedClone {
    /// Any of its checkouts that exists.
    anchor: Repo,
    cache: PathBuf,
    asked_for: HashSet<PathBuf>,
    id: String,
    held: Held,
    checkouts: Vec<TrackedCheckout>,
    branches: Vec<Entry>,
    branch_reader: ParkedReader,
    opted_out: bool,
    shares_lines: bool,
    /// A branch has moved since the hooks' list of added paths was last brought up to date.
    additions_in_doubt: bool,
    /// Why the git folder could not be watched or read.
    failure: Option<String>,
    layout_in_doubt: bool,
    refs_in_doubt: bool,
    /// Since when something has been waiting to be read.
    unread_since: Option<Instant>,
    retry: Option<(Instant, Duration)>,
    /// The system has too few watches even for the git folder.
    is_polled: bool,
    next_poll: Option<Instant>,
    reported: Option<(String, Vec<Entry>)>,
}

impl TrackedClone {
    pub fn new(anchor: Repo, cache: PathBuf, now: Instant) -> Self {
        Self {
            anchor,
            cache,
            asked_for: HashSet::new(),
            id: String::new(),
            held: Held::default(),
            checkouts: Vec::new(),
            branches: Vec::new(),
            branch_reader: ParkedReader::default(),
            opted_out: false,
            shares_lines: false,
            additions_in_doubt: false,
            failure: None,
            layout_in_doubt: true,
            refs_in_doubt: true,
            unread_since: Some(now),
            retry: None,
            is_polled: false,
            next_poll: None,
            reported: None,
        }
    }

    pub fn was_asked_for(&self, path: &Path) -> bool {
        self.asked_for.contains(path)
    }

    pub fn ask_for(&mut self, path: PathBuf, now: Instant) {
        self.asked_for.insert(path);
        (self.layout_in_doubt, self.reported) = (true, None);
        self.unread_since.get_or_insert(now);
    }

    pub fn invalidate_all(&mut self, now: Instant) {
        self.layout_in_doubt = true;
        self.checkouts.iter_mut().for_each(|checkout| checkout.invalidate(Staleness::FilesAndFolders));
        self.unread_since.get_or_insert(now);
    }

    pub fn notice(&mut self, path: &Path, now: Instant) {
        let signal = signal(&self.anchor, path);
        let mut matters = signal.is_some();
        match signal {
            Some(Signal::Checkout(git_dir)) => {
                match self.checkouts.iter_mut().find(|checkout| checkout.worktree.git_dir == git_dir) {
                    Some(checkout) => checkout.invalidate(Staleness::Files),
                    None => self.layout_in_doubt = true,
                }
            }
            Some(Signal::Refs) => {
                (self.refs_in_doubt, self.additions_in_doubt) = (true, true);
                // The base may have gained numbers or settings, even if no entry changes.
                self.reported = None;
            }
            Some(Signal::Worktrees) => self.layout_in_doubt = true,
            Some(Signal::Everything) => self.invalidate_all(now),
            None => {}
        }
        for checkout in &mut self.checkouts {
            let root = &checkout.worktree.root;
            if path == root || (path.parent() == Some(root) && (path.ends_with(CONFIG_FILE) || path.ends_with(".git")))
            {
                (self.layout_in_doubt, matters) = (true, true);
            }
            matters |= checkout.notice(path);
        }
        if matters {
            self.unread_since.get_or_insert(now);
        }
    }

    /// When `update` has work to do even if no event comes.
    pub fn due(&self) -> Option<Instant> {
        let timers = self.retry.map(|(at, _)| at).into_iter().chain(self.next_poll);
        self.unread_since.map(|_| Instant::now() + LOOK_FOR_GIT_EVERY).or(timers.min())
    }

    pub fn is_gone(&self) -> bool {
        self.checkouts.is_empty() && self.unread_since.is_none() && self.failure.is_none()
    }

    /// Reads whatever is stale. Returns the repository's id and the entries if they have changed.
    pub fn update(&mut self, watches: &mut Watches, now: Instant) -> Option<(String, Vec<Entry>)> {
        let retrying = self.retry.is_some_and(|(at, _)| at <= now);
        if retrying {
            self.layout_in_doubt = true;
            let unwatched = self.checkouts.iter_mut().filter(|checkout| needs_retry(checkout));
            unwatched.for_each(|checkout| checkout.invalidate(Staleness::FilesAndFolders));
            self.unread_since.get_or_insert(now);
        }
        if self.next_poll.take_if(|at| *at <= now).is_some() {
            self.poll(now);
        }
        if now < self.unread_since? + LONGEST_WAIT_FOR_GIT && self.checkouts.iter().any(TrackedCheckout::is_busy) {
            return None;
        }

        let began = Instant::now();
        self.failure = self.read(watches).err().map(|error| error.to_string());
        let has =
            |coverage| self.checkouts.iter().any(|checkout| checkout.coverage() == coverage && !checkout.has_failed());
        self.unread_since = has(Coverage::ReadAhead).then_some(now);
        if self.is_polled || has(Coverage::Polled) {
            self.next_poll.get_or_insert(Instant::now() + SHORTEST_POLL.max(began.elapsed() * PAUSE_PER_READING_TIME));
        }

        let has_failed = self.failure.is_some() || self.checkouts.iter().any(needs_retry);
        self.retry = match self.retry {
            _ if !has_failed => None,
            None => Some((now + FIRST_RETRY, FIRST_RETRY)),
            Some((_, wait)) if retrying => Some((wait * 2).min(LAST_RETRY)).map(|wait| (now + wait, wait)),
            pending => pending,
        };
        let news = Some((self.id.clone(), self.entries())).filter(|reading| self.reported.as_ref() != Some(reading))?;
        Some(self.reported.insert(news).clone())
    }

    fn poll(&mut self, now: Instant) {
        let is_unwatched = |checkout: &&mut TrackedCheckout| self.is_polled || checkout.coverage() == Coverage::Polled;
        self.checkouts.iter_mut().filter(is_unwatched).for_each(|checkout| checkout.invalidate(Staleness::Files));
        self.layout_in_doubt = true;
        self.unread_since.get_or_insert(now);
    }

    /// Spares an agent's hook the reading of the branches, before its first new file after one has moved.
    pub fn read_ahead(&mut self) {
        if std::mem::take(&mut self.additions_in_doubt)
            && let Err(error) = Additions::refresh_if_used(&self.anchor, &self.cache)
        {
            tracing::debug!(%error, "the branches were not read ahead, so the next hook reads them");
        }
    }

    fn read(&mut self, watches: &mut Watches) -> Result<()> {
        let is_away = |checkout: &TrackedCheckout| !checkout.worktree.root.exists();
        let mut laid_out = Ok(());
        if std::mem::take(&mut self.layout_in_doubt) || self.failure.is_some() || self.checkouts.iter().any(is_away) {
            laid_out = self.read_layout(watches);
            self.refs_in_doubt = true;
        }
        if self.opted_out || self.checkouts.is_empty() {
            self.checkouts.iter_mut().for_each(|checkout| checkout.watch_top_only(watches));
            self.branches.clear();
            return laid_out;
        }
        let mut refs = std::mem::take(&mut self.refs_in_doubt).then(|| Refs::read(&self.anchor));
        let mut switched = false;
        for checkout in &mut self.checkouts {
            if let Some(refs) = &refs {
                checkout.invalidate_if_moved(refs.as_ref().ok());
            }
            let branch = checkout.branch().map(str::to_owned);
            checkout.update(&self.anchor, &self.cache, watches);
            switched |= checkout.branch() != branch.as_deref();
        }
        if switched {
            refs.get_or_insert_with(|| Refs::read(&self.anchor));
        }
        if let Some(refs) = refs {
            self.identify()?;
            self.branches = self.branch_reader.read(&self.anchor, &refs?, &self.cache)?;
        }
        laid_out
    }

    /// Follows worktrees that came or went, and the choice to opt out.
    fn read_layout(&mut self, watches: &mut Watches) -> Result<()> {
        let watched =
            git_watches(&self.anchor).iter().try_for_each(|w| watches.watch(&mut self.held, &w.folder, w.recursive));
        self.is_polled = matches!(watched, Err(GitError::TooManyWatches));
        let roots = checkout_roots(&self.anchor)?;
        let is_ours = |repo: &Repo| repo.common_dir() == self.anchor.common_dir();
        let opened: Vec<Repo> =
            roots.iter().filter_map(|root| self.anchor.sibling(root).ok()).filter(is_ours).collect();
        if let Some(first) = opened.first() {
            self.anchor = first.clone();
        }
        let listed = if roots.is_empty() { Vec::new() } else { worktrees(&self.anchor)? };
        let mut before = std::mem::take(&mut self.checkouts);
        for worktree in listed {
            let is_same = |known: &TrackedCheckout| {
                (&known.worktree.root, &known.worktree.git_dir) == (&worktree.root, &worktree.git_dir)
            };
            let known = before.iter().position(is_same).map(|position| before.swap_remove(position));
            self.checkouts.push(known.unwrap_or_else(|| TrackedCheckout::new(worktree)));
        }
        before.iter_mut().for_each(|gone| gone.forget(watches));
        self.asked_for.retain(|path| path.exists());
        if self.checkouts.is_empty() {
            watches.release(&mut self.held, |_| true);
            return Ok(());
        }
        // One checkout's setting covers the whole clone. Otherwise a branch from before the opt-out would still publish
        // its footprint.
        let opted_out = opened.iter().any(|repo| repo.config().map_or(self.opted_out, |config| !config.footprints));
        self.shares_lines =
            opened.iter().all(|repo| repo.config().map_or(self.shares_lines, |config| config.line_ranges));
        if std::mem::replace(&mut self.opted_out, opted_out) != opted_out {
            self.checkouts.iter_mut().for_each(|checkout| checkout.invalidate(Staleness::FilesAndFolders));
        }
        if opted_out {
            self.identify()?;
        }
        if self.is_polled { Ok(()) } else { watched }
    }

    /// Passes over mistakes in `.mesh.toml`. Without an id, no board would learn that these checkouts are unreadable.
    fn identify(&mut self) -> Result<()> {
        self.id = self.anchor.clone().lenient().id(&self.cache)?;
        Ok(())
    }

    fn entries(&self) -> Vec<Entry> {
        let all = self.checkouts.iter().map(TrackedCheckout::entry).chain(self.branches.iter().cloned());
        let published = |entry: Entry| Entry {
            lines: if self.shares_lines && self.failure.is_none() { entry.lines } else { Changes::default() },
            unreadable: entry.unreadable.or_else(|| self.failure.clone()),
            is_polled: entry.is_polled || self.is_polled,
            ..entry
        };
        all.filter(|_| !self.opted_out).map(published).collect()
    }
}

/// Watches may have come free since one was found to have too few.
fn needs_retry(checkout: &TrackedCheckout) -> bool {
    checkout.has_failed() || checkout.coverage() == Coverage::Polled
}
