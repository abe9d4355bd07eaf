//! Holds, parents and imports.

use std::time::Duration;

use mesh_core::ledger::{Command, Denial, HoldChange, ImportedTask, Outcome, TakeRequest, TaskChange, TaskDenial};
use mesh_core::limits;
use mesh_core::task::{Phase, ProgressReport, Spec, Stage, Status, Task, TaskId, Usage, source_under};
use mesh_core::time::WallTime;

use crate::mesh::*;
use crate::tasks::{close, spec, take};

const NOW: WallTime = WallTime(1_000_000);
const LATER: WallTime = WallTime(2_000_000);

fn raised(nodes: u8) -> Mesh {
    let mut mesh = Mesh::of(nodes);
    mesh.raise();
    mesh
}

fn denied(denial: TaskDenial) -> Outcome {
    Outcome::Denied(denial.into())
}

fn done(commit: &str) -> TaskChange {
    TaskChange::Close { commit: Some(commit.into()), why: String::new() }
}

fn fail(keeps_work: bool) -> HoldChange {
    HoldChange::Fail { why: "no luck".into(), keeps_work }
}

fn question(keeps_work: bool) -> HoldChange {
    HoldChange::Ask { question: "which?".into(), keeps_work }
}

fn answer() -> HoldChange {
    HoldChange::Answer { text: "that".into() }
}

fn item(source: &str, parent: Option<usize>, after: &[usize]) -> ImportedTask {
    thread_local!(static KEYS: std::cell::Cell<u64> = const { std::cell::Cell::new(1 << 32) });
    let task = Task::new(KEYS.replace(KEYS.get() + 1), "repo".into(), spec(""), Stage::Ready);
    ImportedTask { task: Task { source: source.into(), ..task }, parent, after: after.into() }
}

fn imported(added: &[TaskId], unchanged: &[TaskId]) -> Outcome {
    Outcome::TasksAdded { added: added.into(), unchanged: unchanged.into() }
}

impl Mesh {
    fn try_add_under(&mut self, parent: TaskId, spec: Spec) -> Outcome {
        let task = Task { parent: Some(parent), spec, ..item("", None, &[]).task };
        self.send(1, Command::AddTask { by: owner("author@1").session, task: task.into() })
    }

    fn add_under(&mut self, parent: TaskId) -> TaskId {
        let Outcome::Task(task) = self.try_add_under(parent, spec("")) else { panic!("not added") };
        task.id
    }

    fn import(&mut self, tasks: Vec<ImportedTask>) -> Outcome {
        self.send(1, Command::AddImported { by: owner("author@1").session, tasks })
    }

    fn hold(&mut self, worker: &str, id: TaskId, change: HoldChange) -> Outcome {
        self.change(worker, id, TaskChange::Hold(change))
    }

    /// Has the supervisor of node `n` take the best task, and returns the address of its worker.
    fn supervise(&mut self, n: u8) -> String {
        let id = self.take(TakeRequest { supervised: true, is_attempt: true, ..take(&format!("boss@{n}")) });
        format!("task-{}@{n}", id.unwrap())
    }

    fn report(&mut self, worker: &str, id: TaskId, report: ProgressReport) -> Outcome {
        self.change(worker, id, TaskChange::Progress(report.into()))
    }

    fn status(&self, id: TaskId) -> Status {
        self.ledger.status(self.task(id), NOW)
    }

    fn state_and_status(&self, id: TaskId) -> (&'static str, Status) {
        (self.task(id).stage.as_str(), self.status(id))
    }

    fn attempts(&self, id: TaskId) -> u32 {
        self.task(id).holder.as_ref().unwrap().attempts
    }

    fn put_after(&mut self, id: TaskId, earlier: TaskId) -> Outcome {
        let former = Box::new(self.task(id).spec.clone());
        let spec = Box::new(Spec { after: vec![earlier], ..(*former).clone() });
        self.change("author@1", id, TaskChange::Edit { former, spec })
    }
}

