//! Chromium is slow to start, so one visit goes through the whole page.

use rustix::process::Signal;
use serde_json::json;

use super::Ui;
use super::browser::{Browser, DOWN, ESCAPE, LEFT, RIGHT};
use crate::agents::client::Claude;
use crate::support::*;

const MARKUP: &str = r#"<img src=x onerror=alert(1)>"'&amp;"#;
const PATHS: &str = "[role=treeitem] code";

#[test]
fn the_page_shows_three_machines_live_and_says_when_it_cannot() {
    let world = World::new();
    let Some(page) = Browser::start(&world) else { return };
    let machines = world.mesh(["studio", "laptop", "rack"]);
    let [studio, laptop, rack] = &machines;
    let ui = Ui::start(studio.ctl("ui"));
    page.open(&ui.url);
    page.lists("#health", &["Live and complete"]);
    page.lists(".machine b", &["laptop", "rack", "studio"]);
    eventually(
        || (page.texts(".machine:has([data-state=leader]) b"), studio.status()),
        |(shown, status)| json!(shown) == json!([status["leader"]]),
    );

    work_appears_without_a_reload(&page, &machines);
    the_keyboard_searches_filters_and_walks_the_tree(&page);
    the_merge_queue_shows_who_checks_and_who_fails(&page, studio);
    two_changes_to_one_file_get_their_verdict(&page, &machines);
    a_folder_is_fetched_when_it_is_opened(&page, studio);
    text_stays_text(&page, laptop);
    the_theme_follows_the_system_until_it_is_chosen_and_a_narrow_screen_fits(&page);
    the_switcher_shows_another_repository(&page, rack);
    let loaded = page.evaluate("performance.getEntriesByType('resource').map(({ name }) => ({ name }))");
    assert!(each(&loaded, "name").iter().all(|name| name.starts_with(&ui.url)), "{loaded}");
    assert_eq!(page.errors(), [""; 0]);

    rack.ctl("down").ok();
    page.shows("#alarm", &["INCOMPLETE BOARD", "rack has not been heard from"]);
    page.shows(".machine", &["rack", "unreachable"]);
    page.shows("#tasks", &["the board is incomplete"]);
    assert!(text(&page.evaluate("document.title")).starts_with("INCOMPLETE"));
    studio.ctl("down").ok();
    page.shows("#alarm", &["NOT LIVE", "meshctl up"]);
    [studio, rack].iter().for_each(|machine| drop(machine.ctl("up").ok()));
    page.lists("#health", &["Live and complete"]);
    page.lists("#alarm", &[""]);
    page.open(&ui.url.replace(&ui.token, "wrong"));
    page.shows("body", &["the token in the URL is missing, or not this server's"]);
    page.open(&ui.url);
    page.lists("#health", &["Live and complete"]);
    ui.process.signal(Signal::KILL);
    page.shows("#alarm", &["NOT LIVE", "meshctl ui does not answer"]);
}

fn work_appears_without_a_reload(page: &Browser, [studio, laptop, rack]: &[Machine; 3]) {
    studio.claim("api", "-x src/api/ -m 'rate limits'");
    laptop.claim("lint", "'SRC/**/*.rs'");
    rack.claim("writer", "docs/guide.md");
    page.lists(".overlap code", &["*.rs", "api/"]);
    page.shows("[role=treeitem]", &["api/", "with lint@laptop", "rate limits", "api@studio", "exclusive"]);
    let colours =
        "new Set([...document.querySelectorAll('[data-held=here]')].map(row => getComputedStyle(row).borderLeftColor))";
    page.shows("[role=treeitem]", &["guide.md", "writer@rack"]);
    assert_eq!(page.evaluate(&format!("{colours}.size")), 3);

    let _queued = rack.by("next", "claim -x src/api/ --wait").spawn();
    page.shows("#queues li", &["next@rack", "src/api/", "queued #1"]);
    laptop.write(".mesh.toml", "[series.adr]\npattern = \"docs/adr/{n}-*.md\"\n");
    let number = laptop.by("lint", "number next adr -m naming").ok().out;
    rack.ctl("task add 'Write the guide' --ready").ok();
    let agent = Claude::start(laptop, "one");
    agent.event("Notification", json!({ "notification_type": "permission_prompt" }));
    page.shows("#numbers li", &["adr", number.trim(), "naming", "lint@laptop"]);
    page.shows("#tasks li", &["Write the guide", "ready"]);
    page.shows("#warnings", &["no supervisor runs for 1 ready task"]);
    rack.ctl("task ask 1").arg(MARKUP).ok();
    page.shows("#tasks li", &["Write the guide", "asking", MARKUP]);
    page.shows("#sessions li:first-child", &[&agent.name, "waiting"]);
    page.shows("[role=treeitem]", &[".mesh.toml", "laptop", "changed"]);
}

