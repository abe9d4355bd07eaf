//! The old names of public items. Each forwards to its replacement, and nothing in the workspace uses them.

pub(crate) mod describe_tasks {
    #[deprecated(note = "use `location`")]
    pub fn place(task: &mesh_proto::Task) -> String {
        crate::tasks::describe::location(task)
    }
}