#[test]
fn a_failed_task_is_handed_to_nobody_until_it_is_retried_and_keeps_its_paths_only_with_its_work() {
    let mut mesh = raised(2);
    let [kept, empty, rival] = ["a", "b", "a/x"].map(|paths| mesh.add(spec(paths)));
    let workers = [mesh.supervise(1), mesh.supervise(1)];
    assert_eq!(mesh.hold("ada@2", kept, fail(true)), denied(TaskDenial::Stage(kept, Stage::Taken)));
    mesh.hold(&workers[0], kept, fail(true));
    mesh.hold(&workers[1], empty, fail(false));
    assert_eq!(
        [kept, empty, rival].map(|id| mesh.state_and_status(id)),
        [("taken", Status::Failed), ("draft", Status::Failed), ("ready", Status::Blocked)]
    );
    assert_eq!(mesh.take(take("ada@2")), None);

    for id in [kept, empty] {
        mesh.hold("ada@2", id, HoldChange::Retry);
    }
    assert_eq!((mesh.state_and_status(kept), mesh.attempts(kept)), (("taken", Status::Ready), 0));
    assert!(mesh.task(kept).is_supervised());
    assert_eq!([mesh.take(take("ada@2")), mesh.take(take("ada@2"))], [Some(empty), None]);
}

#[test]
fn a_task_that_asks_or_is_in_review_is_not_handed_out_when_its_work_is_lost() {
    for (change, status) in
        [(question(true), Status::Asking), (HoldChange::Submit { why: "#7".into() }, Status::InReview)]
    {
        let mut mesh = raised(1);
        let id = mesh.add(spec("a"));
        let worker = mesh.supervise(1);
        mesh.hold(&worker, id, change);
        mesh.lose(id, mesh.turn(id));
        assert_eq!((mesh.state_and_status(id), mesh.take(take("ada@1"))), (("draft", status), None));
    }
}

#[test]
fn a_workers_question_frees_its_slot_and_costs_no_attempt() {
    let mut mesh = raised(1);
    let id = mesh.add(spec("a"));
    let worker = mesh.supervise(1);
    assert_eq!(mesh.hold("ada@1", id, answer()), denied(TaskDenial::NoQuestion(id)));
    mesh.hold(&worker, id, question(true));
    assert_eq!((mesh.status(id), mesh.task(id).is_supervised()), (Status::Asking, true));
    mesh.hold(&worker, id, HoldChange::Park { keeps_work: true });
    assert_eq!((mesh.state_and_status(id), mesh.task(id).is_supervised()), (("taken", Status::Asking), false));

    mesh.hold("ada@1", id, answer());
    mesh.hold(&worker, id, HoldChange::Park { keeps_work: false });
    assert_eq!((mesh.state_and_status(id), mesh.attempts(id)), (("taken", Status::Ready), 0));
    let notes: Vec<_> = mesh.task(id).notes.iter().map(|note| note.text.as_str()).collect();
    assert_eq!(notes, ["question: which?", "answer: that"]);
}

#[test]
fn a_session_that_asks_is_told_the_answer_or_has_given_the_task_back() {
    let mut mesh = raised(1);
    let [kept, given_back] = ["a", "b"].map(|paths| mesh.add(spec(paths)));
    for (worker, id) in [("ada@1", kept), ("bo@1", given_back)] {
        mesh.take(take(worker));
        mesh.hold(worker, id, question(id == kept));
    }
    assert_eq!(mesh.state_and_status(given_back), ("draft", Status::Asking));
    for id in [kept, given_back] {
        mesh.hold("cy@1", id, answer());
    }
    assert_eq!([kept, given_back].map(|id| mesh.status(id)), [Status::Working, Status::Ready]);
    assert_eq!(mesh.told("ada@1"), ["task 1 (t) has an answer: that"]);
}

