//! The one error type: a cause, a next step and a stable code.

use std::io;
use std::path::{Path, PathBuf};

use mesh_core::problem::{Code, Exit, Problem};
use mesh_core::target::TargetError;

use crate::Unique;

pub type Result<T, E = GitError> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum GitError {
    #[error("{} is not inside a git checkout", .0.display())]
    NotARepository(PathBuf),
    #[error("{} points to a git folder that is gone", .0.display())]
    BrokenLink(PathBuf),
    #[error("git could not be started: {0}")]
    NoGit(io::Error),
    #[error("`git {command}` failed: {message}")]
    Git { command: String, message: String },
    #[error("cannot read {}: {source}", path.display())]
    Read { path: PathBuf, source: io::Error },
    #[error("cannot write {}: {source}", path.display())]
    Write { path: PathBuf, source: io::Error },
    #[error("{}, line {line}: {message}", path.display())]
    Config { path: PathBuf, line: usize, message: String, hint: String },
    #[error("this repository has no commits yet, and is named by its first one")]
    NoCommits,
    #[error("this is a shallow clone, so other branches and older commits cannot be seen")]
    Shallow,
    #[error("this is a shallow clone and .mesh.toml has no `id`, so the repository cannot be named")]
    ShallowWithoutId,
    #[error("this partial clone lacks the tree {0}")]
    MissingTree(String),
    #[error("the base `{0}` is not a branch or commit here")]
    UnknownBase(String),
    #[error("there is no base: no origin/HEAD, no branch in the root checkout, and no main or master")]
    NoBase,
    #[error("`{0}` is not a branch or commit here")]
    UnknownRevision(String),
    #[error("there is no series `{name}`; .mesh.toml declares {}", list_or_none(known))]
    UnknownSeries { name: String, known: Vec<String> },
    #[error("a branch glob to exclude is malformed: {0}")]
    BadExclude(TargetError),
    #[error("`{0}` is not a range of commits")]
    BadRange(String),
    #[error("`{0}` is not a line that git gives a pre-push hook")]
    BadPushLine(String),
    #[error("fetching failed: {0}")]
    Fetch(String),
    #[error("this partial clone lacks the file contents that a trial merge needs")]
    MissingContents,
    #[error("core.hooksPath is set for this worktree or in the environment, where it overrides meshctl's hooks")]
    HooksOverridden,
    #[error("the system's limit on watched folders is reached (on Linux, fs.inotify.max_user_watches)")]
    TooManyWatches,
    #[error("the base `{0}` is not a branch, so nothing can land on it")]
    BaseNotABranch(String),
    #[error("`{0}` is the base itself, and there is no remote to push it to")]
    BranchIsTheBase(String),
    #[error("`{branch}` could not be merged, and nothing has changed: {message}")]
    Merge { branch: String, message: String },
    #[error("the push to {remote} failed: {message}")]
    Push { remote: String, message: String },
    #[error("{base} is checked out in {}, which is in the way, so nothing has changed: {message}", checkout.display())]
    CheckoutInTheWay { base: String, checkout: PathBuf, message: String },
    #[error("the making of the worktree {} was cut short, and it holds {unique}", path.display())]
    WorktreeInTheWay { path: PathBuf, unique: Unique },
    #[error("a worktree's folder is gone, but git's record of it, {}, still holds {unique}", git_dir.display())]
    RecordInTheWay { git_dir: PathBuf, unique: Unique },
    #[error("meshctl's own lines in {} were edited, so nothing has changed", .0.display())]
    EditedHook(PathBuf),
    #[error("{} is a hook that meshctl did not write, so nothing has changed", path.display())]
    ForeignHook { path: PathBuf, usual_folder: PathBuf },
    #[error("meshctl needs git 2.39 or later, and this is {0}")]
    OldGit(String),
    #[error("the submodule {path} could not be checked out: {message}")]
    Submodule { path: String, message: String },
    #[error("the commit {commit} of the submodule {path} is not on that submodule's remote")]
    SubmoduleNotPushed { path: String, commit: String },
    #[error("the Git LFS files could not be fetched: {0}")]
    Lfs(String),
    #[error("every slot or range of ports on this machine is taken")]
    NoFreeSlot,
    #[error("{base} has entries of {series} that this checkout lacks, so ours cannot be put after them")]
    BehindBase { series: String, base: String },
    #[error("the series {series} cannot be repaired automatically, and nothing has changed: {cause}")]
    CannotFix { series: String, cause: String, hint: String },
    #[error("the `regenerate` command of {series} deleted {deleted} and wrote no entry in its place")]
    NothingRegenerated { series: String, deleted: String },
    #[error("no base is set, and the remotes do not say which branch is their default, so nothing has changed")]
    UnclearBase,
    #[error("{remote} no longer has the base, {branch}, so nothing has changed")]
    BaseGone { remote: String, branch: String },
    #[error("`{branch}` has over {limit} commits to squash or rebase, and nothing has changed")]
    TooManyCommits { branch: String, limit: usize },
    #[error("{0} is a local branch, so there is nowhere to open a pull request")]
    NoRemote(String),
    #[error("a pull request needs a branch other than the base, and `{0}` is not one")]
    NoBranchToPropose(String),
    #[error("`{branch}` could not be pushed to {remote}: {message}")]
    BranchPush { branch: String, remote: String, message: String },
}

