//! `init`: a first `.mesh.toml`, from what the repository holds.

mod order;
mod series;
mod tooling;

use std::collections::BTreeSet;
use std::path::PathBuf;

use mesh_core::series::{Kind, Series};
use mesh_core::target::Target;
use serde::Serialize;

pub use self::tooling::Tooling;
use crate::config::Draft;
use crate::config::keys::{KnownKeys, Section};
use crate::git::fields;
use crate::identity::find_id;
use crate::land::target;
use crate::refs::Refs;
use crate::{Config, Repo, Result};

/// Lockfiles whose names do not end in `.lock`.
const LOCKFILES: [&str; 10] = [
    "bun.lockb",
    "go.sum",
    "go.work.sum",
    "gradle.lockfile",
    "npm-shrinkwrap.json",
    "package-lock.json",
    "Package.resolved",
    "packages.lock.json",
    "pnpm-lock.yaml",
    ".terraform.lock.hcl",
];

/// Other projects' files, whose numbers are not ours to hand out.
const FOREIGN_FOLDERS: [&str; 5] = ["node_modules", "vendor", "third_party", "site-packages", ".venv"];

/// What `.mesh.toml` says afterwards, and what was added to it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Initialized {
    pub path: PathBuf,
    pub changed: bool,
    pub id: String,
    pub base: String,
    /// A mesh that the file already names is kept, so this may differ from the one given.
    pub mesh: Option<String>,
    pub series: Vec<DeclaredSeries>,
    pub shared_added: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct DeclaredSeries {
    pub name: String,
    pub pattern: String,
    pub added: bool,
    pub ordered: bool,
    pub kind: Option<Kind>,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct InitOptions {
    /// Write nothing. `changed` then says whether anything would be written.
    pub dry_run: bool,
    /// Write the guesses too.
    pub with_tooling: bool,
}

#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Findings {
    #[serde(flatten)]
    pub settings: Initialized,
    pub tooling: Tooling,
}

/// [`init_at_level`], with only the keys that every release knows.
pub fn init(repo: &Repo, mesh: Option<&str>) -> Result<Initialized> {
    init_at_level(repo, mesh, mesh_core::level::FIRST)
}

/// Adds what `.mesh.toml` lacks and changes nothing that it has. It writes no key above the mesh's rule `level`.
pub fn init_at_level(repo: &Repo, mesh: Option<&str>, level: u32) -> Result<Initialized> {
    init_with_options(repo, mesh, level, InitOptions::default()).map(|found| found.settings)
}

/// The same, and it also guesses the check and what a worktree needs.
pub fn init_with_options(repo: &Repo, mesh: Option<&str>, level: u32, options: InitOptions) -> Result<Findings> {
    init_with(repo, mesh, KnownKeys::at(level), options)
}

fn init_with(repo: &Repo, mesh: Option<&str>, known: KnownKeys, options: InitOptions) -> Result<Findings> {
    let mut draft = Draft::open(repo)?;
    let config = draft.config.clone();

    let id = kept_or_set(&mut draft, known, "id", &config.id, || Ok(find_id(repo, &config)?.to_string()))?;
    let base = kept_or_set(&mut draft, known, "base", &config.base, || default_base(repo))?;
    let mut pinned = config.mesh.clone();
    if let (None, Some(mesh)) = (&pinned, mesh)
        && draft.set(known, "mesh", mesh)
    {
        pinned = Some(mesh.to_owned());
    }

    let listing = repo.git("ls-files").args(["-z", "--cached", "--others", "--exclude-standard"]).output()?;
    let files: Vec<String> =
        fields(&listing).filter(|file| !file.split('/').any(|n| FOREIGN_FOLDERS.contains(&n))).collect();
    let mut shared_added = shared_globs(&files, &config);
    shared_added.retain(|glob| draft.add_shared(known, glob));

    let mut series = mark_existing(repo, &files, &mut draft, known);
    series.extend(add_new(repo, &files, &mut draft, known));

    let tooling = Tooling::find(repo, &files, &config, known)?;
    if options.with_tooling {
        tooling.add_to(&mut draft, known);
    }

    let changed = if options.dry_run { draft.is_edited() } else { draft.save()? };
    let settings = Initialized { changed, path: draft.path, id, base, mesh: pinned, series, shared_added };
    Ok(Findings { settings, tooling })
}

/// Without `origin/HEAD` the clone would name whatever is checked out, so the remote is asked, if it answers.
fn default_base(repo: &Repo) -> Result<String> {
    let own = repo.base(None)?;
    let asked = target::ask_remote(repo, &Refs::read(repo)?, None, own.full_name.as_deref()).unwrap_or_else(|error| {
        tracing::warn!(%error, "the base is this clone's own guess");
        None
    });
    let differs = |name: &String| name.split_once('/').is_some_and(|(_, branch)| branch != own.name);
    Ok(asked.map(|asked| asked.base.name).filter(differs).unwrap_or(own.name))
}

/// The series that the file has, of which those that say nothing of their order may gain it.
fn mark_existing(repo: &Repo, files: &[String], draft: &mut Draft, known: KnownKeys) -> Vec<DeclaredSeries> {
    let existing = draft.config.series.clone();
    let declare = |series: Series| {
        let mut declared = DeclaredSeries {
            name: series.name.clone(),
            pattern: series.pattern.as_str().to_owned(),
            added: false,
            ordered: series.is_ordered(),
            kind: series.kind,
        };
        if series.ordered.is_none() && series.kind.is_none() {
            declared.mark(draft, known, order::kind_of_series(repo, &series, files), series.looks_ordered());
        }
        declared
    };
    existing.into_iter().map(declare).collect()
}

