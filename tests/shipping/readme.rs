use std::fs;

use super::{fake_program, pages};
use crate::support::*;

/// Does what a task's brief asks of an agent.
const AGENT: &str = r#"
if [ -n "${MESH_REVIEW:-}" ]; then echo approve > "$MESH_REVIEW"; else mkdir -p src/dates; cat > src/dates/brief.md; fi"#;

/// The lines of the README's `sh` blocks.
fn commands() -> Vec<String> {
    let readme = fs::read_to_string(in_project("README.md")).unwrap();
    let blocks = readme.split("```").skip(1).step_by(2).filter_map(|block| block.strip_prefix("sh\n"));
    blocks.flat_map(str::lines).map(str::to_owned).collect()
}

#[test]
fn the_readmes_commands_do_what_it_says() {
    let world = World::new();
    fake_program(&world, "claude", AGENT);
    // Building is the business of `deploy/check-install`.
    fake_program(&world, "cargo", "case $1 in install) ;; *) exit 64 ;; esac");
    let (studio, laptop) = (world.node("studio"), world.node("laptop"));
    studio.write("deploy.sh", "#!/bin/sh\ntouch ../deployed\n");
    studio.write("docs/adr/0001-first.md", "");
    studio.write("docs/adr/0002-second.md", "");
    studio.sh("chmod +x deploy.sh; git add .; git commit -qm more; git push -q").ok();

    for line in commands() {
        match line.split_whitespace().take(2).collect::<Vec<_>>()[..] {
            ["meshctl", "invite"] => laptop.sh(&studio.sh(&line).ok().out).ok().out,
            ["meshctl", "ui"] => studio.sh(&format!("exec {line}")).spawn().until_it_says("http://127.0.0.1:").output(),
            // The demo has tests of its own.
            ["cargo", "run"] => {
                studio.sh(&line.replace("cargo run --profile quick -- demo", "meshctl demo --help")).ok().out
            }
            _ => studio.sh(&line).ok().out,
        };
    }
    let board = studio.complete_board();
    assert_eq!(each(&board["nodes"], "name"), ["laptop", "studio"]);
    assert_eq!(each(&board["numbers"], "number"), ["0003"]);
    assert_eq!(each(&studio.ctl("task list --all").json()["tasks"], "state"), ["closed"]);
    studio.sh("test -e ../deployed; git cat-file -e origin/main:src/dates/brief.md").ok();
}

#[test]
fn every_link_in_the_manual_leads_to_a_file_and_a_heading() {
    for page in pages() {
        let text = fs::read_to_string(&page).unwrap();
        let links = text.split("](").skip(1).map(|rest| rest.split(')').next().unwrap());
        for link in links.filter(|link| !link.contains("://")) {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_heading = || {
                let anchor = |line: &str| line.to_lowercase().replace(' ', "-").replace(['`', ',', '.', '\''], "");
                let text = fs::read_to_string(&target).unwrap();
                text.lines().filter_map(|line| line.split_once("# ")).any(|(_, title)| anchor(title) == heading)
            };
            assert!(target.exists() && (heading.is_empty() || has_heading()), "{}: {link}", page.display());
        }
    }
}
