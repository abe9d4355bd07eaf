//! Exclusive claims beside etcd's locks. The same code drives both, and the rounds take each member in turn.

use std::io::Write;
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use futures_util::future::try_join_all;
use futures_util::stream::FuturesUnordered;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::sleep;

use crate::Result;
use crate::etcd::Etcd;
use crate::figures::Target::{AtLeast, AtMost};
use crate::figures::{median, quantile, row, samples, timed};
use crate::mesh::Mesh;
use crate::server::{Sandbox, Server, output};

pub trait Locker: Clone {
    /// Waits until it holds `name`, and returns the key that unlocks it.
    async fn lock(&mut self, name: &str) -> Result<Vec<u8>>;
    async fn unlock(&mut self, key: Vec<u8>) -> Result;

    async fn lock_and_unlock(&mut self, name: &str) -> Result {
        let key = self.lock(name).await?;
        self.unlock(key).await
    }
}

pub trait Cluster {
    type Locker: Locker;

    /// A client with a connection and an identity of its own.
    async fn locker(&self, member: usize, name: &str) -> Result<Self::Locker>;
    fn whole_command(&self, member: usize) -> Result;
    /// Waits until every member is up and agrees who leads.
    async fn leader(&self) -> Result<usize>;
    fn servers(&mut self) -> &mut [Server];
}

/// The lower bound for a replicated grant on this machine.
pub async fn floor(sandbox: &Sandbox) -> Result {
    let mut file = std::fs::File::create(sandbox.path("synced"))?;
    let syncs = samples(500, async |_| Ok(file.write_all(&[0; 512]).and_then(|()| file.sync_data())?)).await?;
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let (mut near, (mut far, _)) = (TcpStream::connect(listener.local_addr()?).await?, listener.accept().await?);
    let trips = samples(500, async |_| {
        near.write_u8(1).await?;
        let byte = far.read_u8().await?;
        far.write_u8(byte).await?;
        Ok(near.read_u8().await.map(drop)?)
    });
    println!("floor: one sync {:.3} ms, one round trip {:.3} ms", median(&syncs), median(&trips.await?));
    Ok(())
}

pub async fn idle(sandbox: &Sandbox, rounds: usize) -> Result {
    const SPAN: Duration = Duration::from_secs(4);
    let mut ours = Mesh::on_loopback(sandbox, "mesh", 3).await?;
    let mut theirs = Etcd::start(sandbox).await?;
    ours.whole_command(0).and_then(|()| theirs.whole_command(0))?;
    // Long enough for the threads that start-up needed to have gone.
    sleep(Duration::from_secs(12)).await;
    let mut both = |cost: fn(&Server) -> Result<f64>| {
        let sum = |servers: &[Server]| servers.iter().map(cost).sum::<Result<f64>>();
        Result::Ok((sum(ours.servers())?, sum(theirs.servers())?))
    };
    let mut memory = Vec::new();
    let mut cpu = Vec::new();
    for _ in 0..rounds {
        let before = both(Server::running_seconds)?;
        sleep(SPAN).await;
        let after = both(Server::running_seconds)?;
        let resident = both(Server::resident_mb)?;
        let percent = 100.0 / SPAN.as_secs_f64();
        cpu.push(((after.0 - before.0) * percent, (after.1 - before.1) * percent));
        memory.push((resident.0 / 3.0, resident.1 / 3.0));
    }
    row("Idle voter: resident memory", "MB", &memory, AtMost(0.7));
    row("Idle mesh of three: CPU", "%", &cpu, AtMost(0.5));
    Ok(())
}

pub async fn speed(sandbox: &Sandbox, rounds: usize) -> Result {
    let ours = Mesh::on_loopback(sandbox, "mesh", 3).await?;
    let theirs = Etcd::start(sandbox).await?;
    let mut all = Vec::new();
    for round in 0..rounds {
        all.push((one_round(&ours, round).await?, one_round(&theirs, round).await?));
    }
    let measures = [
        ("Whole command", "ms", AtMost(0.5)),
        ("Grant and release, one client: median", "ms", AtMost(0.8)),
        ("Grant and release, one client: p99", "ms", AtMost(0.7)),
        ("Grant and release, 64 clients: rate", "/s", AtLeast(2.0)),
        ("Hand-over to the next waiter", "ms", AtMost(0.7)),
    ];
    for (n, (measure, unit, target)) in measures.into_iter().enumerate() {
        row(measure, unit, &all.iter().map(|(ours, theirs)| (ours[n], theirs[n])).collect::<Vec<_>>(), target);
    }
    Ok(())
}

