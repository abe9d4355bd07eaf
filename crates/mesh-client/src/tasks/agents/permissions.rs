//! What a worker may run, for the clients that take a list. Each command is a prefix: arguments may follow it.

pub const READING_GIT: [&str; 7] =
    ["git status", "git diff", "git log", "git show", "git blame", "git ls-files", "git rev-parse"];

/// These clients' editing tools can neither move nor delete a file.
const EDITING_GIT: [&str; 2] = ["git mv", "git rm"];

const MESHCTL: [&str; 9] = [
    "meshctl board",
    "meshctl claim",
    "meshctl conflicts",
    "meshctl number next",
    "meshctl task add",
    "meshctl task ask",
    "meshctl task note",
    "meshctl task show",
    "meshctl who",
];

/// The MCP tools that do no more than those commands.
pub const MCP_TOOLS: [&str; 7] = ["board", "claim", "conflicts", "next_number", "task_add", "tasks", "who"];

/// What a worker may run besides [`READING_GIT`].
pub fn worker_commands(check: Option<&str>) -> Vec<&str> {
    let mut commands = [&EDITING_GIT[..], &MESHCTL].concat();
    commands.extend(check.map(steps_of).unwrap_or_default());
    commands
}

/// The commands of a line such as `make lint && make test`, since clients judge each by itself.
fn steps_of(check: &str) -> Vec<&str> {
    let steps = check.split("&&").flat_map(|part| part.split([';', '\n']));
    let steps: Vec<&str> = steps.map(str::trim).filter(|step| !step.is_empty()).collect();

    // A cut inside quotes leaves a piece that is no command.
    let are_whole = steps.iter().all(|step| shlex::split(step).is_some());
    if are_whole { steps } else { vec![check.trim()] }
}
