//! What happens in the demo. The agents are scripts, and every command and its output is real.

use std::io::Result;

use mesh_core::problem::Exit::{Done, Refused};

use super::Event;
use super::stage::{Actor, Stage};

pub(super) const SCRIPTS: [(&str, &str); 2] =
    [("repository.sh", include_str!("repository.sh")), ("agent.sh", include_str!("agent.sh"))];

const STUDIO: Actor = Actor { machine: "studio", session: None };
const LAPTOP: Actor = Actor { machine: "laptop", session: None };
const RACK: Actor = Actor { machine: "rack", session: None };
const BILLING: Actor = Actor { session: Some("billing"), ..STUDIO };
const CHECKOUT: Actor = Actor { session: Some("checkout"), ..LAPTOP };

/// How long the page stays after the story.
const LAST_LOOK_SECONDS: u64 = 60;

pub(super) fn tell(stage: &Stage) -> Result<()> {
    start_mesh(stage)?;
    refusal(stage)?;
    conflict(stage)?;
    merge_queue(stage)?;
    night(stage)?;
    morning(stage)
}

fn chapter(stage: &Stage, title: &str, remark: &str) {
    stage.tell(Event::Chapter { title: title.into() });
    say(stage, remark);
}

fn say(stage: &Stage, remark: &str) {
    stage.tell(Event::Remark { text: remark.into() });
    stage.pause(2);
}

