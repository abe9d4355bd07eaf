//! Takes the place of openraft's histogram crate, and counts nothing.
//!
//! The real one builds 26 MB of tables at its first use, which would be most of an idle voter's memory. openraft fills
//! its histograms even without the `runtime-stats` feature, though nothing can read them then.

use std::fmt;
use std::marker::PhantomData;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Histogram<T = ()>(PhantomData<T>);

impl<T> Histogram<T> {
    pub fn new() -> Self {
        Self(PhantomData)
    }

    pub fn record(&mut self, _: u64) {}

    pub fn record_n(&mut self, _: u64, _: u64) {}

    pub fn percentile_stats(&self) -> PercentileStats {
        PercentileStats::default()
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct PercentileStats {
    pub samples: u64,
    pub p50: u64,
    pub p90: u64,
    pub p99: u64,
    pub p99_9: u64,
}

impl fmt::Display for PercentileStats {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("not counted")
    }
}

#[derive(Default)]
pub struct AsciiChart;

impl AsciiChart {
    pub fn new() -> Self {
        Self
    }

    pub fn add(self, _: &str, _: Histogram) -> Self {
        self
    }
}
