//! Nodes on separate network hosts. These need root, and say that they skipped without it.

mod discovery;
mod faults;
mod odd_networks;
mod sleep;
mod slow_links;
