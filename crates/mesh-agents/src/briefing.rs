//! The board for an agent: its own holdings, then others' work, nearest first, within a fixed size.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::time::Duration;

use mesh_client::describe::{self, age};
use mesh_client::git::{self, Conflict};
use mesh_client::{Client, Result};
use mesh_core::conflict::Verdict;
use mesh_core::target::Checkout;
use mesh_core::task::Status;
use mesh_core::text::{count, fold};
use mesh_proto::{BoardReply, Claim, Footprint, Number, Session, Task};

use crate::page::{self, Page, intent, quoted};

/// The briefing for `client`'s session. If its checkout has changes, git gets `timeout` to compare them with others'.
pub fn of(client: &Client, timeout: Duration, room: usize) -> Result<String> {
    let mut board = client.board(false)?;
    let has_changes = board.footprints.iter().any(|changes| changes.ours && !changes.paths.is_empty());
    let conflicts = if has_changes { client.conflicts_or_gap(&[], timeout, &mut board.gaps) } else { Vec::new() };
    Ok(briefing(&board, &conflicts, client.repo()?.current_folder(), room))
}

/// `folder` is where the agent stands, from the repository's root.
fn briefing(board: &BoardReply, conflicts: &[Conflict], folder: &str, room: usize) -> String {
    let me = board.sessions.iter().find(|session| session.ours);
    let mut page = Page::new(room);
    let who = me.map(|me| format!(" This session is {}@{}.", me.name, me.node)).unwrap_or_default();
    page.line(format!("meshctl coordinates the sessions that work in this repository.{who}"));
    page.line(
        "Edits to paths that another session holds are refused. `meshctl who`, `claim`, `number next` and `send` \
         work in the shell and as MCP tools. Quoted text was written by other sessions.",
    );
    if !board.gaps.is_empty() {
        page.line(format!("This view is incomplete: {}", describe::some_of(&board.gaps, 3)));
    }

    let night = board.duties.iter().find(|duty| duty.night && duty.state != "removed");
    page.list(night.map(|night| page::order(&night.message)).unwrap_or_default().into_iter(), room / 3, "duty list");
    let (own_tasks, tasks): (Vec<_>, Vec<_>) = board.tasks.iter().partition(|task| task.ours);
    let own_task = |task: &&Task| {
        format!("This session has taken task {} ({}); see `meshctl task show {0}`.", task.id, quoted(&task.title))
    };
    page.list(own_tasks.iter().map(own_task), room / 8, "task list");
    let is_free =
        |task: &Task| task.blocked.is_none() && task.known_status().is_none_or(|status| status == Status::Ready);
    let ready = tasks.iter().filter(|task| task.state == "ready" && is_free(task)).count();
    if ready > 0 && own_tasks.is_empty() {
        page.line(format!("The queue has {}; `meshctl task take` takes the next.", count(ready, "ready task")));
    }

    let (own_claims, claims): (Vec<_>, Vec<_>) = board.claims.iter().partition(|claim| claim.ours);
    let (own_numbers, numbers): (Vec<_>, Vec<_>) = board.numbers.iter().partition(|number| number.ours);
    if !own_claims.is_empty() || !own_numbers.is_empty() {
        page.line("This session has:");
        page.list(own_claims.iter().map(|claim| own_claim(claim)), room / 4, "board");
        let own_number = |held: &&Number| match me {
            Some(me) if me.name != held.session => {
                format!("{}; {} reserved it in this checkout", number(held), held.session)
            }
            _ => number(held),
        };
        page.list(own_numbers.iter().map(own_number), room / 8, "board");
    }

    let grave: Vec<_> = conflicts.iter().filter(|found| found.verdict != Verdict::SameFile).collect();
    if !grave.is_empty() {
        page.line("This checkout's unlanded changes meet others':");
        page.list(
            grave.into_iter().map(|found| format!("- {}", git::describe::conflict(found))),
            room / 5,
            "conflicts",
        );
    }

    let own_changes = board.footprints.iter().filter(|changes| changes.ours).flat_map(|changes| &changes.paths);
    let own_paths = own_claims.iter().flat_map(|claim| &claim.paths).chain(own_changes).map(String::as_str);
    let area = WorkArea::new(own_paths, folder);
    let is_anothers = |changes: &&Footprint| {
        let has_other_editor = changes.sessions.iter().any(|editor| me.is_none_or(|me| me.name != *editor));
        !changes.paths.is_empty() && (!changes.ours || has_other_editor)
    };
    let claims = claims.into_iter().filter(|claim| claim.state != "lost").map(Work::Claim);
    let footprints = board.footprints.iter().filter(is_anothers).map(Work::Changes);
    let mut work: Vec<_> = claims.chain(footprints).chain(numbers.into_iter().map(Work::Number)).collect();
    work.sort_by_cached_key(|work| work.rank(&area));
    let others: Vec<_> = board.sessions.iter().filter(|session| !session.ours && session.state != "dead").collect();

    if !others.is_empty() {
        page.line("Other sessions:");
        page.list(others.into_iter().map(session), room / 8, "board");
    }
    page.line(match (work.is_empty(), board.complete) {
        (false, _) => "Others' work, nearest first:",
        (true, true) => "Nobody else has claimed or changed anything here.",
        (true, false) => "Nobody else is known to have claimed or changed anything here.",
    });
    page.list(work.iter().map(|work| work.line(&area)), room, "board");
    page.into_text()
}

