//! Copying and linking the root checkout's ignored files into a worktree.

use std::collections::BTreeSet;
use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use super::record::{Copied, Record, Stamp};
use super::selection::Selection;
use super::{Prepared, exclude};
use crate::{GitError, Repo, Result, WorktreeSettings, file};

pub(super) fn provide(
    source: &Repo,
    worktree: &Repo,
    settings: &WorktreeSettings,
    record: &mut Record,
    prepared: &mut Prepared,
) -> Result<()> {
    let groups = Selection::new(source, worktree, settings)?.groups()?;
    let wanted: BTreeSet<&str> = groups.iter().flat_map(|group| &group.files).map(String::as_str).collect();
    let mut provider = Provider { source, worktree, record, prepared };
    if crate::worktree::is_scratch(worktree.git_dir()) {
        provider.remove_unwanted(&wanted, &settings.link)?;
        provider.remove_obstacles(&wanted, &settings.link)?;
    }
    provider.note_unmatched(&wanted, &settings.copy);

    // Before any secret is there, so that no failure leaves one that `git add` would take.
    let links: Vec<&str> = settings.link.iter().map(String::as_str).filter(|path| provider.can_link(path)).collect();
    let is_new = |path: &String| Stamp::of(&worktree.root().join(path)).is_none();
    let copied = groups.iter().filter(|group| group.files.iter().any(is_new)).map(|group| group.ignored.as_str());
    exclude::ensure_ignored(source, worktree, &copied.chain(links.iter().copied()).collect::<Vec<_>>())?;

    links.into_iter().try_for_each(|path| provider.link(path))?;
    wanted.iter().try_for_each(|path| provider.copy(path, &wanted))
}

/// Whether no link or file stands among the folders above `path`. A write through a link would leave the worktree.
pub(super) fn lies_within(worktree: &Repo, path: &str) -> bool {
    let mut folders = Path::new(path).ancestors().skip(1);
    !folders.any(|folder| worktree.root().join(folder).symlink_metadata().is_ok_and(|found| !found.is_dir()))
}

struct Provider<'a> {
    source: &'a Repo,
    worktree: &'a Repo,
    record: &'a mut Record,
    prepared: &'a mut Prepared,
}

