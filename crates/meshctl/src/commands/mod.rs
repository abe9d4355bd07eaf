//! One file a command.

pub mod agents;
mod backup;
mod board;
mod claim;
mod completions;
mod confirmation;
mod demo;
mod doctor;
mod down;
mod duty;
mod events;
mod git;
mod inbox;
mod invite;
mod join;
mod leave;
mod manual;
mod night;
mod nodes;
mod nudge;
mod overview;
mod recover;
mod release;
mod report;
mod run;
mod send;
pub mod serve;
mod service;
mod session;
mod setup;
mod status;
pub mod supervise;
mod task;
mod transfer;
mod ui;
mod uninstall;
mod up;
mod wait;
mod who;
mod worktree;

use std::process::ExitCode;

use mesh_client::{Client, Result, Wanted};
use mesh_core::problem::Exit;

use crate::output::Output;

pub struct Context {
    pub client: Client,
    pub out: Output,
}

#[derive(clap::Subcommand)]
pub enum Command {
    /// What `meshctl` alone does.
    #[command(skip)]
    Overview,
    Demo(demo::Args),
    Claim(claim::Args),
    Release(release::Args),
    Transfer(transfer::Args),
    Run(run::Args),
    Who(who::Args),
    Board(board::Args),
    Ui(ui::Args),
    Events(events::Args),
    #[command(flatten)]
    Git(git::Command),
    Send(send::Args),
    Inbox(inbox::Args),
    #[command(flatten)]
    Agents(agents::Command),
    Setup(setup::Args),
    Task(task::Args),
    Supervise(supervise::Args),
    Worktree(worktree::Args),
    Session(session::Args),
    Wait(wait::Args),
    Nudge(nudge::Args),
    Duty(duty::Args),
    Night(night::Args),
    Report(report::Args),
    Doctor(doctor::Args),
    Up(up::Args),
    Down(down::Args),
    Status(status::Args),
    Service(service::Args),
    Invite(invite::Args),
    Join(join::Args),
    Nodes(nodes::Args),
    Leave(leave::Args),
    Backup(backup::Args),
    Restore(recover::RestoreArgs),
    Recover(recover::Args),
    Uninstall(uninstall::Args),
    Completions(completions::Args),
    Manual(manual::Args),
    #[command(name = mesh_client::tasks::WORKER_COMMAND, hide = true)]
    Worker(supervise::WorkerArgs),
}

impl Command {
    pub fn run(self, cx: &Context) -> Result<ExitCode> {
        match self {
            Self::Overview => overview::run(cx),
            Self::Demo(args) => args.run(cx),
            Self::Claim(args) => args.run(cx),
            Self::Release(args) => args.run(cx),
            Self::Transfer(args) => args.run(cx),
            Self::Run(args) => args.run(cx),
            Self::Who(args) => args.run(cx),
            Self::Board(args) => args.run(cx),
            Self::Ui(args) => args.run(cx),
            Self::Events(args) => args.run(cx),
            Self::Git(command) => command.run(cx),
            Self::Send(args) => args.run(cx),
            Self::Inbox(args) => args.run(cx),
            Self::Agents(command) => command.run(cx),
            Self::Setup(args) => args.run(cx),
            Self::Task(args) => args.run(cx),
            Self::Supervise(args) => args.run(cx),
            Self::Worker(args) => args.run(cx),
            Self::Worktree(args) => args.run(cx),
            Self::Uninstall(args) => args.run(cx),
            Self::Session(args) => args.run(cx),
            Self::Wait(args) => args.run(cx),
            Self::Nudge(args) => args.run(cx),
            Self::Duty(args) => args.run(cx),
            Self::Night(args) => args.run(cx),
            Self::Report(args) => args.run(cx),
            Self::Doctor(args) => args.run(cx),
            Self::Up(args) => args.run(cx),
            Self::Down(args) => args.run(cx),
            Self::Status(args) => args.run(cx),
            Self::Service(args) => args.run(cx),
            Self::Invite(args) => args.run(cx),
            Self::Join(args) => args.run(cx),
            Self::Nodes(args) => args.run(cx),
            Self::Leave(args) => args.run(cx),
            Self::Backup(args) => args.run(cx),
            Self::Restore(args) => args.run(cx),
            Self::Recover(args) => args.run(cx),
            Self::Completions(args) => args.run(cx),
            Self::Manual(args) => args.run(cx),
        }
    }
}

const DONE: Result<ExitCode> = Ok(ExitCode::SUCCESS);

/// Ends with `exit` if `condition` holds.
fn exit_if(condition: bool, exit: Exit) -> Result<ExitCode> {
    if condition { Ok(ExitCode::from(exit as u8)) } else { DONE }
}

/// Seats, wherever a command takes targets.
#[derive(clap::Args)]
struct Seats {
    /// A named seat, such as `integration`
    #[arg(long = "seat", value_name = "NAME")]
    seats: Vec<String>,
    /// The seats belong to the whole mesh, not to this repository
    #[arg(long, requires = "seats")]
    global: bool,
}

impl Seats {
    fn with(self, paths: Vec<String>) -> Wanted {
        Wanted { paths, seats: self.seats, global: self.global }
    }
}
