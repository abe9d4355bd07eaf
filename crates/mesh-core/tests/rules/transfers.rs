use mesh_core::board::HolderState;
use mesh_core::carryover::Departure;
use mesh_core::lease::{HolderLease, TRUSTED_SHARE};
use mesh_core::ledger::Command;
use mesh_core::task::{Spec, Task};
use mesh_core::time::Moment;
use mesh_core::transfer::{Buffers, Download, KEPT_FOR, Offer, PieceRequest};
use mesh_core::{codec, level};

use crate::mesh::*;
use crate::tasks::{spec, take};

fn value(size: usize) -> Vec<u8> {
    (0..size).map(|at| (at % 251) as u8).collect()
}

#[test]
fn pieces_that_come_twice_or_out_of_turn_make_the_same_value() {
    let whole = value(100);
    let piece = |offset| PieceRequest { id: 7, offset, size: 40 }.cut_from(&whole).unwrap();
    let mut buffers = Buffers::default();
    let counts = [40, 0, 0, 80, 40, 0, 80].map(|offset| buffers.receive(node(1), &piece(offset), Moment(0)));
    assert_eq!(counts, [0, 40, 40, 40, 80, 80, 100]);
    assert_eq!(buffers.take(&node(2), 7), None);
    assert_eq!(buffers.take(&node(1), 7), Some(whole.clone()));

    buffers.receive(node(1), &piece(0), Moment(0));
    assert_eq!(buffers.take(&node(1), 7), None, "a part is never given for the whole");
}

#[test]
fn a_peers_unfinished_values_are_bounded_in_number_and_in_age() {
    let mut buffers = Buffers::default();
    for id in 0..17 {
        buffers.receive(node(1), &PieceRequest { id, offset: 0, size: 9 }.cut_from(b"x").unwrap(), Moment(0));
    }
    assert_eq!([0, 1].map(|id| buffers.take(&node(1), id).is_some()), [false, true]);
    assert!(buffers.sweep(Moment(1_000)));
    assert!(!buffers.sweep(Moment(0) + KEPT_FOR));
}

#[test]
fn on_any_link_a_download_uses_much_of_the_rate_and_leaves_room_for_a_heartbeat() {
    let whole = value(9 << 20);
    for (bytes_a_ms, round_trip) in [(125, 1), (125, 60), (2_500, 1), (2_500, 40), (2_500, 100), (12_500, 5)] {
        let mut now = 0;
        let mut download = Download::new(Offer { id: 1, total: whole.len() }, Moment(now));
        while let Some(request) = download.next_request() {
            let piece = request.cut_from(&whole).unwrap();
            let sent = now;
            now += round_trip + (piece.bytes.len() / bytes_a_ms) as u64;
            download.receive(&piece, Moment(sent), Moment(now));
            assert!(now - sent < 330, "a piece took {} ms at {bytes_a_ms} kB/s", now - sent);
        }
        assert!(now < 3 * (whole.len() / bytes_a_ms) as u64, "{now} ms at {bytes_a_ms} kB/s and {round_trip} ms");
        assert!(download.into_bytes() == whole);
    }
}

#[test]
fn an_import_in_batches_gives_the_same_tasks_and_claims_as_one_entry() {
    for round in 0..20 {
        let mut alone = Mesh::of(1);
        for id in 1..=12 {
            let after = (1..id).filter(|earlier| (earlier * 7 + id * 3 + round as u64).is_multiple_of(4)).collect();
            alone.add(Spec { body: "x".repeat(60_000), after, ..spec(&format!("src/{id}.rs")) });
        }
        ["ada@1", "bo@1", "cy@1"].into_iter().for_each(|worker| _ = alone.take(take(worker)));
        let mut import = alone.ledger.export(&node(1));
        let parent = round % 9;
        import.tasks[parent].children = vec![import.tasks[parent + 3].id];
        import.tasks[parent + 3].parent = Some(import.tasks[parent].id);

        let batches = import.batches();
        assert!(batches.len() >= 4 && batches.iter().all(|batch| !codec::is_larger(batch, 400_000)));
        let [whole, batched] = [vec![import], batches].map(|entries| {
            let mut mesh = Mesh::of(2);
            if round % 2 == 0 {
                mesh.raise();
                assert!(mesh.ledger.level() > level::FIRST);
            }
            mesh.add_unrelated_tasks(round % 5);
            // Each may be repeated.
            for entry in entries.iter().flat_map(|entry| [entry, entry]) {
                mesh.send(1, Command::Import(entry.clone().into()));
            }
            let mut tasks: Vec<Task> = mesh.ledger.tasks().iter().map(|task| (**task).clone()).collect();
            // So that a failure can be read.
            tasks.iter_mut().for_each(|task| task.spec.body = task.spec.body.len().to_string());
            (
                tasks,
                Vec::from_iter(
                    mesh.ledger.grants().iter().map(|grant| (grant.claim.targets.clone(), grant.is_granted())),
                ),
            )
        });
        assert_eq!(whole.0.len(), 12 + round % 5);
        assert_eq!(whole, batched, "in round {round}");
    }
}

#[test]
fn a_node_that_leaves_in_the_middle_of_an_import_takes_only_the_tasks_that_it_had_not_entered() {
    let mut alone = Mesh::of(1);
    for title in ["entered", "left over"] {
        alone.add(Spec { title: title.into(), body: "x".repeat(65_500), ..spec("") });
    }
    let unentered = alone.ledger.export(&node(1));
    let mut mesh = Mesh::of(2);
    mesh.send(1, Command::Import(unentered.batches().remove(0).into()));

    let holdings = &HolderState { lease: HolderLease::new(TRUSTED_SHARE), releasing: Default::default() };
    let departure = Departure {
        node: node(1),
        ledger: &mesh.ledger,
        holdings,
        unentered,
        was_alone: false,
        claims_are_void: false,
    };
    let carryover = departure.carryover(None);
    assert_eq!(carryover.dropped, ["task 1 (entered)"]);
    assert_eq!(Vec::from_iter(carryover.import.tasks.iter().map(|task| &task.spec.title)), ["left over"]);
}

impl Mesh {
    /// With keys that no other ledger's tasks have.
    fn add_unrelated_tasks(&mut self, count: usize) {
        for key in 0..count as u64 {
            let task = Task::new(9_000 + key, "repo".into(), spec(""), mesh_core::task::Stage::Ready);
            self.send(1, Command::AddTask { by: owner("author@1").session, task: task.into() });
        }
    }
}