impl Provider<'_> {
    /// A check must not pass on a file that the root checkout no longer has, or that the settings no longer name.
    fn remove_unwanted(&mut self, copies: &BTreeSet<&str>, links: &[String]) -> Result<()> {
        let old_copies = self.record.copies.keys().filter(|path| !copies.contains(path.as_str()));
        let old_links = self.record.links.iter().filter(|path| !links.contains(path));
        for path in old_copies.chain(old_links).cloned().collect::<Vec<_>>() {
            let is_ours = if self.record.links.contains(&path) { self.is_linked(&path) } else { self.is_copy(&path) };
            if is_ours && lies_within(self.worktree, &path) {
                file::remove(&self.worktree.root().join(&path))?;
            }
            self.record.copies.remove(&path);
            self.record.links.remove(&path);
        }
        Ok(())
    }

    /// What an earlier check or a killed landing left in the place of a copy or a link is nobody's work.
    fn remove_obstacles(&self, copies: &BTreeSet<&str>, links: &[String]) -> Result<()> {
        let on_disk = |path: &str| self.worktree.root().join(path);
        let for_copies = copies.iter().copied().filter(|path| !self.is_copy(path));
        let can_be_linked = |path: &&str| self.source.root().join(path).exists() && !self.is_linked(path);
        let mut obstacles: Vec<&str> =
            for_copies.chain(links.iter().map(String::as_str).filter(can_be_linked)).collect();
        obstacles.retain(|path| Stamp::of(&on_disk(path)).is_some() && lies_within(self.worktree, path));
        if obstacles.is_empty() {
            return Ok(());
        }

        let files = self.worktree.files()?;
        let tracked: BTreeSet<&Path> = files.iter().flat_map(|file| Path::new(file).ancestors()).collect();
        for path in obstacles.into_iter().filter(|path| !tracked.contains(Path::new(path))).map(on_disk) {
            match path.is_dir() && !path.is_symlink() {
                true => fs::remove_dir_all(&path).map_err(GitError::writing(&path))?,
                false => file::remove(&path)?,
            }
        }
        Ok(())
    }

    fn note_unmatched(&mut self, files: &BTreeSet<&str>, copy: &[String]) {
        for path in copy.iter().filter(|path| !path.contains(['*', '?', '[', '{', '!'])) {
            if !files.iter().any(|file| Path::new(file).starts_with(path)) {
                let root = self.source.root().display();
                self.prepared.notes.push(format!("{path} was not copied, as {root} has no ignored file there"));
            }
        }
    }

    /// Says why, where it cannot.
    fn can_link(&mut self, path: &str) -> bool {
        if !self.source.root().join(path).exists() {
            self.prepared.notes.push(format!("{path} was not linked, as {} lacks it", self.source.root().display()));
            return false;
        }
        let here = self.worktree.root().join(path);
        // A link of ours leads nowhere once the clone has been moved.
        let is_dead = self.record.links.contains(path) && here.is_symlink() && !here.exists();
        let is_free = Stamp::of(&here).is_none() || is_dead || self.is_linked(path);
        let can_link = is_free && lies_within(self.worktree, path);
        if !can_link {
            self.prepared.kept.push(path.to_owned());
        }
        can_link
    }

    fn is_linked(&self, path: &str) -> bool {
        self.worktree.root().join(path).read_link().is_ok_and(|target| target == self.source.root().join(path))
    }

    fn is_copy(&self, path: &str) -> bool {
        let stamp = Stamp::of(&self.worktree.root().join(path));
        self.record.copies.get(path).is_some_and(|copied| Some(copied.copy) == stamp)
    }

    fn link(&mut self, path: &str) -> Result<()> {
        // An earlier link of the same list may now stand above it.
        if !lies_within(self.worktree, path) {
            return Ok(());
        }
        let link = self.worktree.root().join(path);
        if !self.is_linked(path) {
            file::remove(&link)?;
            let made = self.make_parents(path).and_then(|()| symlink(self.source.root().join(path), &link));
            made.map_err(GitError::writing(&link))?;
        }
        self.record.links.insert(path.to_owned());
        self.prepared.linked.push(path.to_owned());
        Ok(())
    }

    fn copy(&mut self, path: &str, all: &BTreeSet<&str>) -> Result<()> {
        let from = self.original_of(path, all);
        let to = self.worktree.root().join(path);
        let Some(original) = Stamp::of(&from) else { return Ok(()) };
        // A preparation that was killed has not recorded its copies.
        if let Some(copy) = Stamp::of(&to).filter(|copy| copy.is_copy_of(&original)) {
            self.record.copies.entry(path.to_owned()).or_insert(Copied { original, copy });
        }
        let is_copy = self.is_copy(path);
        if !lies_within(self.worktree, path) || (!is_copy && Stamp::of(&to).is_some()) {
            self.prepared.kept.push(path.to_owned());
            return Ok(());
        }

        let is_current = is_copy && self.record.copies.get(path).is_some_and(|copied| copied.original == original);
        if !is_current {
            self.make_parents(path).and_then(|()| copy_whole(&from, &to)).map_err(|error| {
                let cause = io::Error::new(error.kind(), format!("copying {}: {error}", from.display()));
                GitError::writing(&to)(cause)
            })?;
            self.record.copies.extend(Stamp::of(&to).map(|copy| (path.to_owned(), Copied { original, copy })));
        }
        self.prepared.copied.push(path.to_owned());
        Ok(())
    }

    /// A link to a file that the worktree lacks stands for that file. A copy of the link would lead nowhere, or let
    /// `setup` write to the user's own. Programs find their libraries through such links, so theirs stay.
    fn original_of(&self, path: &str, all: &BTreeSet<&str>) -> PathBuf {
        let own = self.source.root().join(path);
        let Ok((link, target)) = own.read_link().and_then(|link| Ok((link, own.canonicalize()?))) else { return own };
        let is_provided = target.strip_prefix(self.source.root()).is_ok_and(|inside| {
            inside.to_str().is_some_and(|inside| all.contains(inside)) || self.worktree.root().join(inside).exists()
        });
        let is_data = target.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o100 == 0);
        if is_data && !(link.is_relative() && is_provided) { target } else { own }
    }

    /// The folders above `path` are as private as their originals.
    fn make_parents(&self, path: &str) -> io::Result<()> {
        let missing =
            Path::new(path).ancestors().skip(1).take_while(|above| !self.worktree.root().join(above).is_dir());
        for folder in missing.collect::<Vec<_>>().into_iter().rev() {
            let mode = self.source.root().join(folder).metadata()?.permissions().mode();
            DirBuilder::new().recursive(true).mode(mode | 0o700).create(self.worktree.root().join(folder))?;
        }
        Ok(())
    }
}

/// Copies under another name and renames, so that a copy that was cut short never passes for an edited one.
fn copy_whole(from: &Path, to: &Path) -> io::Result<()> {
    let original = from.symlink_metadata()?;
    let write = |draft: &Path| {
        if original.is_symlink() {
            return symlink(from.read_link()?, draft);
        }
        reflink_copy::reflink_or_copy(from, draft)?;
        fs::set_permissions(draft, original.permissions())?;
        // Build tools go by the time, so a copied cache stays warm.
        File::open(draft)?.set_modified(original.modified()?)
    };
    let draft =
        tempfile::Builder::new().prefix(".meshctl-").make_in(to.parent().ok_or(io::ErrorKind::InvalidInput)?, write)?;
    draft.persist(to).map_err(|failed| failed.error)
}
