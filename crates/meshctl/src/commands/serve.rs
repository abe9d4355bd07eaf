//! The node's own process. It is reached without the parser, whose code and tables would stay in its memory for good.

use std::ffi::OsString;
use std::process::ExitCode;

use mesh_client::{DETACH_FLAG, FOREGROUND_FLAG, NODE_COMMAND, Result};
use mesh_core::problem::Problem;
use mesh_os::Home;
use prost::Message;

use crate::output::Output;

/// Whether meshctl started this process to be the node. A person who types `serve` gets the parser's suggestions.
pub fn is_requested(words: &[OsString]) -> bool {
    matches!(words, [command, mode, ..] if command == NODE_COMMAND && (mode == DETACH_FLAG || mode == FOREGROUND_FLAG))
}

pub fn node(flags: &[OsString]) -> ExitCode {
    let has = |flag| flags.iter().any(|given| given == flag);
    if has(DETACH_FLAG) {
        // So that it outlives the terminal and the process group of whichever command started it.
        // It fails only for a group's leader, and a child that was just spawned is none.
        let _ = rustix::process::setsid();
    }
    run().map_or_else(|problem| Output::new(has("--json")).fail(&problem), |()| ExitCode::SUCCESS)
}

fn run() -> Result<()> {
    let input = mesh_os::input::read(std::io::stdin(), mesh_os::input::LARGEST_TEXT);
    let read = input.and_then(|input| Ok(mesh_proto::Settings::decode(input.as_slice())?));
    let settings = read.map_err(|error| Problem::usage(error.to_string(), "start the node with `meshctl up`"))?;
    mesh_node::run(&Home::from_env()?, &settings)
}
