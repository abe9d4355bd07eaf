use super::*;

#[test]
#[ignore = "needs the released binary; run .ci/upgrade"]
fn a_released_node_reads_footprints_with_lines_and_its_own_are_unknown_until_it_is_upgraded() {
    let world = World::new();
    let [old, new] = released_mesh(&world, ["a", "b"]);
    new.upgrade();
    // The settings that these machines are given turn footprints off.
    [&old, &new].iter().for_each(|machine| drop(machine.sh("rm .mesh.toml; meshctl board").ok()));
    old.write("README.md", "old\n");
    new.write("README.md", "new\n");

    eventually(|| new.ctl("conflicts README.md").run().code, |code| *code == 4);
    let has_readme = |footprint: &&serde_json::Value| footprint["paths"].to_string().contains("README.md");
    eventually(|| list(&old.complete_board()["footprints"]).iter().filter(has_readme).count(), |count| *count == 2);

    old.upgrade();
    eventually(|| new.ctl("conflicts README.md").run().code, |code| *code == 3);
}
