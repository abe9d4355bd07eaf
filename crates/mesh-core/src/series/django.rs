//! From the files of one Django app to its graph of migrations.

use std::collections::BTreeMap;

use super::{Disorder, Migration, OrderFault};

/// A migration, as another names it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Reference {
    pub app: String,
    pub name: String,
}

/// What the `Migration` class of one file says.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct File {
    pub path: String,
    pub dependencies: Vec<Reference>,
    pub replaces: Vec<Reference>,
    pub run_before: Vec<Reference>,
}

/// One app, with our side merged into the base.
#[derive(Debug, Clone)]
pub struct App {
    pub series: String,
    pub label: String,
    pub files: Vec<File>,
    pub on_base: Vec<File>,
}

impl App {
    /// What its migration `name` is called now, if only the number has changed.
    fn new_name_of(&self, name: &str) -> Option<&str> {
        let has = |file: &File| name_of(&file.path) == name || file.replaces.iter().any(|old| old.name == name);
        let title = |name: &str| name.split_once('_').map(|(_, title)| title.to_owned());
        let mut names = self.files.iter().map(|file| name_of(&file.path));
        if self.files.iter().any(has) { None } else { names.find(|new| *new > name && title(new) == title(name)) }
    }
}

/// The dependencies on another app's migration that has been renumbered, as one that a stacked branch built on is.
///
/// Any other unknown name may be of a library's app with the same label.
pub fn renamed_dependencies(apps: &[App]) -> Vec<OrderFault> {
    let mut faults = Vec::new();
    for app in apps {
        let edges = app.files.iter().flat_map(|file| file.dependencies.iter().map(move |needed| (file, needed)));
        for (file, needed) in edges.filter(|(_, needed)| needed.app != app.label) {
            let Some(owner) = apps.iter().find(|other| other.label == needed.app) else { continue };
            let Some(new) = owner.new_name_of(&needed.name) else { continue };
            let was_there = owner.on_base.iter().any(|old| name_of(&old.path) == needed.name);
            let Reference { app: label, name: old } = needed.clone();
            faults.push(OrderFault {
                series: app.series.clone(),
                path: file.path.clone(),
                added: was_there || !app.on_base.contains(file),
                disorder: Disorder::RenamedDependency { app: label, old, new: new.to_owned() },
            });
        }
    }
    faults
}

/// The name by which Django knows the migration at `path`.
pub fn name_of(path: &str) -> &str {
    let file = path.rsplit('/').next().unwrap_or(path);
    file.strip_suffix(".py").unwrap_or(file)
}

/// The label of the app that owns `files`. It is its folder's name, unless the files call each other by another.
pub fn app_label(files: &[File]) -> String {
    let folder = files.first().and_then(|file| file.path.rsplit('/').nth(2)).unwrap_or_default();
    let names: Vec<&str> = files.iter().map(|file| name_of(&file.path)).collect();

    let mut uses: BTreeMap<&str, usize> = BTreeMap::new();
    for file in files {
        // Most apps have an `0001_initial`, so a file that names its own name means another app's.
        let may_be_own = |other: &&Reference| other.name != name_of(&file.path) && names.contains(&&*other.name);
        for reference in file.dependencies.iter().chain(&file.replaces).filter(may_be_own) {
            *uses.entry(&reference.app).or_default() += 1;
        }
    }
    let commonest = uses.iter().max_by_key(|(label, count)| (**label == folder, **count));
    commonest.map_or(folder, |(label, _)| label).to_owned()
}

/// The migrations of the app `label`, with only the edges within it.
pub fn migrations(files: &[File], label: &str) -> Vec<Migration> {
    let own = |references: &[Reference]| -> Vec<String> {
        references.iter().filter(|other| other.app == label).map(|other| other.name.clone()).collect()
    };
    let with_later_ones: Vec<&File> = files.iter().filter(|file| !file.run_before.is_empty()).collect();

    let migration = |file: &File| {
        let id = name_of(&file.path).to_owned();
        let earlier = with_later_ones.iter().filter(|other| own(&other.run_before).contains(&id));
        let mut parents = own(&file.dependencies);
        parents.extend(earlier.map(|other| name_of(&other.path).to_owned()));
        // These stand for the first and the last of an app, and Django ignores them within it.
        parents.retain(|parent| parent != "__first__" && parent != "__latest__");
        Migration { path: file.path.clone(), id, parents, labels: Vec::new(), replaces: own(&file.replaces) }
    };
    files.iter().map(migration).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(name: &str, dependencies: &[(&str, &str)]) -> File {
        let reference = |(app, name): &(&str, &str)| Reference { app: (*app).into(), name: (*name).into() };
        let dependencies = dependencies.iter().map(reference).collect();
        File { path: format!("src/shop/migrations/{name}.py"), dependencies, ..File::default() }
    }

    #[test]
    fn another_apps_migration_of_the_same_name_is_no_parent() {
        let files = [
            file("0001_initial", &[("users", "0001_initial")]),
            file("0002_price", &[("users", "0001_initial"), ("shop", "0001_initial")]),
        ];
        assert_eq!((app_label(&files[..1]), app_label(&files)), ("shop".into(), "shop".into()));
        let parents: Vec<usize> = migrations(&files, "shop").iter().map(|found| found.parents.len()).collect();
        assert_eq!(parents, [0, 1]);
    }

    #[test]
    fn a_label_that_differs_from_the_folder_is_found() {
        assert_eq!(app_label(&[file("0001_initial", &[]), file("0002_a", &[("store", "0001_initial")])]), "store");
    }
}