fn two_changes_to_one_file_get_their_verdict(page: &Browser, [_, laptop, rack]: &[Machine; 3]) {
    laptop.write("README.md", "before\na\n");
    rack.write("README.md", "a\nafter\n");
    page.shows("[role=treeitem]:not(.overlap)", &["README.md", "same file"]);

    rack.write("README.md", "other\na\n");
    page.shows(".overlap", &["README.md", "conflict"]);
    page.shows(".overlap:has([title*='conflict: README.md, line 1, with'])", &["README.md"]);
    [laptop, rack].iter().for_each(|machine| drop(machine.sh("git checkout -q README.md").ok()));
}

fn a_folder_is_fetched_when_it_is_opened(page: &Browser, studio: &Machine) {
    studio.sh("mkdir -p lazy/a/b; touch lazy/a/b/deep.txt; git add lazy; git commit -qm lazy lazy").ok();
    // A search asks anew, and so does its end.
    page.press("/deep.txt");
    page.lists(PATHS, &["work", "lazy/a/b/", "deep.txt"]);
    page.press(ESCAPE);
    let lazy = "[data-key^='/lazy/'] code";
    page.lists(lazy, &["lazy/"]);
    page.evaluate("document.querySelector(\"[data-key='/lazy/']\").click()");
    page.lists(lazy, &["lazy/a/b/", "deep.txt"]);
}

fn the_keyboard_searches_filters_and_walks_the_tree(page: &Browser) {
    page.press("/RATE lim");
    page.lists(PATHS, &["work", "src/api/"]);
    page.lists("#sessions .who", &["api@studio"]);
    page.shows("#tasks", &["Nothing matches"]);
    page.press(&format!("{ESCAPE}o"));
    page.lists(PATHS, &["work", "src/", "**/", "*.rs", "api/"]);
    page.press(&format!("2{DOWN}{LEFT}"));
    page.lists(".overlap code", &["src/"]);
    page.press(&format!("{RIGHT}{RIGHT}{DOWN}"));
    page.lists(":focus code", &["*.rs"]);
    page.press("oa");
    page.shows(PATHS, &["README.md"]);
    page.lists(":focus code", &["*.rs"]);
    page.press("?");
    page.shows("dialog[open]", &["Only overlaps"]);
    page.press(ESCAPE);
    page.lists("dialog[open]", &[]);
}

fn the_merge_queue_shows_who_checks_and_who_fails(page: &Browser, machine: &Machine) {
    machine.lands(&[(".mesh.toml", "check = \"sleep 600\"\n[land]\nparallel = 2\n")]);
    ["first", "second"].iter().for_each(|branch| machine.branch_with(branch, &["same"]));
    let first = machine.by("ada", "land first").spawn().until_it_says("checking");
    let second = machine.by("bo", "land second").spawn();
    page.lists("#landings code", &["first", "second"]);
    page.shows("#landings li:first-child", &["ada@studio", "checking"]);
    page.shows("#landings li:last-child", &["bo@studio", "failing", "it conflicts in same"]);

    for landing in [second, first] {
        landing.signal(Signal::TERM);
        landing.wait().exited(1);
    }
    page.shows("#landings", &["Nobody is landing."]);
}

fn text_stays_text(page: &Browser, machine: &Machine) {
    let (intent, path) = (format!("{MARKUP}\u{202e}\x1b{}", "w".repeat(2_000)), format!("{MARKUP}/__proto__"));
    machine.by(MARKUP, "claim -x").arg(&path).arg("-m").arg(&intent).ok();
    machine.ctl("task add").arg(MARKUP).ok();
    page.shows("[role=treeitem]", &[&path, &format!(r"{MARKUP}\u{{202e}}\u{{1b}}"), &format!("{MARKUP}@laptop")]);
    for selector in ["#sessions .who", "#queues code", "#tasks .title", "#events .remark"] {
        page.shows(selector, &[MARKUP]);
    }
    assert_eq!(page.evaluate("document.querySelectorAll('main img, [onerror]').length"), 0);
}