#[test]
fn neither_an_answer_nor_a_deferral_makes_a_draft_ready() {
    let mut mesh = raised(1);
    mesh.try_add(spec(""), Stage::Draft);
    for _ in 0..2 {
        let deferred = mesh.hold("ada@1", 1, HoldChange::Defer { until: LATER });
        assert_eq!(deferred, denied(TaskDenial::Stage(1, Stage::Draft)));
        mesh.hold("ada@1", 1, question(false));
    }
    mesh.hold("bo@1", 1, answer());
    assert_eq!(mesh.status(1), Status::Draft);
}

#[test]
fn a_deferral_takes_a_task_back_holds_its_children_and_ends_by_itself() {
    let mut mesh = raised(1);
    let [taken, parent] = ["a", ""].map(|paths| mesh.add(spec(paths)));
    let child = mesh.add_under(parent);
    mesh.take(take("ada@1"));
    for id in [taken, parent] {
        mesh.hold("bo@1", id, HoldChange::Defer { until: LATER });
    }
    assert_eq!([taken, child].map(|id| mesh.state_and_status(id)), [("ready", Status::Deferred); 2]);
    assert_eq!(mesh.take(take("cy@1")), None);

    let mut take_later = |worker| {
        let mut request = take(worker);
        request.ask.claim.since = LATER;
        mesh.take(request)
    };
    assert_eq!(["cy@1", "di@1", "ed@1"].map(&mut take_later), [Some(taken), Some(child), None]);
}

#[test]
fn only_the_holder_sets_the_phase_and_usage_that_is_sent_twice_counts_once() {
    let mut mesh = raised(1);
    let id = mesh.add(spec(""));
    let worker = mesh.supervise(1);
    let phase = |phase| ProgressReport { phase: Some(phase), ..ProgressReport::default() };
    let paused = Phase::Paused { until: Some(LATER), why: "limit".into() };
    for (next, status) in
        [(paused, Status::Paused), (Phase::Reviewing, Status::Reviewing), (Phase::Landing, Status::Landing)]
    {
        mesh.report(&worker, id, phase(next));
        mesh.report("ada@1", id, phase(Phase::Working));
        assert_eq!(mesh.status(id), status);
    }

    mesh.change(&worker, id, done("c1"));
    for at in (1..=100).flat_map(|at| [at, at]) {
        let usage = Usage { at: WallTime(at), cost_micros: Some(10_000), ..Usage::default() };
        mesh.report(&worker, id, ProgressReport { usage: Some(usage), ..ProgressReport::default() });
    }
    let cost_since = |at| mesh.task(id).progress.usage_since(WallTime(at)).cost_usd();
    assert_eq!([0, 91, 101].map(cost_since), [Some(1.0), Some(0.1), None]);
}

#[test]
fn a_parent_is_never_handed_out_and_closes_with_its_last_child_and_that_childs_commit() {
    let mut mesh = raised(1);
    let top = mesh.add(spec(""));
    let middle = mesh.add_under(top);
    let leaves = [mesh.add_under(middle), mesh.add_under(middle), mesh.add_under(top)];
    let later = mesh.add(Spec { after: vec![top], ..spec("") });
    assert_eq!(Vec::from_iter(std::iter::from_fn(|| mesh.take(take("ada@1")))), leaves);

    mesh.change("ada@1", leaves[2], done("c1"));
    mesh.change("ada@1", leaves[0], done("c2"));
    assert_eq!([top, middle, later].map(|id| mesh.status(id)), [Status::Blocked; 3]);
    mesh.change("ada@1", leaves[1], close());
    let closed = Stage::Closed { commit: Some("c2".into()) };
    assert_eq!([top, middle].map(|id| &mesh.task(id).stage), [&closed; 2]);
    assert_eq!(mesh.status(later), Status::Ready);
    assert_eq!(mesh.try_add_under(top, spec("")), denied(TaskDenial::Stage(top, closed)));
}