fn add_new(repo: &Repo, files: &[String], draft: &mut Draft, known: KnownKeys) -> Vec<DeclaredSeries> {
    let with_order = known.contains(Section::Series, "ordered");
    let mut all = series::find(files, &draft.config, with_order);
    if with_order {
        all = order::join_flyway_folders(all);
        order::add_alembic(repo, files, &draft.config, &mut all);
    }

    let mut added = Vec::new();
    for (name, found) in series::names(&all, &draft.config).into_iter().zip(all) {
        if !draft.add_series(known, &name, &found.pattern) {
            continue;
        }
        if found.noun == series::SPEC && found.pattern.ends_with("specs/{n}-*") {
            draft.set_in_series(known, &name, "branches", "{n}-*");
        }
        let mut declared = DeclaredSeries { name, pattern: found.pattern, added: true, ordered: false, kind: None };
        declared.mark(draft, known, order::kind_of(repo, &found.example), found.noun == series::MIGRATION);
        added.push(declared);
    }
    added
}

impl DeclaredSeries {
    /// Writes its `kind`, or failing that, whether it is `ordered`.
    fn mark(&mut self, draft: &mut Draft, known: KnownKeys, kind: Option<Kind>, is_ordered: bool) {
        match kind {
            Some(kind) => self.kind = draft.set_in_series(known, &self.name, "kind", kind.as_str()).then_some(kind),
            None => self.ordered = is_ordered && draft.set_in_series(known, &self.name, "ordered", true),
        }
    }
}

fn kept_or_set(
    draft: &mut Draft,
    known: KnownKeys,
    key: &str,
    kept: &Option<String>,
    find: impl Fn() -> Result<String>,
) -> Result<String> {
    if let Some(kept) = kept {
        return Ok(kept.clone());
    }
    let found = find()?;
    draft.set(known, key, &found);
    Ok(found)
}

fn shared_globs(files: &[String], config: &Config) -> Vec<String> {
    let everyone_edits = |name: &str| {
        let (stem, extension) = name.rsplit_once('.').unwrap_or((name, ""));
        let is_changelog = stem.eq_ignore_ascii_case("changelog") || ["CHANGES", "HISTORY", "NEWS"].contains(&stem);
        extension == "lock"
            || LOCKFILES.contains(&name)
            || (is_changelog && ["", "md", "rst", "txt"].contains(&extension))
    };
    let named = files.iter().map(|file| (file, file.rsplit('/').next().unwrap_or(file)));
    let missing = named.filter(|(file, name)| everyone_edits(name) && !config.is_shared(&Target::file(file)));
    let plain = missing.filter(|(_, name)| !name.contains(['*', '?', '{', '\\']));
    plain.map(|(_, name)| format!("**/{name}")).collect::<BTreeSet<_>>().into_iter().collect()
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::config::keys::{KEYS, Key};

    /// A repository in which `init` finds something to write for each of its keys.
    fn repository(folder: &std::path::Path) -> Repo {
        let script = "git init -q -b main && mkdir adr && touch Cargo.lock adr/0001-a.md && git add . \
                      && git -c user.name=test -c user.email=test@example.invalid commit -qm start";
        let environment = [("GIT_CONFIG_GLOBAL", "/dev/null"), ("GIT_CONFIG_NOSYSTEM", "1")];
        let mut shell = std::process::Command::new("sh");
        shell.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).envs(environment);
        assert!(shell.args(["-c", script]).current_dir(folder).status().unwrap().success());
        let repo = Repo::discover(folder).unwrap();
        environment.into_iter().fold(repo, |repo, (name, value)| repo.with_env(name, value))
    }

    #[test]
    fn a_key_is_written_only_once_the_mesh_has_its_level() {
        for newer in ["id", "base", "mesh", "shared", "pattern"] {
            let raise = |key: &Key| Key { level: if key.name == newer { 2 } else { 1 }, ..*key };
            let table: Vec<Key> = KEYS.iter().map(raise).collect();
            let folder = tempfile::tempdir().unwrap();
            let repo = repository(folder.path());
            let keys_above_first_level = || {
                let file: toml_edit::DocumentMut = fs::read_to_string(repo.config_path()).unwrap().parse().unwrap();
                KnownKeys { table: &table, level: 1 }.missing_from(file.as_table())
            };

            let made = init_with(&repo, Some("m-1"), KnownKeys { table: &table, level: 1 }, InitOptions::default())
                .unwrap()
                .settings;
            assert_eq!(keys_above_first_level(), [""; 0]);
            assert_eq!(made.mesh.is_none(), newer == "mesh");
            assert_eq!(made.shared_added.is_empty(), newer == "shared");
            assert_eq!(made.series.is_empty(), newer == "pattern");

            init_with(&repo, Some("m-1"), KnownKeys { table: &table, level: 2 }, InitOptions::default()).unwrap();
            assert_eq!(keys_above_first_level(), [if newer == "pattern" { "series.adr.pattern" } else { newer }]);
        }
    }
}