fn the_theme_follows_the_system_until_it_is_chosen_and_a_narrow_screen_fits(page: &Browser) {
    let paper = || page.evaluate("getComputedStyle(document.body).backgroundColor");
    page.emulate(1400, "light");
    assert_eq!(paper(), "rgb(243, 245, 249)");
    page.emulate(360, "dark");
    assert_eq!(paper(), "rgb(13, 16, 23)");
    page.press("t");
    assert_eq!(paper(), "rgb(243, 245, 249)");
    let outside =
        "[...document.querySelectorAll('header *, main *')].filter(one => one.getBoundingClientRect().right > 360)";
    assert_eq!(page.evaluate(&format!("{outside}.map(one => one.outerHTML)")), json!([]));
    page.emulate(1400, "light");
}

fn the_switcher_shows_another_repository(page: &Browser, machine: &Machine) {
    machine.sh("git init -q -b main ../site && git -C ../site commit -q --allow-empty -m site").ok();
    machine.by("designer", "claim logo.svg").dir("../site").ok();
    page.lists("#repo option", &["work", "site"]);
    page.press(&format!("r{DOWN}"));
    page.lists(PATHS, &["site", "logo.svg"]);
    page.lists("#sessions .who", &["designer@rack"]);
    // A crowded folder starts closed, and does not hide the overlap inside it.
    machine.by("designer", "claim icons/{a,b,c,d,e,f,g,h}{0,1,2,3,4,5,6,7}.svg").dir("../site").ok();
    machine.by("rival", "claim icons/h7.svg").dir("../site").ok();
    page.lists(".overlap code", &["icons/"]);
    page.lists(PATHS, &["site", "icons/", "logo.svg"]);
}

#[test]
fn the_timeline_marks_a_long_pause_as_a_stall_and_a_short_one_not() {
    let world = World::new();
    let Some(library) = faketime(&world) else { return };
    let Some(page) = Browser::start(&world) else { return };
    let mut alone = world.machine("alone");
    alone.read_clock_from(&library, &world.path("clock"));
    let set_clock = |minutes: u32| drop(world.sh(&format!("echo +{minutes}m > new && mv new clock")).ok());
    set_clock(0);
    let alone = alone.started("");
    let agent = Claude::start(&alone, "one");
    let story = [
        (1, "UserPromptSubmit", json!({})),
        (8, "Notification", json!({ "notification_type": "permission_prompt" })),
        (128, "UserPromptSubmit", json!({})),
    ];
    for (minutes, event, fields) in story {
        set_clock(minutes);
        agent.event(event, fields);
    }
    let ui = Ui::start(alone.ctl("ui"));
    page.open(&ui.url);
    page.shows(".lane", &[&agent.name]);
    page.lists(".stall", &["2 h"]);
    page.shows(".stalls li", &[&agent.name, "waiting 2 h", "ended by a person"]);
    let width = |selector| format!("document.querySelector('{selector}').getBoundingClientRect().width");
    let hours = page.evaluate(&format!("Math.round(24 * {} / {})", width(".stall"), width(".track")));
    assert_eq!(hours, 2);

    // Ten longer stalls of one session must not hide another's from the search.
    let brief = Claude::start(&alone, "two");
    set_clock(138);
    brief.event("UserPromptSubmit", json!({}));
    for round in 0..10 {
        agent.event("Stop", json!({}));
        set_clock(158 + 20 * round);
        agent.event("UserPromptSubmit", json!({}));
    }
    eventually(
        || page.texts(".stalls .who"),
        |names| names.len() == 10 && !names.contains(&format!("{}@alone", brief.name)),
    );
    page.press(&format!("/{}@", brief.name));
    page.lists(".stalls .badge", &["idle 10 min"]);

    brief.shell("session --finished").ok();
    brief.event("Stop", json!({}));
    set_clock(500);
    page.lists("#sessions .badge", &["finished"]);
    until(|| page.evaluate("document.querySelector('path[data-state=finished]').getBBox().width > 5") == true);
    page.lists(".stalls .badge", &["idle 10 min"]);
}
