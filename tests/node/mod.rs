//! One machine on its own.

mod bad_input;
mod claims;
mod descriptors;
mod disk;
mod lifecycle;
mod load;
mod too_new;
