//! Scratch repositories whose git reads none of this machine's settings.

pub mod fixture;
pub mod pairs;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::Arc;

use mesh_git::Repo;
use tempfile::TempDir;

pub const ADR: &str = "[series.adr]\npattern = \"adr/{n}-*.md\"\n";

/// Long enough for edits at its two ends to merge cleanly.
pub const LINES: &str = "first\n2\n3\n4\n5\n6\n7\nlast\n";

/// Names that break quoting, line-based parsing, options or globs.
pub const ODD_NAMES: [&str; 7] = ["-rf", ":colon", "[a]*.txt", "café.txt", "line\nbreak", "say \"hi\"", "with space"];

/// The flags of `git init` for each kind of repository. Reftables need git 2.45.
pub fn formats() -> Vec<&'static str> {
    let mut flags = vec!["--object-format=sha1", "--object-format=sha256", "--ref-format=reftable"];
    if !Dir::home().try_git("init -q --ref-format=reftable").status.success() {
        let may_skip = std::env::var_os("MESH_TEST_NO_SKIP").is_none();
        assert!(may_skip, "this git has no reftables, and MESH_TEST_NO_SKIP forbids skipping them");
        eprintln!("skipped: this git has no reftables");
        flags.pop();
    }
    flags
}

pub fn paths(targets: &[mesh_core::target::Target]) -> Vec<&str> {
    targets.iter().map(|target| target.path()).collect()
}

/// A folder in a scratch home, usually a checkout. The home is removed with its last `Dir`.
#[derive(Clone)]
pub struct Dir {
    home: Arc<TempDir>,
    pub path: PathBuf,
}

impl Dir {
    /// Commits a few files with such long paths that the index is as large as a monorepo's.
    pub fn enlarge_index(&self) {
        let folder = format!("{}/", "d".repeat(250)).repeat(3);
        (0..1_000).for_each(|n| self.write(&format!("{folder}{n}"), ""));
        self.git("add .");
        self.git("commit -qm large");
        assert!(self.path.join(".git/index").metadata().unwrap().len() > 768 << 10);
    }

    pub fn home() -> Self {
        let home = Arc::new(tempfile::tempdir().unwrap());
        let identity = "[user]\nname = Test\nemail = test@example.invalid\n[maintenance]\nauto = false\n";
        fs::write(home.path().join(".gitconfig"), identity).unwrap();
        Self { path: home.path().canonicalize().unwrap(), home }
    }

    /// A repository with one commit on `main` and no remote.
    pub fn repository() -> Self {
        Self::repository_with(&[])
    }

    pub fn repository_with(init_flags: &[&str]) -> Self {
        let home = Self::home();
        home.run(&[&["init", "-q", "-b", "main", "work"], init_flags].concat());
        let work = home.beside("work");
        work.commit(&[("README", "start\n")]);
        work
    }

    /// The same, pushed to a bare `origin`.
    pub fn with_origin() -> Self {
        let work = Self::repository();
        work.git("clone -q --bare . ../origin.git");
        work.git("remote add origin ../origin.git");
        work.git("fetch -q origin");
        work.git("remote set-head origin main");
        work.git("branch -q -u origin/main");
        work
    }

    /// Another folder of the same home.
    pub fn beside(&self, name: &str) -> Self {
        Self { home: self.home.clone(), path: self.home.path().canonicalize().unwrap().join(name) }
    }

    pub fn clone_as(&self, name: &str, flags: &[&str]) -> Self {
        let (url, clone) = (format!("file://{}", self.path.display()), self.beside(name));
        self.run(&[&["clone", "-q", &url, clone.path.to_str().unwrap()], flags].concat());
        clone
    }

    /// A linked worktree on a new branch of that name.
    pub fn worktree(&self, name: &str) -> Self {
        self.git(&format!("worktree add -q -b {name} ../{name}"));
        self.beside(name)
    }

    pub fn cache(&self) -> PathBuf {
        self.beside("cache").path
    }

