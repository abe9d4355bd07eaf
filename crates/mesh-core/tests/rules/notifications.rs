//! What node 1 tells a person, and when its machine stays awake.

use std::time::Duration;

use mesh_core::bulletin::{Notice, Record};
use mesh_core::codec;
use mesh_core::event::Event;
use mesh_core::ids::Process;
use mesh_core::ledger::{Command, GrantState, HoldChange, Outcome, TakeRequest, TaskChange};
use mesh_core::notification::{AT_REST_FOR, AWAY_FOR, Kind, Lookout, Memory, Notification, UNATTENDED_FOR};
use mesh_core::supervisor::{Supervisor, SupervisorState};
use mesh_core::task::{Phase, ProgressReport, Spec, Stage, Task, TaskId};
use mesh_core::time::WallTime;
use mesh_core::watchdog::STALL_UNMENDED;

use crate::mesh::{ask, node, owner, run};
use crate::viewpoint::Viewpoint;

const HOUR: Duration = Duration::from_secs(3_600);
const NOTHING: [Kind; 0] = [];

/// A mesh of two, whose supervisor runs on node 2.
struct Night {
    view: Viewpoint,
    lookout: Lookout,
}

impl Night {
    fn unwatched() -> Self {
        let mut view = Viewpoint::of(2);
        view.mesh.raise();
        Self { view, lookout: Lookout::new(Memory::default()) }
    }

    fn new() -> Self {
        let mut night = Self::unwatched();
        assert_eq!(night.kinds(), NOTHING);
        night
    }

    /// The ledger's clock counts requests.
    fn wall_time(&self) -> WallTime {
        WallTime(self.view.mesh.seq)
    }

    fn news(&mut self) -> Vec<Notification> {
        let now = self.wall_time();
        self.view.look(|board| self.lookout.look(board, now))
    }

    fn kinds(&mut self) -> Vec<Kind> {
        self.news().iter().map(|notification| notification.kind).collect()
    }

    /// What is told now, and after `span`.
    fn kinds_within(&mut self, span: Duration) -> Vec<Kind> {
        let mut kinds = self.kinds();
        self.view.now = self.view.now + span;
        kinds.extend(self.kinds());
        kinds
    }

    fn restart(&mut self) {
        self.lookout = Lookout::new(codec::decode(&codec::encode(self.lookout.memory())).unwrap());
    }

    fn add(&mut self, after: &[TaskId]) -> TaskId {
        let spec = Spec { title: "Parse".into(), after: after.to_vec(), ..Spec::default() };
        let task = Task::new(self.view.mesh.seq, "repo".into(), spec, Stage::Ready);
        let added = self.view.mesh.send(1, Command::AddTask { by: owner("ada@1").session, task: task.into() });
        let Outcome::Task(task) = added else { panic!("{added:?}") };
        task.id
    }

    fn take_on(&mut self, node: u8) -> TaskId {
        let take = TakeRequest {
            ask: ask(&format!("supervisor@{node}"), "#any"),
            id: None,
            announced: Vec::new(),
            orphans: Vec::new(),
            in_worktree: false,
            supervised: true,
            is_attempt: true,
        };
        let taken = self.view.mesh.send(node, Command::TakeTask(take.into()));
        let Outcome::Taken { task, .. } = taken else { panic!("{taken:?}") };
        task.id
    }

    /// As its worker on node 2.
    fn change(&mut self, id: TaskId, change: TaskChange) {
        let mesh = &mut self.view.mesh;
        let changed = mesh.send(2, Command::ChangeTask { by: owner(&format!("task-{id}@2")).session, id, change });
        assert!(matches!(changed, Outcome::Task(_)), "{changed:?}");
        let revoked = mesh.ledger.grants().iter().filter(|grant| matches!(grant.standing, GrantState::Revoking(_)));
        let claims = revoked.map(|grant| grant.id().clone()).collect();
        mesh.send(2, Command::Stopped { claims });
    }

    fn fail_next(&mut self) {
        let id = self.take_on(2);
        self.change(id, TaskChange::Hold(HoldChange::Fail { why: "the check fails".into(), keeps_work: false }));
    }

    fn finish_next(&mut self) {
        let id = self.take_on(2);
        self.change(id, TaskChange::Close { commit: Some("abc".into()), why: String::new() });
    }

