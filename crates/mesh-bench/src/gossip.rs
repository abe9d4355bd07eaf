//! How soon an advisory claim reaches every node, beside a Serf event.

use std::time::Duration;

use futures_util::future::try_join_all;
use mesh_proto::{Event, EventsRequest};
use tokio::time::sleep;
use tonic::Streaming;

use crate::Result;
use crate::figures::{Target, median, row, timed};
use crate::mesh::Mesh;
use crate::serf::Serf;
use crate::server::Sandbox;

const NODES: usize = 20;
const PAUSE: Duration = Duration::from_millis(400);

/// The median time, over `count` claims made on `sender`, until the last node reports one.
pub async fn claims_spread(mesh: &Mesh<'_>, sender: usize, label: &str, count: usize) -> Result<f64> {
    let follow = async |node| {
        let request = EventsRequest { since_ms: Some(0), follow: true, ..EventsRequest::default() };
        Result::Ok(mesh.session(node, "").await?.node.events(request).await?.into_inner())
    };
    let mut streams = try_join_all((0..mesh.homes.len()).map(follow)).await?;
    let mut times = Vec::new();
    let mut session = mesh.session(sender, "sender").await?;
    for n in 0..count {
        sleep(PAUSE).await;
        let path = format!("{label}/{n}.rs");
        let hears = async |stream: &mut Streaming<Event>| {
            while !stream.message().await?.ok_or("a node stopped")?.text.contains(&path) {}
            Result::Ok(())
        };
        let spreading = async {
            session.claim(&path, false).await?;
            try_join_all(streams.iter_mut().map(hears)).await.map(drop)
        };
        times.push(timed(spreading).await?);
    }
    Ok(median(&times))
}

pub async fn spread(sandbox: &Sandbox, rounds: usize) -> Result {
    let ours = Mesh::on_loopback(sandbox, "mesh", NODES).await?;
    let mut theirs = Serf::start(sandbox, NODES).await?;
    // Serf's news of the joins would compete with the first events.
    sleep(Duration::from_secs(5)).await;
    let mut all = Vec::new();
    for round in 0..rounds {
        let mut events = Vec::new();
        for n in 0..5 {
            sleep(PAUSE).await;
            events.push(theirs.spread(&format!("event-{round}-{n}"))?);
        }
        all.push((claims_spread(&ours, round * 3 % NODES, &format!("round-{round}"), 5).await?, median(&events)));
    }
    row("An advisory claim reaches all of 20 nodes", "ms", &all, Target::AtMost(0.1));
    Ok(())
}
