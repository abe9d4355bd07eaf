//! The commits that `land` has put on the base under other ids, by squash or rebase.
//!
//! Contents alone cannot show that: `union` and `--fix` change them, and so does later work. So the last commit of such
//! a landing names the branch's own in a trailer.

use std::collections::HashSet;

use crate::git::fields;
use crate::{Oid, Repo, Result};

pub(crate) const TRAILER: &str = "Landed-from";
/// How far back in the base a trailer is looked for.
const RECENT_COMMITS: usize = 2_000;
/// As `git revert` writes it.
const REVERT: &str = "This reverts commit ";

/// The branch tips that have landed on `base` in this way and were not reverted, leaving out what `since` contains.
pub(crate) fn landed_tips(repo: &Repo, base: Oid, since: Option<Oid>) -> Result<HashSet<Oid>> {
    let flags = ["--no-show-signature", "-z", "--topo-order", "--format=%H%n%b"];
    let log = repo.git("log").args(flags).arg(format!("--max-count={RECENT_COMMITS}")).arg(base.to_string());
    let listing = log.args(since.map(|since| format!("^{since}"))).arg("--").output()?;

    let mut reverted = HashSet::new();
    let mut tips = HashSet::new();
    for record in fields(&listing) {
        let mut lines = record.lines();
        if lines.next().and_then(Oid::from_hex).is_some_and(|commit| reverted.contains(&commit)) {
            continue;
        }
        for line in lines {
            reverted.extend(line.strip_prefix(REVERT).and_then(leading_id));
            tips.extend(line.strip_prefix(TRAILER).and_then(|rest| leading_id(rest.strip_prefix(": ")?)));
        }
    }
    Ok(tips)
}

fn leading_id(text: &str) -> Option<Oid> {
    Oid::from_hex(text.split(|c: char| !c.is_ascii_hexdigit()).next()?)
}
