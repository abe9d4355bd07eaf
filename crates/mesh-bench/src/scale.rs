//! Many real nodes, each in a network namespace of its own, with ten sessions and a hundred claims apiece.

use std::time::{Duration, Instant};

use tokio::time::sleep;

use crate::Result;
use crate::figures::median;
use crate::gossip::claims_spread;
use crate::mesh::{Mesh, Session};
use crate::server::{Sandbox, Server, eventually};

/// One whole round of renewals at the default TTL.
const IDLE_FOR: Duration = Duration::from_secs(40);
const LONGEST_RECOVERY: Duration = Duration::from_secs(180);
/// In cores. Processor time is counted in ticks.
const TICKS_ERROR: f64 = 0.02;

/// Hosts around one router, which leads nowhere. On a bridge they would overflow the kernel's table of neighbours.
struct StarNetwork<'a> {
    sandbox: &'a Sandbox,
    prefix: String,
}

impl<'a> StarNetwork<'a> {
    fn new(sandbox: &'a Sandbox, hosts: usize) -> Result<Self> {
        let star = Self { sandbox, prefix: format!("meshctl-bench-{}", std::process::id()) };
        let router = format!("{}-router", star.prefix);
        sandbox.sh(&format!(
            "ip netns add {router}; ip netns exec {router} sh -c 'echo 1 > /proc/sys/net/ipv4/ip_forward'"
        ))?;
        for n in 0..hosts {
            let host = format!("{}-{n}", star.prefix);
            sandbox.sh(&format!(
                "ip netns add {host}; ip -n {router} link add name h{n} type veth peer name eth0 netns {host}
                ip -n {router} addr add 198.18.{n}.1/24 dev h{n}; ip -n {router} link set dev h{n} up
                ip -n {host} addr add 198.18.{n}.2/24 dev eth0; ip -n {host} link set dev eth0 up; ip -n {host} link set dev lo up
                ip -n {host} route add 198.18.0.0/16 via 198.18.{n}.1"
            ))?;
        }
        Ok(star)
    }
}

impl Drop for StarNetwork<'_> {
    fn drop(&mut self) {
        let delete =
            format!("for n in $(ip netns list | grep -o '^{}-[^ ]*'); do ip netns delete $n; done", self.prefix);
        if let Err(error) = self.sandbox.sh(&delete) {
            eprintln!("the network namespaces {}-* were not deleted: {error}", self.prefix);
        }
    }
}

fn bytes_sent(server: &Server) -> Result<f64> {
    let devices = server.read("net/dev")?;
    Ok(devices.split("eth0:").nth(1).and_then(|counts| counts.split_whitespace().nth(8)).ok_or("no eth0")?.parse()?)
}

/// Of the median node.
async fn idle_costs(mesh: &Mesh<'_>) -> Result<String> {
    let each = |cost: fn(&Server) -> Result<f64>| mesh.servers.iter().map(cost).collect::<Result<Vec<_>>>();
    sleep(Duration::from_secs(8)).await;
    let before = (each(bytes_sent)?, each(Server::cpu_seconds)?);
    sleep(IDLE_FOR).await;
    let per_second = |after: Vec<f64>, before: Vec<f64>| {
        median(&after.iter().zip(before).map(|(after, before)| after - before).collect::<Vec<_>>())
            / IDLE_FOR.as_secs_f64()
    };
    let sent = per_second(each(bytes_sent)?, before.0);
    let cpu = per_second(each(Server::cpu_seconds)?, before.1);
    Ok(format!(
        "sends {sent:.0} B/s, uses {:.2}% of a core and {:.0} MB",
        cpu * 100.0,
        median(&each(Server::resident_mb)?)
    ))
}

/// By all nodes together, over the next few seconds.
async fn cores_in_use(mesh: &Mesh<'_>) -> Result<f64> {
    let spent = || mesh.servers.iter().map(Server::cpu_seconds).sum::<Result<f64>>();
    let (before, began) = (spent()?, Instant::now());
    sleep(Duration::from_secs(4)).await;
    Ok((spent()? - before) / began.elapsed().as_secs_f64())
}

