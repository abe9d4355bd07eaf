use std::fs;

use crate::support::*;

/// Each command's whole name, and its help.
fn helps(machine: &Machine) -> Vec<(String, String)> {
    let manual = machine.ctl("manual").ok().out;
    let (commands, _) = manual.split_once("\n## Error codes").unwrap();
    let sections = commands.split("\n##").skip(1).map(|section| section.split_once('\n').unwrap());
    sections.map(|(name, help)| (name.trim_start_matches(['#', ' ']).to_owned(), help.to_owned())).collect()
}

#[test]
fn the_page_of_commands_is_what_the_help_says() {
    let (written, kept) = (World::new().machine("alone").ctl("manual").ok().out, in_project("docs/commands.md"));
    assert!(
        written == fs::read_to_string(kept).unwrap(),
        "it is stale: run `cargo run -q -- manual > docs/commands.md`"
    );
}

#[test]
fn every_command_has_an_example_of_itself_with_options_that_exist() {
    let alone = World::new().machine("alone");
    let helps = helps(&alone);
    assert!(helps.iter().any(|(name, _)| name == "meshctl task done"));
    for (name, help) in helps {
        let (_, example) = help.split_once("Example").unwrap_or_else(|| panic!("`{name}` has no example"));
        let example = example.split("\n\n").next().unwrap().replace('\n', " ");
        let start = example.find(&name).unwrap_or_else(|| panic!("the example of `{name}` is of another command"));
        let call = example[start..].split(['`', ')', '>', '<', '&']).next().unwrap().split(" -- ").next().unwrap();
        // What comes before --help is still parsed.
        alone.ctl(&format!("{} --help", &call["meshctl".len()..])).ok().says("Usage:");
    }
}

#[test]
fn the_help_lists_each_command_once_under_its_group_and_on_one_line() {
    let alone = World::new().machine("alone");
    let help = alone.ctl("--help").ok().out;
    let (groups, _) = help.split_once("Options of every command:").unwrap();
    let titles: Vec<_> = groups.lines().filter_map(|line| line.strip_suffix(':')).collect();
    assert_eq!(titles, ["Start here", "Claims", "Git", "Tasks", "Agents", "Machines", "Reference"]);

    let listed = groups.lines().filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    let documented = helps(&alone).into_iter().filter_map(|(name, _)| Some(name.strip_prefix("meshctl ")?.to_owned()));
    assert_eq!(Vec::from_iter(listed), Vec::from_iter(documented.filter(|name| !name.contains(' '))));
    assert_eq!(alone.ctl("help").ok().out, help);
    assert_eq!(alone.ctl("-h").ok().out, help);
}

#[test]
fn every_command_has_a_man_page() {
    let alone = World::new().machine("alone");
    alone.ctl("manual --man pages/man1").ok();
    for (name, _) in helps(&alone) {
        let page = fs::read_to_string(alone.work.join(format!("pages/man1/{}.1", name.replace(' ', "-")))).unwrap();
        assert!(page.contains(".SH SYNOPSIS") && page.contains("Example"), "{page}");
    }
    let run = fs::read_to_string(alone.work.join("pages/man1/meshctl-run.1")).unwrap();
    assert!(run.contains("SYNOPSIS\nmeshctl run [OPTIONS] [PATH]... \\-\\- <COMMAND>...\n"), "{run}");
    alone.ctl("manual --man README.md").exits(1).says("cannot write into README.md");
    assert_eq!(alone.pid(), None);
}

#[test]
fn bash_completes_public_commands_and_their_options() {
    let world = World::new();
    let Some(()) = needs(&world, &["bash"]) else { return };
    let complete = |words: &str| {
        let script = format!(
            r#"eval "$(meshctl completions bash)"; COMP_WORDS=(meshctl {words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
            _meshctl meshctl "${{COMP_WORDS[COMP_CWORD]}}" "${{COMP_WORDS[COMP_CWORD - 1]}}"; echo "${{COMPREPLY[@]}}""#
        );
        world.sh(r#"bash -c "$SCRIPT""#).env("SCRIPT", script).ok().out
    };
    assert_eq!(complete("ser"), "service\n");
    assert_eq!(complete("task done --com"), "--commit\n");
    assert_eq!(complete("claim --js"), "--json\n");
    world.sh("meshctl completions zsh").ok().says("#compdef meshctl");
    world.sh("meshctl completions fish").ok().says("complete -c meshctl");
    world.sh("meshctl completions csh").exits(2).says("bash");
}

#[test]
fn a_newcomers_slips_get_a_way_forward() {
    let alone = World::new().machine("alone");
    assert!(!format!("{:?}", alone.ctl("tasks").exits(2).says("'task'")).contains("task-worker"));
    alone.ctl("serve --help").exits(2).says("'service'");
    alone.ctl("release").exits(2).says("--all");
    alone.ctl("setup").exits(2).says("claude");
    alone.ctl("claim README.md my first claim").ok().says("my, first, claim").says("with -m");
    assert!(!alone.ctl("claim src docs/new.md").ok().out.contains("with -m"));
    alone.ctl("task add Draft").ok();
    alone.ctl("task take").exits(3).says("meshctl task ready 1");
    alone.ctl("night --for 1h").ok().says("meshctl up --nudge");
}

#[test]
fn binstall_looks_for_the_archives_that_the_release_workflow_makes() {
    let read = |file| fs::read_to_string(in_project(file)).unwrap();
    let (workflow, manifest) = (read(".github/workflows/release.yml"), read("crates/meshctl/Cargo.toml"));
    assert!(workflow.contains(r#"deploy/archive target/release/meshctl "meshctl-$GITHUB_REF_NAME-$PLATFORM""#));

    let platforms = workflow.lines().filter_map(|line| line.split_once("platform: ")?.1.strip_suffix(" }"));
    let archives: Vec<_> = platforms.map(|platform| format!("meshctl-v{{ version }}-{platform}")).collect();
    assert_eq!(archives.len(), manifest.matches("pkg-url").count());
    for archive in archives {
        assert!(manifest.contains(&format!("/v{{ version }}/{archive}.tar.gz\"\nbin-dir = \"{archive}/{{ bin }}\"")));
    }
}
