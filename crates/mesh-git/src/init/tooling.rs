//! Guesses at a repository's check and at what its worktrees need, from the files at its root. Nothing is run.

use std::path::Path;

use serde::Serialize;

use crate::config::Draft;
use crate::config::keys::{KnownKeys, Section};
use crate::git::fields;
use crate::{Config, Repo, Result};

const MOST_COPIES: usize = 20;

/// Settings that `.mesh.toml` lacks. They are guesses, so they are written only once a person has agreed.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Tooling {
    pub check: Option<String>,
    /// `setup` under `[worktree]`.
    pub setup: Option<String>,
    /// `copy` under `[worktree]`.
    pub copy: Vec<String>,
}

/// One language's commands.
struct Toolchain {
    test: Option<String>,
    install: Option<String>,
}

struct Root<'a> {
    folder: &'a Path,
    /// Those that git does not ignore. A new worktree has no others.
    files: &'a [String],
}

impl Tooling {
    pub(super) fn find(repo: &Repo, files: &[String], config: &Config, known: KnownKeys) -> Result<Self> {
        let root = Root { folder: repo.root(), files };
        let toolchains: Vec<_> =
            [root.javascript(), Some(root.python())].into_iter().chain(root.others()).flatten().collect();
        let tests = toolchains.iter().filter_map(|toolchain| toolchain.test.as_deref());
        let installs = toolchains.iter().filter_map(|toolchain| toolchain.install.as_deref());

        let may_add = |key| known.contains(Section::Worktree, key);
        let lacks_copies = config.worktree.copy.is_empty() && !repo.root().join(".worktreeinclude").exists();
        Ok(Self {
            check: root.test_recipe().or_else(|| in_sequence(tests)).filter(|_| config.check.is_none()),
            setup: in_sequence(installs).filter(|_| may_add("setup") && config.worktree.setup.is_none()),
            copy: if may_add("copy") && lacks_copies { local_settings(repo)? } else { Vec::new() },
        })
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub(super) fn add_to(&self, draft: &mut Draft, known: KnownKeys) {
        if let Some(check) = &self.check {
            draft.set(known, "check", check);
        }
        if !self.copy.is_empty() {
            draft.set_in_worktree("copy", toml_edit::Array::from_iter(&self.copy));
        }
        if let Some(setup) = &self.setup {
            draft.set_in_worktree("setup", setup);
        }
    }
}

fn in_sequence<'a>(commands: impl Iterator<Item = &'a str>) -> Option<String> {
    Some(commands.collect::<Vec<_>>().join(" && ")).filter(|line| !line.is_empty())
}

