//! The life of an exclusive claim, and the promise that it never has two holders.

mod in_flight;
mod lifetime;
mod namespaces;
mod queue;
mod run;
mod unknown;