impl GitError {
    /// The next step.
    pub fn hint(&self) -> String {
        let hint = match self {
            Self::NotARepository(_) => "run it inside a checkout, or name one with -C DIR",
            Self::BrokenLink(_) => "run `git worktree repair` in the root checkout, or remove this folder",
            Self::NoGit(_) | Self::OldGit(_) => "install git 2.39 or later and put it on PATH",
            Self::Git { .. } => "fix what git reports and try again; `git fsck` finds damage",
            Self::Read { .. } | Self::Write { .. } => "check that the path exists and that you may use it",
            Self::Config { hint, .. } | Self::CannotFix { hint, .. } => hint,
            Self::NoCommits => "make a first commit, such as: git commit --allow-empty -m start",
            Self::Shallow => "run `git fetch --unshallow`; in CI, check out with fetch-depth: 0 or GIT_DEPTH: 0",
            Self::ShallowWithoutId => {
                "run `git fetch --unshallow`, or run `meshctl init` in a full clone and commit the `id` in .mesh.toml"
            }
            Self::MissingTree(_) => "run `git fetch --refetch --filter=blob:none`; file contents are not needed",
            Self::UnknownBase(_) => "run `git fetch`, or name another with --base REF or `base` in .mesh.toml",
            Self::NoBase => "name one with --base REF or `base` in .mesh.toml, or run `git remote set-head origin -a`",
            Self::UnclearBase => "name it with --base REMOTE/BRANCH, or with `base` in .mesh.toml",
            Self::BaseGone { .. } => {
                "if it was renamed, run `git fetch --prune` and `git remote set-head origin -a`, and check `base` in .mesh.toml"
            }
            Self::NothingRegenerated { .. } => {
                "read its output above, and generate the entry by hand; your branch's last commit still has the old one"
            }
            Self::UnknownRevision(_) => "check its spelling with `git branch -a`, or run `git fetch`",
            Self::UnknownSeries { name, .. } => return how_to_declare(name),
            Self::BadExclude(_) => "write it like origin/wip/*",
            Self::BadRange(_) => "write it as A..B, such as origin/main..HEAD",
            Self::BadPushLine(_) => "pass on the hook's standard input unchanged, or run `meshctl setup git` again",
            Self::Fetch(_) => "check the remote and your access with `git fetch`, then try again",
            Self::MissingContents => "run `git fetch --refetch --no-filter`, or leave out --strict",
            Self::HooksOverridden => {
                "unset it there, or call `meshctl git-hook pre-commit` and `meshctl git-hook pre-push \"$@\"` from those hooks"
            }
            Self::TooManyWatches => "raise the limit with sysctl, or add large generated folders to .gitignore",
            Self::BaseNotABranch(_) => "set `base` in .mesh.toml to a branch, such as origin/main",
            Self::BranchIsTheBase(_) => "name the branch to land, or the one to land it on with --base BRANCH",
            Self::Merge { .. } => "fix what git reports, then land again",
            Self::Push { .. } => {
                "fix what git reports, then land again; a protected branch needs `meshctl land --pr`, and one that \
                 refuses merge commits needs `--strategy rebase`, or strategy = \"rebase\" under [land]"
            }
            Self::TooManyCommits { .. } => "land it with --strategy merge, or squash its commits yourself",
            Self::NoRemote(_) => "land it without --pr, or name a remote's branch with --base REMOTE/BRANCH",
            Self::NoBranchToPropose(_) => "put the work on one with `git switch -c NAME`, and land that",
            Self::BranchPush { .. } => "fix what git reports; if someone else has pushed to that branch, pull it first",
            Self::CheckoutInTheWay { .. } => "commit, stash or finish the work in that checkout, then land again",
            Self::WorktreeInTheWay { .. } => "save what you need, then run `git worktree remove --force --force` on it",
            Self::RecordInTheWay { .. } => {
                "if the folder was moved, run `git worktree repair` in it; to give that up, run `git worktree prune`"
            }
            Self::EditedHook(_) => "save your changes to that file elsewhere, delete it, and run this again",
            Self::Submodule { .. } => "check its URL and your access with `git submodule update --init --recursive`",
            Self::SubmoduleNotPushed { .. } => "push that commit; if the submodule has moved, run `git submodule sync`",
            Self::Lfs(_) => "check your access with `git lfs pull`; `git lfs push --all` uploads what the server lacks",
            Self::NoFreeSlot => {
                "remove the worktrees that are no longer needed; `meshctl task clean` does so for tasks"
            }
            Self::BehindBase { base, .. } => {
                let base = mesh_core::text::shell_word(base);
                return format!("commit your work, run `git merge {base}` and fix again, or use `meshctl land --fix`");
            }
            Self::ForeignHook { usual_folder, .. } => {
                return format!("move it to {}, where it will still run, and run this again", usual_folder.display());
            }
        };
        hint.to_owned()
    }

