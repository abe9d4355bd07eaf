//! Reading a branch's commits and writing new ones, with their authors kept and signed as the user's settings say.

use crate::git::{Git, fields, text};
use crate::{GitError, Oid, Repo, Result};

/// A commit of the branch.
#[derive(Debug, Clone)]
pub(super) struct Original {
    pub id: Oid,
    pub parents: Vec<Oid>,
    pub author: Author,
    pub message: String,
}

#[derive(Debug, Clone)]
pub(super) struct Author {
    pub name: String,
    pub email: String,
    date: String,
}

/// The commits in `range`, oldest first. Only the newest `most` are read.
pub(super) fn originals(repo: &Repo, range: &[String], most: usize) -> Result<Vec<Original>> {
    let format = "--format=%H %P%n%an%n%ae%n%ad%n%B";
    let flags = ["--no-show-signature", "--encoding=UTF-8", "--date=raw", "--topo-order", "--reverse", "-z", format];
    let listing = repo.git("log").args(flags).arg(format!("--max-count={most}")).args(range).arg("--").output()?;

    let parse = |record: String| {
        let mut lines = record.splitn(5, '\n').map(str::to_owned);
        let ids = lines.next()?;
        let mut ids = ids.split(' ').filter_map(Oid::from_hex);
        let author = Author { name: lines.next()?, email: lines.next()?, date: lines.next()? };
        Some(Original { id: ids.next()?, parents: ids.collect(), author, message: lines.next()? })
    };
    fields(&listing).map(parse).collect::<Option<_>>().ok_or_else(|| GitError::garbled("log"))
}

pub(super) fn is_any_signed(repo: &Repo, range: &[String]) -> Result<bool> {
    // Messages are indented in this format, so only a header can match.
    let listing = repo.git("rev-list").arg("--header").args(range).arg("--").output()?;
    Ok(text(&listing).contains("\ngpgsig"))
}

pub(super) fn tree_of(repo: &Repo, commit: Oid) -> Result<Oid> {
    repo.git("rev-parse").arg(format!("{commit}^{{tree}}")).id()
}

/// Every clone must read them alike, whatever its user's settings.
fn with_usual_trailers(repo: &Repo, name: &'static str) -> Git {
    repo.git_in_scratch_with(&["trailer.separators=:".to_owned()], name)
}

/// The trailers of the commits in `range`, such as `Signed-off-by: ...`.
pub(super) fn trailers_in(repo: &Repo, range: &[String]) -> Result<Vec<String>> {
    let flags = ["--no-show-signature", "--encoding=UTF-8", "--no-merges", "--format=%(trailers:only,unfold)"];
    let listing = text(&with_usual_trailers(repo, "log").args(flags).args(range).arg("--").output()?);
    Ok(listing.lines().filter(|line| !line.is_empty()).map(str::to_owned).collect())
}

/// `message` with each `KEY: VALUE` of `trailers` at its end.
pub(super) fn with_trailers(repo: &Repo, message: &str, trailers: &[String]) -> Result<String> {
    let flags = ["--no-divider", "--where=end", "--if-exists=addIfDifferent", "--if-missing=add"];
    let git = with_usual_trailers(repo, "interpret-trailers").args(flags);
    let git = git.args(trailers.iter().map(|line| format!("--trailer={line}")));
    Ok(text(&git.output_for(format!("{}\n", message.trim_end()).as_bytes())?))
}

/// The user's settings that `git merge` and `git commit` would obey, and the plumbing does not.
#[derive(Debug, Clone, Copy)]
pub(super) struct Signing {
    pub signs: bool,
    pub verifies: bool,
}

impl Signing {
    pub fn read(repo: &Repo) -> Result<Self> {
        let pattern = r"^(commit\.gpgsign|merge\.verifysignatures)$";
        let listing = repo.git("config").args(["--type=bool", "--get-regexp", pattern]).answer()?.unwrap_or_default();
        let is_on = |key| listing.lines().rev().find_map(|line| line.strip_prefix(key)) == Some(" true");
        Ok(Self { signs: is_on("commit.gpgsign"), verifies: is_on("merge.verifysignatures") })
    }
}

/// A commit to be written. With no author, that is the user.
pub(super) struct NewCommit<'a> {
    pub tree: Oid,
    pub parents: &'a [Oid],
    pub message: &'a str,
    pub author: Option<&'a Author>,
    pub is_signed: bool,
}

impl NewCommit<'_> {
    /// `branch` is only for messages.
    pub fn write(&self, repo: &Repo, branch: &str) -> Result<Oid> {
        let mut git = repo.git_in_scratch_with(&["i18n.commitEncoding=UTF-8".to_owned()], "commit-tree");
        git = git.args(self.parents.iter().flat_map(|parent| ["-p".to_owned(), parent.to_string()]));
        if let Some(Author { name, email, date }) = self.author {
            git = git.env("GIT_AUTHOR_NAME", name).env("GIT_AUTHOR_EMAIL", email);
            git = git.env("GIT_AUTHOR_DATE", format!("@{date}"));
        }

        let git = git.args(self.is_signed.then_some("-S")).arg(self.tree.to_string());
        git.id_for(format!("{}\n", self.message.trim_end()).as_bytes()).map_err(|error| match error {
            GitError::Git { message, .. } => GitError::Merge { branch: branch.to_owned(), message },
            other => other,
        })
    }
}
