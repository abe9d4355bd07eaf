use std::time::Duration;

use mesh_core::supervisor::{
    Care, Course, LimitMet, Load, Mishap, Overrun, Pause, Step, Stopwatch, TimeLimits, Verdict, model_for,
};
use mesh_core::task::Status;
use mesh_core::time::WallTime;

const MINUTE: Duration = Duration::from_secs(60);
const SECOND: Duration = Duration::from_secs(1);

fn met(worker_started: WallTime, reset: Option<WallTime>) -> LimitMet {
    LimitMet { worker_started, reset, why: "limit".into(), needs_person: false }
}

#[test]
fn a_pause_doubles_to_half_an_hour_but_not_for_workers_that_met_the_same_limit() {
    let mut now = WallTime(1_000);
    let mut pause = None;
    let mut minutes = Vec::new();
    for _ in 0..7 {
        let started = now;
        now = now + SECOND;
        let first = Pause::after(pause, met(started, None), MINUTE, now);
        assert_eq!(Pause::after(Some(first.clone()), met(started, None), MINUTE, now + MINUTE * 99), first);
        assert!(!first.is_ended_by(started) && first.is_ended_by(first.until));

        minutes.push(first.until.since(now).as_secs() / 60);
        now = first.until;
        pause = Some(first);
    }
    assert_eq!(minutes, [1, 2, 4, 8, 16, 30, 30]);
}

#[test]
fn a_stated_reset_is_used_unless_it_has_passed_or_is_absurd() {
    let now = WallTime(1_000_000);
    let until = |reset| Pause::after(None, met(now, Some(reset)), MINUTE, now).until;
    assert_eq!(until(now + MINUTE * 300), now + MINUTE * 300);
    assert_eq!([until(WallTime(5)), until(WallTime(u64::MAX))], [now + MINUTE; 2]);
}

#[test]
fn neither_the_merge_queue_nor_a_sleep_of_the_machine_counts_against_a_worker() {
    let limits = TimeLimits { timeout: Some(SECOND * 12), silent_after: Some(SECOND * 8) };
    let mut stopwatch = Stopwatch::default();
    (0..100).for_each(|_| stopwatch.tick(SECOND, true));
    stopwatch.tick(MINUTE * 60, false);
    assert_eq!(stopwatch.overrun(limits), None);

    stopwatch.tick(SECOND * 3, false);
    assert_eq!(stopwatch.overrun(limits), Some(Overrun::Silent(SECOND * 8)));
    stopwatch.was_active(SECOND);
    assert_eq!(stopwatch.overrun(limits), None);
    stopwatch.tick(SECOND * 4, false);
    assert_eq!(stopwatch.overrun(limits), Some(Overrun::TimedOut(SECOND * 12)));
}

#[test]
fn work_reaches_the_base_only_through_its_review_even_after_a_restart() {
    let steps =
        |mut course: Course| std::iter::repeat_with(|| (course.step(), course.advance()).0).take(4).collect::<Vec<_>>();
    let whole = [Step::Working, Step::Committing, Step::Reviewing, Step::Landing];
    assert_eq!(steps(Course::resume(Status::Ready, 0, true, true)), whole);
    assert_eq!(steps(Course::resume(Status::Landing, 1, true, true))[..3], whole[1..]);
    assert_eq!(steps(Course::resume(Status::Working, 1, false, false))[2], Step::Submitting);
}

#[test]
fn only_a_refusal_uses_an_attempt_and_mishaps_end() {
    let mut course = Course::resume(Status::Paused, 1, false, true);
    assert!(!course.is_out_of_attempts(1, 0));
    assert_eq!(std::iter::from_fn(|| course.after_mishap(Mishap::Other)).collect::<Vec<_>>(), [SECOND, SECOND * 2]);
    assert!(!course.begins_attempt());

    course.start_over();
    assert!(course.is_out_of_attempts(1, 0) && !course.is_out_of_attempts(1, 1));
    let waited: Duration = std::iter::from_fn(|| course.after_mishap(Mishap::Network)).sum();
    assert!((MINUTE * 50..MINUTE * 70).contains(&waited), "{waited:?}");
}

#[test]
fn each_failure_moves_one_model_up_from_the_tasks_own() {
    let ladder = ["small", "medium", "large"].map(String::from);
    let climb = |own| [1, 2, 3, 4].map(|attempt| model_for(&ladder, own, attempt));
    assert_eq!(climb(""), ["small", "medium", "large", "large"]);
    assert_eq!(climb("medium"), ["medium", "large", "large", "large"]);
    assert_eq!(climb("special"), ["special"; 4]);
    assert_eq!(model_for(&[], "", 1), "");
}

#[test]
fn a_verdict_is_one_word_on_the_first_line() {
    for approval in ["approve", "\u{feff}Approve\r\nfine\r\n", "\n**APPROVE**\n"] {
        assert_eq!(Verdict::read(approval), Some(Verdict::Approve), "{approval:?}");
    }
    assert_eq!(Verdict::read("changes\napprove\n"), Some(Verdict::Changes("approve".into())));
    for unclear in ["", "approved?", "approve after a fix", "I do not approve", "notes\napprove"] {
        assert_eq!(Verdict::read(unclear), None, "{unclear:?}");
    }
}

#[test]
fn harder_tasks_get_more_care() {
    let cares = ["easy", "1", "", "medium", "Very HARD", "5"].map(Care::for_difficulty);
    assert_eq!(cares, [Care::Light, Care::Light, Care::Usual, Care::Usual, Care::Thorough, Care::Thorough]);
}

#[test]
fn a_task_that_lands_frees_its_slot_within_bounds() {
    let room = |slots, tasks, landing| Load { slots, tasks, landing }.room();
    assert_eq!([room(3, 3, 0), room(3, 3, 2), room(3, 6, 6), room(1, 1, 1), room(1, 0, 0)], [0, 2, 0, 0, 1]);
}