    pub fn code(&self) -> &'static str {
        self.problem_code().as_str()
    }

    fn problem_code(&self) -> Code {
        match self {
            Self::NotARepository(_) => Code::NotARepository,
            Self::BrokenLink(_) | Self::Read { .. } | Self::TooManyWatches => Code::Unreadable,
            Self::NoGit(_) => Code::NoGit,
            Self::Git { .. } => Code::GitFailed,
            Self::Write { .. } => Code::Unwritable,
            Self::Config { .. } => Code::BadConfig,
            Self::NoCommits => Code::NoCommits,
            Self::Shallow | Self::ShallowWithoutId => Code::ShallowClone,
            Self::MissingTree(_) | Self::MissingContents => Code::PartialClone,
            Self::UnknownBase(_) | Self::NoBase | Self::UnclearBase | Self::BaseGone { .. } => Code::UnknownBase,
            Self::UnknownRevision(_) => Code::UnknownRevision,
            Self::UnknownSeries { .. } => Code::UnknownSeries,
            Self::BadExclude(_) => Code::BadExclude,
            Self::BadRange(_) | Self::BadPushLine(_) => Code::BadRange,
            Self::Fetch(_) => Code::FetchFailed,
            Self::HooksOverridden => Code::HooksOverridden,
            Self::BaseNotABranch(_) => Code::BaseNotABranch,
            Self::BranchIsTheBase(_) | Self::NoBranchToPropose(_) => Code::BranchIsTheBase,
            Self::Merge { .. } => Code::MergeFailed,
            Self::Push { .. } | Self::BranchPush { .. } => Code::PushFailed,
            Self::TooManyCommits { .. } => Code::Limit,
            Self::NoRemote(_) => Code::NoRemote,
            Self::CheckoutInTheWay { .. } => Code::CheckoutInTheWay,
            Self::WorktreeInTheWay { .. } | Self::RecordInTheWay { .. } => Code::WorktreeInTheWay,
            Self::EditedHook(_) | Self::ForeignHook { .. } => Code::HookInTheWay,
            Self::OldGit(_) => Code::OldGit,
            Self::Submodule { .. } | Self::SubmoduleNotPushed { .. } | Self::Lfs(_) | Self::NoFreeSlot => {
                Code::PreparationFailed
            }
            Self::BehindBase { .. } => Code::BehindBase,
            Self::CannotFix { .. } | Self::NothingRegenerated { .. } => Code::CannotFix,
        }
    }

    /// Whether the answer is unknown (exit 4) rather than the request wrong (exit 1).
    pub fn cannot_see(&self) -> bool {
        self.problem_code().exit() == Exit::CannotSee
    }

    pub(crate) fn reading(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::Read { path: path.to_owned(), source }
    }

    pub(crate) fn writing(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::Write { path: path.to_owned(), source }
    }

    pub(crate) fn garbled(command: &str) -> Self {
        Self::git_failed(command, "its output was cut short or not understood".to_owned())
    }

    /// An old git fails at an unknown flag in many ways, so its age is the cause to name.
    pub(crate) fn git_failed(command: &str, message: String) -> Self {
        crate::version::require_recent().err().unwrap_or(Self::Git { command: command.to_owned(), message })
    }
}

impl From<GitError> for Problem {
    fn from(error: GitError) -> Self {
        Self::of(error.problem_code(), error.to_string(), error.hint())
    }
}

fn list_or_none(names: &[String]) -> String {
    if names.is_empty() { "none".to_owned() } else { names.join(", ") }
}

fn how_to_declare(name: &str) -> String {
    let key = toml_edit::Key::new(name);
    format!(
        "run `meshctl init` to find series, or add [series.{key}] with pattern = \"docs/adr/{{n}}-*.md\" to .mesh.toml"
    )
}
