use std::time::Duration;

use mesh_core::ids::RequestId;
use mesh_core::ledger::{
    Command, Denial, GIVEN_UP, GrantState, HoldChange, Obstacle, Outcome, TakeRequest, TaskChange, TaskDenial,
};
use mesh_core::target::{NoCheckout, Target, any_overlap};
use mesh_core::task::{self, FRESH_FOR, HolderEvidence, Priority, ProgressReport, Sighting, Spec, Stage, Task, TaskId};
use mesh_core::time::WallTime;
use proptest::prelude::*;

use crate::mesh::*;

pub fn spec(paths: &str) -> Spec {
    let paths = Target::parse_all(&paths.split_whitespace().collect::<Vec<_>>(), &NoCheckout).unwrap();
    Spec { title: "t".into(), paths, ..Spec::default() }
}

pub fn take(worker: &str) -> TakeRequest {
    let (announced, orphans) = Default::default();
    TakeRequest {
        ask: ask(worker, "#any"),
        id: None,
        announced,
        orphans,
        in_worktree: false,
        supervised: false,
        is_attempt: false,
    }
}

pub fn close() -> TaskChange {
    TaskChange::Close { commit: None, why: String::new() }
}

impl Mesh {
    pub fn try_add(&mut self, spec: Spec, stage: Stage) -> Outcome {
        let task =
            Task::new(self.ledger.applied() + u64::from(self.ledger.mesh().epoch) * 1_000, "repo".into(), spec, stage);
        self.send(1, Command::AddTask { by: owner("author@1").session, task: task.into() })
    }

    pub fn add(&mut self, spec: Spec) -> TaskId {
        let Outcome::Task(task) = self.try_add(spec, Stage::Ready) else { panic!("not added") };
        task.id
    }

    pub fn take(&mut self, take: TakeRequest) -> Option<TaskId> {
        match self.send(take.ask.claim.owner.session.node.0[0], Command::TakeTask(take.into())) {
            Outcome::Taken { task, .. } => Some(task.id),
            Outcome::NoTask => None,
            other => panic!("{other:?}"),
        }
    }

    /// Every node then confirms that what was revoked has stopped.
    pub fn change(&mut self, worker: &str, id: TaskId, change: TaskChange) -> Outcome {
        let by = owner(worker).session;
        let outcome = self.send(by.node.0[0], Command::ChangeTask { by, id, change });
        let revoked = self.ledger.grants().iter().filter(|grant| matches!(grant.standing, GrantState::Revoking(_)));
        for grant in revoked.cloned().collect::<Vec<_>>() {
            self.send(grant.node().0[0], Command::Stopped { claims: vec![grant.id().clone()] });
        }
        outcome
    }

    pub fn task(&self, id: TaskId) -> &Task {
        self.ledger.tasks().get(id).unwrap()
    }

    pub fn lose(&mut self, id: TaskId, turn: u64) {
        self.change("anyone@1", id, TaskChange::Sight { turn, sighting: Sighting::Lost, worktree: None });
    }

    pub fn turn(&self, id: TaskId) -> u64 {
        self.task(id).holder.as_ref().unwrap().turn
    }
}

#[test]
fn stranded_work_goes_first_then_priority_then_age_and_announced_paths_last() {
    let mut mesh = Mesh::of(1);
    let stranded = mesh.add(Spec { priority: Priority::Low, ..spec("s") });
    mesh.take(take("gone@1"));
    mesh.lose(stranded, mesh.turn(stranded));
    mesh.try_add(Spec { priority: Priority::High, ..spec("draft") }, Stage::Draft);
    let [announced, low, older, newer, high] =
        [Priority::High, Priority::Low, Priority::Medium, Priority::Medium, Priority::High]
            .map(|priority| mesh.add(Spec { priority, ..spec("") }));
    let order: Vec<_> =
        std::iter::from_fn(|| mesh.take(TakeRequest { announced: vec![announced], ..take("ada@1") })).collect();
    assert_eq!(order, [stranded, high, older, newer, low, announced]);
}

#[test]
fn a_task_waits_for_its_dependencies_for_taken_tasks_and_for_exclusive_claims() {
    let mut mesh = Mesh::of(2);
    let first = mesh.add(spec("src/a"));
    let [later, overlapping, claimed] =
        [Spec { after: vec![first], ..spec("") }, spec("src"), spec("docs")].map(|spec| mesh.add(spec));
    let held = mesh.granted(ask("bo@2", "docs/a.md"));
    assert_eq!([mesh.take(take("ada@1")), mesh.take(take("ada@1"))], [Some(first), None]);
    let obstacle = |id| mesh.ledger.obstacle(mesh.task(id), &take("ada@1"));
    assert_eq!([obstacle(later), obstacle(overlapping)], [Some(Obstacle::After(first)), Some(Obstacle::Task(first))]);
    assert!(matches!(obstacle(claimed), Some(Obstacle::Claim(grant)) if *grant.id() == held));
    mesh.change("ada@1", first, close());
    assert_eq!([mesh.take(take("cy@2")), mesh.take(take("di@1"))], [Some(later), Some(overlapping)]);
}

