//! Every path that a live unmerged branch adds, kept so that a new path can be cleared without starting git.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use mesh_core::target::Target;
use mesh_core::text::fold;
use serde::{Deserialize, Serialize};

use crate::cache::{CacheFile, digest};
use crate::diff::Diffs;
use crate::file::{TICK, changed_at};
use crate::history::{History, Scan};
use crate::refs::Refs;
use crate::rivals::{Candidates, Head};
use crate::scope::Scope;
use crate::{Config, Oid, Repo, Result};

/// After more branches than this have moved, all are read again.
const MOST_MOVED: usize = 64;

/// A filter with false positives but no false negatives. `collisions` gives the exact answer.
#[derive(Serialize, Deserialize)]
pub struct Additions {
    refs: RefsStamp,
    base: Oid,
    /// The commits that have been read. A new branch at one of them adds nothing new.
    tips: BTreeSet<Oid>,
    /// Digests of the folded files, and of the folders above them.
    paths: BTreeSet<u64>,
}

/// The change times of every file and folder that holds branches. Git updates a ref by a rename, which changes its
/// folder.
#[derive(PartialEq, Serialize, Deserialize)]
struct RefsStamp {
    /// Of the files that hold many refs, or change what commits mean.
    packed: Vec<Duration>,
    /// Of the folders that hold one file for each ref.
    folders: BTreeMap<PathBuf, Duration>,
}

impl Additions {
    /// What was last read, unless a branch has moved since. Starts no process.
    pub fn remembered(repo: &Repo, config: &Config, cache: &Path) -> Option<Self> {
        cache_file(repo, config, cache).load().filter(|known: &Self| known.refs == RefsStamp::of(repo))
    }

    /// Those of `paths` that a branch may add. Starts no process, or one if a few branches have moved.
    pub fn sift(repo: &Repo, config: &Config, cache: &Path, mut paths: Vec<Target>) -> Vec<Target> {
        let Some(known) = cache_file(repo, config, cache).load::<Self>() else { return paths };
        let Some(mut moved) = known.refs.tips_moved_since(repo) else { return paths };
        moved.retain(|tip| !known.tips.contains(tip));

        let unknown: Vec<&Target> = paths.iter().filter(|path| !known.may_include(path)).collect();
        match known.any_has(repo, &moved, &unknown) {
            Ok(false) => paths.retain(|path| known.may_include(path)),
            Ok(true) => {}
            Err(error) => tracing::debug!(%error, "the branches that moved were not asked, so all are"),
        }
        paths
    }

    /// Whether one of `tips` has a file at or beneath `paths` that the base lacked.
    fn any_has(&self, repo: &Repo, tips: &[Oid], paths: &[&Target]) -> Result<bool> {
        if tips.is_empty() || paths.is_empty() {
            return Ok(false);
        }
        let pairs: String = tips.iter().map(|tip| format!("{tip} {}\n", self.base)).collect();
        let git = repo.git("diff-tree").args(["--stdin", "-r", "--name-only", "--diff-filter=A", "--"]);
        let git = git.args(Scope::around(paths.iter().copied()).pathspecs());
        Ok(!git.output_for(pairs.as_bytes())?.is_empty())
    }

    /// [`Self::refresh`], in a clone where a hook has needed it before.
    pub(crate) fn refresh_if_used(repo: &Repo, cache: &Path) -> Result<()> {
        let config = repo.config()?;
        let is_used = cache_file(repo, &config, cache).load::<Self>().is_some();
        if is_used { Self::refresh(repo, &config, cache) } else { Ok(()) }
    }

