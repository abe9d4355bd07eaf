//! A whole night with nobody there: workers that misbehave in every way, and a node and a supervisor that are killed.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::support::*;

const SLOTS_PER_MACHINE: usize = 2;
const SHARED_AREAS: u64 = 24;
/// The behaviours that `night_worker` knows, in the order in which tasks get them.
const KINDS: &str = "plain conflict conflict migration migration limit hang crash break lie always-break \
                     plain plain always-lie plain always-hang plain migration always-ask plain always-crash \
                     plain plain migration plain plain conflict plain plain plain plain migration plain plain";
const CHECK: &str = r#"sleep "${CHECK_SECONDS:-0}"
! grep -rqE '^(BROKEN|[<=>]{7})' areas NOTES && [ -z "$(ls db | cut -d_ -f1 | uniq -d)" ]"#;
const SETTINGS: &str = r#"check = "sh check"
shared = ["NOTES"]
[land]
parallel = 3
[series.db]
pattern = "db/{n}_*.sql"
ordered = true
"#;

struct Size {
    tasks: u64,
    /// A worker takes this many half seconds.
    ticks: u32,
    check_seconds: u32,
}

struct Planned {
    kind: &'static str,
    areas: BTreeSet<String>,
    can_be_done: bool,
}

/// Each is the sum, over all looks at which a task was ready, of that look's slots.
#[derive(Default)]
struct SlotCounts {
    all: usize,
    with_task: usize,
    with_worker: usize,
}

#[test]
fn a_short_night_lands_or_explains_every_task() {
    night(&Size { tasks: 22, ticks: 1, check_seconds: 0 });
}

#[test]
#[ignore = "a benchmark of several minutes; see docs/supervising.md"]
fn a_night_of_100_tasks() {
    let tasks = std::env::var("NIGHT_TASKS").map_or(100, |tasks| tasks.parse().unwrap());
    let ticks = std::env::var("NIGHT_WORK_SECONDS").map_or(20, |seconds| seconds.parse().unwrap()) * 2;
    night(&Size { tasks, ticks, check_seconds: 2 });
}

