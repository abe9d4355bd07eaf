//! Copies, links, slots and `setup`, in a user's worktree and in the one that `land` keeps.

use std::collections::BTreeSet;
use std::net::TcpListener;

use serde_json::{Value, json};

use crate::support::*;

fn with_settings(world: &World, settings: &str) -> Machine {
    let work = world.node("studio");
    let ignored = ".env\n*.local.yml\nnode_modules/\ntarget/\ncerts/\n";
    work.lands(&[(".gitignore", ignored), (".mesh.toml", &format!("[worktree]\n{settings}"))]);
    work.write(".env", "SECRET=1\n");
    work
}

fn prepare_new(work: &Machine, name: &str) -> Value {
    work.git(&format!("worktree add -q --detach ../{name}"));
    work.ctl(&format!("worktree prepare ../{name}")).json()
}

#[test]
fn only_ignored_files_are_copied_and_none_counts_as_a_change() {
    let work =
        with_settings(&World::new(), "copy = [\"./config/*.local.yml\", \"absent\"]\nlink = [\"node_modules/\"]");
    work.write(
        ".worktreeinclude",
        "\u{feff}# saved on Windows\r\n.env\r\ncerts/\r\n!*.key\r\nuntracked.txt\r\nREADME.md\r\n",
    );
    let files = ["config/a b.local.yml", "b.local.yml", "api/.env", "target/.env", "certs/a.pem", "certs/a.key"];
    files.into_iter().chain(["untracked.txt", "node_modules/a/.env"]).for_each(|file| work.write(file, file));

    let prepared = prepare_new(&work, "fix");
    assert_eq!(prepared["copied"], json!([".env", "api/.env", "certs/a.pem", "config/a b.local.yml"]));
    assert_eq!(prepared["linked"], json!(["node_modules"]));
    assert!(text(&prepared["notes"][0]).starts_with("absent was not copied"));
    assert_eq!(
        work.sh("git status --short; cat .env node_modules/a/.env").dir("../fix").ok().out,
        "SECRET=1\nnode_modules/a/.env"
    );
}

#[test]
fn preparing_again_refreshes_what_is_untouched_and_overwrites_nothing_else() {
    let work =
        with_settings(&World::new(), "copy = [\".env\", \"*.local.yml\", \"certs\"]\nsetup = \"echo ran >> ~/setups\"");
    ["a.local.yml", "certs/a.pem"].iter().for_each(|file| work.write(file, "old"));
    let first = prepare_new(&work, "fix");
    work.sh("echo mine > ../fix/.env; echo new > .env; echo new > a.local.yml; mkdir ~/elsewhere").ok();
    work.sh("rm -r ../fix/certs; ln -s ~/elsewhere ../fix/certs").ok();

    let second = work.ctl("worktree prepare").dir("../fix").json();
    assert_eq!(json!([second["slot"], second["port"]]), json!([first["slot"], first["port"]]));
    assert_eq!(second["kept"], json!([".env", "certs/a.pem"]));
    assert_eq!(work.sh("cat ../fix/.env ../fix/a.local.yml ~/setups; ls ~/elsewhere").ok().out, "mine\nnew\nran\n");
    assert_eq!(work.ctl("worktree prepare ../fix --again").json()["ran_setup"], true);
}

#[test]
fn worktrees_prepared_at_once_share_no_slot_or_port_and_a_slot_goes_with_its_worktree() {
    let work = with_settings(&World::new(), "");
    (0..12).for_each(|n| drop(work.git(&format!("worktree add -q --detach ../tree-{n}"))));
    let running: Vec<_> = (0..12).map(|n| work.ctl(&format!("worktree prepare ../tree-{n} --json")).spawn()).collect();
    let all: Vec<Value> = running.into_iter().map(|one| one.wait().exited(0).json()).collect();
    let distinct = |field: &str| all.iter().map(|one| one[field].as_u64().unwrap()).collect::<BTreeSet<_>>();
    assert_eq!(distinct("slot"), (1..=12).collect());
    assert_eq!(distinct("port").iter().map(|port| port / 10).collect::<BTreeSet<_>>().len(), 12);

    work.git("worktree remove ../tree-3");
    // If another test's preparation is probing this port just now, the next try gets it.
    let port = all[3]["port"].as_u64().unwrap() as u16 + 9;
    let _server = eventually(|| TcpListener::bind(("127.0.0.1", port)), Result::is_ok);
    let next = prepare_new(&work, "next");
    assert_eq!(next["slot"], all[3]["slot"]);
    assert!(!distinct("port").contains(&next["port"].as_u64().unwrap()));
}

#[test]
fn a_landing_finds_the_last_ones_build_and_nothing_else_of_it() {
    let settings = "copy = [\".env\"]\nsetup = \"mkdir ~/db-$MESH_SLOT\"\nteardown = \"rmdir ~/db-$MESH_SLOT\"";
    let work = with_settings(&World::new(), settings);
    work.branch_with("first", &["first.rs"]);
    work.sh("echo generated >> .gitignore; git commit -qam ignore").ok();
    work.branch_with("second", &["second.rs"]);

    let litter = "mkdir target; touch target/warm litter generated; echo x >> README.md; echo x >> .env; rm src/lib.rs";
    work.ctl("land first --check").arg(format!("{litter}; false")).exits(3);
    work.ctl("land second --check 'kill -9 $PPID'").exits(1).says("killed");
    let check = r#"test -d ~/db-$MESH_SLOT && cmp .env "$MESH_ROOT/.env" && ls -A . target > ~/seen && git status -s >> ~/seen"#;
    work.ctl("land second --check").arg(check).ok();
    let seen = work.sh("cat ~/seen; test ! -e ~/db-1").ok().out.replace('\n', " ");
    assert_eq!(seen, ".: .env .git .gitignore .mesh.toml README.md second.rs src target  target: warm ");

    work.sh("rm .env").ok();
    work.ctl("land first --check 'test ! -e .env -a -e target/warm'").ok();
}

