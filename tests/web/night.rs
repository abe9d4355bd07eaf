//! The panels of unattended work and of conflicts, in Firefox.

use super::Ui;
use super::browser::{Browser, ESCAPE};
use crate::support::*;

const WORKER: &str = r#"
case $MESH_TASK in
1) echo done >landed.txt ;;
2) printf 'first line\n<img src=x>\tsecond line\n'; exit 1 ;;
3) meshctl task ask 3 "$(printf 'Which zone?\nUTC, or local?')" ;;
4) echo 'out of credit'; exit 75 ;;
esac"#;

#[test]
fn firefox_shows_conflicts_supervisors_a_tasks_log_and_question_and_the_report() {
    let world = World::new();
    let Some(page) = Browser::firefox(&world) else { return };
    let [studio, laptop] = world.mesh(["studio", "laptop"]);
    studio.write(".mesh.toml", "check = \"true\"\n");
    studio.write("list.txt", "1\n2\n3\n4\n5\n6\n");
    studio.sh("git add .; git commit -qm settings; git push -q").ok();
    laptop.sh("git pull -q").ok();
    let ui = Ui::start(studio.ctl("ui"));
    page.open(&ui.url);
    page.lists("#health", &["Live and complete"]);
    page.shows("#supervisors", &["None is running"]);

    conflicts_show_each_sides_own_lines(&page, &studio, &laptop);
    ["Lands", "Fails", "Asks", "Waits"].iter().for_each(|title| _ = studio.add_task(title));
    let flags = "--land --max 1 --retries 0 --limit-backoff 20m";
    let supervisor = laptop.ctl(&format!("supervise {flags} -- sh -ec")).arg(WORKER).spawn();
    let supervisor = supervisor.until_it_says("task 1 (Lands) is closed").until_it_says("is paused");
    page.shows("#supervisors li", &["laptop", "paused", "until", "out of credit"]);
    page.shows("#tasks li", &["#4", "Waits", "paused"]);

    page.shows("#report .heading", &["1 landed · 1 failed · 1 waiting for a person · 1 still to do"]);
    page.shows(".figure", &["2 waiting for a person"]);
    page.lists("#report .badge", &["failed", "asking", "landed"]);
    page.shows("#report li", &["Fails", "next: meshctl task retry 2"]);
    a_task_opens_with_its_question_and_its_log_from_another_machine(&page);

    supervisor.signal(Signal::KILL);
    page.shows("#supervisors li", &["laptop", "lost", "start meshctl supervise there again"]);
    studio.ctl("task drop 4").ok();
    laptop.ctl("down").ok();
    page.shows("#report .gap", &["laptop has not been heard from"]);
    page.click("#report .title", "Fails");
    page.shows("dialog[open]", &["#2 Fails", "failed", "Log"]);
    page.lists("dialog .log", &[]);
}

fn conflicts_show_each_sides_own_lines(page: &Browser, studio: &Machine, laptop: &Machine) {
    studio.claim("ada", "--seat one");
    laptop.claim("bo", "--seat other");
    studio.write("list.txt", "new\nnew\n1\n2\n3\n4\nfive\n6\n");
    laptop.write("list.txt", "1\n2\n3\n4\nV\n6\n");
    page.lists("#conflicts .badge", &["conflict"]);
    page.shows("#conflicts .side", &["ada@studio", "line 7"]);
    page.shows("#conflicts .side", &["bo@laptop", "line 5"]);

    studio.write("list.txt", "new\n1\n2\n3\n4\n5\n6\n");
    page.lists("#conflicts .badge", &["same file"]);
    [studio, laptop].iter().for_each(|machine| drop(machine.sh("git checkout -q list.txt").ok()));
    page.shows("#conflicts", &["No two checkouts are known to have changed the same file."]);
}

fn a_task_opens_with_its_question_and_its_log_from_another_machine(page: &Browser) {
    page.click("#tasks .title", "Asks");
    page.shows("dialog[open]", &["#3 Asks", "asking", "Which zone? UTC, or local?", "meshctl task answer 3 TEXT"]);
    page.press(ESCAPE);
    page.lists("dialog[open]", &[]);

    page.click("#report .title", "Fails");
    page.shows("dialog .log", &["Log on laptop", "first line <img src=x> second line"]);
    assert_eq!(page.evaluate("document.querySelectorAll('dialog img').length"), 0);
    page.press(ESCAPE);
}
