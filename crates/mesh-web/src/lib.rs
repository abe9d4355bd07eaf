//! The board as a web page. The page only reads, and all of it is in the binary.

mod assets;
mod conflicts;
mod documents;
mod gate;
mod marks;
mod queues;
mod server;
mod standpoint;
mod work;

pub use self::server::Server;
