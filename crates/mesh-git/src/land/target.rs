//! Which branch work lands on, where this clone alone cannot tell.
//!
//! With no `origin/HEAD`, the default base is whatever the root checkout is on, and a bare clone tracks no remote
//! branch at all. Going by those would report a landing that never reached the remote.

use super::destination::Destination;
use crate::git::text;
use crate::refs::{Refs, short};
use crate::{Base, GitError, Repo, Result};

/// The base, and where a landing on it goes.
pub(crate) struct Target {
    pub base: Base,
    pub destination: Destination,
}

/// The remote's own answer, where it has to be asked. `landing` is the full name of the branch to land.
pub(crate) fn ask_remote(
    repo: &Repo,
    refs: &Refs,
    chosen: Option<&str>,
    landing: Option<&str>,
) -> Result<Option<Target>> {
    let config = repo.config()?;
    let typed = chosen.or(config.base.as_deref());
    let base = match refs.base(repo, &config, chosen) {
        Err(GitError::UnknownBase(_) | GitError::NoBase) => None,
        base => Some(base?),
    };
    let local = base.as_ref().and_then(|base| base.full_name.as_deref()).filter(|name| name.starts_with("refs/heads/"));
    if let Some(base) = &base {
        let is_guess = typed.is_none() && landing == local;
        if local.is_none() || (!is_guess && Destination::of(repo, refs, base)?.remote().is_some()) {
            return Ok(None);
        }
    }

    let Some(remote) = main_remote(repo, local)? else { return Ok(None) };
    let wanted = match typed {
        // A clone that tracks the remote would know of a twin, so this base is local on purpose.
        Some(_) if super::destination::tracks_branches_of(repo, &remote)? => return Ok(None),
        Some(typed) => vec![short(typed).strip_prefix(&format!("{remote}/")).unwrap_or(short(typed))],
        None => ["HEAD", "main", "master"].into_iter().chain(local.map(short)).collect(),
    };
    let Some(name) = first_on_remote(repo, &remote, &wanted)? else { return Ok(None) };

    let branch = format!("refs/heads/{name}");
    let tracking = format!("refs/remotes/{remote}/{name}");
    let follower = (local == Some(&branch)).then(|| branch.clone());
    let destination = Destination::Remote { remote, branch, tracking: tracking.clone(), follower };
    if refs.get(&tracking).is_none() {
        destination.fetch(repo)?;
    }
    let commit = repo.resolve(&tracking)?.ok_or(GitError::UnknownBase(name))?;
    let base = Base { name: short(&tracking).to_owned(), commit, full_name: Some(tracking) };
    Ok(Some(Target { base, destination }))
}

/// `origin`, else the remote that `branch` follows, else the only one.
fn main_remote(repo: &Repo, branch: Option<&str>) -> Result<Option<String>> {
    let listing = text(&repo.git("remote").output()?);
    let remotes: Vec<&str> = listing.lines().collect();
    let followed = branch.map(|branch| repo.git("config").arg(format!("branch.{}.remote", short(branch))).answer());
    let followed = followed.transpose()?.flatten();

    let only = remotes.first().copied().filter(|_| remotes.len() == 1);
    let mut candidates = [Some("origin"), followed.as_deref(), only].into_iter().flatten();
    Ok(candidates.find(|name| remotes.contains(name)).map(str::to_owned))
}

/// The first of the `wanted` branches that `remote` has. `HEAD` stands for its default branch.
fn first_on_remote(repo: &Repo, remote: &str, wanted: &[&str]) -> Result<Option<String>> {
    let full = |name: &&str| if *name == "HEAD" { "HEAD".to_owned() } else { format!("refs/heads/{name}") };
    let asked =
        repo.git_as_user("ls-remote").args(["--symref", "--", remote]).args(wanted.iter().map(full)).finish()?;
    if !asked.status.success() {
        return Err(GitError::Fetch(format!("{remote} could not be asked for its base: {}", asked.complaint())));
    }

    let listing = text(&asked.stdout);
    let branch_at = |wanted: String| {
        let (value, name) =
            listing.lines().filter_map(|line| line.split_once('\t')).find(|(_, name)| *name == wanted)?;
        value.strip_prefix("ref: ").unwrap_or(name).strip_prefix("refs/heads/").map(str::to_owned)
    };
    Ok(wanted.iter().map(full).find_map(branch_at))
}
