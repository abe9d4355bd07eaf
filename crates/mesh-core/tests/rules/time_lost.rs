use mesh_core::session::{Session, SessionState as State};
use mesh_core::time::WallTime;
use mesh_core::watchdog::timeline::Span;
use mesh_core::watchdog::timesheet::{Timeline, is_stall, time_lost};

fn span(name: &str, state: State, finished: bool, seconds: u64) -> Span {
    Span::of(&Session { state, finished, ..Session::new(name.into(), WallTime(0)) }, WallTime(seconds * 1_000))
}

#[test]
fn a_finished_worker_is_no_stall_and_loses_no_time() {
    let ended = vec![
        span("ada", State::Idle, false, 1),
        span("ada", State::Working, false, 2),
        span("ada", State::Idle, true, 4),
        Span { limited: true, ..span("ada", State::Idle, false, 8) },
        span("task-1", State::Idle, false, 16),
        span("task-1", State::Dead, false, 32),
        span("task-1", State::Waiting, false, 64),
    ];
    assert_eq!(ended.iter().map(is_stall).collect::<Vec<_>>(), [true, false, false, true, false, false, true]);

    let lost = time_lost([Timeline { ended, ongoing: vec![span("ada", State::Dead, false, 128)] }].iter());
    assert_eq!([lost.limited, lost.stalled].map(|time| time.as_secs()), [8, 129]);
}