#[test]
fn a_taken_tasks_paths_block_whatever_becomes_of_its_claim_and_then_go_to_the_queue() {
    for lapses in [false, true] {
        let mut mesh = Mesh::of(2);
        let id = mesh.add(spec("src"));
        mesh.take(take("ada@2"));
        let claim = mesh.task(id).holder.clone().unwrap().claim;
        assert!(mesh.grant(&claim).claim.scope);
        if lapses {
            mesh.lapse(2)
        } else {
            mesh.release(&claim)
        }
        assert_eq!(
            mesh.refused(mesh_core::ledger::GrantRequest { take_over: true, ..ask("bo@1", "src/a.rs") }),
            [claim]
        );
        let waiter = mesh.queued(ask("bo@1", "src/a.rs"));
        assert_eq!(mesh.take(TakeRequest { id: Some(id), ..take("ada@2") }), Some(id), "its holder passes the queue");
        assert_eq!(mesh.standing(&waiter), "waiting");
        mesh.change("bo@1", id, TaskChange::Drop { why: "mine".into(), to_draft: false });
        assert_eq!(mesh.standing(&waiter), "granted");
        assert!(mesh.told("ada@2").iter().any(|text| text.contains("was dropped: mine (by bo@n1)")));
    }
}

#[test]
fn a_report_from_before_a_task_was_resumed_does_not_lose_it() {
    let mut mesh = Mesh::of(1);
    let id = mesh.add(spec("src"));
    mesh.take(take("ada@1"));
    let earlier = mesh.turn(id);
    mesh.take(TakeRequest { id: Some(id), ..take("ada@1") });
    mesh.lose(id, earlier);
    assert_eq!((mesh.task(id).is_lost(), mesh.take(take("bo@1"))), (false, None));
}

#[test]
fn a_task_whose_taker_gave_up_is_ready_again() {
    let mut mesh = Mesh::of(1);
    let id = mesh.add(spec("src"));
    mesh.take(take("ada@1"));
    let Command::Release { claims, .. } = mesh.release_of(&mesh.task(id).holder.clone().unwrap().claim) else {
        unreachable!()
    };
    mesh.send(1, Command::Release { claims, why: GIVEN_UP.into() });
    assert_eq!(mesh.take(take("bo@1")), Some(id));
}

#[test]
fn at_any_level_only_abandoning_a_claim_undoes_a_take_and_no_reason_does() {
    // The last is proposed before a raise and committed after it.
    for (proposed_at, committed_at) in [(1, 1), (2, 2), (1, 2)] {
        for abandons in [true, false] {
            let mut mesh = Mesh::of(1);
            let id = mesh.add(spec("src"));
            mesh.take(take("ada@1"));
            if committed_at == 2 {
                mesh.raise();
            }
            let claims = vec![(mesh.task(id).holder.clone().unwrap().claim, RequestId { boot: 2, seq: 0 })];
            let command =
                if abandons { Command::Abandon { claims } } else { Command::Release { claims, why: GIVEN_UP.into() } };
            let request = mesh.request(1, command.for_level(proposed_at).unwrap());
            mesh.commit(&request);

            assert!(mesh.ledger.grants().is_empty());
            assert_eq!(mesh.task(id).stage, if abandons { Stage::Ready } else { Stage::Taken });
        }
    }
}

#[test]
fn another_copy_of_a_task_adds_its_notes_and_its_closing_from_level_2_and_is_named_below_that() {
    let mut ours = Mesh::of(2);
    let id = ours.add(spec("src"));
    let mut theirs = ours.clone();
    theirs.change("bo@2", id, TaskChange::Close { commit: Some("abc".into()), why: "landed".into() });
    ours.take(take("ada@1"));
    ours.change("ada@1", id, TaskChange::Note("begun".into()));
    let carry = theirs.ledger.salvage(&node(2));

    ours.send(2, Command::Import(carry.clone().into()));
    assert_eq!(ours.ledger.lacks(&carry.tasks), ["1 note of task 1 (t)", "the closing of task 1 (t)"]);

    ours.raise();
    for _again in 0..2 {
        ours.send(2, Command::Import(carry.clone().into()));
        assert_eq!(ours.task(id).stage, Stage::Closed { commit: Some("abc".into()) });
        assert_eq!(Vec::from_iter(ours.task(id).notes.iter().map(|note| &note.text)), ["landed", "begun"]);
    }
    assert!(ours.ledger.lacks(&carry.tasks).is_empty());
    assert!(!ours.ledger.grants().iter().any(|grant| grant.is_granted()), "its holder was not stopped");
}

