//! The old names of public items. Each forwards to its replacement, and nothing in the workspace uses them.

pub(crate) mod hook {
    #[deprecated(note = "use `fail_open`")]
    pub fn excuse(client: Option<crate::AgentClient>, input: &[u8], cause: &str) {
        crate::hook::fail_open(client, input, cause);
    }
}
