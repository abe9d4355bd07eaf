//! Reads the node's own logs for a bundle. It reads a fixed number of files, and a bounded part of each.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::path::Path;

use mesh_os::Home;
use serde::Serialize;

use super::redact::without_user_text;

/// The node rotates its log just after 1 MiB, so a log that it wrote fits.
const MAX_BYTES: u64 = 1_100 * 1_024;
/// Bounds the bundle's size when a damaged file holds little but line breaks.
const MAX_LINES: usize = 20_000;
/// How many rotated logs the node keeps.
const ROTATED_FILES: usize = 3;

#[derive(Default, Serialize)]
pub(super) struct Log {
    file: String,
    /// Whether earlier lines were left out.
    truncated: bool,
    /// Why the file could not be read.
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    lines: Vec<String>,
}

/// The node's log and its rotated copies, the oldest first.
pub(super) fn node_logs(home: &Home) -> Vec<Log> {
    let rotated = (1..=ROTATED_FILES).rev().map(|number| home.log().with_added_extension(number.to_string()));
    rotated.chain([home.log()]).filter_map(|path| Log::read(&path)).collect()
}

impl Log {
    /// `None` if there is no such file.
    pub fn read(path: &Path) -> Option<Self> {
        let file = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        match Self::read_end(path) {
            Ok(log) => Some(Self { file, ..log }),
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            Err(error) => Some(Self { file, error: Some(error.to_string()), ..Self::default() }),
        }
    }

    fn read_end(path: &Path) -> io::Result<Self> {
        // Opening a pipe would block, and a link could lead to the node's key.
        let metadata = path.symlink_metadata()?;
        if !metadata.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }

        let start = metadata.len().saturating_sub(MAX_BYTES);
        let mut file = File::open(path)?;
        file.seek(SeekFrom::Start(start))?;
        let mut bytes = Vec::new();
        file.take(MAX_BYTES).read_to_end(&mut bytes)?;

        // A line whose start was cut off cannot be redacted, so it is dropped.
        let text = String::from_utf8_lossy(&bytes);
        let whole_lines: Vec<&str> = text.lines().skip(usize::from(start > 0)).collect();
        let surplus = whole_lines.len().saturating_sub(MAX_LINES);
        let lines = whole_lines[surplus..].iter().map(|line| without_user_text(line)).collect();
        Ok(Self { truncated: start > 0 || surplus > 0, lines, ..Self::default() })
    }
}
