//! `supervise --push`: work that moves between machines.

use super::{Night, supervise};
use crate::support::*;

const BEGIN_AND_WAIT: &str =
    r#"echo first > f; git add f; git commit -qm first; echo unsaved > g; echo $$ > "$HOME/pid"; exec sleep 1000"#;

fn pushed(world: &World) -> String {
    world.on_base("for-each-ref --format='%(refname:short) %(subject)' refs/heads/task")
}

#[test]
fn a_task_whose_machine_is_gone_goes_on_elsewhere_and_that_machine_later_lands_nothing_and_loses_nothing() {
    let world = World::new();
    let [studio, laptop] = world.mesh(["studio", "laptop"]);
    Night::set_check(&studio, "true");
    let id = studio.add_task("one");
    let flags = "--land --push --ttl 2s";
    let first = supervise(&laptop, flags, BEGIN_AND_WAIT);
    eventually(|| pushed(&world), |branches| branches == "task/1-one first\n");
    until(|| world.path("laptop/pid").exists());

    let remote = studio.ctl("task diff 1").ok().says("+first").says("has not committed and pushed").out;
    assert!(!remote.contains("unsaved"), "{remote}");
    laptop.ctl("task diff 1").ok().says("+first").says("+unsaved");

    laptop.freeze();
    supervise(&studio, &format!("{flags} --drain"), "echo second >> f").wait().exited(0);
    assert_eq!(world.on_base("show main:f"), "first\nsecond\n");
    let landed = world.on_base("rev-parse main");

    laptop.thaw();
    first.until_it_says("is closed, done in");
    assert_eq!((world.on_base("rev-parse main"), pushed(&world)), (landed, String::new()));
    assert_eq!(world.sh("cat laptop/work.tasks/task-1/g").ok().out, "unsaved\n");
    assert_eq!(studio.task(id)["node"], "studio");
}

#[test]
fn commits_that_someone_else_put_on_the_branch_are_not_overwritten() {
    let Night { world, alone } = Night::with_check("false");
    alone.add_task("one");
    let script =
        r#"git push -q origin "$(git commit-tree -p HEAD -m theirs HEAD^{tree})":refs/heads/task/1-one; touch f"#;
    supervise(&alone, "--land --push --drain --retries 0", script).wait().exited(3);
    let branch = text(&alone.task(1)["pushed_to"]);
    assert_eq!(pushed(&world), format!("task/1-one theirs\n{branch} one\n"));
}

#[test]
fn work_that_landed_just_before_its_machine_went_is_not_done_again() {
    let world = World::new();
    let [studio, laptop] = world.mesh(["studio", "laptop"]);
    // After a squash, the other machine never has the commit that was landed.
    studio.write(".mesh.toml", "check = 'true'\n[land]\nstrategy = 'squash'\n");
    studio.sh("git add .; git commit -qm settings; git push -q").ok();
    let stop = format!("#!/bin/sh\n! grep -q refs/heads/main || kill -9 $(cat {})\n", world.path("victims").display());
    std::fs::write(world.path("origin.git/hooks/post-receive"), stop).unwrap();
    world.sh("chmod +x origin.git/hooks/post-receive").ok();
    let id = studio.add_task("one");

    let script = r#"until [ -e "$HOME/../victims" ]; do sleep 0.1; done; ps -o ppid= -p $PPID >> "$HOME/../victims"; echo once >> f"#;
    let first = supervise(&laptop, "--land --ttl 2s", script);
    studio.sees_task(id, "status", "working");
    std::fs::write(world.path("victims"), format!("{}\n", first.pid())).unwrap();
    until(|| world.sh("git -C origin.git cat-file -e main:f").run().code == 0);
    assert_eq!(first.wait().code, 137);

    studio.ctl("task drop 1").ok();
    supervise(&studio, "--land --drain", "echo twice >> f").wait().exited(0);
    assert_eq!((world.on_base("show main:f").as_str(), &studio.task(id)["status"]), ("once\n", &"done".into()));
}

#[test]
fn without_a_push_the_diff_says_where_the_work_is() {
    let world = World::new();
    let [studio, laptop] = world.mesh(["studio", "laptop"]);
    studio.add_task("one");
    studio.ctl("task diff 1").exits(1).says("no worktree here");
    supervise(&laptop, "--drain", "touch f").wait().exited(0);
    studio.ctl("task diff 1").exits(1).says("is on laptop").says("--push");
}
