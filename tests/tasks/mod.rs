//! The task queue and its supervisor.

mod backlog;
mod clean_up;
mod delivering;
mod import;
mod landed;
mod limits;
mod logs;
mod moved;
mod night_trial;
mod preparing;
mod proof;
mod pushing;
mod queue;
mod real_clients;
mod report;
mod supervise;

use serde_json::Value;

use crate::support::*;

fn supervise(machine: &Machine, flags: &str, script: &str) -> Background {
    machine.ctl(&format!("supervise {flags} -- sh -ec")).arg(script).spawn()
}

/// One machine, whose base has a check.
struct Night {
    world: World,
    alone: Machine,
}

impl Night {
    fn with_check(check: &str) -> Self {
        let world = World::new();
        let alone = world.node("alone");
        Self::set_check(&alone, check);
        Self { world, alone }
    }

    fn set_check(machine: &Machine, check: &str) {
        machine.write(".mesh.toml", format!("check = {check:?}\n"));
        machine.sh("git add .mesh.toml; git commit -qm settings; git push -q").ok();
    }
}

impl World {
    /// What git prints in the origin.
    #[track_caller]
    fn on_base(&self, git: &str) -> String {
        self.sh(&format!("git -C origin.git {git}")).ok().out
    }
}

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