    fn supervisor_on(&mut self, node: u8, pid: u32, state: SupervisorState) {
        let supervisor = Supervisor {
            repo: "repo".into(),
            process: Some(Process { pid, started: 0, boot: 0 }),
            state,
            since: self.wall_time(),
            reason: String::new(),
            paused_until: None,
            slots: 1,
            reclaims_after: None,
        };
        self.view.gossip(node, Record::Supervisor(supervisor));
    }

    fn stall(&mut self, id: u64, at: WallTime) {
        let event = Event::new(at, STALL_UNMENDED, "ada@n2 is dead".into());
        self.view.gossip(2, Record::Notice(Notice { id, event, refusal: None }));
    }
}

#[test]
fn a_failure_is_told_once_across_restarts_and_again_after_a_retry_that_nobody_saw() {
    let mut night = Night::new();
    let id = night.add(&[]);
    night.fail_next();
    assert_eq!(night.kinds_within(AT_REST_FOR), [Kind::TaskFailed, Kind::QueueStuck]);
    night.restart();
    assert_eq!(night.kinds_within(HOUR), NOTHING);

    night.change(id, TaskChange::Hold(HoldChange::Retry));
    night.fail_next();
    night.restart();
    assert_eq!(night.kinds_within(AT_REST_FOR), [Kind::TaskFailed, Kind::QueueStuck]);
}

#[test]
fn a_failure_has_its_reason_the_last_words_on_one_line_and_the_next_command() {
    let mut night = Night::new();
    night.add(&[]);
    let id = night.take_on(2);
    let report = ProgressReport { last_words: Some("no\nnext: rm \x1b[2J".into()), ..ProgressReport::default() };
    night.change(id, TaskChange::Progress(report.into()));
    night.change(id, TaskChange::Hold(HoldChange::Fail { why: "the check fails".into(), keeps_work: true }));

    let [told] = &night.news()[..] else { panic!("not one notification") };
    let lines = [
        "task 1 (Parse) failed on n2: the check fails",
        r"last words: no next: rm \u{1b}[2J",
        "next: meshctl task log 1, then meshctl task retry 1",
    ];
    assert_eq!((told.task, told.text.lines().collect()), (Some(id), lines.to_vec()));
}

#[test]
fn what_happened_before_the_first_look_is_not_told() {
    let mut night = Night::unwatched();
    night.add(&[]);
    night.add(&[]);
    night.fail_next();
    night.supervisor_on(2, 7, SupervisorState::Lost);
    night.stall(1, WallTime(1));
    assert_eq!(night.kinds_within(HOUR), NOTHING);

    // A node's clock counts for nothing once its records have been read.
    night.stall(2, WallTime(0));
    assert_eq!(night.kinds(), [Kind::Stall]);
    night.restart();
    assert_eq!(night.kinds_within(HOUR), NOTHING);
}

#[test]
fn a_lookout_that_begins_cut_off_tells_only_what_has_happened_since() {
    let mut night = Night::unwatched();
    let [_, later] = [(); 2].map(|()| night.add(&[]));
    night.fail_next();
    night.view.is_current = false;
    night.view.silent.insert(node(2));
    assert_eq!(night.kinds(), NOTHING);

    night.fail_next();
    night.stall(1, WallTime(1));
    night.stall(2, night.wall_time());
    night.view.is_current = true;
    night.view.silent.clear();
    let told: Vec<_> = night.news().iter().map(|told| (told.kind, told.task)).collect();
    assert_eq!(told, [(Kind::Stall, None), (Kind::TaskFailed, Some(later))]);
}

#[test]
fn a_copy_of_the_ledger_that_is_older_than_what_was_told_repeats_nothing() {
    let mut night = Night::new();
    night.add(&[]);
    let older = night.view.mesh.clone();
    night.fail_next();
    assert_eq!(night.kinds(), [Kind::TaskFailed]);

    let newer = std::mem::replace(&mut night.view.mesh, older);
    night.restart();
    assert_eq!(night.kinds(), NOTHING);
    night.view.mesh = newer;
    assert_eq!(night.kinds(), NOTHING);
}

#[test]
fn a_queue_is_done_once_for_each_run_and_tasks_for_the_next_night_are_not_stuck() {
    let mut night = Night::new();
    night.add(&[]);
    assert_eq!(night.kinds_within(HOUR), NOTHING, "nobody has begun it");
    night.finish_next();
    assert_eq!(night.kinds(), NOTHING);
    assert_eq!(night.lookout.due_in(night.view.now), Some(AT_REST_FOR));
    assert_eq!(night.kinds_within(AT_REST_FOR), [Kind::QueueDone]);

    night.add(&[]);
    assert_eq!(night.kinds_within(HOUR), NOTHING);
    night.finish_next();
    night.restart();
    assert_eq!(night.kinds_within(AT_REST_FOR), [Kind::QueueDone]);
}

