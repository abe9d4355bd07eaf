//! Reading files and streams that someone else supplies, which may never end.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

/// For settings, templates, certificates and hooks' input, none of which comes near it.
pub const LARGEST_TEXT: usize = 16 << 20;

/// All of `source`. It is an error of the kind `FileTooLarge` if there is more than `limit` bytes.
pub fn read(source: impl Read, limit: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source.take(limit as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() <= limit {
        return Ok(bytes);
    }
    let shown = if limit >= 1 << 20 { format!("{} MiB", limit >> 20) } else { format!("{} KiB", limit >> 10) };
    Err(io::Error::new(io::ErrorKind::FileTooLarge, format!("it is longer than the limit of {shown}")))
}

pub fn read_file(path: &Path, limit: usize) -> io::Result<Vec<u8>> {
    read(File::open(path)?, limit)
}

/// A file of at most [`LARGEST_TEXT`].
pub fn read_bytes(path: &Path) -> io::Result<Vec<u8>> {
    read_file(path, LARGEST_TEXT)
}

/// The same as text. It is an error of the kind `InvalidData` if it is not UTF-8.
pub fn read_text(path: &Path) -> io::Result<String> {
    io::read_to_string(read_bytes(path)?.as_slice())
}
