//! The git hooks beside a mistake in `.mesh.toml`.

use crate::support::*;

#[test]
fn an_unknown_key_is_named_and_only_a_held_path_is_refused() {
    let work = World::new().node("studio");
    work.ctl("setup git").ok();
    work.claim("api", "-x src");
    work.write(".mesh.toml", "colour = true\n");
    let as_ui = |line: &str| work.sh(line).session("ui");

    as_ui("echo more >> README.md && git commit -qam free").ok().says("unknown key `colour`");
    as_ui("git push -q origin HEAD:topic").ok().says("unknown key `colour`");

    as_ui("echo more >> src/lib.rs && git commit -qam held").exits(1).says("held by api").says("unknown key `colour`");
    as_ui("git commit -qam held --no-verify && git push -q origin HEAD:topic").exits(1).says("held by api");
    work.ctl("check README.md").exits(1).says("unknown key `colour`");
}

#[test]
fn a_damaged_file_stops_the_commit_and_names_its_line() {
    let work = World::new().node("studio");
    work.ctl("setup git").ok();
    work.write(".mesh.toml", "strict = true\nbase = [");
    work.commit().exits(1).says(".mesh.toml, line 2");
}

#[test]
fn with_strict_an_unknown_key_stops_the_commit_as_the_board_is_incomplete() {
    let work = World::new().node("studio");
    work.ctl("setup git").ok();
    work.claim("api", "-x src");
    work.write(".mesh.toml", "strict = true\ncolour = true\n");

    let commit = || work.sh("echo more >> README.md; git commit -qam free 2>&1 || echo stopped").ok().out;
    let said = eventually(commit, |said| said.contains("stopped"));
    assert!(said.contains("the guard cannot see everything") && said.contains("unknown key `colour`"), "{said}");
}
