use std::io::Read;
use std::process::ExitCode;

use mesh_client::Result;
use mesh_core::problem::Problem;
use prost::Message;

use super::{Context, DONE};

/// The node, as a command starts it in the background.
pub fn node(cx: &Context) -> Result<ExitCode> {
    let mut input = Vec::new();
    let read =
        std::io::stdin().read_to_end(&mut input).and_then(|_| Ok(mesh_proto::Settings::decode(input.as_slice())?));
    let settings = read.map_err(|error| Problem::usage(error.to_string(), "start the node with `meshctl up`"))?;
    // So that it outlives the terminal and the process group of whichever command started it.
    let _ = rustix::process::setsid();
    mesh_node::run(&cx.client.home()?, &settings).and(DONE)
}
