use mesh_core::limits::UNREAD_PER_SESSION;
use mesh_proto::node_client::NodeClient;
use mesh_proto::{Caller, SendRequest};

use crate::support::*;

/// Over the node's own socket, as a thousand commands would take long.
fn send_many(machine: &Machine, to: &str, count: usize) {
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let mut node = NodeClient::connect(format!("unix://{}/node.sock", machine.home.display())).await.unwrap();
        for n in 0..count {
            let caller = Some(Caller { session: "writer".into(), ..Caller::default() });
            node.send(SendRequest { caller, session: to.into(), text: format!("number {n}"), seat: None })
                .await
                .unwrap();
        }
    });
}

#[test]
fn past_the_cap_on_unread_messages_a_sender_on_any_node_is_refused_and_none_is_lost() {
    let [here, there] = World::new().mesh(["here", "there"]);
    ["reader", "other"].into_iter().for_each(|session| drop(here.by(session, "board").ok()));
    eventually(|| each(&there.board()["sessions"], "name"), |names| names.contains(&"reader".into()));
    send_many(&here, "reader", UNREAD_PER_SESSION);
    here.by("writer", "send reader hello").exits(1).says("limit of 1000 unread messages");
    here.by("writer", "send other hello").ok();

    // Whatever is accepted before the news arrives waits with its sender.
    let mut accepted = 0;
    let refusal = eventually(
        || {
            let ran = there.by("writer", "send reader@here late").run();
            accepted += usize::from(ran.code == 0);
            ran
        },
        |ran| ran.code != 0,
    );
    refusal.exited(1).says("limit of 1000 unread messages");

    let mut read = 0;
    until(|| {
        read += list(&here.by("reader", "inbox").json()["messages"]).len();
        read == UNREAD_PER_SESSION + accepted
    });
    until(|| there.by("writer", "send reader@here again").run().code == 0);
}
