//! The files of one series on our side, at our fork point and on the base.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use mesh_core::series::django::App;
use mesh_core::series::{Kind, Member, OrderFault, OrderedEntries, Series};

use super::Tree;
use super::disk::split;
use super::frameworks::{Histories, Sources};
use crate::git::{fields, literal_pathspec, take_until, text};
use crate::{GitError, Oid, Repo, Result};

/// No larger file is parsed or edited.
pub(super) const MOST_BYTES: u64 = 8 << 20;

/// Each file's blob, by path. `None` for one that is read from the disk.
type Listing = BTreeMap<String, Option<Oid>>;

/// The commits with which our side is compared.
#[derive(Clone, Copy)]
pub(super) struct Commits {
    /// `None` if the two have no history in common.
    pub fork: Option<Oid>,
    pub base: Oid,
}

pub(super) struct Sides {
    pub entries: OrderedEntries,
    pub our_files: Vec<String>,
    /// Ours, the fork's and the base's. They are read only for a series with a `kind`.
    pub sources: [Sources; 3],
}

/// What would be wrong with a series once our side is merged.
#[derive(Default)]
pub(super) struct Judged {
    pub faults: Vec<OrderFault>,
    /// Each names a file that could not be understood.
    pub unread: Vec<String>,
    /// Whether the framework itself has been told how two files with one number fit together.
    pub adds_merge: bool,
    /// Django's, whose dependencies on each other span series.
    pub apps: Vec<App>,
    /// Those that hold the series' files.
    pub folders: BTreeSet<String>,
}

impl Commits {
    /// `heads` are our commit and those being merged into it.
    pub fn find(repo: &Repo, base: Oid, heads: &[Oid]) -> Result<Self> {
        if heads.is_empty() {
            return Ok(Self { fork: None, base });
        }
        let fork = repo.git("merge-base").arg(base.to_string()).args(heads.iter().map(Oid::to_string)).answer()?;
        Ok(Self { fork: fork.and_then(Oid::from_hex), base })
    }
}

impl Sides {
    pub fn read(repo: &Repo, series: &Series, ours: &Tree, Commits { fork, base }: Commits) -> Result<Self> {
        let folder = literal_pathspec(series.pattern.folder());
        let on_base = in_commit(repo, base, &folder)?;
        let at_fork = match fork {
            Some(fork) if fork == base => on_base.clone(),
            Some(fork) => in_commit(repo, fork, &folder)?,
            None => Listing::new(),
        };
        let mut listings = [our_listing(repo, ours, &folder)?, at_fork, on_base];
        listings.iter_mut().for_each(|listing| keep_series(listing, series));

        let members = |listing: &Listing| -> Vec<Member> {
            let members: BTreeSet<Member> = listing.keys().filter_map(|path| series.pattern.member(path)).collect();
            members.into_iter().collect()
        };
        let [ours, inherited, base] = listings.each_ref().map(members);
        let sources = if series.kind.is_some() { read_sources(repo, &listings)? } else { Default::default() };
        let [our_files, ..] = listings;
        Ok(Self {
            entries: OrderedEntries { ours, inherited, base },
            our_files: our_files.into_keys().collect(),
            sources,
        })
    }

    pub fn judge(&self, series: &Series) -> Judged {
        let folders = self.our_files.iter().map(|path| split(path).0.to_owned()).collect();
        let mut judged = Judged { folders, ..Judged::default() };
        // Alembic goes by what its files say, and not by their names.
        if series.kind != Some(Kind::Alembic) {
            judged.faults.extend(self.entries.renumbered(series));
        }
        if series.is_ordered() {
            judged.faults.extend(self.entries.faults(series));
        }
        if let Some(kind) = series.kind {
            let [ours, fork, base] = &self.sources;
            let histories = Histories::new(kind, ours, fork, base);
            judged.faults.extend(histories.faults(&series.name));
            judged.adds_merge = histories.all.iter().any(|history| history.merged.adds_merge_or_squash(&history.base));
            let unread = |(path, why): &(String, _)| {
                format!("the order of {} may be wrong: {path} was not read, as {why}", series.name)
            };
            judged.unread = histories.unread.iter().map(unread).collect();
            judged.apps = histories.all.into_iter().filter_map(|history| history.into_app(&series.name)).collect();
        }
        judged
    }

    /// Whether the base has gained files that our side lacks.
    pub fn is_behind(&self) -> bool {
        let OrderedEntries { ours, inherited, base } = &self.entries;
        let [our_sources, fork_sources, base_sources] = &self.sources;
        let lacks_member =
            base.iter().any(|member| ours.binary_search(member).is_err() && inherited.binary_search(member).is_err());
        lacks_member
            || base_sources.keys().any(|path| !our_sources.contains_key(path) && !fork_sources.contains_key(path))
    }
}