impl Root<'_> {
    fn has(&self, file: &str) -> bool {
        self.files.iter().any(|listed| listed == file)
    }

    /// Empty if it cannot be read, which only costs a guess.
    fn text(&self, file: &str) -> String {
        let read = self.has(file).then(|| mesh_os::input::read_text(&self.folder.join(file))).transpose();
        let text = read.inspect_err(|error| tracing::warn!(file, %error, "init guesses without this file"));
        mesh_core::text::plain(&text.ok().flatten().unwrap_or_default())
    }

    /// A project that has written down how it is tested knows best.
    fn test_recipe(&self) -> Option<String> {
        let runners = [("Makefile", "make"), ("GNUmakefile", "make"), ("justfile", "just"), ("Justfile", "just")];
        runners.into_iter().find_map(|(file, runner)| {
            let text = self.text(file);
            let is_defined = |name: &&str| {
                let mut rules = text.lines().filter_map(|line| line.split_once(':'));
                // A rule of make may have several targets, and a recipe of just has parameters after its name.
                let names = if runner == "make" { usize::MAX } else { 1 };
                rules.any(|(head, rest)| {
                    let is_rule = head.starts_with(char::is_alphabetic) && !rest.starts_with('=');
                    is_rule && head.split_whitespace().take(names).any(|target| target == *name)
                })
            };
            ["test", "check"].into_iter().find(is_defined).map(|name| format!("{runner} {name}"))
        })
    }

    fn javascript(&self) -> Option<Toolchain> {
        let package: serde_json::Value = serde_json::from_str(&self.text("package.json")).ok()?;
        let managers = [
            ("pnpm-lock.yaml", "pnpm test", "pnpm install --frozen-lockfile"),
            (".yarnrc.yml", "yarn test", "yarn install --immutable"),
            ("yarn.lock", "yarn test", "yarn install --frozen-lockfile"),
            ("bun.lock", "bun run test", "bun install --frozen-lockfile"),
            ("bun.lockb", "bun run test", "bun install --frozen-lockfile"),
            ("package-lock.json", "npm test", "npm ci"),
            ("package.json", "npm test", "npm install --no-package-lock"),
        ];
        let (_, test, install) = managers.into_iter().find(|(file, ..)| self.has(file))?;

        // `npm init` writes a test script that only fails.
        let has_tests = package["scripts"]["test"].as_str().is_some_and(|script| !script.contains("no test specified"));
        Some(Toolchain { test: has_tests.then(|| test.to_owned()), install: Some(install.into()) })
    }

    fn python(&self) -> Toolchain {
        let manifests = ["pyproject.toml", "setup.cfg", "tox.ini", "requirements.txt", "requirements-dev.txt"];
        let uses_pytest = self.has("pytest.ini")
            || self.has("conftest.py")
            || manifests.iter().any(|file| self.text(file).contains("pytest"));
        let test = if uses_pytest { Some("-m pytest") } else { self.has("manage.py").then_some("manage.py test") };

        let requirements = ["requirements.txt", "requirements-dev.txt"].into_iter().filter(|file| self.has(file));
        let requirements: String = requirements.map(|file| format!(" -r {file}")).collect();
        let (python, install) = if self.has("uv.lock") {
            ("uv run python", Some("uv sync --locked".into()))
        } else if self.has("poetry.lock") {
            ("poetry run python", Some("poetry install".into()))
        } else if test.is_some() && !requirements.is_empty() {
            (".venv/bin/python", Some(format!("python3 -m venv .venv && .venv/bin/pip install -q{requirements}")))
        } else {
            ("python3", None)
        };
        Toolchain { test: test.map(|test| format!("{python} {test}")), install }
    }

    /// Those that one file tells.
    fn others(&self) -> impl Iterator<Item = Option<Toolchain>> {
        let ruby_tests =
            [(".rspec", "bundle exec rspec"), ("bin/rails", "bin/rails test"), ("Rakefile", "bundle exec rake")];
        let ruby_test = ruby_tests.into_iter().find(|(file, _)| self.has(file)).map(|(_, test)| test);
        let all = [
            ("Cargo.toml", Some("cargo test --workspace"), None),
            ("go.mod", Some("go test ./..."), None),
            ("gradlew", Some("./gradlew test"), None),
            ("pom.xml", Some(if self.has("mvnw") { "./mvnw test" } else { "mvn test" }), None),
            ("mix.exs", Some("mix test"), Some("mix deps.get")),
            ("Gemfile.lock", ruby_test, Some("bundle install")),
            ("composer.lock", self.has("phpunit.xml").then_some("vendor/bin/phpunit"), Some("composer install")),
        ];
        all.into_iter().map(|(file, test, install)| {
            self.has(file).then(|| Toolchain { test: test.map(Into::into), install: install.map(Into::into) })
        })
    }
}

/// Ignored files such as `.env`, which a fresh worktree lacks. Those of production stay away from agents.
fn local_settings(repo: &Repo) -> Result<Vec<String>> {
    let root_checkout = repo.source_checkout()?;
    let ignored =
        root_checkout.git("ls-files").args(["-z", "--others", "--ignored", "--exclude-standard", "--directory"]);
    let is_setting = |path: &String| {
        let name = path.rsplit('/').next().unwrap_or(path);
        let is_plain = path.chars().all(|c| c.is_alphanumeric() || "._-/".contains(c));
        let is_in_hidden_folder = path.starts_with('.') && path.contains('/');
        let looks_local = name == ".env" || name.starts_with(".env.") || name.contains(".local.");
        let is_production = ["prod", "live"].iter().any(|word| path.to_lowercase().contains(word));
        looks_local && is_plain && !is_in_hidden_folder && !is_production
    };
    Ok(fields(&ignored.output()?).filter(is_setting).take(MOST_COPIES).collect())
}
