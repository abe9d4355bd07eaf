//! The graphs that Django's and Alembic's files form, on the base and with our side merged into it.

pub(crate) mod alembic;
pub(super) mod django;
mod python;

use std::collections::{BTreeMap, BTreeSet};

use mesh_core::series::django::{App, File, app_label, migrations};
use mesh_core::series::{Graph, Kind, Migration, OrderFault};

pub(super) use self::python::Unparsed;

/// The text of each file, by path. `None` where it cannot be had.
pub(super) type Sources = BTreeMap<String, Option<String>>;

/// One Django app, or one Alembic environment.
pub(super) struct History {
    kind: Kind,
    /// Django's label.
    pub app: String,
    pub folder: String,
    pub base: Graph,
    pub merged: Graph,
    /// Django's, on the base and merged.
    files: [Vec<File>; 2],
}

pub(super) struct Histories {
    pub all: Vec<History>,
    /// The files that could not be understood. A history with one is left out of `all`, unless it can do without.
    pub unread: Vec<(String, Unparsed)>,
}

/// What one file says. Alembic's folder may also hold other modules.
#[derive(Clone, PartialEq)]
enum Declared {
    Django(File),
    Alembic(Option<Migration>),
}

type Side = BTreeMap<String, Result<Declared, Unparsed>>;

impl Histories {
    /// `fork` is where `ours` left the history of `base`.
    pub fn new(kind: Kind, ours: &Sources, fork: &Sources, base: &Sources) -> Self {
        // Most files are the same on every side, and are parsed once.
        let on_base: Side = base.iter().map(|(path, source)| (path.clone(), declared(kind, path, source))).collect();
        let parse = |path: &String, source: &Option<String>| match base.get(path) == Some(source) {
            true => on_base[path].clone(),
            false => declared(kind, path, source),
        };

        let mut merged = on_base.clone();
        merged.retain(|path, _| ours.contains_key(path) || !fork.contains_key(path));
        for (path, source) in ours.iter().filter(|(path, source)| fork.get(*path) != Some(source)) {
            let now = parse(path, source);
            // An edit that leaves the parents alone must not undo the base's change to them.
            if fork.get(path).is_none_or(|before| parse(path, before) != now) {
                merged.insert(path.clone(), now);
            }
        }

        let unread = merged.iter().filter_map(|(path, read)| Some((path.clone(), read.clone().err()?))).collect();
        let folders: BTreeSet<&str> = merged.keys().map(|path| history_of(kind, path)).collect();
        let all = folders.into_iter().filter_map(|folder| History::new(kind, folder, &on_base, &merged)).collect();
        Self { all, unread }
    }

    pub fn faults(&self, series: &str) -> Vec<OrderFault> {
        let mut faults: Vec<_> =
            self.all.iter().flat_map(|history| history.merged.faults(&history.base, series)).collect();
        // A file with unknown parents makes the base seem to have two heads.
        faults.retain(|fault| fault.added || self.unread.is_empty());
        faults
    }
}

impl History {
    fn new(kind: Kind, folder: &str, base: &Side, merged: &Side) -> Option<Self> {
        let files = |side: &Side| -> Option<Vec<Declared>> {
            let own = side.iter().filter(|(path, _)| history_of(kind, path) == folder);
            let known = |(path, read): (&String, &Result<Declared, Unparsed>)| match read {
                Ok(declared) => Some(declared.clone()),
                // Django names a migration by its file, so one that has landed still has its place.
                Err(_) if kind == Kind::Django && base.get(path) == Some(read) => {
                    Some(Declared::Django(File { path: path.clone(), ..Default::default() }))
                }
                Err(_) => None,
            };
            // Of two with one id the first counts, and that must be the base's.
            let mut own: Vec<_> = own.collect();
            own.sort_by_key(|(path, _)| !base.contains_key(*path));
            own.into_iter().map(known).collect()
        };
        let (base, merged) = (files(base)?, files(merged)?);

        let app = app_label(&django_files(&merged));
        let graph = |files: &[Declared]| {
            let revisions = files.iter().filter_map(|file| match file {
                Declared::Alembic(revision) => revision.clone(),
                Declared::Django(_) => None,
            });
            Graph::new(revisions.chain(migrations(&django_files(files), &app)).collect())
        };
        let files = [django_files(&base), django_files(&merged)];
        Some(Self { kind, folder: folder.to_owned(), base: graph(&base), merged: graph(&merged), app, files })
    }

    pub fn into_app(self, series: &str) -> Option<App> {
        let [on_base, files] = self.files;
        (self.kind == Kind::Django).then(|| App { series: series.to_owned(), label: self.app, files, on_base })
    }

    /// `source`, changed so that it follows `parent` and no other migration of this history.
    pub fn with_parent(&self, source: &str, parent: &str) -> Result<String, Unparsed> {
        match self.kind {
            Kind::Django => django::with_parent(source, &self.app, parent),
            Kind::Alembic => alembic::with_parent(source, parent),
        }
    }
}

fn declared(kind: Kind, path: &str, source: &Option<String>) -> Result<Declared, Unparsed> {
    let source = source.as_ref().ok_or(Unparsed::Unavailable)?;
    match kind {
        Kind::Django => django::read(path, source).map(Declared::Django),
        Kind::Alembic => alembic::read(path, source).map(Declared::Alembic),
    }
}

fn django_files(files: &[Declared]) -> Vec<File> {
    let django = files.iter().filter_map(|file| match file {
        Declared::Django(file) => Some(file.clone()),
        Declared::Alembic(_) => None,
    });
    django.collect()
}

/// Each folder is an app to Django, while Alembic has one graph over all its folders.
fn history_of(kind: Kind, path: &str) -> &str {
    match kind {
        Kind::Django => super::disk::split(path).0,
        Kind::Alembic => "",
    }
}

/// Whether `source` is a migration of that framework.
pub(crate) fn is_migration(kind: Kind, source: &str) -> bool {
    match kind {
        Kind::Django => source.contains("django") && django::read("", source) != Err(Unparsed::NoClass),
        Kind::Alembic => source.contains("down_revision") && alembic::read("", source) != Ok(None),
    }
}
