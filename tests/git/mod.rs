//! Collisions, numbers, footprints, the guard and `land`.

mod bases;
mod checkouts;
mod collisions;
mod config;
mod edited_hooks;
mod fixture;
mod footprints;
mod forge;
mod gate;
mod guard;
mod hooks;
mod kept;
mod land;
mod land_settings;
mod merge_queue;
mod migrations;
mod numbers;
mod ordered;
mod other_tools;
mod pull_requests;
mod strategies;
mod worktrees;

use serde_json::Value;

use crate::support::*;

const ADRS: &str = "[series.adr]\npattern = \"docs/adr/{n}-*.md\"\n";

impl Machine {
    /// Commits `files`, each holding its own path and the branch's name, on a new branch from the base.
    #[track_caller]
    pub fn branch_with(&self, branch: &str, files: &[&str]) {
        self.sh(&format!("git checkout -q --no-track -B {branch} origin/HEAD")).ok();
        files.iter().for_each(|file| self.write(file, format!("{file} on {branch}\n")));
        self.commit().ok();
    }

    /// The same, pushed, leaving nothing of it checked out or local.
    #[track_caller]
    fn pushes(&self, branch: &str, files: &[&str]) {
        self.branch_with("outgoing", &[]);
        files.iter().for_each(|file| self.write(file, format!("{file} on {branch}\n")));
        self.commit().ok();
        self.sh(&format!("git push -q origin HEAD:{branch} && git checkout -q main && git branch -qD outgoing")).ok();
    }

    /// Commits everything.
    fn commit(&self) -> Call {
        self.sh("git add -A && git commit -q --allow-empty -m work")
    }

    /// Puts `files`, with these contents, on the origin's base.
    #[track_caller]
    pub fn lands(&self, files: &[(&str, &str)]) {
        self.sh("git checkout -q main && git pull -q").ok();
        files.iter().for_each(|(file, content)| self.write(file, content));
        self.commit().ok();
        self.sh("git push -q").ok();
    }

    /// Commits `files`, with these contents, on the branch that is checked out.
    #[track_caller]
    fn commits(&self, message: &str, files: &[(&str, &str)]) {
        files.iter().for_each(|(file, content)| self.write(file, content));
        self.sh(r#"git add -A && git commit -q --allow-empty -m "$MESSAGE""#).env("MESSAGE", message).ok();
    }

    #[track_caller]
    fn starts(&self, branch: &str) {
        self.sh(&format!("git fetch -q && git checkout -q --no-track -B {branch} origin/HEAD")).ok();
    }

    #[track_caller]
    pub fn origin(&self, words: &str) -> String {
        self.git(&format!("-C ../../origin.git {words}"))
    }

    /// Installs a hook in the origin.
    fn origin_hook(&self, name: &str, script: &str) {
        self.write(&format!("../../origin.git/hooks/{name}"), format!("#!/bin/sh\n{script}\n"));
        self.sh(&format!("chmod +x ../../origin.git/hooks/{name}")).ok();
    }

    #[track_caller]
    pub fn git(&self, words: &str) -> String {
        self.sh(&format!("git {words}")).ok().out.trim().to_owned()
    }
}

/// Each finding as `VERDICT BRANCH PATH`, in the order given.
fn findings(answer: &Value) -> Vec<String> {
    let words = |finding: &Value| ["verdict", "branch", "path"].map(|field| text(&finding[field])).join(" ");
    list(&answer["findings"]).iter().map(words).collect()
}