#[test]
fn a_declined_task_goes_only_to_others_unless_it_is_asked_for() {
    let mut mesh = Mesh::of(1);
    let id = mesh.add(spec(""));
    mesh.take(take("ada@1"));
    mesh.change("ada@1", id, TaskChange::Decline { why: String::new() });
    assert_eq!(mesh.take(take("ada@1")), None);
    assert_eq!(mesh.ledger.best_task(&take("bo@1")).map(|task| task.id), Some(id));
    assert_eq!(mesh.take(TakeRequest { id: Some(id), ..take("ada@1") }), Some(id));
}

#[test]
fn dependencies_must_exist_and_form_no_cycle() {
    let mut mesh = Mesh::of(1);
    let denied = |denial| Outcome::Denied(Denial::Task(denial));
    assert_eq!(mesh.try_add(Spec { after: vec![1], ..spec("") }, Stage::Ready), denied(TaskDenial::NoSuchTask(1)));
    for after in [vec![], vec![1], vec![2]] {
        mesh.add(Spec { after, ..spec("") });
    }
    for other in [1, 3] {
        let edit = TaskChange::Edit { former: spec("").into(), spec: Spec { after: vec![other], ..spec("") }.into() };
        assert_eq!(mesh.change("ada@1", 1, edit), denied(TaskDenial::Cycle(1, other)));
    }
}

#[test]
fn the_tasks_of_a_removed_or_shut_out_node_are_lost_and_the_rest_are_kept() {
    let mut mesh = Mesh::of(3);
    for n in 1..=3 {
        mesh.add(spec(&format!("p{n}")));
        mesh.take(take(&format!("ada@{n}")));
    }
    mesh.send(1, Command::Remove { node: node(3), why: String::new() });
    assert_eq!([1, 2, 3].map(|id| mesh.task(id).is_lost()), [false, false, true]);
    assert_eq!(mesh.take(take("bo@1")), None, "its claim blocks until its lease has run out");
    let recovered = Mesh::from(mesh.ledger.recovered(1, node(1), profile(1), Duration::ZERO, WallTime(0)));
    assert_eq!([1, 2, 3].map(|id| recovered.task(id).is_lost()), [false, true, true]);
}

#[test]
fn a_joining_nodes_tasks_are_renumbered_once_with_their_dependencies_and_claims() {
    let mut alone = Mesh::from(Mesh::of(1).ledger.recovered(1, node(1), profile(1), Duration::ZERO, WallTime(0)));
    let mut mesh = Mesh::of(1);
    for paths in ["src", "docs"] {
        alone.add(spec(paths));
        alone.take(take("ada@1"));
    }
    alone.add(Spec { after: vec![2], ..spec("") });
    mesh.add(spec("src/a.rs"));
    mesh.take(take("bo@1"));
    for _ in 0..2 {
        mesh.send(1, Command::Import(alone.ledger.export(&node(1)).into()));
    }
    let tasks: Vec<_> =
        mesh.ledger.tasks().iter().map(|task| (task.id, task.stage.as_str(), task.spec.after.clone())).collect();
    assert_eq!(tasks, [(1, "taken", vec![]), (2, "draft", vec![]), (3, "taken", vec![]), (4, "ready", vec![3])]);
    assert_eq!(mesh.grant(&mesh.task(3).holder.clone().unwrap().claim).claim.targets, mesh.task(3).targets());
}

#[test]
fn a_task_is_lost_only_when_nothing_is_left_of_it() {
    let (young, old) = (FRESH_FOR / 2, FRESH_FOR);
    let cases = [
        (Some(true), old, true, Ok(false), Sighting::Session),
        (Some(false), old, true, Ok(true), Sighting::Worktree { session_died: true }),
        (None, old, true, Ok(true), Sighting::Worktree { session_died: false }),
        (Some(false), old, true, Err("gone".to_owned()), Sighting::Unreadable("gone".into())),
        (Some(false), young, false, Ok(false), Sighting::Fresh),
        (Some(false), young, true, Ok(false), Sighting::Lost),
        (Some(false), old, false, Ok(false), Sighting::Lost),
        (None, old, false, Ok(false), Sighting::Lost),
    ];
    for (is_alive, age, had_worktree, work_remains, expected) in cases {
        assert_eq!(
            Sighting::from(HolderEvidence { is_alive, held_for: age, silent_for: age, had_worktree, work_remains }),
            expected
        );
    }
    let is_active = HolderEvidence {
        is_alive: None,
        held_for: old,
        silent_for: young,
        had_worktree: false,
        work_remains: Ok(false),
    };
    assert_eq!(Sighting::from(is_active), Sighting::Session);
}

