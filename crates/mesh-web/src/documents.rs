//! What the page asks for, as JSON. `page/types.d.ts` has the same shapes.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use mesh_client::{Client, Result, git_problem};
use mesh_core::text::fold;
use mesh_proto::Repository;
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::marks;

const DAY: Duration = Duration::from_secs(86_400);
const LATEST_EVENTS: usize = 200;
const MOST_PATHS: usize = 20_000;

/// The document called `name`, if there is one.
pub fn read(client: &Client, name: &str) -> Result<Option<Value>> {
    match name.split_once('/') {
        None if name == "repos" => repos(client),
        Some(("board", repo)) => board(client, repo),
        Some(("history", repo)) => history(client, repo),
        Some(("files", asked)) => {
            let Some((repo, wanted)) = FilesWanted::read(asked) else { return Ok(None) };
            files(client, repo, &wanted)
        }
        _ => return Ok(None),
    }
    .map(Some)
}

/// Every repository that the mesh knows, beginning with the one that the server stands in.
fn repos(client: &Client) -> Result<Value> {
    let here = client.caller_anywhere()?;
    let board = client.board(true)?;
    // Claims, tasks and numbers outlive the sessions that knew their repository's name.
    let ids = board.claims.iter().map(|claim| &claim.repo);
    let ids =
        ids.chain(board.tasks.iter().map(|task| &task.repo)).chain(board.numbers.iter().map(|number| &number.repo));
    let mut names: BTreeMap<_, _> = ids.map(|id| (id.clone(), format!("{id:.8}"))).collect();
    names.extend(board.repos.into_iter().map(|repo| (repo.id, repo.name)));
    names.insert(here.repo.clone(), here.repo_name);
    names.remove("");
    let mut repos: Vec<_> = names.into_iter().map(|(id, name)| Repository { id, name }).collect();
    repos.sort_by_key(|repo| (repo.id != here.repo, repo.name.clone()));
    Ok(json!(repos))
}

fn is_here(client: &Client, repo: &str) -> Result<bool> {
    Ok(client.is_in_repository() && client.caller()?.repo == repo)
}

fn board(client: &Client, repo: &str) -> Result<Value> {
    let board = client.board_of(repo)?;
    let shared = if is_here(client, repo)? { &client.config()?.shared[..] } else { &[] };
    let pairings = if board.footprints.len() > 1 { client.pairings(repo, |_, _| true)? } else { Vec::new() };
    let marks = marks::of(&board, repo, shared, &pairings);
    Ok(json!({ "marks": marks, "board": board, "depends": client.status()?.depends }))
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
