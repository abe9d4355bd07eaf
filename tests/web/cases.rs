//! What the page must not get wrong, on separate network hosts whose clocks disagree by hours.

use serde_json::json;

use super::Ui;
use super::browser::{Browser, ESCAPE};
use crate::agents::client::Claude;
use crate::support::lan::Lan;
use crate::support::*;

const SETTINGS: &str = "shared = [\"Cargo.lock\"]\n[series.adr]\npattern = \"docs/adr/{n}-*.md\"\n";

#[test]
fn the_page_is_right_on_separate_hosts_with_skewed_clocks() {
    let world = World::new();
    let Some(library) = faketime(&world) else { return };
    let Some(lan) = Lan::new(&world) else { return };
    let Some(page) = Browser::start(&world) else { return };
    let machines = [("studio", "+0"), ("a", "+3h"), ("rack", "-2h")].map(|(name, offset)| {
        let mut machine = lan.machine(name);
        let clock = world.path(&format!("{name}/clock"));
        std::fs::write(&clock, offset).unwrap();
        machine.read_clock_from(&library, &clock);
        machine.started("")
    });
    join_all(&machines);
    let [studio, ahead, rack] = &machines;
    studio.write(".mesh.toml", SETTINGS);
    studio.sh("git add .; git commit -qm settings; git push -q; git worktree add -q --detach ../viewer").ok();
    [ahead, rack].iter().for_each(|machine| drop(machine.sh("git pull -q").ok()));

    // It reaches its node by the socket, so it can stand outside the namespace, where the browser is.
    let ui = Ui::start(Call::new(&["meshctl", "ui"], &studio.environment, &world.path("studio/viewer")));
    page.open(&ui.url);
    page.emulate(1280, "light");
    page.lists("#health", &["Live and complete"]);

    one_machines_claim_and_change_overlap_as_for_the_guard(&page, rack);
    a_blocked_task_with_a_long_title_keeps_its_number_and_its_blocker(&page, &machines);
    each_queue_is_counted_under_its_holder(&page, &machines);
    a_number_goes_once_it_has_landed(&page, studio, ahead);
    a_click_on_a_machine_shows_only_that_machine(&page, &machines);
    a_clock_that_is_ahead_is_a_gap_in_the_timeline(&page, ahead);
    another_repository_has_its_shared_files_and_back_leaves_it(&page, &ui, ahead, rack);
    the_repository_keeps_its_name_when_its_worktree_goes(&page, studio, rack);
    assert_eq!(page.errors(), [""; 0]);
}

fn one_machines_claim_and_change_overlap_as_for_the_guard(page: &Browser, rack: &Machine) {
    rack.sh("git worktree add -q --detach ../one; git worktree add -q --detach ../two; git clone -q ../../origin.git ../clone").ok();
    let places = [("detached.rs", "../one", "../two"), ("cloned.rs", ".", "../clone")];
    for (file, claimed_in, changed_in) in places {
        rack.by("holder", &format!("claim -x {file}")).dir(claimed_in).ok();
        rack.write(&format!("{changed_in}/{file}"), "changed");
        rack.by("rival", &format!("check {file}")).dir(changed_in).exits(3);
    }
    rack.claim("holder", "together.rs");
    let neighbour = Claude::start(rack, "neighbour");
    neighbour.before_write("together.rs");
    rack.write("together.rs", "changed");
    page.lists(".overlap code", &["cloned.rs", "detached.rs", "together.rs"]);
    page.shows(".overlap", &["together.rs", "holder@rack", &neighbour.name]);

    rack.sh("rm together.rs ../two/detached.rs ../clone/cloned.rs; meshctl --session holder release --all").ok();
    page.lists(".overlap code", &[]);
}

fn a_blocked_task_with_a_long_title_keeps_its_number_and_its_blocker(
    page: &Browser,
    [studio, ahead, _]: &[Machine; 3],
) {
    ahead.claim("migrator", "-x db/");
    studio.add_task(&format!(
        "'{}' --path db/schema.sql",
        "Move the orders to the new schema and keep it working. ".repeat(3).trim()
    ));
    studio.add_task("Free");
    page.shows("#tasks li", &["#1", "blocked", "migrator"]);
    let is_cut = "one => one.clientWidth === 0 || one.scrollWidth > one.clientWidth";
    let cut = format!("[...document.querySelectorAll('#tasks :is(.id, .detail, .badge)')].filter({is_cut}).length");
    assert_eq!(page.evaluate(&cut), 0);
    page.shows("#tasks li", &["#2", "ready"]);
    let colours =
        "new Set([...document.querySelectorAll('#tasks .badge')].map(one => getComputedStyle(one).color)).size";
    assert_eq!(page.evaluate(colours), 2);

    page.press("/migrator");
    page.lists("#tasks .id", &["#1"]);
    page.press(ESCAPE);
    ahead.by("migrator", "release --all").ok();
}

