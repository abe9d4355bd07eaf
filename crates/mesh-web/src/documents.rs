//! What the page asks for, as JSON. `page/types.d.ts` has the same shapes.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use mesh_client::{Client, Result, git_problem};
use mesh_proto::Repository;
use serde_json::{Value, json};

use crate::marks;

const DAY: Duration = Duration::from_secs(86_400);
const LATEST_EVENTS: usize = 200;

/// The document called `name`, if there is one.
pub fn read(client: &Client, name: &str) -> Result<Option<Value>> {
    match name.split_once('/') {
        None if name == "repos" => repos(client),
        Some(("board", repo)) => board(client, repo),
        Some(("history", repo)) => history(client, repo),
        Some(("files", repo)) => files(client, repo),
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

/// Null for a repository that the server does not stand in.
fn files(client: &Client, repo: &str) -> Result<Value> {
    Ok(if is_here(client, repo)? { json!(client.repo()?.files().map_err(git_problem)?) } else { Value::Null })
}
