//! Replays each `console` block of the manual, and compares what it shows with the real output.
//!
//! CONTRIBUTING.md says how such a block is written.

use std::collections::BTreeMap;
use std::fs;
use std::sync::LazyLock;

use regex::Regex;

use super::{fake_program, pages};
use crate::support::*;

/// Stands in for both agent clients. It asks about a task whose title says "refund", and does any other.
const AGENT: &str = r#"
cat >/dev/null
case $MESH_TASK_TITLE in
*refund*) meshctl task ask "$MESH_TASK" 'Should a refund go to the card, or become shop credit?' >/dev/null ;;
*) folder=src/${MESH_TASK_TITLE##* }; mkdir -p "$folder"; echo done >"$folder/mod.rs" ;;
esac"#;

static PROMPT: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"^(studio|laptop|)\$ (.*)").unwrap());
/// What differs from one run to the next.
static VOLATILE: LazyLock<Regex> = LazyLock::new(|| {
    let kinds = [
        r"\d{4}-\d\d-\d\dT[\d:.]+Z",
        r"mesh1\S+",
        r"\b\d+ (s|min|h)\b",
        r"\b(fence|process) \d+",
        r"127\.0\.0\.1:\d+",
        r"\bclaim [0-9a-z]{8}\b",
        r"\b[0-9a-f]{7,40}\b",
    ];
    Regex::new(&kinds.join("|")).unwrap()
});

struct Step {
    machine: String,
    line: String,
    /// `None` for the set-up that the reader does not see.
    shown: Option<String>,
}

fn steps(page: &str) -> Vec<Step> {
    let mut steps: Vec<Step> = Vec::new();
    let mut opening = None;
    for line in page.lines() {
        match (opening, PROMPT.captures(line)) {
            (None, _) if line == "```console" || line == "<!-- given" => opening = Some(line),
            (None, _) => assert!(!PROMPT.is_match(line.trim_start()), "`{line}` is outside a console block"),
            (Some(_), _) if line == "```" || line == "-->" => opening = None,
            (Some(opening), Some(prompt)) => steps.push(Step {
                machine: if prompt[1].is_empty() { "studio" } else { &prompt[1] }.to_owned(),
                line: prompt[2].to_owned(),
                shown: (opening == "```console").then(String::new),
            }),
            (Some(_), None) => *steps.last_mut().unwrap().shown.as_mut().unwrap() += &format!("{line}\n"),
        }
    }
    steps
}

fn is_same_output(shown: &str, real: &str) -> bool {
    let lines = |text: &str| -> Vec<String> {
        let steady = |line| VOLATILE.replace_all(line, "#").split_whitespace().collect::<Vec<_>>().join(" ") + "\n";
        text.trim_end().lines().map(steady).collect()
    };
    let pattern = |line: String| if line == "...\n" { r"(.*\n)*".to_owned() } else { regex::escape(&line) };
    let pattern: String = lines(shown).into_iter().map(pattern).collect();
    Regex::new(&format!("^{pattern}$")).unwrap().is_match(&lines(real).concat())
}

/// The page's machines, which are in one mesh unless it joins them itself.
fn machines(world: &World, steps: &[Step]) -> BTreeMap<String, Machine> {
    let path = world.path_without_agent_clients();
    let is_named = |name: &&str| *name == "studio" || steps.iter().any(|step| step.machine == *name);
    let start = |name| {
        let mut machine = world.machine(name);
        machine.environment.push(("PATH".into(), path.clone()));
        machine.started("")
    };
    let machines: Vec<_> = ["studio", "laptop"].into_iter().filter(is_named).map(start).collect();
    if !steps.iter().any(|step| step.line.starts_with("meshctl join")) {
        join_all(&machines);
    }
    machines.into_iter().map(|machine| (machine.name.clone(), machine)).collect()
}

/// Each command whose output is not what the page shows, with its real output.
fn replay(steps: &[Step]) -> Vec<String> {
    let world = World::new();
    ["claude", "codex"].iter().for_each(|client| fake_program(&world, client, AGENT));
    let machines = machines(&world, steps);

    let (mut wrong, mut running, mut invite) = (Vec::new(), Vec::new(), String::new());
    for Step { machine, line, shown } in steps {
        let machine = &machines[machine];
        if let Some(line) = line.strip_suffix(" &") {
            running.push(machine.sh(&format!("exec {line}")).spawn());
            continue;
        }
        if shown.is_some() && machines.len() > 1 {
            machine.complete_board();
        }
        let ran = machine.sh(&format!("set +e; exec 2>&1; {}", line.replace("mesh1...", &invite))).run();
        invite = ran.out.split_whitespace().find(|word| word.starts_with("mesh1")).map_or(invite, str::to_owned);
        let real = ran.out.replace(machine.work.parent().unwrap().to_str().unwrap(), "/home/me");
        if !shown.as_ref().map_or(ran.code == 0, |shown| is_same_output(shown, &real)) {
            wrong.push(format!("$ {line}\n{real}"));
        }
    }
    for command in running {
        command.signal(Signal::TERM);
        command.wait();
    }
    wrong
}

#[test]
fn every_console_example_shows_the_real_output() {
    let (mut wrong, mut replayed) = (Vec::new(), 0);
    for page in pages() {
        let steps = steps(&fs::read_to_string(&page).unwrap());
        if !steps.is_empty() {
            wrong.extend(replay(&steps).iter().map(|real| format!("{}:\n{real}", page.display())));
            replayed += 1;
        }
    }
    assert!(wrong.is_empty(), "these print otherwise:\n\n{}", wrong.join("\n"));
    assert!(replayed >= 10, "only {replayed} pages have examples");
}

#[test]
fn an_example_may_differ_in_ids_and_ages_and_in_nothing_else() {
    let shown = "held (claim k3f9x2qa, for 42 min)\n...\nnow at b5c2068\n";
    assert!(is_same_output(shown, "held (claim abcdefgh, for 0 s)\none\ntwo\nnow at 1234567\n"));
    assert!(!is_same_output(shown, "lost (claim abcdefgh, for 0 s)\nnow at 1234567\n"));
    assert!(!is_same_output(shown, "held (claim abcdefgh, for 0 s)\nnow at 1234567\nmore\n"));
}
