use std::sync::Arc;
use std::time::Duration;

use mesh_core::board::{Board, Contact, HolderState};
use mesh_core::bulletin::{Bulletin, Record};
use mesh_core::lease::HolderLease;
use mesh_core::lifetime::PROCESS_GONE;
use mesh_core::session::{Session, SessionState as State};
use mesh_core::time::{Moment, WallTime};
use mesh_core::watchdog::timeline::{Span, time_in};
use mesh_core::watchdog::{Duty, IDLE_AFTER, Stall, StallTracker, Watch, due_firings};

use crate::mesh::*;

const MINUTE: u64 = 60_000;
const DAY: u64 = 1_440 * MINUTE;

/// A night over sessions on node 1, looked at once a minute.
struct Night {
    bulletin: Bulletin,
    tracker: StallTracker,
    minute: u64,
    /// How far the sessions' clock is from the duty's.
    skew: i64,
}

impl Night {
    fn new() -> Self {
        Self { bulletin: Bulletin::default(), tracker: StallTracker::default(), minute: 0, skew: 0 }
    }

    fn set(&mut self, name: &str, state: State, change: impl FnOnce(&mut Session)) {
        let (owner, now) =
            (owner(&format!("{name}@1")), WallTime((DAY + self.minute * MINUTE).saturating_add_signed(self.skew)));
        let new =
            || Session { places: vec![owner.place.clone()], client: "claude".into(), ..Session::new(name.into(), now) };
        let mut session = self.bulletin.session(&owner.session).cloned().unwrap_or_else(new);
        session.enter_state(state, if state == State::Dead { PROCESS_GONE } else { "" }, now);
        change(&mut session);
        self.bulletin.set(node(1), &Record::session_key(&name.into()), Some(Arc::new(Record::Session(session))));
    }

    /// Has `name` start a turn that ends on a limit, which lasts for `minutes` if that is stated.
    fn limit(&mut self, name: &str, minutes: Option<u64>) {
        self.set(name, State::Working, |_| {});
        let now = self.their_time();
        let reset = minutes.map(|minutes| WallTime(now.0 + minutes * MINUTE));
        self.set(name, State::Working, |session| session.meet_limit(reset, "error rate_limit", now));
    }

    fn their_time(&self) -> WallTime {
        WallTime((DAY + self.minute * MINUTE).saturating_add_signed(self.skew))
    }

    /// The minutes at which the night fires about `name`, whose node lifts its limit when that is due. Each comes with
    /// whether the limit still held.
    fn pass_limited(&mut self, name: &str, minutes: u64) -> Vec<(u64, bool)> {
        let mut fired = Vec::new();
        for _ in 0..minutes {
            let now = self.their_time();
            let mut holds = false;
            self.set(name, State::Idle, |session| {
                session.lift_limit_if_due(now);
                holds = session.holding_limit().is_some();
            });
            fired
                .extend(self.pass(1).into_iter().filter(|(_, who, _)| who == name).map(|(minute, ..)| (minute, holds)));
        }
        fired
    }

    /// Each firing within the next `minutes`: when, about whom, and why.
    fn pass(&mut self, minutes: u64) -> Vec<(u64, String, Stall)> {
        let duty = Duty {
            name: "night".into(),
            repo: "repo".into(),
            watch: Watch::Repository,
            idle_after: IDLE_AFTER,
            message: String::new(),
            nudges: true,
            has_command: false,
            added_by: owner("me@1").session,
            added: WallTime(0),
            until: None,
            removed: None,
        };
        let (ledger, holdings) =
            (Mesh::of(1).ledger, HolderState { lease: HolderLease::new(0.9), releasing: [].into() });
        let mut fired = Vec::new();
        for minute in self.minute..self.minute + minutes {
            let (now, contact) = (Moment(DAY + minute * MINUTE), &|_: &_| Contact::Current);
            let board = Board {
                me: node(1),
                ledger: &ledger,
                bulletin: &self.bulletin,
                holdings: &holdings,
                contact,
                ledger_is_current: true,
                now,
            };
            let firings = due_firings(
                &mut [(&duty, Duration::from_millis(500), &mut self.tracker)],
                &board,
                now,
                WallTime(now.0),
            );
            fired.extend(
                firings.into_iter().map(|firing| (minute, firing.session.unwrap().name.to_string(), firing.stall)),
            );
        }
        self.minute += minutes;
        fired
    }
}

