//! Several nodes on loopback.

mod board;
mod failing;
mod joining;
mod old_copies;
mod races;
mod recovery;
mod trust;
mod unread;
mod voters;
