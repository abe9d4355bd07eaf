//! Marks a reserved number as landed once the base of one of this machine's clones has it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use mesh_core::ids::RepoId;
use mesh_core::ledger::{Command, Counter};
use mesh_core::session::Name;
use mesh_git::numbers::LandedNumbers;
use tracing::debug;

use crate::changes::Topic;
use crate::edges::Checkouts;
use crate::footprints::Footprints;
use crate::membership::Mesh;

/// A round starts git, so a burst of edits must not cause many.
const ROUND: Duration = Duration::from_secs(2);
const PROPOSAL_TIMEOUT: Duration = Duration::from_secs(3);

pub(crate) async fn mark_landed_numbers(mesh: Arc<Mesh>, footprints: Arc<Footprints>, checkouts: Arc<dyn Checkouts>) {
    let mut changes = mesh.subscribe(&[Topic::Checkouts]);
    let mut by_checkout = BTreeMap::<String, LandedNumbers>::new();
    loop {
        // With no change it still looks once a minute, which repeats whatever failed.
        changes.next_round(None, ROUND).await;
        let mut last_round = std::mem::take(&mut by_checkout);

        for clone in footprints.surveyed_clones().into_iter().filter(|clone| has_unlanded(&mesh, &clone.repo)) {
            let known = last_round.remove(&clone.checkout).unwrap_or_default();
            match checkouts.landed_numbers(&clone.checkout, known).await {
                Ok(landed) => {
                    mark(&mesh, &clone.repo, &landed).await;
                    by_checkout.insert(clone.checkout, landed);
                }
                Err(error) => debug!(checkout = clone.checkout, %error, "the numbers on the base were not read"),
            }
        }
    }
}

fn unlanded(counter: &Counter) -> impl Iterator<Item = u64> {
    counter.reservations().filter(|reservation| !reservation.landed).map(|reservation| reservation.number)
}

fn has_unlanded(mesh: &Mesh, repo: &RepoId) -> bool {
    let ledger = mesh.ledger();
    let mut counters = ledger.numbers().counters();
    counters.any(|(of, _, counter)| of == repo && unlanded(counter).next().is_some())
}

async fn mark(mesh: &Mesh, repo: &RepoId, landed: &LandedNumbers) {
    for (series, on_base) in &landed.by_series {
        let series = Name::from(series.as_str());
        let ledger = mesh.ledger();
        let reserved = ledger.numbers().counter(repo, &series).into_iter().flat_map(unlanded);
        let numbers: Vec<u64> = reserved.filter(|number| on_base.contains(number)).collect();
        if numbers.is_empty() || !mesh.is_current() {
            continue;
        }

        let command = Command::Landed { repo: repo.clone(), series, numbers };
        if let Err(problem) = mesh.propose(command, PROPOSAL_TIMEOUT).await {
            debug!(%problem, "numbers were not marked as landed; a later round repeats it");
        }
    }
}
