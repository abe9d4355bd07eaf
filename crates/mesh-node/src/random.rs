//! Random numbers for ids. Tests draw them from a seeded generator, so that a simulated run can be replayed.

#[cfg(not(test))]
pub(crate) fn number() -> u64 {
    rand::random()
}

#[cfg(test)]
pub(crate) fn number() -> u64 {
    fastrand::u64(..)
}

/// Never zero, which stands for "none" in Raft ids and for a notice in message ids.
pub(crate) fn id() -> u64 {
    number().max(1)
}
