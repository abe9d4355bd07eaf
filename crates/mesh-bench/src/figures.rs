//! Timing, and printing what was measured.

use std::time::Instant;

use crate::Result;

/// Milliseconds.
pub async fn timed(work: impl Future<Output = Result>) -> Result<f64> {
    let began = Instant::now();
    work.await.map(|()| began.elapsed().as_secs_f64() * 1_000.0)
}

pub async fn samples(count: usize, mut work: impl AsyncFnMut(usize) -> Result) -> Result<Vec<f64>> {
    let mut times = Vec::new();
    for n in 0..count {
        times.push(timed(work(n)).await?);
    }
    Ok(times)
}

pub fn quantile(values: &[f64], share: f64) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted.get(((sorted.len() as f64 - 1.0) * share).round() as usize).copied().unwrap_or(f64::NAN)
}

pub fn median(values: &[f64]) -> f64 {
    quantile(values, 0.5)
}

#[derive(Clone, Copy)]
pub enum Target {
    AtMost(f64),
    AtLeast(f64),
}

/// One row, from our figure and the other side's in each round.
pub fn row(measure: &str, unit: &str, rounds: &[(f64, f64)], target: Target) {
    let (ours, theirs): (Vec<_>, Vec<_>) = rounds.iter().copied().unzip();
    let ratios: Vec<_> = rounds.iter().map(|(ours, theirs)| ours / theirs).collect();
    let [least, ratio, most] = [0.0, 0.5, 1.0].map(|share| quantile(&ratios, share));
    let (wanted, is_met) = match target {
        Target::AtMost(limit) => (format!("at most {limit}"), ratio <= limit),
        Target::AtLeast(limit) => (format!("at least {limit}"), ratio >= limit),
    };
    let ours = median(&ours);
    let theirs = median(&theirs);
    let verdict = if is_met { "met" } else { "MISSED" };
    println!(
        "| {measure} | {ours:.2} {unit} | {theirs:.2} {unit} | {ratio:.3} ({least:.3} to {most:.3}) | {wanted}: {verdict} |"
    );
}