#[test]
fn a_parent_that_is_held_closes_only_once_it_is_given_back() {
    let mut mesh = raised(1);
    let parent = mesh.add(spec(""));
    mesh.take(take("planner@1"));
    let child = mesh.add_under(parent);
    mesh.change("ada@1", child, close());
    assert_eq!(mesh.status(parent), Status::Working);
    mesh.change("planner@1", parent, TaskChange::Drop { why: String::new(), to_draft: false });
    assert_eq!(mesh.status(parent), Status::Closed);
}

#[test]
fn children_wait_for_what_their_parents_wait_for_and_no_cycle_passes_through_a_family() {
    let mut mesh = raised(1);
    let first = mesh.add(spec(""));
    let parent = mesh.add(Spec { after: vec![first], ..spec("") });
    let child = mesh.add_under(parent);
    assert_eq!(mesh.status(child), Status::Blocked);

    for (id, earlier) in [(child, parent), (parent, child), (first, child), (first, parent)] {
        assert_eq!(mesh.put_after(id, earlier), denied(TaskDenial::Cycle(id, earlier)));
    }
    let after_its_parent = mesh.try_add_under(parent, Spec { after: vec![parent], ..spec("") });
    assert_eq!(after_its_parent, denied(TaskDenial::Cycle(4, parent)));
    assert_eq!(mesh.try_add(Spec { after: vec![4], ..spec("") }, Stage::Ready), denied(TaskDenial::NoSuchTask(4)));
    assert_eq!(mesh.task(parent).children, [child]);

    mesh.change("ada@1", first, close());
    assert_eq!(mesh.status(child), Status::Ready);
}

#[test]
fn a_family_is_bounded_in_depth_and_in_width() {
    let mut mesh = raised(1);
    let top = mesh.add(spec(""));
    let deepest = (0..limits::TASK_DEPTH).fold(top, |parent, _| mesh.add_under(parent));
    assert_eq!(mesh.try_add_under(deepest, spec("")), denied(TaskDenial::TooDeep(deepest)));

    let children = (0..limits::CHILDREN_PER_TASK).map(|n| item(&n.to_string(), Some(0), &[]));
    mesh.import([item("parent", None, &[])].into_iter().chain(children).collect());
    assert_eq!(mesh.try_add_under(deepest + 1, spec("")), denied(TaskDenial::TooManyChildren(deepest + 1)));
}

#[test]
fn an_import_adds_all_or_nothing_and_a_repeat_adds_only_what_is_new() {
    let mut mesh = raised(1);
    let cycle = vec![item("a", None, &[]), item("b", None, &[2]), item("c", None, &[1])];
    assert_eq!(ImportedTask::check_links(&cycle), Err(TaskDenial::Cycle(2, 3)));
    assert_eq!(mesh.import(cycle), denied(TaskDenial::Cycle(2, 3)));

    let first = vec![item("a", Some(1), &[2]), item("b", None, &[]), item("c", None, &[])];
    assert_eq!(mesh.import(first), imported(&[1, 2, 3], &[]));
    assert_eq!((mesh.task(1).parent, &mesh.task(1).spec.after, &mesh.task(2).children), (Some(2), &vec![3], &vec![1]));

    mesh.change("ada@1", 3, close());
    let second = vec![item("d", Some(2), &[1]), item("c", None, &[]), item("b", None, &[]), item("e", Some(1), &[])];
    assert_eq!(mesh.import(second), imported(&[4, 5], &[3, 2]));
    assert_eq!((&mesh.task(2).children, mesh.task(5).parent), (&vec![1, 4], None));

    let mut elsewhere = item("a", None, &[]);
    elsewhere.task.repo = "other".into();
    assert_eq!(mesh.import(vec![elsewhere]), imported(&[6], &[]));
}

