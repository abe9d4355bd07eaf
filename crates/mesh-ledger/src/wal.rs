//! Reads the write-ahead log that format 2 kept in front of the database, so that such a folder can be converted.
//!
//! The log is a file of fixed size. A record is its lap, its length, a CRC-32 of its content, and the content. The
//! database names the current lap; what follows that lap's records is left from earlier laps, or zero.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use mesh_core::codec;

use crate::disk::Write;

const SIZE: usize = 1 << 20;
/// Laps are random, so two of them differ in about 32 bits. One that is this close to the current lap is that lap.
const NEARLY_THE_SAME_BITS: u32 = 8;

fn damaged(path: &Path, how: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("{} is damaged: {how}", path.display()))
}

/// The writes of `lap`, in order. `was_used` says that the store has had a commit, which left its trace in the log.
pub(crate) fn read(path: &Path, lap: u64, was_used: bool) -> io::Result<Vec<Write>> {
    let mut bytes = Vec::new();
    let reading = File::open(path).and_then(|file| file.take(SIZE as u64).read_to_end(&mut bytes));
    reading.map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", path.display())))?;
    if bytes.len() < SIZE {
        return Err(damaged(path, "it is cut short"));
    }
    // Each lap starts at the beginning, so that is never zero again.
    if was_used && bytes.starts_with(&[0; 16]) {
        return Err(damaged(path, "it has been zeroed"));
    }

    let mut writes = Vec::new();
    let mut rest = bytes.as_slice();
    while let Some((content, after)) = split_record(rest, lap) {
        writes.extend(codec::decode::<Vec<Write>>(content)?);
        rest = after;
    }

    if (0..rest.len()).any(|skipped| split_record(&rest[skipped..], lap).is_some()) {
        return Err(damaged(path, "a record cannot be read"));
    }
    if rest.first_chunk().is_some_and(|next| (u64::from_be_bytes(*next) ^ lap).count_ones() <= NEARLY_THE_SAME_BITS) {
        // A torn record was never acknowledged, but it looks the same as one that was and has since been harmed.
        let how = "its last record cannot be read; if the power failed, start the earlier meshctl once, which drops it";
        return Err(damaged(path, how));
    }
    Ok(writes)
}

/// The content of the record of `lap` with which `bytes` begin, and what follows it.
fn split_record(bytes: &[u8], lap: u64) -> Option<(&[u8], &[u8])> {
    let (length, rest) = bytes.strip_prefix(&lap.to_be_bytes())?.split_first_chunk()?;
    let (sum, rest) = rest.split_first_chunk()?;
    let (content, rest) = rest.split_at_checked(u32::from_be_bytes(*length) as usize)?;
    (!content.is_empty() && crc32fast::hash(content) == u32::from_be_bytes(*sum)).then_some((content, rest))
}
