//! Who waits for whom.

use mesh_core::claim::{ClaimIndex, Targets};
use mesh_proto::{Claim, Path};
use serde::Serialize;

/// One who waits for a whole tree may wait for thousands of holders.
const MOST_QUEUES_PER_WAITER: usize = 8;

/// Claims, by their ids.
#[derive(Serialize)]
pub struct Queue<'a> {
    /// `None` if what they wait for is not a claim on the board, such as the paths of a taken task.
    holder: Option<&'a str>,
    /// In the order in which they asked.
    waiters: Vec<&'a str>,
}

/// One queue for each exclusive claim that is not waiting, and those with waiters first. `claims` is in the board's order.
pub fn of(claims: &[Claim]) -> Vec<Queue<'_>> {
    let exclusive = claims.iter().filter(|claim| claim.mode == "exclusive");
    let (waiters, holders): (Vec<_>, Vec<_>) = exclusive.partition(|claim| claim.state == "waiting");

    let mut queues = Vec::new();
    let mut by_holder = ClaimIndex::default();
    for holder in holders {
        if holder.state != "lost" {
            by_holder.insert(&queues.len(), &targets(holder));
        }
        queues.push(Queue { holder: Some(&holder.id), waiters: Vec::new() });
    }

    let mut by_waiter = ClaimIndex::default();
    for waiter in waiters {
        let wanted = targets(waiter);
        let mut joined = by_holder.overlapping(&wanted);
        if joined.is_empty() {
            // It is free, but someone who asked earlier wants it too.
            joined = by_waiter.overlapping(&wanted);
        }
        if joined.is_empty() {
            joined.insert(queues.len());
            queues.push(Queue { holder: None, waiters: Vec::new() });
        }
        for at in joined.into_iter().take(MOST_QUEUES_PER_WAITER) {
            queues[at].waiters.push(&waiter.id);
            by_waiter.insert(&at, &wanted);
        }
    }

    queues.sort_by_key(|queue| queue.waiters.is_empty());
    queues
}

fn targets(claim: &Claim) -> Targets {
    Targets {
        repo: claim.repo.as_str().into(),
        paths: Path::read_all(claim.targets.clone()),
        seats: claim.seats.iter().map(|seat| seat.as_str().into()).collect(),
        global: claim.global,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn claim(id: &str, state: &str, seats: &[&str]) -> Claim {
        let seats = seats.iter().map(|seat| (*seat).into()).collect();
        Claim {
            id: id.into(),
            repo: "r".into(),
            mode: "exclusive".into(),
            state: state.into(),
            seats,
            ..Claim::default()
        }
    }

    #[test]
    fn a_waiter_stands_under_each_holder_that_it_waits_for_or_else_behind_the_waiter_in_its_way() {
        let claims = [
            claim("alone", "held", &["z"]),
            Claim { global: true, ..claim("global", "held", &["a"]) },
            claim("a", "held", &["a"]),
            claim("b", "held", &["b"]),
            claim("for-all", "waiting", &["a", "b", "free"]),
            claim("for-b", "waiting", &["B"]),
            claim("for-free", "waiting", &["free"]),
            claim("for-a-task", "waiting", &["task"]),
        ];
        let expected = json!([
            { "holder": "a", "waiters": ["for-all", "for-free"] },
            { "holder": "b", "waiters": ["for-all", "for-b", "for-free"] },
            { "holder": null, "waiters": ["for-a-task"] },
            { "holder": "alone", "waiters": [] },
            { "holder": "global", "waiters": [] },
        ]);
        assert_eq!(json!(of(&claims)), expected);
    }
}