    fn env(&self) -> Vec<(&'static str, String)> {
        let home = self.home.path().display();
        vec![
            ("HOME", home.to_string()),
            ("XDG_CONFIG_HOME", format!("{home}/xdg")),
            ("GIT_CONFIG_GLOBAL", format!("{home}/.gitconfig")),
            ("GIT_CONFIG_NOSYSTEM", "1".to_owned()),
            ("GIT_CONFIG_COUNT", "0".to_owned()),
            ("GIT_EDITOR", "true".to_owned()),
            ("PATH", format!("{home}/bin:{}:/usr/bin:/bin", real_git().parent().unwrap().display())),
        ]
    }

    pub fn repo(&self) -> Repo {
        self.repo_in("")
    }

    pub fn repo_in(&self, folder: &str) -> Repo {
        let repo = Repo::discover(&self.path.join(folder)).unwrap();
        self.env().into_iter().fold(repo, |repo, (name, value)| repo.with_env(name, value))
    }

    /// A `Repo` that cannot start git.
    pub fn repo_without_git(&self) -> Repo {
        self.repo().with_env("PATH", self.beside("nothing").path)
    }

    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.path).env_clear().envs(self.env());
        command
    }

    /// Runs git with arguments that hold no spaces, and returns what it printed.
    pub fn git(&self, args: &str) -> String {
        self.run(&args.split(' ').collect::<Vec<_>>())
    }

    pub fn run(&self, args: &[&str]) -> String {
        let output = self.command("git").args(args).output().unwrap();
        assert!(output.status.success(), "git {args:?}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).trim_end().to_owned()
    }

    pub fn try_git(&self, args: &str) -> Output {
        self.command("git").args(args.split(' ')).output().unwrap()
    }

    pub fn write(&self, file: &str, content: &str) {
        let path = self.path.join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    pub fn read(&self, file: &str) -> String {
        fs::read_to_string(self.path.join(file)).unwrap()
    }

    /// Written by a child process: a file that this one holds open cannot be run by another test's fork.
    pub fn script(&self, file: &str, body: &str) {
        let write = r#"mkdir -p "$(dirname "$0")" && printf '#!/bin/sh\n%s\n' "$1" > "$0" && chmod +x "$0""#;
        assert!(self.command("sh").args(["-c", write, file, body]).status().unwrap().success());
    }

    /// Every file under the git folder, with its size and time.
    pub fn git_files(&self) -> Vec<(PathBuf, u64, std::time::SystemTime)> {
        let (mut files, mut pending) = (Vec::new(), vec![self.path.join(".git")]);
        while let Some(path) = pending.pop() {
            match path.read_dir() {
                Ok(entries) => pending.extend(entries.map(|entry| entry.unwrap().path())),
                Err(_) => files.push((
                    path.clone(),
                    path.metadata().unwrap().len(),
                    path.metadata().unwrap().modified().unwrap(),
                )),
            }
        }
        files.sort();
        files
    }

    /// Commits on a new branch whose last commit dates from 2020.
    pub fn old_branch(&self, name: &str, files: &[(&str, &str)]) {
        self.git(&format!("switch -q -c {name}"));
        self.commit(files);
        let mut amend = self.command("git");
        amend.args(["commit", "-q", "--amend", "--no-edit"]).env("GIT_COMMITTER_DATE", "2020-01-01T00:00:00Z");
        assert!(amend.status().unwrap().success());
        self.git("switch -q -");
    }

    pub fn squash(&self, branch: &str) {
        self.git(&format!("merge -q --squash {branch}"));
        self.commit(&[]);
    }

    /// Writes and commits `files`, with whatever is already staged.
    pub fn commit(&self, files: &[(&str, &str)]) -> String {
        for (file, content) in files {
            self.write(file, content);
            self.run(&["--literal-pathspecs", "add", "--", file]);
        }
        let message = format!("change {files:?} on {}", self.git("branch --show-current"));
        self.run(&["commit", "-q", "--allow-empty", "-m", &mesh_core::text::clip(&message, 1_000)]);
        self.git("rev-parse HEAD")
    }

    /// Commits `files` on a new branch, and returns to the current one.
    pub fn branch(&self, name: &str, files: &[(&str, &str)]) -> String {
        self.git(&format!("switch -q -c {name}"));
        let commit = self.commit(files);
        self.git("switch -q -");
        commit
    }
}

fn real_git() -> PathBuf {
    let path = std::env::var_os("PATH").unwrap();
    std::env::split_paths(&path).map(|folder| folder.join("git")).find(|git| Path::is_file(git)).unwrap()
}
