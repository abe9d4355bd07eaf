use mesh_core::limits::UNREAD_PER_SESSION;
use mesh_proto::node_client::NodeClient;
use mesh_proto::{Caller, SendRequest};

use crate::support::*;

/// Over the node's own socket, as a thousand commands would take long.
fn send_many(machine: &Machine, to: &str, count: usize, padding: usize) {
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let mut node = NodeClient::connect(format!("unix://{}/node.sock", machine.home.display())).await.unwrap();
        for n in 0..count {
            let caller = Some(Caller { session: "writer".into(), ..Caller::default() });
            let text = format!("number {n}{}", ".".repeat(padding));
            node.send(SendRequest { caller, session: to.into(), text, seat: None }).await.unwrap();
        }
    });
}

#[test]
fn past_the_cap_on_unread_messages_a_sender_on_any_node_is_refused_and_none_is_lost() {
    let [here, there] = World::new().mesh(["here", "there"]);
    ["reader", "other"].into_iter().for_each(|session| drop(here.by(session, "board").ok()));
    eventually(|| each(&there.board()["sessions"], "name"), |names| names.contains(&"reader".into()));
    send_many(&here, "reader", UNREAD_PER_SESSION, 0);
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

#[test]
fn a_backlog_of_many_frames_arrives_whole_and_once_also_after_its_sender_restarts() {
    let [here, there] = World::new().mesh(["here", "there"]);
    there.claim("reader", "docs/");
    eventually(|| each(&here.board()["sessions"], "name"), |names| names.contains(&"reader".into()));

    for restarts in [false, true] {
        there.ctl("down").ok();
        send_many(&here, "reader@there", 60, 65_000);
        // After a restart, only its whole state can bring a copy up to date.
        if restarts {
            here.ctl("down").ok();
            here.ctl("up").ok();
        }
        let later = here.claim("writer", &format!("after/{restarts}"));
        there.ctl("up").ok();
        there.sees(&later, "held");

        let mut texts = Vec::new();
        until(|| {
            texts.extend(each(&there.by("reader", "inbox").json()["messages"], "text"));
            texts.len() >= 60
        });
        let mut expected: Vec<_> = (0..60).map(|n| format!("number {n}{}", ".".repeat(65_000))).collect();
        [&mut texts, &mut expected].into_iter().for_each(|all| all.sort());
        assert!(texts == expected, "{} messages arrived", texts.len());
    }
}