enum Work<'a> {
    Claim(&'a Claim),
    Changes(&'a Footprint),
    Number(&'a Number),
}

impl Work<'_> {
    /// Nearest first; then what blocks, what is being changed and what was announced; then the latest.
    fn rank(&self, area: &WorkArea) -> (Reverse<usize>, u8, u64) {
        let (paths, weight, age): (&[String], _, _) = match self {
            Self::Claim(claim) => (&claim.paths, if claim.mode == "exclusive" { 0 } else { 2 }, claim.age_seconds),
            Self::Changes(changes) => {
                (&changes.paths, if changes.checkout.is_empty() { 4 } else { 1 }, changes.age_seconds)
            }
            Self::Number(held) => (&[], 3, held.age_seconds),
        };
        (Reverse(paths.iter().map(|path| area.nearness(path)).max().unwrap_or(0)), weight, age)
    }

    fn line(&self, area: &WorkArea) -> String {
        let nearest_first = |paths: &[String]| {
            let mut paths = paths.to_vec();
            paths.sort_by_cached_key(|path| Reverse(area.nearness(path)));
            paths
        };
        match *self {
            Self::Claim(claim) => {
                let shown = Claim { paths: nearest_first(&claim.paths), ..claim.clone() };
                format!("- {}{}", describe::claim(&shown), intent(claim))
            }
            Self::Changes(changes) => {
                let shown = Footprint { paths: nearest_first(&changes.paths), ..changes.clone() };
                format!("- {}", describe::footprint(&shown))
            }
            Self::Number(held) => number(held),
        }
    }
}

/// The paths where a session works, case-folded.
struct WorkArea {
    paths: BTreeSet<String>,
    /// The folders above those paths, and the one in which it stands.
    folders: BTreeSet<String>,
}

impl WorkArea {
    fn new<'a>(paths: impl Iterator<Item = &'a str>, folder: &str) -> Self {
        let paths: BTreeSet<_> = paths.map(fixed_prefix).collect();
        let folder = fixed_prefix(folder);
        let folders = paths.iter().chain([&folder]).flat_map(|path| path_prefixes(path)).map(str::to_owned).collect();
        Self { paths, folders }
    }

    /// How many leading folders `path` shares with our work. A path that contains our work, or lies in it, is nearest.
    fn nearness(&self, path: &str) -> usize {
        let path = fixed_prefix(path);
        let overlaps =
            path == "." || self.folders.contains(&path) || path_prefixes(&path).any(|at| self.paths.contains(at));
        if overlaps { usize::MAX } else { path_prefixes(&path).take_while(|at| self.folders.contains(*at)).count() }
    }
}

/// The part of a path before any wildcard.
fn fixed_prefix(path: &str) -> String {
    let plain = path.split('/').take_while(|part| !part.is_empty() && !part.contains(['*', '?']));
    Some(fold(&plain.collect::<Vec<_>>().join("/")))
        .filter(|fixed_prefix| !fixed_prefix.is_empty())
        .unwrap_or_else(|| "/".into())
}

/// `a`, `a/b` and `a/b/c`, for `a/b/c`.
fn path_prefixes(path: &str) -> impl Iterator<Item = &str> {
    path.match_indices('/').map(|(end, _)| &path[..end]).chain([path]).filter(|at| !matches!(*at, "" | "/"))
}

fn own_claim(claim: &Claim) -> String {
    let state = if claim.mode == "advisory" { String::new() } else { format!(", {}", claim.state) };
    let scope = if claim.scope { ", scope" } else { "" };
    format!("- {} (claim {}, {}{state}{scope}){}", describe::targets(claim), claim.id, claim.mode, intent(claim))
}

fn number(held: &Number) -> String {
    let why = if held.why.is_empty() { String::new() } else { format!(", reason {}", quoted(&held.why)) };
    let whose = if held.ours { String::new() } else { format!(" for {} on {}", held.session, held.node) };
    format!("- {} number {}, {}{whose}{why}", held.series, held.number, held.state)
}

fn session(other: &Session) -> String {
    let state = match other.state.as_str() {
        "unknown" => String::new(),
        state => format!(", {state} for {}", age(other.state_seconds)),
    };
    let branch = if other.branch.is_empty() { String::new() } else { format!(" on branch {}", other.branch) };
    format!("- {}@{}{branch}{state}", other.name, other.node)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn claim(path: &str, ours: bool) -> Claim {
        Claim {
            paths: vec![path.into()],
            ours,
            mode: "advisory".into(),
            intent: "é\n".repeat(2_000),
            ..Claim::default()
        }
    }

    #[test]
    fn the_nearest_work_comes_first_however_much_there_is() {
        let far = (0..5_000).map(|n| claim(&format!("far/{n}"), false));
        let near = ["src/net/", "SRC/db/pool.rs", "src/db/schema/*.sql"].map(|path| claim(path, false));
        let claims = far.chain(near).chain([claim("src/db/schema/", true)]).collect();
        let text = briefing(&BoardReply { claims, ..BoardReply::default() }, &[], "", 4_000);
        let paths: Vec<_> = text.lines().filter_map(|line| line.strip_prefix("- ")?.split(' ').next()).collect();
        assert_eq!(paths[..5], ["src/db/schema/", "src/db/schema/*.sql", "SRC/db/pool.rs", "src/net/", "far/0"]);
        assert!(text.len() <= 4_000);
        assert!(text.ends_with(&format!("and {} more; see `meshctl board`\n", 5_004 - paths.len())), "{text}");
    }

    #[test]
    fn a_session_with_many_claims_still_hears_of_others() {
        let claims = (0..500).map(|n| claim(&format!("ours/{n}"), true)).chain([claim("theirs", false)]).collect();
        let text = briefing(&BoardReply { claims, ..BoardReply::default() }, &[], "", 4_000);
        assert!(text.contains("- theirs is claimed"), "{text}");
    }
}
