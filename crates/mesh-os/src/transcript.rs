//! Reading the end of the file in which an agent client records its conversation.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};

/// Claude Code writes entries of 50 KB about its requests, after those of the conversation.
const TAIL_BYTES: u64 = 256 << 10;

/// The file's last lines, of which the first may be cut.
pub fn tail(path: &str) -> io::Result<String> {
    let found = fs::metadata(path)?;
    // Opening a pipe would never return.
    if !found.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }

    let mut file = File::open(path)?;
    file.seek(SeekFrom::Start(found.len().saturating_sub(TAIL_BYTES)))?;
    let mut tail = Vec::new();
    file.take(TAIL_BYTES).read_to_end(&mut tail)?;
    Ok(String::from_utf8_lossy(&tail).into_owned())
}
