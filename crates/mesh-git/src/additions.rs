//! Every path that a live unmerged branch adds, kept so that a new path can be cleared without starting git.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use mesh_core::target::Target;
use mesh_core::text::fold;
use serde::{Deserialize, Serialize};

use crate::cache::{CacheFile, digest};
use crate::diff::Diffs;
use crate::history::{History, Scan};
use crate::refs::Refs;
use crate::rivals::{Candidates, Head};
use crate::scope::Scope;
use crate::{Config, Repo, Result};

/// File times move in ticks, so a second change this soon after the first might leave them as they are.
const TICK: Duration = Duration::from_millis(20);

/// A filter with false positives but no false negatives. `collisions` gives the exact answer.
#[derive(Serialize, Deserialize)]
pub struct Additions {
    refs: RefsStamp,
    /// Digests of the folded files, and of the folders above them.
    paths: BTreeSet<u64>,
}

/// The change times of every file and folder that holds branches. Git updates a ref by a rename, which changes its
/// folder.
#[derive(PartialEq, Serialize, Deserialize)]
struct RefsStamp(Vec<Duration>);

impl Additions {
    /// What was last read, unless a branch has moved since. Starts no process.
    pub fn remembered(repo: &Repo, config: &Config, cache: &Path) -> Option<Self> {
        cache_file(repo, config, cache).load().filter(|known: &Self| known.refs == RefsStamp::of(repo))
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
        let history = History::load(scan, &refs.base(repo, config, None)?, candidates.tips().collect(), &mut |_| {})?;
        let live = candidates.unmerged(&history, config.stale_after).into_iter().filter(|rival| !rival.is_stale);
        let spans: Vec<_> = live.map(|rival| history.since_fork(rival.tip)).collect();
        let mut diffs = Diffs::new(scan, Scope::default());
        diffs.compare(spans.iter().copied())?;
        let mut paths = BTreeSet::new();
        for change in spans.iter().flat_map(|span| diffs.between(*span)).filter(|change| change.is_added) {
            let file = fold(&change.path);
            paths.extend(file.match_indices('/').map(|(end, _)| &file[..end]).chain([file.as_str()]).map(digest));
        }
        diffs.save();
        cache_file(repo, config, cache).store(&Self { refs: stamp, paths });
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
        let mut unseen = Vec::from(
            ["refs/heads", "refs/remotes", "packed-refs", "reftable", "shallow"]
                .map(|name| repo.common_dir().join(name)),
        );
        let mut times = Vec::new();
        while let Some(path) = unseen.pop() {
            let changed = |file: std::fs::Metadata| Duration::new(file.ctime() as u64, file.ctime_nsec() as u32);
            times.push(path.metadata().map(changed).unwrap_or_default());
            let entries = path.read_dir().into_iter().flatten().flatten();
            unseen.extend(
                entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).map(|dir| dir.path()),
            );
        }
        Self(times)
    }

    fn age(&self) -> Duration {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        now.saturating_sub(self.0.iter().max().copied().unwrap_or_default())
    }
}
