//! Replacing the binary on disk under the processes that agents keep running.

use serde_json::json;

use super::client::*;
use crate::support::*;

/// The ways in which meshctl gets installed.
#[derive(Clone, Copy)]
enum Install {
    /// A file, which an upgrade replaces.
    File,
    /// A link into a folder for each version. An upgrade removes the old folder.
    Link,
}

impl Install {
    /// Gives the world a copy of the binary, so that the test may replace it.
    fn first(self, world: &World) {
        let script = match self {
            Self::File => "cp -L bin/meshctl copy; mv copy bin/meshctl",
            Self::Link => r#"mkdir v1; cp -L bin/meshctl v1/; ln -sf "$PWD/v1/meshctl" bin/meshctl"#,
        };
        world.sh(script).ok();
    }

    fn upgrade(self, world: &World) {
        let script = match self {
            Self::File => "cp bin/meshctl copy; mv copy bin/meshctl",
            Self::Link => r#"cp -R v1 v2; ln -sf "$PWD/v2/meshctl" bin/meshctl; rm -r v1"#,
        };
        world.sh(script).ok();
    }
}

#[test]
fn an_mcp_server_starts_its_node_after_the_binary_was_replaced() {
    for install in [Install::File, Install::Link] {
        let world = World::new();
        install.first(&world);
        let studio = world.node("studio");
        let mut server = Server::start(studio.ctl("mcp"), "an editor");

        install.upgrade(&world);
        studio.ctl("down").ok();

        let answer = server.call("claim", json!({ "paths": ["src/"], "exclusive": true }));
        assert_holds(&answer, &["granted"]);
    }
}

#[test]
fn an_mcp_server_whose_binary_is_gone_says_so_and_works_once_it_is_back() {
    let world = World::new();
    Install::File.first(&world);
    let studio = world.node("studio");
    let mut server = Server::start(studio.ctl("mcp"), "an editor");
    studio.ctl("down").ok();

    world.sh("cp bin/meshctl copy; rm bin/meshctl").ok();
    assert_holds(&server.fails("board", json!({})), &["meshctl is no longer at"]);

    world.sh("mv copy bin/meshctl").ok();
    assert_holds(&server.call("board", json!({})), &["This session is"]);
}

#[test]
fn a_supervisor_and_its_workers_go_on_after_the_binary_was_replaced() {
    // The first attempt waits for the upgrade and then fails, so that the old process must start the second.
    let worker = r#"
        if [ "$MESH_TASK $MESH_ATTEMPT" = "1 1" ]; then
            touch "$HOME/started"
            until [ -e "$HOME/upgraded" ] || [ ! -d "$HOME" ]; do sleep 0.1; done
            exit 1
        fi
        touch "t$MESH_TASK"; git add .; git commit -qm "task $MESH_TASK"; meshctl land"#;

    for install in [Install::File, Install::Link] {
        let world = World::new();
        install.first(&world);
        let studio = world.node("studio");
        studio.add_task("first");
        studio.add_task("second --after 1");
        let supervisor = studio.ctl("supervise --drain --retries 1 -- sh -ec").arg(worker).spawn();
        until(|| world.path("studio/started").exists());

        install.upgrade(&world);
        studio.write("../upgraded", "");

        supervisor.wait().exited(0);
        assert_eq!(world.sh("git -C origin.git log --format=%s main").ok().out, "task 2\ntask 1\nstart\n");
    }
}
