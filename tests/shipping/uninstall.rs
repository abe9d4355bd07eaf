//! `uninstall` takes out what `setup` put in, wherever that was.

use crate::support::*;

const OWN_HOOK: &str = "#!/bin/sh\necho mine\n";
const OWN_SETTINGS: &str = "{\n  \"model\": \"mine\"\n}\n";

#[test]
fn hooks_and_settings_go_from_every_clone_and_the_folder_only_on_request() {
    let work = World::new().node("studio");
    work.write(".git/hooks/pre-commit", OWN_HOOK);
    work.write("../.claude/settings.json", OWN_SETTINGS);
    work.sh("git clone -q . ../second; chmod +x .git/hooks/pre-commit").ok();
    let files = || {
        work.sh("cd ~; find . -path ./mesh -prune -o -name objects -prune -o -type f -exec cksum {} + | sort").ok().out
    };
    let before = files();
    work.sh("meshctl setup git; meshctl setup claude --user; cd ../second; meshctl setup git; meshctl setup gemini")
        .ok();
    let installed = files();

    let planned = work.ctl("uninstall --dry-run").dir("..").json();
    assert_eq!((files(), work.pid().is_some()), (installed, true));
    let done = work.ctl("uninstall").dir("..").json();
    assert_eq!(done["removed"], planned["removed"]);
    assert_eq!((files(), work.pid()), (before, None));

    work.ctl("uninstall --purge").exits(1).says("not confirmed");
    work.write("../mesh/notes.txt", "mine");
    work.ctl("uninstall --purge --yes").ok().says("notes.txt stays");
    assert_eq!(work.sh("ls -A ~/mesh").ok().out, "notes.txt\n");
}

#[test]
fn a_member_of_a_mesh_keeps_its_folder_and_one_failure_stops_nothing_else() {
    let [_studio, laptop] = World::new().mesh(["studio", "laptop"]);
    laptop.sh("meshctl setup git; meshctl setup claude; echo '{' > .claude/settings.json").ok();
    laptop.ctl("uninstall --purge --yes").exits(1).says("meshctl leave");
    laptop.sh("test -e .git/hooks/pre-commit").ok();

    laptop.ctl("uninstall").exits(1).says("settings.json cannot be edited").says("still a member");
    laptop.sh("test ! -e .git/hooks/pre-commit -a -e ~/mesh/state.redb").ok();
}

#[test]
fn what_a_moved_clone_has_left_is_named_and_goes_once_it_runs_there() {
    let work = World::new().node("studio");
    work.git("checkout -q -b topic");
    work.git("commit -q --allow-empty -m topic");
    work.sh("meshctl setup git; meshctl land --check true; mv ../work ../moved; mkdir ../work").ok();
    work.ctl("uninstall").ok().says("which is gone").says("its clone is gone");
    work.ctl("uninstall").dir("../moved").ok().says("removed: git hooks").says("removed: worktree");
}