#[test]
fn a_failed_setup_lands_nothing_and_shows_its_output() {
    let work = with_settings(&World::new(), "setup = \"echo no such package; exit 7\"");
    work.branch_with("topic", &["ours.rs"]);
    let error = &work.ctl("land --check true").json_exits(1)["error"];
    assert_eq!(error["code"], "setup_failed");
    assert!(text(&error["message"]).ends_with("exited with 7; its output ends: no such package"));
    assert_ne!(work.git("rev-parse topic"), work.git("-C ../../origin.git rev-parse main"));
}

#[test]
fn a_moved_clone_keeps_its_landing_worktree() {
    let work = with_settings(&World::new(), "");
    ["first", "second"].iter().for_each(|branch| work.branch_with(branch, &[branch]));
    work.ctl("land first --check 'mkdir target'").ok();
    work.sh("cd ..; mv work moved; cd moved; meshctl land second --check 'test -d target'").ok();
}

#[test]
fn a_path_that_leaves_the_checkout_is_refused() {
    let work = World::new().machine("studio");
    for setting in ["copy = [\"../secrets\"]", "link = [\".git/hooks\"]", "link = [\".\"]"] {
        work.write(".mesh.toml", format!("[worktree]\n{setting}\n"));
        work.ctl("worktree prepare").exits(1).says("line 2").says("not a path inside the checkout");
    }
}

#[test]
fn a_moved_clones_worktrees_keep_their_slots_and_one_that_lost_its_own_tears_nothing_down() {
    let work = with_settings(&World::new(), "setup = \"touch ~/db-$MESH_SLOT\"\nteardown = \"rm ~/db-$MESH_SLOT\"");
    ["a", "b"].iter().for_each(|name| drop(prepare_new(&work, name)));
    let moved = |script: &str| work.sh(&format!("cd ../moved; {script}")).ok().out;
    work.sh("mv ../work ../moved; mkdir ../work").ok();
    moved("git worktree repair; git worktree add -q --detach ../c; meshctl worktree prepare ../c");
    moved("meshctl worktree teardown ../b");
    assert_eq!(moved("cd ~; echo db-*"), "db-1 db-3\n");

    moved("mv ../a ../away; git worktree add -q --detach ../d; meshctl worktree prepare ../d");
    moved("git worktree repair ../away; meshctl worktree teardown ../away");
    assert_eq!(moved("cd ~; echo db-*"), "db-1 db-3\n");
}

#[test]
fn in_a_landing_the_root_checkouts_files_replace_what_an_earlier_check_left() {
    let work = with_settings(&World::new(), "copy = [\"a.local.yml\"]\nlink = [\"node_modules\"]");
    work.write("node_modules/a", "ours\n");
    work.branch_with("topic", &["ours.rs"]);
    work.ctl("land --check 'echo stale > a.local.yml; rm node_modules; mkdir node_modules; false'").exits(3);
    work.write("a.local.yml", "ours\n");
    work.ctl("land --check 'cmp a.local.yml node_modules/a'").ok();
}

#[test]
fn a_linked_secret_is_copied_whole_and_folders_stay_private_and_visible() {
    let settings =
        "copy = [\".env\", \"certs\"]\nlink = [\"data\"]\r\nsetup = \"\"\"\r\necho PORT >> .env\r\ntrue\"\"\"";
    let work = with_settings(&World::new(), settings);
    ["certs/a.pem", "data/a.csv"].iter().for_each(|file| work.write(file, ""));
    work.sh("mv .env ~/secrets; ln -s ~/secrets .env; ln -s a.pem certs/b.pem; chmod 700 certs").ok();
    prepare_new(&work, "fix");

    assert_eq!(work.sh("cat ~/secrets ../fix/.env").ok().out, "SECRET=1\nSECRET=1\nPORT\n");
    work.sh("test -L ../fix/certs/b.pem; ls -ld ../fix/certs").ok().says("drwx------");
    assert_eq!([work.git("status --short"), work.git("-C ../fix status --short")], ["?? data/", ""]);
}

#[test]
fn a_branchs_own_list_counts_and_a_killed_preparations_copies_are_refreshed() {
    let work = with_settings(&World::new(), "");
    work.write(".worktreeinclude", ".env\n");
    work.write("a.local.yml", "old");
    work.sh("git worktree add -q --detach ../fix; echo a.local.yml > ../fix/.worktreeinclude; cp -p .env ../fix").ok();
    assert_eq!(work.ctl("worktree prepare ../fix").json()["copied"], json!([".env", "a.local.yml"]));
    work.sh("echo new > .env; meshctl worktree prepare ../fix; cmp .env ../fix/.env").ok();
    work.ctl("worktree prepare src").exits(1).says("not the top folder");
}
