//! Starts meshctl, etcd and Serf on loopback, alternates between them, and prints each ratio with its spread.

mod bystander;
mod etcd;
mod figures;
mod gossip;
mod landing;
mod load;
mod locks;
mod mesh;
mod monorepo;
mod overload;
mod scale;
mod serf;
mod server;

use std::path::PathBuf;

use clap::{Parser, ValueEnum};

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

#[derive(Parser)]
struct Options {
    /// What to measure [default: all up to worktrees]
    parts: Vec<Part>,
    /// The binary to measure [default: the one beside this]
    #[arg(long)]
    meshctl: Option<PathBuf>,
    /// How often the two sides alternate
    #[arg(long, default_value_t = 6)]
    rounds: usize,
    /// The repository whose worktrees are watched, or in which `land` is timed
    #[arg(long, default_value = ".")]
    repository: PathBuf,
    /// The sizes of the meshes for `scale`
    #[arg(long, value_delimiter = ',', default_value = "20,200")]
    nodes: Vec<usize>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Part {
    Floor,
    Idle,
    Locks,
    Failover,
    Gossip,
    Claims,
    Watcher,
    Worktrees,
    Queue,
    Land,
    Million,
    Tasks,
    Waiters,
    Globs,
    Messages,
    Monorepo,
    /// Needs root, for network namespaces
    Scale,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result {
    use Part::*;
    let options = Options::parse();
    let program =
        options.meshctl.map_or_else(|| Ok(std::env::current_exe()?.with_file_name("meshctl")), std::path::absolute)?;
    let usual = vec![Floor, Idle, Locks, Failover, Gossip, Claims, Watcher, Worktrees];
    for part in if options.parts.is_empty() { usual } else { options.parts } {
        let sandbox = &server::Sandbox::new(&program)?;
        let rounds = options.rounds;
        match part {
            Floor => locks::floor(sandbox).await?,
            Idle => locks::idle(sandbox, rounds).await?,
            Locks => locks::speed(sandbox, rounds).await?,
            Failover => locks::failover(sandbox, rounds).await?,
            Gossip => gossip::spread(sandbox, rounds).await?,
            Claims => load::many_claims(sandbox, rounds).await?,
            Watcher => load::slow_watcher(sandbox, rounds).await?,
            Worktrees => load::worktrees(sandbox, &options.repository, rounds).await?,
            Queue => landing::queue(sandbox, rounds).await?,
            Land => landing::beside_git(sandbox, &options.repository, rounds).await?,
            Million => load::million(sandbox).await?,
            Tasks => overload::tasks(sandbox, rounds).await?,
            Waiters => overload::waiters(sandbox, rounds).await?,
            Globs => overload::globs(sandbox).await?,
            Messages => overload::messages(sandbox, rounds).await?,
            Monorepo => monorepo::measure(sandbox, rounds).await?,
            Scale => {
                for nodes in &options.nodes {
                    scale::measure(&server::Sandbox::new(&program)?, *nodes).await?;
                }
            }
        }
    }
    Ok(())
}
