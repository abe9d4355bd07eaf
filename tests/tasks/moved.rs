//! A taken task follows its worktree.

use crate::support::*;

/// Task 1 is taken in the worktree `../first`, which `flags` shape. No process stands for its holder.
fn taken_in_worktree(world: &World, flags: &str) -> Machine {
    let alone = world.node("alone");
    alone.add_task("one --path src");
    alone.sh(&format!("git worktree add -q {flags} ../first")).ok();
    alone.by("ada", "task take").dir("../first").ok();
    alone
}

#[track_caller]
fn is_still_taken_in(world: &World, alone: &Machine, folder: &str) {
    let folder = world.path(&format!("alone/{folder}")).display().to_string();
    let task = eventually(|| alone.task(1), |task| task["worktree"] == folder || task["place"] == "lost");
    assert_eq!([&task["place"], &task["session"]], ["at", "ada"]);
    alone.by("bo", "task take").exits(3);
}

#[test]
fn a_task_stays_taken_when_its_worktree_is_moved_and_is_lost_when_that_is_removed() {
    for flags in ["-b topic", "--detach"] {
        let world = World::new();
        let alone = taken_in_worktree(&world, flags);

        alone.sh("git worktree move ../first ../second").ok();
        is_still_taken_in(&world, &alone, "second");
        alone.sh("git worktree move ../second ../third").ok();
        is_still_taken_in(&world, &alone, "third");

        alone.sh("git worktree remove ../third").ok();
        alone.sees_task(1, "place", "lost");
    }
}

#[test]
fn a_move_while_the_node_is_down_is_followed_even_without_footprints() {
    let world = World::new();
    world
        .machine("seeder")
        .sh("echo 'footprints = false' > .mesh.toml; git add .; git commit -qm off; git push -q")
        .ok();
    let alone = taken_in_worktree(&world, "-b topic");

    alone.sh("meshctl down; git worktree move ../first ../second; meshctl up").ok();
    is_still_taken_in(&world, &alone, "second");
}

#[test]
fn a_locked_worktree_whose_disk_is_away_is_unknown() {
    let world = World::new();
    let alone = taken_in_worktree(&world, "--lock -b topic");
    alone.write("../work/.mesh.toml", "footprints = false\n");

    alone.sh("mv ../first ../away").ok();
    alone.sees_task(1, "place", "unknown");
    alone.sh("mv ../away ../first").ok();
    alone.sees_task(1, "place", "at");
}

#[test]
fn a_second_move_is_followed_although_the_node_was_down_and_the_branch_was_renamed() {
    let world = World::new();
    let alone = taken_in_worktree(&world, "-b topic");
    alone.sh("git worktree move ../first ../second").ok();
    is_still_taken_in(&world, &alone, "second");

    alone.sh("meshctl down; git worktree move ../second ../third; git branch -m topic other; meshctl up").ok();
    is_still_taken_in(&world, &alone, "third");
}
