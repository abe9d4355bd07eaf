use serde_json::json;

use crate::agents::client::{Claude, assert_holds};
use crate::support::tmux::Tmux;
use crate::support::*;

#[test]
fn fifty_sessions_fit_80_columns_and_a_watched_board_keeps_its_head_on_the_screen() {
    let world = World::new();
    let Some(()) = needs(&world, &["tmux"]) else { return };
    let [studio, laptop] = world.mesh(["studio", "laptop"]);
    let intent = "move the retry logic of the billing client behind one interface, and test it";
    for n in 0..49 {
        let mode = if n < 10 { "-x" } else { "" };
        studio.claim(&format!("billing-worker-{n}"), &format!("{mode} services/billing/part-{n}/ -m '{intent}'"));
    }
    let agent = Claude::start(&studio, "one");
    agent.event("Notification", json!({ "notification_type": "permission_prompt" }));
    let piped = studio.ctl("board").ok().out;
    assert_eq!(piped.lines().filter(|line| line.contains(intent)).count(), 49, "in a pipe a row is one whole line");
    assert!(!piped.contains('\x1b'));

    let tmux = Tmux::start(&studio, "meshctl board; echo finished; read line; meshctl board --watch; read line");
    tmux.shows("finished");
    // With -J, a line that the terminal had to break is longer than the terminal.
    let whole = tmux.call(&["capture-pane", "-p", "-J", "-S", "-"]).ok().out;
    assert!(whole.lines().all(|line| line.trim_end().chars().count() <= 80), "{whole}");
    (0..49).for_each(|n| assert_holds(&whole, &[&format!("billing-worker-{n}@studio "), &format!("/part-{n}/")]));

    tmux.call(&["resize-window", "-y", "24"]).ok();
    tmux.press("Enter");
    let screen = tmux.shows("of 50 shown");
    assert!(screen.starts_with("2 of 2 nodes up, complete; studio leads\n"), "{screen}");
    assert_holds(&screen, &["of 10 shown", "of 39 shown", "Sessions: 1 waiting", &agent.name]);
    laptop.ctl("down").ok();
    tmux.shows("INCOMPLETE: laptop");
    tmux.call(&["resize-window", "-y", "120"]).ok();
    tmux.shows("Sessions: 1 waiting\n");
}

#[test]
fn colour_is_for_terminals_that_do_not_decline_it() {
    let world = World::new();
    let Some(()) = needs(&world, &["tmux"]) else { return };
    let alone = world.node("alone");
    alone.claim("a", "src");
    let tmux = Tmux::start(&alone, "read line");
    let cases = [
        ("", "", true),
        ("", "--watch", true),
        ("NO_COLOR=1", "", false),
        ("NO_COLOR=1", "--watch", false),
        ("", "--watch | cat", false),
    ];
    for (setting, flags, is_styled) in cases {
        tmux.call(&["new-window", &format!("{setting} meshctl board {flags}; read line")]).ok();
        tmux.shows("Sessions");
        let screen = tmux.call(&["capture-pane", "-p", "-e"]).ok().out;
        assert_eq!(screen.contains('\x1b'), is_styled, "{setting} {flags}: {screen:?}");
    }
}

#[test]
fn the_short_board_is_one_line_of_counts_that_begins_with_incomplete_when_it_is() {
    let [studio, laptop] = World::new().mesh(["studio", "laptop"]);
    assert_eq!(studio.ctl("board --short").ok().out, "2/2 up\n");
    studio.claim("$(me)", "-x src");
    studio.claim("other", "docs");
    let line = "2/2 up, 1 exclusive, 1 advisory, 1 yours\n";
    let bar = studio.by("$(me)", "board --short --watch").spawn().until_it_says(line);
    assert_eq!(studio.ctl("board --short").json()["advisory"], 1);
    laptop.ctl("down").ok();
    let bar = bar.until_it_says("INCOMPLETE 1/2 up, 1 exclusive, 1 advisory, 1 yours\n");
    let shown = bar.output();
    assert_eq!(shown.matches(line).count(), 1, "a line is printed only when it changes: {shown}");
    studio.ctl("board --short --complete").exits(4).says("INCOMPLETE");
    studio.kill();
    assert!(bar.wait().exited(1).out.ends_with("\nNOT LIVE\n"));
}

#[test]
fn a_piped_watch_does_not_repeat_the_board_while_a_silence_grows() {
    let [studio, laptop] = World::new().mesh(["studio", "laptop"]);
    studio.sees(&laptop.claim("away", "docs"), "held");
    laptop.ctl("down").ok();
    let silence = || list(&studio.board()["nodes"]).iter().find_map(|node| node["silent_seconds"].as_u64());
    let began = eventually(silence, Option::is_some).unwrap();
    let watch = studio.ctl("board --watch").spawn().until_it_says("INCOMPLETE: laptop");
    eventually(silence, |seconds| *seconds >= Some(began + 6));
    let boards = watch.output().matches("INCOMPLETE: laptop").count();
    assert!(boards <= 2, "one board, and at most one more for the first survey: {}", watch.output());
}