fn each_queue_is_counted_under_its_holder(page: &Browser, [studio, ahead, rack]: &[Machine; 3]) {
    studio.claim("deployer", "-x --seat deploy");
    studio.claim("releaser", "-x --seat release");
    rack.claim("everywhere", "-x --seat deploy --global");
    // By the clocks, the second asks five hours before the first.
    let waits = [(ahead, "first", "deploy"), (rack, "second", "deploy"), (rack, "sole", "release")];
    let _waiting = waits.map(|(machine, session, seat)| {
        machine.by(session, &format!("claim -x --seat {seat} --wait")).spawn().until_it_says("waiting")
    });

    let order = ["deployer@studio", "first@a", "second@rack", "releaser@studio", "sole@rack", "everywhere@rack"];
    page.lists("#queues .who", &order);
    page.lists("#queues .badge", &["held", "queued #1", "queued #2", "held", "queued #1", "held"]);
    page.shows("#queues li", &["everywhere@rack", "global seat deploy"]);
    assert_eq!(studio.ctl("board").ok().out.matches("global seat deploy").count(), 1);
    let ages = page.texts(".age");
    assert!(ages.iter().all(|age| age.starts_with(|c: char| c.is_ascii_digit())), "{ages:?}");
}

fn a_number_goes_once_it_has_landed(page: &Browser, studio: &Machine, author: &Machine) {
    let [landing, staying] = [author.next_adr(), author.next_adr()];
    author.write(&format!("docs/adr/{landing}-naming.md"), "");
    author.sh("git add .; git commit -qm adr").ok();
    page.lists("#numbers code", &[&format!("adr {landing}"), &format!("adr {staying}")]);

    author.sh("git push -q").ok();
    page.lists("#numbers code", &[&format!("adr {staying}")]);
    assert_eq!(each(&studio.board()["numbers"], "number"), [staying]);
}

fn a_click_on_a_machine_shows_only_that_machine(page: &Browser, [_, ahead, rack]: &[Machine; 3]) {
    ahead.claim("plain", "name.rs");
    rack.claim("hidden", "na\u{200b}me.rs -m 'for a 👩‍💻'");
    page.shows("[role=treeitem]", &[r"na\u{200b}me.rs", "for a 👩‍💻"]);

    page.click(".machine b", "a");
    eventually(|| page.texts("#sessions .who"), |all| !all.is_empty() && all.iter().all(|name| name.ends_with("@a")));
    page.lists("[role=treeitem] code", &["work", "name.rs"]);
    page.click("#only button", "Only a ×");
    page.shows("#sessions .who", &["hidden@rack"]);
}

fn a_clock_that_is_ahead_is_a_gap_in_the_timeline(page: &Browser, ahead: &Machine) {
    let _agent = Claude::start(ahead, "early");
    page.shows("#timeline .gap", &["the clock of a is ahead"]);
}

fn another_repository_has_its_shared_files_and_back_leaves_it(page: &Browser, ui: &Ui, one: &Machine, other: &Machine) {
    one.write("../site/.mesh.toml", SETTINGS);
    one.sh("git init -q -b main; git add .; git commit -qm site").dir("../site").ok();
    other.sh("git clone -q ../../a/site ../site").ok();
    let claims = [one, other].map(|machine| machine.by("both", "claim Cargo.lock index.html").dir("../site").json());
    let site = text(&claims[0]["claim"]["repo"]);
    page.lists("#repo option", &["work", "site"]);

    page.evaluate(&format!("location.assign('#{site}')"));
    page.lists("[role=treeitem] code", &["site", "Cargo.lock", "index.html"]);
    page.lists(".overlap code", &["index.html"]);
    page.evaluate("history.back()");
    page.lists("[aria-level='1'] code", &["work"]);

    for unknown in ["0123abcd", "../repos"] {
        page.open(&format!("{}#{unknown}", ui.url));
        page.lists("#health", &["No such repository"]);
        page.evaluate("history.back()");
        page.lists("#health", &["Live and complete"]);
    }
}

fn the_repository_keeps_its_name_when_its_worktree_goes(page: &Browser, studio: &Machine, rack: &Machine) {
    rack.sh("git clone -q ../../origin.git ../renamed; meshctl -C ../renamed --session zz claim late.rs").ok();
    studio.sh("git worktree remove ../viewer").ok();
    page.evaluate("location.reload()");
    page.shows("[role=treeitem]", &["late.rs"]);
    page.lists("#repo option", &["work", "site"]);
    page.lists("#tree .controls button", &["Only overlaps", "All files"]);
    assert_eq!(studio.board()["repos"][0]["name"], json!("work"));
}