/// Reports an event as an agent client's hook would, which gives the session a state on the page.
fn report_event(stage: &Stage, agent: Actor, event: &str) -> Result<()> {
    let input = format!(r#"{{"hook_event_name":"{event}","session_id":"{}"}}"#, agent.session.unwrap_or_default());
    stage.run(agent, &format!("echo '{input}' | CLAUDE_PID=$DEMO_PID meshctl hook claude")).map(drop)
}

fn start_mesh(stage: &Stage) -> Result<()> {
    chapter(stage, "Three machines, one repository", "studio, laptop and rack are three real nodes on this machine.");
    stage.run(STUDIO, r#"sh "$DEMO/repository.sh""#)?;
    for machine in [STUDIO, LAPTOP, RACK] {
        stage.run(machine, r#"git clone -q "$DEMO/shop.git" ."#)?;
        stage
            .start(machine, &format!("exec meshctl up --foreground --name {} --listen 127.0.0.1:0", machine.machine))?;
        stage.until(machine, "meshctl status")?;
    }

    stage.run(STUDIO, r#"meshctl invite --uses 2 >"$DEMO/invite""#)?;
    for machine in [LAPTOP, RACK] {
        stage.run(machine, r#"meshctl --timeout 60s $(sed -n 's/^meshctl join/join/p' "$DEMO/invite")"#)?;
    }
    for machine in [STUDIO, LAPTOP, RACK] {
        stage.until(machine, "meshctl board --short | grep -q '^3/3 up'")?;
    }

    let url = stage.start(STUDIO, "exec meshctl ui 2>/dev/null")?.first_line()?;
    stage.tell(Event::Page { url });
    stage.pause(5);
    Ok(())
}

fn refusal(stage: &Stage) -> Result<()> {
    chapter(stage, "1. A refusal", "Two agents want the same folder. The second is told who has it, and why.");
    for agent in [BILLING, CHECKOUT] {
        stage.run(agent, "git switch -qc $MESH_SESSION")?;
        report_event(stage, agent, "UserPromptSubmit")?;
    }
    stage.show(BILLING, "meshctl claim --exclusive src/billing/ -m 'add VAT to invoices'", Done)?;
    stage.show(CHECKOUT, "meshctl claim --exclusive src/billing/", Refused)?;

    say(stage, "Each records a design decision, and they never get the same number.");
    stage.show(BILLING, "meshctl number next adr -m 'VAT rates'", Done)?;
    stage.show(CHECKOUT, "meshctl number next adr -m 'guest checkout'", Done)?;
    stage.run(BILLING, "echo '# VAT rates' >docs/adr/0002-vat.md; echo 'add VAT' >>src/billing/invoice.txt")?;
    stage.run(CHECKOUT, "echo '# Guest checkout' >docs/adr/0003-guests.md").map(drop)
}

fn conflict(stage: &Stage) -> Result<()> {
    chapter(stage, "2. A conflict, seen early", "Both edit the first line of settings.txt. Neither has committed.");
    let set_first_line = |line| format!("git show HEAD:settings.txt | sed '1s/.*/{line}/' >settings.txt");
    stage.run(BILLING, &set_first_line("currency = EUR"))?;
    stage.run(CHECKOUT, &set_first_line("currency = GBP"))?;
    stage.until(CHECKOUT, "meshctl conflicts | grep -q ^conflict")?;
    stage.show(CHECKOUT, "meshctl conflicts", Refused)?;
    stage.pause(5);

    say(stage, "The second leaves that line alone, and adds one at the end instead.");
    stage.run(CHECKOUT, "git checkout -q settings.txt; echo 'guests = yes' >>settings.txt")?;
    stage.show(CHECKOUT, "meshctl conflicts", Done)
}

fn merge_queue(stage: &Stage) -> Result<()> {
    chapter(stage, "3. The merge queue", "Both land at once. Each is checked on top of the one ahead of it.");
    for agent in [BILLING, CHECKOUT] {
        stage.run(agent, r#"git add -A; git commit -qm "Work on $MESH_SESSION""#)?;
    }

    // The check waits while this file exists, so that there is a queue to see.
    stage.run(STUDIO, r#"touch "$DEMO/hold""#)?;
    let first = stage.start(BILLING, "meshctl land")?;
    stage.until(RACK, "meshctl land --queue | grep -q 'billing.*checking'")?;
    let second = stage.start(CHECKOUT, "meshctl land")?;
    stage.until(RACK, "meshctl land --queue | grep -q checkout")?;
    stage.show(RACK, "meshctl land --queue", Done)?;
    stage.run(STUDIO, r#"rm "$DEMO/hold""#)?;
    stage.show_end(first, Done)?;
    stage.show_end(second, Done)?;

    for agent in [BILLING, CHECKOUT] {
        stage.run(agent, "git switch -q main; git pull -q; meshctl release --all; meshctl session --finished")?;
        report_event(stage, agent, "Stop")?;
    }
    Ok(())
}

fn night(stage: &Stage) -> Result<()> {
    chapter(
        stage,
        "4. A night's work, and a usage limit",
        "You write down four tasks, and leave a supervisor on rack.",
    );
    let tasks =
        [("Add search", "search"), ("Add reviews", "reviews"), ("Add refunds", "refunds"), ("Add coupons", "coupons")];
    for (title, folder) in tasks {
        stage.show(STUDIO, &format!("meshctl task add '{title}' --path src/{folder}/ --ready"), Done)?;
    }

    let backoff = if stage.is_fast() { "4s" } else { "10s" };
    let flags = format!("--land --drain --retries 1 --limit-backoff {backoff}");
    say(stage, "One agent will meet its model's usage limit. The supervisor then pauses, and goes on by itself.");
    stage.follow(RACK, &format!(r#"meshctl supervise {flags} -- sh "$DEMO/agent.sh""#), Refused)
}

fn morning(stage: &Stage) -> Result<()> {
    chapter(
        stage,
        "5. The morning",
        "Each task has landed on a base that passes its check, or the report says why not.",
    );
    stage.until(STUDIO, "! meshctl report | grep -q 'still to do'")?;
    stage.show(STUDIO, "meshctl report", Done)?;

    chapter(stage, "Your turn", "In a repository of your own, run: meshctl init");
    if !stage.is_fast() {
        say(stage, "The page stays for another minute: click on a task to see its log. Ctrl-C ends the demo now.");
    }
    stage.pause(LAST_LOOK_SECONDS);
    Ok(())
}
