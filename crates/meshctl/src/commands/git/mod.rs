//! The commands that rest on git's history.

mod annotate;
mod check;
mod collisions;
mod conflicts;
mod hook;
mod init;
pub mod land;
mod number;

use std::process::ExitCode;

use mesh_client::Result;

use super::Context;

#[derive(clap::Subcommand)]
pub enum Command {
    Collisions(collisions::Args),
    Conflicts(conflicts::Args),
    Number(number::Args),
    Check(check::Args),
    Land(land::Args),
    Init(init::Args),
    #[command(name = mesh_client::git::SEATED_COMMAND, hide = true)]
    LandSeated(land::SeatedArgs),
    #[command(hide = true)]
    GitHook(hook::Args),
}

impl Command {
    pub fn run(self, cx: &Context) -> Result<ExitCode> {
        match self {
            Self::Collisions(args) => args.run(cx),
            Self::Conflicts(args) => args.run(cx),
            Self::Number(args) => args.run(cx),
            Self::Check(args) => args.run(cx),
            Self::Land(args) => args.run(cx),
            Self::LandSeated(args) => args.run(cx),
            Self::Init(args) => args.run(cx),
            Self::GitHook(args) => args.run(cx),
        }
    }
}

fn hints(steps: impl IntoIterator<Item = String>) -> impl Iterator<Item = String> {
    steps.into_iter().map(|step| format!("hint: {step}"))
}