#[test]
fn a_tasks_branch_is_known_by_its_name() {
    assert_eq!(task::branch_for(12, "Fix `--for`: $(x) é"), "task/12-fix-for-x");
    assert_eq!(
        ["task/12-fix", "ada/Task-12", "task/120", "12/task"].map(|name| task::is_branch_of(12, name)),
        [true, true, false, false]
    );
}

fn changes_by_supervisor(turn: u64) -> Vec<TaskChange> {
    let pushes = ProgressReport { pushed_to: Some("task/1".into()), ..ProgressReport::default() };
    let fail = |keeps_work| TaskChange::Hold(HoldChange::Fail { why: "why".into(), keeps_work });
    let park = TaskChange::Hold(HoldChange::Park { keeps_work: false });
    vec![fail(true), TaskChange::Progress(pushes.into()), TaskChange::Reclaim { turn }, fail(false), park]
}

fn changes_by_person() -> Vec<HoldChange> {
    let ask = HoldChange::Ask { question: "which?".into(), keeps_work: true };
    vec![ask, HoldChange::Answer { text: "that".into() }, HoldChange::Retry, HoldChange::Defer { until: WallTime(0) }]
}

proptest! {
    #![proptest_config(crate::seeded(96))]

    #[test]
    fn no_two_held_tasks_overlap_and_no_rival_holds_their_paths(steps in prop::collection::vec((0..14_u8, 1..8_u64, 0..4_usize), 1..80)) {
        let (mut mesh, paths) = (Mesh::of(2), ["a", "a/x", "b", "*/x"]);
        for (action, id, n) in steps {
            let worker = ["p@1", "q@1", "r@2", "s@2"][n];
            let holder = mesh.ledger.tasks().get(id).and_then(|task| task.holder.clone());
            match (action, holder) {
                (0 | 1, _) => drop(mesh.add(spec(paths[id as usize % 4]))),
                (2, _) => drop(mesh.take(take(worker))),
                (3, _) => drop(mesh.take(TakeRequest { id: Some(id), ..take(worker) })),
                (4, _) => drop(mesh.claim(mesh_core::ledger::GrantRequest { wait: true, ..ask(worker, paths[id as usize % 4]) })),
                (5, Some(holder)) => mesh.lose(id, holder.turn),
                (6, Some(holder)) if mesh.standing(&holder.claim) != "gone" => mesh.release(&holder.claim),
                (7, _) if mesh.ledger.leases().any(|lease| lease.0 == node(2)) => mesh.lapse(2),
                (8, _) => drop(mesh.take(TakeRequest { supervised: true, ..take(worker) })),
                (9 | 10, Some(holder)) => {
                    let by = holder.owner.session;
                    let change = changes_by_supervisor(holder.turn).swap_remove(n + usize::from(action) - 9);
                    mesh.send(by.node.0[0], Command::ChangeTask { by, id, change });
                }
                (11 | 12, _) => drop(mesh.change(worker, id, TaskChange::Hold(changes_by_person().swap_remove(n)))),
                _ => drop(mesh.change(worker, id, TaskChange::Drop { why: String::new(), to_draft: false })),
            }
            for task in mesh.ledger.tasks().held() {
                let others = mesh.ledger.tasks().held().filter(|other| other.id != task.id);
                prop_assert!(!others.into_iter().any(|other| any_overlap(&other.spec.paths, &task.spec.paths)));
                let holder = &task.held_by().unwrap().owner;
                let mut granted = mesh.ledger.grants().overlapping(&task.targets()).filter(|grant| grant.is_granted());
                prop_assert!(granted.all(|grant| grant.claim.owner.is_same_worker(holder)));
            }
        }
    }
}

#[test]
fn a_task_keeps_where_the_base_stood_for_its_first_holder() {
    let start = |commit: &str| TaskChange::Start { from: vec![commit.to_owned()] };
    let mut mesh = Mesh::of(1);
    let (id, resumed) = (mesh.add(spec("a")), mesh.add(spec("b")));
    mesh.change("ada@1", id, start("before the take"));
    mesh.take(take("ada@1"));
    mesh.change("ada@1", id, start("first"));
    mesh.change("ada@1", id, TaskChange::Drop { why: String::new(), to_draft: false });
    mesh.take(take("bo@1"));
    mesh.change("bo@1", id, start("second"));
    assert_eq!(mesh.task(id).started_from, ["first"]);

    // Its work may have landed between the two takes.
    mesh.take(TakeRequest { id: Some(resumed), ..take("cy@1") });
    mesh.take(TakeRequest { id: Some(resumed), ..take("cy@1") });
    mesh.change("cy@1", resumed, start("late"));
    assert_eq!(mesh.task(resumed).started_from, [""; 0]);
}
