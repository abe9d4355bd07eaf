use super::*;

#[test]
#[ignore = "needs the released binary; run .ci/upgrade"]
fn a_released_land_and_todays_take_turns_and_tasks_close_as_before() {
    let world = World::new();
    let [old, new] = released_mesh(&world, ["a", "b"]);
    new.upgrade();
    new.complete_board();
    old.branch_with("first", &["first"]);
    new.branch_with("second", &["second"]);
    new.write(".mesh.toml", "[land]\nparallel = 2\n");
    new.add_task("one");
    new.ctl("task take 1").ok();

    let first = old.ctl("land --check 'echo begun; until [ -e ~/go ]; do sleep 0.05; done'").spawn();
    let first = first.until_it_says("begun\n");
    let second = new.ctl("land --check 'test -e first'").spawn().until_it_says("one at a time");
    assert_eq!(each(&new.ctl("land --queue").json()["queue"], "state"), ["checking", "waiting"]);
    old.complete_board();

    old.write("../go", "");
    first.wait().exited(0);
    second.wait().exited(0).says(&format!("upgrade meshctl on {}", old.name));
    new.ctl("task done 1 --commit HEAD").ok();
    assert_eq!(new.origin("for-each-ref --format='%(refname)'"), "refs/heads/main");
}