async fn one_round(cluster: &impl Cluster, round: usize) -> Result<[f64; 5]> {
    let member = (cluster.leader().await? + round) % 3;
    let commands = samples(40, async |_| cluster.whole_command(member)).await?;
    let mut first = cluster.locker(member, "first").await?;
    let mut second = cluster.locker((member + 1) % 3, "second").await?;
    let pairs = samples(500, async |_| first.lock_and_unlock("one").await).await?;
    let mut handovers = Vec::new();
    for _ in 0..30 {
        let key = first.lock("contended").await?;
        let releasing = async {
            sleep(Duration::from_millis(25)).await;
            let began = Instant::now();
            first.unlock(key).await.map(|()| began)
        };
        let waiting = async { second.lock("contended").await.map(|key| (key, Instant::now())) };
        let (began, (key, granted)) = tokio::try_join!(releasing, waiting)?;
        handovers.push((granted - began).as_secs_f64() * 1_000.0);
        second.unlock(key).await?;
    }
    let rate = rate(cluster, Duration::from_secs(3)).await?;
    Ok([median(&commands), median(&pairs), quantile(&pairs, 0.99), rate, median(&handovers)])
}

/// Grants and releases a second, by 64 clients over three members.
pub async fn rate(cluster: &impl Cluster, span: Duration) -> Result<f64> {
    let names: Vec<_> = (0..64).map(|n| format!("client-{n}")).collect();
    let lockers = try_join_all(names.iter().enumerate().map(|(n, name)| cluster.locker(n % 3, name))).await?;
    let began = Instant::now();
    let counts = lockers.into_iter().zip(&names).map(async |(mut locker, name)| {
        let mut count = 0.0;
        while began.elapsed() < span {
            locker.lock_and_unlock(name).await?;
            count += 1.0;
        }
        Result::Ok(count)
    });
    let counts: Vec<_> = counts.collect::<FuturesUnordered<_>>().collect().await;
    Ok(counts.into_iter().sum::<Result<f64>>()? / began.elapsed().as_secs_f64())
}

pub async fn failover(sandbox: &Sandbox, rounds: usize) -> Result {
    let mut ours = Mesh::on_loopback(sandbox, "mesh", 3).await?;
    let mut theirs = Etcd::start(sandbox).await?;
    let mut killed = Vec::new();
    let mut stopped = Vec::new();
    fn kill(cluster: &mut impl Cluster, leader: usize) -> Result {
        cluster.servers()[leader].kill();
        Ok(())
    }
    for round in 0..rounds * 2 {
        let theirs = outage(&mut theirs, round, kill).await?;
        killed.push((outage(&mut ours, round, kill).await?, theirs));
        let down = |mesh: &mut Mesh<'_>, leader| output(&mut mesh.command(leader, "down")).map(drop);
        stopped.push((outage(&mut ours, round + 1_000, down).await?, theirs));
    }
    row("Leader killed, until the next grant", "ms", &killed, AtMost(1.0));
    row("Leader stopped with `down`, until the next grant", "ms", &stopped, AtMost(0.2));
    Ok(())
}

/// From the start of `stop` until a request made after its end is granted. One request may hang, so a new one goes every 20 ms.
async fn outage<C: Cluster>(cluster: &mut C, round: usize, stop: impl Fn(&mut C, usize) -> Result) -> Result<f64> {
    let leader = cluster.leader().await?;
    let locker = cluster.locker((leader + 1) % 3, "survivor").await?;
    sleep(Duration::from_millis(1_500 + round as u64 % 10 * 37)).await;
    let mut attempts = FuturesUnordered::new();
    let took = timed(async {
        stop(cluster, leader)?;
        for n in 0..1_500 {
            let mut locker = locker.clone();
            attempts.push(async move { locker.lock(&format!("after-{round}-{n}")).await });
            if let Ok(Some(Ok(_))) = tokio::time::timeout(Duration::from_millis(20), attempts.next()).await {
                return Ok(());
            }
        }
        Err("no leader came".into())
    });
    let took = took.await?;
    cluster.servers()[leader].restart().map(|()| took)
}
