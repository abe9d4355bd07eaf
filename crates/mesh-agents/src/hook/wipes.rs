//! Keeps one session from wiping what another has not committed, in a checkout that they share.

use std::time::Duration;

use mesh_client::describe::some_of;
use mesh_client::{Client, Result};
use mesh_core::target::{Checkout, Target};
use mesh_git::Repo;
use mesh_git::versions::Uncommitted;
use mesh_proto::{InspectReply, Path};

use super::findings::{Findings, Note};
use crate::tool::{Wipe, WipeKind};

/// `client` stands where git would run, and git gets `timeout` to list the files.
pub fn check(client: &Client, wipe: &Wipe, timeout: Duration, findings: &mut Findings) -> Result<()> {
    let InspectReply { neighbours, own, .. } = client.inspect(&[])?;
    if neighbours.is_empty() {
        return Ok(());
    }
    let written: Vec<(&str, Vec<Target>)> =
        neighbours.iter().map(|other| (other.session.as_str(), Path::read_all(other.paths.clone()))).collect();
    let at_stake = uncommitted(client, wipe, timeout)?.unwrap_or_else(|| {
        // Letting it through cannot be undone, so without git's answer all that the node knows of is at stake.
        let all = written.iter().flat_map(|(_, files)| files);
        all.map(|file| Uncommitted { path: file.path().to_owned(), is_untracked: false }).collect()
    });
    let is_among = |file: &Uncommitted, paths: &[Target]| paths.contains(&Target::file(&file.path));

    let is_ours = |file: &Uncommitted| own.iter().any(|path| path.path == file.path);
    let named = named_files(client.repo()?, wipe);
    let is_named = |file: &Uncommitted| named.contains(&file.path);

    let mut reasons = Vec::new();
    for (session, files) in &written {
        // Naming a file that both have written is all that the session can do to undo its own part.
        let all = at_stake.iter().filter(|file| is_among(file, files));
        let (both, theirs): (Vec<_>, Vec<_>) = all.partition(|file| is_ours(file) && is_named(file));
        if !theirs.is_empty() {
            let files = some_of(theirs.iter().map(|file| &file.path), 5);
            reasons.push(format!("{session} has uncommitted changes in this checkout: {files}."));
        }
        for Uncommitted { path, .. } in both {
            let text =
                format!("{session} has written {path} too, in this checkout. Its uncommitted changes would be wiped");
            findings.stops.push(Note::new(format!("wipe/{session}/{path}"), text));
        }
    }

    // No hook saw who wrote these. Naming such a file is the way to say that it is one's own.
    let is_lost = |file: &Uncommitted| match wipe.kind {
        WipeKind::RemoveFolder => false,
        _ if file.is_untracked => wipe.takes_untracked,
        kind => kind != WipeKind::Clean,
    };
    let unowned: Vec<_> = at_stake.iter().filter(|file| is_lost(file) && !is_named(file) && !is_ours(file)).collect();
    if reasons.is_empty() && !unowned.is_empty() {
        let sessions = some_of(written.iter().map(|(session, _)| session), 3);
        let files = some_of(unowned.iter().map(|file| &file.path), 5);
        reasons.push(format!("This checkout is shared with {sessions}, and it is not known who changed {files}."));
    }

    if !reasons.is_empty() {
        reasons
            .push(format!("Commands that wipe work are refused where they reach such files. {}", safe_form(wipe.kind)));
    }
    findings.refusals.extend(reasons);
    Ok(())
}

/// The pathspecs of `wipe`, from the checkout's root.
fn named_files(repo: &Repo, wipe: &Wipe) -> Vec<String> {
    let folder = repo.root().join(repo.current_folder());
    wipe.pathspecs.iter().filter_map(|typed| repo.relative(&folder.join(typed).to_string_lossy())).collect()
}

/// The uncommitted files that `wipe` reaches. `None` if git does not say in time.
fn uncommitted(client: &Client, wipe: &Wipe, timeout: Duration) -> Result<Option<Vec<Uncommitted>>> {
    let (repo, pathspecs) = (client.repo()?.clone(), wipe.pathspecs.clone());
    let listed =
        mesh_os::within(timeout, move || repo.uncommitted(&repo.root().join(repo.current_folder()), &pathspecs));
    Ok(listed.and_then(|listed| listed.inspect_err(|error| tracing::debug!(%error, "git listed no changes")).ok()))
}

fn safe_form(kind: WipeKind) -> &'static str {
    match kind {
        WipeKind::Reset | WipeKind::Restore => "`git restore -- FILE...` undoes only the files that it names.",
        WipeKind::Clean => "`git clean -f -- FILE...` removes only the files that it names.",
        WipeKind::Stash => "`git stash push -- FILE...` takes only the files that it names.",
        WipeKind::ForcedSwitch => "`git switch BRANCH` without force keeps it, and so does `git worktree add`.",
        WipeKind::RemoveWorktree => "`git worktree remove` without force goes ahead once it is committed.",
        WipeKind::Abort => "It goes ahead once that work is committed or stashed; `meshctl send` reaches the session.",
        WipeKind::RemoveFolder => "Files and folders beside them can be removed by name.",
    }
}