#[test]
fn a_stall_fires_at_its_threshold_then_backs_off_up_to_an_hour_whatever_the_other_clock_says() {
    for skew in [0, DAY.cast_signed(), -DAY.cast_signed()] {
        let mut night = Night { skew, ..Night::new() };
        night.set("ada", State::Idle, |_| {});
        let minutes = |fired: Vec<(u64, _, _)>| fired.into_iter().map(|(minute, ..)| minute).collect::<Vec<_>>();
        assert_eq!(minutes(night.pass(200)), [5, 15, 35, 75, 135, 195]);
        night.set("ada", State::Working, |_| {});
        night.set("ada", State::Idle, |_| {});
        assert_eq!(minutes(night.pass(10)), [205], "a new stall starts afresh");
    }
}

#[test]
fn work_a_long_tool_short_pauses_and_a_finished_session_fire_nothing() {
    let mut night = Night::new();
    night.set("builder", State::InTool, |_| {});
    night.set("rested", State::Idle, |session| session.finished = true);
    for _ in 0..10 {
        for state in [State::Idle, State::Working, State::Waiting, State::Working] {
            night.set("ada", state, |_| {});
            assert_eq!(night.pass(4), []);
        }
    }
    night.set("builder", State::InTool, |session| session.silent = true);
    assert_eq!(night.pass(1), [(160, "builder".into(), Stall::Silent)]);
}

#[test]
fn an_idle_director_is_reported_before_its_stalled_worker_even_under_the_threshold() {
    let mut night = Night::new();
    night.set("zed", State::Idle, |session| session.director = "zed".into());
    night.set("mid", State::Working, |session| session.director = "zed@n1".into());
    night.set("ada", State::Dead, |session| session.director = "mid".into());
    assert_eq!(night.pass(6), [(0, "zed".into(), Stall::Idle), (0, "ada".into(), Stall::Dead)]);
}

#[test]
fn a_turn_is_split_into_work_and_tools_and_cut_at_the_start_of_a_report() {
    let mut session = Session::new("ada".into(), WallTime(0));
    for (second, state) in [(10, State::Working), (20, State::InTool), (50, State::Working), (60, State::InTool)] {
        session.enter_state(state, "", WallTime(second * 1_000));
    }
    let seconds =
        |span: Span| [State::Working, State::InTool].map(|state| time_in(std::slice::from_ref(&span), state).as_secs());
    let turn = Span::of(&session, WallTime(90_000));
    assert_eq!((seconds(turn.after(WallTime(50_000)).unwrap()), turn.after(WallTime(90_000))), ([10, 30], None));
    assert_eq!(seconds(turn), [20, 60]);
}

#[test]
fn a_limit_of_hours_fires_once_and_then_at_its_reset_whatever_the_other_clock_says() {
    for skew in [0, DAY.cast_signed(), -DAY.cast_signed()] {
        let mut night = Night { skew, ..Night::new() };
        night.limit("ada", Some(300));
        assert_eq!(night.pass_limited("ada", 315), [(1, true), (300, false), (310, false)]);
    }
}

#[test]
fn a_limit_with_no_stated_reset_is_tried_after_a_growing_delay_and_reported_once_it_is_long() {
    let mut night = Night::new();
    let mut fired = Vec::new();
    night.limit("ada", None);
    while night.minute < 100 {
        let now = night.pass_limited("ada", 1);
        if now.iter().any(|(_, holds)| !holds) {
            night.limit("ada", None);
        }
        fired.extend(now);
    }
    // Each try takes a minute here, and the delays between them are 1, 2, 4, 8, 16, 30 and 30.
    let tries: Vec<_> = fired.iter().filter(|(_, holds)| !holds).map(|(minute, _)| *minute).collect();
    assert_eq!(tries, [1, 4, 9, 18, 35, 66, 97]);
    assert_eq!(fired.iter().filter(|(_, holds)| *holds).count(), 1);
}

#[test]
fn a_limited_director_is_not_acted_on_for_its_stalled_worker() {
    let mut night = Night::new();
    night.limit("zed", Some(3));
    night.set("ada", State::Dead, |session| session.director = "zed".into());
    assert_eq!(night.pass(2), [(0, "ada".into(), Stall::Dead)]);
}
