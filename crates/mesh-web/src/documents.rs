//! What the page asks for, as JSON. `page/types.d.ts` has the same shapes.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use mesh_client::{Client, Result, git_problem};
use mesh_core::text::fold;
use mesh_proto::{Path, Repository};
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::standpoint::Standpoint;
use crate::{conflicts, marks, queues, work};

const DAY: Duration = Duration::from_secs(86_400);
/// As far back as `meshctl report` looks.
const NIGHT: Duration = Duration::from_secs(12 * 3_600);
const LATEST_EVENTS: usize = 200;
const LOG_LINES: u32 = 200;
const MOST_PATHS: usize = 20_000;

/// The document called `name`, if there is one.
pub fn read(standpoint: &Standpoint, name: &str) -> Result<Option<Value>> {
    let client = &standpoint.client()?;
    match name.split_once('/') {
        None if name == "repos" => repos(client, &standpoint.repository),
        Some(("board", repo)) => board(client, repo),
        Some(("history", repo)) => history(client, repo),
        Some(("report", repo)) => client.history_of(repo, NIGHT).map(|report| json!(report)),
        Some(("task", asked)) => {
            let Some((repo, Ok(id))) = asked.split_once('/').map(|(repo, id)| (repo, id.parse())) else {
                return Ok(None);
            };
            task(client, repo, id)
        }
        Some(("files", asked)) => {
            let Some((repo, wanted)) = FilesWanted::read(asked) else { return Ok(None) };
            files(client, repo, &wanted)
        }
        _ => return Ok(None),
    }
    .map(Some)
}

/// Every repository that the mesh knows, beginning with the one that the server was started in.
fn repos(client: &Client, here: &Repository) -> Result<Value> {
    let board = client.board(true)?;
    // Claims, tasks and numbers outlive the sessions that knew their repository's name.
    let ids = board.claims.iter().map(|claim| &claim.repo);
    let ids =
        ids.chain(board.tasks.iter().map(|task| &task.repo)).chain(board.numbers.iter().map(|number| &number.repo));
    let mut names: BTreeMap<_, _> = ids.map(|id| (id.clone(), format!("{id:.8}"))).collect();
    names.extend(board.repos.into_iter().map(|repo| (repo.id, repo.name)));
    names.insert(here.id.clone(), here.name.clone());
    names.remove("");
    let mut repos: Vec<_> = names.into_iter().map(|(id, name)| Repository { id, name }).collect();
    repos.sort_by_key(|repo| (repo.id != here.id, repo.name.clone()));
    Ok(json!(repos))
}

fn is_here(client: &Client, repo: &str) -> Result<bool> {
    Ok(client.is_in_repository() && client.caller()?.repo == repo)
}

fn board(client: &Client, repo: &str) -> Result<Value> {
    let board = client.board_of(repo)?;
    let config = is_here(client, repo)?.then(|| client.config()).transpose()?;
    let shared = config.map_or_else(|| Path::read_all(board.shared.clone()), |config| config.shared.clone());
    let footprints = if board.footprints.is_empty() { Vec::new() } else { client.lines_of(repo)?.footprints };
    let pairings = client.pairings_among(repo, &footprints, |_, _| true)?;

    let mut conflicts = conflicts::of(&pairings, &shared);
    if config.is_some_and(|config| !config.footprints) {
        conflicts.gaps.push("footprints are turned off in .mesh.toml, so nobody's changes are seen".into());
    }
    Ok(json!({
        "marks": marks::of(&work::all(&board, &footprints, repo), &shared, &pairings),
        "conflicts": conflicts,
        "queues": queues::of(&board.claims),
        "board": board,
        "depends": client.status()?.depends,
    }))
}

/// A log that cannot be read, as on a machine that sleeps, does not hide the rest.
fn task(client: &Client, repo: &str, id: u64) -> Result<Value> {
    let task = client.task_of(repo, id)?;
    let (log, no_log) = match client.task_log_of(repo, id, Some(LOG_LINES)) {
        Ok(log) => (Some(log), None),
        Err(problem) => (None, Some(problem.message)),
    };
    Ok(json!({ "next": task.next_command(), "task": task, "log": log, "no_log": no_log }))
}

fn history(client: &Client, repo: &str) -> Result<Value> {
    let mut events = VecDeque::new();
    client.events(Some(DAY), false, true, |event| {
        if event.repo.is_empty() || event.repo == repo {
            events.push_front(event);
            events.truncate(LATEST_EVENTS);
        }
    })?;
    Ok(json!({ "timeline": client.timeline_of(repo, DAY)?, "events": events, "now_ms": mesh_os::wall_time().0 }))
}

/// The part of the tree that the page shows.
#[derive(Default, Deserialize)]
struct FilesWanted {
    /// Those that are open. Each is empty or ends in `/`.
    folders: Vec<String>,
    /// A search, which looks in every folder.
    words: Vec<String>,
}

impl FilesWanted {
    /// From `REPO`, or `REPO/JSON` with the JSON in percent-encoding.
    fn read(asked: &str) -> Option<(&str, Self)> {
        let Some((repo, json)) = asked.split_once('/') else { return Some((asked, Self::default())) };
        Some((repo, serde_json::from_str(&percent_decode_str(json).decode_utf8().ok()?).ok()?))
    }
}

/// Null for a repository that the server does not stand in.
fn files(client: &Client, repo: &str, wanted: &FilesWanted) -> Result<Value> {
    if !is_here(client, repo)? {
        return Ok(Value::Null);
    }

    let repo = client.repo()?;
    let mut paths = if wanted.words.is_empty() {
        repo.folder_entries(&wanted.folders).map_err(git_problem)?
    } else {
        let words: Vec<_> = wanted.words.iter().map(|word| fold(word)).collect();
        let matches = |file: &String| {
            let file = fold(file);
            words.iter().all(|word| file.contains(&**word))
        };
        repo.files().map_err(git_problem)?.into_iter().filter(matches).collect()
    };
    let left_out = paths.drain(MOST_PATHS.min(paths.len())..).count();
    Ok(json!({ "paths": paths, "left_out": left_out }))
}