    /// Reads the branches if they have moved, so that [`Self::remembered`] has an answer.
    pub fn refresh(repo: &Repo, config: &Config, cache: &Path) -> Result<()> {
        if Self::remembered(repo, config, cache).is_some() {
            return Ok(());
        }
        repo.require_full_history()?;
        let stamp = RefsStamp::of(repo);
        std::thread::sleep(TICK.saturating_sub(stamp.age()));
        let scan = Scan { repo, cache: Some(cache), progress: None };
        let refs = Refs::read(repo)?;
        let candidates = Candidates::new(&refs, &Head::default(), &config.exclude)?;
        let base = refs.base(repo, config, None)?;
        let history = History::load(scan, &base, candidates.tips().collect(), &mut |_| {})?;
        let mut live = candidates.unmerged(&history, config.stale_after);
        live.retain(|rival| !rival.is_stale);
        let tips = live.iter().map(|rival| history.graph[rival.tip].id).chain([base.commit]).collect();
        let spans: Vec<_> = live.iter().map(|rival| history.since_fork(rival.tip)).collect();
        let mut diffs = Diffs::new(scan, Scope::default());
        diffs.compare(spans.iter().copied())?;
        let mut paths = BTreeSet::new();
        for change in spans.iter().flat_map(|span| diffs.between(*span)).filter(|change| change.is_added) {
            let file = fold(&change.path);
            paths.extend(file.match_indices('/').map(|(end, _)| &file[..end]).chain([file.as_str()]).map(digest));
        }
        diffs.save();
        cache_file(repo, config, cache).store(&Self { refs: stamp, base: base.commit, tips, paths });
        Ok(())
    }

    /// Whether a branch may add this plain path, or a file beneath it.
    pub fn may_include(&self, path: &Target) -> bool {
        self.paths.contains(&digest(fold(path.path().trim_end_matches('/')).as_str()))
    }
}

fn cache_file(repo: &Repo, config: &Config, cache: &Path) -> CacheFile {
    CacheFile::new(Some(cache), repo, "additions", (&config.base, &config.exclude, config.stale_after))
}

impl RefsStamp {
    fn of(repo: &Repo) -> Self {
        let packed = ["packed-refs", "reftable", "shallow"].map(|name| change_time(&repo.common_dir().join(name)));
        let mut unseen = Vec::from(["refs/heads", "refs/remotes"].map(|name| repo.common_dir().join(name)));
        let mut folders = BTreeMap::new();
        while let Some(folder) = unseen.pop() {
            let changed = change_time(&folder);
            unseen.extend(entries(&folder, true));
            folders.insert(folder, changed);
        }
        Self { packed: packed.into(), folders }
    }

    fn latest(&self) -> Duration {
        self.packed.iter().chain(self.folders.values()).max().copied().unwrap_or_default()
    }

    fn age(&self) -> Duration {
        SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().saturating_sub(self.latest())
    }

    /// Where the other branches are that have moved since this stamp. `None` if only git can tell, or if they are many.
    fn tips_moved_since(&self, repo: &Repo) -> Option<Vec<Oid>> {
        let now = Self::of(repo);
        if now.packed != self.packed {
            return None;
        }
        let changed = now.folders.iter().filter(|(folder, time)| self.folders.get(*folder) != Some(time));
        let mut moved: Vec<PathBuf> = changed.flat_map(|(folder, _)| entries(folder, false)).collect();
        if moved.is_empty() {
            return Some(Vec::new());
        }

        let own = repo.branch().map(|branch| repo.common_dir().join("refs/heads").join(branch));
        moved.retain(|file| change_time(file) >= self.latest() && Some(file) != own.as_ref());
        // A symbolic ref, such as origin/HEAD, is no branch.
        let tip = |file: &PathBuf| Oid::from_hex(std::fs::read(file).ok()?.trim_ascii());
        (moved.len() <= MOST_MOVED).then(|| moved.iter().filter_map(tip).collect())
    }
}

fn change_time(path: &Path) -> Duration {
    path.metadata().map(|file| changed_at(&file)).unwrap_or_default()
}

/// The folders directly inside `folder`, or the files.
fn entries(folder: &Path, are_folders: bool) -> impl Iterator<Item = PathBuf> + use<> {
    let all = folder.read_dir().into_iter().flatten().flatten();
    all.filter(move |entry| entry.file_type().is_ok_and(|kind| kind.is_dir() == are_folders)).map(|entry| entry.path())
}
