//! Former names of public items.

#![allow(deprecated)]

use mesh_core::ids::NodeId;

use crate::{CallStream, Replicated, Watermark};

#[deprecated(note = "use `CallStream`")]
pub type Lane = CallStream;

#[deprecated(note = "use `Watermark`")]
pub type Mark = Watermark;

impl Replicated {
    #[deprecated(note = "use `watermarks_of`")]
    pub fn marks_of(&self, node: &NodeId) -> Vec<Watermark> {
        self.watermarks_of(node)
    }

    #[deprecated(note = "use `is_rolled_back`")]
    pub fn has_forgotten(&self, marks: &[Watermark]) -> bool {
        self.is_rolled_back(marks)
    }
}