#[test]
fn a_forgotten_task_is_not_imported_again_and_a_report_knows_of_the_loss() {
    let mut mesh = raised(1);
    mesh.import((1..=2_001).map(|n| item(&n.to_string(), None, &[])).collect());
    // The first steps of a scenario each copy the whole ledger.
    while mesh.ledger.applied() < 100 {
        let renewal = mesh.request(1, Command::Renew);
        mesh.commit(&renewal);
    }
    for id in 1..=2_001 {
        assert!(!mesh.ledger.tasks().may_have_forgotten_since(WallTime(0)));
        mesh.change("ada@1", id, close());
    }
    assert_eq!([WallTime(0), NOW].map(|from| mesh.ledger.tasks().may_have_forgotten_since(from)), [true, false]);

    mesh.ledger = mesh_core::codec::decode(&mesh_core::codec::encode(&mesh.ledger)).unwrap();
    assert!(mesh.ledger.tasks().get(1).is_none());
    assert_eq!(mesh.import(vec![item("1", None, &[])]), imported(&[], &[1]));
}

#[test]
fn a_join_renumbers_a_family_with_its_sources() {
    let mut alone = raised(1);
    alone.import(vec![item("parent", None, &[]), item(&source_under(Some(1), "child"), Some(0), &[])]);
    let mut mesh = raised(1);
    mesh.add(spec(""));
    for _ in 0..2 {
        mesh.send(1, Command::Import(alone.ledger.export(&node(1)).into()));
    }
    assert_eq!((&mesh.task(2).children, mesh.task(3).parent), (&vec![3], Some(2)));
    assert_eq!(mesh.import(vec![item(&source_under(Some(2), "child"), None, &[])]), imported(&[], &[3]));

    alone.add_under(1);
    mesh.send(1, Command::Import(alone.ledger.export(&node(1)).into()));
    assert_eq!((&mesh.task(2).children, mesh.task(4).parent), (&vec![3, 4], Some(2)));
}

#[test]
fn a_parent_closes_when_two_copies_have_each_closed_one_of_its_children() {
    let mut ours = raised(1);
    ours.import(vec![item("parent", None, &[]), item("a", Some(0), &[]), item("b", Some(0), &[])]);
    let mut theirs = ours.clone();
    ours.change("ada@1", 2, done("c1"));
    theirs.change("ada@1", 3, done("c2"));
    ours.send(1, Command::Import(theirs.ledger.export(&node(1)).into()));
    assert_eq!(ours.status(1), Status::Done);
}

#[test]
fn a_mesh_at_level_1_records_a_failure_as_before_and_refuses_the_rest() {
    let by = owner("task-1@1").session;
    let change = |change| Command::ChangeTask { by: by.clone(), id: 1, change };
    let child = Task { parent: Some(1), ..item("", None, &[]).task };
    let holds = [question(true), answer(), HoldChange::Retry, HoldChange::Defer { until: LATER }];
    let others = [
        change(TaskChange::Progress(Box::default())),
        change(TaskChange::Reclaim { turn: 1 }),
        Command::AddTask { by: by.clone(), task: child.into() },
        Command::AddImported { by: by.clone(), tasks: vec![item("a", None, &[])] },
    ];
    for command in holds.map(TaskChange::Hold).map(change).into_iter().chain(others) {
        assert_eq!(command.for_level(1), Err(Denial::NeedsLevel(2)));
    }

    for (keeps_work, expected) in [(true, ("taken", Status::Failed)), (false, ("draft", Status::Draft))] {
        let mut mesh = Mesh::of(1);
        mesh.add(spec("a"));
        mesh.supervise(1);
        mesh.send(1, change(TaskChange::Hold(fail(keeps_work))).for_level(1).unwrap());
        assert_eq!(mesh.state_and_status(1), expected);
        assert!(mesh.task(1).progress.is_empty(), "an older replica would drop it");
    }
}

