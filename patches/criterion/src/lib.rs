//! Takes the place of criterion, and is empty.
//!
//! porcupine-rs needs criterion for its own benchmarks only, but lists it as a normal dependency. The real one would add
//! some twenty crates to every build of the tests.