fn keep_series(listing: &mut Listing, series: &Series) {
    let matching = listing.keys().filter(|path| series.pattern.matches(path));
    let folders: BTreeSet<String> = matching.map(|path| split(path).0.to_owned()).collect();
    listing.retain(|path, _| match (series.kind, split(path)) {
        (None, _) => series.pattern.matches(path),
        // Both frameworks load every module in the folder, whether or not its name has a number.
        (Some(Kind::Django), (_, name)) if name.starts_with(['_', '~']) => false,
        (Some(_), (folder, name)) => name.ends_with(".py") && !name.starts_with('.') && folders.contains(folder),
    });
}

pub(super) fn in_commit(repo: &Repo, commit: Oid, folder: &str) -> Result<Listing> {
    let listing = repo.git("ls-tree").args(["-r", "-z", &commit.to_string(), "--", folder]).output()?;
    let file = |line: String| {
        let (details, path) = line.split_once('\t')?;
        Some((path.to_owned(), Oid::from_hex(details.rsplit(' ').next()?)))
    };
    Ok(fields(&listing).filter_map(file).collect())
}

fn our_listing(repo: &Repo, ours: &Tree, folder: &str) -> Result<Listing> {
    let git = match ours {
        Tree::Revision(revision) => return in_commit(repo, super::check::commit_of(repo, revision)?, folder),
        Tree::Index => repo.git_on_pending_index("ls-files"),
        Tree::Working => repo.git("ls-files").args(["--others", "--exclude-standard"]),
    };
    let listing = git.args(["-z", "-t", "--stage", "--", folder]).output()?;
    let on_disk = |path: &str| repo.root().join(path).symlink_metadata().is_ok().then(|| (path.to_owned(), None));
    let file = |line: String| {
        let (tag, rest) = line.split_once(' ')?;
        if tag == "?" {
            return on_disk(rest);
        }
        let (details, path) = rest.split_once('\t')?;
        // `S` tags a file outside a sparse checkout.
        if *ours == Tree::Working && tag != "S" {
            return on_disk(path);
        }
        Some((path.to_owned(), Oid::from_hex(details.split(' ').nth(1)?)))
    };
    Ok(fields(&listing).filter_map(file).collect())
}

fn read_sources(repo: &Repo, listings: &[Listing; 3]) -> Result<[Sources; 3]> {
    let wanted: BTreeSet<Oid> = listings.iter().flat_map(Listing::values).flatten().copied().collect();
    let blobs = read_blobs(repo, &wanted)?;
    let from_disk = |path: &String| {
        let file = repo.root().join(path);
        let is_small = file.metadata().is_ok_and(|file| file.len() <= MOST_BYTES);
        is_small.then(|| fs::read(&file).ok()).flatten().map(|bytes| text(&bytes))
    };
    let source = |(path, blob): (&String, &Option<Oid>)| {
        (path.clone(), blob.map_or_else(|| from_disk(path), |blob| blobs.get(&blob).cloned()))
    };
    Ok(listings.each_ref().map(|listing| listing.iter().map(source).collect()))
}

/// Leaves out those that are too large, or missing from a partial clone.
fn read_blobs(repo: &Repo, wanted: &BTreeSet<Oid>) -> Result<BTreeMap<Oid, String>> {
    let lines = |ids: &mut dyn Iterator<Item = &Oid>| ids.map(|id| format!("{id}\n")).collect::<String>();
    let ask = |mode, input: String| repo.git("cat-file").args(["--buffer", mode]).output_for(input.as_bytes());
    let sizes = text(&ask("--batch-check=%(objectsize)", lines(&mut wanted.iter()))?);
    let sized = wanted.iter().zip(sizes.lines()).filter_map(|(id, size)| Some((id, size.parse::<usize>().ok()?)));
    let readable: Vec<(&Oid, usize)> = sized.filter(|(_, size)| *size as u64 <= MOST_BYTES).collect();

    let answers = ask("--batch", lines(&mut readable.iter().map(|(id, _)| *id)))?;
    let mut rest = answers.as_slice();
    let mut next = |size: usize| {
        let _header = take_until(&mut rest, b'\n')?;
        Some(text(&rest.split_off(..size + 1)?[..size]))
    };
    let blobs = readable.iter().map(|(id, size)| Some((**id, next(*size)?))).collect::<Option<_>>();
    blobs.ok_or_else(|| GitError::garbled("cat-file"))
}
