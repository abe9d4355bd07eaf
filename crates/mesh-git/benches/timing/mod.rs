//! Timing whole commands, in rounds that alternate the two sides.
//!
//! It runs the binary that `MESHCTL` names, or else the one that `cargo build --release` made.

use std::time::Instant;

use crate::support::Dir;

pub const ROUNDS: usize = 15;

/// A clone's own node, which works alone and opens no port.
pub struct Node<'a>(&'a Dir);

impl<'a> Node<'a> {
    pub fn start(work: &'a Dir) -> Self {
        meshctl(work, &["up"]);
        Self(work)
    }
}

impl Drop for Node<'_> {
    fn drop(&mut self) {
        meshctl(self.0, &["down"]);
    }
}

pub fn meshctl(work: &Dir, words: &[&str]) -> String {
    let built = concat!(env!("CARGO_MANIFEST_DIR"), "/../../target/release/meshctl");
    let mut command = work.command(&std::env::var("MESHCTL").unwrap_or_else(|_| built.to_owned()));
    let output = command.env("MESH_HOME", work.beside("mesh").path).args(words).output().expect("meshctl is not built");
    assert!(matches!(output.status.code(), Some(0 | 3)), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

pub fn time(run: impl FnOnce()) -> f64 {
    let start = Instant::now();
    run();
    start.elapsed().as_secs_f64() * 1e3
}

pub fn compare(label: &str, ours: impl Fn() -> f64, theirs: impl Fn() -> f64) {
    let round = |number: usize| {
        if number.is_multiple_of(2) {
            return (ours(), theirs());
        }
        let first = theirs();
        (ours(), first)
    };
    let rounds: Vec<(f64, f64)> = (0..ROUNDS).map(round).collect();
    let sorted = |pick: fn(&(f64, f64)) -> f64| {
        let mut values: Vec<f64> = rounds.iter().map(pick).collect();
        values.sort_by(f64::total_cmp);
        values
    };
    let (ratios, middle) = (sorted(|(ours, theirs)| ours / theirs), ROUNDS / 2);
    let (ours, theirs) = (sorted(|round| round.0)[middle], sorted(|round| round.1)[middle]);
    println!(
        "  {label:<28} {:.2} ({:.2} to {:.2})  {ours:.0} / {theirs:.0}",
        ratios[middle],
        ratios[0],
        ratios[ROUNDS - 1]
    );
}