fn night(size: &Size) {
    let world = World::new();
    seed(&world, size);
    let machines = world.mesh(["a", "b", "c"]);
    let notify = format!(r#"printf '%s %s\n' "$MESH_KIND" "$MESH_REPORT" >> {}"#, world.path("told").display());
    machines[0].ctl("up --notify").arg(notify).ok();
    let plan = add_tasks(&machines[0], size);

    let began = Instant::now();
    let slots = run_through_faults(&world, &machines, size);
    let took = began.elapsed();

    let tasks = machines[0].ctl("task list --all").json()["tasks"].clone();
    check_landed_once(&world, &plan);
    check_explained(&world, &plan, list(&tasks));
    let rests = check_base_was_always_green(&world);

    let with = |status: &str| list(&tasks).iter().filter(|task| task["status"] == status).count();
    let percent = |part: usize| 100.0 * part as f64 / slots.all as f64;
    println!(
        "{} tasks in {} s: {} done, {} failed, {} asking, {} blocked; the base passed at all {rests} of its rests",
        size.tasks,
        took.as_secs(),
        with("done"),
        with("failed"),
        with("asking"),
        with("blocked")
    );
    println!(
        "while a task was ready, {:.1}% of the slots had a task, and {:.1}% a running worker",
        percent(slots.with_task),
        percent(slots.with_worker)
    );
}

fn seed(world: &World, size: &Size) {
    std::fs::write(world.path("seed/check"), CHECK).unwrap();
    std::fs::write(world.path("seed/.mesh.toml"), SETTINGS).unwrap();
    let areas =
        format!("for area in $(seq 0 {SHARED_AREAS}) $(seq -f own%g {}); do touch areas/$area; done", size.tasks);
    let files = format!("cd seed; mkdir areas db; {areas}; echo notes > NOTES; touch db/0001_start.sql");
    world.sh("mkdir running misbehaved; git -C origin.git config core.logAllRefUpdates true").ok();
    world.sh(&format!("{files}; git add .; git commit -qm seed; git push -q ../origin.git main")).ok();
}

fn add_tasks(machine: &Machine, size: &Size) -> BTreeMap<u64, Planned> {
    let mut random = fastrand::Rng::with_seed(17);
    let mut plan = BTreeMap::<u64, Planned>::new();
    for (id, kind) in (1..=size.tasks).zip(KINDS.split_whitespace().cycle()) {
        // A failed task's work keeps its paths blocked, so the hopeless ones have paths of their own.
        let is_hopeless = kind.starts_with("always-");
        let areas: BTreeSet<String> = match is_hopeless {
            true => [format!("own{id}")].into(),
            false => (0..random.usize(1..=2)).map(|_| random.u64(..SHARED_AREAS).to_string()).collect(),
        };
        let after = match id {
            12 => Some(11),
            _ => (id % 4 == 0 && !is_hopeless).then(|| random.u64(1..id)),
        };

        let mut words = format!("'{kind} {}'", Vec::from_iter(areas.iter().cloned()).join(" "));
        words.extend(areas.iter().map(|area| format!(" --path areas/{area}")));
        words.extend((kind == "migration").then(|| format!(" --path 'db/*_t{id}.sql'")));
        words.extend(after.map(|earlier| format!(" --after {earlier} --difficulty {earlier}")));
        assert_eq!(machine.add_task(&words), id);
        let can_be_done = !is_hopeless && after.is_none_or(|earlier| plan[&earlier].can_be_done);
        plan.insert(id, Planned { kind, areas, can_be_done });
    }
    plan
}

fn run_through_faults(world: &World, machines: &[Machine; 3], size: &Size) -> SlotCounts {
    let start = |machine: &Machine| {
        let flags = "--land --push --drain --retries 3 --silent-after 4s --limit-backoff 2s --review --reviewer";
        let call = machine.ctl(&format!("supervise --max {SLOTS_PER_MACHINE} {flags}"));
        let call = call.arg(r#"echo approve > "$MESH_REVIEW""#).arg("--").arg(in_project("tests/tasks/night_worker"));
        let call = call.env("WORLD", world.path("")).env("TICKS", size.ticks.to_string());
        call.env("CHECK_SECONDS", size.check_seconds.to_string()).spawn()
    };
    let mut supervisors = machines.each_ref().map(start);
    let mut slots = SlotCounts::default();
    let (mut open, mut progressed, mut faults) = (size.tasks as usize, Instant::now(), 0);

    while !supervisors.iter_mut().all(Background::has_ended) {
        std::thread::sleep(Duration::from_millis(300));
        let listed = machines[0].ctl("task list").json();
        let tasks = list(&listed["tasks"]);
        slots.add(world, &listed);
        if std::mem::replace(&mut open, tasks.len()) > open {
            progressed = Instant::now();
        }
        let logs = || world.sh("tail -n 5 ./*/mesh/tasks/*/log").run().out;
        assert!(progressed.elapsed() < TIMEOUT * 3, "it stalled: {listed}\n{}", logs());

        let closed = size.tasks as usize - open;
        if faults == 0 && closed * 5 >= size.tasks as usize {
            supervisors[1].signal(Signal::KILL);
            eventually(|| told(world), |told| told.contains("supervisor_lost"));
            supervisors[1] = start(&machines[1]);
            faults += 1;
        } else if faults == 1 && closed * 5 >= size.tasks as usize * 2 {
            machines[2].kill();
            std::thread::sleep(Duration::from_secs(2));
            machines[2].ctl("up").ok();
            faults += 1;
        }
    }
    assert_eq!(faults, 2);
    supervisors.into_iter().for_each(|supervisor| drop(supervisor.wait().exited(3)));
    slots
}

impl SlotCounts {
    fn add(&mut self, world: &World, listed: &Value) {
        let tasks = list(&listed["tasks"]);
        if !tasks.iter().any(|task| task["status"] == "ready") {
            return;
        }
        let pid_of = |task: &&Value| {
            std::fs::read_to_string(world.path(&format!("running/{}", task["id"]))).ok()?.trim().parse().ok()
        };
        for node in ["a", "b", "c"] {
            let here = || tasks.iter().filter(move |task| task["node"] == node && task["supervised"] == true);
            self.all += SLOTS_PER_MACHINE;
            self.with_task += here()
                .filter(|task| task["status"] == "working" || task["status"] == "reviewing")
                .count()
                .min(SLOTS_PER_MACHINE);
            let workers = here().filter(|task| pid_of(task).is_some_and(is_running)).count();
            self.with_worker += workers.min(SLOTS_PER_MACHINE);
        }
    }
}

fn check_landed_once(world: &World, plan: &BTreeMap<u64, Planned>) {
    let landed = || plan.iter().filter(|(_, planned)| planned.can_be_done);
    let mut expected: Vec<String> = Vec::new();
    for (id, Planned { kind, areas, .. }) in landed() {
        expected.extend(areas.iter().map(|area| format!("areas/{area}:{id}")));
        expected.extend((*kind == "conflict").then(|| format!("NOTES:{id}")));
        expected.extend((*kind == "migration").then(|| format!("db:-- {id}")));
    }

    let lines = world.on_base(r"grep '[0-9]' main -- areas NOTES db | sed 's/^main://; s|^db/[^:]*|db|'");
    let mut found: Vec<String> = lines.lines().map(str::to_owned).collect();
    found.sort();
    expected.sort();
    assert_eq!(found, expected);
    assert!(!world.path("early").exists(), "a task began before its dependency had landed");
}

/// Every notification so far.
fn told(world: &World) -> String {
    std::fs::read_to_string(world.path("told")).unwrap_or_default()
}

fn check_explained(world: &World, plan: &BTreeMap<u64, Planned>, tasks: &[Value]) {
    let told = || told(world);
    eventually(told, |told| told.contains("queue_stuck"));
    for task in tasks {
        let id = task["id"].as_u64().unwrap();
        let (status, reason) = match plan[&id].kind {
            _ if plan[&id].can_be_done => ("done", ""),
            "always-break" => ("failed", "the check"),
            "always-lie" => ("failed", "no change"),
            "always-hang" => ("failed", "was silent"),
            "always-crash" => ("failed", "exited with 137"),
            "always-ask" => ("asking", "Which one?"),
            _ => ("blocked", "waits for task"),
        };
        assert!(task["status"] == status && text(&task["reason"]).contains(reason), "{task}");
        // A task that waits for a failed one is named only in the news that the queue is stuck.
        let names_it = |line: &str| match status {
            "blocked" => line
                .rsplit_once("blocked (")
                .is_some_and(|(_, ids)| ids.split([',', ' ', ')']).any(|listed| listed == id.to_string())),
            _ => line.contains(&format!("task {id} (")),
        };
        if status != "done" {
            eventually(told, |told| told.lines().any(names_it));
        }
    }
}

/// Returns at how many commits it has rested.
fn check_base_was_always_green(world: &World) -> usize {
    let rests = world.on_base("log -g --format=%H main");
    world.sh("git clone -q origin.git replay").ok();
    for commit in rests.lines() {
        world.sh(&format!("cd replay; git checkout -q {commit}; sh check")).ok();
    }
    rests.lines().count()
}
