//! Gossips the `shared` paths of this machine's clones, so that a machine with no clone marks no overlap on them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use mesh_core::bulletin::{Record, SharedPaths};
use mesh_core::ids::RepoId;
use mesh_core::level;
use mesh_core::target::Target;

use crate::changes::Topic;
use crate::footprints::Footprints;
use crate::membership::Mesh;
use crate::records::Records;

const ROUND: Duration = Duration::from_millis(500);

pub(crate) async fn gossip_shared_paths(mesh: Arc<Mesh>, records: Arc<Records>, footprints: Arc<Footprints>) {
    let mut changes = mesh.subscribe(&[Topic::Checkouts, Topic::Ledger]);
    let mut published = BTreeMap::new();
    loop {
        changes.next_round(None, ROUND).await;
        // A level 1 node would take the record for a sign that its board is incomplete.
        let wanted = if mesh.ledger().level() > level::FIRST { by_repository(&footprints) } else { BTreeMap::new() };

        for gone in published.keys().filter(|repo: &&RepoId| !wanted.contains_key(*repo)) {
            records.set_unstored(&SharedPaths::key(gone), None);
        }
        for (repo, paths) in &wanted {
            let shared = SharedPaths { repo: repo.clone(), paths: paths.iter().cloned().collect() };
            records.set_unstored(&SharedPaths::key(repo), Some(Record::SharedPaths(shared)));
        }
        published = wanted;
    }
}

fn by_repository(footprints: &Footprints) -> BTreeMap<RepoId, BTreeSet<Target>> {
    let mut all = BTreeMap::<_, BTreeSet<_>>::new();
    for clone in footprints.surveyed_clones().into_iter().filter(|clone| !clone.shared.is_empty()) {
        all.entry(clone.repo).or_default().extend(clone.shared);
    }
    all
}