#[test]
fn a_task_is_reclaimed_only_when_its_work_is_pushed_and_its_claim_has_lapsed() {
    for (is_pushed, has_lapsed, is_same_turn) in
        [(false, true, true), (true, false, true), (true, true, false), (true, true, true)]
    {
        let mut mesh = raised(2);
        let id = mesh.add(spec("a"));
        let worker = mesh.supervise(2);
        let pushed_to = is_pushed.then(|| "task/1".to_owned());
        mesh.report(&worker, id, ProgressReport { pushed_to: pushed_to.clone(), ..ProgressReport::default() });
        if has_lapsed {
            mesh.lapse(2);
        }
        let turn = mesh.turn(id) - u64::from(!is_same_turn);
        mesh.send(1, Command::ChangeTask { by: owner(&worker).session, id, change: TaskChange::Reclaim { turn } });

        assert_eq!(mesh.take(take("ada@1")).is_some(), is_pushed && has_lapsed && is_same_turn);
        assert_eq!(mesh.task(id).progress.pushed_to, pushed_to);
    }
}

#[test]
fn the_outcomes_name_what_each_blocked_task_waits_behind_and_whose_cost_is_unknown() {
    let mut mesh = raised(1);
    let [failed, landed] = ["a", "b"].map(|paths| mesh.add(spec(paths)));
    let usages = [(None, Duration::ZERO), (Some(250_000), Duration::from_secs(60))];
    for (id, (cost_micros, limited)) in [failed, landed].into_iter().zip(usages) {
        let worker = mesh.supervise(1);
        let usage = Usage { at: NOW, cost_micros, limited, ..Usage::default() };
        mesh.report(&worker, id, ProgressReport { usage: Some(usage), ..ProgressReport::default() });
        mesh.change(&worker, id, if id == failed { TaskChange::Hold(fail(true)) } else { done("c1") });
    }
    let overlapping = mesh.add(spec("a/x"));
    let parent = mesh.add(Spec { after: vec![overlapping], ..spec("") });
    let child = mesh.add_under(parent);
    let free = mesh.add(spec(""));
    mesh.add(Spec { after: vec![free], ..spec("") });
    mesh.try_add(spec(""), Stage::Draft);
    let behind_draft = mesh.add(Spec { after: vec![8], ..spec("") });

    let ids = |tasks: &[&Task]| tasks.iter().map(|task| task.id).collect::<Vec<_>>();
    let outcomes = mesh.ledger.outcomes(Some("repo"), WallTime(0), NOW);
    let blocked: Vec<_> = outcomes.blocked.iter().map(|(cause, tasks)| (*cause, ids(tasks))).collect();
    assert_eq!(blocked, [(failed, vec![overlapping, parent, child]), (8, vec![behind_draft])]);
    assert_eq!((ids(&outcomes.landed), ids(&outcomes.failed), outcomes.under_way), (vec![landed], vec![failed], 2));
    assert_eq!(
        (outcomes.usage.cost_usd(), outcomes.usage.limited.as_secs(), outcomes.without_cost),
        (Some(0.25), 60, 1)
    );

    let later = mesh.ledger.outcomes(None, LATER, LATER);
    assert_eq!((ids(&later.landed), ids(&later.failed), later.usage.cost_usd()), (vec![], vec![failed], None));
}

#[test]
fn an_open_question_outlasts_the_last_child_a_second_question_and_a_deferral() {
    let mut mesh = raised(1);
    let parent = mesh.add(spec(""));
    let child = mesh.add_under(parent);
    for question in ["first?", "second?"] {
        mesh.hold("ada@1", parent, HoldChange::Ask { question: question.into(), keeps_work: false });
    }
    mesh.change("ada@1", child, TaskChange::Close { commit: None, why: String::new() });

    let deferred = mesh.hold("ada@1", parent, HoldChange::Defer { until: LATER });
    assert_eq!(deferred, denied(TaskDenial::WaitsForPerson(parent)));
    assert_eq!(mesh.task(parent).progress.question(), Some("first?\nsecond?"));
}
