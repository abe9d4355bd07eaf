//! The task queue and its supervisor.

mod clean_up;
mod landed;
mod logs;
mod moved;
mod preparing;
mod proof;
mod queue;
mod supervise;

use serde_json::Value;

use crate::support::*;

impl Machine {
    /// Adds a ready task, and returns its number.
    #[track_caller]
    pub fn add_task(&self, words: &str) -> u64 {
        self.ctl(&format!("task add --ready --timeout 30s {words}")).json()["task"]["id"].as_u64().unwrap()
    }

    #[track_caller]
    fn task(&self, id: u64) -> Value {
        self.ctl(&format!("task show {id}")).json()["task"].clone()
    }

    #[track_caller]
    fn sees_task(&self, id: u64, field: &str, value: &str) -> Value {
        eventually(|| self.task(id), |task| task[field] == value)
    }
}