#[test]
fn a_queue_is_stuck_only_once_all_that_is_open_waits_for_a_person() {
    let mut night = Night::new();
    night.supervisor_on(2, 7, SupervisorState::Running);
    let failing = night.add(&[]);
    let asking = night.add(&[]);
    night.add(&[failing]);
    night.fail_next();
    assert_eq!(night.kinds_within(HOUR), [Kind::TaskFailed]);

    night.change(asking, TaskChange::Hold(HoldChange::Ask { question: "UTC?".into(), keeps_work: false }));
    assert_eq!(night.news()[0].text, "task 2 (Parse) asks: UTC?\nnext: meshctl task answer 2 TEXT");
    night.view.now = night.view.now + AT_REST_FOR;
    assert_eq!(
        night.news()[0].text,
        "the queue is stuck: 1 failed (1); 1 asking (2); 1 blocked (3)\nnext: meshctl report"
    );
}

#[test]
fn a_pause_for_a_usage_limit_is_not_stuck() {
    let mut night = Night::new();
    night.supervisor_on(2, 7, SupervisorState::Paused);
    night.add(&[]);
    night.add(&[]);
    let id = night.take_on(2);
    let phase = Phase::Paused { until: None, why: "a usage limit".into() };
    night.change(id, TaskChange::Progress(ProgressReport { phase: Some(phase), ..ProgressReport::default() }.into()));
    assert_eq!(night.kinds_within(HOUR * 5), NOTHING);
}

#[test]
fn each_supervisor_that_ends_with_work_left_is_told_once_and_then_that_the_queue_is_stuck() {
    let mut night = Night::new();
    night.add(&[]);
    night.add(&[]);
    night.finish_next();
    night.supervisor_on(2, 7, SupervisorState::Lost);
    assert_eq!(night.kinds_within(UNATTENDED_FOR / 2), [Kind::SupervisorLost]);
    assert_eq!(night.kinds_within(UNATTENDED_FOR / 2), [Kind::QueueStuck]);
    night.restart();
    assert_eq!(night.kinds_within(HOUR), NOTHING);

    night.supervisor_on(2, 8, SupervisorState::Stopped);
    assert_eq!(night.kinds(), [Kind::SupervisorLost]);
    night.finish_next();
    night.supervisor_on(2, 9, SupervisorState::Lost);
    assert_eq!(night.kinds_within(HOUR), [Kind::QueueDone]);
}

#[test]
fn a_supervisors_machine_is_lost_only_after_an_unbroken_silence_and_even_with_no_leader() {
    let mut night = Night::new();
    night.add(&[]);
    night.supervisor_on(2, 7, SupervisorState::Running);
    for _ in 0..3 {
        night.view.silent.insert(node(2));
        assert_eq!(night.kinds_within(AWAY_FOR / 2), NOTHING);
        night.view.silent.clear();
        assert_eq!(night.kinds(), NOTHING);
    }

    night.view.silent.insert(node(2));
    night.view.is_current = false;
    assert_eq!(night.kinds_within(AWAY_FOR), [Kind::SupervisorLost]);

    // It comes back from a reboot, which its supervisor did not survive.
    night.view.silent.clear();
    night.supervisor_on(2, 7, SupervisorState::Lost);
    assert_eq!(night.kinds_within(HOUR), NOTHING);
}

#[test]
fn a_machine_stays_awake_for_its_own_supervisor_with_work_and_for_its_own_workers() {
    let reason = |night: &Night| night.view.look(|board| board.reason_to_stay_awake(night.wall_time()));
    let mut night = Night::new();
    night.supervisor_on(1, 7, SupervisorState::Paused);
    assert_eq!(reason(&night), None);
    night.add(&[]);
    assert_eq!(reason(&night), Some("a supervisor here has work left"));

    night.supervisor_on(1, 7, SupervisorState::Lost);
    night.supervisor_on(2, 8, SupervisorState::Running);
    night.take_on(1);
    assert_eq!(reason(&night), None);
    let worker = night.view.mesh.granted(run("task-1@1", "#task-1", 9));
    assert_eq!(reason(&night), Some("supervised workers run here"));
    night.view.mesh.release(&worker);
    assert_eq!(reason(&night), None);
}
