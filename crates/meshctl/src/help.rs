//! The top-level help, in groups. clap lists commands in one flat list only.

use clap::builder::styling::Styles;
use clap::{Command, CommandFactory};

use crate::Cli;

const GROUPS: [(&str, &[&str]); 7] = [
    ("Start here", &["demo", "init", "board", "ui", "doctor"]),
    ("Claims", &["claim", "release", "who", "run", "transfer", "check", "events"]),
    ("Git", &["land", "conflicts", "collisions", "number", "worktree"]),
    ("Tasks", &["task", "supervise", "report"]),
    ("Agents", &["setup", "send", "inbox", "session", "wait", "nudge", "night", "duty", "mcp", "hook"]),
    (
        "Machines",
        &[
            "invite",
            "join",
            "nodes",
            "status",
            "up",
            "down",
            "service",
            "leave",
            "backup",
            "restore",
            "recover",
            "uninstall",
        ],
    ),
    ("Reference", &["manual", "completions"]),
];

const AFTER_HELP: &str = "Example: meshctl claim --exclusive src/release/ -m \"changelog generator\"\n\n\
    `meshctl` alone says where you stand and what to do next. `meshctl help COMMAND` explains one.\n\
    Exit codes: 0 done, 1 error, 2 usage, 3 refused, 4 cannot see, 5 no leader, 6 claim lost.";

/// The command line as its users are shown it: in the order of the groups, and without the hidden commands.
pub fn public_commands() -> Command {
    let all = Cli::command();
    let position = |command: &Command| {
        let mut names = GROUPS.iter().flat_map(|(_, names)| *names);
        names.position(|name| *name == command.get_name())
    };
    let mut public: Vec<_> = all.get_subcommands().filter(|command| !command.is_hide_set()).collect();
    public.sort_by_key(|command| position(command));

    Command::new("meshctl")
        .version(env!("CARGO_PKG_VERSION"))
        .about(all.get_about().cloned().unwrap_or_default())
        .max_term_width(100)
        .help_template(template(&all))
        .after_help(AFTER_HELP)
        .args(all.get_arguments())
        .subcommands(public)
}

fn template(all: &Command) -> String {
    let styles = Styles::default();
    let (header, literal) = (styles.get_header(), styles.get_literal());

    let mut template = String::from("{about}\n\n{usage-heading} {usage}\n");
    for (title, names) in GROUPS {
        template += &format!("\n{header}{title}:{header:#}\n");
        for name in names {
            let about = all.find_subcommand(name).and_then(Command::get_about).cloned().unwrap_or_default();
            template += &format!("  {literal}{name:<12}{literal:#} {about}\n");
        }
    }
    template + &format!("\n{header}Options of every command:{header:#}\n{{options}}{{after-help}}")
}
