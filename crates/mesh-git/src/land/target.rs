//! Which branch work lands on, where this clone alone cannot tell.
//!
//! With no `origin/HEAD`, the default base is whatever the root checkout is on, and a bare clone tracks no remote
//! branch at all. Going by those would report a landing that never reached the remote.

use super::destination::{Destination, is_fetched_by_default};
use crate::git::text;
use crate::refs::{Refs, short};
use crate::{Base, GitError, Repo, Result};

/// Where a remote's base is looked for, in this order.
const USUAL: [&str; 3] = ["HEAD", "main", "master"];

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
    let is_guess = typed.is_none() && landing == local;
    if let Some(base) = &base
        && (local.is_none() || (!is_guess && Destination::of(repo, refs, base)?.remote().is_some()))
    {
        return Ok(None);
    }

    let remotes = repo.remotes()?;
    let remote = match main_remote(repo, &remotes, &[local, landing])? {
        Some(remote) => remote,
        None if typed.is_none() && !remotes.is_empty() => return Err(GitError::UnclearBase),
        None => return Ok(None),
    };
    let wanted = match typed.map(|typed| short(typed).strip_prefix(&format!("{remote}/")).unwrap_or(short(typed))) {
        // This clone would know of a twin, so the base is local on purpose.
        Some(name) if would_track(repo, refs, &remote, name)? => return Ok(None),
        Some(name) => vec![name],
        None => USUAL.into_iter().collect(),
    };
    let name = match (first_on_remote(repo, &remote, &wanted)?, local.map(short).filter(|_| typed.is_none())) {
        (Some(name), _) => name,
        (None, None) => return Ok(None),
        (None, Some(own)) => {
            let branches = branches_of(repo, &remote)?;
            // Pushing the branch to itself would pass for a landing.
            if is_guess && branches.iter().any(|name| name != own) {
                return Err(GitError::UnclearBase);
            }
            let Some(name) = branches.into_iter().find(|name| name == own) else { return Ok(None) };
            name
        }
    };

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

/// `origin`, else the remote that one of `branches` follows, else the only one.
fn main_remote(repo: &Repo, remotes: &[String], branches: &[Option<&str>]) -> Result<Option<String>> {
    let mut candidates = vec!["origin".to_owned()];
    for branch in branches.iter().flatten() {
        candidates.extend(repo.git("config").arg(format!("branch.{}.remote", short(branch))).answer()?);
    }
    candidates.extend(remotes.first().filter(|_| remotes.len() == 1).cloned());
    Ok(candidates.into_iter().find(|name| remotes.contains(name)))
}

/// Whether this clone has fetched from `remote`, in a way that brings the branch `name` if it is there.
fn would_track(repo: &Repo, refs: &Refs, remote: &str, name: &str) -> Result<bool> {
    let folder = format!("refs/remotes/{remote}/");
    let has_fetched = refs.all().any(|(known, _)| known.starts_with(&folder));
    Ok(has_fetched && is_fetched_by_default(repo, remote, &format!("{folder}{name}"))?)
}

fn branches_of(repo: &Repo, remote: &str) -> Result<Vec<String>> {
    let listing = text(&repo.git_as_user("ls-remote").args(["--heads", "--", remote]).output()?);
    Ok(listing.lines().filter_map(|line| Some(line.split_once("\trefs/heads/")?.1.to_owned())).collect())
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
