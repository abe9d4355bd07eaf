//! Recognising the series whose order matters, and the folders that share one history.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use mesh_core::series::{Kind, Series};

use super::series::{Found, MIGRATION};
use crate::numbers::disk::split;
use crate::numbers::frameworks::{alembic, is_migration};
use crate::{Config, Repo, file};

/// The framework whose migration the file at `path` is.
pub(super) fn kind_of(repo: &Repo, path: &str) -> Option<Kind> {
    let source = Some(path).filter(|path| path.ends_with(".py")).and_then(|path| read(repo, path))?;
    Kind::ALL.into_iter().find(|kind| is_migration(*kind, &source))
}

/// The same for a series that `.mesh.toml` has already.
pub(super) fn kind_of_series(repo: &Repo, series: &Series, files: &[String]) -> Option<Kind> {
    files.iter().filter(|file| series.pattern.matches(file)).find_map(|file| kind_of(repo, file))
}

/// Flyway reads all its locations as one history. Folders that repeat each other's versions cannot be one.
pub(super) fn join_flyway_folders(all: Vec<Found>) -> Vec<Found> {
    let mut groups: Vec<Vec<Found>> = Vec::new();
    for found in all {
        let fits = |other: &Found| {
            let have_one_shape = split(&other.pattern).1 == split(&found.pattern).1 && !other.folder.is_empty();
            other.is_flyway && found.is_flyway && have_one_shape && other.numbers.is_disjoint(&found.numbers)
        };
        match groups.iter_mut().find(|group| group.iter().all(fits)) {
            Some(group) => group.push(found),
            None => groups.push(vec![found]),
        }
    }

    let join = |group: Vec<Found>| {
        let folders = spell_folders(&group.iter().map(|found| found.folder.as_str()).collect::<Vec<_>>());
        let is_alone = group.len() == 1;
        let first = group.into_iter().next()?;
        Some(if is_alone {
            first
        } else {
            Found { pattern: format!("{folders}/{}", split(&first.pattern).1), ..first }
        })
    };
    groups.into_iter().filter_map(join).collect()
}

/// The revisions of some folders, and those that they follow.
#[derive(Default)]
struct Revisions<'a> {
    folders: Vec<&'a str>,
    files: Vec<&'a str>,
    ids: BTreeSet<String>,
    parents: BTreeSet<String>,
}

/// One series for each Alembic environment that `config` does not cover. They take the place of any in `all` that
/// only a number in some of their names suggested.
pub(super) fn add_alembic(repo: &Repo, files: &[String], config: &Config, all: &mut Vec<Found>) {
    let is_likely = |name: &str| ["versions", "alembic", "migrations"].iter().any(|word| name.contains(word));
    let candidates = files.iter().filter(|file| file.ends_with(".py") && split(file).0.split('/').any(is_likely));
    let mut by_folder: BTreeMap<&str, Revisions> = BTreeMap::new();
    for path in candidates.filter(|path| config.series_of(path).is_none()) {
        let source = read(repo, path).filter(|source| source.contains("down_revision"));
        let Some(Ok(Some(revision))) = source.map(|source| alembic::read(path, &source)) else { continue };
        let revisions = by_folder.entry(split(path).0).or_default();
        revisions.folders = vec![split(path).0];
        revisions.files.push(path);
        revisions.ids.insert(revision.id);
        revisions.parents.extend(revision.parents);
    }

    for environment in join_linked(by_folder.into_values()) {
        all.retain(|found| !environment.folders.contains(&found.folder.as_str()));
        let is_numbered = |file: &&str| {
            let digits = split(file).1.split('_').next().unwrap_or_default();
            (2..=5).contains(&digits.len())
                && digits.starts_with('0')
                && digits.bytes().all(|byte| byte.is_ascii_digit())
        };
        let name = if environment.files.iter().all(is_numbered) { "{n}_*.py" } else { "*.py" };
        // Revisions that are filed by year will have a new folder next year.
        let folders = match &environment.folders[..] {
            [top, below @ ..] if !below.is_empty() && below.iter().all(|one| Path::new(one).starts_with(top)) => {
                format!("{top}/**")
            }
            folders => spell_folders(folders),
        };
        all.push(Found {
            noun: MIGRATION.to_owned(),
            folder: environment.folders[0].trim_end_matches("/versions").to_owned(),
            pattern: format!("{folders}/{name}"),
            example: environment.files[0].to_owned(),
            numbers: BTreeSet::new(),
            is_flyway: false,
        });
    }
}

/// Joins the folders in which a revision follows one that only another folder has.
fn join_linked<'a>(folders: impl Iterator<Item = Revisions<'a>>) -> Vec<Revisions<'a>> {
    let needs = |one: &Revisions, other: &Revisions| one.parents.difference(&one.ids).any(|id| other.ids.contains(id));
    let mut joined: Vec<Revisions> = Vec::new();
    for mut next in folders {
        let linked: Vec<_> = joined.extract_if(.., |other| needs(&next, other) || needs(other, &next)).collect();
        for other in linked {
            next.folders.extend(other.folders);
            next.files.extend(other.files);
            next.ids.extend(other.ids);
            next.parents.extend(other.parents);
        }
        next.folders.sort_unstable();
        joined.push(next);
    }
    joined
}

fn spell_folders(folders: &[&str]) -> String {
    match folders {
        [only] => (*only).to_owned(),
        _ => format!("{{{}}}", folders.join(",")),
    }
}

/// A file that is not there, as outside a sparse checkout, shows nothing.
fn read(repo: &Repo, path: &str) -> Option<String> {
    let read = file::read_start(&repo.root().join(path));
    read.inspect_err(|error| tracing::debug!(path, %error, "the file was not looked at for a migration")).ok()
}
