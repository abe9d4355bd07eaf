//! What the tools take, other than those for tasks. The comments are what the model reads.

use mesh_client::Wanted;
use rmcp::schemars::{self, JsonSchema};
use serde::Deserialize;

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct WorkingFolder {
    /// The folder you work in, if it is not where the session started (a worktree, say). Relative paths start there.
    pub cwd: String,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct TargetsInput {
    /// Files, folders or globs, which need not exist.
    pub paths: Vec<String>,
    /// Named roles that are not files, such as "integration".
    pub seats: Vec<String>,
    #[serde(flatten)]
    pub folder: WorkingFolder,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ClaimInput {
    #[serde(flatten)]
    pub targets: TargetsInput,
    /// What the work is, in a few words, for other sessions to read.
    pub intent: String,
    /// Keep every other session out. Otherwise the claim only informs them, and is never refused.
    pub exclusive: bool,
    /// With exclusive: queue this long, at most 50, if it is held.
    pub wait_seconds: u32,
    /// With exclusive: take a lapsed claim's paths although its holder has unlanded changes there.
    pub take_over: bool,
    /// Add the paths to your scope, as `--scope` does. Edits outside your scope are refused.
    pub scope: bool,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ReleaseInput {
    /// Claims by their ids.
    pub ids: Vec<String>,
    #[serde(flatten)]
    pub targets: TargetsInput,
    /// Every claim of this session in this repository.
    pub all: bool,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct CollisionsInput {
    /// Files, folders or globs. With none, every file that this checkout adds.
    pub paths: Vec<String>,
    #[serde(flatten)]
    pub folder: WorkingFolder,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ConflictsInput {
    /// Files, folders or globs. With none, all.
    pub paths: Vec<String>,
    #[serde(flatten)]
    pub folder: WorkingFolder,
}

#[derive(Deserialize, JsonSchema)]
pub struct NumberInput {
    /// A series from .mesh.toml, such as "adr".
    pub series: String,
    /// How many numbers; one unless given.
    #[serde(default)]
    pub count: u32,
    /// What the number is for.
    #[serde(default)]
    pub why: String,
    #[serde(flatten)]
    pub folder: WorkingFolder,
}

#[derive(Deserialize, JsonSchema)]
pub struct SendInput {
    /// The recipient, as NAME or NAME@NODE. Give this or seat.
    #[serde(default)]
    pub session: String,
    /// A seat, to reach whoever holds it now.
    #[serde(default)]
    pub seat: String,
    /// The message.
    pub text: String,
    #[serde(flatten)]
    pub folder: WorkingFolder,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct InboxInput {
    /// Wait this long, at most 50, if there is none yet.
    pub wait_seconds: u32,
}

impl TargetsInput {
    pub fn wanted(&self) -> Wanted {
        Wanted { paths: self.paths.clone(), seats: self.seats.clone(), global: false }
    }
}
