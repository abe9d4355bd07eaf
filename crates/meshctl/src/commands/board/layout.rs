//! The board's sections, and how they share a screen.

use mesh_proto::{BoardReply, Claim};

use super::rows::{claim_row, footprint_row, number_row, session_rows, supervisor_row, task_rows};
use super::summary::{self, Summary};
use crate::commands::duty;
use crate::commands::git::land;
use crate::output::Text;

/// How many gaps, and how many warnings, a screen names.
const ALARMS_ON_SCREEN: usize = 3;

struct Section {
    title: String,
    rows: Vec<Vec<String>>,
}

pub fn write(text: &mut Text, board: &BoardReply) {
    let leader = board.nodes.iter().find(|node| node.role == "leader");
    let leader = leader.map_or("no leader".into(), |node| format!("{} leads", node.name));
    text.line(format!("{}; {leader}", Summary::of(board).headline()));
    alarms(text, "INCOMPLETE", &board.gaps);
    alarms(text, "WARNING", &board.warnings);
    let sections = all_sections(board);
    if sections.is_empty() {
        return text.line("nothing is claimed; start with: meshctl claim PATH -m INTENT");
    }
    let Some(room) = text.room() else {
        for Section { title, rows } in sections {
            text.heading(title);
            text.table(rows);
        }
        return;
    };
    let lengths: Vec<_> = sections.iter().map(|section| section.rows.len()).collect();
    let shares = share(room.saturating_sub(sections.len()), &lengths);
    let all = sections.len();
    let fitting = if room < all { room.saturating_sub(1) } else { all };
    for (Section { title, mut rows }, share) in sections.into_iter().zip(shares).take(fitting) {
        text.heading(if share < rows.len() { format!("{title} ({share} of {} shown)", rows.len()) } else { title });
        rows.truncate(share);
        text.table(rows);
    }
    if fitting < all {
        text.line("more does not fit; see `meshctl board`");
    }
}

fn alarms(text: &mut Text, label: &str, all: &[String]) {
    let most = text.room().map_or(usize::MAX, |_| ALARMS_ON_SCREEN);
    all.iter().take(most).for_each(|alarm| text.alarm(format!("{label}: {alarm}")));
    if all.len() > most {
        text.alarm(format!("{label}: and {} more; see `meshctl board`", all.len() - most));
    }
}

/// Deals out `room` a line at a time, so that short sections are whole and long ones share the rest.
fn share(mut room: usize, lengths: &[usize]) -> Vec<usize> {
    let mut shares = vec![0; lengths.len()];
    while room > 0 && shares != lengths {
        for (share, length) in shares.iter_mut().zip(lengths) {
            if room > 0 && *share < *length {
                (*share, room) = (*share + 1, room - 1);
            }
        }
    }
    shares
}

fn all_sections(board: &BoardReply) -> Vec<Section> {
    if board.repos.len() <= 1 {
        return sections(board, "", &|_| true);
    }
    let known = board
        .repos
        .iter()
        .flat_map(|repo| sections(board, &format!("{} ({:.8}): ", repo.name, repo.id), &|id| id == repo.id));
    known.chain(sections(board, "elsewhere: ", &|id| board.repos.iter().all(|repo| repo.id != id))).collect()
}

/// Those that are not empty, of the repositories that `shown` accepts.
fn sections(board: &BoardReply, prefix: &str, shown: &dyn Fn(&str) -> bool) -> Vec<Section> {
    let claims = |fits: &dyn Fn(&Claim) -> bool| {
        board.claims.iter().filter(|claim| shown(&claim.repo) && fits(claim)).map(claim_row).collect()
    };
    let duties = board.duties.iter().filter(|duty| shown(&duty.repo) && duty.state != "removed");
    let sessions: Vec<_> = board.sessions.iter().filter(|session| shown(&session.repo)).collect();
    let states = summary::states(&sessions);
    let all: [(&str, Vec<Vec<String>>); 10] = [
        ("Exclusive", claims(&|claim| claim.mode == "exclusive" && claim.state != "waiting")),
        ("Waiting, in order", claims(&|claim| claim.state == "waiting")),
        ("Merge queue", board.queue.iter().filter(|entry| shown(&entry.repo)).map(land::row).collect()),
        ("Advisory", claims(&|claim| claim.mode == "advisory")),
        ("Supervisors", board.supervisors.iter().filter(|one| shown(&one.repo)).map(supervisor_row).collect()),
        ("Tasks", task_rows(board.tasks.iter().filter(|task| shown(&task.repo)).collect())),
        ("Numbers", board.numbers.iter().filter(|number| shown(&number.repo)).map(number_row).collect()),
        (
            "Unlanded changes",
            board.footprints.iter().filter(|changes| shown(&changes.repo)).map(footprint_row).collect(),
        ),
        ("Duties", duties.map(duty::row).collect()),
        (&format!("Sessions{}{states}", if states.is_empty() { "" } else { ": " }), session_rows(board, sessions)),
    ];
    let filled = all.into_iter().filter(|(_, rows)| !rows.is_empty());
    filled.map(|(title, rows)| Section { title: format!("{prefix}{title}"), rows }).collect()
}