/// How long it takes until the nodes use at most a third more than `at_rest`.
async fn until_idle(mesh: &Mesh<'_>, at_rest: f64) -> Result<Duration> {
    let began = Instant::now();
    while began.elapsed() < LONGEST_RECOVERY {
        let waited = began.elapsed();
        if cores_in_use(mesh).await? <= at_rest * 4.0 / 3.0 + TICKS_ERROR {
            return Ok(waited);
        }
    }
    Err(format!("the nodes still use {:.2} cores, and used {at_rest:.2} at rest", cores_in_use(mesh).await?).into())
}

/// Each worker's first claim is exclusive.
async fn claim(session: &mut Session, node: usize, worker: usize, n: usize) -> Result {
    session.claim(&format!("node{node}/worker{worker}/{n}.rs"), n == 0).await.map(drop)
}

async fn check_converged(mesh: &Mesh<'_>, node: usize, claims: usize) -> Result {
    let board = mesh.session(node, "").await?.board().await?;
    match board.complete && board.claims.iter().filter(|claim| claim.state == "held").count() == claims {
        true => Ok(()),
        false => Err(format!("n{node} has {} of {claims} claims; {:?}", board.claims.len(), board.gaps.first()).into()),
    }
}

pub async fn measure(sandbox: &Sandbox, nodes: usize) -> Result {
    let star = StarNetwork::new(sandbox, nodes)?;
    let began = Instant::now();
    let host = |n| {
        let mut command = sandbox.command("ip");
        command.args(["netns", "exec", &format!("{}-{n}", star.prefix)]).arg(&sandbox.meshctl);
        Ok((command, format!("198.18.{n}.2:7468")))
    };
    let mesh = Mesh::start(sandbox, "mesh", nodes, host).await?;
    println!("{nodes} nodes: joined one by one in {:.0} s", began.elapsed().as_secs_f64());
    println!("{nodes} nodes, no claims: an idle node {}", idle_costs(&mesh).await?);

    // A node renews once whatever it holds, so this is the figure that more claims must not raise.
    for node in 0..nodes {
        let mut session = mesh.session(node, "worker-0").await?;
        let (claimed, ()) = tokio::join!(claim(&mut session, node, 0, 0), sleep(IDLE_FOR / nodes as u32));
        claimed?;
    }
    println!("{nodes} nodes, one exclusive claim each: an idle node {}", idle_costs(&mesh).await?);
    let at_rest = cores_in_use(&mesh).await?;
    println!("{nodes} nodes use {at_rest:.2} cores together");

    let began = Instant::now();
    let work = async |(node, worker): (usize, usize)| {
        for n in 0..10 {
            // A claim that is repeated is the same claim.
            let attempt =
                async || claim(&mut mesh.session(node, &format!("worker-{worker}")).await?, node, worker, n).await;
            eventually(attempt).await?;
        }
        Result::Ok(())
    };
    let workers = (0..nodes).flat_map(|node| (0..10).map(move |worker| (node, worker)));
    futures_util::future::try_join_all(workers.map(work)).await?;
    println!(
        "{nodes} nodes: {} claims were made on all at once in {:.0} s",
        nodes * 100,
        began.elapsed().as_secs_f64()
    );

    println!("{nodes} nodes: idle again {:.0} s after that", until_idle(&mesh, at_rest).await?.as_secs_f64());
    for node in 0..nodes {
        // Idle processors do not mean that the last repairs have been made, so a late board is reported and awaited.
        if let Err(fault) = check_converged(&mesh, node, nodes * 100).await {
            let began = Instant::now();
            println!("{nodes} nodes: at the first look, {fault}");
            eventually(async || check_converged(&mesh, node, nodes * 100).await).await?;
            println!("{nodes} nodes: that board was whole {:.0} s later", began.elapsed().as_secs_f64());
        }
    }
    println!("{nodes} nodes: every board is complete, and has every claim");
    println!("{nodes} nodes, {} claims: an idle node {}", nodes * 100, idle_costs(&mesh).await?);
    for node in 0..nodes {
        check_converged(&mesh, node, nodes * 100).await?;
    }
    println!(
        "{nodes} nodes: still converged; a claim reaches all in {:.0} ms",
        claims_spread(&mesh, nodes / 2, "spread", 9).await?
    );
    Ok(())
}
